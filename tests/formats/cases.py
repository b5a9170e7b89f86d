"""The agents that `write.py` stores beyond one of each class on the maze: one for each thing that a file may hold."""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import make_vec_env

import rl_agents
from rl_agents import Agent, Discretiser, Halving, Struct, TabularAgent, TileCoder, make_agent

SPAN = [-2.4, -3, -0.21, -3.5], [2.4, 3, 0.21, 3.5]
MORE_STEPS = 500


class Corridor(gym.Env):
    """A simulator with a mask, whose observations get their rows in the order in which they are met."""

    observation_space, action_space = gym.spaces.Box(0, 9, (2,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.observe()

    def step(self, action):
        self.place = min(max(self.place + action - 1 + int(self.np_random.random() < 0.2), 0), 6)
        observation, info = self.observe()
        return observation, float(self.place == 6), self.place == 6, False, info

    def observe(self):
        mask = np.array([self.place > 0, self.place != 3, True], np.int8)
        return np.array([self.place, self.place % 2], np.float32), {"action_mask": mask}


class Counter(Struct):
    def __init__(self, size):
        self.counts = np.zeros(size)


class Curious(TabularAgent):
    """A user's class. Some of its names are ones that our own classes use, or have used."""

    class Config(TabularAgent.Config):
        bonus: float = 0.2

    def init(self):
        self.hopes, self.counter, self.pairs = np.zeros(self.q.shape), Counter(len(self.q)), defaultdict(int)
        self.table, self.progress = np.zeros(len(self.q)), 0

    def act(self, state, time):
        return int(np.argmax(self.q[state] + self.bonus / (1 + self.hopes[state])))

    def update(self, step):
        self.hopes[step.state, step.action] += 1
        self.counter.counts[step.state] += 1
        self.pairs[step.state, step.action] += 1
        self.table[step.state], self.progress = step.reward, self.progress + 1
        self.move_towards(step, self.q[step.next_state].max())


class Leaning(Agent):
    def init(self):
        self.total = np.zeros(4)

    def act(self, state, time):
        return int(state.values[2] + 1e-4 * self.total[0] > 0)

    def update(self, step):
        self.total += step.state.values


class Hopeful(rl_agents.OptimisticQLearning):
    """A user's subclass, which inherits its parent's state."""


def halved(q, step):
    q[step.state, step.action] += (step.reward + step.gamma * q[step.next_state].max() - q[step.state, step.action]) / 2


def corridor():
    return gym.wrappers.TimeLimit(Corridor(), 30)


def one_hot(state):
    return np.eye(10)[state]


class Case(NamedTuple):
    kind: Any
    env: Any  # an id, or a function that makes the env
    settings: dict = {}
    code: dict = {}  # the settings that must be given to `load` again

    def make_env(self):
        return gym.make(self.env) if isinstance(self.env, str) else self.env()


CASES = {
    "rows_by_arrival": Case(rl_agents.QLearning, corridor),
    "rows_by_arrival_prediction": Case(rl_agents.TD0, corridor),
    "rows_by_arrival_logits": Case(rl_agents.Reinforce, corridor),
    "rows_by_arrival_model": Case(rl_agents.UCBVI, corridor),
    "view": Case(rl_agents.Sarsa, partial(gym.make, "LectureBoard-v0", observation="one_hot"), {"n_steps": 3}),
    "tuples": Case(rl_agents.MonteCarloControl, "Blackjack-v1"),
    "masks": Case(rl_agents.DoubleQLearning, "LectureBoard-v0", {"record_every": 200}),
    "masks_without_a_table": Case(rl_agents.LinearQLearning, "LectureBoard-v0"),
    "masks_seen_in_play": Case(rl_agents.RandomAgent, corridor),
    "masks_and_logits": Case(rl_agents.ActorCritic, "LectureBoard-v0"),
    "masks_and_weights": Case(rl_agents.GradientTD, "LectureBoard-v0"),
    "cells": Case(rl_agents.SarsaLambda, "CartPole-v1", {"discretiser": Discretiser.uniform(*SPAN, 3)}),
    "tiles": Case(rl_agents.LinearQLearning, "CartPole-v1", {"features": TileCoder(*SPAN, tiles=2, tilings=4)}),
    "feature_function": Case(rl_agents.LinearQLearning, "LectureMaze-v0", {}, {"features": one_hot}),
    "feature_array": Case(rl_agents.LSTD, "LectureMaze-v0", {"features": np.c_[np.ones(10), np.arange(10)]}),
    "given_policy": Case(rl_agents.MonteCarlo, "FrozenLake-v1", {"policy": 2, "behaviour": "uniform"}),
    "first_values": Case(rl_agents.QLearning, "FrozenLake-v1", {"initial_q": np.ones((16, 4))}),
    "schedules": Case(rl_agents.QLearning, "FrozenLake-v1", {"temperature": Halving(2, 300), "epsilon": lambda p: p}),
    "native_vector": Case(rl_agents.DynaQ, partial(gym.make_vec, "ExactFrozenLake-v0", 3)),
    "sb3_vector": Case(rl_agents.PSRL, partial(make_vec_env, "RiverSwim-v0", 2)),
    "timed_plan": Case(rl_agents.Planner, "FrozenLake-v1", {"horizon": 20}),
    "lattice_plan": Case(rl_agents.Planner, "CartPole-v1", {"points": (3, 3, 5, 5)}),
    "dqn_on_vectors": Case(rl_agents.FastDQN, "CartPole-v1", {"n_steps": 3, "policy_kwargs": {"net_arch": [8]}}),
    "ppo_on_vectors": Case(rl_agents.FastPPO, "CartPole-v1", {"n_steps": 64, "policy_kwargs": {"net_arch": [8]}}),
    "own_table": Case(Curious, "FrozenLake-v1", {"bonus": 0.5, "compiled": False}),
    "own_agent": Case(Leaning, "CartPole-v1"),
    "own_subclass": Case(Hopeful, "RiverSwim-v0"),
    "own_rule": Case(make_agent(halved), "FrozenLake-v1"),
}
ON_THE_MAZE = {
    name: Case(kind, "LectureMaze-v0")
    for name in rl_agents.__all__
    if isinstance(kind := getattr(rl_agents, name), type)
    and issubclass(kind, Agent)
    and kind not in (Agent, TabularAgent)
}


def behaviour(agent, case):
    """What a user can see of an agent, by the manual's names."""
    env = case.make_env()
    env = env if isinstance(env, gym.Env) else gym.make(case.env.args[0])
    env.action_space.seed(0)
    seen = [env.reset(seed=0)[0]]
    while len(seen) < 20:
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        seen.append(env.reset()[0] if terminated or truncated else observation)
    found = {"steps": agent.num_timesteps, "returns": agent.episode_returns, "lengths": agent.episode_lengths}
    found["actions"] = [agent.predict(each)[0] for each in seen]
    for name in ("action_values", "state_values"):
        found[name] = getattr(agent, name)(seen) if hasattr(agent, name) else None
    found |= {name: getattr(agent, name, None) for name in ("visits", "v", "logits", "weights", "gain")}
    if isinstance(agent, rl_agents.Reinforce | rl_agents.ActorCritic):
        del found["weights"]
    return {name: np.array(value) for name, value in found.items() if value is not None}
