"""Settings as data. pydantic checks them; this file words its errors."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rl_agents.jit.user_code import is_ours
from rl_envs.utils.arguments import check_name


def _not_text_or_flag(value: Any) -> Any:
    if isinstance(value, str | bool | np.bool_):
        raise ValueError(f"must be a number, not {value!r}")
    return value


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_text_or_flag)]
Share = Annotated[Number, Field(ge=0, le=1)]
Whole = Annotated[int, BeforeValidator(_not_text_or_flag)]  # 1e6 is one
Count = Annotated[Whole, Field(ge=1, le=10**15)]


class Settings(BaseModel):
    """Refuses an unknown name, and suggests the nearest."""

    model_config = ConfigDict(
        extra="forbid", arbitrary_types_allowed=True, revalidate_instances="always", defer_build=True
    )
    other_names: ClassVar[dict[str, str]] = {}  # what a setting is called elsewhere

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if not is_ours(cls):  # sent to a worker twice, a script's class would be unbuilt again the second time
            cls.model_rebuild(force=True)

    @classmethod
    def checked(cls, data: Mapping[str, Any], noun: str = "key") -> Self:
        """Raises a `ValueError` of one line, which starts with the place of the first mistake."""
        try:
            return cls.model_validate(data, context=noun)
        except ValidationError as error:
            raise ValueError(explained(error)) from None

    @classmethod
    def check_names(cls, names: Iterable[str], noun: str = "key") -> None:
        for name in names:
            if name not in cls.model_fields and cls.other_names.get(name) in cls.model_fields:
                raise ValueError(f"unknown {noun} {name!r}. Here it is called {cls.other_names[name]!r}.")
            check_name(noun, name, cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _has_known_names(cls, data: Any, info: Any) -> Any:
        cls.check_names(data if isinstance(data, Mapping) else (), info.context or "key")
        return data


def explained(error: ValidationError) -> str:
    first = min(error.errors(), key=lambda each: each["type"] == "missing")  # a misspelt key explains a missing one
    # pydantic also names each type and validator that it has gone through.
    parts = [part for part in first["loc"] if isinstance(part, int) or not re.fullmatch(r"[A-Z]\w*|.*\[.*\]", part)]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    place = place.removesuffix(".value") if "Constant" in first["loc"] else place
    if first["type"] == "missing":
        owner, _, name = place.rpartition(".")
        return f"{owner}{': ' * bool(owner)}the key {name} is missing"
    if first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
    elif first["type"] == "unexpected_keyword_argument":
        cause = "there is no such key"
    elif first["type"] == "too_short":
        cause = "must not be empty"
    elif first["type"].startswith("union_tag"):
        cause = f"must have a kind, such as {{'kind': 'Linear', 'start': 1, 'end': 0}}, not {first['input']!r:.80}"
    else:
        cause = f"{first['msg'].replace('Input should', 'must')}, not {first['input']!r:.80}"
    return f"{place}{' ' if cause.startswith('must') else ': '}{cause}" if place else cause
