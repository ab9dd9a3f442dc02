"""Reads and writes a dataset's cases as CSV, xlsx and JSON Lines."""
