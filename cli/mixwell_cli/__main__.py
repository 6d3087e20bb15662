"""`python -m mixwell_cli` is the `mixwell` command."""

from mixwell_cli.main import run

run()
