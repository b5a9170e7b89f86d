"""The values that tuning may try for a setting. A config notes them as in `Annotated[float, Between(0.1, 1)]`."""

from dataclasses import dataclass
from typing import Any


class SearchRange:
    def suggest(self, trial: Any, name: str) -> Any:
        """A value, as plain data, from one of Optuna's trials."""
        raise NotImplementedError


@dataclass(frozen=True)
class Between(SearchRange):
    """A range for tuning: of whole numbers if both ends are, and else of numbers with two digits.

    Args:
        low: The least value to try.
        high: The greatest value to try.
        log: Search on a log scale, so that 0.001 to 0.01 gets as much room as 0.1 to 1.
    """

    low: float
    high: float
    log: bool = False

    def suggest(self, trial: Any, name: str) -> Any:
        if isinstance(self.low, int) and isinstance(self.high, int):
            return trial.suggest_int(name, self.low, self.high, log=self.log)
        rounded = float(f"{trial.suggest_float(name, self.low, self.high, log=self.log):.2g}")
        return min(max(rounded, self.low), self.high)


class OneOf(SearchRange):
    """A list of choices for tuning.

    Args:
        *values: The values that a setting may take, as in `OneOf(32, 64, 128)`.
    """

    def __init__(self, *values: Any) -> None:
        self.values = values

    def suggest(self, trial: Any, name: str) -> Any:
        return self.values[trial.suggest_categorical(name, range(len(self.values)))]


class Parts(SearchRange):
    """A table, such as a schedule, of which some entries are ranges.

    Args:
        **parts: Each entry, as a fixed value or a range: `Parts(kind="Linear", start=1.0, end=Between(0.01, 0.5))`.
    """

    def __init__(self, **parts: Any) -> None:
        self.parts = parts

    def suggest(self, trial: Any, name: str) -> Any:
        return {
            part: each.suggest(trial, f"{name}.{part}") if isinstance(each, SearchRange) else each
            for part, each in self.parts.items()
        }


def ranges_of(config: Any) -> dict[str, SearchRange]:
    """A subclass that only changes a default keeps its parent's range."""
    classes = [each for each in reversed(config.__mro__) if getattr(each, "model_fields", None)]
    noted = ((name, note) for each in classes for name, field in each.model_fields.items() for note in field.metadata)
    return {name: note for name, note in noted if isinstance(note, SearchRange)}
