"""Show in `help`, and in editors, the arguments that a function only passes on to another."""

import inspect
import re
from collections.abc import Iterable
from inspect import Parameter
from typing import Any

ARGS = re.compile(r"^Args:\n((?:    .*\n?)+)", re.MULTILINE)
ENTRY = re.compile(r"^    \**(\w+(?:, \w+)*): (.*(?:\n     .*)*)", re.MULTILINE)


def descriptions(documented: Any) -> dict[str, str]:
    """What a docstring's `Args:` says of each argument. One entry may be for several, as in `low, high: ...`."""
    section = ARGS.search(inspect.getdoc(documented) or "")
    entries = ENTRY.findall(section[1]) if section else []
    return {name: text for names, text in entries for name in names.split(", ")}


def named_parameters(function: Any) -> list[Parameter]:
    """All but `*args` and `**options`."""
    parameters = inspect.signature(function).parameters.values()
    return [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def show_arguments(target: Any, parameters: list[Parameter], texts: dict[str, str]) -> None:
    """Give a class or a function this signature, and the `Args:` that go with it. How it is called does not change."""
    target.__signature__ = inspect.Signature(parameters)
    summary = ARGS.sub("", inspect.cleandoc(target.__doc__ or "")).strip()
    lines = [f"    {each.name}: {texts[each.name]}" for each in parameters if each.name in texts]
    target.__doc__ = "\n".join([summary, "", "Args:", *lines]).lstrip()


def show_keywords(function: Any, source: Any, names: Iterable[str], **changes: Any) -> None:
    """Spell out a function's `**options` as these arguments of `source`. `changes` are for `Parameter.replace`."""
    theirs = inspect.signature(source).parameters
    keywords = [theirs[name].replace(kind=Parameter.KEYWORD_ONLY, **changes) for name in names]
    show_arguments(function, named_parameters(function) + keywords, descriptions(source) | descriptions(function))
