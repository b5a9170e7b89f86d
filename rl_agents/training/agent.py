"""`Agent` gives any algorithm SB3's interface."""

import sys
import warnings
from collections.abc import Callable, Iterable
from typing import IO, Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from rl_agents.jit.functions import CannotCompile, is_ours
from rl_agents.offline.dataset import Dataset, check_is_data
from rl_agents.training import callbacks, saving
from rl_agents.training.algorithm import NEVER, AgentConfig
from rl_agents.training.choosing import Choosing
from rl_agents.training.episodes import EPISODES, STEPS, EpisodeLog, History
from rl_agents.training.logged_run import LoggedRun
from rl_agents.training.observers import Marks, Observer, ReadOnlyPause, Stop
from rl_agents.training.progress import Progress
from rl_agents.training.reporting import Reporter
from rl_agents.training.run import Run
from rl_agents.training.signatures import document
from rl_agents.training.spaces import Spaces, check_fits, spaces_of
from rl_agents.training.worlds.known import KnownEnvs
from rl_agents.training.worlds.steppers import Arrival
from rl_envs import MDP
from rl_envs.utils.arguments import check_count
from rl_envs.utils.files import PathLike

MAX_RECORDS = 1_000_000
# DQN's settings that mean nothing without a network. They are accepted so that its scripts run.
NETWORK_SETTINGS = (
    *("batch_size", "buffer_size", "gradient_steps", "learning_starts", "max_grad_norm", "n_steps", "policy_kwargs"),
    *("optimize_memory_usage", "replay_buffer_class", "replay_buffer_kwargs", "stats_window_size", "tau"),
    *("target_update_interval", "train_freq"),
)


class Watching(NamedTuple):
    """The arguments of `learn` that say how a run is watched."""

    callback: Any
    log_interval: int | None
    tb_log_name: str | None
    progress_bar: bool
    pause_at: Iterable[int]
    on_pause: Callable[[Any], Any]


class Agent(Choosing, Progress):
    """Made as `Agent(env, ...)` or, as in SB3, `Agent("MlpPolicy", env, ...)`. The env may be an id, or a `Dataset`.

    A subclass writes `act`, `update`, and either `action_values` or `action_probabilities`. After `learn`, `driver` is
    "compiled" or "python", and `driver_reason` says why.
    """

    _ignored: tuple[str, ...] = NETWORK_SETTINGS
    _vec_env: Any
    _run: Run | None  # while it learns
    _bookmark: dict[str, Any] | None  # where the episodes stood when the last run ended
    _arrivals: list[Arrival] | None  # what it saw there

    def __init_subclass__(cls) -> None:
        if old := vars(cls).keys() & {"_choose", "_learn_from", "rule"}:  # they would never be called
            raise TypeError(f"{cls.__name__} defines {min(old)}; an agent acts by act, and learns by update")
        if not issubclass(cls.Config, AgentConfig):
            raise TypeError(f"{cls.__name__}.Config needs a parent, as in class Config({cls.__base__.__name__}.Config)")
        if hidden := vars(cls).keys() & cls.Config.model_fields.keys():
            raise TypeError(f"{cls.__name__}.{min(hidden)} is a setting, so give it its default in the class Config")
        document(cls, has_own_constructor=not is_ours(cls.__init__))

    def __init__(self, env_or_policy: Any = None, /, env: Any = None, **settings: Any) -> None:
        of_subclass, fields, name = set(vars(self)), self.Config.model_fields, type(self).__name__
        if "policy" not in fields and not isinstance(settings.pop("policy", None), str | None):
            raise ValueError(f"{name} learns its own policy; TD0, TDLambda and MonteCarlo evaluate a given one")
        if unused := [each for each in settings if each in self._ignored and each not in fields]:
            warnings.warn(
                f"{name} ignores {', '.join(unused)}, which it takes only so that DQN's scripts run", stacklevel=2
            )
        env = env_or_policy if env is None else env
        env = gym.make(env) if isinstance(env, str) else env
        spaces = spaces_of(env)
        if not isinstance(spaces.action_space, gym.spaces.Discrete):
            raise ValueError(f"{name} needs Discrete actions, not {spaces.action_space}")
        self._set_up(*spaces[:2], {each: value for each, value in settings.items() if each not in unused})
        # Separate streams: calling `predict` must not change the training, and the env uses the seed itself.
        self.rng, self._predict_rng = np.random.default_rng(self.seed).spawn(2)
        self.env: Any = None if isinstance(env, Spaces | Dataset) else env
        self.driver: str | None = None
        self.driver_reason = "learn has not run yet"
        self._vec_env = self._run = self._bookmark = self._arrivals = None
        self._has_started, self._history, self._reporter = False, History(), Reporter()
        self._look_at(spaces)
        self._not_state = frozenset({*vars(self), "_not_state"} - of_subclass)
        self._build()

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: Any = None,
        log_interval: int | None = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        episodes: int | None = None,
        pause_at: Iterable[int] = (),
        on_pause: Callable[[Any], Any] = lambda agent: None,
    ) -> Self:
        """Train, and return the agent.

        Args:
            total_timesteps: How many more environment steps to take.
            callback: One of SB3's callbacks, a list of them, or a function of (locals, globals) that is called at each
                step.
            log_interval: The least number of episodes between two logs. There are at most 100 logs in a run.
            tb_log_name: The run's name in TensorBoard.
            reset_num_timesteps: True starts the step count, the schedules and the episodes afresh; False goes on where
                they were. What has been learnt is kept either way.
            progress_bar: Show a progress bar while it runs.
            episodes: How many more episodes to finish. A schedule's `fraction` is then a share of these, and
                `total_timesteps`, if given, is an upper limit.
            pause_at: The values of `num_timesteps` at which to call `on_pause`.
            on_pause: A function that is called with the agent at each of `pause_at`, to score or to draw it.
        """
        if self.env is None:
            raise ValueError("this agent was made or loaded without an env; call set_env, or pass env= to load")
        if total_timesteps is None and episodes is None:
            raise ValueError("learn needs total_timesteps or episodes")
        watching = Watching(callback, log_interval, tb_log_name, progress_bar, pause_at, on_pause)
        return self._train(None, total_timesteps, episodes, reset_num_timesteps, watching)

    def learn_from(
        self,
        data: Dataset,
        epochs: int = 1,
        *,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        pause_at: Iterable[int] = (),
        on_pause: Callable[[Any], Any] = lambda agent: None,
    ) -> Self:
        """Train on logged steps, in their order and with their actions, and return the agent. No env is stepped.

        Args:
            data: The logged steps: from `collect`, or a `Dataset` of your own.
            epochs: How many times to go through the data.
            reset_num_timesteps: True starts the step count and the schedules afresh; False goes on where they were.
                What has been learnt is kept either way.
            progress_bar: Show a progress bar while it runs.
            pause_at: The values of `num_timesteps` at which to call `on_pause`.
            on_pause: A function that is called with the agent at each of `pause_at`, to score or to draw it.
        """
        if not self.is_off_policy:
            raise ValueError(
                f"{type(self).__name__} is not marked as off-policy: its update takes the actions to come from its own "
                "policy, or its own `behaviour`, so from a log it would learn the wrong values. Use an agent such as "
                "QLearning. If an update of your own is right whoever acts, set is_off_policy = True in its class, or "
                "in make_agent"
            )
        check_is_data(data)
        try:
            check_fits(spaces_of(self), spaces_of(data))
        except ValueError as error:
            cause = str(error).replace("this env", "the data")
            raise ValueError(f"{cause}. If it came from a table, pass env= to from_frame") from None
        watching = Watching(None, 1, None, progress_bar, pause_at, on_pause)
        return self._train(
            data, check_count("epochs", epochs, 1, 10**7) * len(data), None, reset_num_timesteps, watching
        )

    @property
    def n_envs(self) -> int:
        return 1 if isinstance(self.env, gym.Env) else getattr(self.env, "num_envs", 1)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Start the agent's random draws afresh.

        Args:
            seed: A whole number that fixes them. None changes nothing.
        """
        if seed is not None:
            self.seed = seed
            self.rng, self._predict_rng = np.random.default_rng(self.seed).spawn(2)

    def set_env(self, env: Any) -> None:
        """Train on another env from now on.

        Args:
            env: An env, a vector env or an id, with the same spaces as before.
        """
        env = gym.make(env) if isinstance(env, str) else env
        check_fits(spaces_of(self), spaces_of(env))
        self.env, self._vec_env, self._arrivals = env, None, None
        self._masks.read_env(env)

    def get_env(self) -> Any:
        """The env. If SB3 is in use, a plain env comes wrapped as the `VecEnv` that its tools expect."""
        if not isinstance(self.env, gym.Env) or "stable_baselines3" not in sys.modules:
            return self.env
        if self._vec_env is None:
            from stable_baselines3.common.monitor import Monitor
            from stable_baselines3.common.vec_env import DummyVecEnv

            self._vec_env = DummyVecEnv([lambda: Monitor(self.env)])
        return self._vec_env

    def get_vec_normalize_env(self) -> Any:
        """The `VecNormalize` wrapper of SB3's around the env, or None."""
        if not hasattr(self.env, "venv"):
            return None
        from stable_baselines3.common.vec_env import unwrap_vec_normalize

        return unwrap_vec_normalize(self.env)

    def save(self, path: PathLike | IO[bytes]) -> None:
        """Write the settings and the state as arrays and JSON, atomically.

        Args:
            path: A path, which gets `.zip` if it has no suffix, or an open binary file.
        """
        saving.save(self, path)

    @classmethod
    def load(cls, path: PathLike | IO[bytes], env: Any = None, *, custom_objects: Any = None, **changes: Any) -> Self:
        """Read a saved agent. No code in the file is run.

        Args:
            path: The path that was given to `save`, or an open binary file.
            env: An env or an id to go on training on. `predict` needs none.
            custom_objects: As in SB3, a dict of settings that replace saved ones. Names that the file lacks are passed
                over.
            **changes: Any of this class's settings, in place of the saved ones, such as `epsilon=0.05`.
        """
        agent = saving.load(cls, path, custom_objects or {}, changes)
        if env is not None:
            agent.set_env(env)
        return agent

    def __getstate__(self) -> dict[str, Any]:
        """A copy that is made during a run is not in that run."""
        if self._run is None:
            return vars(self)
        self._log.collect()
        return vars(self) | {"_run": None, "_bookmark": self._run.bookmark(), "_arrivals": None}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(gamma={self.gamma}, num_timesteps={self.num_timesteps:,})"

    def _train(
        self,
        data: Dataset | None,
        total_timesteps: int | None,
        episodes: int | None,
        reset_num_timesteps: bool,
        watching: Watching,
    ) -> Self:
        """On the data or, if there is none, on the env."""
        callback, log_interval, tb_log_name, progress_bar, pause_at, on_pause = watching
        log = EpisodeLog() if reset_num_timesteps else self._log
        first, counts = Stop(*log.counts[:3].tolist()), log.counts
        end = Stop(
            NEVER if total_timesteps is None else first.steps + check_count("total_timesteps", total_timesteps, 0),
            episodes=NEVER if episodes is None else first.episodes + check_count("episodes", episodes, 0),
        )
        unit = STEPS if episodes is None else EPISODES
        pauses = sorted(
            step for step in {check_count("each of pause_at", each, 0) for each in pause_at} if step <= end.steps
        )
        every = self.record_every or NEVER
        records = range(first.steps - first.steps % every + every, end.steps + 1, every)
        if unit == STEPS and len(records) > MAX_RECORDS:
            raise ValueError(f"record_every={every} would give over {MAX_RECORDS:,} entries; raise it")
        callback = callbacks.one_callback(callback)
        self._reporter.open_logger(self, tb_log_name, reset_num_timesteps)
        if reset_num_timesteps:
            self._log, self._history, self._bookmark = log, History(), None
        self._fit_curves(end[unit], unit == EPISODES)
        end = self._planned(end) if data is None else end

        is_known = callback is not None and callbacks.is_known(callback)
        run = Run(self, self.env, None if is_known else callback) if data is None else LoggedRun(self, data, None)
        self._run = run
        try:
            run.start(self._bookmark, self._arrivals, self._env_seed)
            self._has_started = True
            self._note_driver(run)
            if self.verbose:
                print(f"{type(self).__name__} runs on the {self.driver} driver: {self.driver_reason}")
            observers: list[Observer] = [callbacks.KnownCallbacks(callback, counts, run.envs)] if is_known else []
            observers.append(Marks(counts, STEPS, records, lambda: self._history.add(log, self._measures)))
            observers.append(
                Marks(counts, STEPS, pauses, lambda: on_pause(self), not isinstance(on_pause, ReadOnlyPause))
            )
            span = unit, first[unit], end[unit]
            with (
                self._reporter.reporting(self, *span, log_interval, progress_bar, callback) as reports,
                callbacks.training(callback, self, end.steps),
            ):
                run.until(end, observers + reports)
        finally:
            self._note_driver(run)
            self._bookmark, self._run = run.bookmark(), None
            self._arrivals = run.arrivals() if self._bookmark and run.known is None else None
            log.fresh = log.fresh[:0].copy()
        return self

    def _look_at(self, spaces: Spaces) -> None:
        """Prepare what follows from the env, and is no part of the state."""
        self._masks.read_env(self.env)

    def _build(self) -> None:
        self.init()
        self.begin_episodes(1)

    def _known_model(self) -> MDP | None:
        try:
            model = None if self.env is None else KnownEnvs(self.env).model
        except CannotCompile:
            return None
        return model if isinstance(model, MDP) else None

    def _check_changes(self, names: Iterable[str]) -> None:
        """Refuse settings that `load` cannot replace, though the state's arrays would fit."""

    def _planned(self, end: Stop) -> Stop:
        """Where a run really ends."""
        return end

    def _env_seed(self) -> int | None:
        """Later runs take it from the agent, so that it does not matter who has used the env since."""
        return int(self.rng.integers(2**31)) if self._has_started and self.seed is not None else self.seed

    def _note_driver(self, run: Run) -> None:
        self.driver = "python" if run.reason else "compiled"
        self.driver_reason = run.reason or run.why_compiled

    def _measures(self) -> dict[str, float]:
        """More columns for `history`."""
        return {}


document(Agent, has_own_constructor=False)
