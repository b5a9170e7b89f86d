"""Ask a foreign agent what it does in each state. Its own draws are followed, so the answer is a distribution."""

import contextlib
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from rl_agents.adapters.borrowing import borrowed_env, envs_in, snapshot_of
from rl_agents.adapters.policy import NotATable, Policy, shown
from rl_envs.env.layers import layers_of
from rl_envs.extraction.access import visit_states
from rl_envs.extraction.branching import Branching
from rl_envs.extraction.env_model import EnvModel
from rl_envs.extraction.errors import Refusal
from rl_envs.extraction.following import following
from rl_envs.extraction.snapshot import Snapshot

CLOSE = 1e-5  # a float32 network answers a little differently for a batch


class Asker:
    """`errors` has what the agent raised in each state. It counts only if the policy can reach that state."""

    def __init__(self, policy: Policy, env: Any, model: EnvModel, fresh: Snapshot) -> None:
        self._policy, self._env, self._model, self._mdp, self._fresh = policy, env, model, model.mdp, fresh
        self._has_masks = policy.gets_masks(env, model.mdp)
        self._envs = envs_in(fresh)
        self._reads_env = False
        self.errors: dict[Any, Exception] = {}

    def table(self) -> np.ndarray:
        table = self._rows(range(self._mdp.n_states))
        if any(map(self._is_hidden_attribute, self.errors.values())):
            self._reads_env = True
            table = self._rows_in_place()
        elif not self._agrees(table, np.flatnonzero(self._mdp.start).tolist(), is_first=True):
            raise NotATable(self._memory() or "it acts differently at the start of an episode")
        return table

    def bears_out(self, claim: np.ndarray, count: int) -> bool:
        """Whether the agent answers as claimed, in up to `count` of the states that the claim leads to."""
        reached = np.flatnonzero(self._mdp.reached_by(claim))
        return self._agrees(claim, np.random.default_rng(0).permutation(reached)[:count].tolist())

    def check_again(self, table: np.ndarray, changed: list[str]) -> None:
        """The agent changes as it acts. That is harmless, as for a cache, only if its answers stay the same."""
        states = np.flatnonzero(self._mdp.reachable & table.any(axis=1))
        for order in (states[::-1], np.random.default_rng(0).permutation(states)):
            again = (self._rows_in_place() if self._reads_env else self._rows(order.tolist()))[states]
            if not np.allclose(again, table[states], rtol=0, atol=CLOSE):
                raise NotATable(f"it has a memory, in {changed[0]}")
            self._fresh.age()

    def _memory(self) -> str:
        return next((f"it has a memory, in {name}" for name in self._fresh.changed_names()), "")

    def _agrees(self, table: np.ndarray, states: list[int], is_first: bool = False) -> bool:
        errors, found = self.errors, self._rows(states, is_first)
        self.errors = errors
        return bool(np.allclose(found[states], table[states], rtol=0, atol=CLOSE))

    def _rows(self, states: Iterable[int], is_first: bool = False) -> np.ndarray:
        mdp, table, first_of = self._mdp, np.zeros(self._mdp.action_mask.shape), dict[Hashable, int]()
        self.errors = {}
        with self._following() as branching, self._hiding(self._envs):
            for state in states:
                first = first_of.setdefault((mdp.observations.looks[state], mdp.action_mask[state].tobytes()), state)
                if first == state:
                    self._fill(table[state], state, branching, is_first)
                else:
                    table[state] = table[first]
                    self.errors |= {state: self.errors[first]} if first in self.errors else {}
        return table

    def _rows_in_place(self) -> np.ndarray:
        """With the env in each state in turn, for an agent that looks at it."""
        table, self.errors = np.zeros(self._mdp.action_mask.shape), {}
        others = [each for each in self._envs if each.unwrapped is not self._env.unwrapped]

        def visit(state: int) -> None:
            row = np.zeros(self._mdp.n_actions)
            self._fill(row, state, branching, False)
            if table[state].any() and (row != table[state]).any():
                raise Refusal("it reads what makes no difference to the env")
            table[state] = row

        try:
            with contextlib.ExitStack() as stack:
                if self._model.variant is None:
                    stack.enter_context(borrowed_env(self._env, 0))
                    stack.enter_context(self._hiding([self._env], but="s"))
                branching = stack.enter_context(self._following())
                stack.enter_context(self._hiding(others))
                visit_states(self._env, self._model, visit)
        except Refusal as refusal:
            raise NotATable(f"it reads the env itself, and {refusal}") from None
        for error in self.errors.values():
            if isinstance(error, AttributeError) and self._is_hidden_attribute(error):
                if any(error.obj is layer for other in others for layer in layers_of(other)):
                    raise ValueError(f"the agent reads {error.name} from an env of its own; pass that very env")
                raise NotATable(f"it reads the env's {error.name or 'clock'}, which is no part of the state")
        return table

    def _fill(self, row: np.ndarray, state: int, branching: Branching, is_first: bool) -> None:
        policy, mdp = self._policy, self._mdp

        def ask() -> Hashable:
            observation, mask = mdp.observations[state], mdp.action_mask[state].copy() if self._has_masks else None
            answer, memory = policy.answer(observation, mask, None, is_first)
            if memory is not None:
                raise NotATable("it has a memory, which predict returns as its state")
            choice = policy.choice(answer, observation)
            return choice if isinstance(choice, int) else tuple(choice.tolist())

        try:
            for probability, choice in branching.ways(ask):
                if isinstance(choice, int):
                    row[choice] += probability
                else:
                    row += probability * np.array(choice)
            row /= row.sum()
        except NotATable:
            raise
        except Exception as error:
            self.errors[state] = error
            error.add_note(f"The agent was asked about {mdp.name_of(state)}, with the {shown(mdp.observations[state])}")

    @contextlib.contextmanager
    def _following(self) -> Iterator[Branching]:
        """The stand-ins go again afterwards, but what the agent changes in itself stays."""
        snapshot = snapshot_of(self._policy)
        with following(snapshot) as follower:
            try:
                yield follower.branching
            finally:
                follower.withdraw()

    @contextlib.contextmanager
    def _hiding(self, envs: list[Any], but: str = "") -> Iterator[None]:
        """Take away the attributes that move, so that an agent which reads them is found out."""
        names = {*self._model.moving, "_elapsed_steps"} - {but}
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
        names = {*self._model.moving, "_elapsed_steps"}
        return isinstance(error, AttributeError) and any(f"'{name}'" in str(error) for name in names)
