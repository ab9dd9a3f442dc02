"""Queries on companies and their keys, secrets, settings, budgets, webhooks and audit log."""
