"""Where the episodes stand, as plain data, and the way back there.

Envs that we know are put in their position. Another single env is reset as it was, and the actions are repeated.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents.training.episodes import FINISHED
from rl_agents.training.worlds.known import KnownEnvs
from rl_agents.training.worlds.monitors import tell
from rl_agents.training.worlds.steppers import Arrival, GymnasiumVector, SingleEnv, Stepper
from rl_envs.env.layers import clocks

EPISODE = ["action", "length", "gained"]


def make(
    stepper: Stepper, known: KnownEnvs | None, envs: np.ndarray, arrivals: Callable[[], list[Arrival]]
) -> dict[str, Any] | None:
    episodes = {"episodes": envs[EPISODE].tolist()}
    if known is not None:
        return episodes | {"position": known.position(), "model": known.name}
    if not isinstance(stepper, SingleEnv):
        return None
    way = {"anchor": stepper.anchor, "actions": list(stepper.actions)}
    return episodes | way | {"place": _place(stepper.env, arrivals()[0])}


def resume(
    bookmark: dict[str, Any],
    arrivals: list[Arrival] | None,
    stepper: Stepper,
    known: KnownEnvs | None,
    envs: np.ndarray,
) -> list[Arrival] | None:
    """What the agent sees there, or None if the episodes cannot be found again. `arrivals` are the last that it saw."""
    if len(bookmark["episodes"]) != len(envs):
        return None
    found = envs.copy()
    for name, column in zip(EPISODE, zip(*bookmark["episodes"], strict=True), strict=True):
        found[name] = column
    if "position" in bookmark:
        arrivals = _moved(bookmark, stepper, known, found)
    elif not isinstance(stepper, SingleEnv):
        return None
    elif arrivals and _place(stepper.env, arrivals[0]) == bookmark["place"]:
        stepper.anchor, stepper.actions = bookmark["anchor"], list(bookmark["actions"])
    else:
        arrivals = _replayed(bookmark, stepper)
    if arrivals:
        envs[:] = found
    return arrivals


def _moved(bookmark: dict[str, Any], stepper: Stepper, known: KnownEnvs | None, envs: Any) -> list[Arrival] | None:
    position = bookmark["position"]
    if known is None or known.name != bookmark["model"]:
        return None  # in another problem, those states may be out of reach
    waiting = np.array(position["waiting"])
    if waiting.any() and not known.waits:
        return None
    if known.position() != position:
        stepper.reset(None)
        if not _restore(known.generators(), position["generators"]):
            return None
        known.move_to(np.array(position["states"]), envs["length"], waiting)
        for wrapper, index in known.counters:
            tell(wrapper, index, np.empty(0, FINISHED), np.empty(0), 0.0, envs, waiting)
    envs["truncated"] = waiting
    if isinstance(stepper, GymnasiumVector):
        stepper.waiting = waiting
    return known.arrivals(position["states"])


def _replayed(bookmark: dict[str, Any], stepper: SingleEnv) -> list[Arrival] | None:
    anchor = bookmark["anchor"]
    if anchor is None or not _restore([stepper.env.unwrapped.np_random], [anchor["generator"]]):
        return None
    arrival: Any = stepper.reset(anchor["seed"])[0]
    for action in bookmark["actions"]:
        arrival, *_, restart = stepper.step([action])[0]
        if restart is not None:
            return None
    return [arrival] if _place(stepper.env, arrival) == bookmark["place"] else None


def _restore(generators: list[np.random.Generator], states: list[Any]) -> bool:
    if [type(each.bit_generator).__name__ for each in generators] != [each["bit_generator"] for each in states]:
        return False
    for generator, state in zip(generators, states, strict=True):
        generator.bit_generator.state = state
    return True


def _place(env: Any, arrival: Arrival) -> str:
    """Differs if anything else has stepped or reset the env."""
    base, elapsed = env.unwrapped, [clock._elapsed_steps for clock in clocks(env)]
    return f"{base.np_random.bit_generator.state} {elapsed} {getattr(base, 's', None)} {arrival[0]}"
