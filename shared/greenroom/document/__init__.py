"""The agent document: its format, checks, templates and hash. Pure."""
