"""A source opens the world for a run: an env's for `learn`, or a data set's for `learn_from`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents.offline.steps import Steps
from rl_agents.training.envs.bookmarks import Bookmark, make_bookmark, resume
from rl_agents.training.envs.known_envs import CannotSimulate, KnownEnvs
from rl_agents.training.envs.monitors import update_wrapper
from rl_agents.training.envs.steppers import GymnasiumVector, MaskedObservation, stepper_for
from rl_agents.training.limits import NEVER
from rl_agents.training.worlds.logged import LoggedWorld
from rl_agents.training.worlds.simulated import SimulatedWorld
from rl_agents.training.worlds.stepped import StepListener, SteppedWorld
from rl_agents.training.worlds.world import NONE, new_records
from rl_envs import MDP
from rl_envs.extraction import warn_of_traps


class Source:
    """`envs` has a record for each episode. `reason` says why Python steps the world, and is empty if it does not."""

    why_compiled: str
    world: Any

    def __init__(self, agent: Any, n_envs: int) -> None:
        self.agent, self.env, self.envs, self.reason = agent, agent.env, new_records(n_envs), ""

    def inspect(self) -> None:
        """Read the env again, since the user's code may have changed it."""

    def start(self, next_seed: Callable[[], int | None], may_simulate: bool) -> None:
        """Open the world, with the episodes under way."""
        raise NotImplementedError

    def position(self) -> Any:
        """Where the real envs are, if the world is simulated and so would not notice someone else stepping them."""

    def reopen(self, position: Any, may_simulate: bool) -> None:
        """Build a simulated world again, or put a stepped one in its place. The envs should be at `position`."""

    def make_room(self) -> int:
        """Returns how many rounds the agent's table has rows for."""
        return NEVER

    def update_envs(self, ended: np.ndarray, rounds: int, pace: float) -> None:
        """Put the real envs where the simulated world is, after `rounds` rounds in all, of `pace` seconds each."""

    def bookmark(self) -> tuple[Bookmark | None, list[MaskedObservation] | None]:
        """Where the episodes stand, and the observations there if only the env could tell them."""
        return None, None


class DataSource(Source):
    why_compiled = "the data set is read by compiled code"

    def __init__(self, agent: Any, data: Steps) -> None:
        super().__init__(agent, 1)
        agent.check_tables()
        self.world = LoggedWorld(agent, data, self.envs)

    def start(self, next_seed: Callable[[], int | None], may_simulate: bool) -> None:
        self.agent.begin_episodes(1)
        next_seed()  # `learn` makes this draw too, so the agent's later draws are the same in both


class EnvSource(Source):
    """It simulates the agent's env if that is known to do nothing but follow a model, and else steps it."""

    why_compiled = "following the env's model is the same as stepping it"

    def __init__(self, agent: Any, listener: StepListener | None) -> None:
        if agent.env is None:
            raise ValueError("the env was taken from the agent during a run")
        self._stepper, self._listener = stepper_for(agent.env), listener
        super().__init__(agent, self._stepper.count)
        self._known: Any = None  # the `KnownEnvs`, if they are known
        self.world = None

    def inspect(self) -> None:
        try:
            self._known = KnownEnvs(self.env)
        except CannotSimulate as obstacle:
            self._known, self.reason = None, self.reason or str(obstacle)
            return
        if isinstance(self._known.model, MDP):
            self.agent.observation_encoder.read_model(self._known.model, self.agent)
        if self._listener is not None:
            self.reason = self.reason or "a callback must see every step"

    def start(self, next_seed: Callable[[], int | None], may_simulate: bool) -> None:
        """Go on from the agent's bookmark if that can be reached, and else reset the envs."""
        known, progress = self._known, self.agent.training_progress
        if known is not None and isinstance(known.model, MDP):
            warn_of_traps(known.model, known.time_limit)
        found = progress.bookmark and resume(progress.bookmark, progress.observations, self._stepper, known, self.envs)
        if found:
            self._open(found, may_simulate)
            return
        self.agent.begin_episodes(len(self.envs))
        self._open(self._stepper.reset(next_seed()), may_simulate)
        self.envs["restart"] = self.envs["state"]

    def position(self) -> Any:
        return self._simulated.position() if isinstance(self.world, SimulatedWorld) else None

    def reopen(self, position: Any, may_simulate: bool) -> None:
        if not isinstance(self.world, SimulatedWorld):
            return
        if position != self._simulated.position():
            self.reason = "a callback has used the env"
        if isinstance(self._stepper, GymnasiumVector):
            self._stepper.waiting = self._waiting()
        is_starting = self.envs["restart"] != NONE
        self._open(self._simulated.observations(self.world.dynamics.states.tolist()), may_simulate)
        self.envs["restart"][is_starting] = self.envs["state"][is_starting]

    def make_room(self) -> int:
        return NEVER if self._known else self.agent.observation_encoder.make_room(len(self.envs), self.agent)

    def update_envs(self, ended: np.ndarray, rounds: int, pace: float) -> None:
        if isinstance(self.world, SimulatedWorld):
            waiting = self._waiting()
            self._simulated.move_to(self.world.dynamics.states, self.envs["length"], waiting)
            for wrapper, index in self._simulated.monitors:
                update_wrapper(wrapper, index, ended, (rounds - ended["round"]) * pace, pace, self.envs, waiting)

    def bookmark(self) -> tuple[Bookmark | None, list[MaskedObservation] | None]:
        observations = self.world.observations if self._known is None and isinstance(self.world, SteppedWorld) else []
        return make_bookmark(self._stepper, self._known, self.envs, observations), observations

    def _open(self, observations: list[MaskedObservation], may_simulate: bool) -> None:
        if may_simulate and not self.reason:
            try:
                self.world = SimulatedWorld(self.agent.observation_encoder, self._known, self.envs)
                self._simulated: KnownEnvs = self._known
                return
            except CannotSimulate as obstacle:
                self.reason = str(obstacle)
        self.make_room()
        self.world = SteppedWorld(self.agent, self._stepper, self.envs, observations, self._listener)

    def _waiting(self) -> np.ndarray:
        """The envs whose next step will only reset them."""
        return (self.envs["terminated"] | self.envs["truncated"]) & self._simulated.resets_next_step
