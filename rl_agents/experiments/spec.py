"""An experiment as data. Each error names the key."""

import importlib.util
import itertools
import json
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rl_agents.core.config import Count, Settings, Share, Whole
from rl_agents.evaluation.sampled_score import check_range
from rl_agents.experiments.registry import AGENTS, find_wrapper
from rl_agents.planning.objectives import DEFAULT_GAMMA, Objective, Total, objective_of
from rl_envs import MDP
from rl_envs.extraction import single_env
from rl_envs.rendering.text import printable
from rl_envs.utils.arguments import check_count, check_name

MAX_RUNS, MAX_ROWS, MAX_CHECKPOINTS = 200_000, 10_000_000, 10_000
MAX_TRIALS = 10_000
MANY_SEEDS, FEW_SEEDS = 100, 3  # for the default agents
LISTS = (list, tuple, range, np.ndarray)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _seed_list(seeds: Any) -> list[Any]:
    if not isinstance(seeds, LISTS):
        return list(range(check_count("the number of seeds", seeds, 1, MAX_RUNS)))
    check_count("the number of seeds", len(seeds), 1, MAX_RUNS)
    if len(set(seeds)) < len(seeds):
        raise ValueError("must not hold the same seed twice")
    return list(seeds)


Label = Annotated[str, Field(pattern=r"\S"), AfterValidator(printable)]
Range = Annotated[Any, AfterValidator(lambda given: check_range("a range", given))]
Seeds = Annotated[list[Annotated[Whole, Field(ge=0, lt=2**31)]], BeforeValidator(_seed_list)]
Listed = BeforeValidator(_listed)


class Choice(Settings):
    """An entry of `envs`, `agents` or `wrappers`: a TOML table, or just the value of its main key."""

    main_key: ClassVar[str] = "name"
    key: ClassVar[str]  # where it was given, for messages

    @model_validator(mode="before")
    @classmethod
    def _as_table(cls, entry: Any) -> Any:
        for key in entry if isinstance(entry, Mapping) else ():
            if key in Experiment.model_fields and key not in cls.model_fields:
                raise ValueError(f"{key} belongs at the top, before the first [[table]] of a file")
        return entry if isinstance(entry, Mapping) else {cls.main_key: entry}


class WrapperChoice(Choice):
    name: Annotated[Any, AfterValidator(find_wrapper)]
    options: dict[str, Any] = {}


class EnvChoice(Choice):
    main_key = "id"

    id: Any  # an id, `module:Class`, a class, a function or an env
    label: Label = ""
    options: dict[str, Any] = {}
    wrappers: Annotated[list[WrapperChoice], Listed] = []
    total_timesteps: Count = 0
    return_range: Range = None
    value_range: Range = None

    @property
    def ranges(self) -> dict[str, Any]:
        return {name: value for name, value in self if name.endswith("_range") and value}

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if isinstance(self.id, MDP):
            self.id, self.options = "rl_envs/Tabular-v0", {"mdp": self.id, **self.options}
        elif hasattr(self.id, "num_envs") and not isinstance(self.id, gym.Env):
            self.id = single_env(self.id)
        if isinstance(self.id, gym.Env):
            name = self.id.unwrapped.spec.id if self.id.unwrapped.spec else type(self.id.unwrapped).__name__
        else:
            name = getattr(getattr(self.id, "func", self.id), "__name__", "env") if callable(self.id) else self.id
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"id must be text, not {name!r}")
        self.label = self.label or printable(name.removeprefix("rl_envs/").strip("<>"))
        return self


class AgentChoice(Choice):
    name: Any  # a name, `module:Class` or a class
    label: Label = ""
    settings: dict[str, Any] = {}
    sweep: dict[str, Any] = {}
    per_env: dict[str, dict[str, Any]] = {}  # more settings, by the env's label
    seeds: Seeds = []
    optional: bool = False  # leave it out, with a note, if it does not fit some env
    tune: bool = True  # False leaves it out of the experiment's tuning
    preset: Any = True  # the agent whose preset to use, or whether to use its own

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        for setting in {*self.settings, *self.sweep}.union(*self.per_env.values()) & {"gamma", "seed", "env"}:
            raise ValueError(f"{setting} is set by the experiment, for all agents alike")
        for setting, values in self.sweep.items():
            if setting in self.settings or not isinstance(values, LISTS) or not len(values):
                raise ValueError(f"sweep.{setting} must be a list of values, for a key that is not in settings too")
        for setting in self.sweep.keys() & set().union(*self.per_env.values()):
            raise ValueError(f"{setting} is both in sweep and in per_env")
        check_count("the number of points in sweep", math.prod(map(len, self.sweep.values())), 1, MAX_RUNS)
        if not isinstance(self.preset, bool):
            check_name("preset", self.preset, AGENTS)
        self.label = self.label or printable(getattr(self.name, "__name__", str(self.name)))
        return self

    def settings_on(self, env: str) -> dict[str, Any]:
        return self.settings | self.per_env.get(env, {})

    def points(self) -> Iterator[Self]:
        """One choice for each point of the sweep."""
        lists = (each.tolist() if isinstance(each, np.ndarray) else each for each in self.sweep.values())
        for values in itertools.product(*lists):
            point = dict(zip(self.sweep, values, strict=True))
            label = " ".join([self.label, *(f"{setting}={shown(value)}" for setting, value in point.items())])
            yield self.model_copy(update={"label": printable(label), "settings": self.settings | point})


class Experiment(Settings, validate_default=True):
    envs: Annotated[list[EnvChoice], Listed, Field(min_length=1)] = ("LectureMaze-v0", "ExactFrozenLake-v0")  # type: ignore[assignment]
    agents: Annotated[list[AgentChoice], Listed, Field(min_length=1)]
    seeds: Seeds = 5  # type: ignore[assignment]
    total_timesteps: Count = 20_000
    gamma: Share = DEFAULT_GAMMA
    horizon: Count | None = None
    criterion: str | None = None
    checkpoints: Count = Field(20, le=MAX_CHECKPOINTS)
    episodes: Whole = Field(100, ge=2, le=10**6)
    deterministic: bool = True
    real_steps: bool = False
    tune: Whole = Field(0, ge=0, le=MAX_TRIALS)
    wrappers: Annotated[list[WrapperChoice], Listed] = ()  # type: ignore[assignment]

    @property
    def objective(self) -> Objective:
        """What is scored. Under the average criterion, or by default with a horizon, gamma is only for training."""
        scores_with_gamma = "gamma" in self.model_fields_set and self.criterion != "average"
        return objective_of(self.gamma if scores_with_gamma else None, self.horizon, self.criterion)

    @model_validator(mode="before")
    @classmethod
    def _with_objective_spelt_out(cls, data: Any) -> Any:
        for key in ("gamma", "criterion"):
            if isinstance(given := data.get(key), Objective):
                named, rest = given.settings, {name: each for name, each in data.items() if name != key}
                for name in rest.keys() & named.keys():
                    raise ValueError(f"the objective says it all; leave out {name}")
                return rest | named
        return data

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        """Each env gets its budget and wrappers, and each sweep becomes its points."""
        if self.objective == Total():
            self.gamma = 1.0
        for name, choices in (("envs", self.envs), ("agents", self.agents)):
            for at, choice in enumerate(choices):
                vars(choice)["key"] = f"{name}[{at}]"
        for env in self.envs:
            env.total_timesteps = env.total_timesteps or self.total_timesteps
            env.wrappers = env.wrappers if "wrappers" in env.model_fields_set else self.wrappers
        for agent in self.agents:
            agent.seeds = agent.seeds or self.seeds
            for label in agent.per_env:
                check_name(f"env in {agent.key}.per_env", label, [env.label for env in self.envs])
        self.agents = [point for agent in self.agents for point in agent.points()]
        _check_labels(self.envs)
        _check_labels(self.agents)
        runs = len(self.envs) * sum(len(agent.seeds) for agent in self.agents)
        if runs > MAX_RUNS or runs * self.checkpoints > MAX_ROWS:
            raise ValueError(
                f"{runs:,} runs of {self.checkpoints:,} checkpoints is above the limit of {MAX_RUNS:,} runs "
                f"or {MAX_ROWS:,} rows"
            )
        return self


DEFAULTS = {name: field.default for name, field in Experiment.model_fields.items()}


def default_agents(seeds: Any) -> list[dict[str, Any]]:
    """Q-learning and the two quick networks on many seeds, and SB3's own on the first few, if it is installed."""
    many = _seed_list(MANY_SEEDS if seeds is None else seeds)
    agents = [{"name": name, "seeds": many, "optional": True} for name in ("q-learning", "fast-dqn", "fast-ppo")]
    if importlib.util.find_spec("stable_baselines3") is None:
        print('With the sb3 extra, pip install ".[sb3]", this would also run SB3\'s own DQN and PPO.', file=sys.stderr)
        return agents
    return agents + [{"name": name, "seeds": many[:FEW_SEEDS], "optional": True} for name in ("dqn", "ppo")]


def _check_labels(choices: list[Any]) -> None:
    first: dict[str, Any] = {}
    for choice in choices:
        if first.setdefault(choice.label, choice) is not choice:
            raise ValueError(
                f"{choice.key}: {first[choice.label].key} is called {choice.label!r} too; give one the key label"
            )


def shown(value: Any) -> str:
    """A setting as a label or a report shows it."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=lambda each: getattr(each, "__name__", None) or str(each))
