"""A release of numba that lacks a private name costs speed, with a warning, and changes no result."""

import ast
import functools
from pathlib import Path

import pytest

import rl_agents
from rl_agents.jit import internals
from tests.rl_envs.internals.releases import renamed, run

FEATURES = {
    "cache": internals.DISK_CACHE,
    "pipeline": internals.HELPER_PIPELINE,
    "struct_types": internals.STRUCTS,
    "tiles": internals.TILES,
}
START = """
import numpy as np
from rl_agents import *
from rl_agents.jit.kernels import why_not_compiled
"""
TABLES = """
print(solve("FrozenLake-v1", 0.9).v.tolist())
agent = QLearning("FrozenLake-v1", seed=0).learn(3_000)
print(agent.q.tolist(), agent.predict(0, deterministic=True), evaluate(agent, "FrozenLake-v1", 0.9).value)
print(collect(agent, "FrozenLake-v1", episodes=20, seed=0).actions.tolist())
"""
NETWORK = """
agent = FastDQN("CartPole-v1", seed=0, policy_kwargs={"net_arch": [70, 32]}).learn(300)
print(agent.action_values(np.linspace(-1, 1, 36, dtype=np.float32).reshape(9, 4)).tolist())
"""
KERNELS = """
from rl_agents.jit.decorators import compiled
inner = compiled(lambda x: x + 1)
print(compiled(lambda x: 2 * inner(x))(3))
"""


@functools.cache
def usual(script):
    return run(START + script)[0]


def without(names, script, folder, like=None):
    """Checks the results, and returns (the warnings, why nothing is compiled)."""
    out, errors = run(
        f"{START}{script}print(why_not_compiled())", "numba", renamed(*names), NUMBA_CACHE_DIR=str(folder)
    )
    *results, reason = out.splitlines()
    assert results == usual(like or script).splitlines()
    return errors, reason


@pytest.mark.slow
def test_without_the_methods_that_we_override(tmp_path):
    names = "_index_key", "_finalize_final_module", "_numba_type_", "event"
    errors, reason = without(names, TABLES + KERNELS, tmp_path)
    assert errors.count("_index_key, so compiled code is not kept on disk") == 1
    assert errors.count("_finalize_final_module, so compiling an agent takes") == 1
    assert not reason
    assert not list(tmp_path.rglob("*.nbc"))  # they would outlive an edit


@pytest.mark.slow
def test_without_any_of_the_classes_and_modules(tmp_path):
    names = "FunctionCache", "rtsys", "JITCodeLibrary", "Compiler", "AbstractTemplate", "cgutils", "imputils"
    in_python = NETWORK.replace("seed=0", "seed=0, compiled=False")  # where a network's loss rounds differently
    errors, reason = without(names, TABLES + NETWORK, tmp_path, like=TABLES + in_python)
    assert all(FEATURES[name].cost in errors for name in ("cache", "struct_types", "tiles"))
    assert "lacks numba.core.cgutils" in reason


@pytest.mark.slow
def test_plain_loops_multiply_to_the_same_bits(tmp_path):
    errors, reason = without(["_getvalue"], NETWORK, tmp_path)
    assert "_getvalue, so networks multiply their matrices with plain loops" in errors
    assert not reason


@pytest.mark.slow
def test_a_change_that_shows_only_while_compiling(tmp_path):
    errors, _ = without(["get_field_position"], TABLES, tmp_path)
    assert "get_field_position" in errors
    assert "So it runs in plain Python" in errors


def test_the_installed_numba_has_all_names():
    assert [feature.obstacle for feature in FEATURES.values()] == [""] * 4


def test_disabling_the_jit_is_a_reason():
    script = "from rl_agents.jit.kernels import why_not_compiled; print(why_not_compiled())"
    assert "NUMBA_DISABLE_JIT" in run(script, NUMBA_DISABLE_JIT="1")[0]


@pytest.mark.slow
def test_every_private_name_is_listed_and_in_its_module():
    for path in Path(rl_agents.__file__).parent.rglob("*.py"):
        nodes, used = list(ast.walk(ast.parse(path.read_text()))), set()
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("numba.core"):
                used |= {each.name for each in node.names}
            elif isinstance(node, ast.Import):
                used |= {each.name for each in node.names if each.name.startswith("numba.")}
        feature = FEATURES.get(path.stem) if path.parent.name == "jit" else None
        for node in nodes if feature else ():
            if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith(("cgutils", "context", "rtsys")):
                used.add(node.attr)
        listed = " ".join(f"{owner} {names}" for owner, names in feature.names.items()) if feature else ""
        assert used <= set(listed.replace(":", " ").replace(".", " ").split()), path
