"""The kinds of test, and their mocks."""
