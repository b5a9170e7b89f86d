"""An env as scoring sees it, and an agent's tables over its model."""

import functools
from typing import Any, NamedTuple

import numpy as np

from rl_agents.adapters import NotATable, Policy, Setting, as_policy, read_policy, read_q
from rl_agents.adapters.dispatch import check_is_agent, with_q_values
from rl_agents.adapters.isolation import borrowed_agent, envs_held_by
from rl_agents.evaluation.rollouts import some_observations
from rl_agents.planning.policies import first_unavailable, redirect_masked, takes_time_argument
from rl_envs import MDP, NoExactModel, TabularEnv
from rl_envs.env.layers import time_limit
from rl_envs.extraction import DEFAULT_LIMITS, EnvModel, Limits, env_model, single_env
from rl_envs.model.observations import StateNumbers
from rl_envs.utils.spaces import batch_of, leaves


class PolicyTable(NamedTuple):
    """What an agent does in each state of a model."""

    model: EnvModel
    chosen: np.ndarray  # (S, A) probabilities, or such a table for each time, with zeros where it has no action

    @property
    def carried_out(self) -> np.ndarray:
        """`chosen`, with each unavailable action replaced as the env would."""
        mdp = self.model.mdp
        return redirect_masked(self.chosen, mdp.action_mask) if mdp.has_masks else self.chosen


class ScoredEnv:
    """An env, an id, a vector env or an `MDP`. Each of its models is found once."""

    def __init__(self, env: Any, limits: Limits = DEFAULT_LIMITS, horizon: int | None = None) -> None:
        self.is_bare = isinstance(env, MDP)
        self.env: Any = TabularEnv(mdp=env) if self.is_bare else single_env(env)
        self._normaliser, self._limits, self._horizon = _normaliser_of(env), limits, horizon
        self._variants: dict[Any, EnvModel] = {}

    @functools.cached_property
    def model(self) -> EnvModel:
        """Raises `NoExactModel`."""
        return env_model(self.env, limits=self._limits, horizon=self._horizon)

    @property
    def time_limit(self) -> int | None:
        """A wrapper's or, once the model has been found, also the env's own."""
        return self.model.time_limit if "model" in vars(self) else time_limit(self.env)

    def variant(self, model: EnvModel, **changes: Any) -> EnvModel:
        """The simulator's model under other assumptions, such as with the masked actions too."""
        assert model.variant is not None
        wanted = model.variant._replace(**changes)
        if wanted not in self._variants:
            self._variants[wanted] = env_model(self.env, wanted, self._limits)
        return self._variants[wanted]

    def policy(self, agent: Any, deterministic: bool, mdp: MDP | None, horizon: int | None = None) -> Policy:
        spaces = self.env.observation_space, self.env.action_space
        steps = max(horizon or 0, self.time_limit or 0) if takes_time_argument(agent) else 0
        policy = as_policy(agent, Setting(*spaces, deterministic, mdp, self._normaliser, horizon, steps))
        policy.check_observations(lambda: self._observations)
        if mdp is not None and isinstance(self.env.unwrapped, TabularEnv):
            self._check_numbering(policy, mdp)
        return policy

    def read(self, policy: Policy, model: EnvModel | None = None) -> PolicyTable:
        """Raises `NotATable`. What a simulator does with a masked action is explored only if the agent takes one."""
        model = model or self.model
        if (
            model.needs_python_actions
            and policy.table_for(model.mdp) is None
            and self._gives_numpy_ints(policy, model.mdp)
        ):
            model = self.variant(model, numpy_actions=True)
        chosen = read_policy(policy, self.env, model)
        if model.replaces_actions or chosen.ndim == 3 or first_unavailable(model.mdp, chosen) is None:
            return PolicyTable(model, chosen)
        try:
            return self.read(policy, self.variant(model, heeds_masks=False))
        except NotATable:
            raise
        except NoExactModel as error:
            raise NotATable(f"it takes actions that the env masks, and with those {error}") from None

    def _gives_numpy_ints(self, policy: Policy, mdp: MDP) -> bool:
        state = int(mdp.start.argmax())
        with borrowed_agent(policy, 0):
            mask = mdp.action_mask[state].copy() if policy.gets_masks(self.env, mdp) else None
            action = policy.act([mdp.observations[state]], [mask], [None], np.random.default_rng(0), True)[0]
        return any(isinstance(part, np.integer) for _, part in leaves(self.env.action_space, action))

    @functools.cached_property
    def _observations(self) -> Any:
        """A batch of typical observations: from the model if that has been found, or else from random play."""
        known = vars(self).get("model")
        if known is None:
            return batch_of(self.env.observation_space, some_observations(self.env))
        states = np.flatnonzero(known.mdp.reachable)
        return known.mdp.observations(np.resize(states[:: max(len(states) // 1_000, 1)], 1_000))

    def _check_numbering(self, policy: Policy, mdp: MDP) -> None:
        """Refuse an agent that may have learnt other state numbers than those that `from_function` gave."""
        seen, labels = mdp.observations, mdp.state_labels
        if policy.reads_info or labels is None or not isinstance(seen, StateNumbers) or seen.is_given:
            return
        if labels != tuple(range(len(labels))):
            held = [each.unwrapped for each in envs_held_by(policy)]
            if (held or self.is_bare) and not any(
                getattr(getattr(each, "mdp", None), "state_labels", None) == labels for each in held
            ):
                raise ValueError(
                    f"the model numbers its states as it met them, such as {mdp.name_of(len(labels) - 1)}, and "
                    "this agent may have learnt other numbers. Give from_function observe= and observation_space=; "
                    'or, if it learnt on this model, pass gym.make("Tabular-v0", mdp=mdp)'
                )


def policy_of(agent: Any, env: Any, *, deterministic: bool = True) -> np.ndarray:
    """The (S, A) probabilities of the actions that `env` carries out for this agent; zeros where it has none.

    Args:
        agent: An agent of ours, an SB3 model, a policy as a table, dict or function, or anything else that `evaluate`
            takes.
        env: A Gymnasium env with a finite model, its id, or an `MDP`.
        deterministic: Use the agent's greedy action or, if False, the probabilities that its `predict` samples from.
    """
    return read_agent(agent, env, deterministic)[1].carried_out


def q_values_of(agent: Any, env: Any) -> np.ndarray | None:
    """The agent's own (S, A) estimate of Q, with -inf for unavailable actions, or None if it has none.

    Args:
        agent: An agent that estimates Q, such as `QLearning`, SB3's DQN or `Greedy(q)`.
        env: A Gymnasium env with a finite model, its id, or an `MDP`.
    """
    check_is_agent(agent := with_q_values(agent))
    scored_env = ScoredEnv(env)
    return read_q(scored_env.policy(agent, True, scored_env.model.mdp), scored_env.model.mdp)


def read_agent(agent: Any, env: Any, deterministic: bool, horizon: int | None = None) -> tuple[Policy, PolicyTable]:
    check_is_agent(agent)
    scored_env = ScoredEnv(env, horizon=horizon)
    policy = scored_env.policy(agent, deterministic, scored_env.model.mdp, horizon)
    try:
        return policy, scored_env.read(policy)
    except NotATable as cause:
        raise NotATable(f"this agent has no policy table, since {cause}. evaluate can sample it") from None


def _normaliser_of(env: Any) -> Any:
    while hasattr(env, "venv") and not hasattr(type(env), "normalize_obs"):
        env = env.venv
    return env if hasattr(env, "venv") else None
