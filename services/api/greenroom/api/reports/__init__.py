"""Writes a run's report for a log, a pull request or a CI server."""
