"""Why an environment has no exact model."""

from rl_envs.state import Refusal


class NoExactModel(ValueError):
    """The environment has no finite model that is known to be its real dynamics. The message says why."""


class Mismatch(Refusal):
    """Real play does not fit the model that was found."""
