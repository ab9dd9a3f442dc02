"""A run, written for a log or a CI server."""
