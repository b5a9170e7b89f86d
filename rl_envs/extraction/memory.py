"""Remember what exploring gave, and use it again only while nothing that it depends on has changed.

An entry is found by the env's fingerprint, which covers its attributes and its code. It also lists the files and the
environment variables that exploring read. For all else there is a replay: a short play with fixed seeds, which an env
that has not changed repeats exactly. It shows a change in the first step that the change affects, where counting
frequencies would take a hundred times as many steps.
"""

import contextlib
import hashlib
import os
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rl_envs.env.layers import MaskReader
from rl_envs.extraction.audits.real_play import check_play
from rl_envs.extraction.errors import Mismatch, NoExactModel
from rl_envs.extraction.known import known_model
from rl_envs.extraction.models import EnvModel, Limits, Variant
from rl_envs.internals.gymnasium import GENERATOR_ATTRIBUTES, drop_cached_spec
from rl_envs.model.actions import Actions, with_numpy_ints
from rl_envs.state.borrowing import Borrowed, borrowed, swap_sealed
from rl_envs.state.errors import Refusal
from rl_envs.state.fingerprint import Fingerprint
from rl_envs.state.holders import GENERATOR
from rl_envs.state.inputs import content_hash, recording_environ, recording_inputs
from rl_envs.state.snapshot import Snapshot
from rl_envs.utils.cache import RecentCache
from rl_envs.utils.spaces import observation_key

KEPT_MODELS = 8
REPLAY_STEPS, STEPS_WITHOUT_REPLAY = 24, 200
Key = tuple[str, int, Variant]


class Entry(NamedTuple):
    """A model or else a refusal, with all that it may depend on outside the fingerprint."""

    model: EnvModel | None
    refusal: str
    limits: Limits
    files: dict[str, str]  # a hash of each
    environ: dict[str, str | None]
    threads: frozenset[threading.Thread]  # those that ran beside the search, and may have caused a refusal
    replay: str


_entries: RecentCache[Key, Entry] = RecentCache(KEPT_MODELS)


def recall_or_explore(env: Any, variant: Variant, limits: Limits, explore: Callable[[], EnvModel]) -> EnvModel:
    """Raises `NoExactModel` where `explore` raises, or has raised, `Refusal`."""
    with _after_reset(env) as (loan, snapshot, info):  # one loan for both, since it costs more than the replay
        key = Fingerprint(_file_stamp).of(env, loan.onlookers), _equal_generators(snapshot), variant
        entry = _entries.get(key)
        replayed = _replay(env, info, entry.model) if entry and entry.model else ""
    if entry is None or not _still_holds(entry, env, limits, replayed):
        entry = _new_entry(env, limits, explore)
    remember(key, entry)
    if entry.model is None:
        raise NoExactModel(entry.refusal)
    return entry.model


def remember(key: Key, entry: Entry) -> None:
    """Keep what exploring gave, for any env with this fingerprint."""
    _entries.keep(key, entry)


def remembered(env: Any) -> list[tuple[Key, Entry]]:
    """What has been found for this env, for another process to `remember`."""
    own = None if known_model(env) else env_fingerprint(env)
    return [(key, entry._replace(threads=frozenset())) for key, entry in _entries.items() if key[0] == own]


def env_fingerprint(env: Any, fingerprint: Fingerprint | None = None) -> str:
    """Equal for two envs that have the same code, and the same attributes after a reset with one seed."""
    with _after_reset(env) as (loan, _, _):
        return (fingerprint or Fingerprint(_file_stamp)).of(env, loan.onlookers)


def _new_entry(env: Any, limits: Limits, explore: Callable[[], EnvModel]) -> Entry:
    model, message, threads = None, "", set(threading.enumerate())
    with recording_inputs(with_hook=False) as files, recording_environ() as environ:
        try:
            model = explore()
        except Refusal as refusal:
            message = f"no finite model of {type(env.unwrapped).__name__} was found: {refusal}"
            if refusal.__cause__ is not None:  # the env raised an error, which may not come again
                raise NoExactModel(message) from refusal.__cause__
    others = frozenset({*threads, *threading.enumerate()} - {threading.current_thread()})
    return Entry(model, message, limits, files, environ, others, _replay_of(env, model) if model else "")


def _still_holds(entry: Entry, env: Any, limits: Limits, replayed: str) -> bool:
    if any(content_hash(path) != digest for path, digest in entry.files.items()):
        return False
    if any(os.environ.get(name) != value for name, value in entry.environ.items()):
        return False
    if entry.model is None:
        return limits == entry.limits and all(thread.is_alive() for thread in entry.threads)
    if replayed == entry.replay:
        return True
    if replayed == _replay_of(env, entry.model):  # seeds do fix its play, so the env has changed
        return False
    try:
        check_play(env, entry.model, numpy_actions=not entry.model.needs_python_actions, steps=STEPS_WITHOUT_REPLAY)
    except Mismatch:
        return False
    return True


@contextlib.contextmanager
def _after_reset(env: Any) -> Iterator[tuple[Borrowed, Snapshot, Any]]:
    """A loan of the env, and the `info` of a seeded `reset`, or None if that fails."""
    with borrowed(env) as (loan, snapshot):
        info = None
        with contextlib.suppress(Exception):  # exploring will meet the same obstacle, and name it
            swap_sealed(snapshot, snapshot.sealed, loan.layers)
            info = env.reset(seed=0)[1]
        for layer in loan.layers:
            drop_cached_spec(layer)
        yield loan, snapshot, info


def _replay_of(env: Any, model: EnvModel) -> str:
    with _after_reset(env) as (_, _, info):
        return _replay(env, info, model)


def _replay(env: Any, info: Any, model: EnvModel) -> str:
    """A hash of all that a player sees from a `reset` on, and of the type of any error."""
    rng, actions, masks = random.Random("replay"), Actions(env.action_space), MaskReader(env)
    seen: list[Any] = []
    try:
        for _ in range(0 if info is None else REPLAY_STEPS):
            available = range(len(actions)) if (mask := masks(info)) is None else np.flatnonzero(mask).tolist()
            action = actions[rng.choice(available)]
            action = action if model.needs_python_actions else with_numpy_ints(action)
            observation, reward, *endings, info = env.step(action)
            seen += [available, observation_key(observation), float(reward), endings]
            if any(endings):
                observation, info = env.reset()
                seen.append(observation_key(observation))
    except (Exception, Refusal) as error:
        seen.append(type(error))
    return hashlib.sha256(repr(seen).encode()).hexdigest()


def _equal_generators(snapshot: Snapshot) -> int:
    """How many give the same numbers as another. A loan reseeds them, so neither fingerprint nor replay shows that."""
    held = (each for each in snapshot.saved if each.kind is GENERATOR)
    states = [each.contents for each in held if each.place.attribute not in GENERATOR_ATTRIBUTES]
    return len(states) - len(set(states))


def _file_stamp(path: Any) -> Any:
    """For a path that the env holds. Compiled code may read the file, or the env may only ask if there is one."""
    return (os.stat(path).st_size, os.stat(path).st_mtime_ns) if os.path.isfile(path) else None
