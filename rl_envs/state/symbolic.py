"""The base class of values that stand for a number without being one."""

from typing import Any

from rl_envs.state.errors import Unsavable


class Symbolic:
    """A continuous draw, a step count or a traced value, while an env is explored.

    None of them subclasses `int` or `float`: Python would then use the plain number without calling any of their
    methods, as in `xs[value]` or `math.sqrt(value)`. An operator returns `NotImplemented` for a kind of `Symbolic` that
    it does not know, so that the other operand can answer.
    """

    __slots__ = ()
    description = "a continuous draw"

    def as_state(self, name: str) -> Any:
        """What to save for it in the field `name` when a step is over. The result has a hashable `state_key`."""
        raise Unsavable(name, self.description)

    def as_float(self) -> Any:
        """The result of `float(self)` in the user's own code. Unlike `__float__`, it may stay symbolic."""
        return self
