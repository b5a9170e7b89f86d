"""The `exact-rl` command."""

from rl_agents.cli.commands import main

__all__ = ["main"]
