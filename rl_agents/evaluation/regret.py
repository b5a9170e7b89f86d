"""`cumulative_regret`: what learning costs, as the sum of V* - Q* over the actions that are really taken."""

import math
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters.policy import number_in
from rl_agents.planning import PlanningError, optimum
from rl_agents.planning.objectives import DEFAULT_GAMMA
from rl_agents.planning.textbook.horizon import backward_induction, rounding_per_step
from rl_envs import MDP
from rl_envs.extraction import EnvModel, env_model, follows_its_table
from rl_envs.utils.arguments import check_number
from rl_envs.utils.cache import RecentCache

MAX_GAPS = 50_000_000
MAX_STEPS_BACK = 100_000
_gaps: RecentCache[tuple[str, Any], np.ndarray] = RecentCache(4)
_refusals: RecentCache[tuple[str, Any], str] = RecentCache(16)


class RecordRegret(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds up what each action loses against the best one, in `cumulative_regret`. It changes nothing in the env.

    With a time limit, V* and Q* are undiscounted and for the steps that are left; so put this outside of the limit.
    Where states look alike and the env does not show which it is in, the loss is averaged over the states that fit
    all that has been seen in the episode.

    Args:
        env: A Gymnasium env with a finite model, or its id.
        gamma: The discount of V* and Q* where there is no time limit.
        model: The env's model, if it has been found already.
    """

    def __init__(self, env: Any, gamma: float = DEFAULT_GAMMA, *, model: EnvModel | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, gamma=gamma)
        env = gym.make(env) if isinstance(env, str) else env
        if not isinstance(env, gym.Env):
            raise ValueError(f"RecordRegret wraps one env, not a {type(env).__name__}; wrap each env of a vector env")
        super().__init__(env)
        model = model or env_model(env)
        self._mdp, self._time_limit, self._replaces = model.mdp, model.time_limit, model.replaces_actions
        self._shows_state = model.variant is None and follows_its_table(env.unwrapped)
        # Public, since compiled training steps the model itself, reading `gaps` and updating the next two.
        self.gaps = gaps_by_steps_left(model.mdp, model.time_limit, check_number("gamma", gamma, 0, 1))
        self.total = np.zeros(1)  # an array, so that compiled code can add to it in place
        self.elapsed_steps = 0  # in this episode
        self._belief: dict[int, float] = {}

    @property
    def cumulative_regret(self) -> float:
        """NaN once the env has done something that its model does not."""
        return float(self.total[0])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode. `cumulative_regret` goes on from where it was.

        Args:
            seed: Fixes the random draws from here on. Without it they go on where they were.
            options: Passed on to the env's own `reset`.
        """
        observation, info = self.env.reset(seed=seed, options=options)
        self.elapsed_steps = 0
        if not self._shows_state:
            mdp, observation_id = self._mdp, self._mdp.observations.id_of(observation)
            alike = np.flatnonzero(mdp.observations.observation_ids == observation_id)
            weights = mdp.start[alike] if len(alike) != 1 else np.ones(1)  # an option may have chosen the state
            self._belief = {state: each for state, each in zip(alike.tolist(), weights.tolist(), strict=True) if each}
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Step the env, and add what the action loses to `cumulative_regret`.

        Args:
            action: An element of `action_space`.
        """
        belief = {getattr(self.unwrapped, "s", 0): 1.0} if self._shows_state else self._belief
        mdp, taken = self._mdp, number_in(action, self._mdp.actions)  # first, since an env may write into its action
        result = self.env.step(action)
        if taken is None:  # the env has taken an action from outside its space
            self.total[0] = math.nan
            return result
        gaps = self.gaps[min(max((self._time_limit or 1) - self.elapsed_steps, 1), len(self.gaps)) - 1]
        lost = weight = 0.0
        for state, share in belief.items():
            is_known = self._replaces or mdp.action_mask[state, taken]
            lost += share * (gaps[state * mdp.n_actions + taken] if is_known else math.nan)
            weight += share
        self.total[0] += lost / weight if weight else math.nan
        self.elapsed_steps += 1
        if not self._shows_state and not (result[2] or result[3]):
            self._belief = self._updated_belief(taken, result[0], float(result[1]))
        return result

    def _updated_belief(self, action: int, observation: Any, reward: float) -> dict[int, float]:
        """Bayes' rule over the states that look alike. The reward is evidence only if some outcome pays just that."""
        mdp, observation_id = self._mdp, self._mdp.observations.id_of(observation)
        fitting = [
            (next_state, share * probability, outcome_reward == reward)
            for state, share in self._belief.items()
            for probability, next_state, outcome_reward, terminated in mdp.outcomes(state, action)
            if probability and not terminated and mdp.observations.observation_ids[next_state] == observation_id
        ]
        fitting = [each for each in fitting if each[2]] or fitting
        belief, total = dict[int, float](), sum(each[1] for each in fitting)
        for next_state, share, _ in fitting:
            belief[next_state] = belief.get(next_state, 0.0) + share / total
        return belief


def gaps_by_steps_left(mdp: MDP, time_limit: int | None, gamma: float) -> np.ndarray:
    """V* - Q* as (steps left - 1, S * A). The last row also holds for any more steps, and where there is no limit."""
    key = mdp.digest, (time_limit, gamma if time_limit is None else None)
    if reason := _refusals.get(key):
        raise PlanningError(reason)
    if (gaps := _gaps.get(key)) is None:
        try:
            gaps = _discounted_gaps(mdp, gamma) if time_limit is None else _timed_gaps(mdp, time_limit)
        except PlanningError as refusal:  # cached too, since a refusal takes as long as an answer
            _refusals.keep(key, str(refusal))
            raise
        if mdp.has_masks:  # an unavailable action is carried out as the first available one
            first = np.take_along_axis(gaps, mdp.action_mask.argmax(axis=1)[None, :, None], axis=2)
            gaps = np.where(mdp.action_mask, gaps, first)
        gaps = gaps.reshape(len(gaps), -1)
        _gaps.keep(key, gaps)
    return gaps


def _discounted_gaps(mdp: MDP, gamma: float) -> np.ndarray:
    best = optimum(mdp, gamma)
    with np.errstate(invalid="ignore"):
        return np.where(best.optimal_actions, 0.0, best.v[:, None] - best.q)[None]


def _timed_gaps(mdp: MDP, time_limit: int) -> np.ndarray:
    """By backward induction. It stops once a step adds the same to every V, since the gaps then stay as they are."""
    rows, before, rounding = list[np.ndarray](), np.zeros(mdp.n_states), rounding_per_step(mdp)
    for q, v in islice(backward_induction(mdp, before, 1.0), time_limit):
        if (len(rows) + 1) * q.size > MAX_GAPS or len(rows) == MAX_STEPS_BACK:
            raise PlanningError(
                f"the regret of each action at each of {time_limit:,} steps is too much to keep; shorten the time limit"
            )
        gaps, noise, rise = v[:, None] - q, rounding * np.abs(v).max(), (v - before)[mdp.reachable]
        rows.append(np.where(gaps > noise, gaps, 0.0))
        if (np.abs(rise).max() if mdp.terminated.any() else np.ptp(rise)) <= noise / 8:
            break
        before = v
    return np.array(rows)
