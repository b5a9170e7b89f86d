"""Random generators that go through each value of a draw, with its probability."""

from rl_envs.extraction.draws.branching import Branch, Branching
from rl_envs.extraction.draws.continuous import settled_reward
from rl_envs.extraction.draws.patching import following
from rl_envs.extraction.draws.tails import check_tails

__all__ = ["Branch", "Branching", "check_tails", "following", "settled_reward"]
