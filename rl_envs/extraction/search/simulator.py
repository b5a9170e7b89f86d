"""An env that can be put in any of its states, and whose `reset` and `step` give every outcome with its probability."""

import contextlib
import itertools
import math
import pickle
import random
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from rl_envs.env.layers import MaskReader, has_mask_method
from rl_envs.extraction.draws import following, settled_reward
from rl_envs.extraction.draws.branching import summed
from rl_envs.extraction.draws.patching import Following
from rl_envs.extraction.errors import ReadsLimit, StepError
from rl_envs.extraction.models import Method, Variant
from rl_envs.extraction.tracing.builtins import redirected_builtins
from rl_envs.extraction.tracing.opaque import Opaque
from rl_envs.extraction.tracing.step_counts import NUMBERS, Deadline, Formula
from rl_envs.extraction.tracing.tracer import END, START, STEP, Tracer
from rl_envs.internals.gymnasium import ELAPSED_ATTRIBUTES
from rl_envs.model.actions import Actions, with_numpy_ints
from rl_envs.state.borrowing import borrowed, new_cache, swap_sealed
from rl_envs.state.errors import Refusal, Restart, Unsavable, place_of
from rl_envs.state.guards import is_write_error
from rl_envs.state.rewinding import Position, Rewinder
from rl_envs.state.symbolic import Symbolic
from rl_envs.utils.spaces import copy_of, observation_key, shown

Result = TypeVar("Result")
# (next state, reward, whether it is cut off). An episode that ends with observation n has the next state -1 - n.
# A reward that depends on the step count is an `Expression`.
# For an episode that goes on, the last is False, or else the step at which a `Deadline` would cut it off.
Outcome = tuple[int, Any, Any]
Row = dict[Outcome, float]


class Simulator:
    """States are numbered as they are met. Two are the same if their positions' keys, observations and masks are."""

    def __init__(
        self, env: Any, follower: Following, rewinder: Rewinder, tracer: Tracer, variant: Variant, method: Method
    ) -> None:
        self.env, self.branching, self.rewinder, self.tracer = env, follower.branching, rewinder, tracer
        self._follower, actions = follower, Actions(env.action_space)
        self.n_actions = len(actions)
        self._own_actions = [
            with_numpy_ints(actions[at]) if method.numpy_actions else actions[at] for at in range(len(actions))
        ]
        self._masks = MaskReader(env) if variant.heeds_masks else lambda info: None
        self._has_mask_method = has_mask_method(env)
        self._sealed: list[tuple[Any, str, bytes]] = []
        self.doing = "reset"
        self.forget()

    def forget(self) -> None:
        # For each state:
        self.positions: list[Position] = []
        self.observation_ids: list[int] = []
        self.masks: list[bytes | None] = []
        self.observations: list[Any] = []  # the distinct ones
        self.observation_bytes = 0
        self.endings: dict[Hashable, Position] = {}  # the positions in which episodes have ended
        self._numbers: dict[Hashable, int] = {}
        self._observation_ids: dict[Hashable, int] = {}

    def starts(self, position: Position) -> dict[int, float]:
        """The distribution of the first state, after a `reset` from this position."""
        self._from, self.doing = position, "reset"
        return self._results(self._reset)

    def sample_start(self, position: Position, rng: random.Random) -> int:
        self._from, self.doing = position, "reset"
        return self._sample(self._reset, rng)

    def sample_step(self, state: int, action: int, time: int, rng: random.Random) -> int:
        """The next state of one outcome."""
        self._from, self._action, self.doing = self.positions[state], self._own_actions[action], "step"
        self.tracer.time = time
        return self._sample(self._step, rng)[0]

    def row(self, state: int, action: int, time: int = 0) -> tuple[Row, float]:
        """The outcomes after `time` steps of the episode, and the first later time at which they may be others."""
        tracer = self.tracer
        self._from, self._action, self.doing = self.positions[state], self._own_actions[action], "step"
        tracer.time, tracer.until = time, math.inf
        return self._results(self._step), tracer.until

    def actions(self, state: int) -> Any:
        mask = self.masks[state]
        return range(self.n_actions) if mask is None else [action for action, is_open in enumerate(mask) if is_open]

    def watch_sealed(self, sealed: list[tuple[Any, Any]]) -> None:
        self._sealed = [(value, place.name, pickle.dumps(value)) for value, place in sealed]

    def check(self) -> None:
        """Refuse if something has changed that can be neither followed nor restored."""
        self.rewinder.check_spaces()
        self._follower.check()
        for value, name, content in self._sealed:
            if pickle.dumps(value) != content:
                raise _unsavable(name, value)

    def _sample(self, call: Callable[[], Any], rng: random.Random) -> Any:
        try:
            return self.branching.sample(call, rng)[0]
        except Exception as error:
            self._blame(error)
            raise
        finally:
            self.tracer.questions.clear()

    def _blame(self, error: Exception) -> None:
        if not is_write_error(error):
            self.tracer.blame_answers()

    def _results(self, call: Callable[[], Any]) -> dict[Any, float]:
        results = self._summed(call)
        if self.tracer.questions:
            self.tracer.check_answers(lambda: are_close(self._summed(call), results))
        return results

    def _summed(self, call: Callable[[], Any]) -> dict[Any, float]:
        try:
            results = summed(self.branching.branches(call, self.doing))
        except Exception as error:
            self._blame(error)
            raise
        if self.tracer.must_restart:
            raise Restart
        return results

    def _reset(self) -> int:
        self.rewinder.restore(self._from)
        self.tracer.tests.clear()
        self.tracer.is_running, self.tracer.results = True, 0
        result = self.env.reset()
        if not (type(result) is tuple and len(result) == 2 and issubclass(type(result[1]), dict | Opaque | None)):
            raise Refusal("its reset must return (observation, info), as in Gymnasium; that of the old Gym did not")
        return self._arrive(*result, START)

    def _step(self) -> Outcome:
        tracer, action = self.tracer, self._action
        self.rewinder.restore(self._from)
        if tracer.tests:
            tracer.tests.clear()
        tracer.is_running, tracer.results = True, 0
        result = self.env.step(action if type(action) is int else copy_of(action))
        try:
            observation, reward, terminated, truncated, info = result
        except (ValueError, TypeError):
            raise Refusal(
                "its step must return (observation, reward, terminated, truncated, info), as in Gymnasium; "
                "that of the old Gym had four values"
            ) from None
        if type(reward) is not float:
            reward = float(reward) if type(reward) in NUMBERS else self._reward(reward)
        if terminated:
            return self._arrive(observation, info, END), reward, False
        if type(truncated) is Deadline:
            return self._arrive(observation, info, STEP), reward, truncated.time + 1
        if truncated:
            return self._arrive(observation, info, END), reward, True
        return self._arrive(observation, info, STEP), reward, False

    def _reward(self, reward: Any) -> Any:
        if issubclass(type(reward), Formula):
            return reward.expression
        if issubclass(type(reward), Opaque):
            self.tracer.note_effect(reward.traced_name, "the reward depends on it")
        if issubclass(type(reward), np.ndarray | list | tuple):
            if np.size(reward) != 1:
                raise Refusal(f"its reward is a vector of {np.size(reward)} numbers; a wrapper must make one of them")
            return self._reward(np.ravel(reward)[0])
        return settled_reward(reward) if issubclass(type(reward), Symbolic) else float(reward)

    def _arrive(self, observation: Any, info: Any, moment: int) -> int:
        tracer = self.tracer
        seen = observation if type(observation) is int else observation_key(observation)
        if (observation_id := self._observation_ids.get(seen)) is None:
            observation_id = self._new_observation(seen, observation)
        mask = None
        if moment != END and (info or self._has_mask_method) and (flags := self._masks(info)) is not None:
            mask = flags.tobytes()
        tracer.is_running, tracer.moment = False, moment
        key = self.rewinder.key()
        if tracer.containers.pending:
            tracer.containers.check_sharing(self.rewinder.is_shared)
        if moment == END:
            if key not in self.endings:
                self.endings[key] = self.rewinder.save(key)
            return -1 - observation_id
        number = self._numbers.get((key, observation_id, mask))
        return self._new_state(key, observation_id, mask) if number is None else number

    def _new_state(self, key: Any, observation_id: int, mask: bytes | None) -> int:
        if mask is not None and (len(mask) != self.n_actions or not any(mask)):
            place = shown(self.observations[observation_id])
            raise Refusal(f"at the {place}, its mask {list(mask)} is empty or of the wrong size")
        self.positions.append(self.rewinder.save(key))
        self.observation_ids.append(observation_id)
        self.masks.append(mask)
        return self._numbers.setdefault((key, observation_id, mask), len(self._numbers))

    def _new_observation(self, key: Hashable, observation: Any) -> int:
        self.observation_bytes += 2 * _size(key)  # it is held as itself and as its key
        self.observations.append(observation if type(observation) is int else copy_of(observation))
        return self._observation_ids.setdefault(key, len(self._observation_ids))


def are_close(one: dict[Any, float], other: dict[Any, float]) -> bool:
    """Whether two distributions are the same, but for rounding and cut tails."""
    return one == other or all(
        math.isclose(one.get(key, 0.0), other.get(key, 0.0), rel_tol=1e-12, abs_tol=1e-15) for key in one | other
    )


def simulate(
    env: Any, variant: Variant, method: Method, tracer: Tracer, work: Callable[[Simulator, Position], Result]
) -> Result:
    """`work(simulator, the env's position now)`, which may be started several times. The env is left as it was."""
    with borrowed(env) as (loan, snapshot):
        sealed = [each for each in snapshot.sealed if not tracer.is_named(each[1].name)]
        for value, place in (each for each in sealed if type(each[0]) is not itertools.count):
            try:
                pickle.dumps(value)
            except Exception:  # compiled classes refuse in their own ways
                raise _unsavable(place.name, value) from None
        swap_sealed(snapshot, sealed, loan.layers)
        with contextlib.suppress(ValueError):  # what is ignored and cannot be copied has to be used as it is
            swap_sealed(snapshot, [each for each in snapshot.sealed if tracer.is_named(each[1].name)], loan.layers)
        functions = () if snapshot.has_numba_code else snapshot.functions  # numba must find the real builtins
        tracer.read_code(snapshot.functions)
        with following(snapshot) as follower, redirected_builtins(functions):
            if snapshot.caches:
                now = loan.snapshot()
                now.replace({id(each): new_cache(each, follower.without_draws) for each in now.caches})
            rewinder = Rewinder(loan.snapshot, tracer)
            simulator = Simulator(env, follower, rewinder, tracer, variant, method)
            if not method.traces_limit:
                loan.remove_clocks()
            if sealed:
                simulator.watch_sealed([each for each in loan.snapshot().sealed if not tracer.is_named(each[1].name)])

            def from_the_start(first: Position) -> Result:
                simulator.forget()
                result = work(simulator, first)
                simulator.check()
                return result

            try:
                return rewinder.run(from_the_start)
            except Exception as error:
                raise _failure(simulator, error) from error
            finally:
                tracer.is_running = False


def _unsavable(name: str, value: Any) -> Refusal:
    return Unsavable(name, f"a {type(value).__name__}, whose state cannot be saved and restored")


def _failure(simulator: Simulator, error: Exception) -> Refusal:
    kind = ReadsLimit if isinstance(error, AttributeError) and error.name in ELAPSED_ATTRIBUTES else StepError
    draw = simulator.branching.last_continuous if isinstance(error, TypeError | IndexError) else ""
    hint = f". It may need the value of {draw}, which has to be rounded or compared first" * bool(draw)
    return kind(f"exploring its {simulator.doing} raised {type(error).__name__} in {place_of(error)}: {error}{hint}")


def _size(key: Any) -> int:
    return len(key) if isinstance(key, bytes | str) else sum(map(_size, key)) if isinstance(key, tuple) else 8
