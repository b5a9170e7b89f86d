"""The tabular agents that learn Q of a given policy."""

from typing import Any

import numpy as np

from rl_agents.evaluation import policy_of
from rl_agents.learning import memory_rules, rules
from rl_agents.learning.tabular import TabularAgent
from rl_agents.planning import policy_values
from rl_agents.planning.policies import probability_table, redirected, uniform_policy
from rl_envs import MDP, get_mdp
from rl_envs.model.observations import StateNumbers

EPISODE_ROOM = 10_000  # steps; a longer episode is averaged in pieces


class Predictor(TabularAgent):
    """Learns Q of `policy` while acting by `behaviour`. `predict` follows `policy`.

    Each is "uniform", one action for all states, (S,) actions, (S, A) probabilities, or anything else that
    `evaluate` takes.
    """

    def __init__(self, *args: Any, policy: Any = "uniform", behaviour: Any = None, **options: Any) -> None:
        for name in ("epsilon", "temperature"):
            if options.get(name) is not None:
                raise ValueError(f"{type(self).__name__} acts by behaviour=, a fixed policy, and takes no {name}")
        self._fixed: list[np.ndarray] = []
        super().__init__(*args, **options)
        self.policy = self._table(policy)
        self.behaviour = self._table(self._default_behaviour() if behaviour is None else behaviour)
        self._fixed = [self.policy, self.behaviour]

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        return self.policy[self.numbering.many(observations)]

    def _masked_probabilities(self, observations: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        return redirected(self.action_probabilities(observations), masks)

    def true_q(self, mdp: MDP) -> np.ndarray:
        return policy_values(mdp, self.policy, self.gamma).q

    def _default_behaviour(self) -> Any:
        return "uniform"

    def _table(self, policy: Any) -> np.ndarray:
        if isinstance(policy, str):
            if policy != "uniform":
                raise ValueError(f'the only policy with a name is "uniform", not {policy!r}')
            policy = uniform_policy(self._available)
        elif isinstance(policy, int | np.integer):
            policy = np.full(len(self.q), policy - self._first_action)
        elif not isinstance(policy, np.ndarray | list | tuple) or not self._available.all():
            if not isinstance(get_mdp(self.env).observations, StateNumbers):
                raise ValueError("on an env whose observations are not its states, give the policy as an array")
            policy = policy_of(policy, self.env)
        table = probability_table(policy, *self.q.shape)
        if (is_silent := ~table.any(axis=1)).any():
            if self.env is not None:
                policy_of(table, self.env)  # refuses it if it can reach such a state
            table[is_silent] = uniform_policy(self._available)[is_silent]
        return redirected(table, self._available)

    def _set_masks(self, states: Any, masks: np.ndarray) -> None:
        super()._set_masks(states, masks)
        for table in self._fixed:
            table[states] = redirected(table[states], masks)

    def _settings(self) -> dict[str, Any]:
        settings = {**super()._settings(), "policy": self.policy, "behaviour": self.behaviour}
        return {name: value for name, value in settings.items() if name not in ("epsilon", "temperature")}


class TD0(Predictor):
    """Off-policy TD(0) on Q. By default it acts uniformly, so that it learns about every action."""

    rule = staticmethod(rules.td0)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.memory = memory_rules.Target(self.policy)


class MonteCarlo(Predictor):
    """Every-visit Monte Carlo. By default it acts by `policy`, and learns only about the actions that this takes."""

    rule = staticmethod(memory_rules.monte_carlo)

    def __init__(self, *args: Any, **options: Any) -> None:
        if options.get("learning_rate") is not None:
            raise ValueError("MonteCarlo averages its returns, and takes no learning_rate")
        super().__init__(*args, **options)
        uncovered = (self.policy > 0) & (self.behaviour == 0)
        if uncovered.any():
            state, action = np.argwhere(uncovered)[0]
            raise ValueError(f"in state {state}, the policy takes action {action} but the behaviour never does")
        self._forget_episodes(1)

    def _default_behaviour(self) -> Any:
        return self.policy

    def _forget_episodes(self, count: int) -> None:
        weights = np.zeros(self.q.shape) if self.memory is None else self.memory.weights
        steps = np.zeros((count, EPISODE_ROOM), memory_rules.TRANSITION)
        self.memory = memory_rules.Episodes(self.policy, self.behaviour, weights, np.zeros(count, np.int64), steps)

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "learning_rate": None}
