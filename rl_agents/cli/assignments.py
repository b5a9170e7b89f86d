"""`[NAME:]KEY=VALUE` on the command line, where VALUE is written as in an experiment file."""

import contextlib
import tomllib
from typing import Any

from rl_envs.utils.arguments import check_name


def assigned(flag: str, texts: list[str], names: list[str], as_list: bool = False) -> dict[str, dict[str, Any]]:
    """For each of `names`, the values given to it. With no NAME, a value goes to all."""
    found: dict[str, dict[str, Any]] = {name: {} for name in names}
    for text in texts:
        target, equals, value = text.partition("=")
        name, _, key = target.strip().rpartition(":")
        if not (equals and key):
            raise ValueError(f"{flag} takes [NAME:]KEY=VALUE, not {text!r}")
        if name:
            check_name(f"name in {flag}", name, names)
        for each in [name] if name else names:
            found[each][key] = _values(value) if as_list else _value(value)
    return found


def _value(text: str) -> Any:
    """TOML, with true, false and None in any case. Anything else is text, so a path needs no quotes."""
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with contextlib.suppress(ValueError):
        return float(text)  # TOML does not take .5
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def _values(text: str) -> list[Any]:
    if isinstance(listed := _value(f"[{text}]"), list):
        return listed
    return [_value(part.strip()) for part in text.split(",")]
