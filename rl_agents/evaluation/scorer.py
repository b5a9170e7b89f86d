"""`evaluate`: exact scores where the env has a finite model and the agent a policy table, and samples elsewhere."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from rl_agents.adapters import NotATable, OffModel, Policy, objective_for
from rl_agents.adapters.dispatch import check_is_agent
from rl_agents.evaluation.episode_returns import EpisodeReturns
from rl_agents.evaluation.intervals import UNKNOWN
from rl_agents.evaluation.rollouts import play
from rl_agents.evaluation.sampled_score import SampledScore, check_range, sampled_score
from rl_agents.evaluation.score import Score
from rl_agents.evaluation.scored_env import PolicyTable, ScoredEnv
from rl_agents.planning import Objective, Values, optimum
from rl_agents.planning.objectives import objective_of
from rl_agents.planning.policies import carried_out
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.graphs import paths_to
from rl_agents.planning.ranges import Range, episode_range, policy_range, value_range
from rl_agents.planning.request import Request
from rl_envs import MDP, NoExactModel
from rl_envs.extraction import EnvModel, Limits, check_has_long_run
from rl_envs.utils.arguments import check_count
from rl_envs.utils.cache import RecentCache

DEFAULT_EPISODES = 100
MAX_EPISODE_STEPS = 10_000
# Training runs pass through the same policies, so scores are cached, up to this many state-action pairs in all.
CACHED_PAIRS = 1_000_000
# Scoring can fall back on sampling, so it explores fewer states than `get_mdp`, and fewer still for a range alone.
SCORING_LIMITS, RANGE_LIMITS = Limits(200_000, is_wary=True), Limits(3_000, is_wary=True)


class Scorer:
    """Scores many agents on one env, finding its model once. The arguments are those of `evaluate`.

    `fallback_episodes` are played where there is no exact score. `model` is None if the env has none.
    """

    def __init__(
        self,
        env: Any,
        objective: float | Objective,
        *,
        deterministic: bool = True,
        episodes: int | None = None,
        seed: int = 0,
        max_steps: int = MAX_EPISODE_STEPS,
        return_range: Any = None,
        value_range: Any = None,
        fallback_episodes: int = DEFAULT_EPISODES,
    ) -> None:
        self.objective, self.deterministic = objective_of(objective), deterministic
        self.episodes = fallback_episodes if episodes is None else check_count("episodes", episodes, 2, 10_000_000)
        self.seed, self.max_steps = check_count("seed", seed, 0), check_count("max_steps", max_steps)
        self._given_ranges = check_range("return_range", return_range), check_range("value_range", value_range)
        self.scored_env = ScoredEnv(env, SCORING_LIMITS if episodes is None else RANGE_LIMITS, self.objective.horizon)
        self.model: EnvModel | None = None
        self.reason = "" if episodes is None else "episodes was given"  # why every score is sampled
        self._ranges: dict[bool, tuple[Range, Range]] = {}
        self._scores: RecentCache[Any, Score] = RecentCache(1)
        try:
            self.model = self.scored_env.model
            self._scores = RecentCache(max(CACHED_PAIRS // max(self.model.mdp.action_mask.size, 100), 1))
        except NoExactModel as error:
            self.reason = self.reason or str(error)
        if self.model is not None and self.objective.criterion == "average" and not self.scored_env.is_bare:
            check_has_long_run(self.model.mdp)

    def __call__(self, agent: Any) -> Score | SampledScore:
        policy, reason = self.policy(agent), self.reason
        if not reason:
            try:
                return self._exact(policy, self.scored_env.read(policy))
            except NotATable as cause:
                reason = str(cause) if isinstance(cause, OffModel) else f"the agent has no policy table: {cause}"
        env = self.scored_env.env
        episodes = play(policy, env, self.model, self.objective, self.episodes, self.seed, self.max_steps)
        policy.check_was_consulted()
        ranges = self.ranges(per_episode=True)
        largest = max(map(abs, ranges[1]))
        if self.model is not None and self.objective.tail_weight:
            largest = max(np.abs(each.mdp.rewards).max() for each in self._models or [self.model])
            largest /= 1 - self.objective.gamma
        return sampled_score(
            episodes, self.objective, self.scored_env.time_limit is None, reason, ranges, float(largest)
        )

    def policy(self, agent: Any) -> Policy:
        return self.scored_env.policy(
            agent, self.deterministic, self.model.mdp if self.model else None, self.objective.horizon
        )

    def ranges(self, *, per_episode: bool) -> tuple[Range, Range]:
        """The ranges of `episode_return` and `value` over all agents: of one episode, or of the expectation."""
        if per_episode not in self._ranges:
            self._ranges[per_episode] = self._compute_ranges(per_episode)
        return self._ranges[per_episode]

    def _compute_ranges(self, per_episode: bool) -> tuple[Range, Range]:
        find, found = episode_range if per_episode else policy_range, list[tuple[Range, Range]]()
        # Noise may go beyond the two values that a model holds for it.
        for model in (each for each in self._models if not (per_episode and each.has_reward_noise)):
            returns = find(model.mdp, 1.0, model.time_limit)
            mdp, objective = model.mdp, self.objective
            values = find(mdp, objective.gamma, objective.horizon) if per_episode else value_range(mdp, objective)
            found.append((returns, values))
        joined = [functools.reduce(Range.joined, column) for column in zip(*found, strict=True)] or [UNKNOWN] * 2
        return self._given_ranges[0] or joined[0], self._given_ranges[1] or joined[1]

    @property
    def model_of_any_play(self) -> EnvModel | None:
        """Unlike `model`, it also has what a simulator does with a masked action."""
        return next(iter(self._models), None)

    @functools.cached_property
    def _models(self) -> list[EnvModel]:
        """The model that covers whatever an agent may do, in a list that is empty if there is none."""
        if self.model is None or self.model.replaces_actions or not self.model.mdp.has_masks:
            return [self.model] if self.model else []
        try:
            return [self.scored_env.variant(self.model, heeds_masks=False)]
        except NoExactModel as error:  # if a masked action raises an error, no scored agent takes one
            return [self.model] if error.__cause__ is not None else []

    def _exact(self, policy: Policy, policy_table: PolicyTable) -> Score:
        model = policy_table.model
        key = model, policy_table.chosen.shape, policy_table.chosen.tobytes()
        if known := self._scores.get(key):
            return known
        mdp, table = model.mdp, policy_table.carried_out
        values, best = _values(mdp, self.objective.checked_policy(table), self.objective), optimum(mdp, self.objective)
        # The rounding error of averaging each V over the start states, and of subtracting the two averages.
        sizes = np.abs([best.v[mdp.start > 0], values.v[mdp.start > 0]])
        rounding = (sizes.shape[1] + 5) * np.finfo(float).eps * sizes[np.isfinite(sizes)].max(initial=0.0)
        unavailable = (
            (policy_table.chosen * ~mdp.action_mask).sum(axis=1) * ~mdp.absorbing if table.ndim == 2 else np.zeros(0)
        )
        episodes = EpisodeReturns(mdp, table, model.time_limit)
        bound = values.error_bound + best.error_bound + float(rounding)
        score = Score(values, table, model.time_limit, best.value, bound, self.notes(model), unavailable, episodes)
        if table.ndim == 2:
            self._scores.keep(key, score)
        return score

    def notes(self, model: EnvModel) -> tuple[str, ...]:
        notes = [model.note]
        if alike := model.mdp.look_alikes.sum():
            notes.append(f"{alike:,} states look like another, and regret is to an agent that sees the state")
        if model.ends_at_limit:
            notes.append("the time limit ends the episode, since a count of steps is part of the state")
        elif model.mdp.truncated is not None:
            notes.append("a truncation by the env ends the episode, since its cause is part of the state")
        if model.variant is not None and not model.variant.heeds_masks:
            notes.append("it takes actions that the env masks, so the model and the optimum have those too")
        return tuple(filter(None, notes))


def _values(mdp: MDP, table: np.ndarray, objective: Objective) -> Values:
    """NaN wherever the policy could get to a state for which it has no action."""
    values = objective.values(mdp, carried_out(mdp, table), Request("direct"))
    if not (has_no_action := ~table.any(axis=-1) & ~mdp.absorbing).any():
        return values
    is_unknown = np.zeros(mdp.n_states, bool)
    if table.ndim == 2:
        is_unknown = paths_to(Problem.of(mdp, 1.0), table.ravel() > 0, has_no_action)[0]
    for time in reversed(range(len(table)) if table.ndim == 3 else range(1)):
        leads_there = (mdp.continuation_matrix @ is_unknown > 0).reshape(mdp.action_mask.shape) & mdp.action_mask
        if table.ndim == 3:
            is_unknown = has_no_action[time] | (leads_there & (table[time] > 0)).any(axis=1)
    return dataclasses.replace(
        values, v=np.where(is_unknown, math.nan, values.v), q=np.where(leads_there, math.nan, values.q)
    )


def evaluate(
    agent: Any,
    env: Any,
    gamma: float | Objective | None = None,
    *,
    horizon: int | None = None,
    criterion: str | Objective | None = None,
    deterministic: bool = True,
    episodes: int | None = None,
    seed: int = 0,
    max_steps: int = MAX_EPISODE_STEPS,
    return_range: tuple[float, float] | None = None,
    value_range: tuple[float, float] | None = None,
) -> Any:
    """Score an agent on an env. Neither is changed, and nor is any random generator.

    Returns a `Score`, which is exact, or else a `SampledScore`, whose `reason` says why it is not.

    Args:
        agent: One of ours, an SB3 model, anything with `predict`, a `Solution`, `Greedy(q)`, (S,) actions, (S, A)
            probabilities, or a dict or function from an observation to an action or to probabilities. A policy may
            depend on the time: as such an array for each step, or as a function of the observation and the time.
        env: A Gymnasium env under any wrappers, its id, a vector env of identical ones, or an `MDP`.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times. By default the agent's own, or
            else 0.99; with a `horizon`, 1.
        horizon: Count only the rewards of this many steps. By default the agent's own, if it has one.
        criterion: What is summed: "discounted", "total", "finite-horizon" or "average" (reward per step); or an
            `Objective`, such as `Average()`. By default it follows from `gamma` and `horizon`.
        deterministic: Score the greedy policy or, if False, the one that `predict` samples from.
        episodes: Sample this many episodes even if an exact score is possible. Where none is, 100 are played.
        seed: Fixes the episodes, if the score is sampled.
        max_steps: Where the env has no time limit, give up on a sampled episode after this many steps.
        return_range: (least, most) that one episode can earn, undiscounted. Without a model, a sampled score needs it
            for the interval of `episode_return`.
        value_range: (least, most) that one episode can earn, discounted, for the interval of `value`.
    """
    check_is_agent(agent)
    options: dict[str, Any] = {"episodes": episodes, "seed": seed, "max_steps": max_steps}
    options |= {"deterministic": deterministic, "return_range": return_range, "value_range": value_range}
    return Scorer(env, objective_for(agent, gamma, horizon, criterion), **options)(agent)
