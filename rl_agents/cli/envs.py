"""The env that a command line names: by its id, as module:Class, or as a CSV file of transitions."""

from typing import Any

from rl_agents.cli.assignments import assigned
from rl_agents.experiments.env_maker import EnvMaker
from rl_agents.experiments.errors import error_prefix
from rl_agents.experiments.registry import find_env
from rl_envs import MDP
from rl_envs.utils.arguments import check_name


def named_env(name: str, option_texts: list[str]) -> Any:
    """A Gymnasium env or, for a CSV file, an `MDP`."""
    options = assigned("--option", option_texts, [name])[name]
    if is_csv(name):
        for option in options:
            check_name("option of a CSV file", option, ["start"])
        return MDP.from_frame(name, **options)
    with error_prefix(name):
        return EnvMaker(find_env(name), options).make()


def is_csv(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))
