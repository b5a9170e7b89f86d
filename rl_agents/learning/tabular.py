"""Agents that keep Q in a table. Each is a rule; this class runs it on the driver that suits the env."""

import contextlib
import inspect
import warnings
from typing import Any, ClassVar

import numpy as np

from rl_agents.learning.agent import check_table_size
from rl_agents.learning.compiled_driver import RETURNED_SOMETHING, CannotCompile, CompiledDriver, Rule
from rl_agents.learning.lanes import Lanes, Move, SingleEnv
from rl_agents.learning.learner import Driver
from rl_agents.learning.python_driver import Episode, PythonDriver
from rl_agents.learning.q_agent import Diverged, QAgent
from rl_agents.learning.schedules import value_at
from rl_agents.learning.settings import from_data
from rl_agents.learning.spaces import Numbering
from rl_agents.learning.stepping import Step, act, exploration
from rl_agents.planning import PlanningError, optimum
from rl_envs import MDP, NoExactModel, TabularEnv, get_mdp
from rl_envs.env.layers import INERT_WRAPPERS, is_one_of, wrappers
from rl_envs.extraction.access import env_model, warn_of_traps
from rl_envs.extraction.known import follows_its_table, known_model
from rl_envs.model.checks import check_flag
from rl_envs.model.observations import StateNumbers


class TabularAgent(QAgent):
    """`q` and `visits` have shape (S, A). Q of an unavailable action is -inf.

    Args:
        initial_q: A number or an (S, A) array.
        discretiser: Turns `Box` observations into states.
        compiled: False forces the Python driver. By default the compiled one runs wherever it gives the same table.
    """

    rule: ClassVar[Rule]  # rule(q, step), rule(q, step, rng) or, if `memory` is set, rule(q, step, memory, rng)
    takes_rng = False
    remembers_masks = False  # they are in `q`

    def __init__(
        self, *args: Any, initial_q: Any = 0.0, discretiser: Any = None, compiled: bool = True, **options: Any
    ) -> None:
        super().__init__(*args, **options)
        self.compiled = check_flag("compiled", compiled)
        self.numbering = Numbering(self.observation_space, from_data(discretiser))
        shape = (self.numbering.size, self.n_actions)
        check_table_size("the Q-table", shape[0] * shape[1])
        initial = np.asarray(initial_q, dtype=float)
        if initial.shape not in ((), shape) or not (initial < np.inf).all():
            raise ValueError(f"initial_q must be a finite number or an array of shape {shape}")
        self.q = np.full(shape, initial)
        self.visits = np.zeros(shape, np.int64)
        self.behaviour = np.empty((0, 0))  # a fixed policy to act by, if any
        self.memory: Any = None
        self._available = np.ones(shape, bool)
        self._mask_is_known = np.zeros(shape[0], bool)
        self._reference: tuple[np.ndarray, np.ndarray] | None = None
        is_ours = isinstance(getattr(self.env, "unwrapped", None), TabularEnv) and discretiser is None
        if is_ours and (model := known_model(self.env)) and model.mdp.has_masks:
            states = np.flatnonzero(model.mdp.reachable | isinstance(model.mdp.observations, StateNumbers))
            self._set_masks(self.numbering.many(model.mdp.observations(states)), model.mdp.action_mask[states])
        if not np.isfinite(self.q[self._available]).all():
            raise ValueError("initial_q must be finite for every available action")

    def action_values(self, observations: Any) -> np.ndarray:
        return self.q[self.numbering.many(observations)]

    def true_q(self, mdp: MDP) -> np.ndarray:
        """What `history` measures Q against."""
        return optimum(mdp, self.gamma).q

    def _state_visits(self, observations: Any) -> np.ndarray:
        return self.visits[self.numbering.many(observations)].sum(axis=1)

    def _set_masks(self, states: Any, masks: np.ndarray) -> None:
        self.q[states] = np.where(masks, np.where(self._available[states], self.q[states], 0.0), -np.inf)
        self._available[states], self._mask_is_known[states] = masks, True

    def _perceive(self, observation: Any, mask: Any) -> int:
        state = self.numbering.one(observation)
        if mask is not None and (mask := np.asarray(mask, bool)).tobytes() != self._available[state].tobytes():
            if self._mask_is_known[state] or not mask.any():
                raise ValueError(
                    f"the observation {observation} has the action mask {mask}, which is empty or differs from before"
                )
            self._set_masks(state, mask)
        self._mask_is_known[state] |= mask is not None
        return state

    def _choose(self, state: int) -> int:
        epsilon, temperature = exploration(self._curves, self.visits, state, self.num_timesteps)
        return act(self.q, self.behaviour, state, epsilon, temperature, self._rng.random(), self._rng.random())

    def _learn_from(self, env_index: int, episode: Episode, move: Move, next_state: int) -> int:
        q, state, action, now, rng = self.q, episode.state, episode.action, self.num_timesteps, self._rng
        epsilon, temperature = exploration(self._curves, self.visits, next_state, now + 1)
        next_action = act(q, self.behaviour, next_state, epsilon, temperature, rng.random(), rng.random())
        self.visits[state, action] += 1
        alpha = value_at(self._curves.learning_rate, now, int(self.visits[state, action]))
        step = Step(
            state, action, move.reward, next_state, next_action, move.terminated, move.truncated,
            alpha, self._curves.gamma, epsilon, temperature, env_index,
        )  # fmt: skip
        if self.memory is not None:
            type(self).rule(q, step, self.memory, rng)
        elif type(self).rule(q, step, *[rng] * self.takes_rng) is not None:
            raise ValueError(RETURNED_SOMETHING)
        if not abs(q[state, action]) < np.inf:
            raise self._diverged()
        return next_action

    def _check_finite(self) -> None:
        if (np.isfinite(self.q) != self._available).any():
            raise self._diverged()

    def _diverged(self) -> Diverged:
        if self._available.all():
            return super()._diverged()
        return Diverged(f"{super()._diverged()}, and see that the rule does not use the -inf of an unavailable action")

    def _pick_driver(self, lanes: Lanes, callback: Any) -> Driver:
        # The compiled loop does not check its indices, and `q` is the user's to replace.
        if self.q.shape != self._available.shape or self.visits.shape != self._available.shape:
            raise ValueError(f"q and visits must have shape {self._available.shape}")
        self.q = np.require(self.q, float, ["C", "W"])
        self._reference = None
        try:
            if not isinstance(lanes, SingleEnv):
                raise NoExactModel("the env is a vector env")
            self._check_compilable(callback)
            model = env_model(self.env)
            warn_of_traps(model)
            if model.mdp.has_masks or not self._available.all():
                self._set_masks(slice(None), model.mdp.action_mask)
            driver = CompiledDriver(self, lanes, model)
        except NoExactModel as obstacle:
            self.driver_reason = str(obstacle)
        except CannotCompile as obstacle:
            self.driver_reason = f"numba cannot compile the rule: {obstacle}"
            warnings.warn(f"{type(self).__name__} runs on the slower Python driver; {self.driver_reason}", stacklevel=4)
        else:
            self.driver, self.driver_reason = "compiled", "sampling the env's model is the same as stepping it"
            return driver
        self.driver = "python"
        return PythonDriver(self, lanes, callback)

    def _check_compilable(self, callback: Any) -> None:
        active = [type(each).__name__ for each in wrappers(self.env) if not is_one_of(each, INERT_WRAPPERS)]
        base = self.env.unwrapped
        is_ours = isinstance(base, TabularEnv)
        obstacles = {
            "compiled=False": not self.compiled,
            "a callback must see every step": callback is not None,
            f"the wrapper {', '.join(active)} must see every step": active,
            "every step is rendered": self.env.render_mode == "human",
            "the states come from a discretiser": self.numbering.discretiser is not None,
            "the observations are not the model's states": not (
                base.shows_state if is_ours else self.observation_space.shape == ()
            ),
            "the model cuts episodes off": is_ours and base.mdp.truncated is not None,
            "the env is not known to do nothing but sample a finite model": not follows_its_table(base),
        }
        for obstacle, applies in obstacles.items():
            if applies:
                raise NoExactModel(obstacle)

    def _measures(self) -> dict[str, float]:
        if self._reference is None:
            self._reference = np.zeros(self.q.shape), np.zeros(self.q.shape, bool)
            with contextlib.suppress(NoExactModel, PlanningError):
                mdp = get_mdp(self.env) if self.observation_space.shape == () else None
                if mdp is not None and isinstance(mdp.observations, StateNumbers):
                    self._reference = self.true_q(mdp), mdp.action_mask & mdp.reachable[:, None]
        truth, counted = self._reference
        error = np.abs(self.q[counted] - truth[counted]).max() if counted.any() else np.nan
        visited = self.visits[self.visits > 0]
        return {"q_error": float(error), "visited_pairs": len(visited), "median_visits": float(np.median(visited))}

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "discretiser": self.numbering.discretiser, "compiled": self.compiled}

    def _arrays(self) -> dict[str, np.ndarray]:
        remembered = self.memory._asdict() if self.memory is not None else {}
        own = {"q": self.q, "visits": self.visits, "available": self._available, "mask_is_known": self._mask_is_known}
        memory = {f"memory.{name}": part for name, part in remembered.items() if isinstance(part, np.ndarray)}
        return super()._arrays() | own | memory

    def _restore(self, progress: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self._forget_episodes(len(arrays.get("memory.filled", [0])))
        super()._restore(progress, arrays)


def make_agent(rule: Rule) -> type[TabularAgent]:
    """A full agent class from a function that updates `q` in place: `rule(q, step)` or `rule(q, step, rng)`.

    See `Step` for what it is given. `rng` is the agent's own generator.
    """
    parameters = inspect.signature(rule).parameters.values() if callable(rule) else []
    count = sum(each.default is each.empty for each in parameters)
    if count not in (2, 3):
        raise ValueError(f"a rule is a function of (q, step) or (q, step, rng), not {rule!r}")
    members = {"rule": staticmethod(rule), "takes_rng": count == 3, "__doc__": rule.__doc__}
    name = getattr(rule, "__name__", "rule").title().replace("_", "")
    return type(name, (TabularAgent,), {**members, "__module__": getattr(rule, "__module__", None) or __name__})
