"""Queries on agents, their snapshots and their tags."""
