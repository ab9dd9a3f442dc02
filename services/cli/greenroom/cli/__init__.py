"""This package is the `greenroom` command.

It imports a server only when asked to run one, so that it starts quickly.
"""
