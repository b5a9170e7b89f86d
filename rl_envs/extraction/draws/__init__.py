"""Random generators that go through each value of a draw, with its probability."""

from rl_envs.extraction.draws.branching import Branch, Branching
from rl_envs.extraction.draws.patching import following

__all__ = ["Branch", "Branching", "following"]
