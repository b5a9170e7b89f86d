"""Scores from sampled episodes, for envs and agents that allow no exact one."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rl_agents.evaluation.intervals import UNKNOWN, estimate, standard_error
from rl_agents.evaluation.rollouts import Episode
from rl_agents.evaluation.score import REPLACED
from rl_agents.planning import Objective
from rl_agents.planning.ranges import Range
from rl_envs.rendering import markup
from rl_envs.rendering.text import printable


@dataclass(frozen=True, eq=False, repr=False)
class SampledScore:
    """Estimates of the objectives of `Score`. `reason` says why they are not exact, and `regret` is NaN.

    The 95% intervals hold for any distribution. They are NaN where the range of an episode's result is unknown.

    Args:
        objective: What is summed, such as `Discounted(0.99)`.
        returns: Each episode's sum of rewards, undiscounted.
        discounted_returns: Each episode's discounted sum; NaN where it was cut off while its future still mattered.
        unfinished: How many episodes had not ended at `max_steps`. Their returns so far are counted.
        replaced_actions: Unavailable actions chosen in an episode, on average.
        reason: Why the score is not exact.
        return_range: The least and the most that one of `returns` can be.
        value_range: The least and the most that one of `discounted_returns` can be.
        tail: The most that `value` lacks of the steps after those played.
    """

    exact: ClassVar[bool] = False
    regret: ClassVar[float] = math.nan
    objective: Objective
    returns: np.ndarray
    discounted_returns: np.ndarray
    unfinished: int
    replaced_actions: float
    reason: str
    return_range: Range
    value_range: Range
    tail: float

    @property
    def gamma(self) -> float:
        return self.objective.gamma

    @property
    def episode_return_std(self) -> float:
        return float(self.returns.std(ddof=1))

    @property
    def episode_return(self) -> float:
        return float(self.returns.mean())

    @property
    def value(self) -> float:
        return float(self.discounted_returns.mean())

    @property
    def episode_return_standard_error(self) -> float:
        return standard_error(self.returns)

    @property
    def value_standard_error(self) -> float:
        return standard_error(self.discounted_returns)

    @cached_property
    def episode_return_interval(self) -> tuple[float, float]:
        return estimate(self.returns, within=UNKNOWN if self.unfinished else self.return_range)[1:]

    @cached_property
    def value_interval(self) -> tuple[float, float]:
        _, low, high = estimate(self.discounted_returns, within=self.value_range)
        return max(low - self.tail, self.value_range.low), min(high + self.tail, self.value_range.high)

    def figures(self) -> dict[str, float]:
        """The main figures by name, with the interval and the standard error of `episode_return`."""
        low, high = self.episode_return_interval
        figures = {"value": self.value, "regret": self.regret, "episode_return": self.episode_return}
        spread = {"low": low, "high": high, "standard_error": self.episode_return_standard_error}
        figures |= {f"episode_return_{name}": figure for name, figure in spread.items()}
        return figures | {"unfinished": self.unfinished}

    def __repr__(self) -> str:
        shown = [f"{name}={getattr(self, name):.4g} {self._spread(name)}" for name in self._meanings()]
        shown += [f"replaced_actions={self.replaced_actions:.3g}"] * (self.replaced_actions > 0)
        return f"SampledScore({', '.join(shown)}, {self.objective.arguments}, {self._why()})"

    def _repr_html_(self) -> str:
        rows = [
            (name, f"{getattr(self, name):.4g} {self._spread(name)}", meaning)
            for name, meaning in self._meanings().items()
        ]
        rows += [("replaced_actions", f"{self.replaced_actions:.3g}", REPLACED)] * (self.replaced_actions > 0)
        why = f"Not exact: {self._why()}." + " Square brackets hold a 95% interval." * any(
            "[" in row[1] for row in rows
        )
        return markup.card(f"Sampled score at {self.objective}", markup.table(rows), markup.note(why))

    def _meanings(self) -> dict[str, str]:
        """The figures that are shown."""
        value = {"value": f"The mean {self.objective.meaning}."} if self.objective.measure == "value" else {}
        return value | {"episode_return": "The mean sum of an episode's rewards, undiscounted."}

    def _spread(self, name: str) -> str:
        (low, high), error = getattr(self, f"{name}_interval"), getattr(self, f"{name}_standard_error")
        return f"(standard error {error:.2g})" if math.isnan(low) else f"[{low:.4g}, {high:.4g}]"

    def _why(self) -> str:
        cut = f", {self.unfinished} of them unfinished" if self.unfinished else ""
        return f"sampled from {len(self.returns)} episodes{cut}, since {printable(self.reason)}"


def sampled_score(
    episodes: list[Episode],
    objective: Objective,
    is_endless: bool,
    reason: str,
    ranges: tuple[Range, Range],
    largest_value: float,
) -> SampledScore:
    """`ranges` bound an episode's return and its discounted return. `largest_value` bounds |V| in any state."""
    returns, discounted = (np.array([getattr(each, name) for each in episodes]) for name in ("total", "discounted"))
    unfinished = sum(not each.has_ended for each in episodes) if is_endless else 0
    tail = objective.tail_weight * largest_value if largest_value < math.inf else 0.0
    for name, samples, (low, high), slack in (
        ("return", returns, ranges[0], 0),
        ("value", discounted, ranges[1], tail),
    ):
        is_outside = abs(samples - samples.clip(low, high)) > slack + 1e-6 * abs(samples)
        if is_outside.any() and not (name == "return" and unfinished):
            raise ValueError(
                f"an episode's {name} was {samples[is_outside][0]:g}, outside the {name}_range {low:g} to {high:g}"
            )
    replaced = float(np.mean([each.replaced_actions for each in episodes]))
    return SampledScore(objective, returns, discounted, unfinished, replaced, reason, *ranges, tail)


def check_range(name: str, given: Any) -> Range | None:
    if given is None:
        return None
    try:
        low, high = map(float, given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high:
        raise ValueError(f"{name} must be two numbers, the least and the most, not {given!r}")
    return Range(low, high)
