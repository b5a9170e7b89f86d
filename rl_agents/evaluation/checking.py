"""`check_agent`: train an agent on tiny problems with known answers, and name the likely bug.

Each problem is built so that one bug flips one decision. So the check needs nothing but `learn` and `predict`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters import Setting, as_policy
from rl_agents.evaluation.subjects import q_values_of
from rl_envs import MDP, TabularEnv
from rl_envs.extraction.generators import global_generators
from rl_envs.model.checks import check_count

GAMMA = 0.7
Factory = Callable[..., Any]


@dataclass(frozen=True)
class Probe:
    """In state 0, one of two actions is right. `table` lists that one first."""

    bug: str
    evidence: str
    table: list[Any]
    start: Any = 0
    time_limit: int = 20


def _to(state: int, reward: float, ends: bool = False) -> list[tuple[float, int, float, bool]]:
    return [(1.0, state, reward, ends)]


LEARNS = Probe(
    "no learning",
    "offered 0 or -1 to end the episode, it takes -1",
    [[_to(1, 0, True), _to(1, -1, True)], [_to(1, 0, True)] * 2],
)
PROBES = (
    Probe(
        "bootstrapping past the end",
        "it prefers ending with 0.2 to ending with 0.8, as if the last observation had a future",
        [[_to(2, 0.8, True), _to(1, 0.2, True)], [_to(1, 1)] * 2, [_to(2, -1)] * 2],
        start=[0.8, 0.1, 0.1],
        time_limit=5,
    ),
    Probe(
        "dropped discount",
        f"at gamma {GAMMA} it prefers 1 after three more steps to 0.65 now",
        [
            [_to(4, 0.65, True), _to(1, 0)],
            [_to(2, 0)] * 2,
            [_to(3, 0)] * 2,
            [_to(4, 1, True)] * 2,
            [_to(4, 0, True)] * 2,
        ],
    ),
    Probe(
        "truncation taken as termination",
        "it prefers ending with 0.8 to a steady 0.5 a step, which only the time limit interrupts",
        [[_to(1, 0.5), _to(2, 0.8, True)], [_to(1, 0.5)] * 2, [_to(2, 0, True)] * 2],
        start=[0.7, 0.3, 0],
        time_limit=1,
    ),
)
LOOKS_AHEAD = Probe(
    "no bootstrapping",
    "it prefers 0.2 now to 1 a step later",
    [[_to(1, 0), _to(2, 0.2, True)], [_to(2, 1, True)] * 2, [_to(2, 0, True)] * 2],
)
N_BANDITS = 12


@dataclass(frozen=True)
class AgentCheck:
    """`problems` maps each likely bug to the evidence for it. The check is true if there are none."""

    problems: dict[str, str]

    def __bool__(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        found = [f"Likely bug: {bug}: {evidence}." for bug, evidence in self.problems.items()]
        return "\n".join(found) or "The agent passed every check."


def check_agent(factory: Factory, total_timesteps: int = 5_000, *, seed: int = 0) -> AgentCheck:
    """Look for the usual bugs in a control agent. In a test, write `assert check_agent(MyAgent)`.

    `factory(env, gamma=..., seed=...)` makes an untrained agent with `learn(total_timesteps)` and `predict`.
    """
    steps = check_count("total_timesteps", total_timesteps)

    def trained(env: gym.Env[Any, Any]) -> Any:
        agent = factory(env, gamma=GAMMA, seed=seed)
        agent.learn(steps)
        return agent

    def fails(probe: Probe, right: int) -> bool:
        table = [actions[::-1] if right else actions for actions in probe.table]
        env = _env(table, probe.start, probe.time_limit)
        return _first_choice(trained(env), env) != right

    with global_generators():
        problems = _reproducibility(trained)
        # Each of these faults would fail the later probes too, and be given the wrong name there.
        if fails(LEARNS, 0) or fails(LEARNS, 1):
            problems[LEARNS.bug] = LEARNS.evidence
        elif evidence := _untried_actions(trained):
            problems["no exploration"] = evidence
        elif fails(LOOKS_AHEAD, 1):
            problems[LOOKS_AHEAD.bug] = LOOKS_AHEAD.evidence
        else:
            problems |= {probe.bug: probe.evidence for probe in PROBES if fails(probe, 1)}
    return AgentCheck(problems)


class _Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """Notes each (state, action), and passes actions on as ints."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.moves: list[tuple[int, int]] = []

    def step(self, action: Any) -> Any:
        self.moves.append((self.get_wrapper_attr("s"), int(action)))
        return super().step(action)


def _env(table: list[Any], start: Any, time_limit: int) -> gym.Env[Any, Any]:
    return gym.wrappers.TimeLimit(TabularEnv(mdp=MDP.from_table(table, start)), time_limit)


def _first_choice(agent: Any, env: gym.Env[Any, Any]) -> int:
    policy = as_policy(agent, Setting(env.observation_space, env.action_space))
    return policy.act([np.int64(0)], [None], [None], np.random.default_rng(0), True)[0]


def _bandits() -> _Recorder:
    """Both actions pay, so whichever is tried first looks best until the other is tried too."""
    arms = [_to(N_BANDITS, 0.4, True), _to(N_BANDITS, 1, True)]
    table = [arms[:: 1 if state % 2 else -1] for state in range(N_BANDITS)] + [[_to(N_BANDITS, 0, True)] * 2]
    return _Recorder(_env(table, [1 / N_BANDITS] * N_BANDITS + [0], 1))


def _untried_actions(trained: Callable[[Any], Any]) -> str | None:
    trained(env := _bandits())
    missed = sum((state, state % 2) not in set(env.moves) for state in range(N_BANDITS))
    return f"in {missed} of {N_BANDITS} states it never tried the better action" if missed else None


def _reproducibility(trained: Callable[[Any], Any]) -> dict[str, str]:
    runs = []
    for disturbance in range(2):
        with global_generators(disturbance):
            agent = trained(env := _bandits())
        q = q_values_of(agent, env.env)
        runs.append((env.moves, None if q is None else q.tobytes()))
    if runs[0] == runs[1]:
        return {}
    return {
        "seed does not fix the run": "two runs with one seed differ; seed every generator, and the env's first reset"
    }
