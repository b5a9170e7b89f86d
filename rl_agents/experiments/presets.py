"""Settings that make an agent a fair baseline on a family of envs. `presets.toml` holds them."""

import tomllib
from importlib.resources import files
from typing import Any

from rl_agents.experiments.registry import AGENTS, find_agent, find_env

# Variants that take the same settings as the algorithm that was tuned.
RELATIVES = {"maskable-ppo": "ppo", "qrdqn": "dqn"} | dict.fromkeys(
    ("sarsa", "expected-sarsa", "double-q-learning", "sarsa-lambda", "replay-q-learning", "dyna-q"), "q-learning"
)


def preset(agent: Any, env_id: str) -> dict[str, Any]:
    """The settings that `compare` gives an agent, a name or a class, on an env. They may be empty."""
    kind, env_name = find_agent(agent), find_env(env_id).name
    target = f"{str(getattr(kind, '__module__', '')).partition('.')[0]}:{getattr(kind, '__name__', '')}"
    name = next((name for name, known in AGENTS.items() if known == target), "")
    families = tomllib.loads(files(__package__).joinpath("presets.toml").read_text("utf-8"))
    family: dict[str, Any] = next((family for family in families.values() if env_name in family["envs"]), {})
    return family.get(RELATIVES.get(name, name), {})
