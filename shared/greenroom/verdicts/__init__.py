"""Trial, test, run and gate verdicts, as pure functions over small values."""
