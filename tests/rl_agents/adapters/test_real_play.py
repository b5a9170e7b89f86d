"""A score is what really happens when this agent plays this env."""

import itertools
import random

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.toy_text import TaxiEnv
from hypothesis import given, strategies as st
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rl_agents import Greedy, QLearning, diagnose, evaluate, solve
from rl_envs import MDP, NoExactModel, TabularEnv
from rl_envs.strategies import mdps, policies
from tests.simulators import StrictShop, assert_mean_is, real_returns

# ruff: noqa: NPY002
PLAN = [2, 2, 1, 1, 1, 2]


def certain():
    return gym.make("FrozenLake-v1", is_slippery=False)


class MaskedTaxi(TaxiEnv):
    def action_masks(self):
        return self.action_mask(self.s)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: ActionMasker(gym.make("Taxi-v4"), lambda env: env.unwrapped.action_mask(env.unwrapped.s)),
        lambda: gym.wrappers.TimeLimit(MaskedTaxi(), 200),
    ],
)
def test_a_maskable_model_gets_the_envs_masks(make):
    model = MaskablePPO("MlpPolicy", env := make(), seed=0)
    score = evaluate(model, env)
    assert (score.exact, score.episode_return) == (True, pytest.approx(-200))
    assert evaluate_masked(model, Monitor(make()), 5)[0] == -200


class CountsInState:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return PLAN[state or 0], (state or 0) + 1


class CountsInItself:
    steps = 0

    def predict(self, observation, deterministic=False):
        self.steps += 1
        return PLAN[self.steps - 1], None


class CountsFromTheStart:
    def predict(self, observation, episode_start, **options):
        self.steps = 0 if episode_start[0] else self.steps + 1
        return PLAN[self.steps], None


class Overrides(QLearning):
    def __init__(self):
        super().__init__(certain())
        self.plan = list(PLAN)

    def predict(self, observation, **options):
        return self.plan.pop(0), None


def in_a_closure():
    plan = iter(PLAN)
    return lambda observation: next(plan)


@pytest.mark.parametrize("make", [CountsInState, CountsInItself, CountsFromTheStart, Overrides, in_a_closure])
def test_an_agent_with_a_memory_is_sampled_with_it(make):
    agent = make()
    for _ in range(2):  # the first has not used it up
        score = evaluate(agent, certain())
        assert (score.exact, score.episode_return) == (False, 1)
        assert "memory" in score.reason or "more than the state" in score.reason
    with pytest.raises(NoExactModel, match="evaluate can sample"):
        diagnose(agent, certain())


@pytest.mark.slow
def test_a_recurrent_policy_plays_as_under_sb3s_evaluator():
    env = gym.wrappers.TransformReward(certain(), lambda reward: 1.0)
    lengths = set()
    for seed in range(8):
        model = RecurrentPPO("MlpLstmPolicy", env, seed=seed, policy_kwargs={"lstm_hidden_size": 8})
        for parameter in model.policy.parameters():
            torch.nn.init.normal_(parameter)
        expected = evaluate_policy(model, Monitor(env), 1)[0]
        for agent in (model, model.policy):
            score = evaluate(agent, env, 0.5, episodes=3)
            assert score.episode_return == expected
        lengths.add(expected)
    assert len(lengths) > 1
    assert "memory" in evaluate(model.policy, certain(), 0.5).reason


@pytest.mark.parametrize(("after", "is_exact"), [(np.inf, True), (70, False), (500_000, False)])
def test_a_counter_is_a_memory_only_if_it_matters(after, is_exact):
    class Tiring:
        calls = 0

        def predict(self, observation, deterministic):
            self.calls += 1
            return int(self.calls < after), None

    (agent := Tiring()).calls = 0
    assert evaluate(agent, "RiverSwim-v0", 0.5).exact == is_exact
    assert agent.calls == 0


@pytest.mark.slow
def test_a_memory_that_a_rare_event_sets_off():
    class StopsAfterTwoAlarms:
        last = stopped = 0

        def predict(self, observation, deterministic):
            self.stopped, self.last = self.stopped or (observation and self.last), observation
            return int(self.stopped), None

    alarms = MDP.from_table([[[(1 - 1e-4, 0, 1 - action, False), (1e-4, 1, 0, False)] for action in (0, 1)]] * 2)
    assert "memory" in evaluate(StopsAfterTwoAlarms(), alarms, 0.5, max_steps=5).reason


def test_a_policy_that_reads_the_count_of_steps():
    env = gym.wrappers.RecordEpisodeStatistics(certain())
    score = evaluate(lambda observation: PLAN[env.episode_lengths], env)
    assert (score.exact, score.episode_return, env.episode_count) == (False, 1, 0)


@pytest.mark.parametrize("counts", [False, True])
def test_an_agent_that_writes_to_a_data_frame(counts):
    class Framed:
        def predict(self, observation, deterministic):
            if observation not in self.visits.index:
                self.visits.loc[observation] = [0]
            self.visits.loc[observation, "n"] += counts
            return int(self.visits.loc[observation, "n"] < 3), None

    (agent := Framed()).visits = pd.DataFrame({"n": [0]})
    assert evaluate(agent, "RiverSwim-v0", 0.5, max_steps=5).exact != counts
    assert agent.visits.equals(pd.DataFrame({"n": [0]}))


def test_a_lazy_layer_is_not_set_up_by_scoring():
    layer = torch.nn.LazyLinear(4)

    def policy(state):
        return int(layer(torch.eye(16)[state]).argmax())

    with pytest.raises(ValueError, match="call it once"):
        evaluate(policy, certain())
    actions = [policy(state) for state in range(16)]
    assert evaluate(policy, certain()).value == evaluate(actions, certain()).value


def test_a_policy_that_reads_the_env():
    def median_stake(env):
        return lambda observation: int(np.median(np.flatnonzero(env.unwrapped.action_masks())))

    env = gym.make("Gambler-v0")
    table = [int(np.median(np.flatnonzero(mask))) for mask in env.unwrapped.mdp.action_mask]
    assert evaluate(median_stake(env), env).value == evaluate(table, env).value == pytest.approx(0.139, abs=1e-3)
    with pytest.raises(ValueError, match="an env of its own"):
        evaluate(median_stake(env), "Gambler-v0")
    shop = StrictShop()
    assert evaluate(median_stake(shop), shop).value == evaluate([1, 0, 0], shop).value
    clocked = gym.make("RiverSwim-v0")
    assert "_elapsed_steps" in evaluate(lambda _: int(clocked._elapsed_steps < 19), clocked, 0.5).reason


@pytest.mark.slow
def test_a_wrapper_that_reads_the_env():
    base = gym.make("FrozenLake-v1")
    env, best = gym.wrappers.TransformReward(base, lambda reward: reward + (base.unwrapped.s == 4)), solve(base)
    real = real_returns(lambda seen, _: best.policy[seen], env, 2_000)
    assert_mean_is(real, evaluate(best, env).episode_return)
    assert_mean_is(evaluate(best, env, episodes=2_000).returns, evaluate(best, env).episode_return)


class Pickled(CartPoleEnv, gym.utils.EzPickle):
    def __init__(self):
        CartPoleEnv.__init__(self)
        gym.utils.EzPickle.__init__(self)


@pytest.mark.slow
@pytest.mark.parametrize("has_engine", [False, True])
def test_an_env_that_was_changed_after_it_was_made(has_engine):
    class Engined(Pickled):
        def __init__(self):
            super().__init__()
            self.engine = (tick for tick in itertools.count()) if has_engine else None

        def step(self, action):
            self.ticks = self.engine and next(self.engine)
            return super().step(action)

    env = gym.wrappers.TimeLimit(Engined(), 500)
    env.unwrapped.force_mag = 0
    for agent in (lambda seen: int(seen[2] + seen[3] > 0), DQN("MlpPolicy", env, buffer_size=10)):
        assert evaluate(agent, env).episode_return == pytest.approx(41, abs=6)
    assert not has_engine or next(env.unwrapped.engine) == 0


def test_episodes_side_by_side_are_those_of_one_at_a_time():
    base = gym.make("CartPole-v1")
    env = gym.wrappers.TransformReward(gym.wrappers.FrameStackObservation(base, 2), lambda _: base.unwrapped.state[0])
    model = PPO("MlpPolicy", env, seed=1)
    together = evaluate(model, env, episodes=60).returns
    assert together == pytest.approx(
        evaluate(lambda seen: model.predict(seen, deterministic=True)[0], env, episodes=60).returns
    )


@pytest.mark.slow
def test_an_exploring_dqn_is_sampled_fairly_and_left_alone():
    env = gym.make("Tabular-v0", mdp=MDP.from_table([[[(1.0, 0, 0.0, True)], [(1.0, 0, 1.0, True)]]]))
    model = DQN("MlpPolicy", env, seed=0, buffer_size=10)
    model.exploration_rate = 0.3
    truth = evaluate(model, env, deterministic=False).episode_return
    assert truth in (pytest.approx(0.15), pytest.approx(0.85))

    def states():
        return (
            np.random.get_state()[1].tobytes(),
            torch.get_rng_state().tolist(),
            model.action_space.np_random.bit_generator.state,
        )

    before = states()
    scores = [evaluate(model, env, deterministic=False, episodes=100, seed=seed) for seed in (*range(100), 0)]
    assert np.mean([low <= truth <= high for low, high in (score.episode_return_interval for score in scores)]) >= 0.95
    assert (scores[0].returns == scores[-1].returns).all()
    assert states() == before


def test_an_agents_own_draws_are_followed():
    class Dithering:
        def __init__(self, env):
            self.env, self.q = env, np.array([[1.0, 0, 1, 0]] * 16)

        def predict(self, observation, deterministic):
            if random.random() < 0.001:
                return self.env.action_space.sample(), None
            return np.random.choice(np.flatnonzero(self.q[observation] == 1)), None

    assert evaluate(Dithering(env := certain()), env).policy[0] == pytest.approx([0.49975, 0.00025] * 2, rel=1e-12)
    assert "torch" in evaluate(lambda state: int(torch.rand(1) < 1e-9), "RiverSwim-v0", 0.5).reason


@pytest.mark.parametrize(("claim", "expected"), [(0.7, 0.7), (0.2, None)])
def test_claimed_probabilities_count_only_if_predict_follows_them(claim, expected):
    class Claiming:
        def __init__(self, draw):
            self.draw = draw

        def action_probabilities(self, observations, deterministic):
            return np.tile([1 - claim, claim], (len(observations), 1))

        def predict(self, observation, deterministic):
            return int(self.draw() < 0.7), None

    assert evaluate(Claiming(random.random), "RiverSwim-v0", deterministic=False).policy[0, 1] == pytest.approx(0.7)
    score = evaluate(Claiming(lambda: torch.rand(1)), "RiverSwim-v0", 0.5, deterministic=False)
    assert (score.policy[0, 1] if score.exact else None) == expected


def test_sb3_models_that_are_not_as_sb3_made_them():
    class AlwaysRight(PPO):
        def predict(self, observation, *args, **options):
            return np.array(2), None

    class Remembering(FlattenExtractor):
        total = 0

        def forward(self, observations):
            self.total = self.total + observations.mean(0)
            return observations + 100 * self.total

    assert evaluate(AlwaysRight("MlpPolicy", "FrozenLake-v1"), "FrozenLake-v1").episode_return == pytest.approx(
        0.031501832
    )
    model = PPO("MlpPolicy", "FrozenLake-v1", seed=0, policy_kwargs={"features_extractor_class": Remembering})
    assert "memory" in evaluate(model, "FrozenLake-v1", 0.5).reason


@pytest.mark.parametrize("options", [{"id": "ExactFrozenLake-v0", "observation": "one_hot"}, {"id": "CartPole-v1"}])
def test_a_loaded_model_whose_rewards_alone_were_normalised(options, tmp_path):
    env = gym.make(**options)
    model = A2C("MlpPolicy", VecNormalize(DummyVecEnv([lambda: env]), norm_obs=False), seed=0).learn(200)
    model.save(tmp_path / "model")
    assert evaluate(A2C.load(tmp_path / "model"), env).episode_return == evaluate(model, env).episode_return


class Table:
    """Plays a table in the manner that `kind` names."""

    def __init__(self, kind, table, other, env):
        self.kind, self.table, self.other, self.env = kind, table, other, env
        self.rng, self.last = np.random.default_rng(0), None

    def predict(self, observation, state=None, episode_start=None, deterministic=False, action_masks=None):
        row, memory = self.table[observation], None
        if self.kind == "masks":
            return int(np.flatnonzero(action_masks)[-1]), None
        if self.kind == "blind":
            return observation % len(row), None
        if self.kind == "reads the env":
            row = self.table[self.env.unwrapped.s]
        if self.kind == "state":
            row, memory = self.other[observation] if state else row, not state
        if self.kind == "attribute":
            row, self.last = (
                self.other[observation] if self.last == observation and not episode_start[0] else row,
                observation,
            )
        return int(self.rng.choice(len(row), p=row)), memory


WRAPPINGS = {
    "bare": lambda env: env,
    "sticky": lambda env: gym.wrappers.StickyAction(env, 0.4),
    "closure": lambda env: gym.wrappers.TransformReward(env, lambda reward: reward + env.unwrapped.s),
    "repeat": lambda env: gym.wrappers.RepeatAction(env, 2),
}
KINDS = ["array", "dict", "function", "greedy", "draws", "masks", "blind", "reads the env", "state", "attribute"]


@pytest.mark.slow
@given(mdps(max_states=4), st.sampled_from(KINDS), st.sampled_from(list(WRAPPINGS)), st.data())
def test_a_score_is_what_real_play_gives(mdp, kind, wrapping, data):
    table, other = data.draw(policies(mdp)), data.draw(policies(mdp))
    env = WRAPPINGS[wrapping](gym.wrappers.TimeLimit(TabularEnv(mdp=mdp), 5))
    written = {"array": table, "dict": dict(enumerate(table)), "function": table.__getitem__, "greedy": Greedy(table)}
    agent = written[kind] if kind in written else Table(kind, table, other, env)
    score = evaluate(agent, env, 0.5, deterministic=False)
    assert score.exact or kind in ("state", "attribute") or (kind, wrapping != "bare") == ("reads the env", True)

    player = Table(kind, np.eye(mdp.n_actions)[table.argmax(axis=1)] if kind == "greedy" else table, other, env)
    memory = None

    def choose(observation, step):
        nonlocal memory
        masks = env.unwrapped.action_masks()
        action, memory = player.predict(observation, memory if step else None, [step == 0], action_masks=masks)
        return action

    real = real_returns(choose, env, 500)
    if score.exact:
        assert_mean_is(real, score.episode_return)
    else:
        assert abs(real.mean() - score.episode_return) <= 5 * np.hypot(
            real.std() / 20, score.returns.std() / 10
        ) + 0.1 * np.ptp(real)
        assert (
            score.episode_return_interval[0] - 1e-9 <= score.episode_return <= score.episode_return_interval[1] + 1e-9
        )
