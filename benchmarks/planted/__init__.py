"""Correct training scripts, and bugs to plant in them as edits of their text."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent
PARTS = ("development", "set_aside")


@dataclass(frozen=True)
class Bug:
    """One mistake in one script. Each edit is a pair of the old text and the new."""

    name: str
    script: str
    about: str
    edits: tuple[tuple[str, str], ...]
    causes: tuple[str, ...] = ()


def bugs(part: str) -> list[Bug]:
    """The bugs of "development", or of "set_aside", which is for a final score and not for tuning."""
    if part not in PARTS:
        raise ValueError(f"part must be one of {PARTS}, not {part!r}")
    entries = tomllib.loads((FOLDER / f"{part}.toml").read_text(encoding="utf-8"))["bug"]
    return [
        Bug(e["name"], e["script"], e["about"], tuple(map(tuple, e["edits"])), tuple(e.get("causes", ())))
        for e in entries
    ]


def source(script: str, bug: Bug | None = None) -> str:
    """The script's text, with the bug's edits made in order."""
    text = (FOLDER / "scripts" / f"{script}.py").read_text(encoding="utf-8")
    if bug is None:
        return text
    if bug.script != script:
        raise ValueError(f"{bug.name} is a bug of {bug.script}, not of {script}")
    for old, new in bug.edits:
        if text.count(old) != 1:
            raise ValueError(f"{bug.name}: {old!r} occurs {text.count(old)} times in {script}, not once")
        text = text.replace(old, new)
    return text


def trainer(script: str, bug: Bug | None = None) -> Callable:
    """The script's `train`, from a fresh namespace."""
    namespace = {"__name__": script}
    exec(compile(source(script, bug), f"<{script}>", "exec"), namespace)
    return namespace["train"]
