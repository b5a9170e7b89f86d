"""Settings that make an agent a fair baseline on a family of envs. `presets.toml` holds them."""

import tomllib
from importlib.resources import files
from typing import Any

from rl_agents.experiments.registry import AGENTS, find_agent, find_env

# Variants that take the same settings as the algorithm that was tuned.
RELATIVES = {"maskable-ppo": "ppo", "qrdqn": "dqn"} | dict.fromkeys(
    (
        *("sarsa", "expected-sarsa", "double-q-learning", "sarsa-lambda", "replay-q-learning", "dyna-q"),
        *("monte-carlo-control", "prioritised-sweeping"),
    ),
    "q-learning",
)


def preset(agent: Any, env_id: str | None) -> dict[str, Any]:
    """The settings that `compare` gives an agent, a name or a class, on an env. They may be empty."""
    kind, env_name = find_agent(agent), env_id and getattr(find_env(env_id), "name", None)
    # A subclass that has not changed the constructor takes the same settings.
    alike = [each for each in getattr(kind, "__mro__", ()) if each.__init__ is kind.__init__]
    names = {target: name for name, target in AGENTS.items()}
    targets = (f"{str(each.__module__).partition('.')[0]}:{each.__name__}" for each in alike)
    name = next((names[target] for target in targets if target in names), "")
    families = tomllib.loads(files(__package__).joinpath("presets.toml").read_text("utf-8"))
    family: dict[str, Any] = next((family for family in families.values() if env_name in family["envs"]), {})
    return family.get(RELATIVES.get(name, name), {})
