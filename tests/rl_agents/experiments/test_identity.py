"""A run is reused exactly when nothing that decides it has changed, and it runs the code that is in memory."""

import functools
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest

import rl_agents
from rl_envs.state.fingerprint import Fingerprint
from tests.helpers import quick_compare, without_outputs

FILES = {
    "lab/__init__.py": "",
    "lab/agent.py": """
import helper
from rl_agents import QLearning

class Mine(QLearning):
    def bonus(self):
        return helper.BONUS

def unused():
    return 1
""",
    "lab/late.py": "def factor(): return 1",
    "helper.py": "BONUS, OTHER = 1, 1",
    "table.txt": "1",
    "script.py": """
import functools
from lab.agent import Mine
from rl_agents.experiments import plan, spec
from rl_envs import MDP

SIZE, SEEDS = 1, 1

@functools.cache
def size():
    return SIZE

class Agent(Mine):
    def __init__(self, env, data, **options):
        from lab import late
        super().__init__(env, initial_q=size() * late.factor() * self.bonus(), **options)

mdp = MDP.from_function(lambda state, action: [(1, state, 0, True)], frozenset("abcdef"), 1)
experiment = {"envs": mdp, "agents": {"name": Agent, "settings": {"data": {"files": ["table.txt"]}}}, "seeds": SEEDS}
print(*plan.prepare(spec.Experiment.checked(experiment), "").payloads)
""",
}
MINE = """
ACTION = 0

class Agent:
    SPARE = 0

    def __init__(self, env, gamma, seed): ...
    def learn(self, total_timesteps): ...
    def predict(self, observation, deterministic):
        return ACTION + self.SPARE, None
"""


def python(folder, code, **variables):
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_edits(tmp_path):
    for package in ("rl_agents", "rl_envs"):  # a copy, whose code can be edited too
        shutil.copytree(Path(rl_agents.__file__).parents[1] / package, tmp_path / package)

    def folder(*edits, hash_seed="1"):
        for name, text in FILES.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        for name, old, new in edits:
            text = (tmp_path / name).read_text()
            assert old in text
            (tmp_path / name).write_text(text.replace(old, new))
        return python(tmp_path, (tmp_path / "script.py").read_text(), PYTHONHASHSEED=hash_seed)

    first = folder()
    harmless = [
        ("script.py", "1, 1", "1, 9  # more seeds\n"),
        ("helper.py", "1, 1", "1, 2"),
        ("lab/agent.py", "return 1", "return 2"),
        ("lab/agent.py", "(self):", '(self):\n        "A docstring."'),
        ("rl_agents/plots/style.py", "#222222", "#333333"),
        ("rl_agents/algorithms/tabular/double_q_learning.py", "Picks the best", "Takes the best"),
        ("rl_agents/algorithms/tabular/double_q_learning.py", "import numpy", "# a comment\nimport numpy"),
    ]
    assert folder(*harmless, hash_seed="2") == first
    for edit in (
        ("helper.py", "1, 1", "2, 1"),
        ("lab/late.py", "1", "2"),
        ("table.txt", "1", "2"),
        ("script.py", "1, 1", "2, 1"),
        ("rl_agents/algorithms/tabular/double_q_learning.py", "< 0.5", "< 0.6"),
    ):
        assert folder(edit) != first, edit


@pytest.mark.slow
def test_workers_run_what_is_in_memory_or_refuse(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    code = """
import mine, pathlib
from rl_agents import Results, RunsFailed, compare

Results.write_outputs = lambda *_: None

def run():
    return compare("RiverSwim-v0", mine.Agent, seeds=1, checkpoints=1, out="out", workers=1).final["episode_return"][0]

found = [run()]
mine.ACTION = 1
found.append(run())
mine.Agent.SPARE = -1
found.append(run())
mine.Agent.SPARE = 0.0
pathlib.Path("mine.py").write_text(pathlib.Path("mine.py").read_text().replace("ACTION + ", "1 - ACTION + "))
try:
    run()
except RunsFailed as error:
    assert "Agent.predict differs" in str(error)
    print([float(each) for each in found])
"""
    assert json.loads(python(tmp_path, code)) == pytest.approx([0.1, 3.397, 0.1], abs=1e-3)


@pytest.mark.slow
@without_outputs()
def test_a_file_that_no_setting_names(tmp_path):
    class PolicyTable:
        def __init__(self, env, gamma, seed, folder):
            self.action = sum(int(path.read_text()) for path in Path(folder).glob("*.txt"))
            with open(Path(folder).parent / "log", "a") as log:
                log.write("made\n")

        def learn(self, total_timesteps): ...

        def predict(self, observation, deterministic):
            return self.action, None

    def run(name, text):
        (tmp_path / "data").mkdir(exist_ok=True)
        (tmp_path / "data" / name).write_text(text)
        agent = {"name": PolicyTable, "settings": {"folder": str(tmp_path / "data")}}
        found = quick_compare("RiverSwim-v0", agent, seeds=1, out=tmp_path / "out").final["episode_return"][0]
        return round(found, 3), len(list(tmp_path.glob("out/runs/*/*")))

    edits = [("a.txt", "0"), ("a.txt", "0"), ("a.txt", "1"), ("a.txt", "0"), ("b.txt", "1")]
    assert [run(*edit) for edit in edits] == [(0.1, 1), (0.1, 1), (3.397, 2), (0.1, 2), (3.397, 3)]


@functools.cache
def cached_action(path):
    return int(Path(path + ".txt").read_text())


def optional_action(path):
    try:
        return int(Path(path + ".optional").read_text())
    except FileNotFoundError:
        return 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "read",
    [
        cached_action,
        optional_action,
        lambda path: runpy.run_path(path + ".py")["action"],
        lambda path: int(os.environ.get("ACTION", 0)),
    ],
)
@without_outputs()
def test_other_ways_to_read_a_setting(read, tmp_path, monkeypatch):
    class PolicyTable:
        def __init__(self, env, gamma, seed):
            self.action = read(str(tmp_path / "action"))

        def learn(self, total_timesteps): ...

        def predict(self, observation, deterministic):
            return self.action, None

    def run(action):
        (tmp_path / "action.txt").write_text(str(action))
        (tmp_path / "action.py").write_text(f"action = {action}")
        return (
            quick_compare("RiverSwim-v0", PolicyTable, seeds=2, out=tmp_path / "out").final["episode_return"].tolist()
        )

    assert run(0) == pytest.approx([0.1] * 2)
    (tmp_path / "action.optional").write_text("1")
    monkeypatch.setenv("ACTION", "1")
    assert run(1) == pytest.approx([3.397] * 2, abs=1e-3)


def test_a_run_inherits_nothing_from_the_one_before():
    class Counting:
        made = 0

        def __init__(self, env, gamma, seed, table):
            self.action = min(Counting.made + int(table[0]), 1)
            Counting.made += 1
            table += 1

        def learn(self, total_timesteps): ...

        def predict(self, observation, deterministic):
            return self.action, None

    results = quick_compare("RiverSwim-v0", {"name": Counting, "settings": {"table": np.zeros(1)}}, seeds=3)
    assert results.final["episode_return"].tolist() == pytest.approx([0.1] * 3)


def test_what_cannot_be_pickled_still_counts():
    assert Fingerprint().of(MappingProxyType({"a": 1})) != Fingerprint().of(MappingProxyType({"a": 2}))


def test_a_changed_default_in_an_agents_config_is_a_new_run(tmp_path):
    def folder(default):
        class Own(rl_agents.QLearning):
            class Config(rl_agents.QLearning.Config):
                bonus: float = default

        results = quick_compare(
            "FrozenLake-v1", {"name": Own, "settings": {"compiled": False}}, seeds=1, total_timesteps=9
        )
        return results.manifest["envs"]["FrozenLake-v1"]["agents"]["Own"]["folder"]

    assert folder(1.0) == folder(1.0) != folder(2.0)
