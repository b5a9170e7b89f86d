"""The environment ids."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator, parse_env_id
from gymnasium.vector import AutoresetMode

from rl_envs.env.tabular import TabularEnv
from rl_envs.env.vector import TabularVectorEnv
from rl_envs.problems.cartpole import CartPole, CartPoleVectorEnv
from rl_envs.problems.hiv import HIVTreatment, HIVTreatmentVectorEnv

NAMESPACE = "rl_envs"
VECTOR_ENVS = {TabularEnv: TabularVectorEnv, CartPole: CartPoleVectorEnv, HIVTreatment: HIVTreatmentVectorEnv}


class EnvEntry(NamedTuple):
    target: str
    time_limit: int | None
    summary: str
    reward_threshold: float | None = None
    options: dict[str, Any] | None = None


ENVIRONMENTS = {
    "LectureMaze-v0": EnvEntry("problems.lecture:LectureMaze", 100, "3x3 maze with a slippery cell", 0.99),
    "LectureBoard-v0": EnvEntry("problems.lecture:LectureBoard", 100, "2x3 board with action masks", 100),
    "LectureLabyrinth-v0": EnvEntry("problems.lecture:LectureLabyrinth", 200, "8x8 labyrinth, -1 a step", -16),
    "ExactFrozenLake-v0": EnvEntry("problems.frozen_lake:FrozenLake", 100, "drop-in for FrozenLake-v1", 0.70),
    "ExactFrozenLake8x8-v0": EnvEntry(
        "problems.frozen_lake:FrozenLake", 200, "drop-in for FrozenLake8x8-v1", 0.85, {"map_name": "8x8"}
    ),
    "ExactFrozenLakeRandom-v0": EnvEntry("problems.frozen_lake:RandomLake", None, "seeded, solvable lake of any size"),
    "GridWorld-v0": EnvEntry("problems.maps:GridWorld", None, "your own text map"),
    "Tabular-v0": EnvEntry("env.tabular:TabularEnv", None, "your own MDP"),
    "ExactCartPole-v0": EnvEntry("problems.cartpole:CartPole", 500, "CartPole-v1 with its model as a function", 475),
    "ExactCartPoleSwingUp-v0": EnvEntry("problems.cartpole:CartPoleSwingUp", 500, "swing the pole up and hold it", 400),
    "FiniteCartPole-v0": EnvEntry("problems.cartpole:FiniteCartPole", 500, "samples from the cart-pole's finite table"),
    "FiveByFiveGrid-v0": EnvEntry("problems.textbook:FiveByFiveGrid", 100, "5x5 grid with two teleports"),
    "WindyGrid-v0": EnvEntry("problems.textbook:WindyGrid", 1000, "7x10 grid with a crosswind", -15),
    "DynaMaze-v0": EnvEntry("problems.textbook:DynaMaze", 1000, "6x9 maze", 1),
    "Gambler-v0": EnvEntry("problems.textbook:Gambler", None, "stake on a biased coin until ruin or 100"),
    "RandomWalk-v0": EnvEntry("problems.textbook:RandomWalk", None, "five states, one action"),
    "ExactBlackjack-v0": EnvEntry("problems.blackjack:Blackjack", None, "drop-in for Blackjack-v1"),
    "AccessControl-v0": EnvEntry("problems.queue:AccessControl", 1000, "a queue for ten servers, for average reward"),
    "RiverSwim-v0": EnvEntry("problems.textbook:RiverSwim", 20, "six states, hard to explore"),
    "Garnet-v0": EnvEntry("problems.textbook:Garnet", 100, "seeded random MDP"),
    "Bandit-v0": EnvEntry("problems.exploration:Bandit", None, "one pull of a Bernoulli arm"),
    "DeepSea-v0": EnvEntry("problems.exploration:DeepSea", None, "one rewarding path among 2^size"),
    "ShortCorridor-v0": EnvEntry("problems.counterexamples:ShortCorridor", 1000, "three states that look alike"),
    "Baird-v0": EnvEntry("problems.counterexamples:Baird", 1000, "the star on which off-policy TD diverges"),
    "CarRental-v0": EnvEntry("problems.car_rental:CarRental", 100, "move cars between two rental sites"),
    "Spiral-v0": EnvEntry("problems.spiral:Spiral", 1000, "one winding corridor, -1 a step"),
    "HydroDam-v0": EnvEntry("problems.dam:HydroDam", 100, "store water until its price is high"),
    "Portfolio-v0": EnvEntry("problems.portfolio:Portfolio", 200, "split wealth between cash and a risky asset"),
    "HIVTreatment-v0": EnvEntry("problems.hiv:HIVTreatment", 200, "schedule two drugs; its model is a function"),
}


def register() -> None:
    """Each id goes under our namespace, and also stands alone unless another package has that name already."""
    taken = {spec.name for spec in gym.registry.values() if spec.namespace is None}
    for env_id, entry in ENVIRONMENTS.items():
        for name in [f"{NAMESPACE}/{env_id}"] + [env_id] * (parse_env_id(env_id)[1] not in taken):
            gym.register(
                name,
                entry_point=f"rl_envs.{entry.target}",
                vector_entry_point=f"{__name__}:vector {env_id}",
                max_episode_steps=entry.time_limit,
                reward_threshold=entry.reward_threshold,
                kwargs=dict(entry.options or {}),
                # The envs check their own input and call order; two fewer wrappers make a step much cheaper.
                order_enforce=False,
                disable_env_checker=True,
            )


def make_vector(
    env_id: str,
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> gym.vector.VectorEnv[Any, Any, Any]:
    single: Any = load_env_creator(f"rl_envs.{ENVIRONMENTS[env_id].target}")(**options)
    kind = next(vector for family, vector in VECTOR_ENVS.items() if isinstance(single, family))
    time_limit = ENVIRONMENTS[env_id].time_limit if max_episode_steps is None else max_episode_steps
    return kind(single, num_envs, time_limit, autoreset_mode)


def __getattr__(name: str) -> Callable[..., Any]:
    """Resolve the vector entry points. They are strings, so that an `EnvSpec` can still be stored as JSON."""
    if not name.startswith("vector "):
        raise AttributeError(name)
    return partial(make_vector, name.removeprefix("vector "))
