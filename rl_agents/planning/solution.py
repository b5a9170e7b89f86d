"""What planning returns."""

import textwrap
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rl_agents.planning.ties import explain_ties
from rl_envs.model import MDP, Grid
from rl_envs.model.grid import ARROWS
from rl_envs.rendering import markup
from rl_envs.rendering.text import grid_text, printable

SHOWN_SIDE, SHOWN_STATES, NOTEBOOK_STATES = 30, 120, 20
LETTERS = {"S": "a start", "G": "a goal", "H": "a hole"}


@dataclass(eq=False, repr=False)
class Values:
    """A policy's values, as `policy_values` returns them.

    Under the average criterion `v` holds the gains, and `q` is r - gain + the next state's `bias`; it is infinite for
    an action that changes the gain. With a horizon, `v` and `q` are those of time 0.

    Args:
        mdp: The model, with S states and A actions.
        objective: What is summed, such as `Discounted(0.99)`.
        v: (S,) values, one for each state.
        q: (S, A) values of taking an action first; -inf where it is unavailable.
        error_bound: The most by which any state's value can be off.
        method: The name of the method that found them.
        residuals: For each sweep, the largest change of a value, or the Bellman residual.
        iterates: V at first and after each sweep, a row each, if `keep_iterates` asked for it.
        sweeps: The number of sweeps, if it was told to stop after so many, converged or not.
        bias: Under the average criterion, (S,) totals of reward above the gain, from each state on.
    """

    mdp: MDP
    objective: Any
    v: np.ndarray
    q: np.ndarray
    error_bound: float
    method: str
    residuals: np.ndarray
    iterates: np.ndarray | None
    sweeps: int | None
    bias: np.ndarray | None = field(default=None, kw_only=True)

    @property
    def gamma(self) -> float:
        return self.objective.gamma

    @property
    def horizon(self) -> int | None:
        return self.objective.horizon

    @property
    def value(self) -> float:
        """The value of the start distribution."""
        starts = self.mdp.start > 0
        return float(self.mdp.start[starts] @ self.v[starts])

    @property
    def gains(self) -> np.ndarray:
        """Each state's reward per step in the long run."""
        if self.bias is None:
            raise AttributeError(f'these values are for {self.objective}; for a gain, pass criterion="average"')
        return self.v

    @property
    def gain(self) -> float:
        """The gain of the start distribution."""
        return float(self.mdp.start @ self.gains)

    @property
    def shown(self) -> np.ndarray:
        """What tables and plots show. Gains are mostly all the same, so then it is the bias."""
        return self.v if self.bias is None else self.bias

    @property
    def symbol(self) -> str:
        """The label of `shown` in tables and plots."""
        return "bias" if self.bias is not None else "V" if self.sweeps is None else f"V after {self.sweeps:,} sweeps"

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.objective.measure}={self.value:.10g}, {self.objective.arguments}, "
            f"error_bound={self.error_bound:.2g}, method={self.method!r})"
        )

    def _repr_html_(self) -> str:
        meaning = f"The expected {self.objective.meaning}{self._extra_reward()}."
        figures = [
            (self.objective.measure, self.value, meaning),
            ("error_bound", f"{self.error_bound:.2g}", "The most by which any state's value can be off."),
        ]
        after = "" if self.sweeps is None else f", after {self.sweeps:,} sweeps"
        title = f"{type(self).__name__} at {self.objective}{after}"
        return markup.card(title, markup.table(figures), self._states_html(), markup.note(self._remark()))

    def table(self) -> str:
        """The values as text: on the grid if the model has a small one, else the first states in a list."""
        remark = self._remark()
        return self._states_text() + (f"\n{textwrap.fill(remark, 100)}\n" if remark else "")

    @property
    def small_grid(self) -> Grid | None:
        """The model's grid, if it has one that is small enough to show as a table."""
        grid = self.mdp.grid
        return grid if grid is not None and max(grid.shape) <= SHOWN_SIDE else None

    def _states_html(self) -> str:
        """Each state's value and choices."""
        grid, when = self.small_grid, " at time 0" * bool(self.horizon)
        states = range(grid.size if grid else min(self.mdp.n_states, NOTEBOOK_STATES))
        choices = [self._choices(state) for state in states]
        if grid:
            legend = f"Each cell shows its {self.symbol}{when}{' and its best actions' * any(choices)}."
            legend += "".join(f" {key} is {name}." for key, name in LETTERS.items() if key in "".join(grid.rows))
            return markup.grid_table(grid, self.shown[: grid.size], choices) + markup.note(legend)
        header = ["state", self.symbol + when] + ["best actions"] * any(choices)
        rows = [(self.mdp.name_of(state), self.shown[state], choices[state])[: len(header)] for state in states]
        rest = self.mdp.n_states - len(states)
        return markup.table(rows, header) + markup.note(f"and {rest:,} more states" if rest else "")

    def _states_text(self) -> str:
        if grid := self.small_grid:
            letters = "".join(grid.rows)
            cells = [
                letter if letter in "GH#" else f"{self.shown[state]:.4g} {self._choices(state)}".strip()
                for state, letter in enumerate(letters)
            ]
            return grid_text(grid, cells)
        shown = range(min(self.mdp.n_states, SHOWN_STATES))
        names = [printable(self.mdp.name_of(state)) for state in shown]
        width = max(map(len, names))
        columns = {"": self.v} if self.bias is None else {"gain ": self.v, "bias ": self.bias}
        figures = ["  ".join(f"{name}{each[state]:<14.8g}" for name, each in columns.items()) for state in shown]
        lines = [f"{names[state]:{width}}  {figures[state]}  {self._choices(state)}".rstrip() for state in shown]
        if self.mdp.n_states > SHOWN_STATES:
            lines.append(f"and {self.mdp.n_states - SHOWN_STATES:,} more states")
        return "\n".join(lines) + "\n"

    def _choices(self, state: int) -> str:
        return ""

    def _remark(self) -> str:
        return ""

    def _extra_reward(self) -> str:
        return ""


@dataclass(eq=False, repr=False)
class Solution(Values):
    """What `solve` returns: the optimal values, and a policy whose own values are within `error_bound` of them.

    Args:
        mdp: The model, with S states and A actions.
        objective: What is summed, such as `Discounted(0.99)`.
        v: (S,) values, one for each state.
        q: (S, A) values of taking an action first; -inf where it is unavailable.
        error_bound: The most by which any state's value can be off.
        method: The name of the method that found them.
        residuals: For each sweep, the largest change of a value, or the Bellman residual.
        iterates: V at first and after each sweep, a row each, if `keep_iterates` asked for it.
        sweeps: The number of sweeps, if it was told to stop after so many, converged or not.
        policy: (S,) actions; with a `temperature`, (S, A) probabilities; with a horizon, one of those for each time.
        optimal_actions: (S, A), true for every action that cannot be ruled out as optimal.
        temperature: The weight of the entropy that was added to the rewards, or 0.
        policies: Each policy of method="policy_iteration", from the first to the last.
        bias: Under the average criterion, (S,) totals of reward above the gain, from each state on.
    """

    policy: np.ndarray
    optimal_actions: np.ndarray
    temperature: float = 0.0
    policies: tuple[np.ndarray, ...] = ()

    @property
    def symbol(self) -> str:
        is_optimum = self.sweeps is None and self.bias is None
        return "soft V*" if self.temperature else "V*" if is_optimum else super().symbol

    @cached_property
    def shown_actions(self) -> np.ndarray:
        """The optimal actions. After a few sweeps hardly any can be ruled out, so then it is the greedy ones."""
        if self.sweeps is None:
            return self.optimal_actions
        return self.mdp.action_mask & np.isclose(self.q, self.q.max(axis=1, keepdims=True), rtol=1e-12, atol=0)

    def _choices(self, state: int) -> str:
        if self.mdp.absorbing[state]:
            return ""
        actions = np.flatnonzero(self.shown_actions[state]).tolist()
        if self.mdp.grid is not None:
            return "".join(ARROWS[self.mdp.directions[action]] for action in actions)
        return ", ".join(printable(self.mdp.action_names[action]) for action in actions)

    def _remark(self) -> str:
        is_plain_sum = self.gamma == 1 and self.bias is None and not self.temperature and self.sweeps is None
        return explain_ties(self.mdp, self.v, self.optimal_actions, self.error_bound) if is_plain_sum else ""

    def _extra_reward(self) -> str:
        return f", with {self.temperature:g} times each choice's entropy added" if self.temperature else ""
