"""State that is easy to overlook is part of the model, or is refused by name."""

import functools
import heapq
from collections import OrderedDict, deque
from dataclasses import dataclass, field

import gymnasium as gym
import numba
import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics
from stable_baselines3.common.monitor import Monitor

from rl_agents import evaluate, solve
from rl_envs import NoExactModel, get_mdp, tabulate
from tests.simulators import OneStep


class Small(gym.Env):
    """`play(action)` gives the reward, and whether the episode ends."""

    observation_space, action_space = gym.spaces.Discrete(8), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        self.begin()
        return self.cell, {}

    def begin(self): ...

    def step(self, action):
        reward, ends = self.play(action)
        return self.cell, float(reward), bool(ends), False, {}


class Curriculum(Small):
    wins = 0

    def begin(self):
        self.goal = 3 if self.wins < 200 else 6

    def play(self, action):
        self.cell = max(0, self.cell + 2 * action - 1)
        self.wins += self.cell == self.goal
        return -1, self.cell == self.goal


class Seasons(Curriculum):
    episodes = 0

    def begin(self):
        self.episodes, self.wins = self.episodes + 1, 0
        self.goal = [6, 7][self.episodes // 500 % 2]


class HarderAfterWins(Small):
    def __init__(self):
        self.results = []

    def begin(self):
        self.chance = 0.3 if sum(self.results[-20:]) > 10 else 0.9

    def play(self, action):
        self.results.append(self.np_random.random() < self.chance)
        return self.results[-1], True


class Reversal(Small):
    good = 0

    def play(self, action):
        reward = action == self.good
        self.good ^= self.np_random.random() < 0.001
        return reward, True


class CachedArms(Small):
    @functools.cache  # noqa: B019
    def mean(self, action):
        return self.np_random.choice([0.1, 0.9])

    def play(self, action):
        return self.np_random.random() < self.mean(action), True


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (Curriculum, "wins"),
        (Seasons, "episodes"),
        (HarderAfterWins, "results"),
        (Reversal, "good"),
        (CachedArms, "mean"),
    ],
)
def test_what_outlives_an_episode(make, name):
    with pytest.raises(NoExactModel, match=f"depend on earlier ones.*{name}"):
        get_mdp(make())


@pytest.mark.slow
@pytest.mark.parametrize("is_read_in_step", [False, True])
@pytest.mark.parametrize(
    ("record", "is_good"),
    [
        (lambda: deque(maxlen=100), lambda env: len(env.recent) == 100 and np.mean(env.recent) > 0.8),
        (list, lambda env: len(env.recent) >= 250 and all(env.recent)),
        (list, lambda env: env.episodes > 300 and env.wins / env.episodes > 0.9),
    ],
)
def test_a_success_rate_that_random_play_never_reaches(record, is_good, is_read_in_step):
    class Promoting(Small):
        wins = episodes = 0

        def begin(self):
            self.is_hard = not is_read_in_step and is_good(self)

        def play(self, action):
            is_hard = is_good(self) if is_read_in_step else self.is_hard
            self.cell += 1
            if ends := not action or self.cell == 6:
                self.recent.append(self.cell == 6)
                self.wins, self.episodes = self.wins + (self.cell == 6), self.episodes + 1
            return -1 - is_hard, ends

    (env := Promoting()).recent = record()
    with pytest.raises(NoExactModel, match="depend on earlier ones"):
        get_mdp(env)


@pytest.mark.slow
@pytest.mark.parametrize("deck", [[1, 2, 3, 4], np.arange(1, 5)])
def test_a_deck_that_is_shuffled_in_place(deck):
    class HighOrLow(Small):
        def begin(self):
            self.np_random.shuffle(self.deck)
            self.cell = int(self.deck[0])

        def play(self, action):
            return (self.deck[1] > self.cell) == action, True

    (env := HighOrLow()).deck = deck
    assert evaluate(lambda card: int(card < 3), env, 1).value == pytest.approx((1 + 2 / 3 + 2 / 3 + 1) / 4)


def test_records_that_are_only_written_are_no_obstacle():
    class Recording(RoundRobin):
        def __init__(self):
            self.results, self.ring, self.at = [], np.zeros(5), 0

        def play(self, action):
            reward, ends = super().play(action)
            if ends:
                self.results.append(action)
                self.ring[self.at], self.at = action, (self.at + 1) % 5
            return reward, ends

    assert solve(Recording(), 1).value == pytest.approx(2)


def test_a_cache_gets_no_entry_from_scoring():
    assert not evaluate([0] * 8, CachedArms()).exact
    assert CachedArms.mean.cache_info().currsize == 0


class RoundRobin(Small):
    def begin(self):
        self.queue = OrderedDict(a=0.9, b=0.1)

    def play(self, action):
        self.queue.move_to_end(served := next(iter(self.queue)))
        self.cell += 1
        return self.queue[served], self.cell == 4


@dataclass(order=True)
class Job:
    priority: int
    pay: float = field(compare=False)


class Jobs(Small):
    def begin(self):
        self.heap = [Job(1, 0.5)]

    def play(self, action):
        self.cell += 1
        return heapq.heapreplace(self.heap, Job(1, [0.1, 0.9][action])).pay, self.cell == 4


@pytest.mark.parametrize(("make", "best"), [(RoundRobin, 2 * (0.9 + 0.1)), (Jobs, 0.5 + 3 * 0.9)])
def test_a_change_to_something_equal_counts(make, best):
    assert solve(make(), 1).value == pytest.approx(best)


@pytest.mark.parametrize("play", [lambda time: (1, time == 8_760), lambda time: (time % 30 == 0, False)])
def test_an_ignored_clock_that_matters_only_now_and_then(play):
    class Clocked(Small):
        def begin(self):
            self.time = 0

        def play(self, action):
            self.time += 1
            return play(self.time)

    with pytest.raises(NoExactModel, match="time cannot be ignored"):
        tabulate(Clocked(), ignore=["time"])


def test_an_ignored_total_that_matters_far_below_zero():
    class Betting(Small):
        def begin(self):
            self.total = 0

        def play(self, action):
            self.total += (reward := 1 if action or self.np_random.random() < 0.9 else -1)
            return reward, self.total < -100

    with pytest.raises(NoExactModel, match="total cannot be ignored"):
        tabulate(Betting(), ignore=["total"])


def test_a_memo_can_be_ignored_but_a_count_of_visits_cannot():
    class Squares(Small):
        def __init__(self):
            self.known = {}

        def play(self, action):
            self.cell = (self.cell + action) % 8
            return self.known.setdefault(self.cell, self.cell**2), False

    class Visits(Squares):
        def play(self, action):
            self.known[action] = self.known.get(action, 0) + 1
            return self.known[action] > 50_000, False

    assert solve(tabulate(Squares(), ignore=["known"]), 0.5).v[7] == pytest.approx(2 * 49)
    with pytest.raises(NoExactModel, match="known cannot be ignored"):
        tabulate(Visits(), ignore=["known"])


@pytest.mark.slow
def test_an_ignored_frame_is_left_as_it_was():
    class Tallying(Small):
        def play(self, action):
            self.tally.loc[action, "count"] += 1
            return action, True

    (env := Tallying()).tally = pd.DataFrame({"count": [0, 0]})
    assert solve(get_mdp(env, ignore=["tally"]), 1).value == 1
    assert env.tally["count"].tolist() == [0, 0]


@pytest.mark.parametrize("counter", [RecordEpisodeStatistics, Monitor])
def test_a_wrapper_that_reads_the_episodes_statistics(counter):
    class PaysForLength(gym.Wrapper):
        def step(self, action):
            observation, _, *ends, info = self.env.step(action)
            return observation, info["episode"]["l"] if "episode" in info else 0, *ends, info

    score = evaluate([0] * 8, PaysForLength(counter(RoundRobin())))
    assert (score.exact, score.episode_return) == (False, 4)
    assert 'info["episode"]' in score.reason


def test_a_draw_in_numba_code():
    fails = numba.njit(lambda: np.random.random() < 1e-9)  # noqa: NPY002
    with pytest.raises(NoExactModel, match="numba"):
        get_mdp(OneStep(lambda env: fails()))
    assert not fails()


def test_what_is_drawn_only_with_a_seed():
    class Seeded(Small):
        chance = 0.5

        def reset(self, *, seed=None, options=None):
            if seed is not None:
                self.chance = np.random.default_rng(seed).choice([0.1, 0.9]).item()
            return super().reset(seed=seed)

        def play(self, action):
            return self.np_random.random() < self.chance, True

    with pytest.raises(NoExactModel, match="changes chance"):
        get_mdp(Seeded())


@pytest.mark.slow
def test_a_loop_that_gives_up_is_refused_quickly():
    pytest.importorskip("minigrid")
    with pytest.raises(NoExactModel, match="after many tries"):
        get_mdp(gym.make("MiniGrid-Dynamic-Obstacles-5x5-v0", max_steps=5))
