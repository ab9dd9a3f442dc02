"""Queries on the test library."""
