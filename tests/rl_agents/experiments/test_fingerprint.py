"""Whatever decides a run changes its folder, in any process; nothing else does."""

import os
import subprocess
import sys
from types import MappingProxyType

import cloudpickle

from rl_agents.experiments.fingerprint import fingerprint
from rl_agents.experiments.sources import source_hashes
from rl_agents.experiments.training import train

FILES = {
    "lab/__init__.py": "",
    "lab/agent.py": "from rl_agents import QLearning\nfrom . import early\nclass Mine(QLearning): ...",
    "lab/early.py": "import helper",
    "lab/late.py": "",
    "lab/unused.py": "",
    "helper.py": "",
    "table.txt": "1",
    "script.py": """
import functools
from lab.agent import Mine
from rl_agents.experiments import preparing, spec
from rl_envs import MDP

SIZE, SEEDS = 1, 1

@functools.cache
def size():
    return SIZE

class Agent(Mine):
    def __init__(self, env, path, **options):
        from lab import late
        super().__init__(env, initial_q=size(), **options)

mdp = MDP.from_function(lambda state, action: [(1, state, 0, True)], frozenset("abcdef"), 1)
experiment = {"envs": mdp, "agents": {"name": Agent, "settings": {"path": "table.txt"}}, "seeds": SEEDS}
print(*preparing.prepare(spec.parse(experiment), "").setups)
""",
}


def test_edits(tmp_path):
    def folder(hash_seed, **edits):
        for name, text in FILES.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(edits.get(name.split("/")[-1].split(".")[0], text))
        settings = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
        return subprocess.check_output([sys.executable, "-B", "script.py"], cwd=tmp_path, env=settings)

    first, script = folder(1), FILES["script.py"]
    assert folder(2, unused="x = 1", script="\n" + script.replace("1, 1", "1, 9")) == first
    for edit in ({"helper": "x = 1"}, {"late": "x = 1"}, {"table": "2"}, {"script": script.replace("1, 1", "2, 1")}):
        assert folder(1, **edit) != first, edit


def test_our_own_rules_count():
    assert "rl_agents.learning.rules" in source_hashes(["rl_agents.learning.control"])


def test_what_cannot_be_pickled_still_counts():
    assert fingerprint(MappingProxyType({"a": 1})) != fingerprint(MappingProxyType({"a": 2}))


def test_a_worker_refuses_other_code():
    failure = train(cloudpickle.dumps((None, {"rl_agents.learning.rules": "another"}, ("elsewhere", 0))), 0)
    assert "rl_agents.learning.rules is not the code" in failure.message
