"""Agents that keep Q in a table."""

import contextlib
import math
import operator
from typing import Any

import numpy as np

from rl_agents.core.action_selection import choose
from rl_agents.core.numbering import IS_CONTINUOUS, ByArrival, Numbering, by_digits, has_box
from rl_agents.core.schedules import BY_VISITS
from rl_agents.jit.functions import CannotCompile
from rl_agents.jit.structs import Struct
from rl_agents.planning import PlanningError, optimum
from rl_agents.training.agent import Agent
from rl_agents.training.algorithm import (
    MAX_TABLE_ENTRIES,
    NEVER,
    Diverged,
    Step,
    Transition,
    check_table_size,
    td_target,
)
from rl_agents.training.configs import ExplorationConfig, StepSizeConfig, TableConfig
from rl_agents.training.encodings import ByCell, Cells, Rows
from rl_agents.training.spaces import Spaces
from rl_envs import MDP, NoExactModel, TabularEnv, get_mdp
from rl_envs.env.layers import changes_nothing, wrappers
from rl_envs.model.observations import StateNumbers
from rl_envs.problems.cartpole import is_cartpole
from rl_envs.utils.spaces import as_batch, shown

SPARE_ROWS = 512  # of a table that grows
READING = ("action_probabilities", "_masked_probabilities", "action_values", "rows", "timed_policy")
_reading_of = operator.attrgetter(*READING)


class TabularAgent(Agent):
    """`q` and `visits` have shape (S, A). Q of an unavailable action is -inf. A subclass writes `update`."""

    class Config(StepSizeConfig, ExplorationConfig, TableConfig):
        pass

    def act(self, state: int, time: int) -> int:
        epsilon, temperature = self.exploration(state, time)
        return choose(self.q, state, epsilon, temperature, self.rng.random(), self.rng.random())

    def exploration(self, state: int, time: int) -> tuple[float, float]:
        """(epsilon, temperature) in a state.

        Args:
            state: A row of the table.
            time: How many steps the agent has taken in all.
        """
        epsilon, temperature, visits = self.curves.epsilon, self.curves.temperature, 1
        if epsilon.kind == BY_VISITS or temperature.kind == BY_VISITS:
            for action in range(self.n_actions):
                visits += self.visits[state, action]
        return epsilon.at(time, visits), temperature.at(time, visits)

    def described(self, transition: Transition) -> Step:
        state, action, reward, next_state, next_action, terminated, truncated, time, env_index = transition
        epsilon, temperature = self.exploration(next_state, time + 1)
        self.visits[state, action] = visits = int(self.visits[state, action]) + 1
        alpha = self.curves.learning_rate.at(time, visits)
        return Step(
            state, action, reward, next_state, next_action, terminated, truncated,
            alpha, self.gamma, epsilon, temperature, env_index, visits, time,
        )  # fmt: skip

    def td_error(self, step: Step, future: float) -> float:
        """r + gamma future - Q(s, a)

        Args:
            step: The `Step` that `update` was given.
            future: The estimate of the next state's value, such as its highest Q. After an ending it is left out.
        """
        return td_target(step.reward, step.terminated, self.gamma, future) - self.q[step.state, step.action]

    def move_towards(self, step: Step, future: float) -> None:
        """Q(s, a) += alpha [r + gamma future - Q(s, a)]

        Args:
            step: The `Step` that `update` was given.
            future: The estimate of the next state's value, such as its highest Q. After an ending it is left out.
        """
        self.q[step.state, step.action] += step.alpha * self.td_error(step, future)

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        return self.q[self.rows(observations)]

    def rows(self, observations: Any) -> np.ndarray:
        """The row of `q` for each of a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        return self.numbering.many(as_batch(self.observation_space, observations)[0])

    def true_q(self, mdp: MDP) -> np.ndarray:
        """The (S, A) table that `history` measures Q against.

        Args:
            mdp: The model of the env that it trains on.
        """
        return optimum(mdp, self.gamma).q

    def _looked_up(self, observation: Any) -> Any:
        is_number = type(observation) in (int, np.int64) and getattr(self.numbering, "is_plain", False)
        is_stock = _reading_of(type(self)) == _reading_of(TabularAgent) and vars(self).keys().isdisjoint(READING)
        if not (is_number and is_stock) or self._masks.blocked:
            return None
        values = self.q[self.numbering.meet(observation)]
        best = values.argmax()
        return best + self.action_space.start if math.isfinite(values[best]) else None

    def _look_at(self, spaces: Spaces) -> None:
        if type(self).update is Agent.update:
            raise TypeError(f"{type(self).__name__} needs the method update(self, step)")
        base = getattr(self.env, "unwrapped", None)
        parts = [getattr(each, "unwrapped", None) for each in getattr(base, "envs", [getattr(base, "single", base)])]
        # Another env's model has no masks, and takes time to read.
        tells_more = isinstance(parts[0], TabularEnv) or has_box(self.observation_space)
        self._model = self._known_model() if tells_more else None
        self._model_rows: tuple[Any, Any] = None, None
        self._reference: tuple[Any, Any] = None, None
        self.numbering: Any = spaces.numbering or self._new_numbering(base)
        if self.numbering.size == 0:
            self.numbering.size = self._rows_of(self._model).max() + 1 if self._model else 2 * SPARE_ROWS

    def _new_numbering(self, base: Any) -> Numbering:
        space = self.observation_space
        if self.discretiser:
            return ByCell(space, self.discretiser)
        if has_box(space) and self._model:
            return ByArrival(space)
        # Any other env shows that it is continuous after some steps.
        is_continuous = is_cartpole(base) or (type(base).__module__.startswith("gymnasium.envs") and has_box(space))
        if is_continuous and all(map(changes_nothing, wrappers(self.env))):
            raise ValueError(IS_CONTINUOUS)
        return by_digits(space, MAX_TABLE_ENTRIES // self.n_actions) or ByArrival(space)

    def _build(self) -> None:
        shape = (self.numbering.size, self.n_actions)
        check_table_size("the Q-table", shape[0] * shape[1])
        initial = np.asarray(self.initial_q, dtype=float)
        if initial.shape not in ((), shape) or not (initial < np.inf).all():
            raise ValueError(f"initial_q must be a finite number or an array of shape {shape}")
        self.q, self.visits = np.full(shape, initial), np.zeros(shape, np.int64)
        self._configure(dict(self.config) | {"initial_q": 0.0 if initial.ndim else float(initial)})  # for new rows
        self.available, self.mask_is_known = np.ones(shape, bool), np.zeros(shape[0], bool)
        if self._model is not None:
            self._meet_model(self._model)
            self._model = None
        if not np.isfinite(self.q[self.available]).all():
            raise ValueError("initial_q must be finite for every available action")
        super()._build()

    def _encoding(self, slots: int) -> Rows:
        return Cells(slots, self.discretiser) if self.discretiser else Rows(np.zeros(slots, np.int64))

    def _perceive(self, seen: Any, slot: int, observation: Any, mask: Any) -> None:
        if self.discretiser is None:
            seen.rows[slot] = self.numbering.meet(observation)
        else:
            seen.put(slot, observation)
        if mask is not None:
            state, mask = seen.encoded(slot), np.asarray(mask, bool)
            if mask.tobytes() != self.available[state].tobytes():
                if self.mask_is_known[state] or not mask.any():
                    raise ValueError(
                        f"the {shown(observation)} has the mask {mask}, which is empty or differs from before"
                    )
                self._set_masks(state, mask)
            self.mask_is_known[state] = True

    def _perceive_model(self, mdp: MDP) -> Rows:
        rows = self._rows_of(mdp)
        if rows is None or (
            (differs := self.available[rows] != mdp.action_mask).any() and differs[mdp.reachable].any()
        ):
            raise CannotCompile("the model's observations or masks do not fit the table")
        return Rows(rows)

    def _meet_model(self, mdp: MDP) -> None:
        if (rows := self._rows_of(mdp)) is None:
            return
        self._grow(rows.max() + 1)
        if mdp.has_masks or not self.available.all():
            states = mdp.reachable | isinstance(mdp.observations, StateNumbers)
            masks = self.available.copy()
            masks[rows[states]] = mdp.action_mask[states]
            if (masks[rows[states]] == mdp.action_mask[states]).all():  # else states that look alike differ
                self._set_masks(rows[states], mdp.action_mask[states])

    def _rows_of(self, mdp: MDP) -> Any:
        """The row of each state, or None if some observation is outside the space."""
        if self._model_rows[0] is not mdp.observations:
            rows = None
            with contextlib.suppress(ValueError):
                if isinstance(self.numbering, ByArrival):
                    rows = np.array([self.numbering.meet(each, is_finite=True) for each in mdp.observations])
                else:
                    rows = self.numbering.many(mdp.observations(np.arange(mdp.n_states)))
            self._model_rows = mdp.observations, rows
        return self._model_rows[1]

    def _set_masks(self, states: Any, masks: np.ndarray) -> None:
        self.q[states] = np.where(masks, np.where(self.available[states], self.q[states], 0.0), -np.inf)
        self.available[states], self.mask_is_known[states] = masks, True

    def _make_room(self, n_envs: int, is_known: bool) -> int:
        if is_known or not isinstance(self.numbering, ByArrival):
            return NEVER
        used = len(self.numbering.rows)  # a round meets at most two new observations in each env
        self._grow(1 << (used + max(SPARE_ROWS, 4 * n_envs)).bit_length())
        return (self.numbering.size - used - 1) // (2 * n_envs)

    def _grow(self, rows: int) -> None:
        """Make the state again for more rows, and copy the old into its start."""
        if rows <= self.numbering.size:
            return
        check_table_size("the Q-table", rows * self.n_actions)
        old, rng, self.numbering.size = self.state_dict(), self.rng, int(rows)
        self.rng = np.random.default_rng(rows)  # the run must not depend on when this happens
        self._build()
        self.begin_episodes(self.n_envs)
        self.rng = rng
        vars(self).update({name: _carried_over(value, vars(self).get(name)) for name, value in old.items()})

    def _check_tables(self) -> None:
        if not np.shape(self.q) == np.shape(self.visits) == self.available.shape:
            raise ValueError(f"q and visits must have shape {self.available.shape}")
        vars(self)["q"] = np.require(self.q, float, ["C", "W"])

    def _check_finite(self) -> None:
        if (np.isfinite(self.q) != self.available).any():
            taken = np.argwhere(~self.available & (self.visits > 0) & ~np.isneginf(self.q))
            if len(taken):
                raise ValueError(f"act chose action {taken[0, 1]} in state {taken[0, 0]}, where it is not available")
            raise self._diverged()

    def _diverged(self) -> Diverged:
        if self.available.all():
            return super()._diverged()
        return Diverged(f"{super()._diverged()}, and see that the rule does not use the -inf of an unavailable action")

    def _states(self, observations: Any, masks: np.ndarray | None) -> list[Any]:
        return self.numbering.many(observations).tolist()

    def _state_visits(self, observations: Any) -> np.ndarray:
        return self.visits[self.numbering.many(observations)].sum(axis=1)

    def _measures(self) -> dict[str, float]:
        if self._reference[0] is not self.curves:  # a new run, or new settings
            self._reference = self.curves, self._true_values()
        places, truth = self._reference[1]
        error, visited = np.abs(self.q[places] - truth).max() if len(truth) else np.nan, self.visits[self.visits > 0]
        return {"q_error": float(error), "visited_pairs": len(visited), "median_visits": float(np.median(visited))}

    def _true_values(self) -> tuple[Any, np.ndarray]:
        """The places in `q` that can be reached, and their true values, where those are known."""
        with contextlib.suppress(NoExactModel, PlanningError):
            mdp = get_mdp(self.env) if self.observation_space.shape == () else self._known_model()
            if mdp and not (mdp.look_alikes.any() or self.discretiser) and (rows := self._rows_of(mdp)) is not None:
                states, actions = np.nonzero(mdp.action_mask & mdp.reachable[:, None])
                return (rows[states], actions), self.true_q(mdp)[states, actions]
        return (), np.empty(0)


def _carried_over(old: Any, new: Any) -> Any:
    if isinstance(old, Struct):
        vars(old).update({name: _carried_over(each, vars(new).get(name)) for name, each in vars(old).items()})
    elif isinstance(old, np.ndarray) and np.ndim(new) == old.ndim and np.size(new) > old.size:
        new[tuple(map(slice, old.shape))] = old
        return new
    return old
