"""The `MDP` class."""

import ast
import hashlib
import html
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy  # which loads its parts on first use
from gymnasium import spaces

from rl_envs.model import arrays, explore, frames, tables
from rl_envs.model.actions import Actions, unseeded_copy
from rl_envs.model.checks import MAX_REWARD, ModelError, check_size, normalised, row_of, start_distribution
from rl_envs.model.columns import COLUMNS, Outcome
from rl_envs.model.grid import DIRECTIONS, Grid
from rl_envs.model.observations import (
    ListedObservations,
    Observations,
    StateNumbers,
    observations_from_data,
    observations_to_data,
)
from rl_envs.model.table_view import table_view
from rl_envs.utils.archive import read_archive, write_archive
from rl_envs.utils.files import PathLike
from rl_envs.utils.signatures import show_keywords
from rl_envs.utils.spaces import space_from_data, space_to_data

ARRAYS = ("offsets", *COLUMNS, "start", "action_mask")  # what the digest covers
ARGUMENTS = (*ARRAYS, "grid", "state_labels", "action_labels", "coordinate_names", "observations", "truncated")


class MDP:
    """A finite Markov decision process, p(s', r | s, a). It is checked when built and never changes.

    The outcomes of (state, action) are entries `offsets[row]` to `offsets[row + 1]` of `probabilities`,
    `next_states`, `rewards` and `terminated`, where `row = state * n_actions + action`. The row of an unavailable
    action is a copy of the state's first available one, since that is how it is carried out.

    `observations[state]` is what an agent sees, and `actions[a]` is what an env calls action a. Of the outcomes that
    end an episode, `truncated` marks those that an env reports as cut off; it is None if there are none.

    Build one with `from_table`, `from_arrays`, `from_function` or `from_frame`, or find it with `get_mdp`.

    Args:
        offsets: (S * A + 1,) rising positions, at which each row's outcomes begin. S counts the states, A the actions.
        probabilities: Each outcome's probability. Those of one row sum to 1.
        next_states: The number of the state that each outcome leads to.
        rewards: What each outcome pays.
        terminated: For each outcome, whether it ends the episode.
        start: Where episodes start: a state's number, a {state: probability} dict, or (S,) probabilities.
        action_mask: (S, A), true where an action is available.
        grid: Where the states lie on a map, for tables and pictures.
        state_labels: A name for each state, such as a tuple, for tables and messages.
        action_labels: A name for each action, such as "left".
        coordinate_names: If each state's label or observation is two or three coordinates, what pictures call them.
        observations: What an agent sees in each state. By default the state's number.
        first_action: The number that an env gives to action 0, as in `Discrete(n, start=1)`.
        action_space: The env's space, in place of `first_action`: `Discrete`, `MultiDiscrete`, `MultiBinary`, or a
            `Tuple` or `Dict` of those. Its actions are numbered as by `itertools.product`.
        truncated: For each outcome that ends the episode, whether an env reports it as cut off instead.
    """

    def __init__(
        self,
        offsets: Any,
        probabilities: Any,
        next_states: Any,
        rewards: Any,
        terminated: Any,
        start: Any,
        action_mask: Any,
        *,
        grid: Grid | None = None,
        state_labels: Sequence[Hashable] | None = None,
        action_labels: Sequence[Hashable] | None = None,
        coordinate_names: Sequence[str] | None = None,
        observations: Observations | None = None,
        first_action: int = 0,
        action_space: Any = None,
        truncated: Any = None,
    ) -> None:
        self.action_mask = _frozen(action_mask, bool)
        if self.action_mask.ndim != 2 or not self.action_mask.size:
            raise ModelError("a model needs at least one state and one action")
        self.n_states: int = self.action_mask.shape[0]
        self.n_actions: int = self.action_mask.shape[1]
        self.has_masks = not self.action_mask.all()
        self.grid = grid
        self.state_labels = None if state_labels is None else tuple(state_labels)
        self.action_labels = None if action_labels is None else tuple(action_labels)
        self.coordinate_names = None if coordinate_names is None else _checked_names(coordinate_names)
        check_size(self.n_states, len(probabilities))
        self.observations = StateNumbers(self.n_states) if observations is None else observations
        self.actions = self._numbered_actions(int(first_action), action_space)
        self.first_action: int = 0 if self.actions.is_composite else self.actions[0]
        if len(self.observations) != self.n_states:
            raise ModelError(f"there are {self.n_states} states, but observations of {len(self.observations)}")

        offsets = np.asarray(offsets, dtype=np.int64)
        columns = [np.asarray(column) for column in (probabilities, next_states, rewards, terminated)]
        columns += [np.asarray(truncated)] if np.any(truncated) else []
        self._check_layout(offsets, columns)
        if self.has_masks:
            offsets, taken = arrays.take_rows(offsets, self._acting_rows())
            columns = [column[taken] for column in columns]
        self.offsets = _frozen(offsets, np.int64)
        self._check_outcomes(columns[1], columns[2])
        self.probabilities = _frozen(normalised(_frozen(columns[0], float), self.offsets, self._place), float)
        self.next_states = _frozen(columns[1], np.int32)
        self.rewards = _frozen(columns[2], float)
        self.terminated = _frozen(columns[3], bool)
        self.truncated = _frozen(np.logical_and(*columns[3:]), bool) if columns[4:] else None
        self.start = _frozen(start_distribution(start, self.n_states), float)

    @classmethod
    def from_table(cls, table: Any, start: Any = 0) -> "MDP":
        """From a table like the `P` of Gymnasium's FrozenLake.

        Args:
            table: Lists or dicts, with `table[s][a] = [(probability, next_state, reward, terminated), ...]`. A missing
                or empty entry is an unavailable action.
            start: Where episodes start: a state's number, a {state: probability} dict, or (S,) probabilities.
        """
        return cls(**tables.read_table(table), start=start)

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        start: Any = 0,
        *,
        action_mask: Any = None,
        layout: str | None = None,
        s_indices: Any = None,
        a_indices: Any = None,
    ) -> "MDP":
        """From p(s' | s, a). An episode ends on entering a state that only leads to itself and pays nothing.

        Args:
            transitions: Dense or sparse, of shape (S, A, S), (A, S, S) or (S * A, S), or one sparse matrix per action.
            rewards: (S,), (S, A) or shaped like `transitions`. In (S, A), -inf marks an unavailable action.
            start: A state, a {state: probability} dict or (S,) probabilities.
            action_mask: (S, A), true where an action is available.
            layout: "state-first" or "action-first". It is needed where S equals A. Rows of (S * A, S) are state first
                unless this says otherwise.
            s_indices: (L,) states, if `transitions` is (L, S) and `rewards` (L,), with a row for each available pair of
                a state and an action.
            a_indices: (L,) actions of those same rows.
        """
        if s_indices is None and a_indices is None:
            return cls(**arrays.read_arrays(transitions, rewards, action_mask, layout), start=start)
        if action_mask is not None or layout is not None:
            raise ModelError("s_indices and a_indices list the available actions; leave out action_mask and layout")
        return cls(**arrays.read_pairs(transitions, rewards, s_indices, a_indices), start=start)

    @classmethod
    def from_frame(cls, frame: Any, start: Any = None) -> "MDP":
        """From a row per outcome, with the columns state, action, next_state, probability, reward[, terminated].

        Args:
            frame: A DataFrame, or the path of a CSV file.
            start: A state or a {state: probability} dict. By default state 0 if there is one, or else the first row's.
        """
        with frames.opened(frame) as (table, place):
            return cls(**frames.read_frame(table, place, start))

    @classmethod
    def from_function(
        cls,
        outcomes: Callable[[Any, Any], Iterable[tuple[Any, ...]]],
        start: Any,
        actions: int | Sequence[Hashable] | Callable[[Any], Iterable[Hashable]],
        *,
        max_states: int = 1_000_000,
        observe: Callable[[Any], Any] | None = None,
        observation_space: Any = None,
    ) -> "MDP":
        """From a function that lists what can happen. `state_labels` and `action_labels` record the numbering.

        Args:
            outcomes: `outcomes(state, action)` gives `[(probability, next_state, reward, terminated), ...]`. A state is
                anything hashable, such as a tuple. All that can be reached are explored.
            start: The first state, or a {state: probability} dict.
            actions: How many there are, a list of their labels, or a function that gives a state's available labels.
            max_states: Finding more states than this is an error.
            observe: `observe(state)` gives what an agent sees there. By default it sees the state's number.
            observation_space: The Gymnasium space of what `observe` gives.
        """
        return cls(**explore.explore(outcomes, start, actions, max_states, observe, observation_space))

    def outcomes(self, state: int, action: int) -> list[Outcome]:
        """What can follow an action, as [(probability, next_state, reward, terminated), ...].

        Args:
            state: A state's number, from 0 to S - 1.
            action: An action's number, from 0 to A - 1.
        """
        if not (0 <= state < self.n_states and 0 <= action < self.n_actions):
            raise ValueError(
                f"state {state}, action {action} is out of range: "
                f"the states are 0 to {self.n_states - 1}, the actions 0 to {self.n_actions - 1}"
            )
        row = int(state) * self.n_actions + int(action)
        part = slice(self.offsets[row], self.offsets[row + 1])
        return list(zip(*[getattr(self, name)[part].tolist() for name in COLUMNS], strict=True))

    @property
    def P(self) -> Mapping[int, Mapping[int, list[Outcome]]]:
        """The model as Gymnasium's table."""
        return table_view(self.n_states, self.n_actions, self.outcomes)

    @cached_property
    def transition_matrix(self) -> "scipy.sparse.csr_array":
        """p(s' | s, a), sparse, of shape (S * A, S)."""
        return self._matrix(self.probabilities)

    @cached_property
    def continuation_matrix(self) -> "scipy.sparse.csr_array":
        """`transition_matrix` without the outcomes that end the episode: the one that Bellman equations use."""
        return self._matrix(np.where(self.terminated, 0.0, self.probabilities))

    @cached_property
    def expected_rewards(self) -> np.ndarray:
        """r(s, a), of shape (S, A)."""
        totals = np.add.reduceat(self.probabilities * self.rewards, self.offsets[:-1])
        return _frozen(totals.reshape(self.action_mask.shape), float)

    @cached_property
    def transition_rewards(self) -> "scipy.sparse.csr_array":
        """r(s, a, s'), the mean reward given the next state, shaped like `transition_matrix`."""
        weighted = self._matrix(self.probabilities * self.rewards)
        return scipy.sparse.csr_array(weighted.multiply(self.transition_matrix.power(-1)))

    @cached_property
    def absorbing(self) -> np.ndarray:
        """For each state, whether it only leads to itself and pays nothing."""
        state_offsets = self.offsets[:: self.n_actions]
        return _frozen(arrays.absorbing_states(state_offsets, self.probabilities, self.next_states, self.rewards), bool)

    @cached_property
    def reachable(self) -> np.ndarray:
        """For each state, whether some policy can come to act in it."""
        return _frozen(self.reached_by(self.action_mask), bool)

    def reached_by(self, policy: np.ndarray) -> np.ndarray:
        """For each state, whether a policy can come to act in it.

        Args:
            policy: (S, A) weights or probabilities, above 0 for the actions that it may take.
        """
        rows = np.flatnonzero(policy)
        moves = self.continuation_matrix[rows].tocoo()
        owners = (rows // self.n_actions).astype(np.int32)[moves.row]
        links = scipy.sparse.csr_array((moves.data, (owners, moves.col)), shape=(self.n_states,) * 2)
        return np.isfinite(
            scipy.sparse.csgraph.dijkstra(links, indices=np.flatnonzero(self.start), unweighted=True, min_only=True)
        )

    @cached_property
    def look_alikes(self) -> np.ndarray:
        """For each state, whether an agent can come to act in it, and in another that looks the same."""
        if isinstance(self.observations, StateNumbers):
            return _frozen(np.zeros(self.n_states), bool)
        observation_ids = self.observations.observation_ids
        return _frozen(self.reachable & (np.bincount(observation_ids, self.reachable)[observation_ids] > 1), bool)

    @cached_property
    def digest(self) -> str:
        """A hash that two models share exactly when their outcomes, start and masks are the same."""
        hashed = hashlib.sha256(repr(self.action_mask.shape).encode())
        for name in ARRAYS:
            hashed.update(getattr(self, name).data)
        return hashed.hexdigest()

    def carried_out(self, actions: np.ndarray) -> np.ndarray:
        """One action per state, with each unavailable one replaced as the environment would.

        Args:
            actions: (S,) numbers of the chosen actions, counted from 0.
        """
        available = self.action_mask[np.arange(self.n_states), actions]
        return np.where(available, actions, self.action_mask.argmax(axis=1))

    @property
    def directions(self) -> list[int]:
        """On a grid, the direction in which each action points."""
        labels = self.action_labels or ()
        return [DIRECTIONS.index(str(label)) for label in labels] if set(labels) == set(DIRECTIONS) else [0, 1, 2, 3]

    def name_of(self, state: int) -> str:
        """A state as messages show it: its number, and its label, its cell or a short observation.

        Args:
            state: A state's number, from 0 to S - 1.
        """
        if self.state_labels is not None and (label := repr(self.state_labels[state])) != str(state):
            return f"state {state} {label if label.startswith('(') else f'({label})'}"
        if self.grid is not None and state < self.grid.size:
            return f"state {state} {divmod(int(state), self.grid.shape[1])}"
        if seen := self.observations.short_text(state):
            return f"state {state} (seen as {seen})"
        return f"state {state}"

    @cached_property
    def action_names(self) -> Sequence[Hashable]:
        """What to call each action: its label, or else the env's own action, as text if it is composite."""
        name = self.actions.text if self.actions.is_composite else self.actions.__getitem__
        return self.action_labels or tuple(map(name, range(self.n_actions)))

    def name_of_action(self, action: int) -> str:
        """An action as messages show it: the env's own, and its label.

        Args:
            action: An action's number, from 0 to A - 1.
        """
        own, label = self.actions.text(action), str(self.action_names[action])
        return own if label == own else f"{own} ({label})"

    def replace(self, **changes: Any) -> "MDP":
        """A checked copy with some constructor arguments changed, such as `start=3` or `rewards=2 * mdp.rewards`."""
        if "first_action" in changes or "action_space" in changes:  # either stands in place of the other
            changes = {"first_action": 0, "action_space": None} | changes
        return MDP(**{**self._arguments(), **changes})

    def seen_as(self, observations: Observations) -> "MDP":
        """The same problem under other observations. Unlike `replace`, this takes no time.

        Args:
            observations: What the agent sees in each state, such as another model's `observations`.
        """
        if observations is self.observations:
            return self
        other = object.__new__(MDP)
        vars(other).update(vars(self), observations=observations)
        vars(other).pop("look_alikes", None)
        return other

    def to_arrays(self, *, dense: bool = False) -> tuple[Any, np.ndarray, np.ndarray]:
        """(transitions, r(s, a), start) with the same values, for tools that know no `terminated` flag.

        Transitions are sparse (S * A, S), or dense (S, A, S). If an episode can end in a state that is not
        absorbing, as in Taxi, those endings lead to one extra state.

        Args:
            dense: Give the transitions as a NumPy array instead of a SciPy sparse one.
        """
        transitions, rewards, start = self.transition_matrix.copy(), self.expected_rewards.copy(), self.start.copy()
        stray = self.terminated & ~self.absorbing[self.next_states]
        if stray.any():
            ending = np.add.reduceat(self.probabilities * stray, self.offsets[:-1])[:, None]
            blocks = [[self._matrix(self.probabilities * ~stray), ending], [None, np.ones((self.n_actions, 1))]]
            transitions = scipy.sparse.block_array(blocks, format="csr")
            rewards, start = np.pad(rewards, ((0, 1), (0, 0))), np.append(start, 0.0)
        if dense:
            check_size(len(start), rewards.size * len(start))
            transitions = transitions.toarray().reshape(*rewards.shape, -1)
        return transitions, rewards, start

    def save(self, path: PathLike) -> None:
        """Write the model. Labels that are not Python literals are stored as their `repr`.

        Args:
            path: The file to write. No suffix is added.
        """
        labels = {name: getattr(self, name) for name in ("state_labels", "action_labels")}
        header: dict[str, Any] = {name: each and list(map(_literal_text, each)) for name, each in labels.items()}
        header["grid"] = self.grid and self.grid.to_json()
        naming = self._action_arguments()
        header["first_action"] = naming.get("first_action", 0)
        if "action_space" in naming:
            header["action_space"] = space_to_data(self.actions.space)
        header["coordinate_names"] = self.coordinate_names
        header["observations"], stored = observations_to_data(self.observations)
        stored |= {} if self.truncated is None else {"truncated": self.truncated}
        write_archive(path, "model", header, stored | {name: getattr(self, name) for name in ARRAYS})

    @classmethod
    def load(cls, path: PathLike) -> "MDP":
        """Read a saved model. No code in the file is run.

        Args:
            path: A file that `MDP.save` has written.
        """
        header, stored = read_archive(path, "model")
        try:
            labels = {name: header[name] and map(_literal, header[name]) for name in ("state_labels", "action_labels")}
            grid = header["grid"] and Grid.from_json(header["grid"])
            arguments: dict[str, Any] = {name: stored[name] for name in ARRAYS} | labels
            if header["version"] > 1:
                arguments["observations"] = observations_from_data(header["observations"], stored)
                arguments |= {"first_action": header["first_action"], "truncated": stored.get("truncated")}
            if "action_space" in header:
                arguments["action_space"] = space_from_data(header["action_space"])
            return cls(**arguments, grid=grid, coordinate_names=header.get("coordinate_names"))
        except (KeyError, ModelError) as error:
            raise ModelError(f"{path} is damaged: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(MDP, **self._arguments()), ()

    def __deepcopy__(self, memo: dict[int, Any]) -> "MDP":
        return self

    def __repr__(self) -> str:
        alike = self.look_alikes.sum() if isinstance(self.observations, ListedObservations) else 0
        remark = f"; {alike:,} states look like another" if alike else ""
        return f"MDP({self.n_states:,} states, {self.n_actions:,} actions, {len(self.rewards):,} outcomes{remark})"

    def _repr_html_(self) -> str:
        picture = self.grid is not None and self.grid.size <= 2_500
        rows = "\n".join(self.grid.rows) if self.grid and picture else ""
        return f"<p><b>{self!r}</b></p><pre style='font-family: monospace'>{html.escape(rows)}</pre>"

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ARGUMENTS} | self._action_arguments()

    def _action_arguments(self) -> dict[str, Any]:
        """`first_action` where that says it all, so that `replace` can change the number of actions."""
        is_plain = self.actions.space == spaces.Discrete(self.n_actions, start=self.first_action)
        return {"first_action": self.first_action} if is_plain else {"action_space": self.actions.space}

    def _numbered_actions(self, first_action: int, space: Any) -> Actions:
        if space is None:
            return Actions(spaces.Discrete(self.n_actions, start=first_action))
        if first_action:
            raise ModelError("give first_action or action_space, not both")
        if (count := len(Actions(space))) != self.n_actions:
            raise ModelError(f"there are {self.n_actions} actions, but {space} has {count}")
        actions = Actions(unseeded_copy(space))
        if self.has_masks and actions.is_composite:
            is_lost = actions.product(actions.joined_mask(self.action_mask)) != self.action_mask
            if is_lost.any():
                state, action = np.argwhere(is_lost)[0]
                raise ModelError(
                    f"{self.name_of(state)}: action {actions.text(action)} is unavailable though its components are "
                    f"available, which no mask for {space} can say; use action_labels in place of action_space"
                )
        return actions

    def _matrix(self, weights: np.ndarray) -> "scipy.sparse.csr_array":
        parts = (weights, self.next_states, self.offsets.astype(np.int32))
        matrix = scipy.sparse.csr_array(parts, shape=(self.action_mask.size, self.n_states), copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        for array in (matrix.data, matrix.indices, matrix.indptr):
            array.flags.writeable = False
        return matrix

    def _place(self, row: int) -> str:
        state, action = divmod(int(row), self.n_actions)
        if not self.action_mask[state, action]:
            action = int(self.action_mask[state].argmax())
        name = self.actions.text(action) if self.actions.is_composite else action
        return f"{self.name_of(state)}, action {repr(self.action_labels[action]) if self.action_labels else name}"

    def _acting_rows(self) -> np.ndarray:
        """For each row, the one that is carried out: itself, or that of the state's first available action."""
        first = self.action_mask.argmax(axis=1)[:, None]
        actions = np.where(self.action_mask, np.arange(self.n_actions), first)
        return (np.arange(self.n_states)[:, None] * self.n_actions + actions).ravel()

    def _check_layout(self, offsets: np.ndarray, columns: list[np.ndarray]) -> None:
        if offsets.shape != (self.action_mask.size + 1,) or offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
            raise ModelError(f"offsets must rise from 0 and have {self.action_mask.size + 1} entries")
        if any(column.shape != (offsets[-1],) for column in columns):
            raise ModelError(f"probabilities, next_states, rewards and terminated must each have {offsets[-1]} entries")
        if self.has_masks and not self.action_mask.any(axis=1).all():
            state = int(self.action_mask.any(axis=1).argmin())
            raise ModelError(f"{self.name_of(state)} has no available action; make a final state lead to itself")
        empty = np.flatnonzero((offsets[1:] == offsets[:-1]) & self.action_mask.ravel())
        if empty.size:
            raise ModelError(f"{self._place(empty[0])}: probabilities sum to 0, not 1")

    def _check_outcomes(self, next_states: np.ndarray, rewards: np.ndarray) -> None:
        is_whole = next_states.dtype.kind in "iu" or (next_states == np.round(next_states)).all()
        if not (is_whole and next_states.min() >= 0 and next_states.max() < self.n_states):
            at = np.argmin((next_states >= 0) & (next_states < self.n_states) & (next_states == np.round(next_states)))
            raise ModelError(
                f"{self._place(row_of(self.offsets, at))}: next state {next_states[at]:.10g} is out of range; "
                f"the states are 0 to {self.n_states - 1}"
            )
        if not (float(rewards.min()) >= -MAX_REWARD and float(rewards.max()) <= MAX_REWARD):
            at = np.argmin(np.abs(rewards.astype(float)) <= MAX_REWARD)
            place = self._place(row_of(self.offsets, at))
            raise ModelError(f"{place}: reward {rewards[at]} is not a finite number below {MAX_REWARD:g}")


show_keywords(MDP.replace, MDP, (*ARGUMENTS, "first_action", "action_space"), default=...)


def _checked_names(names: Any) -> tuple[str, ...]:
    is_list = isinstance(names, list | tuple) and len(names) in (2, 3)
    if not is_list or not all(isinstance(name, str) for name in names):
        raise ModelError(f"coordinate_names must be two or three strings, not {names!r}")
    return tuple(names)


def _frozen(values: Any, dtype: Any) -> np.ndarray:
    """A read-only array. It is copied unless no one else can write to it."""
    array = np.asarray(values)
    if array.dtype != dtype or array.flags.writeable or not (array.flags.owndata and array.flags.c_contiguous):
        array = np.array(array, dtype=dtype, order="C")
        array.flags.writeable = False
    return array


def _literal_text(label: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        return value.item() if isinstance(value, np.generic) else value

    return repr(plain(label))


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
