"""Compares and searches text as a reader sees it, and finds the mistakes in patterns."""
