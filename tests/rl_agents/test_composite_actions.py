"""Composite actions, held against the same problem with `Discrete` actions that are listed by hand."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

import rl_agents
from rl_agents import Greedy, QLearning, RecordRegret, diagnose, evaluate, policy_of, solve
from rl_envs import MDP, ModelError, check_model, get_mdp, tabulate
from tests.helpers import quick_compare

PAIRS = [(0, 0), (0, 1), (1, 0), (1, 1)]
CASES = {  # a space, and its actions in order
    "MultiDiscrete": (MultiDiscrete([2, 2]), [np.array(pair) for pair in PAIRS]),
    "MultiBinary": (MultiBinary(2), [np.array(pair, np.int8) for pair in PAIRS]),
    "Tuple": (Tuple([Discrete(2, start=5), MultiBinary(1)]), [(5 + a, np.array([b], np.int8)) for a, b in PAIRS]),
    "Dict": (Dict(buy=Discrete(2), sell=Tuple([Discrete(2)])), [{"buy": a, "sell": (b,)} for a, b in PAIRS]),
}
each_space = pytest.mark.parametrize(("space", "own"), CASES.values(), ids=CASES)
MASKS = np.array([[1, 1, 1, 1], [0, 1, 0, 1], [0, 0, 1, 1]], bool)
RNG = np.random.default_rng(0)
FLAT = MDP.from_arrays(RNG.dirichlet(np.ones(3), (3, 4)), RNG.random((3, 4)), action_mask=MASKS)
CHOSEN = [2, 1, 3]


def twin(space=None):
    return gym.make("Tabular-v0", mdp=FLAT.replace(action_space=space), max_episode_steps=5)


class Strict(gym.Wrapper):
    """It has to be stepped, and takes only the space's own elements."""

    def step(self, action):
        assert action in self.action_space
        return self.env.step(action)


@each_space
def test_each_form_of_a_policy_has_the_value_of_its_numbers(space, own):
    env, actions, table = twin(space), [own[number] for number in CHOSEN], np.eye(4)[CHOSEN]
    forms = [actions.__getitem__, dict(enumerate(actions)), actions, table, table.__getitem__, Greedy(table)]
    forms += [Greedy(table.__getitem__), np.array(CHOSEN), lambda state, time: actions[state], [actions] * 5]
    expected = evaluate(CHOSEN, twin(), horizon=5).value
    assert [evaluate(form, env, horizon=5).value for form in forms] == pytest.approx([expected] * len(forms))
    assert evaluate(solve(env), env).regret == pytest.approx(0, abs=1e-6)
    sampled = evaluate(actions.__getitem__, Strict(env), horizon=5, episodes=20)
    assert sampled.value == evaluate(CHOSEN, Strict(twin()), horizon=5, episodes=20).value


def test_arrays_of_actions_and_tuples_as_keys():
    env, table = twin(MultiBinary(2)), np.eye(4)[CHOSEN]
    by_pair = {(state, pair): table[state, at] for state in range(3) for at, pair in enumerate(PAIRS)}
    by_action = {state: {PAIRS[number]: 1.0} for state, number in enumerate(CHOSEN)}
    for form in (np.array(PAIRS)[CHOSEN], Greedy(by_pair), by_action):
        assert (policy_of(form, env) == table).all()


def test_probabilities_are_not_taken_for_an_action_of_their_length():
    mdp = MDP.from_table([[[(1.0, 0, reward, True)] for reward in (3, 7)]]).replace(action_space=MultiDiscrete([2, 1]))
    assert evaluate(lambda state: np.array([1, 0]), mdp).value == 7
    assert evaluate(np.array([[1.0, 0.0]]), mdp, episodes=2).value == 3


def test_messages_show_the_envs_own_actions():
    env = twin(MultiDiscrete([2, 2], start=[5, 0]))
    best = solve(env).policy
    (mistake, *_) = diagnose([[5, 0], [5, 1], [6, 0]], env).mistakes()
    assert mistake.best_action == ["[5, 0]", "[5, 1]", "[6, 0]", "[6, 1]"][best[mistake.state]]
    assert mistake.best_action in solve(env).table()
    for episodes in (None, 2):
        with pytest.raises(ValueError, match=r"takes action \[5, 0\] in state [12], where it is not available"):
            evaluate(lambda state: [5, 0], env, episodes=episodes)
        with pytest.raises(ValueError, match=r"gave 2, not an action of MultiDiscrete"):
            evaluate(lambda state: 2, env, episodes=episodes)
    with pytest.raises(ValueError, match="a data set needs Discrete actions"):
        rl_agents.collect(solve(env), env, steps=10)
    with pytest.raises(ValueError, match="FastPPO needs Discrete actions"):
        rl_agents.FastPPO(env)


MAKERS = {
    "compiled": twin,
    "stepped": lambda space: Strict(twin(space)),
    "native": lambda space: gym.make_vec("Tabular-v0", 2, mdp=FLAT.replace(action_space=space), max_episode_steps=5),
    "sync": lambda space: gym.vector.SyncVectorEnv([lambda: Strict(twin(space))] * 2, autoreset_mode="SameStep"),
    "sb3": lambda space: DummyVecEnv([lambda: Strict(twin(space))] * 2),
}


@each_space
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_an_agent_learns_what_it_does_with_numbers(space, own, make):
    actions, numbers = [], []

    def learnt(space, log):
        agent = QLearning(make(space), seed=0).learn(100)
        assert agent.driver == "compiled" or make is not twin
        return agent.learn(20, lambda names, _: log.extend(names["actions"]) is None, reset_num_timesteps=False).q

    assert (learnt(space, actions) == learnt(None, numbers)).all()
    np.testing.assert_equal(actions, [own[number] for number in numbers])


@each_space
def test_predict_and_saved_agents(space, own, tmp_path):
    agent, flat = (QLearning(Strict(twin(each)), seed=0).learn(203) for each in (space, None))
    agent.save(tmp_path / "agent")
    loaded = QLearning.load(tmp_path / "agent", Strict(twin(space))).learn(50, reset_num_timesteps=False)
    assert (loaded.q == flat.learn(50, reset_num_timesteps=False).q).all()
    best = [own[number] for number in flat.q.argmax(axis=1)]
    np.testing.assert_equal([loaded.predict(state, deterministic=True)[0] for state in range(3)], best)
    np.testing.assert_equal(list(loaded.predict(np.arange(3), deterministic=True)[0]), best)
    np.testing.assert_equal(loaded.predict(0, action_masks=[0, 1, 1, 0])[0], own[2])
    returns = []
    for each, env in ((loaded, twin(space)), (flat, twin())):
        (vector := DummyVecEnv([lambda env=env: Monitor(Strict(env))])).seed(0)
        returns.append(evaluate_policy(each, vector, 3))
    assert returns[0] == returns[1]


@each_space
def test_regret_is_recorded(space, own):
    totals = []
    for env, actions in ((RecordRegret(twin(space)), own), (RecordRegret(twin()), range(4))):
        env.reset(seed=0)
        for action in actions:
            env.step(action)
        totals.append(env.cumulative_regret)
    assert totals[0] == totals[1] > 0


@pytest.mark.parametrize(("kind", "name"), [(PPO, "MultiDiscrete"), (A2C, "MultiBinary"), (MaskablePPO, "MultiBinary")])
def test_sb3s_table_is_what_its_predict_does(kind, name):
    import torch

    space, own = CASES[name]
    is_masked = kind is MaskablePPO
    mdp = FLAT.replace(action_space=space, action_mask=MASKS if is_masked else np.ones((3, 4)))
    model = kind("MlpPolicy", env := gym.make("Tabular-v0", mdp=mdp), seed=0, policy_kwargs={"net_arch": []})
    torch.nn.init.normal_(model.policy.action_net.weight)
    for deterministic in (True, False):
        table = policy_of(model, env, deterministic=deterministic)
        for state, joined in enumerate([[1, 1, 1, 1], [1, 1, 0, 1], [0, 1, 1, 1]]):
            options = {"action_masks": np.tile(joined, (10_000, 1))} if is_masked else {}
            drawn, _ = model.predict(np.full(10_000, state), deterministic=deterministic, **options)
            shares = [(drawn == action).all(axis=1).mean() for action in own]
            assert table[state] == pytest.approx(shares, abs=0.025)  # five standard errors


class Lamps(gym.Env):
    """One step, in which the first lamp pays 3 and the second costs 1."""

    observation_space, action_space = Discrete(1), MultiBinary(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(3 * action[0] - action[1]), True, False, {}


class BrokenLamp(Lamps):
    def action_masks(self):
        return [True, False, True, True]

    def step(self, action):
        result = super().step(action)
        action[:] = 1  # which must not reach the next call
        return result


def test_a_simulator_with_a_mask_for_each_bit():
    mdp = get_mdp(Lamps())
    assert mdp.expected_rewards[0].tolist() == [0, -1, 3, 2]
    with pytest.raises(ModelError, match=r"action \[0, 1\] pays"):
        check_model(mdp.replace(rewards=2 * mdp.rewards), Lamps())
    assert evaluate(lambda seen: [0, 1], BrokenLamp()).regret == pytest.approx(1)
    (copy := tabulate(BrokenLamp())).reset()
    assert copy.action_space == MultiBinary(2)
    assert copy.unwrapped.action_masks().tolist() == BrokenLamp().action_masks()
    assert QLearning(BrokenLamp(), seed=0).learn(50).predict(0, deterministic=True)[0].tolist() == [0, 0]


def test_compare_gives_maskable_ppo_a_mask_for_each_value_of_each_bit():
    agent = {"name": "maskable-ppo", "settings": {"n_steps": 8, "batch_size": 8, "n_epochs": 1}}
    results = quick_compare([Lamps()], [agent], total_timesteps=16, seeds=1)
    assert results.frame["value"].round(6).isin([0, -1, 3, 2]).all()
