"""Get a setup to a worker, so that it runs what this process has in memory and not what the worker finds on disk."""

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
from rl_envs.extraction.finding import remember
from rl_envs.extraction.fingerprint import Fingerprint
from rl_envs.extraction.variables import MISSING, Variable

MAX_VALUE_BYTES = 10_000_000  # a larger value is only compared with the worker's own


class Sent(NamedTuple):
    """A variable of a user's module or class, which a worker imports for itself."""

    owner: Any  # a module's name, or a class
    name: str
    label: str
    digest: str
    value: bytes | None


class Parcel(NamedTuple):
    setup: Setup
    explored: list[Any]  # the env's models, so that no worker explores it again
    variables: list[Sent]
    sender: tuple[str, int]
    versions: dict[str, str]


def pack(setup: Setup, walk: Fingerprint, explored: list[Any]) -> bytes:
    """By cloudpickle, so that classes from a script or a notebook reach the workers of any executor."""
    return cloudpickle.dumps(Parcel(setup, explored, variables_to_send(walk), _this_process(), _versions(setup)))


def variables_to_send(walk: Fingerprint) -> list[Sent]:
    sent = []
    for variable, digest in walk.variables:
        owner = variable.owner
        if isinstance(owner, dict):
            name = owner.get("__name__", "__main__")
            owner = name if name != "__main__" and getattr(sys.modules.get(name), "__dict__", None) is owner else None
        if owner is not None and variable.get() is not MISSING:
            sent.append(Sent(owner, variable.name, variable.label, digest, _pickled(variable.get())))
    return sent


def unpack(packed: bytes) -> Setup:
    parcel = _opened(packed)
    if parcel.sender != _this_process():
        for name, found in _versions(parcel.setup).items():
            if found != parcel.versions[name]:
                raise RuntimeError(f"the worker's {name} is not the one that this experiment began with; restart it")
        for each in parcel.variables:
            adopt(each)
    for key, found in parcel.explored:
        remember(key, found)
    return parcel.setup


@functools.lru_cache(maxsize=16)
def _opened(packed: bytes) -> Parcel:
    """Kept between runs, so that a user's rule is compiled once."""
    return pickle.loads(packed)


def adopt(sent: Sent) -> None:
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
    except Exception:  # compiled classes refuse in their own ways
        return None
    return content if len(content) <= MAX_VALUE_BYTES else None


def _versions(setup: Setup) -> dict[str, str]:
    package = str(getattr(setup.kind, "__module__", "")).partition(".")[0]
    own = {"exact-rl": own_files_hash(), package: str(getattr(sys.modules.get(package), "__version__", ""))}
    return library_versions(is_sb3_class(setup.kind)) | {name: own[name] for name in own if name != "__main__"}


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()
