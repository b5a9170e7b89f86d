"""Monte Carlo tree search with UCT (Kocsis and Szepesvari, 2006; Sutton and Barto, section 8.11)."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rl_agents.algorithms.configs import FixedCount, TableConfig
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import LOWEST, choose
from rl_agents.core.sampler import GOES_ON, OutcomeSampler
from rl_agents.core.search import Between
from rl_agents.jit.kernels import bound_kernel
from rl_agents.jit.user_code import is_ours
from rl_agents.training.encoding.rows import RowEncoder
from rl_agents.training.limits import check_table_size
from rl_agents.training.steps import Step
from rl_envs import get_mdp


class MCTS(TabularAgent):
    """Plans each step by playing the env's model forward. It learns nothing, so `learn` only plays.

    For `predict` the search of each state has a seed of its own. So the policy is one table, which has an exact score.
    """

    class Config(TableConfig):
        simulations: FixedCount = Field(500, description="Episodes that are played in the model for each step.")
        depth: FixedCount = Field(50, description="The most steps in one simulated episode.")
        bonus: Annotated[float, Between(0.1, 3.0, log=True)] = Field(
            1.0, ge=0, description="UCB's scale, as a share of the range of the returns that the search has seen."
        )

    acts_ahead, not_saved = False, ("_model_digest", "_searched")

    def init(self) -> None:
        check_table_size("the tree", max(self.simulations * self.n_actions, self.depth))
        self._model_digest = ""
        self._searched: set[int] = set()  # the rows of `q` that hold the result of a search
        self.sampler = OutcomeSampler.__new__(OutcomeSampler)  # with no env, `load` is about to fill it
        if self.env is not None:
            self._read_model()
        # A node has counts and means by action. Its children hang from each action in a list, one for each next state.
        self.tries, self.means = np.zeros((2, self.simulations + 1, self.n_actions))
        self.first_child = np.zeros(self.tries.shape, np.int64)
        self.states, self.siblings = np.zeros((2, self.simulations + 1), np.int64)
        self.path, self.path_rewards = np.zeros((self.depth, 2), np.int64), np.zeros(self.depth)
        self.scores, self.search_seed = np.zeros((1, self.n_actions)), int(self.rng.integers(2**31))

    def refresh_caches(self) -> None:
        if self.env is not None:
            self._read_model()

    def after_change(self, name: str) -> None:
        if name == "env":
            self._model_digest = ""  # the same model may be seen in another way
            self._read_model()
        self._searched = set()

    def _make_encoder(self, saved: dict[str, Any] | None) -> RowEncoder:
        encoder = super()._make_encoder(saved)
        if self.env is not None:
            encoder.read_model(get_mdp(self.env), None)
        return encoder

    def _read_model(self) -> None:
        mdp, encoder = get_mdp(self.env), self.observation_encoder
        if mdp.digest == self._model_digest:
            return
        if mdp.look_alikes.any() or self.discretiser or (rows := encoder.rows_of_model(mdp)) is None:
            raise ValueError("MCTS needs observations that tell the states apart")
        encoder.read_model(mdp, self)
        states, self.state_of = np.argsort(mdp.reachable, kind="stable"), np.zeros(len(self.q), np.int64)
        self.state_of[rows[states]] = states  # of those that share a row, the one in which one acts comes last
        self.sampler, self.masks = OutcomeSampler(mdp), mdp.action_mask.copy()
        self._model_digest, self._searched = mdp.digest, set()

    def act(self, state: int, time: int) -> int:
        self.search(state)
        return choose(self.scores, 0, 0.0, 0.0, 1.0, self.rng.random())

    def update(self, step: Step) -> None:
        """The model is given."""

    def search(self, row: int) -> None:
        """Go down the tree by UCB, add one node, play on at random, and average the return into the path."""
        root = self.state_of[row]
        self.clear(0, root)
        size, low, high = 1, np.inf, -np.inf
        for _ in range(self.simulations):
            node, state, length, in_tree = 0, root, 0, 0
            while state >= 0 and length < self.depth:
                action = self.select(node, state, max(high - low, 0.0))
                outcome = self.sampler.outcome(state, action, self.rng.random())
                state = self.sampler.next_states[outcome] if self.sampler.endings[outcome] == GOES_ON else -1
                self.path_rewards[length], length = self.sampler.rewards[outcome], length + 1
                if node >= 0:
                    self.path[in_tree, 0], self.path[in_tree, 1], in_tree = node, action, in_tree + 1
                    node, size = self.child(node, action, state, size)
            episode_return = 0.0
            for at in range(length - 1, -1, -1):
                episode_return = self.path_rewards[at] + self.gamma * episode_return
                if at < in_tree:
                    pair = self.path[at, 0], self.path[at, 1]
                    self.tries[pair] += 1
                    self.means[pair] += (episode_return - self.means[pair]) / self.tries[pair]
                    low, high = min(low, episode_return), max(high, episode_return)
        for action in range(self.n_actions):
            self.scores[0, action] = self.means[0, action] if self.tries[0, action] else -np.inf

    def select(self, node: int, state: int, spread: float) -> int:
        """argmax of mean + bonus spread sqrt(log(all tries) / tries); outside the tree, any available action."""
        log_tries = math.log(max(self.tries[node].sum(), 1.0)) if node >= 0 else 0.0
        for action in range(self.n_actions):
            score = np.inf if self.masks[state, action] else -np.inf
            if node >= 0 and self.tries[node, action]:
                score = self.means[node, action] + self.bonus * spread * math.sqrt(log_tries / self.tries[node, action])
            self.scores[0, action] = score
        return choose(self.scores, 0, 0.0, 0.0, 1.0, self.rng.random())

    def child(self, node: int, action: int, state: int, size: int) -> tuple[int, int]:
        """The node for this outcome or, if it had to be added, -1; and the tree's size."""
        found = self.first_child[node, action]
        while found and self.states[found] != state:
            found = self.siblings[found]
        if found or state < 0:
            return found, size
        self.clear(size, state)
        self.siblings[size], self.first_child[node, action] = self.first_child[node, action], size
        return -1, size + 1

    def clear(self, node: int, state: int) -> None:
        self.states[node] = state
        for action in range(self.n_actions):
            self.tries[node, action], self.means[node, action], self.first_child[node, action] = 0.0, 0.0, 0

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) mean returns at the root of a search, for a batch of observations. They are kept in `q`.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        searched, own_rng = self._searched, self.rng
        try:
            for state in set(self.rows(observations).tolist()) - searched:
                vars(self)["rng"] = np.random.default_rng([self.search_seed, state])
                bound_kernel(_search, self, state)() if is_ours(type(self)) and self.compiled else self.search(state)
                self.q[state] = np.where(self.available[state], self.scores[0].clip(min=LOWEST), -np.inf)
                searched.add(state)
        finally:
            vars(self)["rng"] = own_rng
        return super().action_values(observations)


def _search(agent: MCTS, state: int) -> None:
    agent.search(state)
