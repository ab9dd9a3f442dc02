"""Datasets, their cases and evaluations, and the files that cases are kept in."""
