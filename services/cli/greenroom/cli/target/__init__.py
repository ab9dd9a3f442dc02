"""These modules implement `greenroom test --target`, which tests a Python function as a remote agent."""
