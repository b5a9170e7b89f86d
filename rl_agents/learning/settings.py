"""Settings as plain data, for saved agents and experiment files: `{"kind": "Linear", "start": 1, "end": 0.1}`."""

import dataclasses
from typing import Any, ClassVar

from rl_envs.model.checks import check_name


class Setting:
    """A dataclass that can be written as a dict. Only these classes are ever built from a file."""

    kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("rl_agents."):
            Setting.kinds[cls.__name__] = cls


def to_data(value: Any) -> Any:
    if isinstance(value, Setting) and dataclasses.is_dataclass(value):
        return {"kind": type(value).__name__, **dataclasses.asdict(value)}
    return value


def from_data(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    fields = dict(value)
    check_name("kind", fields.get("kind"), Setting.kinds)
    kind = Setting.kinds[fields.pop("kind")]
    for name in fields:
        check_name(f"{kind.__name__} setting", name, [field.name for field in dataclasses.fields(kind)])
    try:
        return kind(**fields)
    except TypeError as error:
        raise ValueError(str(error).replace(".__init__()", "")) from None
