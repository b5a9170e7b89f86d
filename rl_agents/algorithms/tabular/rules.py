"""An agent from one function."""

import inspect
from collections.abc import Callable
from typing import Any

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.training.steps import Step

RETURNED_SOMETHING = "a rule changes q in place and returns nothing"


def make_agent(rule: Callable[..., Any], *, is_off_policy: bool = False) -> type[TabularAgent]:
    """A full agent class from a function that updates `q` in place.

    Args:
        rule: `rule(q, step)` or `rule(q, step, rng)`, where `step` is a `Step` and `rng` the agent's own generator.
        is_off_policy: Whether the rule is right whoever chose the actions, so that the agent may `learn_from` data.
    """
    parameters = inspect.signature(rule).parameters.values() if callable(rule) else []
    count = sum(each.default is each.empty for each in parameters)
    if count not in (2, 3):
        raise ValueError(f"a rule is a function of (q, step) or (q, step, rng), not {rule!r}")
    function = getattr(rule, "py_func", rule)  # compiled anew, so that it sees changes to what it reads

    def update(self: TabularAgent, step: Step) -> None:
        if function(self.q, step) is not None:
            raise ValueError(RETURNED_SOMETHING)

    def update_at_random(self: TabularAgent, step: Step) -> None:
        if function(self.q, step, self.rng) is not None:
            raise ValueError(RETURNED_SOMETHING)

    members: dict[str, Any] = {"update": update if count == 2 else update_at_random, "__doc__": rule.__doc__}
    members["is_off_policy"] = is_off_policy
    name = getattr(rule, "__name__", "rule").title().replace("_", "")
    return type(name, (TabularAgent,), {**members, "__module__": getattr(rule, "__module__", None) or "__main__"})
