"""Queries on releases."""
