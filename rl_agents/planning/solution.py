"""What planning returns."""

import html
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl_envs.model import MDP
from rl_envs.model.grid import ARROWS
from rl_envs.rendering.text import grid_text, printable

SHOWN_SIDE, SHOWN_STATES = 30, 120


@dataclass(frozen=True, eq=False, repr=False)
class Values:
    """State values `v`, within `error_bound` of the true ones, and the action values `q` that follow from them.

    `residuals` has the sup-norm change or Bellman residual of each sweep; `iterates` has each V, if asked for.
    """

    mdp: MDP
    gamma: float
    method: str
    v: np.ndarray
    q: np.ndarray
    error_bound: float
    residuals: np.ndarray
    iterates: np.ndarray | None
    sweeps: int | None  # if it was stopped after this many, converged or not

    @property
    def symbol(self) -> str:
        """What to call `v`."""
        return "V" if self.sweeps is None else f"V after {self.sweeps:,} sweeps"

    @property
    def value(self) -> float:
        """The value of the start distribution."""
        starts = self.mdp.start > 0
        return float(self.mdp.start[starts] @ self.v[starts])

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(value={self.value:.10g}, gamma={self.gamma}, "
            f"error_bound={self.error_bound:.2g}, method={self.method!r})"
        )

    def _repr_html_(self) -> str:
        title, table = html.escape(repr(self)), html.escape(self.table())
        return f"<p><b>{title}</b></p><pre style='font-family: monospace'>{table}</pre>"

    def table(self) -> str:
        """The values as text: on the grid if the model has a small one, else the first states in a list."""
        grid = self.mdp.grid
        if grid is not None and max(grid.shape) <= SHOWN_SIDE:
            letters = "".join(grid.rows)
            cells = [
                letter if letter in "GH#" else f"{self.v[state]:.4g} {self._choices(state)}".strip()
                for state, letter in enumerate(letters)
            ]
            return grid_text(grid, cells)
        shown = range(min(self.mdp.n_states, SHOWN_STATES))
        names = [printable(self.mdp.name_of(state)) for state in shown]
        width = max(map(len, names))
        lines = [f"{names[state]:{width}}  {self.v[state]:<14.8g}  {self._choices(state)}".rstrip() for state in shown]
        if self.mdp.n_states > SHOWN_STATES:
            lines.append(f"and {self.mdp.n_states - SHOWN_STATES:,} more states")
        return "\n".join(lines) + "\n"

    def _choices(self, state: int) -> str:
        return ""


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Values):
    """The optimal values, and a policy whose own values are within `error_bound` of them.

    `optimal_actions` (S, A) marks every action that cannot be ruled out as optimal. With a `horizon`, `policy` has a
    row for each time step, and the other fields are those of time 0.
    """

    policy: np.ndarray
    optimal_actions: np.ndarray
    horizon: int | None = None

    @property
    def symbol(self) -> str:
        return "V*" if self.sweeps is None else super().symbol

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
