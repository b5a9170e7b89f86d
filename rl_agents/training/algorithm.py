"""What an algorithm brings: a config, a state, `act` and `update`."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, model_validator

from rl_agents.core.config import Count, Settings, Share, Whole
from rl_agents.core.schedules import AnySchedule, Constant, Curve
from rl_agents.jit.functions import CannotCompile, is_ours
from rl_agents.jit.structs import NUMBERS, Struct
from rl_agents.training.encodings import Encoding, FlatFeatures
from rl_agents.training.episodes import EPISODES, EpisodeLog
from rl_agents.training.masks import KnownMasks
from rl_envs import MDP

MAX_TABLE_ENTRIES = 100_000_000
MAX_FEATURES = 20_000_000  # of all the states of a model together
NEVER = 2**62


class Diverged(ArithmeticError):
    """The learnt values have left the range of float64."""


class Transition(NamedTuple):
    """One step, as the `update` of an agent without a table gets it.

    Args:
        state: The table's row for the observation or, in an agent without a table, its `Features`.
        action: What it did, counted from 0.
        reward: What the step paid.
        next_state: What it saw next, in the same form.
        next_action: What it will do next. That is drawn before this update, also at a time limit.
        terminated: Whether the episode really ended, so that nothing follows `next_state`.
        truncated: Whether a time limit cut it off, so that `next_state` still has a future.
        time: How many steps the agent has taken before this one.
        env_index: Which of a vector env's envs this step is in; 0 for a single env.
    """

    state: Any
    action: int
    reward: float
    next_state: Any
    next_action: int
    terminated: bool
    truncated: bool
    time: int
    env_index: int


class Step(NamedTuple):
    """One transition between rows of the table, with the settings in force.

    Args:
        state: The table's row for what the agent saw.
        action: What it did, counted from 0.
        reward: What the step paid.
        next_state: The row for what it saw next.
        next_action: What it will do next. That is drawn before this update, also at a time limit.
        terminated: Whether the episode really ended, so that nothing follows `next_state`.
        truncated: Whether a time limit cut it off, so that `next_state` still has a future.
        alpha: The step size for this update.
        gamma: The agent's discount, from 0 to 1.
        epsilon: The chance of a random action in `next_state`.
        temperature: That of the softmax choice, or 0 if the choice is greedy.
        env_index: Which of a vector env's envs this step is in; 0 for a single env.
        visits: How often this action has been taken in this state, this time included.
        time: How many steps the agent has taken before this one.
    """

    state: int
    action: int
    reward: float
    next_state: int
    next_action: int
    terminated: bool
    truncated: bool
    alpha: float
    gamma: float
    epsilon: float
    temperature: float
    env_index: int
    visits: int = 1
    time: int = 0


def td_target(reward: float, terminated: bool, gamma: float, future: float) -> float:
    """r + gamma future, with no future after the end."""
    return reward + (0.0 if terminated else gamma * future)


class AgentConfig(Settings):
    other_names = dict.fromkeys(("alpha", "lr", "step_size"), "learning_rate") | {"discount": "gamma", "eps": "epsilon"}
    other_names |= dict.fromkeys(("lam", "lambda_", "lambda"), "trace_decay")

    gamma: Share = Field(0.99, description="The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.")
    seed: Annotated[Whole, Field(ge=0, le=2**64)] | None = Field(
        None, description="Fixes the random draws of the agent and the env. With None, each run differs."
    )
    record_every: Count | None = Field(
        None, description="Steps between the rows of `history`. With None, no history is kept."
    )
    compiled: bool = Field(
        True, description="False runs all in Python: slower, with the same result, and open to a debugger."
    )
    verbose: int = Field(0, exclude=True, description="1 prints the logs while it learns, and 0 nothing.")
    tensorboard_log: Any = Field(None, exclude=True, description="A folder for TensorBoard's logs.")
    device: Any = Field(None, exclude=True, description="Accepted for SB3's sake. All runs on the CPU.")

    @model_validator(mode="before")
    @classmethod
    def _none_is_the_default(cls, data: Any) -> Any:
        return {name: value for name, value in data.items() if value is not None or name not in Curves.__annotations__}


class Curves(Struct):
    """Each schedule of a config, by its name, fitted to the run."""

    learning_rate: Curve
    epsilon: Curve
    temperature: Curve

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Curve: ...


class Algorithm(Struct):
    """Each field of `Config` becomes an attribute. Any other attribute that is assigned is state, and is saved.

    `act` and `update` are compiled, with the methods and functions that they call. They can read the settings, `rng`,
    `curves` and `n_actions`, and write into the state's arrays.
    """

    Config: ClassVar[type[AgentConfig]] = AgentConfig
    not_saved: ClassVar[tuple[str, ...]] = ()  # attributes that `init` can make again, such as caches
    can_compile: ClassVar[bool] = True
    # Whether an action is chosen before the update for the step before it, as SARSA needs. If not, `next_action` is 0.
    acts_ahead: ClassVar[bool] = True
    # Whether `update` is right whoever chose the actions, so that the agent may `learn_from` a data set.
    is_off_policy: ClassVar[bool] = False
    gamma: float
    config: Any
    rng: np.random.Generator
    _not_state: frozenset[str]
    _is_edited: np.ndarray
    _log: EpisodeLog

    def init(self) -> None:
        """Create the state."""

    def begin_episodes(self, n_envs: int) -> None:
        """Create what is remembered of each env's unfinished episode. It is called when they all start afresh.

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

    def described(self, transition: Transition) -> Any:
        """What `update` gets for a transition.

        Args:
            transition: The step that has just been taken.
        """
        return transition

    def update(self, step: Any) -> None:
        """Learn from one step.

        Args:
            step: A `Step` in a tabular agent, and else a `Transition`.
        """

    def after_round(self, time: int) -> None:
        """Called, compiled, when each env has made a step: the place to plan, or to train on a batch.

        Args:
            time: How many steps the agent has taken in all.
        """

    def before_learning(self) -> None:
        """Take note of what the user may have changed. It is called as a run starts, and after each `on_pause`."""

    def after_learning(self) -> None:
        """Do what has been put off until the end of a run."""

    def state_dict(self) -> dict[str, Any]:
        """The state, by name."""
        return {name: value for name, value in vars(self).items() if name not in self._not_state}

    def members(self) -> dict[str, Any]:
        own, kinds = vars(self), type(self).__mro__
        users = (vars(kind) for kind in reversed(kinds[:-1]) if not is_ours(kind))
        constants = {name: each for kind in users for name, each in kind.items() if isinstance(each, NUMBERS)}
        return constants | {name: own[name] for name in self._readable} | self.state_dict()

    if TYPE_CHECKING:  # the settings

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.Config.model_fields and "config" in vars(self):
            if self.Config.model_fields[name].frozen:
                raise ValueError(f"{name} shapes what the agent stores, so it is fixed when the agent is made")
            self._configure(dict(self.config) | {name: value})
        else:
            super().__setattr__(name, value)
        if "_is_edited" in vars(self):
            self._is_edited[0] = True

    def _set_up(self, observation_space: Any, action_space: Any, settings: dict[str, Any]) -> None:
        vars(self).update(_is_edited=np.zeros(1, bool), _log=EpisodeLog(), _run_length=(1, False))
        self._configure(settings)
        self.observation_space, self.action_space, self.n_actions = observation_space, action_space, int(action_space.n)
        self._masks = KnownMasks(self.n_actions)
        own = [name for name, each in self.Config.model_fields.items() if not each.exclude]
        self._readable = ["gamma", "rng", "curves", "n_actions", *(n for n in own if n not in AgentConfig.model_fields)]

    def _configure(self, settings: dict[str, Any]) -> None:
        config = self.Config.checked(settings, f"{type(self).__name__} setting")
        vars(self).update({name: value for name, value in config if name != "n_envs"}, config=config)
        self._fit_curves(*self._run_length)

    def _schedules(self) -> dict[str, AnySchedule]:
        return {name: value for name, value in self.config if isinstance(value, AnySchedule)}

    def _fit_curves(self, length: int, in_episodes: bool) -> None:
        schedules: dict[str, Any] = {name: Constant(getattr(self.config, name, 0.0)) for name in Curves.__annotations__}
        schedules |= self._schedules()
        self._run_length, self.curves = (length, in_episodes), Curves()
        for name, schedule in schedules.items():
            curve = vars(self.curves)[name] = schedule.curve(length, in_episodes)
            curve.episodes = self._log.counts[EPISODES : EPISODES + 1]

    # How observations reach `act` and `update`. Tables have their own ways.

    def _encoding(self, slots: int) -> Any:
        return FlatFeatures(slots, self.n_actions, self.observation_space)

    def _perceive(self, seen: Any, slot: int, observation: Any, mask: Any) -> None:
        seen.put(slot, observation)
        seen.available[slot] = True if mask is None else mask
        self._masks.note(observation, mask)

    def _perceive_model(self, mdp: MDP) -> Encoding:
        """With each state's observation in the slot of that number."""
        if mdp.n_states * self._encoding(1).values.size > MAX_FEATURES:
            raise CannotCompile("the features of all its states would take too much memory")
        seen = self._encoding(mdp.n_states)
        seen.put_all(mdp.observations)
        seen.available[:] = mdp.action_mask
        return seen

    def _meet_model(self, mdp: MDP) -> None:
        """Called whenever the env is known to be this model."""
        self._masks.read(mdp)

    def _make_room(self, n_envs: int, is_known: bool) -> int:
        """Grow the state, and say how many rounds may follow. `is_known` says that the env's model is."""
        return NEVER

    def _compiling_notice(self) -> str:
        """What to tell the user, if compiling takes more than a moment."""
        return ""

    def _check_tables(self) -> None:
        """Refuse, or convert, what the user has put in the place of the agent's own arrays."""

    def _check_finite(self) -> None:
        """Raises `Diverged`."""

    def _diverged(self) -> Diverged:
        return Diverged(f"{type(self).__name__}'s values diverged by step {self.num_timesteps:,}; lower learning_rate")


def check_table_size(what: str, entries: int) -> None:
    if entries > MAX_TABLE_ENTRIES:
        raise ValueError(f"{what} would have {entries:,} entries, above the limit of {MAX_TABLE_ENTRIES:,}")
