"""`check_model`: a written model against the simulator that it is meant to describe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rl_envs.extraction.access import checked_model
from rl_envs.extraction.audits.differences import first_difference, sampled_difference
from rl_envs.extraction.errors import NoExactModel
from rl_envs.extraction.unwrapping import single_env
from rl_envs.model import MDP, ModelError
from rl_envs.state.errors import Refusal


@dataclass(frozen=True)
class ModelCheck:
    """A check that has passed. `exact` is false if it rests on samples."""

    exact: bool
    method: str

    def __repr__(self) -> str:
        return f"The model agrees with the env, {self.method}."


def check_model(mdp: MDP, env: Any, *, ignore: Iterable[str] = (), max_states: int | None = None) -> ModelCheck:
    """Raise a `ModelError` that names the first difference between a model and an env, if there is one.

    The start, the masks, the probability of each next state or of the end, and the mean reward are compared, in every
    state that can be reached. Where the env cannot be explored, each state and action is sampled instead.

    Args:
        mdp: The model that you wrote. Its states are matched to the env's by their observations, their labels or else
            their numbers.
        env: The simulator that it should describe: a Gymnasium env or its id.
        ignore: Attributes that have no effect, but cannot be traced or saved, such as a connection.
        max_states: Explore up to this many states, even if they seem to have no end. By default up to a million.
    """
    if not isinstance(mdp, MDP):
        raise ValueError(f"check_model takes an MDP and then an env, not a {type(mdp).__name__} first")
    env = env if isinstance(env, MDP) else single_env(env)
    try:
        model = checked_model(env, ignore, max_states)
        if model.note:
            raise NoExactModel(model.note)
        difference = first_difference(mdp, model.mdp, by_outcome=False)
        check = ModelCheck(True, f"exactly, in all {model.mdp.reachable.sum():,} states that can be reached")
    except NoExactModel as error:
        try:
            difference, method = sampled_difference(mdp, env, by_outcome=False)
        except Refusal:
            raise error from None
        check = ModelCheck(False, f"as sampled {method}. That is no proof, but {error}")
    if difference:
        raise ModelError(f"the model is not the env's: {difference}")
    return check
