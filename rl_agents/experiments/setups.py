"""A setup is one agent on one env, with all that a worker needs to train it from any seed."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rl_agents.adapters import is_sb3_class
from rl_agents.algorithms.deep.base import MAX_ENVS, NetworkAgent, vector_of
from rl_agents.algorithms.deep.sb3_models import for_sb3
from rl_agents.algorithms.model_based.planner import Planner
from rl_agents.core.config import Settings
from rl_agents.core.schedules import Schedule
from rl_agents.experiments.env_maker import EnvMaker
from rl_agents.planning import Objective
from rl_agents.training.agent import Agent
from rl_envs.utils.arguments import check_count, check_name


@dataclass(frozen=True)
class Setup:
    env: EnvMaker
    model: tuple[str, int | None] | None  # its digest and time limit, if the env has one
    kind: Any  # the agent's class or factory
    settings: dict[str, Any]
    gamma: float  # for training
    objective: Objective  # for scoring
    checkpoints: list[int]  # steps; the last is the budget
    episodes: int  # for a score that has to be sampled
    deterministic: bool
    ranges: dict[str, Any]
    batch_size: int  # how many of its runs are quick enough to be done, and stored, together
    on_twin: bool  # it trains on the env's twin, and is scored on the env
    keeps_agent: bool = True

    @property
    def is_ours(self) -> bool:
        return inspect.isclass(self.kind) and issubclass(self.kind, Agent)

    def make_agent(self, seed: int, make_env: Callable[[], Any]) -> Any:
        if is_sb3_class(self.kind):
            return self._make_sb3(seed, make_env)
        if inspect.isfunction(self.kind) and list(inspect.signature(self.kind).parameters)[:2] == ["q", "step"]:
            raise ValueError(f"{self.kind.__name__} is a rule; pass make_agent({self.kind.__name__})")
        has_network = self.is_ours and issubclass(self.kind, NetworkAgent)
        count = check_count("n_envs", self.settings.get("n_envs", 1), 1, MAX_ENVS) if has_network else 1
        env = make_env() if count == 1 else vector_of([make_env] * count)
        is_planner = self.is_ours and issubclass(self.kind, Planner)
        objective = self.objective.settings if is_planner else {"gamma": self.gamma}
        return self.kind(env, seed=seed, **objective, **self.settings)

    def _make_sb3(self, seed: int, make_env: Callable[[], Any]) -> Any:
        from stable_baselines3.common.vec_env import DummyVecEnv

        parameters = inspect.signature(self.kind).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            for name in self.settings:
                check_name(f"{self.kind.__name__} setting", name, [*parameters, "n_envs"])
        settings = {"device": "cpu"} | {
            name: _for_sb3(name, value, self.checkpoints[-1]) for name, value in self.settings.items()
        }
        count = check_count("n_envs", settings.pop("n_envs", 1), 1, MAX_ENVS)
        envs = DummyVecEnv([make_env] * count)
        if "gamma" in parameters or "kwargs" in parameters:  # ARS has no discount
            settings["gamma"] = self.gamma
        policy = settings.pop("policy", None) or default_policy(self.kind, envs.observation_space)
        model = self.kind(policy, envs, seed=seed, **settings)
        envs.seed(seed * count)  # SB3's own seed + index would have neighbouring seeds share envs
        return model


class _Scheduled(Settings):
    value: Schedule


def default_policy(kind: Any, space: gym.Space[Any]) -> str:
    start = "MultiInput" if isinstance(space, gym.spaces.Dict) else "Cnn" if len(space.shape or ()) == 3 else "Mlp"
    return next((name for name in kind.policy_aliases if name.startswith(start)), "MlpPolicy")


def _for_sb3(name: str, value: Any, total_timesteps: int) -> Any:
    if isinstance(value, dict) and "kind" in value:
        value = _Scheduled.checked({"value": value}).value
    if name == "policy_kwargs" and isinstance(value, dict) and isinstance(value.get("activation_fn"), str):
        from torch.nn.modules import activation

        check_name("activation_fn", value["activation_fn"], activation.__all__)
        return {**value, "activation_fn": getattr(activation, value["activation_fn"])}
    return tuple(value) if name == "train_freq" and isinstance(value, list) else for_sb3(value, total_timesteps)
