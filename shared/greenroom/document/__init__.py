"""The agent document: its format, checks, templates and hash. Nothing here does I/O."""
