"""Runs the command line for `python -m explore`."""

from explore.cli import main

main()
