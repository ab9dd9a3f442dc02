"""Runs the `greenroom` command for `python -m greenroom.cli`."""

from greenroom.cli.main import main

main()
