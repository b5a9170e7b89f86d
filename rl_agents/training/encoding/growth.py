"""Growing an agent's state, so that no algorithm has code for it."""

from typing import Any

import numpy as np

from rl_agents.jit.structs import Struct


def grow_state(agent: Any, seed: int) -> None:
    """Create the state again for the encoder's number of rows, and copy each old array into the start of the new."""
    old, rng = agent.state_dict(), agent.rng
    agent.rng = np.random.default_rng(seed)  # `init` may draw, and the run must not depend on when the table grows
    agent.create_state(agent.n_envs)
    agent.rng = rng
    vars(agent).update({name: _carried_over(value, vars(agent).get(name)) for name, value in old.items()})


def _carried_over(old: Any, new: Any) -> Any:
    if isinstance(old, Struct):
        vars(old).update({name: _carried_over(each, vars(new).get(name)) for name, each in vars(old).items()})
    elif isinstance(old, np.ndarray) and np.ndim(new) == old.ndim and np.size(new) > old.size:
        new[tuple(map(slice, old.shape))] = old
        return new
    return old
