"""Which runs train on an explored simulator's twin, in place of the simulator.

A twin gives the same observations, rewards, endings and masks with the same probabilities, and nothing else: no `info`,
no attributes, no side effects. So it stands in only where all the code that could look at the env is ours.
"""

from typing import Any

from rl_agents.algorithms.deep.base import NetworkAgent
from rl_agents.algorithms.model_based.planner import Planner
from rl_agents.evaluation import Scorer
from rl_agents.jit.user_code import is_ours
from rl_agents.training.agent import Agent
from rl_envs import MDP, NoExactModel, get_mdp, tabulate
from rl_envs.env.layers import COUNTING_WRAPPERS, RECORDING_WRAPPERS, is_one_of, wrappers


def twin_of(scorer: Scorer) -> Any:
    """The twin of the scorer's env, or None if the env was not explored or has to be stepped for every agent."""
    env, model = scorer.scored_env.env, scorer.model
    if model is None or model.variant is None or model.note or any(map(_records_steps, wrappers(env))):
        return None
    try:
        twin = tabulate(env)
    except NoExactModel:
        return None
    return twin if (twin.observation_space, twin.action_space) == (env.observation_space, env.action_space) else None


def can_train_on(twin: Any, kind: Any) -> bool:
    """Whether an agent of this class would learn from the twin just as from the simulator."""
    if twin is None or not _has_only_our_methods(kind) or issubclass(kind, Planner):  # which takes no steps
        return False
    return not _needs_more_masks(kind, get_mdp(twin))


def _records_steps(wrapper: Any) -> bool:
    """Whether it leaves a record that outlasts the run, such as a video or a `Monitor`'s file."""
    if is_one_of(wrapper, COUNTING_WRAPPERS):
        return getattr(wrapper, "results_writer", None) is not None
    return is_one_of(wrapper, RECORDING_WRAPPERS)


def _has_only_our_methods(kind: Any) -> bool:
    """True also for a class from `make_agent`, whose rule sees only the table and the step."""
    if not (isinstance(kind, type) and issubclass(kind, Agent)):
        return False
    members = (each for base in kind.__mro__[:-1] if not is_ours(base) for each in vars(base).values())
    return all(is_ours(each) for each in members if hasattr(each, "__get__"))


def _needs_more_masks(kind: type, mdp: MDP) -> bool:
    """A model has neither what a masked action does, nor the mask at the step that truncates an episode.

    Networks take masked actions. A table keeps a mask for each row, but features come with the env's mask.
    """
    needs_last_mask = mdp.truncated is not None and not hasattr(kind, "rows")
    return mdp.has_masks and (issubclass(kind, NetworkAgent) or needs_last_mask)
