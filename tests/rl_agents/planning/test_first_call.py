"""With nothing compiled yet, a small model is solved in plain Python, to the same bits."""

import os
import subprocess
import sys

import numpy as np
import pytest

from rl_agents.jit.interpreter import INTERPRETER

SCRIPT = """
import sys
import numpy as np
from rl_agents import diagnose, evaluate, solve
from rl_agents.jit.interpreter import INTERPRETER

INTERPRETER.seconds_left = float(sys.argv[1])
for env in ("LectureMaze-v0", "FrozenLake-v1", "DynaMaze-v0"):
    for objective in ({"gamma": 0.9}, {"gamma": 1}, {"criterion": "average"}, {"horizon": 7}):
        best, score = solve(env, **objective), evaluate(lambda state: np.full(4, 0.25), env, **objective)
        print(best.v.tolist(), best.policy.tolist(), repr(best.error_bound), score.value, score.episode_return)
    print(diagnose(lambda state: 1, env, 0.9).state_regret.tolist())
"""


def printed(seconds, **settings):
    command = [sys.executable, "-c", SCRIPT, str(seconds)]
    return subprocess.run(command, env=os.environ | settings, check=True, capture_output=True).stdout


@pytest.mark.slow
def test_small_models_need_no_compiling_and_give_the_same_bits(tmp_path):
    assert printed("inf", NUMBA_CACHE_DIR=str(tmp_path)) == printed(0)
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_long_job_is_left_to_the_compiler(monkeypatch):
    monkeypatch.setattr(INTERPRETER, "seconds_left", 1.0)
    small = ((np.zeros(100), 1.0),)
    assert INTERPRETER.takes((*small, 1_000))
    assert not INTERPRETER.takes((*small, 1_000_000))
    assert not INTERPRETER.takes((np.zeros(100_000),))
