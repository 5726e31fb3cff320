"""Lets `python -m trackalt` stand in for the `trackalt` command."""

from trackalt.cli.main import main

main()
