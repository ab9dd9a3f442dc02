"""These routes read the results of runs."""
