import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, MaskablePPO
from scipy import stats
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rl_agents import evaluate, solve
from rl_envs import get_mdp
from tests.helpers import forever
from tests.oracles import dense_values

LAKE = "ExactFrozenLake-v0"


def test_all_forms_of_one_policy_score_alike():
    best = solve(LAKE, 0.99)

    class Plain:
        def predict(self, observation, deterministic):
            return best.policy[observation], None

    table = np.eye(4)[best.policy]
    for form in (
        best,
        best.policy.tolist(),
        table,
        lambda state: best.policy[state],
        lambda state: table[state],
        Plain(),
    ):
        score = evaluate(form, LAKE, 0.99)
        assert (score.value, score.regret) == (pytest.approx(0.542025932), 0)


@pytest.mark.parametrize("kind", [DQN, PPO, A2C, QRDQN])
@pytest.mark.parametrize("observation", ["state", "one_hot", "coordinates", "image"])
def test_a_networks_greedy_score_is_that_of_its_predictions(kind, observation):
    env = gym.make(LAKE, observation=observation)
    options = {"buffer_size": 10} if kind in (DQN, QRDQN) else {}
    model = kind("CnnPolicy" if observation == "image" else "MlpPolicy", env, seed=0, **options)
    for parameter in model.policy.parameters():
        torch.nn.init.normal_(parameter) if parameter.ndim > 1 else torch.nn.init.zeros_(parameter)
    table = np.eye(4)[[model.predict(seen, deterministic=True)[0] for seen in env.unwrapped.view(np.arange(16))]]
    score = evaluate(model, env, 0.9)
    assert (score.policy == table).all()
    np.testing.assert_allclose(score.v, dense_values(get_mdp(env), table, 0.9), atol=1e-12)


@pytest.mark.parametrize("kind", [DQN, PPO])
def test_a_networks_stochastic_policy_is_what_predict_draws_from(kind):
    model = kind("MlpPolicy", gym.make(LAKE), seed=0)
    model.exploration_rate = 0.4
    for parameter in model.policy.parameters():
        torch.nn.init.normal_(parameter, std=0.15)
    counts = np.bincount([model.predict(np.int64(6))[0] for _ in range(2_000)])
    assert stats.chisquare(counts, 2_000 * evaluate(model, LAKE, deterministic=False).policy[6]).pvalue > 1e-4


def test_masks():
    env = gym.make("LectureBoard-v0")
    chances = evaluate(MaskablePPO("MlpPolicy", env, seed=0), env, deterministic=False).policy
    np.testing.assert_allclose(chances[3], [0, 0, 0.5, 0.5], atol=0.02)


@pytest.mark.slow
def test_samples_estimate_the_exact_objectives():
    env, policy = gym.make(LAKE, max_episode_steps=20), solve(LAKE, 0.99)
    exact, sampled = evaluate(policy, env), evaluate(policy, env, episodes=4_000)
    for name in ("value", "episode_return"):
        low, high = getattr(sampled, f"{name}_interval")
        assert abs(getattr(sampled, name) - getattr(exact, name)) < high - low < 0.03
    assert "sampled" in repr(sampled)


def test_the_interval_allows_for_the_steps_that_were_not_played():
    low, high = evaluate([0], forever(), 0.9, episodes=5).value_interval
    assert low < 10 <= high + 1e-12 < 10.001


def test_an_optimal_policy_has_no_regret_at_all():
    for seed in range(20):
        env = gym.make("Garnet-v0", model_seed=seed)
        assert evaluate(solve(env, 0.999), env).regret == 0


def test_sampling_ends_where_the_policy_never_arrives():
    score = evaluate(np.zeros(48, int), "CliffWalking-v1", episodes=5)
    assert (score.unfinished, score.episode_return) == (5, -10_000)
    assert evaluate(np.zeros(48, int), "CliffWalking-v1").episode_return == -np.inf


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0] * 15, "16 actions"),
        ([0] * 15 + [4], "state 15: action 4"),
        (np.full((16, 4), 0.3), "state 0: probabilities sum to 1.2"),
        (lambda state: 7, "state 0 .*gave 7"),
    ],
)
def test_a_bad_policy_is_located(policy, message):
    with pytest.raises(ValueError, match=message):
        evaluate(policy, LAKE)


@pytest.mark.parametrize(("kind", "options"), [(PPO, {"n_steps": 64}), (DQN, {})])
def test_a_model_behind_vec_normalize(kind, options, tmp_path):
    env = gym.make(LAKE, observation="one_hot")
    envs = VecNormalize(DummyVecEnv([lambda: env]))
    model = kind("MlpPolicy", envs, seed=0, **options).learn(64)
    seen = env.unwrapped.view(np.arange(16))
    actions = model.predict(envs.normalize_obs(seen), deterministic=True)[0]
    assert (actions != model.predict(seen, deterministic=True)[0]).any()
    assert (evaluate(model, env).policy.argmax(axis=1) == actions).all()
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="VecNormalize"):
        evaluate(kind.load(tmp_path / "model"), env)
