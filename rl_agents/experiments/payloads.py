"""Send a setup to a worker, so that it runs the code that this process has in memory.

cloudpickle sends code from a script or a notebook by value, but code from a module only by name. The worker imports
that module for itself, and so would miss a variable that was set since the import, or pick up a later edit of the file.
The payload therefore lists each of the user's variables that the setup can reach, with a hash and, if possible, the
value. The worker compares its own, takes over the values that differ, and fails the run if it cannot. It also fails the
run if its libraries or its copy of exact-rl differ from the sender's.
"""

import contextlib
import functools
import importlib
import os
import pickle
import platform
import sys
from types import FunctionType
from typing import Any, NamedTuple

import cloudpickle

from rl_agents.adapters import is_sb3_class
from rl_agents.experiments.identity import library_versions, own_files_hash
from rl_agents.experiments.setups import Setup
from rl_envs.extraction import remember
from rl_envs.state import MISSING, Fingerprint, Variable

MAX_VALUE_BYTES = 10_000_000  # a larger value is only compared with the worker's own


class SentVariable(NamedTuple):
    """A variable of a user's module or class, which a worker imports for itself."""

    owner: Any  # a module's name, or a class
    name: str
    label: str
    digest: str
    value: bytes | None  # None if it is too large, or cannot be pickled


class Payload(NamedTuple):
    setup: Setup
    explored: list[Any]  # the env's models, so that no worker explores it again
    variables: list[SentVariable]
    sender: tuple[str, int]  # host and process id
    versions: dict[str, str]


def pack(setup: Setup, fingerprint: Fingerprint, explored: list[Any]) -> bytes:
    """The payload as bytes, so that it passes through any executor, whichever pickler that uses."""
    variables = variables_to_send(fingerprint)
    return cloudpickle.dumps(Payload(setup, explored, variables, _this_process(), _versions(setup)))


def variables_to_send(fingerprint: Fingerprint) -> list[SentVariable]:
    sent = []
    for variable, digest in fingerprint.variables:
        owner = variable.owner
        if isinstance(owner, dict):
            name = owner.get("__name__", "__main__")
            owner = name if name != "__main__" and getattr(sys.modules.get(name), "__dict__", None) is owner else None
        if owner is not None and variable.get() is not MISSING:
            sent.append(SentVariable(owner, variable.name, variable.label, digest, _pickled(variable.get())))
    return sent


def unpack(packed: bytes) -> Setup:
    payload = _unpickled(packed)
    if payload.sender != _this_process():
        for name, found in _versions(payload.setup).items():
            if found != payload.versions[name]:
                raise RuntimeError(f"the worker's {name} is not the one that this experiment began with; restart it")
        for each in payload.variables:
            sync_variable(each)
    for key, found in payload.explored:
        remember(key, found)
    return payload.setup


@functools.lru_cache(maxsize=16)
def _unpickled(packed: bytes) -> Payload:
    """Kept between runs, so that a user's rule is compiled once."""
    return pickle.loads(packed)


def sync_variable(sent: SentVariable) -> None:
    """Make the worker's variable equal to the sender's, or raise."""
    owner = vars(importlib.import_module(sent.owner)) if isinstance(sent.owner, str) else sent.owner
    variable = Variable(owner, sent.name, sent.label)
    if Fingerprint().shallow(variable.get()) == sent.digest:
        return
    if sent.value is not None:
        with contextlib.suppress(AttributeError):  # a function that is no longer in its file
            variable.set(value := pickle.loads(sent.value))
            # Code is pickled by its name, so what has been set may still be the worker's own.
            if not isinstance(value, FunctionType | type) or Fingerprint().shallow(value) == sent.digest:
                return
    raise RuntimeError(
        f"the worker's {sent.label} differs from the one in the process that began this experiment. If its file has "
        "been edited since it was imported, restart Python"
    )


def _pickled(value: Any) -> bytes | None:
    try:
        content = cloudpickle.dumps(value)
    except Exception:  # extension types raise all kinds of errors
        return None
    return content if len(content) <= MAX_VALUE_BYTES else None


def _versions(setup: Setup) -> dict[str, str]:
    package = str(getattr(setup.kind, "__module__", "")).partition(".")[0]
    own = {"exact-rl": own_files_hash(), package: str(getattr(sys.modules.get(package), "__version__", ""))}
    return library_versions(is_sb3_class(setup.kind)) | {name: own[name] for name in own if name != "__main__"}


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()
