"""Painters for states that lie on no grid or map: they go along their numbers."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from rl_agents.plots.cell_text import CellText
from rl_agents.plots.cells import action_formatter, shows_numbers, write_numbers
from rl_agents.plots.colours import face_colours
from rl_agents.plots.style import PALETTE, plain
from rl_envs import MDP

MAX_NAMED_ACTIONS = 12


class ValueDots:
    """A dot for each state. Its height takes the place of a colour, so the colour scale sets the axis."""

    def __init__(self, ax: Axes, mdp: MDP, colours: ScalarMappable, label: str) -> None:
        self._mdp = mdp
        (self._dots,) = ax.plot(np.full(mdp.n_states, np.nan), ".", color=PALETTE[0])
        ax.set(ylabel=label, yscale="log" if isinstance(colours.norm, LogNorm) else "linear")
        ax.update_datalim([(0, colours.norm.vmin), (mdp.n_states - 1, colours.norm.vmax)])  # type: ignore[arg-type]
        ax.autoscale_view()
        _label_states(ax)

    def show(self, values: np.ndarray, arrows: np.ndarray | None = None) -> None:
        self._dots.set_ydata(np.where(self._mdp.absorbing, np.nan, values))


class ActionDots:
    """A dot for each action that a state takes, as large as its probability."""

    def __init__(self, ax: Axes, mdp: MDP) -> None:
        self._mdp, self._dots = mdp, ax.scatter([], [], color=PALETTE[0], linewidths=0)
        margin = max(0.5, 0.03 * mdp.n_states)
        ax.set(xlim=(-margin, mdp.n_states - 1 + margin), ylim=(-0.5, mdp.n_actions - 0.5))
        _label_states(ax)
        _label_actions(ax, mdp)

    def show(self, weights: np.ndarray) -> None:
        states, actions = np.nonzero(weights * ~self._mdp.absorbing[:, None])
        self._dots.set_offsets(np.stack([states, actions], axis=1))
        self._dots.set_sizes(np.clip(1_000 / self._mdp.n_states, 1, 40) * weights[states, actions])


class ActionTable:
    """A colour and a number for each state and action."""

    def __init__(self, ax: Axes, mdp: MDP, colours: ScalarMappable, numbers: bool | None) -> None:
        self._colours, self._is_final = colours, mdp.absorbing
        self._image = ax.imshow(np.ones((mdp.n_actions, mdp.n_states, 4)), aspect="auto", origin="lower")
        self._image.set_interpolation("nearest")
        shape = mdp.n_actions, mdp.n_states
        cells = np.ndindex(shape) if shows_numbers(numbers, shape, mdp.action_mask.size) else ()
        self._texts = [CellText(ax, state, action, (0.88, 0.45), letters=5) for action, state in cells]
        _label_states(ax)
        _label_actions(ax, mdp)

    def show(self, table: np.ndarray) -> None:
        shown = np.where(self._is_final, np.nan, table.T)
        faces = face_colours(self._colours, shown)
        self._image.set_data((255 * faces).round().astype(np.uint8))
        write_numbers(self._texts, np.where(np.isneginf(shown), np.nan, shown).ravel(), faces.reshape(-1, 4))


def _label_states(ax: Axes) -> None:
    ax.set_xlabel("state")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _label_actions(ax: Axes, mdp: MDP) -> None:
    ax.set_ylabel("action")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(action_formatter(mdp))
    if mdp.action_labels and mdp.n_actions <= MAX_NAMED_ACTIONS:
        ax.set_yticks(range(mdp.n_actions), [plain(label, 16) for label in mdp.action_labels])
