"""Queries that read and sum up the results of runs."""
