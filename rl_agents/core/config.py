"""Settings as data. pydantic checks them; this file words its errors."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rl_envs.model.checks import check_name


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
    def checked(cls, data: Mapping[str, Any], noun: str = "key") -> Self:
        """Raises a `ValueError` of one line, which starts with the place of the first mistake."""
        try:
            return cls.model_validate(data, context=noun)
        except ValidationError as error:
            raise ValueError(explained(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, data: Any, info: Any) -> Any:
        for name in data if isinstance(data, Mapping) else ():
            if name not in cls.model_fields and cls.other_names.get(name) in cls.model_fields:
                raise ValueError(f"unknown {info.context} {name!r}. Here it is called {cls.other_names[name]!r}.")
            check_name(info.context or "key", name, cls.model_fields)
        return data


def explained(error: ValidationError) -> str:
    first = error.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    if first["type"] == "missing":
        owner, _, name = place.rpartition(".")
        return f"{owner}{': ' * bool(owner)}the key {name} is missing"
    if first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
    elif first["type"] == "unexpected_keyword_argument":
        cause = "there is no such key"
    else:
        cause = f"{first['msg'].replace('Input should', 'must')}, not {first['input']!r:.80}"
    return f"{place}{' ' if cause.startswith('must') else ': '}{cause}" if place else cause
