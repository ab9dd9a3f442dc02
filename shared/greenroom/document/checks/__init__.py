"""The checks that a test can make of a turn."""
