"""Snapshots: the stored form of a document, its hash, and comparisons between two."""
