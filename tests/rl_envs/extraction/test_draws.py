"""Each kind of draw gives its textbook distribution, or is refused by name."""

import collections
import copy
import importlib
import itertools
import math
import os
import pickle
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import randint

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import stats

from rl_envs import NoExactModel, get_mdp
from rl_envs.extraction.draws import following, samplers, settled_reward
from rl_envs.state import Snapshot
from tests.simulators import OneStep, reward_law

# ruff: noqa: NPY002
MODULE_RNG = np.random.default_rng(0)
DIE = dict.fromkeys(range(1, 7), 1 / 6)
ORDERS = {100 * a + 10 * b + c: 1 / 6 for a, b, c in itertools.permutations([1, 2, 3])}
BIASED = {0: 0.2, 1: 0.3, 2: 0.5}


def law(distribution, values):
    return {value: distribution.pmf(value) for value in values}


def rounded(distribution, low, high):
    """The distribution of `clip(round(x), low, high)`."""
    edges = [-np.inf, *(np.arange(low, high) + 0.5), np.inf]
    return dict(zip(range(low, high + 1), -np.diff(distribution.sf(edges)), strict=True))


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
    for _ in range(20):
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
        (few_tries, {0: 2**-20, 1: 1 - 2**-20}),
        (lambda env: max(0, round(env.np_random.normal(4, 1.5))), rounded(stats.norm(4, 1.5), 0, 30)),
        (lambda env: copy.deepcopy(env.die).n + copy.copy(env.np_random).integers(-5, 1), DIE),
    ],
)
def test_a_draw_is_followed(draw, expected):
    generators = {"own": np.random.default_rng(), "legacy": np.random.RandomState(), "plain": random.Random()}
    found = reward_law(get_mdp(OneStep(draw, die=gym.spaces.Discrete(6, start=1), **generators)))
    assert found.keys() <= expected.keys()
    assert math.fsum(probability for value, probability in expected.items() if value not in found) < 1e-15
    for value, probability in found.items():
        assert probability == pytest.approx(expected[value], rel=1e-11, abs=0 if probability == 1e-20 else 1e-16)


@pytest.mark.parametrize(
    ("draw", "name"),
    [
        (lambda env: env.np_random.dirichlet([1, 1])[0], r"test_draws.py, line \d+\) draws from dirichlet"),
        (lambda env: np.exp(env.np_random.random()), r"test_draws.py, line \d+\) passes a draw from random to exp"),
        (lambda env: np.log(np.array([env.np_random.gamma(2)]))[0], "a draw from gamma to log"),
        (lambda env: math.sqrt(stats.weibull_min.rvs(2)), "passes a draw from weibull_min to something"),
        (lambda env: np.random.randn() ** 2, "nonlinear operation to a draw from randn"),
        (lambda env: random.gauss(0, 1) * random.random(), "multiplies or divides a draw from gauss"),
        (lambda env: min(random.expovariate(1), random.expovariate(2)), "compares a draw from expovariate with a"),
        (lambda env: round(env.np_random.normal(size=2).sum()), "rounds a sum of 2 draws"),
        (lambda env: env.np_random.poisson(env.np_random.gamma(2)), "a draw from gamma .* another draw"),
        (lambda env: env.np_random.standard_t(2), "standard_t.* variance is infinite"),
        (lambda env: max(0, env.np_random.standard_cauchy()), "standard_cauchy.* variance is infinite"),
        (lambda env: round(env.np_random.standard_cauchy()), "more than 1,000,000 values; clip it"),
        (lambda env: 1.9 ** env.np_random.geometric(0.5), "too unlikely to follow"),
        (lambda env: 1.9 ** math.ceil(env.np_random.exponential(1 / math.log(2))), "too unlikely to follow"),
        (lambda env: 1.4 ** tosses(env), "too unlikely to follow"),
        (lambda env: copy.deepcopy(env.np_random).integers(2), "a copy of a generator"),
        (lambda env: pickle.loads(pickle.dumps(env.np_random)).normal(), "a copy of a generator"),
        (lambda env: stats.norm.rvs(random_state=copy.copy(np.random.RandomState())), "a copy of a generator"),
        (lambda env: random.setstate(random.getstate()) or 0, "sets the state of a generator"),
        (lambda env: np.random.set_state(np.random.get_state()) or 0, "sets the state of a generator"),
        (lambda env: setattr(bits := env.np_random.bit_generator, "state", bits.state) or 0, "sets the state"),
        (lambda env: env.np_random.bit_generator.random_raw() % 2, "bit_generator.random_raw"),
        (lambda env: float(np.random.Generator.random(env.np_random) < 1e-9), "the bits of a generator"),
        (lambda env: float(torch.rand(1) < 1e-9), "generator of torch"),
        (lambda env: float(stats.multivariate_normal.rvs() > 7), "generator of np.random"),
        (lambda env: float(os.urandom(4) == b"rare"), "operating system"),
        (lambda env: float(random.SystemRandom().random() < 1e-9), "operating system"),
        (lambda env: np.random.seed(3) or 0, "seeds a generator with 3"),
        (lambda env: time.perf_counter_ns() % 1_000_003, "real play"),
        (lambda env: env.np_random.integers(2**31), "one of 2,147,483,648 values"),
        (lambda env: env.np_random.permutation(52)[0], "52 items"),
        (lambda env: env.np_random.integers(256, size=(210, 160, 3)).sum(), "100,800 values at once"),
        (lambda env: sum(env.np_random.random() < 0.5 for _ in range(40)), "more than 1,000,000 combinations"),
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


def branches(draw, real=np.random.default_rng):
    """Those of `draw(generator)`, with no env around it."""
    held = [real(0)]
    with following(Snapshot([held])) as follower:
        return follower.branching.branches(lambda: draw(held[0]))


def distribution_of(draw, real=np.random.default_rng):
    found = collections.Counter()
    for probability, value in branches(draw, real):
        found[value] += probability
    return found


def positive(rng):
    while (x := rng.normal(1, 2)) < 0:
        pass
    return min(int(x), 2)


NORMAL, GAMMA = stats.norm(4, 1.5), stats.gamma(2, scale=1.5)
ABOVE = stats.norm(1, 2).sf([0, 1, 2]) / stats.norm(1, 2).sf(0)


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda rng: rng.normal() > 1, {True: stats.norm.sf(1), False: stats.norm.cdf(1)}),
        (lambda rng: 5 - 2 * rng.normal() < -9, {True: stats.norm.sf(7), False: stats.norm.cdf(7)}),
        (lambda rng: round(rng.normal(4, 1.5)), rounded(NORMAL, -20, 30)),
        (lambda rng: round(max(0, min(6, 4 + 1.5 * rng.standard_normal()))), rounded(NORMAL, 0, 6)),
        (lambda rng: int(np.clip(np.round(rng.normal(4, 1.5)), 2, 6)), rounded(NORMAL, 2, 6)),
        (lambda rng: np.rint(np.clip(rng.normal(4, 1.5, size=1), 2, 6)).astype(int)[0], rounded(NORMAL, 2, 6)),
        (lambda rng: np.maximum(2, rng.normal([4], 1.5)).round().sum(), rounded(NORMAL, 2, 30)),
        (lambda rng: round(10 * round(rng.normal(0.4, 0.15), 1)), rounded(NORMAL, -20, 30)),
        (lambda rng: np.digitize(rng.normal(4, 1.5), [0.5, 1.5, 2.5]), rounded(NORMAL, 0, 3)),
        (lambda rng: (rng.normal(4, 1.5) > np.arange(0.5, 25)).sum(), rounded(NORMAL, 0, 25)),
        (lambda rng: math.ceil(rng.exponential(2)), law(stats.geom(1 - math.exp(-0.5)), range(1, 99))),
        (lambda rng: random.expovariate(1) // 0.5 + 1, law(stats.geom(1 - math.exp(-0.5)), range(1, 99))),
        (lambda rng: round(GAMMA.rvs()), rounded(GAMMA, 0, 99)),
        (lambda rng: round(stats.gamma.rvs(2, 0, 1.5, 1, random_state=rng)[0]), rounded(GAMMA, 0, 99)),
        (lambda rng: round(stats.norm(loc=4, scale=1.5).rvs(random_state=np.random)), rounded(NORMAL, -20, 30)),
        (lambda rng: stats.poisson.rvs(2, loc=1), law(stats.poisson(2, loc=1), range(60))),
        (lambda rng: stats.rv_discrete(values=([0, 1, 2], [0.2, 0.3, 0.5])).rvs(), BIASED),
        (lambda rng: stats.norm.rvs(random_state=1), {np.random.RandomState(1).normal(): 1}),
        (lambda rng: rng.normal(3, 0) + rng.uniform(1, 1) + rng.gamma(0), {4: 1}),
        (positive, {0: 1 - ABOVE[1], 1: ABOVE[1] - ABOVE[2], 2: ABOVE[2]}),
    ],
)
def test_a_continuous_draw_has_the_probabilities_of_its_cdf(draw, expected):
    found = distribution_of(draw)
    assert found.keys() <= expected.keys()
    assert [found[value] for value in expected] == pytest.approx(list(expected.values()), rel=1e-11, abs=1e-15)


def test_a_tail_costs_only_the_branches_that_it_needs():
    assert len(branches(lambda rng: rng.poisson(1.5))) == np.argmax(stats.poisson.sf(range(99), 1.5) < 5e-16) + 1
    assert len(branches(lambda rng: round(rng.normal()))) == 2 * round(stats.norm.isf(5e-16)) + 1
    assert len(branches(lambda rng: max(0, rng.normal(100, 5)) > 0)) == 1


ARGUMENTS = {"binomial": (9, 0.3), "binomialvariate": (9, 0.3), "hypergeometric": (5, 7, 4), "integers": (2, 9)}
ARGUMENTS |= {"randint": (2, 9), "geometric": (0.3,), "logseries": (0.6,), "negative_binomial": (2.5, 0.4)}
ARGUMENTS |= {"triangular": (1, 6, 2.5), "rand": (), "randn": ()}


@pytest.mark.parametrize(
    ("real", "name"),
    [
        (real, name)
        for real, table in (
            (np.random.default_rng, samplers.NUMPY),
            (np.random.RandomState, samplers.NUMPY),
            (random.Random, samplers.PYTHON),
        )
        for name in table
        if hasattr(real(0), name)
    ],
)
def test_each_distribution_is_that_of_the_real_generator(real, name):
    """By the DKW inequality, the CDF of 20,000 draws is within 0.022 of the true one but for a probability of 1e-8."""
    function = (samplers.PYTHON if real is random.Random else samplers.NUMPY)[name]
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    arguments = ARGUMENTS.get(name, (1.7, 2.6)[: names.index("size") if "size" in names else len(names)])
    arguments = sorted(arguments) if name == "triangular" and real is not random.Random else arguments
    method = getattr(real(0), name)
    sample = np.array([method(*arguments) for _ in range(20_000)])
    for cut in np.quantile(sample, [0.1, 0.5, 0.9]).tolist():
        found = distribution_of(lambda rng, cut=cut: getattr(rng, name)(*arguments) <= cut, real)
        assert found[True] == pytest.approx(np.mean(sample <= cut), abs=0.022)
    assert branches(lambda rng: isinstance(getattr(rng, name)(*arguments), type(method(*arguments))), real)[0][1]


def described(value):
    """Equal only for results with the same type, dtype, shape and contents."""
    array = np.asarray(value)
    return type(value), array.dtype, array.shape, array.tobytes()


def int_box(rng, shape):
    return gym.spaces.Box(-1, 1, shape, np.int8, seed=rng).sample()


P = np.array([0.7, 0.7])
FOR_BOTH = [
    lambda rng: rng.binomial(2.7, 0.5),
    lambda rng: rng.binomial([2.7], 0.5),
    lambda rng: rng.binomial(n=[1, 2], p=np.float32(0.25), size=(1, 2)),
    lambda rng: rng.poisson(0.0, size=()),
    lambda rng: rng.poisson(1, size=0),
    lambda rng: rng.choice(3),
    lambda rng: rng.choice(3, p=[0.5, 0, 0.5]),
    lambda rng: rng.choice(np.array(3)),
    lambda rng: rng.choice(np.int8(3), size=()),
    lambda rng: rng.choice(["a", "bc"], p=np.array([0.1, 0.9], np.float32)),
    lambda rng: rng.choice([0.5, 2], size=(1, 2)),
    lambda rng: rng.choice(range(3), 2, False, (0.6, 0.3, 0.1)),
    lambda rng: rng.multinomial(2, [0.2, 0.3, 0.1]),
    lambda rng: rng.permutation([[1, 2], [3, 4]]),
    lambda rng: rng.random() < 0.3,
    lambda rng: (rng.random() < P[0]) + (rng.random() < P[1]),
    lambda rng: P[0] >= rng.random(),
    lambda rng: rng.random() * P[0] > 0.2,
    lambda rng: rng.random(2) < P,
    lambda rng: rng.random(2)[0] < 0.5,
    lambda rng: rng.random(1).tolist()[0] < 0.5,
    lambda rng: (isinstance(x := rng.random(), float), x == 0.5, x != 0.5, x <= x, x < x + 1, x > math.nan, bool(x)),
    lambda rng: np.floor(rng.uniform(-1, 2, size=(1, 2))),
    lambda rng: rng.uniform(-2, 2, 2).astype(np.int32),
    lambda rng: np.ceil(rng.random() * np.float32(2)),
    lambda rng: round(rng.uniform(0, 0.3), 1),
    lambda rng: np.round(rng.uniform(0, 0.3), 1),
    lambda rng: rng.uniform(0, 5) // 2,
    lambda rng: np.clip(rng.normal(), -1, 1) // 1,
    lambda rng: np.where(abs(rng.normal(size=2)) > 1, 1, 0),
    lambda rng: np.sign(rng.normal(1)),
    lambda rng: np.where((x := rng.uniform(-2, 2, 2)) < 0, 0, x).round(),
    lambda rng: np.vectorize(lambda u: 2 * (u < 0.3), [int])(rng.random(2)),
    lambda rng: stats.randint.rvs(1, 4, random_state=rng),
    lambda rng: stats.bernoulli.rvs([0.2, 0.9], random_state=rng),
    lambda rng: stats.expon.rvs(random_state=rng) < 1,
]
FOR_GENERATOR = [
    lambda rng: rng.integers(3),
    lambda rng: rng.integers(2, dtype=bool),
    lambda rng: rng.integers(1, [2, 3], dtype=np.uint8, endpoint=True),
    lambda rng: rng.choice([[1, 2, 3], [4, 5, 6]], axis=1),
    lambda rng: rng.multinomial([1, 2], [0.25, 0.75]),
    lambda rng: rng.multivariate_hypergeometric([2, 0, 1, 3], 3),
    lambda rng: rng.permuted([[1, 2], [3, 4]]),
    lambda rng: rng.permuted(np.arange(4.0).reshape(2, 2), axis=0),
    lambda rng: np.rint(rng.random(2, np.float32)),
    lambda rng: int_box(rng, (2,)),
    lambda rng: int_box(rng, ()),
    lambda rng: gym.spaces.MultiDiscrete([2, 3], seed=rng).sample(),
]


@pytest.mark.parametrize(
    ("real", "draw"),
    [
        *itertools.product([np.random.default_rng], FOR_BOTH + FOR_GENERATOR),
        *itertools.product([np.random.RandomState], [*FOR_BOTH, lambda rng: rng.randint(3)]),
    ],
)
def test_results_and_their_types_are_those_of_the_real_generator(real, draw):
    found, rng = distribution_of(lambda rng: described(draw(rng)), real), real(0)
    seen = collections.Counter(described(draw(rng)) for _ in range(400))
    assert seen.keys() <= found.keys()
    low, high = stats.binom.interval(1 - 1e-9, 400, np.minimum(list(found.values()), 1))
    assert all(low <= [seen[each] for each in found]) and all(high >= [seen[each] for each in found])


@pytest.mark.parametrize("real", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.choice(2, p=[0.5, 0.4995]),
        lambda rng: rng.choice([]),
        lambda rng: rng.choice(2.5),
        lambda rng: rng.choice(3, 2, replace=False, p=[1, 0, 0]),
        lambda rng: rng.multinomial(1, [0.8, 0.8, 0.1]),
        lambda rng: rng.binomial(np.array([2.7]), 0.5),
        lambda rng: rng.poisson(-1),
        lambda rng: rng.poisson([1, 2], size=3),
        lambda rng: rng.poisson(mu=1),
        lambda rng: rng.normal(0, -1),
        lambda rng: rng.permutation(2.5),
        lambda rng: stats.gamma.rvs(-1, random_state=rng),
    ],
)
def test_bad_arguments_raise_the_real_error(real, draw):
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        draw(real(0))
    with pytest.raises(expected.type) as found:
        branches(draw, real)
    assert str(found.value) == str(expected.value)


def used_twice(rng):
    x = rng.normal(1, 2)
    return x + 2 * x - rng.uniform(0, 6)


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        (lambda rng: 3 + rng.normal(0, 0.5), (3, 0.25)),
        (used_twice, (0, 36 + 3)),
        (lambda rng: np.array([1, -2]) @ rng.exponential([1, 3]), (-5, 1 + 36)),
        (lambda rng: rng.normal(2, size=4).mean() + stats.poisson.rvs(2), (4, 0.25 + 2)),
        (lambda rng: max(0, rng.normal()), (stats.norm.pdf(0), 0.5 - 0.5 / math.pi)),
        (lambda rng: abs(rng.uniform(-1, 1)), (0.5, 1 / 12)),
        (lambda rng: min(rng.exponential(), 1), (1 - 1 / math.e, 1 - 2 / math.e - math.exp(-2))),
        (lambda rng: np.clip(rng.laplace(), -1, 1), (0, 2 - 4 / math.e)),
    ],
)
def test_noise_in_a_reward_keeps_its_mean_and_variance(reward, expected):
    probabilities, rewards = np.transpose(branches(lambda rng: settled_reward(reward(rng))))
    mean = probabilities @ rewards
    assert (mean, probabilities @ (rewards - mean) ** 2) == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_a_model_holds_noise_as_two_outcomes():
    assert reward_law(get_mdp(OneStep(lambda env: 3 + env.np_random.normal(0, 0.5)))) == {2.5: 0.5, 3.5: 0.5}


def test_noise_in_an_observation_is_refused_with_the_line_of_its_draw():
    noisy = gym.wrappers.TransformObservation(OneStep(lambda env: 0), lambda x: x + np.random.normal(size=2), None)
    with pytest.raises(NoExactModel, match=r"draw from normal in .*test_draws.py, line \d+\) ends up.* an observation"):
        get_mdp(noisy)


def test_noise_may_be_summed_for_the_record_but_is_no_state():
    class Noisy(OneStep):
        def reset(self, **options):
            self.total = 0.0
            return super().reset(**options)

        def step(self, action):
            self.total += (noise := float(self.np_random.normal(1, 2)))
            return 0, self.draw(self, noise), False, False, {"total": self.total}

    assert reward_law(get_mdp(Noisy(lambda env, noise: noise))) == {-1: 0.5, 3: 0.5}
    with pytest.raises(NoExactModel, match="total holds a draw from normal"):
        get_mdp(Noisy(lambda env, noise: float(env.total > 0)))


def test_generators_in_the_same_state_are_refused_only_if_both_are_drawn_from():
    def env_with(draw):
        return OneStep(draw, a=np.random.default_rng(0), b=np.random.default_rng(0))

    assert reward_law(get_mdp(env_with(lambda env: env.b.integers(1, 7)))) == pytest.approx(DIE)
    with pytest.raises(NoExactModel, match="from a and from b, which were seeded alike"):
        get_mdp(env_with(lambda env: min(env.a.integers(4), env.b.integers(4))))


def test_a_constant_seed_may_fix_the_level_but_not_the_steps():
    class Level(OneStep):
        def reset(self, **options):
            result = super().reset(seed=7)
            self.level = self.np_random.integers(1_000)
            return result

    assert reward_law(get_mdp(Level(lambda env: env.level))) == {np.random.default_rng(7).integers(1_000): 1}
    with pytest.raises(NoExactModel, match=r"line \d+\) draws from a generator that was seeded with 7"):
        get_mdp(Level(lambda env: env.np_random.integers(2)))


def test_a_thread_may_draw_from_the_global_generators_meanwhile():
    barrier, drawn = threading.Barrier(2, timeout=60), []

    def other():
        barrier.wait()
        drawn.extend([random.random(), np.random.rand(), randint(1, 6)])
        barrier.wait()

    (thread := threading.Thread(target=other)).start()
    with (snapshot := Snapshot([lambda: randint])).restoring(), following(snapshot):
        barrier.wait()
        barrier.wait()
    thread.join()
    assert list(map(type, drawn)) == [float, float, int]
