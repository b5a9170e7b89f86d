"""Whether the loop runs compiled or in Python."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents.jit.kernels import bound_kernel, why_not_compiled
from rl_agents.jit.structs import Struct
from rl_agents.jit.user_code import CannotCompile, is_ours, methods_of, users_code
from rl_agents.training.loop import loop

CALLED_BY_THE_LOOP = ("act", "update", "make_step", "after_round")
MAX_COMPILATIONS = 3  # in one run


class LoopCompiler:
    """It compiles wherever that gives the same result. `reason` says why it does not; it then holds for the whole run.

    numba freezes the globals that a user's code reads. So that code has a version, which changes with those values,
    and each version is compiled anew.
    """

    def __init__(self, agent: Any) -> None:
        self.reason, self._agent, self._reads_globals = "", agent, False
        self._versions: list[str] = []  # the last one is in force; it is empty if all the code is ours

    @property
    def is_compiled(self) -> bool:
        return not self.reason

    @property
    def runs_users_code(self) -> bool:
        return self.is_compiled and bool(self._versions[-1])

    def inspect(self) -> None:
        """Read the agent's code again, since the user's code may have changed it, or a value that it reads."""
        agent = self._agent
        if self.reason:
            return
        if not agent.can_compile:
            self.reason = "the agent has no compiled form"
        elif not agent.compiled:
            self.reason = "compiled=False"
        elif why_not_compiled():
            self.reason = why_not_compiled()
        else:
            try:
                self._read_version()
            except CannotCompile as obstacle:
                self._give_up(obstacle)

    def bind(self, world: Any, stop: np.ndarray, why_stepped: str) -> Callable[[], None]:
        """The loop with its arguments. Compiled, it holds the agent's arrays and numbers as they are now."""
        agent = self._agent
        arguments = agent, world, agent.training_progress.log, stop
        if self._reads_globals:  # an env or a callback that runs at each step could change them
            self.reason = self.reason or why_stepped
        if self.is_compiled:
            notice = agent.compile_notice and agent.compile_notice.format(type(agent).__name__)
            try:
                bound = bound_kernel(loop, *arguments, version=self._versions[-1], notice=notice)
                self.reason = "numba cannot compile the loop" if bound.func is loop else ""
                return bound
            except CannotCompile as obstacle:
                self._give_up(obstacle)
        return functools.partial(loop, *arguments)

    def _read_version(self) -> None:
        state = self._agent.state_dict()
        kinds = [type(each) for each in (self._agent, *state.values()) if isinstance(each, Struct)]
        if replaced := state.keys() & methods_of(kinds[0]).keys():
            raise CannotCompile(f"its method {min(replaced)} has been replaced on the instance")
        version, self._reads_globals = users_code(kinds, CALLED_BY_THE_LOOP)
        if not all(map(is_ours, kinds)):  # a user's class must stay out of the cache, even if it has no code
            version += "+"
        if self._versions[-1:] != [version]:
            self._versions.append(version)
        if len(self._versions) > MAX_COMPILATIONS:
            self.reason = "the agent reads an outside value that keeps changing"

    def _give_up(self, obstacle: CannotCompile) -> None:
        self.reason = f"numba cannot compile the agent: {obstacle}"
        warnings.warn(f"{type(self._agent).__name__} runs on the slower Python driver; {self.reason}", stacklevel=2)
