"""Hypothesis writes simulators. Each explored model must give every short episode its true probability.

The truth comes from a second copy of the source, whose draws are read from a script: all scripts are played.
"""

import itertools
import math
from collections import defaultdict
from typing import NamedTuple

import pytest
from gymnasium.wrappers import TimeLimit
from hypothesis import given, note, settings, strategies as st
from scipy.stats import norm, poisson

from rl_envs import NoExactModel
from rl_envs.extraction import DEFAULT_LIMITS, env_model

HORIZON = 4
SOURCE = """
import random
from collections import deque
from types import SimpleNamespace
import gymnasium as gym
import numpy as np

class Simulator(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)

    def __init__(self):
        self.episodes = 0
        {book.make}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        self.t = 0
        {clear}
        first = {first}
        {make_x}
        {make_y}
        return int({observation}), dict()

    def step(self, action):
        x, y, draw = {x}, {y}, {draw}
        self.t += 1
        x, y = {move}
        {put_x}
        {put_y}
        reward = float({pay}) + {bonus}
        {book.update}
        terminated = bool({ends} or {clock.terminates})
        truncated = {clock.truncates}
        reward += {clock.pays} + {noise}
        return int({observation}), reward, terminated, truncated, dict(shown={book.show})
"""

# How to make, read and write a variable, whose name is NAME and whose value is VALUE.
STORES = [
    ("self.NAME = VALUE", "self.NAME", "self.NAME = VALUE"),
    ("self.NAME = [0, VALUE]", "self.NAME[1]", "self.NAME[1] = VALUE"),
    ("self.NAME = [1] * VALUE", "len(self.NAME)", "self.NAME[:] = [1] * VALUE"),
    ("self.NAME = [[VALUE]]", "self.NAME[0][0]", "self.NAME.append([VALUE]); self.NAME.pop(0)"),
    ("self.NAME = deque([VALUE, 0], maxlen=2)", "self.NAME[0]", "self.NAME.append(VALUE)"),
    ("self.NAME = np.array([VALUE, 1])", "self.NAME[0]", "self.NAME[0] = VALUE"),
    ("self.NAME = np.eye(3)[VALUE]", "int(self.NAME.argmax())", "self.NAME = np.eye(3)[VALUE]"),
    ("self.NAME = dict(at=VALUE, sum=0)", "self.NAME['at']", "self.NAME['at'] = VALUE; self.NAME['sum'] += 1"),
    ("self.NAME = set([VALUE])", "min(self.NAME)", "self.NAME.clear(); self.NAME.add(VALUE)"),
    ("self.NAME = SimpleNamespace(at=VALUE)", "self.NAME.at", "self.NAME.at = VALUE"),
    ("self.NAME = [SimpleNamespace(at=VALUE)]", "self.NAME[0].at", "self.NAME[0] = SimpleNamespace(at=VALUE)"),
]
# The code of a draw, and the probabilities of 0, 1 and so on.
DRAWS = [
    ("0", [1]),
    ("self.np_random.integers(3)", [1 / 3] * 3),
    ("int(self.np_random.random() < 0.3)", [0.7, 0.3]),
    ("self.np_random.choice(3, p=[0.2, 0.5, 0.3])", [0.2, 0.5, 0.3]),
    ("np.random.binomial(2, 0.25)", [9 / 16, 6 / 16, 1 / 16]),
    ("random.randint(0, 1)", [0.5, 0.5]),
    ("min(self.np_random.poisson(0.5), 2)", [*poisson.pmf([0, 1], 0.5), poisson.sf(1, 0.5)]),
    ("int(self.np_random.normal() > 1)", [norm.cdf(1), norm.sf(1)]),
]
NOISES = [("0", [0]), ("self.np_random.normal(0, 0.25)", [-0.25, 0.25])]  # with the values that a model holds
MOVES = ["(x + action + draw) % 3, y", "min(x + draw, 2), (y + action) % 3", "max(y - draw, 0), (x + action) % 3"]


class Book(NamedTuple):
    """Bookkeeping. It matters if `use` is added to the reward."""

    make: str
    update: str
    show: str
    use: str
    is_finite: bool = False


BOOKS = [
    Book("self.last = 0", "self.last = draw", "self.last", "(self.last == 1)", True),
    Book("self.best = 0", "self.best = max(self.best, x)", "self.best", "int(self.best)", True),
    Book("self.recent = deque(maxlen=2)", "self.recent.append(action)", "list(self.recent)", "sum(self.recent)", True),
    Book("self.total = 0.0", "self.total += reward", "self.total", "(self.total > 2)"),
    Book("self.log = []", "self.log.append((x, action))", "len(self.log)", "(len(self.log) == 2)"),
    Book("self.log = []", "self.log.append(dict(x=x))", "self.log[-1]", "any(each['x'] for each in self.log)"),
    Book("self.visits = np.zeros(3)", "self.visits[x] += 1", "self.visits.copy()", "int(self.visits[x] > 1)"),
    Book("self.stats = dict(moves=0)", "self.stats['moves'] += action", "dict(self.stats)", "self.stats['moves'] % 2"),
    Book("self.seen = set()", "self.seen.add(int(x))", "len(self.seen)", "(x in self.seen)", True),
    Book("self.was = False", "self.was = self.was or x == 1", "self.was", "(3 if self.was else 0)", True),
    Book("self.note = ''", "self.note = f'at {x}'", "self.note", "self.note.endswith('1')", True),
    Book("self.n = 0", "self.n = (self.n + action) % 3", "self.n", "[1, 0, 2][self.n]", True),
    Book("self.n = 0", "self.n = (self.n + action) % 3", "self.n", "(type(self.n) is int and np.sign(self.n))", True),
    Book("self.old = self.new = 0", "self.old, self.new = self.new, x", "self.old", "int(self.old)", True),
    Book("self.log = self.alias = []", "self.log.append(x)", "len(self.log)", "(len(self.alias) == 1)"),
    Book("self.log = [0]", "self.log = self.log + [x]", "np.mean(self.log)", "(np.mean(self.log) > 0.6)"),
    Book("self.cost = self.mean = 0", "self.cost += x; self.mean = self.cost / self.t", "self.mean", "(self.mean > 1)"),
    Book("self.own = SimpleNamespace(n=0)", "self.own.n += int(draw)", "str(self.own)", "min(self.own.n, 2)"),
]


class Clock(NamedTuple):
    terminates: str = "False"
    truncates: str = "False"
    pays: str = "0"
    limit: int | None = None  # of a wrapper


CLOCKS = [
    Clock(),
    Clock(limit=3),
    Clock(truncates="self.t >= 3"),
    Clock(truncates="self.t == 2", limit=3),
    Clock(truncates="self.t > 3", limit=2),
    Clock(truncates="self.t >= 3 and x == 0 or self.t >= 4"),
    Clock(truncates="self.t >= 3", pays="-5 * truncated"),
    Clock(truncates="self.t >= 4", pays="self.t / 4"),
    Clock(pays="(self.t == 2)", limit=4),
    Clock(terminates="self.t >= 3"),
    Clock(terminates="self.t + x > 3", pays="self.t % 2"),
    Clock(truncates="3 - self.t <= 0"),
    Clock(truncates="self.t * 0.5 > 1"),
    Clock(truncates="self.t % 3 == 0"),
    Clock(truncates="not terminated and self.t == 3"),
    Clock(truncates="self.t >= 4", pays="[0, 1, 0, 2, 0][min(self.t, 4)]"),
    Clock(truncates="self.t >= 4", pays="terminated * (1 - 0.9 * self.t / 4)"),
    Clock(truncates="self.t >= 3", terminates="self.t >= 2 and action == 1"),
    Clock(pays="np.cos(self.t)", limit=3),
]


class Case(NamedTuple):
    source: str
    scripted: str
    limit: int | None
    scripts: list[list[tuple[float, float]]]  # for each draw of an episode, its (value, probability) pairs
    must_refuse: bool
    may_refuse: bool


@st.composite
def cases(draw):
    def one_of(*options):
        return draw(st.sampled_from(options))

    book, clock, is_cleared = one_of(*BOOKS), one_of(*CLOCKS), one_of(True, True, False)
    parts = {"book": book, "clock": clock, "clear": book.make if is_cleared else "", "move": one_of(*MOVES)}
    for name, first in (("x", "first"), ("y", "0")):
        make, read, put = (each.replace("NAME", name) for each in one_of(*STORES))
        parts |= {f"make_{name}": make.replace("VALUE", first), name: read, f"put_{name}": put.replace("VALUE", name)}
    parts["observation"] = one_of("3 * {x} + {y}", "{x}", "0").format(**parts)
    parts["pay"], parts["ends"] = one_of("x", "x * draw - action", "y == 2"), one_of("False", "x == 2 and y == 1")
    parts["bonus"] = bonus = one_of("0", "0", "0", book.use, book.use, "(self.episodes == 300)")
    (first, firsts), (each, eaches), (noise, noises) = one_of(*DRAWS), one_of(*DRAWS), one_of(NOISES[0], *NOISES)
    step = [list(enumerate(eaches)), [(value, 1 / len(noises)) for value in noises]]
    # A count that sets only `truncated` is a time limit, and the model goes on past it.
    is_endless = not book.is_finite and (clock.terminates == "False" or clock.truncates != "False")
    return Case(
        SOURCE.format(first=first, draw=each, noise=noise, **parts),
        SOURCE.format(**dict.fromkeys(["first", "draw", "noise"], "next(self.script)"), **parts),
        clock.limit,
        [list(enumerate(firsts)), *step * HORIZON],
        must_refuse="episodes" in bonus,
        may_refuse="alias" in book.make or (bonus == book.use and (is_endless or not is_cleared)),
    )


def maker(source, limit):
    exec(source, scope := {"__name__": "generated"})
    return lambda: TimeLimit(scope["Simulator"](), limit) if limit else scope["Simulator"]()


def explored(case):
    """One that may have no end of states is given up early, to save time."""
    limits = DEFAULT_LIMITS._replace(max_states=300) if case.may_refuse else DEFAULT_LIMITS
    return env_model(maker(case.source, case.limit)(), limits=limits)


def play(env, script, actions):
    env.unwrapped.script = (value for value, _ in script)
    seen = [env.reset()[0]]
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(action)
        seen.append((observation, round(reward, 9), terminated, truncated and not terminated))
        if terminated or truncated:
            break
    return tuple(seen)


def true_episodes(case, actions):
    """Each is played after another episode, which must make no difference."""
    episodes, make = defaultdict(float), maker(case.scripted, case.limit)
    for script in itertools.product(*case.scripts):
        play(env := make(), [options[-1] for options in case.scripts], actions[: sum(actions)])
        episodes[play(env, script, actions)] += math.prod(probability for _, probability in script)
    return episodes


def modelled_episodes(model, actions):
    mdp, episodes = model.mdp, defaultdict(float)

    def follow(state, seen, probability):
        if len(seen) > len(actions) or (len(seen) > 1 and any(seen[-1][2:])):
            episodes[seen] += probability
            return
        action = actions[len(seen) - 1]
        for at, (p, following, reward, ends) in enumerate(mdp.outcomes(state, action), mdp.offsets[2 * state + action]):
            terminated = ends and not (mdp.truncated is not None and mdp.truncated[at])
            truncated = not terminated and (ends or len(seen) == model.time_limit)
            step = int(mdp.observations[following]), round(reward, 9), terminated, truncated
            follow(following, (*seen, step), probability * p)

    for state in mdp.start.nonzero()[0].tolist():
        follow(state, (int(mdp.observations[state]),), mdp.start[state])
    return episodes


@settings(max_examples=settings().max_examples // 4)
@given(cases(), st.lists(st.integers(0, 1), min_size=HORIZON, max_size=HORIZON))
def test_an_explored_model_gives_each_episode_its_probability(case, actions):
    note(case.source)
    try:
        model = explored(case)
    except NoExactModel:
        if case.must_refuse or case.may_refuse:
            return
        raise
    assert not case.must_refuse
    assert modelled_episodes(model, actions) == pytest.approx(true_episodes(case, actions), rel=1e-9)
