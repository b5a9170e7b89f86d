"""Blackjack, as Gymnasium plays it: an endless deck, and a dealer who draws to 17."""

import functools
import itertools
import sys
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_envs.env.tabular import TabularEnv
from rl_envs.extraction import WRITTEN_MODELS
from rl_envs.model import MDP
from rl_envs.rendering.pixels import card_pixels
from rl_envs.utils.arguments import check_flag

Deck = tuple[int, ...]  # each card is equally likely, and an ace is 1
DECK: Deck = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10)
NATURAL = "natural"


class Hand(NamedTuple):
    """`total` counts one ace as 11 if the hand is `soft`."""

    total: int = 0
    soft: bool = False

    def plus(self, card: int) -> "Hand":
        hard = self.total - 10 * self.soft + card
        soft = (self.soft or card == 1) and hard <= 11
        return Hand(hard + 10 * soft, soft)


class Blackjack(TabularEnv):
    """Gymnasium's Blackjack-v1. A state is (the player's total, the dealer's card, a usable ace, a remark).

    The remark marks the end of the game, or a natural 21 where that pays differently. The agent does not see it.
    """

    @staticmethod
    def build(natural: bool = False, sab: bool = True) -> MDP:
        """The model for these options.

        Args:
            natural: A win with a natural, 21 from the first two cards, pays 1.5 instead of 1. Only without `sab`.
            sab: Sutton and Barto's rule: a natural wins, unless the dealer has one too.
        """
        return _model(check_flag("natural", natural), check_flag("sab", sab), DECK)

    def text(self, state: int) -> str:
        return ", ".join(f"{name}: {hand}" for name, hand in self._hands(state).items()) + "\n"

    def pixels(self, state: int) -> np.ndarray:
        return card_pixels(self._hands(state))

    def _hands(self, state: int) -> dict[str, str]:
        total, shown, soft = self.mdp.observations[state]
        return {"dealer": "ace" if shown == 1 else str(shown), "player": "soft " * soft + str(total)}


@functools.cache
def _model(natural: bool, sab: bool, deck: Deck) -> MDP:
    cards = _probabilities(deck)

    def outcomes(state: tuple[int, int, int, str], action: str) -> list[tuple[float, Any, float, bool]]:
        total, shown, soft, remark = state
        if action == "hit":
            hands = [(probability, Hand(total, bool(soft)).plus(card)) for card, probability in cards.items()]
            return [
                (probability, (hand.total, shown, int(hand.soft), "over" * is_bust), -float(is_bust), is_bust)
                for probability, hand in hands
                for is_bust in [hand.total > 21]
            ]
        rewards: defaultdict[float, float] = defaultdict(float)
        for (dealers, has_natural), probability in _dealers_results(shown, deck).items():
            reward = float((total > dealers) - (total < dealers))
            if remark == NATURAL and sab:
                reward = 0.0 if has_natural else 1.0
            elif remark == NATURAL and reward == 1:
                reward = 1.5
            rewards[reward] += probability
        return [(probability, (total, shown, soft, "over"), reward, True) for reward, probability in rewards.items()]

    start: defaultdict[Any, float] = defaultdict(float)
    for first, second, shown in itertools.product(cards, repeat=3):
        hand = Hand().plus(first).plus(second)
        remark = NATURAL * (hand.total == 21 and (natural or sab))
        start[hand.total, shown, int(hand.soft), remark] += cards[first] * cards[second] * cards[shown]
    space = spaces.Tuple((spaces.Discrete(32), spaces.Discrete(11), spaces.Discrete(2)))
    mdp = MDP.from_function(
        outcomes,
        dict(sorted(start.items())),
        ["stick", "hit"],
        observe=lambda state: state[:3],
        observation_space=space,
    )
    return mdp.replace(coordinate_names=("player's total", "dealer's card", "usable ace"))


@functools.cache
def _dealers_results(shown: int, deck: Deck) -> dict[tuple[int, bool], float]:
    """The probability of each (final total, with 0 for a bust; whether it is a natural)."""
    results: defaultdict[tuple[int, bool], float] = defaultdict(float)
    for hidden, probability in _probabilities(deck).items():
        hand = Hand().plus(shown).plus(hidden)
        for total, further in _final_totals(hand, deck).items():
            results[total, hand.total == 21] += probability * further
    return results


@functools.cache
def _final_totals(hand: Hand, deck: Deck) -> dict[int, float]:
    if hand.total >= 17:
        return {hand.total if hand.total <= 21 else 0: 1.0}
    totals: defaultdict[int, float] = defaultdict(float)
    for card, probability in _probabilities(deck).items():
        for total, further in _final_totals(hand.plus(card), deck).items():
            totals[total] += probability * further
    return totals


def _probabilities(deck: Deck) -> dict[int, float]:
    return {card: deck.count(card) / len(deck) for card in sorted(set(deck))}


def _gymnasiums_model(env: Any) -> MDP | None:
    """Its deck is a module variable, which people replace to change the game."""
    deck = getattr(sys.modules[type(env).__module__], "deck", None)
    if not (isinstance(deck, list | tuple) and deck and all(type(card) is int and card in DECK for card in deck)):
        return None
    return _model(bool(env.natural), bool(env.sab), tuple(deck))


WRITTEN_MODELS["gymnasium.BlackjackEnv"] = _gymnasiums_model
