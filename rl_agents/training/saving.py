"""An agent's file. What it holds follows from the config and the state, so no algorithm has code for saving."""

import inspect
import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic_core import PydanticSerializationError, to_jsonable_python

from rl_agents.core.config import Settings
from rl_agents.core.numbering import ByArrival
from rl_agents.jit.structs import Struct
from rl_agents.training.algorithm import Step, Transition
from rl_agents.training.encodings import Features
from rl_agents.training.episodes import COLLECTED, EPISODES, STEPS, narrowed
from rl_agents.training.format_1 import migrated
from rl_agents.training.spaces import Spaces
from rl_envs.utils.archive import read_archive, write_archive
from rl_envs.utils.files import PathLike
from rl_envs.utils.spaces import space_from_data, space_to_data

SB3_LOAD_OPTIONS = {"print_system_info", "force_reset"}
NEEDS_CODE = "given as code"  # in a file, in place of a setting that is a function or an object
CONTAINERS: dict[str, Any] = {
    kind.__name__: kind for kind in (list, tuple, set, frozenset, dict, Step, Transition, Features)
}
REFILLED = (defaultdict, Counter, deque)  # `init` makes these again, with their factory or their limit
Arrays = dict[str, np.ndarray]


def save(agent: Any, path: PathLike | IO[bytes]) -> None:
    if isinstance(path, str | os.PathLike) and not Path(path).suffix:
        path = f"{os.fspath(path)}.zip"
    write_archive(path, "agent", *contents(agent))


def contents(agent: Any) -> tuple[dict[str, Any], Arrays]:
    returns, lengths = agent._log.latest()
    arrays = {"episodes.returns": narrowed(returns), "episodes.lengths": narrowed(lengths)}
    names = [name for name, field in agent.Config.model_fields.items() if not field.exclude]
    settings = {name: getattr(agent.config, name) for name in names}
    arrays |= {f"setting.{name}": settings.pop(name) for name in names if isinstance(settings[name], np.ndarray)}
    state = {name: value for name, value in agent.state_dict().items() if name not in agent.not_saved}
    progress = {
        "num_timesteps": agent.num_timesteps,
        "totals": [agent.num_episodes, agent._log.total_return[0]],
        "run_length": agent._run_length,
        "generators": [each.bit_generator.state for each in (agent.rng, agent._predict_rng)],
        "has_started": agent._has_started,
        "bookmark": agent._run.bookmark() if agent._run else agent._bookmark,
        "history": agent._history.rows,
        "recorded_totals": agent._history.mean_return.totals,
        "masks": agent._masks.blocked,
    }
    if isinstance(numbering := getattr(agent, "numbering", None), ByArrival):
        progress["rows"], arrays["numbering.keys"] = numbering.size, np.array(list(numbering.rows), "V16")
    header = {
        "agent": type(agent).__name__,
        "spaces": [space_to_data(agent.observation_space), space_to_data(agent.action_space)],
        "settings": {name: _setting(value) for name, value in settings.items()},
        "state": {name: _stored(value, name, arrays, is_attribute=True) for name, value in state.items()},
        "progress": progress,
    }
    return header, arrays


def load(kind: Any, path: PathLike | IO[bytes], custom_objects: dict[str, Any], changes: dict[str, Any]) -> Any:
    if isinstance(path, str | os.PathLike) and not Path(path).is_file() and Path(f"{os.fspath(path)}.zip").is_file():
        path = f"{os.fspath(path)}.zip"
    header, arrays = read_archive(path, "agent")
    try:
        if header["agent"] != kind.__name__:
            raise ValueError(f"{path} holds a {header['agent']!r} agent, not a {kind.__name__}")
        header, arrays = (header, arrays) if "state" in header else migrated(header, arrays)
        saved, progress = header["settings"], header["progress"]
        saved |= {name.removeprefix("setting."): each for name, each in arrays.items() if name.startswith("setting.")}
        spaces = Spaces(*map(space_from_data, header["spaces"]))
        if "rows" in progress:
            keys = arrays["numbering.keys"].tolist()
            spaces = spaces._replace(numbering=ByArrival(spaces.observation_space, progress["rows"], keys))
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None
    # As in SB3, a custom object that the file has no use for is passed over.
    changes = {
        name: each for name, each in custom_objects.items() if name in saved and name in kind.Config.model_fields
    } | {name: each for name, each in changes.items() if name not in SB3_LOAD_OPTIONS}
    if any(name.startswith("exploration_") for name in changes):
        saved.pop("epsilon", None)
    for name, value in (saved | changes).items():
        if isinstance(value, str) and value == NEEDS_CODE:
            raise ValueError(f"{path} was saved with custom {name}. Files hold no code, so pass {name}= to load")
    agent = _made(kind, spaces, saved | changes)
    agent._check_changes(
        name for name in changes if _setting(getattr(agent.config, name, None)) != _setting(saved.get(name))
    )
    try:
        agent.begin_episodes(len(progress["bookmark"]["episodes"]) if progress["bookmark"] else 1)
        fresh = agent.state_dict()
        made_by_init = dict(_arrays_in(fresh))
        for name, stored in header["state"].items():
            vars(agent)[name] = _restored(stored, fresh.get(name), arrays, checks_shapes=bool(changes))
        _keep_sharing(agent, made_by_init)
        _restore_progress(agent, progress, arrays, is_reseeded=agent.seed != saved["seed"])
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None
    return agent


def _made(kind: Any, spaces: Spaces, settings: dict[str, Any]) -> Any:
    """A subclass's own constructor may not pass on all the settings."""
    parameters = inspect.signature(kind.__init__).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return kind(spaces, **settings)
    agent = kind(spaces, **{name: value for name, value in settings.items() if name in parameters})
    agent._configure({name: value for name, value in settings.items() if name in kind.Config.model_fields})
    return agent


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


def _restore_progress(agent: Any, progress: dict[str, Any], arrays: Arrays, is_reseeded: bool) -> None:
    log = agent._log
    log.counts[STEPS], (episodes, log.total_return[0]) = progress["num_timesteps"], progress["totals"]
    log.counts[[EPISODES, COLLECTED]] = episodes
    log.keep(arrays["episodes.returns"], arrays["episodes.lengths"])
    agent._fit_curves(*progress["run_length"])
    if not is_reseeded:
        agent.rng.bit_generator.state, agent._predict_rng.bit_generator.state = progress["generators"]
    agent._has_started, agent._bookmark, agent._history.rows = (
        progress[name] for name in ("has_started", "bookmark", "history")
    )
    agent._history.mean_return.totals, agent._masks.blocked = progress["recorded_totals"], progress["masks"]


def _setting(value: Any) -> Any:
    try:
        value = value.model_dump() if isinstance(value, Settings) else value  # which builds its serialiser
        return to_jsonable_python(value, fallback=lambda each: each.tolist())
    except (PydanticSerializationError, AttributeError):
        return NEEDS_CODE


def _stored(value: Any, name: str, arrays: Arrays, is_attribute: bool = False) -> Any:
    """JSON, in which each array stands as its name in `arrays`."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.random.Generator) and is_attribute:
        return {"generator": value.bit_generator.state}
    if isinstance(value, Struct) and is_attribute:
        return {"struct": {part: _stored(each, f"{name}.{part}", arrays, True) for part, each in vars(value).items()}}
    if type(value) in CONTAINERS.values() or (type(value) in REFILLED and is_attribute):
        items = value.items() if isinstance(value, dict) else value
        kind = type(value).__name__ if type(value) not in REFILLED else "dict" if isinstance(value, dict) else "list"
        return {kind: [_stored(each, f"{name}.{at}", arrays) for at, each in enumerate(items)]}
    if value is None or isinstance(value, str | int | float | np.bool_ | np.integer | np.floating):
        return value
    raise ValueError(
        f"the agent's {name} is a {type(value).__name__}, which cannot be saved: files hold only arrays and JSON. "
        f"If init can make it again, list {name.partition('.')[0]!r} in the class's not_saved"
    )


def _restored(stored: Any, fresh: Any, arrays: Arrays, checks_shapes: bool) -> Any:
    """`fresh` is what `init` has made in its place."""
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    if kind == "array":
        if checks_shapes and np.ndim(fresh) and np.size(fresh) and fresh.shape != arrays[content].shape:
            raise ValueError(
                f"the saved {content} has shape {arrays[content].shape}, but these settings need {fresh.shape}"
            )
        # A file does not say whether a record's fields are aligned, which compiled code needs to know.
        is_record = isinstance(fresh, np.ndarray) and fresh.dtype.names and fresh.dtype == arrays[content].dtype
        return arrays[content].view(fresh.dtype) if is_record else arrays[content]
    if kind == "generator":
        fresh = np.random.default_rng() if fresh is None else fresh
        fresh.bit_generator.state = content
    elif kind == "struct":
        vars(fresh).update(
            {name: _restored(each, vars(fresh).get(name), arrays, checks_shapes) for name, each in content.items()}
        )
    else:
        make = getattr(CONTAINERS[kind], "_make", CONTAINERS[kind])
        value = make(_restored(each, None, arrays, False) for each in content)
        if type(fresh) not in REFILLED:
            return value
        fresh.clear()
        fresh.extend(value) if isinstance(fresh, deque) else fresh.update(value)
    return fresh
