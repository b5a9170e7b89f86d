"""What people call a model's actions and states."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs import MDP
from rl_envs.model.frames import label_of
from rl_envs.model.grid import ARROWS, DIRECTIONS
from rl_envs.model.observations import StateNumbers
from rl_envs.utils.arguments import MAX_CHOICES

COMPASS = ("west", "south", "east", "north")
DIRECTION_WORDS = tuple(zip(DIRECTIONS, COMPASS, ARROWS, "<v>^", "⬅⬇➡⬆", strict=True))
FLAGS = {"true": "1", "false": "0"}
LONGEST_NAME = 6  # words


def spelling(word: Any) -> str:
    """One text for all the ways to type a word: in any case, in quotes, and 2 as 2.0."""
    text = str(word).strip().casefold()
    if re.fullmatch(r"[(\[].*,.*[)\]]", text):  # the parts of a state, where a flag may be 1 or True
        return f"({'; '.join(FLAGS.get(part, part) for part in map(spelling, text[1:-1].split(',')))})"
    if re.fullmatch(r"[-+]?\d{1,15}(\.0*|(\.\d+)?e\+\d\d)?", text) and float(text).is_integer():  # NumPy's way too
        return str(int(float(text)))
    text = re.sub(r"['\"\ufe0f]", "", text)
    return str(label_of(text)) if text else text


class Words:
    """Finds actions, or states, by name or by number.

    A name may itself be a number, as the gambler's stakes are. `by_number` says which is meant then; if it is None,
    a word with two meanings is refused.
    """

    kind: str

    def __init__(self, numbers: range, by_number: bool | None) -> None:
        self.numbers, self._by_number = numbers, by_number

    def names(self) -> Iterable[tuple[Any, int]]:
        """Each name, with the index that it stands for."""
        raise NotImplementedError

    def choices(self) -> str:
        raise NotImplementedError

    def find(self, word: str) -> list[int]:
        """The indices, from 0, that a word stands for. Only an observation stands for several."""
        named, numbered = self._meanings(word)
        if named and numbered and named != numbered and self._by_number is None:
            raise ValueError(
                f"{word!r} is the name of one {self.kind} and the number of another; pass --names or --numbers"
            )
        if not (found := numbered if self._by_number and numbered else named or numbered):
            raise ValueError(f"unknown {self.kind} {word!r}. {self.choices()}")
        return found

    def knows(self, word: str) -> bool:
        return any(self._meanings(word))

    def _spelling(self, word: Any) -> str:
        return spelling(word)

    def _meanings(self, word: str) -> tuple[list[int], list[int]]:
        text = self._spelling(word)
        is_number = re.fullmatch(r"-?\d{1,15}", text) and int(text) in self.numbers and not self._numbers_are_names
        named = self._named.get(text, [])
        is_number = is_number and not (named and word.strip().startswith("+"))
        if len(named) > 1:  # names that differ only in case
            named = self._as_written.get(word, named)
        return named, [int(text) - self.numbers.start] if is_number else []

    @cached_property
    def _numbers_are_names(self) -> bool:
        return self._by_number is False and any(text.lstrip("-").isdecimal() for text in self._named)

    @cached_property
    def _named(self) -> dict[str, list[int]]:
        return _grouped((self._spelling(name), index) for name, index in self.names())

    @cached_property
    def _as_written(self) -> dict[str, list[int]]:
        return _grouped((str(name), index) for name, index in self.names())


class ActionWords(Words):
    """An action goes by its name, its number, a first letter that no other has and, if it is a direction, an arrow.

    A composite one has no number. It goes as it is shown, or by its components alone, whatever the punctuation.
    """

    kind = "action"

    def __init__(self, mdp: MDP, by_number: bool | None) -> None:
        self._actions, self.is_composite = mdp.actions, mdp.actions.is_composite
        super().__init__(range(0) if self.is_composite else range(mdp.actions[0], mdp.actions[-1] + 1), by_number)
        self.labels = [str(label) for label in mdp.action_names]
        self.n_components = len(mdp.actions.components(0))

    def names(self) -> Iterable[tuple[Any, int]]:
        taken = {label.casefold() for label in self.labels}
        initials = Counter(label[:1].casefold() for label in self.labels)
        for action, label in enumerate(self.labels):
            others = [word for words in DIRECTION_WORDS if label.casefold() in words for word in words]
            others += [initial] if (initial := label[:1].casefold()).isalpha() and initials[initial] == 1 else []
            others += re.findall(r" ([-+]\d+)$", label)  # so that +2 is not taken for action number 2
            yield from ((name, action) for name in (label, *(set(others) - taken - {"q"})))  # q quits a game
            if self.is_composite:
                yield from ((name, action) for name in (self._actions.text(action), self._actions.components(action)))

    def _spelling(self, word: Any) -> str:
        if not self.is_composite:
            return spelling(word)
        return " ".join(map(spelling, re.findall(r"[^\s,;:()\[\]{}'\"]+", str(word))))

    def one(self, word: str) -> int:
        if len(found := self.find(word)) > 1:
            raise ValueError(f"{word!r} could be {self.listed(found)}; type it exactly")
        return found[0]

    def choices(self) -> str:
        return f"Choose from: {self.listed(range(len(self.labels)))}."

    def listed(self, actions: Iterable[int]) -> str:
        """The actions' labels, with their numbers unless those could be taken for names."""
        shown = [
            self.labels[action] if self._numbers_are_names else self._with_number(action) for action in list(actions)
        ]
        return ", ".join(shown if len(shown) <= MAX_CHOICES else [*shown[: MAX_CHOICES - 2], "...", shown[-1]])

    def split(self, text: str) -> list[str]:
        """Split at spaces, except for those inside a name such as "move +1"."""
        if self.is_composite and self.knows(text):
            return [text]
        parts, words, at = text.split(), [], 0
        while at < len(parts):
            fits = (n for n in range(LONGEST_NAME, 1, -1) if " ".join(parts[at : at + n]).casefold() in self._phrases)
            length = next(fits, 1)
            words.append(" ".join(parts[at : at + length]))
            at += length
        return words

    @cached_property
    def _phrases(self) -> set[str]:
        return {label.casefold() for label in self.labels if " " in label}

    def _with_number(self, action: int) -> str:
        number, label = self._actions.text(action), self.labels[action]
        return label if label == number else f"{number} {label}" if label.isalpha() else f"{number} ({label})"


class StateWords(Words):
    """The rows of a policy: one for each `Discrete` observation, or else one for each state of the model."""

    kind = "state"

    def __init__(self, mdp: MDP, by_number: bool | None) -> None:
        space, self.mdp = mdp.observations.space, mdp
        self._is_discrete = isinstance(space, gym.spaces.Discrete)
        super().__init__(
            range(space.start, space.start + space.n) if self._is_discrete else range(mdp.n_states), by_number
        )

    def names(self) -> Iterable[tuple[Any, int]]:
        mdp = self.mdp
        if self._is_discrete and not isinstance(mdp.observations, StateNumbers):
            return
        yield from ((label, state) for state, label in enumerate(mdp.state_labels or ()))
        if mdp.grid is not None:
            yield from ((cell, state) for state, cell in enumerate(np.ndindex(mdp.grid.shape)))
        for state in np.flatnonzero(mdp.reachable).tolist() if not self._is_discrete else ():
            if seen := mdp.observations.short_text(state):
                yield seen, state

    def choices(self) -> str:
        examples = [name for name, state in self.names() if state == 0][-1:]  # the last kind is the plainest
        example = "".join(f", or go by names such as {name}" for name in examples)
        return f"The states are {self.numbers[0]} to {self.numbers[-1]}{example}."

    def is_impossible(self, word: str) -> bool:
        """Whether it is an observation that the env never gives. A loop over all coordinates writes such rows."""
        space = self.mdp.observations.space
        if self.knows(word) or not isinstance(space, gym.spaces.Tuple | gym.spaces.MultiDiscrete):
            return False
        parts = spelling(word).strip("()").split("; ")
        return all(re.fullmatch(r"-?\d{1,15}", part) for part in parts) and list(map(int, parts)) in space


def _grouped(pairs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for text, index in pairs:
        if index not in groups.setdefault(text, []):
            groups[text].append(index)
    return groups
