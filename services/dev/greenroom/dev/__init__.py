"""This package runs the whole stack on one machine, for `greenroom dev` and for tests."""
