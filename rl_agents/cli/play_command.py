"""The work of `exact-rl play`."""

import sys
from typing import Any, NamedTuple

import numpy as np

from rl_agents.cli.moves import Moves, moves_of_player
from rl_agents.cli.scenes import scene
from rl_agents.cli.words import ActionWords
from rl_agents.evaluation.regret import gaps_by_steps_left
from rl_agents.planning import Objective, optimum
from rl_envs.env.layers import time_limit
from rl_envs.model.grid import ARROWS
from rl_envs.rendering.text import printable
from rl_envs.utils.arguments import check_count

MAX_MOVES = 10_000  # where the env has no time limit, since a pipe may never end
QUIT = ("q", "quit")
SHOWN_TIES = 8


class PlayedMove(NamedTuple):
    reward: float
    cost: float  # V*(s) - Q*(s, a)


class Game:
    """One episode. It is played on `twin`, which samples from the model of `env` and so knows its own state."""

    def __init__(self, env: Any, twin: Any, objective: Objective, seed: int | None) -> None:
        self.seed = int(np.random.default_rng().integers(10_000)) if seed is None else check_count("seed", seed, 0)
        self.env, self.twin, self.mdp = env, twin, twin.unwrapped.mdp
        self.actions, self.best = ActionWords(self.mdp, by_number=False), optimum(self.mdp, objective)
        self.costs = gaps_by_steps_left(self.mdp, None, objective.gamma).reshape(self.best.q.shape)
        self.time_limit, self.moves = time_limit(twin), list[PlayedMove]()
        self.has_terminated = self.is_truncated = False
        twin.reset(seed=self.seed)
        self.start = self.state

    @property
    def state(self) -> int:
        return self.twin.unwrapped.s

    @property
    def ending(self) -> str:
        """Why no further move can be made, if that is so."""
        if self.has_terminated:
            return "The episode ended"
        if self.mdp.absorbing[self.state]:
            return "Nothing more can happen"
        if self.is_truncated:
            return "The time limit was reached" if len(self.moves) == self.time_limit else "The env cut the episode off"
        return "The game was cut off" if self.time_limit is None and len(self.moves) >= MAX_MOVES else ""

    def available(self) -> str:
        return self.actions.listed(np.flatnonzero(self.mdp.action_mask[self.state]).tolist())

    def action_for(self, word: str) -> int:
        action = self.actions.one(word)
        if not self.mdp.action_mask[self.state, action]:
            raise ValueError(f"{self.actions.labels[action]} is not available here. Choose from: {self.available()}.")
        return action

    def step(self, action: int) -> None:
        cost = float(self.costs[self.state, action])
        _, reward, self.has_terminated, self.is_truncated, _ = self.twin.step(self.mdp.actions[action])
        self.moves.append(PlayedMove(reward + 0.0, cost))  # some models pay -0.0


def play(name: str, game: Game) -> None:
    moves = moves_of_player(game.actions)
    ending = "The game was stopped"
    try:
        _say(*_introduction(name, game, moves.is_live))
        _show_state(game)
        ending = game.ending or _take_moves(game, moves)
    finally:  # also after Ctrl-C or a bad word
        _say("", *_totals(game, ending))
    if game.ending and moves.waiting and not moves.is_live and (left := moves.waiting[0])[1].casefold() not in QUIT:
        print(printable(f"The input from {left[1]!r} in line {left[0]} on was not played."), file=sys.stderr)


def _take_moves(game: Game, moves: Moves) -> str:
    """Returns why it stopped."""
    for word in moves:
        if word.casefold() in QUIT and not game.actions.knows(word):
            return "You quit"
        try:
            action = game.action_for(word)
        except ValueError as error:
            if not moves.is_live:
                raise ValueError(f"{moves.place}, move {len(game.moves) + 1}: {error}") from None
            _say(str(error))
            continue
        state = game.state
        game.step(action)
        _say("", _verdict(game, state, action))
        _show_state(game)
        if game.ending:
            return game.ending
    return "The input ended"


def _introduction(name: str, game: Game, is_live: bool) -> list[str]:
    limit = f"up to {game.time_limit:,} moves" if game.time_limit else "no time limit"
    lines = [
        f"{name} at {game.best.objective}, seed {game.seed}, {limit}",
        "A move's cost is V*(s) - Q*(s, a): what it gives up against the best move.",
    ]
    if game.best.gamma == 1:
        lines.append("At gamma 1, a reward counts the same however late it comes.")
    if game.mdp.look_alikes.any():
        lines.append("Some states look alike. The best move is for a player who can tell them apart.")
    lines.append(f"Actions: {game.actions.listed(range(game.mdp.n_actions))}")
    if is_live:
        arrows = "Press an arrow key, or type" if any(map(game.actions.knows, ARROWS)) else "Type"
        what = "components" if game.actions.is_composite else "number or name"
        lines.append(f"{arrows} an action's {what}; a word ends with Enter. q quits.")
    return [*lines, ""]


def _show_state(game: Game) -> None:
    print(scene(game.env, game.mdp, game.state), flush=True)
    if not game.ending and not game.mdp.action_mask[game.state].all():
        _say(f"Available: {game.available()}")


def _verdict(game: Game, state: int, action: int) -> str:
    labels, (reward, cost) = game.actions.labels, game.moves[-1]
    best = [labels[each] for each in np.flatnonzero(game.best.optimal_actions[state])]
    shown = " or ".join(best[:SHOWN_TIES]) + f" or {len(best) - SHOWN_TIES:,} more" * (len(best) > SHOWN_TIES)
    if len(best) == game.mdp.action_mask[state].sum() > 1:
        shown = "any, since all tie"
    return f"Move {len(game.moves)}: {labels[action]}. Reward {reward:.6g}, cost {cost:.6g}. Best: {shown}."


def _totals(game: Game, ending: str) -> list[str]:
    count, gamma = len(game.moves), game.best.gamma
    rewards, costs = np.reshape(game.moves, (count, 2)).T
    lines = [
        f"{ending} after {count:,} move{'s' * (count != 1)} ({np.count_nonzero(costs == 0):,} optimal).",
        f"Return: {rewards.sum():.6g} (the plain sum of the rewards)",
        f"Total regret: {costs.sum():.6g} (the plain sum of the moves' costs)",
    ]
    if gamma < 1:
        weights = gamma ** np.arange(count)
        lines.append(
            f"Discounted: return {weights @ rewards:.6g}, regret {weights @ costs:.6g}; "
            f"V* of the start is {game.best.v[game.start]:.6g}"
        )
    if not (game.has_terminated or game.mdp.absorbing[game.state]):
        lines.append(f"Not counted: what was still to come. V* of the last state is {game.best.v[game.state]:.6g}")
    return lines


def _say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)
