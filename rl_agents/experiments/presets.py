"""Settings that make an agent a fair baseline on a family of envs. `presets.toml` holds them."""

import copy
import functools
import tomllib
from importlib.resources import files
from typing import Any

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.experiments.registry import AGENTS, find_agent, find_env

# These take the settings of the algorithm that was tuned.
SHARED_PRESETS = {"fast-dqn": "dqn", "fast-ppo": "ppo", "maskable-ppo": "ppo", "qrdqn": "dqn"}


def preset(agent: Any, env_id: str | None) -> dict[str, Any]:
    """The settings that `compare` gives an agent on an env. They may be empty.

    Args:
        agent: A name such as "q-learning", or an agent class.
        env_id: An id such as "FrozenLake-v1", or None for an env without one.
    """
    kind, env_name = find_agent(agent), env_id and getattr(find_env(env_id), "name", None)
    # A subclass that has changed neither the constructor nor the config takes the same settings.
    config = getattr(kind, "Config", None)
    alike = [
        each
        for each in getattr(kind, "__mro__", ())
        if each.__init__ is kind.__init__ and getattr(each, "Config", None) is config
    ]
    names = {target: name for name, target in AGENTS.items()}
    targets = (f"{str(each.__module__).partition('.')[0]}:{each.__name__}" for each in alike)
    name = next((names[target] for target in targets if target in names), "")
    # Our agents for control with a table all take a family's `tables`, which say how to discretise it.
    is_tabular = bool(name) and issubclass(kind, TabularAgent) and "epsilon" in kind.Config.model_fields
    lists = ("envs",) if is_tabular else ("envs", "networks_only")
    families = (each for each in _families().values() if any(env_name in each.get(key, ()) for key in lists))
    family: dict[str, Any] = next(families, {})
    return copy.deepcopy(
        family.get("tables" if is_tabular and "tables" in family else SHARED_PRESETS.get(name, name), {})
    )


@functools.cache
def _families() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("presets.toml").read_text("utf-8"))
