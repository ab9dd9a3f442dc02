"""The process that leases trials, plays them and reports their results."""
