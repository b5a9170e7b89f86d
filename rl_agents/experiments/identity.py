"""Run identity: a hash of all that decides a run's result, so that a stored run is reused only while it is valid.

A setup's runs are kept in a folder that is named by this hash, as in a content-addressed cache. It covers the env, the
agent and their settings, the user's code that these can reach, the contents of the files that they name, our own code
that trains and scores, and the versions of the main libraries. After a change to any of those the folder is another,
and the old runs stay where they are. Seeds, labels, comments and docstrings are left out, so more seeds or a new label
repeat no work. Which other files a run reads is known only afterwards; `recording_inputs` notes them.
"""

import ast
import functools
import hashlib
import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import rl_envs
from rl_agents.adapters import is_sb3_class
from rl_agents.experiments.setups import Setup
from rl_envs.env.layers import layers_of
from rl_envs.extraction import env_fingerprint
from rl_envs.state import Fingerprint, content_hash

ROOT = Path(rl_envs.__file__).parents[1]
# The code that trains or scores. Pictures, reports, the command and the bookkeeping of experiments are not.
OWN_CODE = (
    *(f"rl_envs/{folder}/**/*.py" for folder in ("utils", "model", "env", "internals", "extraction", "problems")),
    *(
        f"rl_agents/{folder}/**/*.py"
        for folder in ("jit", "core", "nn", "planning", "adapters", "evaluation", "offline", "training", "algorithms")
    ),
    *(f"rl_agents/experiments/{name}.py" for name in ("env_maker", "setups", "single_run")),
    "rl_envs/rendering/pixels.py",  # for image observations
)
# Files in those folders that only explain or show a result.
ONLY_EXPLAINS = ("checking.py", "diagnosis.py", "display.py", "notebooks.py")
LIBRARIES = ("gymnasium", "numpy", "scipy", "numba")


def identify(setup: Setup, env: Any, name: str) -> tuple[str, Fingerprint]:
    """The name of the runs' folder, and the fingerprint, which lists the user's variables that it reached."""
    maker, fingerprint = setup.env, Fingerprint()
    options = [sorted(each.items()) for each in (setup.settings, maker.options, getattr(maker.source, "kwargs", {}))]
    # A pickle's bytes differ from one process to the next, and hold all that the env's last episode left behind.
    is_pickled = isinstance(maker.source, bytes)
    env_identity = env_fingerprint(env, fingerprint) if is_pickled else (maker.source, maker.creator)
    other_fields = {name: value for name, value in vars(setup).items() if name not in ("env", "settings")}
    files = Fingerprint(lambda path: content_hash(path) if os.path.isfile(path) else None).shallow(
        [options, maker.wrappers]
    )
    libraries = library_versions(is_sb3_class(setup.kind))
    layers = [type(layer) for layer in layers_of(env)]
    parts = [env_identity, layers, maker.wrappers, options, other_fields, files, own_code_hash(), libraries]
    key = fingerprint.of(parts)
    title = f"{name}-{getattr(setup.kind, '__name__', 'agent')}"
    return f"{re.sub(r'[^A-Za-z0-9-]+', '_', title)[:80]}-{key}", fingerprint


@functools.cache
def own_code_hash() -> str:
    """A hash of our code that trains and scores, without its comments, docstrings and layout."""
    hashed = hashlib.sha256()
    for path in _own_files():
        _drop_docstrings(tree := ast.parse(path.read_bytes()))
        hashed.update(ast.dump(tree).encode())
    return hashed.hexdigest()


@functools.cache
def own_files_hash() -> str:
    """A hash of the same files' text, to check that a worker has the same code. It is quicker, as it parses nothing.

    It is cached because a process keeps the code that it imported, whatever happens to the files later.
    """
    return hashlib.sha256(
        b"\n".join(line for path in _own_files() for line in path.read_bytes().splitlines())
    ).hexdigest()


@functools.cache
def library_versions(with_torch: bool) -> dict[str, str]:
    return {name: version(name) for name in (*LIBRARIES, *["torch"] * with_torch)}


def _drop_docstrings(node: ast.Module | ast.ClassDef | ast.FunctionDef) -> None:
    """It visits only definitions, since a walk over all nodes would take as long as parsing them."""
    if ast.get_docstring(node, clean=False):
        del node.body[0]
    for child in node.body:
        if isinstance(child, ast.ClassDef | ast.FunctionDef):
            _drop_docstrings(child)


def _own_files() -> list[Path]:
    return sorted(path for pattern in OWN_CODE for path in ROOT.glob(pattern) if path.name not in ONLY_EXPLAINS)
