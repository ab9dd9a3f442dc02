"""Errors, transcript values, patterns and redaction. Pure."""
