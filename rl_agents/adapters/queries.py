"""Find a foreign agent's policy table by asking it for its action in each state.

One answer is not enough, for three reasons. The agent may draw random numbers, so its generators are replaced by ones
that enumerate every result of a draw, which gives exact probabilities. It may read the env instead of the observation,
so the env's state attributes are removed while it answers; if it then raises an `AttributeError`, it is asked again
with the env really in each state. And it may have a memory, so it is led through the histories that an episode can
have, and must answer alike after each.
"""

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from rl_agents.adapters.isolation import borrowed_env, envs_in, snapshot_of
from rl_agents.adapters.policy import NotATable, Policy
from rl_envs.env.layers import count_names, layers_of
from rl_envs.extraction import EnvModel, visit_states
from rl_envs.extraction.draws import Branch, Branching, following
from rl_envs.internals.gymnasium import ELAPSED_ATTRIBUTES
from rl_envs.state import GENERATOR, Position, Refusal, Rewinder, Snapshot, is_write_error
from rl_envs.utils.spaces import shown

# Limits on the checks: start states, states, and pairs of a state and what the agent remembers.
MAX_STARTS, MAX_CHECKED_STATES, MAX_HISTORIES = 50, 300, 3_000
PROBABILITY_TOLERANCE = 1e-5  # a float32 network answers a little differently for a batch


class Asker:
    """`fresh` is a snapshot of the agent as it was given.

    `errors` has what the agent raised in each state. An error matters only if the policy can reach that state.
    """

    def __init__(self, policy: Policy, env: Any, model: EnvModel, fresh: Snapshot) -> None:
        self._policy, self._env, self._model, self._mdp, self._fresh = policy, env, model, model.mdp, fresh
        self._has_masks = policy.gets_masks(env, model.mdp)
        self._envs = envs_in(fresh)
        self._hidden = {
            *model.moving,
            *ELAPSED_ATTRIBUTES,
            *(name for layer in layers_of(env) for name in count_names(layer)),
        }
        self._reads_env = False
        self.errors: dict[Any, Exception] = {}

    def table(self) -> np.ndarray:
        """(S, A) probabilities, with zeros where the agent raised an error."""
        table = self._ask_states(range(self._mdp.n_states))
        self._reads_env = any(map(self._is_hidden_attribute, self.errors.values()))
        return self._ask_with_env_in_place() if self._reads_env else table

    def confirms(self, claim: np.ndarray) -> bool:
        """Whether the agent's answers match its `claim`ed probabilities, in a sample of the states that they reach."""
        states = np.random.default_rng(0).permutation(np.flatnonzero(self._mdp.reached_by(claim)))[:MAX_CHECKED_STATES]
        return bool(
            np.allclose(self._ask_states(states.tolist())[states], claim[states], rtol=0, atol=PROBABILITY_TOLERANCE)
        )

    def check_histories(self, table: np.ndarray) -> bool:
        """Raise `NotATable` if an answer depends on the history. Returns whether answering changes the agent at all.

        A cache passes. A memory is found however unlikely the history that triggers it, if that is short enough.
        """
        if self._reads_env:
            return bool(self._fresh.changed_names())
        self._fresh.restore()
        rewinder = Rewinder(lambda: snapshot_of(self._policy))
        try:
            with self._branching_generators() as branching, self._hiding_state(self._envs):
                agrees = rewinder.run(lambda first: self._histories_agree(table, rewinder, first, branching))
        except Refusal:  # the agent's state cannot be compared, so only real play can test it
            return True
        if not agrees:
            names = sorted(place.name for place in rewinder.places)
            raise NotATable(f"it has a memory, in {names[0]}" if names else "it acts on more than the state")
        return bool(rewinder.places)

    def check_after_play(self, table: np.ndarray) -> None:
        """The answers must stay the same after play, and again once the counters that play moved are far advanced."""
        states, changed = np.flatnonzero(self._mdp.reachable & table.any(axis=1)), self._fresh.changed_names()
        for _ in range(2 if changed else 0):
            errors, again = (
                self.errors,
                self._ask_with_env_in_place() if self._reads_env else self._ask_states(states[::-1].tolist()),
            )
            if not np.allclose(again[states], table[states], rtol=0, atol=PROBABILITY_TOLERANCE):
                raise NotATable(f"it has a memory, in {changed[0]}")
            self.errors = errors
            self._fresh.age()

    def _histories_agree(self, table: np.ndarray, rewinder: Rewinder, first: Position, branching: Branching) -> bool:
        """Breadth-first search over pairs of the agent's own state and the env's."""
        mdp = self._mdp
        queue = [(first, state, True) for state in np.flatnonzero(mdp.start)[:MAX_STARTS].tolist()]
        visited = set[Hashable]()
        for position, state, is_first in itertools.islice(
            queue, MAX_HISTORIES if rewinder.places else MAX_CHECKED_STATES
        ):
            if not table[state].any():
                continue
            after: dict[Hashable, Position] = {}

            def ask() -> Hashable:
                rewinder.restore(position)  # noqa: B023
                choice = self._choice(state, is_first)  # noqa: B023
                now = rewinder.capture()
                return choice, after.setdefault(now.key, now).key  # noqa: B023

            try:
                branches = branching.branches(ask)
            except NotATable:
                raise
            except Exception as error:
                if is_write_error(error):
                    raise
                return False
            if not np.allclose(
                self._distribution((probability, branch[0]) for probability, branch in branches),
                table[state],
                rtol=0,
                atol=PROBABILITY_TOLERANCE,
            ):
                return False
            for choice, key in (branch for _, branch in branches):
                for action in [choice] if isinstance(choice, int) else np.flatnonzero(choice).tolist():
                    outcomes = mdp.outcomes(state, action)
                    next_states = {to for probability, to, _, terminated in outcomes if probability and not terminated}
                    queue += [(after[key], each, False) for each in sorted(next_states) if (key, each) not in visited]
                    visited.update((key, each) for each in next_states)
        return True

    def _ask_states(self, states: Iterable[int]) -> np.ndarray:
        """States with the same observation and mask share one answer."""
        mdp, table, first_alike = self._mdp, np.zeros(self._mdp.action_mask.shape), dict[Hashable, int]()
        self.errors = {}
        with self._branching_generators() as branching, self._hiding_state(self._envs):
            for state in states:
                first = first_alike.setdefault(
                    (mdp.observations.observation_ids[state], mdp.action_mask[state].tobytes()), state
                )
                if first == state:
                    self._ask_state(table[state], state, branching)
                else:
                    table[state] = table[first]
                    self.errors |= {state: self.errors[first]} if first in self.errors else {}
        return table

    def _ask_with_env_in_place(self) -> np.ndarray:
        """For an agent that reads the env: put the env in each state in turn, and ask."""
        table, self.errors = np.zeros(self._mdp.action_mask.shape), {}
        branching = Branching()  # while a simulator is explored, the generators are its own
        others = [each for each in self._envs if each.unwrapped is not self._env.unwrapped]

        def visit(state: int) -> None:
            row = np.zeros(self._mdp.n_actions)
            self._ask_state(row, state, branching)
            if table[state].any() and (row != table[state]).any():
                raise Refusal("it reads what makes no difference to the env")
            table[state] = row

        try:
            with contextlib.ExitStack() as stack:
                if self._model.variant is None:
                    stack.enter_context(borrowed_env(self._env, 0))
                    stack.enter_context(self._hiding_state([self._env], but="s"))
                    branching = stack.enter_context(self._branching_generators())
                stack.enter_context(self._hiding_state(others))
                visit_states(self._env, self._model, visit)
            if any(each.kind is GENERATOR for each in self._fresh.changes()):
                raise Refusal("it also draws random numbers")
        except Refusal as refusal:
            raise NotATable(f"it reads the env itself, and {refusal}") from None
        for error in self.errors.values():
            if isinstance(error, AttributeError) and self._is_hidden_attribute(error):
                if any(error.obj is layer for other in others for layer in layers_of(other)):
                    raise ValueError(f"the agent reads {error.name} from an env of its own; pass that very env")
                raise NotATable(f"it reads the env's {error.name or 'clock'}, which is no part of the state")
        return table

    def _choice(self, state: int, is_first: bool) -> Hashable:
        """An action, or a tuple of probabilities."""
        policy, mdp = self._policy, self._mdp
        observation, mask = mdp.observations[state], mdp.action_mask[state].copy() if self._has_masks else None
        choice = policy.choice(policy.memoryless_answer(observation, mask, is_first), observation)
        return choice if isinstance(choice, int) else tuple(choice.tolist())

    def _distribution(self, branches: Iterable[Branch]) -> np.ndarray:
        row = np.zeros(self._mdp.n_actions)
        for probability, choice in branches:
            if isinstance(choice, int):
                row[choice] += probability
            else:
                row += probability * np.array(choice)
        return row / row.sum()

    def _ask_state(self, row: np.ndarray, state: int, branching: Branching) -> None:
        mdp = self._mdp
        try:
            row[:] = self._distribution(branching.branches(lambda: self._choice(state, False)))
        except NotATable:
            raise
        except Exception as error:
            self.errors[state] = error
            error.add_note(f"The agent was asked about {mdp.name_of(state)}, with the {shown(mdp.observations[state])}")

    @contextlib.contextmanager
    def _branching_generators(self) -> Iterator[Branching]:
        """Replace the agent's generators by branching ones. Other changes to the agent outlast the block."""
        with following(self._fresh) as follower:
            try:
                yield follower.branching
            finally:
                follower.withdraw()

    @contextlib.contextmanager
    def _hiding_state(self, envs: list[Any], but: str = "") -> Iterator[None]:
        """Remove the envs' state attributes for a while, so that an agent that reads one raises an error."""
        names = self._hidden - {but}
        kinds = {type(layer) for layer in layers_of(self._env)}
        scopes = {id(layer): vars(layer) for env in envs for layer in layers_of(env) if type(layer) in kinds}
        hidden = [(scope, dict(scope)) for scope in scopes.values()]
        for scope in scopes.values():
            for name in names:
                scope.pop(name, None)
        try:
            yield
        finally:
            for scope, contents in hidden:
                scope.clear()
                scope.update(contents)

    def _is_hidden_attribute(self, error: Exception) -> bool:
        return isinstance(error, AttributeError) and any(f"'{name}'" in str(error) for name in self._hidden)
