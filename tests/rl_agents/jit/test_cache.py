"""The disk cache never outlives an edit to code that it may hold."""

import shutil

import pytest

from rl_agents.jit.sources import ROOT
from tests.rl_envs.internals.releases import run

KERNEL = """
from rl_agents.jit.decorators import compiled
from rl_envs.utils.constant import NUMBER

@compiled
def number():
    return NUMBER
"""
SCRIPT = """
from rl_agents.planning.example import number
from rl_agents.jit.interpreter import INTERPRETER
INTERPRETER.seconds_left = 0
print(number(), len(number.dispatcher.stats.cache_hits))
"""


@pytest.mark.slow
def test_an_edit_in_another_package_is_seen(tmp_path):
    for package in ("rl_agents", "rl_envs"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.nb?"))
    (tmp_path / "rl_agents/planning/example.py").write_text(KERNEL)
    (constant := tmp_path / "rl_envs/utils/constant.py").write_text("NUMBER = 1")

    def number_and_hits():
        return run(SCRIPT, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "cache"))[0].split()

    assert [number_and_hits(), number_and_hits()] == [["1", "0"], ["1", "1"]]
    constant.write_text("NUMBER = 2")
    assert number_and_hits() == ["2", "0"]
