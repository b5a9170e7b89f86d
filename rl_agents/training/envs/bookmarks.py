"""A bookmark says, as plain data, where the episodes stand, so that a later run can go on with them.

Envs that we know are simply put back in their position. Any other single env is reset as it was, and its actions are
replayed. The keys are part of the file format.
"""

import contextlib
from typing import Any

import numpy as np

from rl_agents.training.envs.known_envs import CannotSimulate, KnownEnvs
from rl_agents.training.envs.monitors import update_wrapper
from rl_agents.training.envs.steppers import GymnasiumVector, MaskedObservation, SingleEnv, Stepper
from rl_agents.training.episodes import FINISHED
from rl_envs.env.layers import clocks
from rl_envs.internals.gymnasium import Unavailable, elapsed_steps

Bookmark = dict[str, Any]
EPISODE_FIELDS = ["action", "length", "episode_return"]


def make_bookmark(
    stepper: Stepper, known: KnownEnvs | None, envs: np.ndarray, observations: list[MaskedObservation] | None
) -> Bookmark | None:
    """`observations` are needed only for envs that we do not know. None if the episodes could not be found again."""
    episodes = {"episodes": envs[EPISODE_FIELDS].tolist()}
    if known is not None:
        return episodes | {"position": known.position(), "model": known.name}
    if not (isinstance(stepper, SingleEnv) and observations):
        return None
    replay = {"anchor": stepper.last_reset, "actions": list(stepper.actions)}
    return episodes | replay | {"place": _fingerprint(stepper.env, observations[0])}


def resume(
    bookmark: Bookmark,
    observations: list[MaskedObservation] | None,
    stepper: Stepper,
    known: KnownEnvs | None,
    envs: np.ndarray,
) -> list[MaskedObservation] | None:
    """What the agent sees at the bookmark, or None if that cannot be reached.

    `observations` are those that the run before left, or None if it was on another env.
    """
    if len(bookmark["episodes"]) != len(envs):
        return None
    found = envs.copy()
    for name, column in zip(EPISODE_FIELDS, zip(*bookmark["episodes"], strict=True), strict=True):
        found[name] = column
    if "position" in bookmark:
        observations = _move_to(bookmark, stepper, known, found, is_new=observations is None)
    elif not isinstance(stepper, SingleEnv):
        return None
    elif observations and _fingerprint(stepper.env, observations[0]) == bookmark["place"]:  # it is still there
        stepper.last_reset, stepper.actions = bookmark["anchor"], list(bookmark["actions"])
    else:
        observations = _replay(bookmark, stepper)
    if observations:
        envs[:] = found
    return observations


def is_of_another_problem(bookmark: Bookmark | None, env: Any) -> bool:
    """Whether the bookmark was made in a model that this env is known not to follow."""
    if bookmark is None or "model" not in bookmark:
        return False
    try:
        return KnownEnvs(env).name != bookmark["model"]
    except CannotSimulate:
        return False


def _move_to(
    bookmark: Bookmark, stepper: Stepper, known: KnownEnvs | None, envs: Any, is_new: bool
) -> list[MaskedObservation] | None:
    position = bookmark["position"]
    if known is None or known.name != bookmark["model"]:
        return None  # in another problem, those states may be out of reach
    waiting = np.array(position["waiting"])
    if waiting.any() and not known.resets_next_step:
        return None
    if is_new or known.position() != position:  # a new wrapper needs its reset, even around the old env
        stepper.reset(None)
        if not _restore(known.generators(), position["generators"]):
            return None
        known.move_to(np.array(position["states"]), envs["length"], waiting)
        for wrapper, index in known.monitors:
            update_wrapper(wrapper, index, np.empty(0, FINISHED), np.empty(0), 0.0, envs, waiting)
    envs["truncated"] = waiting
    if isinstance(stepper, GymnasiumVector):
        stepper.waiting = waiting
    return known.observations(position["states"])


def _replay(bookmark: Bookmark, stepper: SingleEnv) -> list[MaskedObservation] | None:
    last_reset = bookmark["anchor"]
    if last_reset is None or not _restore([stepper.env.unwrapped.np_random], [last_reset["generator"]]):
        return None
    observation: Any = stepper.reset(last_reset["seed"])[0]
    for action in bookmark["actions"]:
        observation, *_, restart = stepper.step([action])[0]
        if restart is not None:
            return None
    return [observation] if _fingerprint(stepper.env, observation) == bookmark["place"] else None


def _restore(generators: list[np.random.Generator], states: list[Any]) -> bool:
    if [type(each.bit_generator).__name__ for each in generators] != [each["bit_generator"] for each in states]:
        return False
    for generator, state in zip(generators, states, strict=True):
        generator.bit_generator.state = state
    return True


def _fingerprint(env: Any, observation: MaskedObservation) -> str:
    """Differs if anything else has stepped or reset the env."""
    base, elapsed = env.unwrapped, []
    with contextlib.suppress(Unavailable):  # the rest then has to do
        elapsed = [elapsed_steps(clock) for clock in clocks(env)]
    return f"{base.np_random.bit_generator.state} {elapsed} {getattr(base, 's', None)} {observation[0]}"
