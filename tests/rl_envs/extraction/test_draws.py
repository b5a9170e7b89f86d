"""Each kind of draw gives its textbook distribution, or is refused by name."""

import importlib
import itertools
import math
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from random import randint

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import stats

from rl_envs import NoExactModel, get_mdp
from tests.simulators import OneStep, reward_law

# ruff: noqa: NPY002
MODULE_RNG = np.random.default_rng(0)
DIE = dict.fromkeys(range(1, 7), 1 / 6)
ORDERS = {100 * a + 10 * b + c: 1 / 6 for a, b, c in itertools.permutations([1, 2, 3])}
BIASED = {0: 0.2, 1: 0.3, 2: 0.5}


def law(distribution, values):
    return {value: distribution.pmf(value) for value in values}


def digits(values):
    return int("".join(map(str, values)))


def shuffled(shuffle, items):
    shuffle(items)
    return digits(items)


def thresholds(u):
    return 0 if u < 0.2 else 1 if u < 0.5 else 2


def tosses(env):
    count = 1
    while env.np_random.random() < 0.7:
        count += 1
    return count


def free_cell(env):
    while (cell := (env.np_random.integers(3), env.np_random.integers(3)))[0] <= cell[1]:
        pass
    return digits(cell)


def three_apart(env):
    cells = []
    while len(cells) < 3:
        if (cell := env.np_random.integers(1, 4)) not in cells:
            cells.append(cell)
    return digits(cells)


def few_tries(env):
    for _ in range(12):
        if env.np_random.integers(2):
            return 1
    return 0


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda env: env.np_random.integers(1, 7), DIE),
        (lambda env: env.np_random.integers(1, 6, endpoint=True, dtype="int8"), DIE),
        (lambda env: env.np_random.integers(2, size=(2, 5)).sum(), law(stats.binom(10, 0.5), range(11))),
        (lambda env: digits(env.np_random.integers([1, 3], [3, 4])), {13: 0.5, 23: 0.5}),
        (lambda env: env.np_random.choice(3, p=[0.2, 0.3, 0.5]), BIASED),
        (lambda env: env.np_random.choice([[1, 2], [3, 4]]).sum(), {3: 0.5, 7: 0.5}),
        (lambda env: digits(env.np_random.choice([1, 2, 3], 3, replace=False)), ORDERS),
        (
            lambda env: env.np_random.choice(3, 2, replace=False, p=[0.2, 0.3, 0.5]).sum(),
            {1: 0.06 / 0.8 + 0.06 / 0.7, 2: 0.1 / 0.8 + 0.1 / 0.5, 3: 0.15 / 0.7 + 0.15 / 0.5},
        ),
        (lambda env: shuffled(env.np_random.shuffle, [1, 2, 3]), ORDERS),
        (lambda env: shuffled(env.np_random.shuffle, np.arange(1, 4)), ORDERS),
        (lambda env: digits(env.np_random.permutation(3) + 1), ORDERS),
        (lambda env: env.np_random.binomial(4, 0.3), law(stats.binom(4, 0.3), range(5))),
        (lambda env: env.np_random.binomial([1, 2], 0.3).sum(), law(stats.binom(3, 0.3), range(4))),
        (lambda env: env.np_random.poisson(40), law(stats.poisson(40), range(200))),
        (lambda env: env.np_random.poisson(1, size=2).sum(), law(stats.poisson(2), range(60))),
        (lambda env: env.np_random.geometric(0.3), law(stats.geom(0.3), range(200))),
        (lambda env: env.np_random.negative_binomial(2, 0.5), law(stats.nbinom(2, 0.5), range(99))),
        (lambda env: env.np_random.hypergeometric(3, 4, 2), law(stats.hypergeom(7, 3, 2), range(3))),
        (lambda env: env.np_random.multinomial(3, [0.2, 0.3, 0.5])[1], law(stats.binom(3, 0.3), range(4))),
        (lambda env: env.np_random.multinomial(1, [0.2, 0.3, 0.5], size=1).argmax(), BIASED),
        (lambda env: thresholds(env.np_random.random()), BIASED),
        (lambda env: thresholds(1 - env.np_random.uniform(-1, 9) / 10 - 0.1), BIASED),
        (lambda env: np.searchsorted([0.2, 0.5], env.np_random.random()), BIASED),
        (lambda env: (np.array([0.2, 0.5]) < env.np_random.random()).sum(), BIASED),
        (lambda env: (env.np_random.random(3) < 0.3).sum(), law(stats.binom(3, 0.3), range(4))),
        (lambda env: int(env.np_random.random() * 6) + 1, DIE),
        (lambda env: round(env.np_random.uniform(-1, 1)), {-1: 0.25, 0: 0.5, 1: 0.25}),
        (lambda env: float(env.np_random.random() < 1e-20), {0: 1, 1: 1e-20}),
        (lambda env: env.die.sample(), DIE),
        (lambda env: gym.spaces.MultiDiscrete([2, 2]).sample().sum(), {0: 0.25, 1: 0.5, 2: 0.25}),
        (lambda env: random.randint(1, 6), DIE),
        (lambda env: randint(1, 6), DIE),
        (lambda env: random.choices(range(3), [2, 3, 5])[0], BIASED),
        (lambda env: digits(random.sample([1, 2, 3], 3)), ORDERS),
        (lambda env: shuffled(random.shuffle, [1, 2, 3]), ORDERS),
        (lambda env: np.random.randint(1, 7), DIE),
        (lambda env: thresholds(np.random.rand()), BIASED),
        (lambda env: np.random.choice(3, p=[0.2, 0.3, 0.5]), BIASED),
        (lambda env: np.random.default_rng().integers(1, 7), DIE),
        (lambda env: MODULE_RNG.integers(1, 7), DIE),
        (lambda env: env.own.integers(1, 7), DIE),
        (lambda env: env.legacy.randint(1, 7), DIE),
        (lambda env: env.plain.randint(1, 6), DIE),
        (lambda env: stats.binom.rvs(4, 0.3, random_state=env.np_random), law(stats.binom(4, 0.3), range(5))),
        (tosses, law(stats.geom(0.3), range(200))),
        (free_cell, dict.fromkeys([10, 20, 21], 1 / 3)),
        (three_apart, ORDERS),
        (lambda env: np.random.RandomState().rand() < 0.25, {0: 0.75, 1: 0.25}),
        (lambda env: random.Random(None).random() < 0.25, {0: 0.75, 1: 0.25}),
        (lambda env: np.floor(4 * env.np_random.random()), dict.fromkeys(range(4), 0.25)),
        (lambda env: round(env.np_random.uniform(0, 2)), {0: 0.25, 1: 0.5, 2: 0.25}),
        (few_tries, {0: 2**-12, 1: 1 - 2**-12}),
    ],
)
def test_a_draw_is_followed(draw, expected):
    generators = {"own": np.random.default_rng(), "legacy": np.random.RandomState(), "plain": random.Random()}
    found = reward_law(get_mdp(OneStep(draw, die=gym.spaces.Discrete(6, start=1), **generators)))
    assert found.keys() <= expected.keys()
    assert math.fsum(chance for value, chance in expected.items() if value not in found) < 1e-15
    for value, chance in found.items():
        assert chance == pytest.approx(expected[value], rel=1e-11, abs=0 if chance == 1e-20 else 1e-16)


@pytest.mark.parametrize(
    ("draw", "name"),
    [
        (lambda env: env.np_random.normal(), r"test_draws.py, line \d+\) draws from normal"),
        (lambda env: env.np_random.uniform(), "continuous draw"),
        (lambda env: np.exp(env.np_random.random()), "continuous draw"),
        (lambda env: float(env.np_random.random() < env.np_random.random()), "continuous draw"),
        (lambda env: np.random.randn(), "randn"),
        (lambda env: random.gauss(0, 1), "continuous draw"),
        (lambda env: float(torch.rand(1) < 1e-9), "generator of torch"),
        (lambda env: float(stats.poisson.rvs(1e-9)), "generator of np.random"),
        (lambda env: float(os.urandom(4) == b"rare"), "operating system"),
        (lambda env: float(random.SystemRandom().random() < 1e-9), "operating system"),
        (lambda env: np.random.seed(3) or 0, "seeds a generator with 3"),
        (lambda env: time.perf_counter_ns() % 1_000_003, "real play"),
        (lambda env: env.np_random.integers(2**31), "one of 2,147,483,648 values"),
        (lambda env: env.np_random.permutation(52)[0], "52 items"),
        (lambda env: env.np_random.integers(256, size=(210, 160, 3)).sum(), "100,800 values at once"),
        (lambda env: sum(env.np_random.random() < 0.5 for _ in range(40)), "more than 1,000,000 ways"),
    ],
)
def test_other_randomness_is_refused_by_name(draw, name):
    with pytest.raises(NoExactModel, match=name):
        get_mdp(OneStep(draw))


def test_no_generator_is_changed_and_other_threads_draw_as_ever():
    def draw(env):
        with ThreadPoolExecutor(1) as other:
            assert type(other.submit(lambda: np.random.default_rng().random()).result()) is float
        return random.randint(0, 1) + np.random.randint(2) + env.own.integers(2)

    env = OneStep(draw, own=np.random.default_rng(5))

    def states():
        return random.getstate(), np.random.get_state()[1].tobytes(), env.own.bit_generator.state, random.randint

    before = states()
    assert reward_law(get_mdp(env))[3] == 1 / 8
    assert states() == before


def test_a_module_may_draw_as_step_imports_it(tmp_path, monkeypatch):
    (tmp_path / "noisy_import.py").write_text("import numpy\nnumpy.random.default_rng().normal()")
    monkeypatch.syspath_prepend(tmp_path)
    env = OneStep(lambda env: importlib.import_module("noisy_import") and np.random.randint(1, 7))
    assert reward_law(get_mdp(env)) == pytest.approx(DIE)
