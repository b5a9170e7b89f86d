"""The state of an agent as arrays and JSON, and back. No algorithm has code for this."""

from collections import Counter, defaultdict, deque
from typing import Any

import numpy as np

from rl_agents.jit.structs import Struct
from rl_agents.training.encoding.features import Features
from rl_agents.training.steps import Step, Transition
from rl_agents.training.storage.names import stored_names

CONTAINERS: dict[str, Any] = {
    kind.__name__: kind for kind in (list, tuple, set, frozenset, dict, Step, Transition, Features)
}
REFILLED = (defaultdict, Counter, deque)  # `init` makes these again, with their factory or their limit
Arrays = dict[str, np.ndarray]


def store_attributes(owner: Any, attributes: dict[str, Any], prefix: str, arrays: Arrays) -> dict[str, Any]:
    """JSON for some attributes of an agent or a struct. Their arrays are added to `arrays`."""
    names, left_out = stored_names(owner), getattr(owner, "not_saved", ())
    kept = {names.get(name, name): value for name, value in attributes.items() if name not in left_out}
    return {name: _stored(value, prefix + name, arrays, is_attribute=True) for name, value in kept.items()}


def restore_attributes(owner: Any, stored: dict[str, Any], arrays: Arrays, checks_shapes: bool) -> None:
    """The reverse, into an object that has just been made."""
    names, attributes = stored_names(owner), vars(owner)
    for stored_name, value in stored.items():
        name = names.get(stored_name, stored_name)
        attributes[name] = _restored(value, attributes.get(name), arrays, checks_shapes)


def _stored(value: Any, name: str, arrays: Arrays, is_attribute: bool = False) -> Any:
    """JSON, in which each array stands as its name in `arrays`."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.random.Generator) and is_attribute:
        return {"generator": value.bit_generator.state}
    if isinstance(value, Struct) and is_attribute:
        return {"struct": store_attributes(value, vars(value), f"{name}.", arrays)}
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
        return arrays[content].view(fresh.dtype) if _has_same_fields(fresh, arrays[content]) else arrays[content]
    if kind == "generator":
        fresh = np.random.default_rng() if fresh is None else fresh
        fresh.bit_generator.state = content
    elif kind == "struct":
        restore_attributes(fresh, content, arrays, checks_shapes)
    else:
        make = getattr(CONTAINERS[kind], "_make", CONTAINERS[kind])
        value = make(_restored(each, None, arrays, False) for each in content)
        if type(fresh) not in REFILLED:
            return value
        fresh.clear()
        fresh.extend(value) if isinstance(fresh, deque) else fresh.update(value)
    return fresh


def _has_same_fields(fresh: Any, stored: np.ndarray) -> bool:
    """Whether two arrays of records differ at most in fields that have been renamed."""
    if not (isinstance(fresh, np.ndarray) and fresh.dtype.fields and stored.dtype.fields):
        return False
    new, old = fresh.dtype.fields, stored.dtype.fields
    has_layout = fresh.itemsize == stored.itemsize and list(new.values()) == list(old.values())
    return has_layout and all(new[name] == old[name] for name in new.keys() & old.keys())
