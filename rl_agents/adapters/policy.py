"""`Policy`: the one interface through which scoring and plots use an agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rl_agents.planning.policies import draw_actions, probability_table
from rl_envs import MDP, NoExactModel
from rl_envs.env.layers import has_mask_method
from rl_envs.model.actions import Actions, actions_of, with_numpy_ints
from rl_envs.model.observations import StateNumbers
from rl_envs.utils.spaces import batch_of, shown

INTEGERS = (int, np.int64)


class NotATable(NoExactModel):
    """What the agent does is not a function of the state. The message says why."""


class OffModel(NotATable):
    """The agent has led the env to do what its model does not."""


class NoAction(ValueError):
    """A policy has no action for an observation."""

    def __str__(self) -> str:
        return f"the policy has no action {self.args[0]}, which it can reach"


@dataclass(frozen=True)
class Setting:
    """The env in which an agent is to act, and how it is to be asked."""

    observation_space: Any
    action_space: Any
    deterministic: bool = True
    mdp: MDP | None = None
    normaliser: Any = None  # the `VecNormalize` around the env, if it came in one
    horizon: int | None = None
    steps: int = 0  # a policy f(observation, time) is asked for each time below this

    @cached_property
    def is_discrete(self) -> bool:
        """Whether the actions have numbers."""
        return actions_of(self.action_space) is not None

    @cached_property
    def actions(self) -> Actions:
        """Raises a `ValueError`, which says why, unless `is_discrete`."""
        return Actions(self.action_space)

    def check_is_discrete(self, user: str) -> None:
        try:
            Actions(self.action_space)
        except ValueError as error:
            raise ValueError(f"{user} needs Discrete actions, or composite ones: {error}") from None


class Policy:
    """Wraps an agent. `answer` is what it really does; `probabilities` is what it reports, for a whole batch."""

    is_written = False  # an array, a dict or a function: an unavailable action is then an error
    is_pure = False  # known to act on the observation and the mask alone, as `probabilities` says
    is_ours = False  # our own code gives its table, so real play need not check it
    reads_info = True  # it gets the masks in `info` too. An agent with `predict` gets only those of `action_masks()`
    takes_batches = False  # `act` is much faster for several episodes at once

    def __init__(self, agent: Any, setting: Setting) -> None:
        self.agent, self.setting = agent, setting
        self.lookups: list[Any] = []
        self.is_discrete = setting.is_discrete

    @property
    def n_actions(self) -> int:
        return len(self.setting.actions)

    def gets_masks(self, env: Any, mdp: MDP) -> bool:
        return has_mask_method(env) or (mdp.has_masks and self.reads_info)

    def answer(self, observation: Any, mask: Any, memory: Any, is_first: bool) -> tuple[Any, Any]:
        """(an action or the probabilities of all, the memory for the next step)"""
        return self.probabilities(batch_of(self.setting.observation_space, [observation]), stacked([mask]))[0], None

    def memoryless_answer(self, observation: Any, mask: Any, is_first: bool) -> Any:
        """Raises `NotATable` if the agent hands back a memory."""
        answer, memory = self.answer(observation, mask, None, is_first)
        if memory is not None:
            raise NotATable("it has a memory, which predict returns as its state")
        return answer

    def probabilities(self, observations: Any, masks: np.ndarray | None) -> Any:
        """(n, A) for a batch, or None if the agent does not report them."""
        return None

    def q_values(self, observations: Any) -> np.ndarray | None:
        """(n, A) for a batch, or None if the agent has none."""
        return None

    def state_values(self, observations: Any) -> np.ndarray | None:
        """(n,) for a batch, or None if the agent has no critic."""
        return None

    def table_for(self, mdp: MDP) -> np.ndarray | None:
        """(S, A) probabilities, if the policy is written for the states of this model."""
        return None

    def q_table_for(self, mdp: MDP) -> np.ndarray | None:
        """(S, A) Q-values, if it has them by the states of this model."""
        return None

    def ties_for(self, mdp: MDP) -> np.ndarray | None:
        """(S, A): all the optimal actions, if the agent is a solution of this model."""
        return None

    def check_was_consulted(self) -> None:
        """Call after it has acted. Refuses a dict none of whose keys was an observation."""
        for lookup in self.lookups:
            lookup.check_hits()

    def check_observations(self, seen: Any) -> None:
        """Refuse an agent that cannot have been trained on such observations. `seen()` gives a batch from play."""

    def act(
        self,
        observations: Sequence[Any],
        masks: Sequence[Any],
        memories: list[Any],
        rng: np.random.Generator,
        is_first: bool,
    ) -> Any:
        """An action for each of several episodes. `memories` is updated."""
        if self.is_pure and self.is_discrete:
            probabilities = self.probabilities(batch_of(self.setting.observation_space, observations), stacked(masks))
            for at in np.flatnonzero(~probabilities.any(axis=1)).tolist():
                raise NoAction(self.place(observations[at]))
            return list(self.setting.actions.stacked(draw_actions(probabilities, rng)))
        actions = []
        for at, (observation, mask) in enumerate(zip(observations, masks, strict=True)):
            answer, memories[at] = self.answer(observation, mask, memories[at], is_first)
            action = self.sample_action(self.choice(answer, observation), rng) if self.is_discrete else answer
            actions.append(answer if type(answer) is int else action)  # an env may treat NumPy's ints otherwise
        return actions

    def choice(self, answer: Any, observation: Any) -> int | np.ndarray:
        """An answer as the number of an action, counted from 0, or as probabilities. Raises `NoAction`."""
        if (number := number_in(answer, actions := self.setting.actions)) is not None:
            return number
        count = len(actions)
        try:
            array = np.asarray(detached(answer))
        except ValueError:  # its parts differ in length
            array = np.array(None)
        is_numeric = array.dtype.kind in "biuf"
        if answer is None or (is_numeric and array.size == 1 and (array.item() == -1 or np.isnan(array.item()))):
            raise NoAction(self.place(observation))
        if not (is_numeric and array.size == count and (count > 1 or array.shape == (1,))):
            hint = ". Actions go by number" if isinstance(answer, str) else ""
            wanted = f"of {actions.space}" if actions.is_composite else f"from {actions[0]} to {actions[-1]}"
            raise WrongAnswer(
                f"the policy {self.place(observation)} gave {answer!r}, "
                f"not an action {wanted} or {count} probabilities{hint}"
            )
        try:
            row = probability_table(array.reshape(1, count), 1, count)[0]
        except ValueError as error:
            raise WrongAnswer(str(error).replace("in state 0", self.place(observation))) from None
        if not row.any():
            raise NoAction(self.place(observation))
        return row

    def check_available(self, action: Any, observation: Any, mask: Any) -> None:
        """Refuse a written policy that takes a masked action."""
        if self.is_written and mask is not None and self.is_discrete:
            actions = self.setting.actions
            if not mask[number := actions.number_of(action)]:
                taken = f"{actions.text(number)} {self.place(observation)}"
                raise ValueError(f"the policy takes action {taken}, where it is not available")

    def place(self, observation: Any) -> str:
        """Where the agent is, for messages."""
        mdp = self.setting.mdp
        is_numbered = mdp is not None and isinstance(mdp.observations, StateNumbers)
        if mdp is not None and is_numbered and (state := mdp.observations.id_of(observation)) is not None:
            return f"in {mdp.name_of(state)}"
        return f"at the {shown(observation)}"

    def sample_action(self, choice: int | np.ndarray, rng: np.random.Generator) -> Any:
        """An action as SB3 would hand it to an env."""
        number = choice if isinstance(choice, int) else int(draw_actions(choice[None], rng)[0])
        return with_numpy_ints(self.setting.actions[number])


class WrongAnswer(ValueError):
    """An answer that is neither an action nor probabilities."""


def number_in(answer: Any, actions: Actions) -> int | None:
    """The number of the action that an answer is, or None. A row of floats for all actions is never an action."""
    try:
        if type(answer) not in INTEGERS:
            answer = detached(answer)
            if not actions.is_composite:  # such as 2.0 or [2]
                array = np.asarray(answer)
                answer = int(array.item()) if array.dtype.kind in "biuf" and array.item() % 1 == 0 else None
            elif is_float_rows(answer, len(actions)):
                return None
        return actions.number_of(answer)
    except ValueError:
        return None


def is_float_rows(value: Any, length: int) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.shape[-1:] == (length,)


def detached(value: Any) -> Any:
    """A tensor as NumPy can read it; anything else as it is."""
    return value.detach().cpu() if hasattr(value, "detach") else value


def stacked(masks: Sequence[Any]) -> np.ndarray | None:
    return None if masks[0] is None else np.array(masks, bool)
