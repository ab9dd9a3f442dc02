"""These modules play a run and report it, for the `test` and `probe` commands."""
