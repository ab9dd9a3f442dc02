"""Queries on production's contacts, conversations and turns."""
