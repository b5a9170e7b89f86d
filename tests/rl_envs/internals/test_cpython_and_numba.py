"""Without CPython's, NumPy's or numba's private names, a figure is the same, or it is sampled and says why."""

import dis
import random

import gymnasium as gym
import numba
import numpy as np
import pytest

from rl_agents import evaluate, make_agent
from rl_envs import NoExactModel, get_mdp
from rl_envs.internals import cpython
from tests.rl_envs.internals.releases import run

COUNTS = {"steps": 0}


class GlobalCounter(gym.Env):
    """Its state is in a global variable."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    def reset(self, seed=None, options=None):
        COUNTS["steps"] = 0
        return 0, {}

    def step(self, action):
        COUNTS["steps"] += 1
        return 0, 1.0, COUNTS["steps"] == 3, False, {}


@pytest.fixture
def renamed_opcode(request, monkeypatch):
    """`dis` reports the opcode under another name. The interpreter itself is as it was."""
    read, name = dis.get_instructions, request.param
    monkeypatch.setattr(
        dis, "get_instructions", lambda code: (s._replace(opname="NEW") if s.opname == name else s for s in read(code))
    )
    cpython.why_bytecode_is_unknown.cache_clear(), cpython.global_uses.cache_clear()
    yield
    cpython.why_bytecode_is_unknown.cache_clear(), cpython.global_uses.cache_clear()


def test_this_pythons_bytecode_is_known():
    assert not cpython.why_bytecode_is_unknown()


@pytest.mark.parametrize("renamed_opcode", ["LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_ATTR", "IMPORT_NAME"], indirect=True)
def test_state_in_a_global_is_still_found(renamed_opcode):
    with pytest.warns(UserWarning, match="bytecode of Python"):
        assert evaluate(lambda _: 0, GlobalCounter(), 0.5).value == pytest.approx(1.75)


@pytest.mark.parametrize("renamed_opcode", ["STORE_ATTR", "SWAP"], indirect=True)
def test_a_users_rule_runs_in_python(renamed_opcode):
    def rule(q, step):
        q[step.state, step.action] += step.reward + 1

    with pytest.warns(UserWarning, match="slower Python driver.*bytecode of Python"):
        agent = make_agent(rule)("FrozenLake-v1", seed=0).learn(100)
    assert agent.q.sum() >= 100


def test_without_the_state_of_numbas_generators(monkeypatch):
    draw = numba.njit(lambda: np.random.random() + random.random())  # noqa: NPY002

    class Noisy(GlobalCounter):
        def step(self, action):
            return 0, draw(), True, False, {}

    class RarelyPays(GlobalCounter):
        def step(self, action):
            return 0, float(draw() < 1e-9), True, False, {}

    usual = evaluate(lambda _: 0, Noisy(), 0.5, episodes=20).value
    monkeypatch.delattr(numba._helperlib, "rnd_get_state")
    with pytest.warns(UserWarning, match="lacks _helperlib.rnd_get_state"):
        assert evaluate(lambda _: 0, Noisy(), 0.5, episodes=20).value == usual
        with pytest.raises(NoExactModel, match="lacks _helperlib.rnd_get_state"):
            get_mdp(RarelyPays())


# The libraries need these names themselves. So they are loaded first, and then the names are deleted.
DELETE = """
import functools, random, signal, sys, types, numba, numpy as np, scipy.stats
del random._inst
np.random.mtrand = types.ModuleType("mtrand")
sys.modules["_signal"] = None
sys.modules["functools"] = types.ModuleType("functools")
vars(sys.modules["functools"]).update({k: v for k, v in vars(functools).items() if k != "_lru_cache_wrapper"})
"""
SCRIPT = """
import functools, random, gymnasium as gym, numpy as np
from rl_agents import evaluate

@functools.cache
def price(coins):
    return 2.0 * coins

class Coins(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)
    def reset(self, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, price(random.randint(0, 1) + int(np.random.randint(2))), True, False, {}

print(evaluate(lambda _: 0, Coins(), 0.5).value, price.cache_info().currsize)
"""


@pytest.mark.slow
def test_without_the_private_names_of_the_standard_library_and_numpy():
    assert run(DELETE + SCRIPT)[0].split() == ["2.0", "0"]
