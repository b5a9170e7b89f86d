"""`Agent` is Stable-Baselines3's interface around an algorithm."""

import sys
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO, TYPE_CHECKING, Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from rl_agents.core.bound_schedules import STANDARD_SCHEDULES, Schedules
from rl_agents.core.schedules import AnySchedule, Constant
from rl_agents.jit.structs import NUMBERS, Struct
from rl_agents.jit.user_code import is_ours
from rl_agents.offline.dataset import Dataset, check_is_data
from rl_agents.planning.policies import draw_actions, redirect_masked
from rl_agents.training.changes import change_env, change_setting, configure, seed_generators
from rl_agents.training.config import NETWORK_SETTINGS, AgentConfig
from rl_agents.training.encoding.encoder import Encoder
from rl_agents.training.encoding.features import FeatureEncoder, FlatSlots
from rl_agents.training.episodes import EPISODES, STEPS
from rl_agents.training.limits import NEVER
from rl_agents.training.predicting import act_outside_training, probabilities_from_q
from rl_agents.training.progress import Progress
from rl_agents.training.signatures import document
from rl_agents.training.spaces import Spaces, check_fits, spaces_of
from rl_agents.training.steps import Diverged, Transition
from rl_agents.training.storage import agent_file
from rl_agents.training.train import Watching, train
from rl_envs.model.actions import Actions
from rl_envs.utils.arguments import check_count
from rl_envs.utils.files import PathLike
from rl_envs.utils.spaces import as_batch

# All else is built on these, so they cannot be assigned.
FIXED: tuple[str, ...] = ("observation_space", "action_space", "action_numbering", "n_actions")
FIXED += ("observation_encoder", "training_progress", "schedules")
RENAMED_METHODS = {"_choose": "act", "_learn_from": "update", "rule": "update", "described": "make_step"}


class Agent(Struct):
    """Made as `Agent(env, ...)` or, as in SB3, `Agent("MlpPolicy", env, ...)`. The env may be an id, or a `Dataset`.

    A subclass writes `act`, `update`, and either `action_values` or `action_probabilities`. Each field of its `Config`
    becomes an attribute. Any other attribute that it assigns is state, and is saved.

    `act` and `update` are compiled, with the methods and functions that they call. They can read the settings, `rng`,
    `n_actions` and `schedules.NAME.at(time)`, and write into the state's arrays. After `learn`, `driver` is "compiled"
    or "python", and `driver_reason` says why.
    """

    Config: ClassVar[type[AgentConfig]] = AgentConfig
    not_saved: ClassVar[tuple[str, ...]] = ()  # attributes that `init` can make again, such as caches
    # Whether an action is chosen before the update for the step before it, as SARSA needs. If not, `next_action` is 0.
    acts_ahead: ClassVar[bool] = True
    # Whether `update` is right whoever chose the actions, so that the agent may `learn_from` a data set.
    is_off_policy: ClassVar[bool] = False
    can_compile: ClassVar[bool] = True
    compile_notice: ClassVar[str] = ""  # what to tell the user, if compiling takes more than a moment
    draws_env_seed: ClassVar[bool] = False  # if not, the first run gives the env the agent's own seed
    _ignored_settings: ClassVar[tuple[str, ...]] = NETWORK_SETTINGS

    gamma: float
    env: Any
    action_numbering: Actions  # from the numbers that `act` gives to the env's own actions
    rng: np.random.Generator
    predict_rng: np.random.Generator
    schedules: Schedules
    observation_encoder: Any  # from observations to rows or features, with their masks
    training_progress: Progress

    def __init_subclass__(cls) -> None:
        for old in sorted(vars(cls).keys() & RENAMED_METHODS.keys()):
            raise TypeError(
                f"{cls.__name__} defines {old}, which would never be called. Name it {RENAMED_METHODS[old]}"
            )
        if not issubclass(cls.Config, AgentConfig):
            raise TypeError(f"{cls.__name__}.Config needs a parent, as in class Config({cls.__base__.__name__}.Config)")
        if hidden := vars(cls).keys() & cls.Config.model_fields.keys():
            raise TypeError(f"{cls.__name__}.{min(hidden)} is a setting, so give it its default in the class Config")
        document(cls, has_own_constructor=not is_ours(cls.__init__))

    def __init__(self, env_or_policy: Any = None, /, env: Any = None, **settings: Any) -> None:
        of_subclass, fields, name = set(vars(self)), self.Config.model_fields, type(self).__name__
        if "policy" not in fields and not isinstance(settings.pop("policy", None), str | None):
            raise ValueError(f"{name} learns its own policy; TD0, TDLambda and MonteCarlo evaluate a given one")
        if unused := [each for each in settings if each in self._ignored_settings and each not in fields]:
            warnings.warn(
                f"{name} ignores {', '.join(unused)}, which it takes only so that DQN's scripts run", stacklevel=2
            )
        env = env_or_policy if env is None else env
        env = gym.make(env) if isinstance(env, str) else env
        spaces = spaces_of(env)
        try:
            actions = Actions(spaces.action_space)
        except ValueError as error:
            raise ValueError(f"{name} needs Discrete actions, or composite ones: {error}") from None
        vars(self).update(
            env=None if isinstance(env, Spaces | Dataset) else env,
            observation_space=spaces.observation_space,
            action_space=spaces.action_space,
            action_numbering=actions,
            n_actions=len(actions),
            training_progress=Progress(),
        )
        configure(self, {each: value for each, value in settings.items() if each not in unused} | spaces.saved_settings)
        seed_generators(self)
        self.driver: str | None = None
        self.driver_reason = "learn has not run yet"
        self._vec_env: Any = None
        vars(self)["observation_encoder"] = self._make_encoder(spaces.saved_encoder)
        self._not_state = frozenset({*vars(self), "_not_state"} - of_subclass)
        self.create_state(1)

    # What an algorithm writes

    def init(self) -> None:
        """Create the state."""

    def begin_episodes(self, n_envs: int) -> None:
        """Create what is remembered of each env's unfinished episode. It is called when they all start afresh.

        That is at each `learn`, unless it goes on with `reset_num_timesteps=False`. So whatever still waits here for
        its update is then dropped.

        Args:
            n_envs: How many envs run side by side.
        """

    def act(self, state: Any, time: int) -> int:
        """The action to take in training, counted from 0.

        Args:
            state: The table's row for the observation or, in an agent without a table, its `Features`.
            time: How many steps the agent has taken before this one.
        """
        raise NotImplementedError("an agent needs the method act(self, state, time)")

    def make_step(self, transition: Transition) -> Any:
        """What `update` gets for a transition.

        Args:
            transition: The step that has just been taken.
        """
        return transition

    def update(self, step: Any) -> None:
        """Learn from one step.

        Args:
            step: A `Step` in a `TabularAgent`, and else a `Transition`.
        """

    def after_round(self, time: int) -> None:
        """Called, compiled, when each env has made a step: the place to plan, or to train on a batch.

        Args:
            time: How many steps the agent has taken in all.
        """

    def before_learning(self) -> None:
        """Derive what depends on the settings or the env. It is called as a run starts, and after they may change."""

    def after_learning(self) -> None:
        """Do what has been put off until the end of a run."""

    # Training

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
                step. As in SB3, the run ends unless it returns True.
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
        watching = Watching(callback, log_interval, tb_log_name, progress_bar, pause_at, on_pause)
        train(self, None, total_timesteps, episodes, reset_num_timesteps, watching)
        return self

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
            check_fits(self, data, "the data")
        except ValueError as error:
            raise ValueError(f"{error}. If it came from a table, pass env= to from_frame") from None
        steps = check_count("epochs", epochs, 1, 10**7) * len(data)
        train(self, data, steps, None, reset_num_timesteps, Watching(None, 1, None, progress_bar, pause_at, on_pause))
        return self

    @property
    def num_timesteps(self) -> int:
        progress = self.training_progress
        return progress.log.counts.item(STEPS) + progress.pending_steps

    @num_timesteps.setter
    def num_timesteps(self, steps: int) -> None:
        self.training_progress.log.counts[STEPS] = check_count("num_timesteps", steps, 0)

    @property
    def num_episodes(self) -> int:
        return int(self.training_progress.finished_log().counts[EPISODES])

    @property
    def episode_returns(self) -> np.ndarray:
        """The undiscounted return of each finished episode, oldest first; of the last ten million at most."""
        return self.training_progress.finished_log().latest()[0].astype(float)

    @property
    def episode_lengths(self) -> np.ndarray:
        """The steps of each of those episodes."""
        return self.training_progress.finished_log().latest()[1].astype(np.int64)

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The return "r" and length "l" of the last 100 episodes, as in SB3."""
        returns, lengths = (each.tolist() for each in self.training_progress.finished_log().latest(100))
        return [{"r": float(total), "l": int(length)} for total, length in zip(returns, lengths, strict=True)]

    @property
    def history(self) -> Any:
        """A DataFrame with a row for each `record_every` steps."""
        import pandas

        if self.record_every is None:
            raise ValueError("no history is kept; make the agent with record_every=, a number of steps")
        return pandas.DataFrame(self.training_progress.history.rows)

    @property
    def exploration_rate(self) -> float:
        """Epsilon now, in a state that has not been visited."""
        return float(self.schedules.epsilon.at(self.num_timesteps))

    @property
    def logger(self) -> Any:
        return self.training_progress.reporter.logger(self)

    def set_logger(self, logger: Any) -> None:
        """Send the logs somewhere else.

        Args:
            logger: An SB3 logger, as from `stable_baselines3.common.logger.configure`.
        """
        self.training_progress.reporter.set_logger(logger)

    def dump_logs(self) -> None:
        """Write the latest figures to the logger now."""
        self.training_progress.reporter.dump(self)

    # Acting outside of training

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """(action, None) for one observation, or (actions, None) for a batch.

        A `Planner` with a horizon returns the steps so far in place of None.

        Args:
            observation: What the env gave, or a batch of those.
            state: The second result of the last call. Only a policy that depends on the time uses it.
            episode_start: True, or a flag for each of a batch, where an episode has just begun, so that the time is 0.
            deterministic: Take the greedy action. If False, explore as in training.
            action_masks: (A,) or (n, A), true for the actions that may be chosen. For composite actions, what the
                env's `action_masks()` gives, or a batch of those.
        """
        self.training_progress.finish_round()
        if deterministic and action_masks is None and (action := self._quick_greedy_action(observation)) is not None:
            return action, None
        batch, is_single = as_batch(self.observation_space, observation)
        numbering = self.action_numbering
        masks = None if action_masks is None else numbering.read_mask(action_masks).reshape(-1, self.n_actions)
        probabilities, state = self._predicted_probabilities(batch, state, episode_start, deterministic, masks)
        probabilities = probabilities if masks is None else redirect_masked(probabilities, masks)
        actions = numbering.stacked(draw_actions(probabilities, self.predict_rng))
        return actions[0] if is_single else actions, state

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        """The (n, A) probabilities that `predict` draws from.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
            deterministic: Take the greedy action. If False, explore as in training.
        """
        batch = as_batch(self.observation_space, observations)[0]
        return self._masked_probabilities(batch, deterministic, self.observation_encoder.masks(batch))

    def predicts_by_acting(self, deterministic: bool) -> bool:
        """Whether only a subclass's own `act` can say what the agent does, so that `predict` calls it.

        Args:
            deterministic: Whether the greedy action is asked for.
        """
        acts_as_ours = is_ours(self.act) and is_ours(getattr(self, "exploration", Agent))
        if acts_as_ours or not is_ours(self.action_probabilities):
            return False
        return not (deterministic and self._has_greedy_policy())

    def _has_greedy_policy(self) -> bool:
        return hasattr(self, "action_values")

    def _quick_greedy_action(self, observation: Any) -> Any:
        """The greedy action, if it can be had without making a batch, which takes ten times as long; or None."""

    def _predicted_probabilities(
        self, batch: Any, state: Any, episode_start: Any, deterministic: bool, masks: np.ndarray | None
    ) -> tuple[np.ndarray, Any]:
        """With the second result of `predict`."""
        if self.predicts_by_acting(deterministic):
            return np.eye(self.n_actions)[act_outside_training(self, batch, masks)], None
        if masks is not None and type(self).action_probabilities is Agent.action_probabilities:
            return self._masked_probabilities(batch, deterministic, masks), None
        return self.action_probabilities(batch, deterministic), None

    def _masked_probabilities(self, batch: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        return probabilities_from_q(self, batch, deterministic, masks, self._state_visits)

    def _state_visits(self, batch: Any) -> Any:
        return 0

    # The env, the settings and the file

    @property
    def n_envs(self) -> int:
        return 1 if isinstance(self.env, gym.Env) else getattr(self.env, "num_envs", 1)

    def set_env(self, env: Any) -> None:
        """Train on another env from now on, also in the rest of a run that is under way.

        Args:
            env: An env, a vector env or an id, with the same spaces as before.
        """
        change_env(self, gym.make(env) if isinstance(env, str) else env)

    def get_env(self) -> Any:
        """The env. If SB3 is in use, a plain env comes wrapped as the `VecEnv` that its tools expect."""
        if not isinstance(self.env, gym.Env) or "stable_baselines3" not in sys.modules:
            return self.env
        if self._vec_env is None or self._vec_env.envs[0].env is not self.env:
            from stable_baselines3.common.monitor import Monitor
            from stable_baselines3.common.vec_env import DummyVecEnv

            vars(self)["_vec_env"] = DummyVecEnv([lambda: Monitor(self.env)])
        return self._vec_env

    def get_vec_normalize_env(self) -> Any:
        """The `VecNormalize` wrapper of SB3's around the env, or None."""
        if not hasattr(self.env, "venv"):
            return None
        from stable_baselines3.common.vec_env import unwrap_vec_normalize

        return unwrap_vec_normalize(self.env)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Start the agent's random draws afresh.

        Args:
            seed: A whole number that fixes them. None changes nothing.
        """
        if seed is not None:
            self.seed = seed

    def save(self, path: PathLike | IO[bytes]) -> None:
        """Write the settings and the state as arrays and JSON, atomically.

        Args:
            path: A path, which gets `.zip` if it has no suffix, or an open binary file.
        """
        agent_file.save(self, path)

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
        agent, changed = agent_file.load(cls, path, custom_objects or {}, changes, cls._check_changes_on_load)
        if env is not None:
            agent.set_env(env)
        for name in changed:
            agent.after_change(name)
        return agent

    @classmethod
    def _check_changes_on_load(cls, names: Iterable[str]) -> None:
        """Refuse settings that `load` cannot replace, though the saved arrays might fit."""

    def __setattr__(self, name: str, value: Any) -> None:
        """A change takes effect, also in a run that is under way, or is refused."""
        if "training_progress" not in vars(self):  # a subclass's constructor has yet to call ours
            super().__setattr__(name, value)
            return
        self.training_progress.finish_round()
        if name in self.Config.model_fields:
            change_setting(self, name, value)
        elif name == "env":
            self.set_env(value)
        elif name in FIXED:
            raise AttributeError(f"{name} is set when the agent is made, and cannot be assigned")
        else:
            super().__setattr__(name, value)
            self.training_progress.note_change()

    if TYPE_CHECKING:  # the settings

        def __getattr__(self, name: str) -> Any: ...

    def __getstate__(self) -> dict[str, Any]:
        self.training_progress.finish_round()
        return vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(gamma={self.gamma}, num_timesteps={self.num_timesteps:,})"

    # What a run, or saving, calls. A family's base class overrides those that it needs.

    def create_state(self, n_envs: int) -> None:
        """Create the family's arrays, and then call `init` and `begin_episodes`.

        Args:
            n_envs: How many envs run side by side.
        """
        self.init()
        self.begin_episodes(n_envs)

    def state_dict(self) -> dict[str, Any]:
        """The state, by name."""
        return {name: value for name, value in vars(self).items() if name not in self._not_state}

    def members(self) -> dict[str, Any]:
        """What compiled code can read: the constants of users' classes, the settings and the state."""
        users = (vars(kind) for kind in reversed(type(self).__mro__[:-1]) if not is_ours(kind))
        constants = {name: each for kind in users for name, each in kind.items() if isinstance(each, NUMBERS)}
        own = [name for name, each in self.Config.model_fields.items() if not each.exclude]
        names = ["gamma", "rng", "schedules", "n_actions", *(n for n in own if n not in AgentConfig.model_fields)]
        return constants | {name: vars(self)[name] for name in names} | self.state_dict()

    def bind_schedules(self) -> None:
        """Fit `schedules` to the settings, and to the length of the run."""
        progress, episodes = self.training_progress, self.training_progress.log.counts[EPISODES : EPISODES + 1]
        vars(self)["schedules"] = Schedules(self._schedules(), progress.run_length, progress.in_episodes, episodes)

    def steps_to_train(self, at_least: int) -> int:
        """How many steps `learn` really takes.

        Args:
            at_least: The steps that it was asked for.
        """
        return at_least

    def make_room(self, n_envs: int) -> int:
        """Grow any buffer that fills up, and say for how many rounds that is enough.

        Args:
            n_envs: How many envs run side by side.
        """
        return NEVER

    def after_change(self, name: str) -> None:
        """Rebuild what `predict` derives from a setting or the env, or refuse the change.

        Args:
            name: The setting that is new, or "env".
        """

    def forget_env(self) -> None:
        """Drop what was of use only on the env that `set_env` has just left."""

    def refresh_caches(self) -> None:
        """Rebuild what follows from arrays, or an env, that the user may have edited. It follows every callback."""

    def check_tables(self) -> None:
        """Refuse, or convert, what the user has put in the place of the agent's own arrays."""

    def check_finite(self) -> None:
        """Raise `divergence_error()` if a learnt value is infinite or NaN."""

    def divergence_error(self) -> Diverged:
        """The error for values that have diverged."""
        return Diverged(f"{type(self).__name__}'s values diverged by step {self.num_timesteps:,}; lower learning_rate")

    def history_columns(self) -> dict[str, float]:
        """More figures for the next row of `history`."""
        return {}

    def _make_encoder(self, saved: dict[str, Any] | None) -> Encoder:
        """`saved` is what the encoder of an agent that is being loaded had learnt."""
        return FeatureEncoder(self, partial(FlatSlots, space=self.observation_space), saved)

    def _schedules(self) -> dict[str, AnySchedule]:
        settings: dict[str, Any] = {name: vars(self).get(name) for name in self.Config.model_fields}
        standard: dict[str, Any] = {name: Constant(settings.get(name, 0.0)) for name in STANDARD_SCHEDULES}
        return standard | {name: value for name, value in settings.items() if isinstance(value, AnySchedule)}


document(Agent, has_own_constructor=False)
