"""Observations as the rows of a table."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rl_agents.core.features import Discretiser
from rl_agents.core.numbering import IS_CONTINUOUS, ByFirstVisit, Numbering, by_digits, has_box
from rl_agents.training.encoding.encoder import Encoder, encode_states
from rl_agents.training.encoding.growth import grow_state
from rl_agents.training.encoding.row_slots import ByCell, CellSlots, RowSlots
from rl_agents.training.envs.known_envs import CannotSimulate, known_mdp
from rl_agents.training.limits import MAX_TABLE_ENTRIES, NEVER, check_table_size
from rl_envs import MDP, TabularEnv
from rl_envs.env.layers import changes_nothing, wrappers
from rl_envs.model.observations import StateNumbers
from rl_envs.problems.cartpole import is_cartpole
from rl_envs.utils.spaces import as_batch, batch_size, shown

SPARE_ROWS = 512  # of a table that grows


class RowEncoder(Encoder):
    """Gives each observation a row, and owns the number of rows and the (rows, A) mask `available`.

    The agent owns its tables. When there are more rows, this has them grown. When it learns of masks, it calls
    `agent.apply_masks(rows, masks)`, just before `available` changes. The agent is None while it has no tables yet.
    """

    def __init__(self, agent: Any, discretiser: Discretiser | None, saved: dict[str, Any] | None) -> None:
        super().__init__(agent)
        self._discretiser = discretiser
        self._model_rows: tuple[Any, Any] = None, None  # a cache: a model's observations, and their rows
        model = self._model_at_hand(agent.env)
        self.numbering = self._new_numbering(agent.env, model, saved)
        if self.size == 0:
            rows = None if model is None else self.rows_of_model(model)
            self.numbering.size = 2 * SPARE_ROWS if rows is None else int(rows.max()) + 1
        check_table_size("the Q-table", self.size * self.n_actions)
        self.available, self._mask_is_known = np.ones((self.size, self.n_actions), bool), np.zeros(self.size, bool)
        self.has_masks = False
        if saved is not None:
            self._restore(saved)
        if model is not None:
            self.read_model(model, None)

    @property
    def size(self) -> int:
        return self.numbering.size

    def rows(self, observations: Any) -> np.ndarray:
        """For one observation or a batch."""
        return self.numbering.rows(as_batch(self.space, observations)[0])

    def rows_of_model(self, mdp: MDP) -> Any:
        """The row of each state, or None if an observation that is learnt from is outside the space."""
        if self._model_rows[0] is not mdp.observations:
            rows = None
            with contextlib.suppress(ValueError):
                rows = self._find_rows(mdp)
            self._model_rows = mdp.observations, rows
        return self._model_rows[1]

    def new_slots(self, count: int) -> RowSlots:
        return CellSlots(count, self._discretiser) if self._discretiser else RowSlots(np.zeros(count, np.int64))

    def slots_for_model(self, mdp: MDP) -> RowSlots:
        rows = self.rows_of_model(mdp)
        if rows is None or (self.available[rows] != mdp.action_mask)[mdp.reachable].any():
            raise CannotSimulate("the model's observations or masks do not fit the table")
        return RowSlots(rows)

    def put(self, slots: RowSlots, slot: int, observation: Any, mask: Any, agent: Any, is_last: bool = False) -> None:
        if self._discretiser is None:
            try:
                slots.rows[slot] = self.numbering.row(observation)
            except ValueError:
                slots.rows[slot] = 0  # as in `rows_of_model`, if the episode terminates here
                raise
        else:
            slots.put(slot, observation)
        if mask is None:
            if self.has_masks and not is_last:
                self._unmask(slots.encode(slot), agent)
            return
        row, mask = slots.encode(slot), np.asarray(mask, bool)
        if is_last and self._mask_is_known[row]:  # nobody acts on this mask, and a twin's allows every action
            return
        if mask.tobytes() != self.available[row].tobytes():
            if self._mask_is_known[row] or not mask.any():
                raise ValueError(f"the {shown(observation)} has the mask {mask}, which is empty or differs from before")
            self._set_masks(row, mask, agent)
        self._mask_is_known[row] = True

    def read_env(self, env: Any, agent: Any) -> None:
        if (model := self._model_at_hand(env)) is not None:
            self.read_model(model, agent)

    def mark_masks_unconfirmed(self) -> None:
        self._mask_is_known[:] = False

    def read_model(self, mdp: MDP, agent: Any) -> None:
        if (rows := self.rows_of_model(mdp)) is None:
            return
        self.grow(rows.max() + 1, agent)
        if mdp.has_masks or self.has_masks:
            states = mdp.reachable | isinstance(mdp.observations, StateNumbers)
            masks = self.available.copy()
            masks[rows[states]] = mdp.action_mask[states]
            if (masks[rows[states]] == mdp.action_mask[states]).all():  # else states that look alike differ
                self._set_masks(rows[states], mdp.action_mask[states], agent)

    def make_room(self, n_envs: int, agent: Any) -> int:
        if not isinstance(self.numbering, ByFirstVisit):
            return NEVER
        used = self.numbering.used
        self.grow(1 << (used + max(SPARE_ROWS, 4 * n_envs)).bit_length(), agent)
        return (self.size - used - 1) // (2 * n_envs)  # a round meets at most two new observations in each env

    def grow(self, size: int, agent: Any) -> None:
        if (added := int(size) - self.size) <= 0:
            return
        check_table_size("the Q-table", size * self.n_actions)
        self.numbering.size += added
        self.available = np.vstack([self.available, np.ones((added, self.n_actions), bool)])
        self._mask_is_known = np.append(self._mask_is_known, np.zeros(added, bool))
        if agent is not None:
            grow_state(agent, seed=self.size)

    def masks(self, batch: Any) -> np.ndarray:
        if self.has_masks:
            return self.available[self.numbering.rows(batch)]
        return np.ones((batch_size(batch), self.n_actions), bool)

    def states(self, batch: Any, masks: np.ndarray | None = None) -> list[int]:
        return self.numbering.rows(batch).tolist()

    def to_data(self) -> dict[str, Any]:
        data = {"available": self.available, "mask_is_known": self._mask_is_known}
        if isinstance(self.numbering, ByFirstVisit):
            data["digests"] = np.array(list(self.numbering.row_by_digest), "V16")
        return data

    def _find_rows(self, mdp: MDP) -> np.ndarray:
        row_of: Callable[[Any], int] = self.numbering.row
        if isinstance(self.numbering, ByFirstVisit):
            row_of = partial(self.numbering.row, is_finite=True)
        else:
            with contextlib.suppress(ValueError):  # else some episodes end outside the space
                return self.numbering.rows(mdp.observations(np.arange(mdp.n_states)))
        rows = np.zeros(mdp.n_states, np.int64)
        encode_states(mdp, lambda state, observation: rows.put(state, row_of(observation)))
        return rows

    def _restore(self, saved: dict[str, Any]) -> None:
        if (shape := saved["available"].shape) != self.available.shape:
            raise ValueError(f"the saved q has shape {shape}, but these settings need {self.available.shape}")
        self.available, self._mask_is_known = saved["available"], saved["mask_is_known"]
        self.has_masks = not self.available.all()

    def _set_masks(self, rows: Any, masks: np.ndarray, agent: Any) -> None:
        if agent is not None:
            agent.apply_masks(rows, masks)
        self.available[rows], self._mask_is_known[rows] = masks, True
        self.has_masks |= not masks.all()

    def _unmask(self, row: int, agent: Any) -> None:
        if not (self._mask_is_known[row] or self.available[row].all()):
            self._set_masks(row, np.ones(self.n_actions, bool), agent)
            self._mask_is_known[row] = False  # some envs give a mask after a step, and none after a reset

    def _model_at_hand(self, env: Any) -> MDP | None:
        """Only if it tells more than the space does. Gymnasium's tables have no masks, and take time to read."""
        base = getattr(env, "unwrapped", None)
        first = getattr(base, "envs", [getattr(base, "single", base)])[0]
        tells_more = isinstance(getattr(first, "unwrapped", None), TabularEnv) or has_box(self.space)
        return known_mdp(env) if tells_more else None

    def _new_numbering(self, env: Any, model: MDP | None, saved: dict[str, Any] | None) -> Numbering:
        space, base = self.space, getattr(env, "unwrapped", None)
        if saved is not None and "digests" in saved:
            return ByFirstVisit(space, len(saved["available"]), saved["digests"].tolist())
        if self._discretiser:
            return ByCell(space, self._discretiser)
        if has_box(space) and model:
            return ByFirstVisit(space)
        # Any other env shows that it is continuous after some steps.
        is_continuous = is_cartpole(base) or (type(base).__module__.startswith("gymnasium.envs") and has_box(space))
        if is_continuous and all(map(changes_nothing, wrappers(env))):
            raise ValueError(IS_CONTINUOUS)
        return by_digits(space, MAX_TABLE_ENTRIES // self.n_actions) or ByFirstVisit(space)
