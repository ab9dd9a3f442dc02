"""Cases as CSV, xlsx and JSON Lines."""
