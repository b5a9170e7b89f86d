import math

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import linprog

from rl_agents import (
    MCTS,
    PSRL,
    UCB,
    UCBVI,
    UCRL2,
    OptimisticQLearning,
    QLearning,
    RecordRegret,
    RMax,
    ThompsonSampling,
    collect,
    evaluate,
    solve,
)
from rl_envs import get_mdp

RIVER, LAKE = "RiverSwim-v0", "ExactFrozenLake-v0"


def mean_regret(kind, env_id, steps, seeds, **options):
    envs = [RecordRegret(gym.make(env_id, **options)) for _ in range(seeds)]
    for seed, env in enumerate(envs):
        kind(env, seed=seed).learn(steps)
    return np.mean([env.cumulative_regret for env in envs])


def counts_of(agent):
    """(S * A, S + 1): how often each pair has led to each state, and to the end."""
    counts, edges = np.zeros((agent.q.size, len(agent.q) + 1)), agent.model.edges[1:]
    np.add.at(counts, (edges["pair"], edges["next_state"]), edges["count"])
    counts[:, -1] = agent.visits.ravel() - counts.sum(axis=1)
    return counts


@pytest.mark.slow
def test_the_published_regrets_on_the_river():
    """Osband, Russo and Van Roy (2013) have 68.8 and 1,260."""
    sampling = mean_regret(PSRL, RIVER, 10_000, 100)
    assert 50 < sampling < 75
    assert mean_regret(UCRL2, RIVER, 10_000, 20) > 10 * sampling


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "episodes", "least", "most"), [(PSRL, 1_500, 9, 10), (RMax, 1_500, 9, 10), (QLearning, 10_000, 0, 0)]
)
def test_the_deep_sea(kind, episodes, least, most):
    envs = [gym.make("DeepSea-v0", size=20, map_seed=seed) for seed in range(10)]
    agents = [kind(env, seed=seed).learn(episodes=episodes) for seed, env in enumerate(envs)]
    assert least <= sum(evaluate(agent, agent.env).regret == 0 for agent in agents) <= most


@pytest.mark.slow
def test_psrl_draws_from_the_posterior():
    """A Dirichlet's part is a beta, and a normal-gamma's mean a Student's t."""
    agent = PSRL(LAKE, seed=0).learn(60)
    pair, chances, rewards = int(agent.visits.argmax()), np.zeros((4_000, 16)), []
    for draw in chances:
        agent.draw_transitions(pair)
        own = slice(*agent.offsets[pair : pair + 2])
        draw[agent.next_states[own]] = agent.probabilities[own]
        rewards.append(agent.drawn_reward(pair))
    alphas, tries = counts_of(agent)[pair, :16] + 1 / 16, agent.visits.max()
    seen = alphas.argmax()
    assert stats.kstest(chances[:, seen], stats.beta(alphas[seen], tries + 1 - alphas[seen]).cdf).pvalue > 1e-3
    assert stats.kstest(chances[:, 8:].sum(axis=1), stats.beta(0.5, tries + 0.5).cdf).statistic < 0.05
    shape, rate = 1 + tries / 2, 1 + tries / (2 * (tries + 1))  # all its rewards were 0, against a prior mean of 1
    posterior = stats.t(2 * shape, 1 / (tries + 1), math.sqrt(rate / shape / (tries + 1)))
    assert stats.kstest(rewards, posterior.cdf).pvalue > 1e-3


@pytest.mark.slow
def test_ucrl2_takes_the_best_model_in_its_confidence_set():
    agent = UCRL2(LAKE, seed=0, width=0.03, reward_range=(-1, 1)).learn(3_000)
    agent.values[:] = np.random.default_rng(0).integers(-3, 4, 16)
    agent.before_stage()
    values, counts = np.append(agent.values, 0), counts_of(agent)
    for pair in np.flatnonzero(agent.visits.ravel() * np.isfinite(agent.transition_widths)):
        seen, eye = counts[pair] / counts[pair].sum(), np.eye(17)
        limits = np.block([[eye, -eye], [-eye, -eye], [np.zeros(17), np.ones(17)]])
        bounds = np.concatenate([seen, -seen, [agent.transition_widths[pair]]])
        best = -linprog(np.append(-values, 0 * values), limits, bounds, [[1] * 17 + [0] * 17], [1]).fun
        reward = min(agent.model.rewards[pair] / counts[pair].sum() + 2 * agent.reward_widths[pair], 1)
        assert agent.backup(pair, 1, 0) == pytest.approx(reward + best)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [UCBVI, RMax])
def test_the_plan_is_backward_induction_on_the_counts(kind):
    agent = kind(RIVER, seed=0).learn(300)
    agent.make_plan(300)
    tries, v = agent.visits.ravel(), np.zeros(6)
    for left in range(1, 21):
        q = (agent.model.rewards + counts_of(agent)[:, :6] @ v) / np.maximum(tries, 1)
        if kind is RMax:
            q = np.where(tries < 20, left + 1, q)
        else:
            q = np.where(
                tries, np.minimum(q + 0.05 * left * np.sqrt(agent.log_time / np.maximum(tries, 1)), left), left
            )
        assert_allclose(agent.plan[left - 1].ravel(), q)
        v = q.reshape(6, 2).max(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [PSRL, UCBVI, UCRL2, RMax, OptimisticQLearning])
@pytest.mark.parametrize("env_id", ["LectureBoard-v0", "LectureLabyrinth-v0", "CliffWalking-v1", RIVER])
def test_each_finds_the_optimum(kind, env_id):
    agent = kind(env_id, gamma=0.95, seed=0).learn(20_000)
    assert evaluate(agent, env_id).regret == 0


def test_optimistic_q_learning_stays_above_the_truth_and_comes_down_to_it():
    agent, truth = OptimisticQLearning("DynaMaze-v0", gamma=0.9, seed=0, bonus=0.0), solve("DynaMaze-v0", 0.9)
    acts = truth.mdp.reachable
    assert (agent.learn(2_000).optimistic_q[acts] >= truth.q[acts] - 1e-12).all()
    assert agent.learn(100_000).optimistic_q[truth.mdp.start.argmax()].max() == pytest.approx(truth.value)


def test_the_bandit_algorithms_keep_their_bounds():
    """UCB1's is 8 log n / gap + (1 + pi^2 / 3) gap. No good algorithm beats Lai and Robbins's by much."""
    means, steps = (0.3, 0.7), 20_000
    lowest = 0.4 * math.log(steps) / stats.entropy([0.3, 0.7], [0.7, 0.3])
    thompson, ucb = (mean_regret(kind, "Bandit-v0", steps, 50, means=means) for kind in (ThompsonSampling, UCB))
    assert lowest / 3 < thompson < 1.5 * lowest < ucb < 8 * math.log(steps) / 0.4 + 4.3 * 0.4


def test_ucb_pulls_what_its_formula_says():
    agent = UCB(gym.make("Bandit-v0", means=(0.2, 0.5, 0.6)), seed=0).learn(50)
    for time in range(50, 200):
        indices, before = agent.q[0] + np.sqrt(2 * np.log(time) / agent.visits[0]), agent.visits[0].copy()
        pulled = (agent.learn(1, reset_num_timesteps=False).visits[0] - before).argmax()
        assert indices[pulled] == pytest.approx(indices.max())


def test_thompson_sampling_refuses_other_rewards():
    with pytest.raises(ValueError, match="rewards from 0 to 1"):
        ThompsonSampling("CliffWalking-v1").learn(5)


@pytest.mark.slow
def test_tree_search_comes_to_the_optimal_values():
    mdp = get_mdp(gym.make("Garnet-v0", n_states=8, n_actions=2, branching=2))
    env, best = gym.make("Tabular-v0", mdp=mdp), solve(mdp, 0.9, horizon=4)
    agent = MCTS(env, gamma=0.9, depth=4, simulations=100_000, seed=0)
    assert_allclose(agent.action_values(np.arange(8)).max(axis=1), best.v, atol=0.02)
    assert best.optimal_actions[np.arange(8), agent.predict(np.arange(8), deterministic=True)[0]].all()
    assert evaluate(MCTS("LectureBoard-v0", gamma=0.9, seed=0), "LectureBoard-v0").regret == 0


def test_optimism_looks_past_the_time_limit_as_its_values_do():
    env = gym.make("Garnet-v0", n_states=10, max_episode_steps=3)
    agent = OptimisticQLearning(env, seed=0)
    assert agent.optimistic_q.min() >= solve(env).v.max()


@pytest.mark.slow
def test_another_env_brings_its_own_model_and_time_limit():
    other = gym.make("FrozenLake-v1", desc=["SHFF", "FHFF", "FFFF", "HHHG"], is_slippery=False)
    other = gym.wrappers.FlattenObservation(other)
    searcher = MCTS(gym.wrappers.FlattenObservation(gym.make(LAKE)), gamma=0.9, simulations=3_000, seed=0)
    searcher.set_env(other)
    assert evaluate(searcher, other).regret == 0
    sampler, river = PSRL(gym.make(RIVER, max_episode_steps=3), seed=0), RecordRegret(RIVER)
    sampler.set_env(river)
    assert sampler.learn(10_000) and river.cumulative_regret < 200


@pytest.mark.slow
def test_from_a_log_with_costs_an_untried_action_does_not_look_best():
    data = collect(solve("CliffWalking-v1"), "CliffWalking-v1", episodes=3)
    assert evaluate(RMax(data).learn_from(data), "CliffWalking-v1").regret == 0
