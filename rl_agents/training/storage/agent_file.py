"""An agent's file: its settings, its state, its encoder and its progress. docs/formats.md describes it."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic_core import PydanticSerializationError, to_jsonable_python

from rl_agents.core.config import Settings
from rl_agents.core.schedules import FromFunction
from rl_agents.jit.structs import Struct
from rl_agents.training.episodes import COLLECTED, EPISODES, STEPS, narrowed
from rl_agents.training.spaces import Spaces
from rl_agents.training.storage import format_1, format_2
from rl_agents.training.storage.values import Arrays, restore_attributes, store_attributes
from rl_envs.utils.archive import read_archive, write_archive
from rl_envs.utils.files import PathLike
from rl_envs.utils.spaces import space_from_data, space_to_data

SB3_LOAD_OPTIONS = {"print_system_info", "force_reset"}
NEEDS_CODE = "given as code"  # in a file, in place of a setting that is a function or an object


def save(agent: Any, path: PathLike | IO[bytes]) -> None:
    if isinstance(path, str | os.PathLike) and not Path(path).suffix:
        path = f"{os.fspath(path)}.zip"
    write_archive(path, "agent", *contents(agent))


def contents(agent: Any) -> tuple[dict[str, Any], Arrays]:
    """The file's header and its arrays."""
    progress = agent.training_progress
    returns, lengths = progress.finished_log().latest()
    arrays = {"episodes.returns": narrowed(returns), "episodes.lengths": narrowed(lengths)}
    settings = {name: getattr(agent, name) for name, field in agent.Config.model_fields.items() if not field.exclude}
    encoder = agent.observation_encoder.to_data()
    arrays |= {f"setting.{name}": each for name, each in settings.items() if isinstance(each, np.ndarray)}
    arrays |= {f"encoder.{name}": each for name, each in encoder.items() if isinstance(each, np.ndarray)}
    header = {
        "agent": type(agent).__name__,
        "spaces": [space_to_data(agent.observation_space), space_to_data(agent.action_space)],
        "settings": {name: _setting(each) for name, each in settings.items() if f"setting.{name}" not in arrays},
        "encoder": {name: each for name, each in encoder.items() if f"encoder.{name}" not in arrays},
        "state": store_attributes(agent, agent.state_dict(), "", arrays),
        "progress": {
            "num_timesteps": agent.num_timesteps,
            "totals": list(progress.log.totals),
            "run_length": [progress.run_length, progress.in_episodes],
            "generators": [each.bit_generator.state for each in (agent.rng, agent.predict_rng)],
            "has_started": progress.has_started,
            "bookmark": progress.current_bookmark(),
            "history": progress.history.rows,
            "recorded_totals": progress.history.mean_return.totals,
        },
    }
    return header, arrays


def load(
    kind: Any,
    path: PathLike | IO[bytes],
    custom_objects: dict[str, Any],
    changes: dict[str, Any],
    check_changes: Callable[[Iterable[str]], None],
) -> tuple[Any, list[str]]:
    """The agent, and the names of its settings that differ from the saved ones. `check_changes` gets those first."""
    if isinstance(path, str | os.PathLike) and not Path(path).is_file() and Path(f"{os.fspath(path)}.zip").is_file():
        path = f"{os.fspath(path)}.zip"
    header, arrays = read_archive(path, "agent")
    with _reading(path):
        if header["agent"] != kind.__name__:
            raise ValueError(f"{path} holds a {header['agent']!r} agent, not a {kind.__name__}")
        if header["version"] < 2:
            header, arrays = format_1.migrated(header, arrays)
        if header["version"] < 3:
            format_2.migrate(kind, header, arrays)
        saved, encoder = header["settings"] | _named(arrays, "setting."), header["encoder"] | _named(arrays, "encoder.")
        observation_space, action_space = map(space_from_data, header["spaces"])
    # As in SB3, a custom object that the file has no use for is passed over.
    changes = {
        name: each for name, each in custom_objects.items() if name in saved and name in kind.Config.model_fields
    } | {name: each for name, each in changes.items() if name not in SB3_LOAD_OPTIONS}
    if any(name.startswith("exploration_") for name in changes):
        saved.pop("epsilon", None)
    for name, value in (saved | changes).items():
        if isinstance(value, str) and value == NEEDS_CODE:
            raise ValueError(f"{path} was saved with custom {name}. Files hold no code, so pass {name}= to load")
    agent = _construct(kind, Spaces(observation_space, action_space, saved_encoder=encoder), saved | changes)
    changed = [name for name in changes if _setting(getattr(agent, name, None)) != _setting(saved.get(name))]
    check_changes(changed)
    with _reading(path):
        bookmark = header["progress"]["bookmark"]
        agent.begin_episodes(len(bookmark["episodes"]) if bookmark else 1)
        made_by_init = dict(_arrays_in(agent.state_dict()))
        restore_attributes(agent, header["state"], arrays, checks_shapes=bool(changes))
        _keep_sharing(agent, made_by_init)
        _restore_progress(agent, header["progress"], arrays, is_reseeded=agent.seed != saved["seed"])
    return agent, changed


@contextlib.contextmanager
def _reading(path: Any) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None


def _named(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)}


def _construct(kind: Any, spaces: Spaces, settings: dict[str, Any]) -> Any:
    """A subclass's own constructor may not take all the settings, or pass them on. So they also go in `spaces`."""
    parameters = inspect.signature(kind.__init__).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    known = {name: value for name, value in settings.items() if name in kind.Config.model_fields}
    taken = {name: value for name, value in settings.items() if takes_all or name in parameters}
    return kind(spaces._replace(saved_settings=known), **taken)


def _arrays_in(state: dict[str, Any], owner: Any = None) -> Iterator[tuple[tuple[Any, str], np.ndarray]]:
    for name, value in state.items():
        if isinstance(value, Struct):
            yield from _arrays_in(vars(value), value)
        elif isinstance(value, np.ndarray):
            yield (owner, name), value


def _keep_sharing(agent: Any, made_by_init: dict[tuple[Any, str], np.ndarray]) -> None:
    """`init` may have made one array a view of another. So its arrays are used, if they can hold the state."""
    loaded = dict(_arrays_in(agent.state_dict()))
    fitting = {
        place: own
        for place, own in made_by_init.items()
        if place in loaded
        and (own.shape, own.dtype) == (loaded[place].shape, loaded[place].dtype)
        and own.flags.writeable
    }
    for place, own in fitting.items():
        own[...] = loaded[place]
    for (owner, name), own in fitting.items():
        if own.dtype.names or np.array_equal(own, loaded[owner, name], equal_nan=own.dtype.kind == "f"):
            vars(agent if owner is None else owner)[name] = own


def _restore_progress(agent: Any, saved: dict[str, Any], arrays: Arrays, is_reseeded: bool) -> None:
    progress, log = agent.training_progress, agent.training_progress.log
    log.counts[STEPS], (episodes, log.total_return[0]) = saved["num_timesteps"], saved["totals"]
    log.counts[[EPISODES, COLLECTED]] = episodes
    log.keep(arrays["episodes.returns"], arrays["episodes.lengths"])
    progress.run_length, progress.in_episodes = saved["run_length"]
    progress.has_started, progress.bookmark = saved["has_started"], saved["bookmark"]
    progress.history.rows, progress.history.mean_return.totals = saved["history"], saved["recorded_totals"]
    agent.bind_schedules()
    if not is_reseeded:
        agent.rng.bit_generator.state, agent.predict_rng.bit_generator.state = saved["generators"]


def _setting(value: Any) -> Any:
    if isinstance(value, FromFunction):
        value = value.as_data()
    try:
        value = value.model_dump() if isinstance(value, Settings) else value  # which builds its serialiser
        return to_jsonable_python(value, fallback=lambda each: each.tolist())
    except (PydanticSerializationError, AttributeError):
        return NEEDS_CODE
