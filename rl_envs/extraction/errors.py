"""Why an environment has no exact model."""

from rl_envs.state.errors import Obstacle, Refusal


class NoExactModel(ValueError):
    """The environment has no finite model that is known to be its real dynamics. The message says why."""


class StepError(Refusal):
    """`reset` or `step` has raised an error while it was explored."""


class ReadsLimit(StepError):
    """A wrapper has asked for the count of a `TimeLimit` that was bypassed."""


class NeedsLimit(Refusal):
    """A step count is state, and the env itself sets no end to it."""


class Growing(Obstacle):
    """A field takes ever more values. If it `counts_steps`, a time limit would bound it."""

    def __init__(self, name: str, reason: str, counts_steps: bool) -> None:
        super().__init__(name, reason)
        self.counts_steps = counts_steps


class Mismatch(Refusal):
    """Real play does not fit the model that was found."""
