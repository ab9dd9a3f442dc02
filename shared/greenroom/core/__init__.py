"""What every layer shares: errors, JSON, transcript values, patterns and redaction. Nothing here does I/O."""
