"""Queries that create runs and move their trials through the queue."""
