"""What an env only keeps for the record needs no `ignore=`. What has an effect, however rare, is state or refused."""

import collections
import copy
import itertools
import math
import threading
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
import pytest

from rl_agents import collect, evaluate, solve
from rl_envs import NoExactModel, check_model, get_mdp, tabulate
from tests.simulators import Shop, assert_mean_is, real_returns, shop_by_hand

EVERYTHING, IDS = [], itertools.count(5)


@dataclass
class Totals:
    sold: int = 0
    orders: list = field(default_factory=list)


def shop_with(lines, clears=True, **attributes):
    """The shop, with these attributes and these lines at the end of its `step`."""
    source = "def step(self, action):\n    stock, reward, terminated, truncated, info = Shop.step(self, action)\n"
    source += "".join(f"    {line}\n" for line in lines.splitlines())
    scope = dict(globals())
    exec(f"{source}    return stock, reward, terminated, truncated, info", scope)

    def reset(self, **options):
        vars(self).update(copy.deepcopy(attributes) if clears else {})
        return Shop.reset(self, **options)

    env = type("Draft", (Shop,), {"step": scope["step"], "reset": reset})()
    vars(env).update(copy.deepcopy(attributes))
    return env


RECORDS = {
    "total": ("self.x += reward; info['x'] = self.x", 0.0),
    "converted": ("self.x += reward; info = {'a': float(self.x), 'b': int(self.x), 'c': round(self.x, 2)}", 0),
    "last": ("info['x'] = self.x; self.x = stock", None),
    "peak": ("self.x = max(self.x, stock)", 0),
    "best": ("if reward > self.x:\n    self.x = reward", -math.inf),
    "average": ("self.x += 1; info['x'] = reward / self.x if self.x > 0 else 0", 0),
    "smoothed": ("self.x = 0.9 * self.x + 0.1 * np.abs(reward)", 0.0),
    "log": ("self.x.append({'stock': stock, 'done': terminated}); info['n'] = len(self.x)", []),
    "text": ("self.x.append(f'{len(self.x):3d}: {reward:.2f}')", []),
    "window": ("self.x.append(reward); info['x'] = np.mean(self.x[-10:]), sum(self.x), list(self.x)", []),
    "capped": ("self.x.append(reward)\nif len(self.x) > 100:\n    self.x.pop(0)", []),
    "deque": ("self.x.append(reward)", collections.deque(maxlen=50)),
    "counts": ("self.x[action] = self.x.get(action, 0) + 1", {}),
    "counter": ("self.x[stock, action] += 1; info.update(x=dict(self.x))", collections.Counter()),
    "record": ("self.x['sold'] += 1; self.x['all'].append(stock); info.update(self.x)", {"sold": 0, "all": []}),
    "object": ("self.x.sold += stock; self.x.orders.append(action)", Totals()),
    "heat map": ("self.x[stock, action] += 1; info['x'] = self.x.sum(axis=0).tolist()", np.zeros((500, 500))),
    "generator": ("self.x.append((stock, reward)); info['x'] = sum(r for _, r in self.x), len(set(self.x))", []),
    "printed": ("self.x += reward; info['x'] = f'{self.x:.1f}'", 0.1),
    "numbered": ("self.x.append(next(IDS))", []),
    "global": ("EVERYTHING.append(reward)", None),
}


@pytest.mark.parametrize("clears", [True, False])
@pytest.mark.parametrize("name", RECORDS)
def test_a_record_is_no_part_of_the_model(name, clears):
    lines, first = RECORDS[name]
    env = shop_with(lines, clears, x=first)
    assert check_model(shop_by_hand(), env).exact
    assert get_mdp(env).n_states == 5
    np.testing.assert_equal(env.x, first)
    assert not EVERYTHING
    assert repr(IDS) == "count(5)"


def test_records_beside_the_state_in_one_object():
    @dataclass
    class Books:
        stock: int = 0
        profit: float = 0.0

    class Together(Shop):
        def reset(self, **options):
            self.books = Books()
            return 0, {}

        def step(self, action):
            held = min(self.books.stock + action, 4)
            reward = 3.0 * (sold := min(held, self.demand())) - action
            self.books = Books(held - sold, self.books.profit + reward)
            return self.books.stock, reward, False, False, {}

    assert check_model(shop_by_hand(), Together()).exact


def test_times_of_arrival_that_only_feed_a_statistic():
    class Queue(Shop):
        def reset(self, **options):
            self.waiting, self.now, self.waited = collections.deque(), 0, 0
            return 0, {}

        def step(self, action):
            self.waiting.extend([(self.now, "job")] * min(action, 4 - len(self.waiting)))
            self.now += 1
            for _ in range(served := min(len(self.waiting), self.demand())):
                self.waited += self.now - self.waiting.popleft()[0]
            return len(self.waiting), 3.0 * served - action, False, self.now == 1_000, {}

    assert check_model(shop_by_hand(), Queue()).exact


EFFECTS = {
    "last order": ("reward -= self.x is not None and action != self.x; self.x = action", None),
    "capped total": ("self.x = min(self.x + action, 7); reward += self.x == 7", 0),
    "isinstance": ("reward += isinstance(self.x, float); self.x = [1, 1.5, 2][action]", 0),
    "type": ("reward += type(self.x) is float; self.x = [1, 1.5, 2][action]", 0),
    "an item is None": ("reward += self.x[action] is None; self.x[action] = 1", [None] * 3),
    "get": ("reward += self.x.get(action) is None; self.x[action] = 1", {}),
    "text as a key": ("reward += f'a{self.x}' in {'a2'}; self.x = action", 0),
    "swallowed": ("try:\n    reward += [0, 1, 5][self.x]\nexcept BaseException:\n    pass\nself.x = action", 0),
    "in an array": ("total = np.zeros(1); total += self.x; reward += total[0]; self.x = action", 0),
    "another name": ("self.x[0].append(action); del self.x[0][:-2]; reward += sum(self.x[1])", [[0]] * 2),
    "order of a set": ("self.x.add(8 * action); reward += next(iter(self.x))", set()),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_what_has_an_effect_is_state(name):
    lines, first = EFFECTS[name]
    env = gym.wrappers.TimeLimit(shop_with(lines, x=first), 6)
    policy = [2, 1, 0, 1, 0]
    score = evaluate(policy, env)
    assert score.exact
    assert_mean_is(real_returns(lambda stock, _: policy[stock], env, 1_500), score.episode_return)


RARE_EFFECTS = {
    "an error is caught": ("try:\n    reward = self.x.pop()\nexcept IndexError:\n    reward = 0", [1], 1),
    "a division fails": ("try:\n    1 / self.x\nexcept ZeroDivisionError:\n    reward = 1\nself.x = 1", 0, 1),
    "is True": ("self.x = min(self.x + 1, 4); reward = (self.x >= 3) is True", 0, 1),
    "text as a key": ("self.x = min(self.x + 1, 4); reward = {'n2': 1}.get(f'n{self.x}', 0)", 0, 1),
    "an operator in place": (
        "own = self.x[0]; own |= self.x[1]; self.x[1] = {1}; reward = len(own)",
        [set(), set()],
        2,
    ),
    "tuples are compared": ("old = (self.x,); self.x = min(self.x + 1, 2); reward = (self.x,) != old", 0, 2),
}


@pytest.mark.parametrize("name", RARE_EFFECTS)
def test_an_effect_in_a_state_that_random_play_never_reaches(name):
    """The lines run in the last three steps of a corridor, which any action but 2 ends at once."""
    lines, first, total = RARE_EFFECTS[name]
    lines = "".join(f"    {line}\n" for line in lines.splitlines())
    corridor = "self.at += 1; self.stock = stock = reward = 0; terminated = action != 2 or self.at == 20"
    env = shop_with(f"{corridor}\nif self.at > 17:\n{lines}", x=first, at=0)
    assert real_returns(lambda *_: 2, env, 1) == [total]
    assert evaluate(lambda stock: 2, env, 1).value == pytest.approx(total)


def test_a_dict_whose_keys_are_state_and_whose_values_are_counts():
    lines = "reward += action in self.x; self.x[action] = self.x.get(action, 0) + 1"
    assert solve(shop_with(f"reward = 0; {lines}", x={}), 0.5).value == pytest.approx(1)


def test_a_loop_that_draws_a_pair_until_it_suits():
    lines = "while tuple(cell := self.np_random.integers(3, size=2)) in [(0, 0), (1, 1)]:\n    pass"
    env = shop_with(f"{lines}\nreward, terminated = cell.sum(), True")
    assert solve(env).value == pytest.approx((18 - 2) / 7)


def test_a_write_through_a_second_name_reaches_the_state():
    class Aliased(Shop):
        def reset(self, **options):
            self.shelf = self.same = [0]
            return 0, {}

        def step(self, action):
            self.same[0] = action
            return self.shelf[0], 0.0, False, False, {}

    assert get_mdp(Aliased()).outcomes(0, 2) == [(1, 2, 0, False)]


@pytest.mark.parametrize(
    "lines",
    [
        "self.x += reward; terminated = self.x < -1e6",
        "self.x += reward; reward += 123_456 < self.x < 123_457",
        "self.x += reward; assert self.x > -1e6",
    ],
)
def test_a_total_that_matters_only_far_away_is_refused(lines):
    with pytest.raises(NoExactModel, match=r"keeps growing: x .* is state since (the end|the reward|step .*line 3)"):
        get_mdp(shop_with(lines, x=0.0))


@pytest.mark.parametrize(
    "test", ["self.episode == self.n // 2", "self.episode in (200, 400)", "self.episode % 977 == 976"]
)
def test_a_count_of_episodes_that_can_change_anything_is_refused(test):
    class Moving(Shop):
        episode, n = 0, 5_000

        def reset(self, **options):
            self.episode += 1
            if is_time(self):
                self.price = 1.0
            return super().reset(**options)

    is_time = eval(f"lambda self: {test}")
    with pytest.raises(NoExactModel, match=r"depend on earlier ones.*episode"):
        get_mdp(Moving())


def test_a_refusal_names_all_that_is_in_the_way():
    lines = (
        "self.log.append(reward); self.total += reward; info = {'a': [x for x in self.log], 'b': math.sin(self.total)}"
    )
    env = shop_with(lines, log=[], total=0.0)
    env.feed, env.lock = (each for each in itertools.count()), threading.Lock()
    with pytest.raises(NoExactModel, match=r"ignore=\['feed', '(log|total)', '(log|total)'\]"):
        get_mdp(env)
    assert solve(tabulate(env, ignore=["feed", "log", "total"])).v == pytest.approx(solve(shop_by_hand()).v)


def test_what_cannot_be_traced_is_still_held_against_real_play():
    env = shop_with("self.log.append(action); reward += [each for each in self.log][-2:] == [2, 1]", log=[])
    with pytest.raises(NoExactModel, match="log cannot be ignored: in real play"):
        get_mdp(env, ignore=["log"])


def test_hidden_state_that_is_too_large_is_named(monkeypatch):
    monkeypatch.setattr("rl_envs.extraction.search.growth.MAX_BYTES", 10**8)
    env = shop_with("self.heat[stock, action] += 1; reward += self.heat.max() > 10", heat=np.zeros((500, 500)))
    with pytest.raises(NoExactModel, match="states take more than 100 MB, mostly in heat"):
        get_mdp(env)


def test_the_users_functions_are_left_as_they_were():
    env = shop_with(RECORDS["converted"][0], x=0)
    code = type(env).step.__code__
    get_mdp(env)
    assert type(env).step.__code__ is code


def test_a_draw_that_is_kept_and_paid_later_may_not_outgrow_its_tail():
    lines = (
        "reward, terminated = {}**self.x * (self.x > 0), self.x > 0; self.x = self.x or self.np_random.geometric(0.5)"
    )
    assert solve(shop_with(lines.format(1.2), x=0), 1).value == pytest.approx(0.6 / 0.4)
    with pytest.raises(NoExactModel, match="too unlikely to follow"):
        get_mdp(shop_with(lines.format(1.9), x=0))


def test_real_noise_goes_beyond_the_two_values_in_the_model():
    env = shop_with("reward, terminated = float(1 + self.np_random.normal(0, 0.5)), True")
    exact, sampled = evaluate([0] * 5, env), evaluate([0] * 5, env, episodes=200)
    assert (exact.value, exact.episode_return_std) == pytest.approx((1, 0.5))
    assert sampled.returns.max() > 1.5
    assert len(set(collect([0] * 5, env, episodes=20).rewards)) == 20


def test_two_generators_with_one_seed_stay_alike_in_a_sampled_score():
    env = shop_with("reward, terminated = self.a.integers(4) == self.b.integers(4), True")
    env.a, env.b = np.random.default_rng(0), np.random.default_rng(0)
    assert evaluate([0] * 5, env).value == 1
