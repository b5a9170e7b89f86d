"""`evaluate`: exact scores where the env has a finite model, and samples where it has none."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rl_agents.evaluation.networks import is_recurrent
from rl_agents.evaluation.policies import read_policy
from rl_agents.evaluation.sampling import DEFAULT_EPISODES, MAX_EPISODE_STEPS, SampledScore, sample_score
from rl_agents.planning import PlanningError, Values, optimum, policy_values
from rl_agents.planning.horizon import expected_return
from rl_envs.env.access import EnvModel, NoExactModel, NotFinite, env_model, single_env
from rl_envs.model.checks import check_count, check_number

DEFAULT_GAMMA = 0.99


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """A policy's exact score, under three objectives that are never mixed.

    `value` is the discounted return from the start distribution, with no time limit. `regret` is the optimal value
    minus that. `episode_return` is the undiscounted expected return within the env's time limit.
    """

    exact: ClassVar[bool] = True
    values: Values
    policy: np.ndarray  # (S, A) probabilities
    time_limit: int | None
    optimal_value: float
    error_bound: float  # of `value`, `regret` and `v`

    @property
    def gamma(self) -> float:
        return self.values.gamma

    @property
    def v(self) -> np.ndarray:
        return self.values.v

    @property
    def q(self) -> np.ndarray:
        return self.values.q

    @cached_property
    def value(self) -> float:
        return self.values.value

    @property
    def regret(self) -> float:
        gap = 0.0 if self.value == self.optimal_value else self.optimal_value - self.value
        return gap if gap > 4 * np.spacing(abs(self.value)) or gap == np.inf else 0.0

    @cached_property
    def episode_return(self) -> float:
        """With no time limit this may be infinite; if it is undefined, reading it raises a `PlanningError`."""
        if self.time_limit is not None:
            return expected_return(self.values.mdp, self.policy, self.time_limit)
        try:
            return policy_values(self.values.mdp, self.policy, 1.0).value
        except PlanningError as error:
            raise PlanningError(f"no episode_return, since the env has no time limit and {error}") from None

    def figures(self) -> dict[str, float]:
        """The three objectives by name, with NaN for an episode return that does not exist."""
        try:
            episode_return = self.episode_return
        except PlanningError:
            episode_return = np.nan
        return {"value": self.value, "regret": self.regret, "episode_return": episode_return}

    def __repr__(self) -> str:
        figures = ", ".join(f"{name}={figure:.6g}" for name, figure in self.figures().items())
        return f"Score({figures}, gamma={self.gamma}, exact)"


class Scorer:
    """Scores many policies on one env, reading its model once. The arguments are those of `evaluate`."""

    def __init__(
        self,
        env: Any,
        gamma: float,
        *,
        deterministic: bool = True,
        episodes: int | None = None,
        seed: int = 0,
        max_steps: int = MAX_EPISODE_STEPS,
    ) -> None:
        self.env = single_env(env) if isinstance(env, str) else env
        self.gamma, self.deterministic = check_number("gamma", gamma, 0, 1), deterministic
        self.episodes = DEFAULT_EPISODES if episodes is None else check_count("episodes", episodes, 2, 10_000_000)
        self.seed, self.max_steps = check_count("seed", seed, 0), check_count("max_steps", max_steps)
        self.model: EnvModel | None = None
        self._last: Score | None = None
        if episodes is None:
            try:
                self.model = env_model(self.env)
            except NotFinite:
                pass
            except NoExactModel as error:
                raise NoExactModel(f"{error}. To score by sampling instead, pass episodes=100") from None

    def __call__(self, agent: Any) -> Score | SampledScore:
        if self.model is None or is_recurrent(agent):
            return sample_score(
                agent, self.env, self.gamma, self.deterministic, self.episodes, self.seed, self.max_steps
            )
        mdp, policy = self.model.mdp, read_policy(agent, self.model, self.deterministic)
        if self._last is None or not np.array_equal(policy, self._last.policy):
            best, values = optimum(mdp, self.gamma), policy_values(mdp, policy, self.gamma)
            bound = values.error_bound + best.error_bound
            self._last = Score(values, policy, self.model.time_limit, best.value, bound)
        return self._last


def evaluate(
    agent: Any,
    env: Any,
    gamma: float | None = None,
    *,
    deterministic: bool = True,
    episodes: int | None = None,
    seed: int = 0,
    max_steps: int = MAX_EPISODE_STEPS,
) -> Any:
    """Score an agent on an env or an `MDP`. Neither is changed, and nor is any random generator.

    Returns a `Score`, or a `SampledScore` for an env with no finite model, a recurrent policy or given `episodes`.

    Args:
        agent: One of ours, an SB3 model, anything with `predict`, a `Solution`, (S,) actions, (S, A) probabilities,
            or a function from an observation to an action or to probabilities.
        gamma: By default the agent's own, or else 0.99.
        deterministic: Score the greedy policy or, if False, the one that `predict` samples from.
        episodes, seed, max_steps: How many episodes to sample, from which seed, and when to give up on an endless one.
    """
    gamma = gamma_of(agent, gamma)
    return Scorer(env, gamma, deterministic=deterministic, episodes=episodes, seed=seed, max_steps=max_steps)(agent)


def gamma_of(agent: Any, gamma: float | None) -> float:
    return getattr(agent, "gamma", DEFAULT_GAMMA) if gamma is None else gamma
