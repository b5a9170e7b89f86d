"""Any finite observation gets a table."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rl_agents import (
    TD0,
    DynaQ,
    MonteCarlo,
    PrioritisedSweeping,
    QLearning,
    RobbinsMonro,
    SarsaLambda,
    evaluate,
    q_values_of,
)

LAKE = "FrozenLake-v1"
LOOKS = {
    "dict": (
        lambda s: {"row": s // 4, "column": s % 4},
        spaces.Dict(row=spaces.Discrete(4), column=spaces.Discrete(4)),
    ),
    "integers": (lambda s: np.array(divmod(s, 4)), spaces.Box(0, 3, (2,), int)),
    "one-hot": (lambda s: np.eye(16, dtype=np.float32)[s], spaces.Box(-np.inf, np.inf, (16,))),
    "scaled": (lambda s: np.float32(divmod(s, 4)) / 3, spaces.Box(0, 1, (2,))),
    "picture": (lambda s: np.eye(16, dtype=np.uint8)[s].reshape(4, 4), spaces.Box(0, 255, (4, 4), np.uint8)),
    "mixed": (
        lambda s: (s // 4, {"x": np.float32([s % 4])}),
        spaces.Tuple([spaces.Discrete(4), spaces.Dict(x=spaces.Box(0, 3))]),
    ),
}


def seen_as(name):
    return gym.wrappers.TransformObservation(gym.make(LAKE), *LOOKS[name])


@pytest.mark.parametrize("name", LOOKS)
def test_the_table_is_that_of_the_plain_lake(name, tmp_path):
    plain = QLearning(LAKE, epsilon=0.5, seed=0).learn(6_000)
    QLearning(seen_as(name), epsilon=0.5, seed=0).learn(2_000).save(tmp_path / "agent")
    agent = QLearning.load(tmp_path / "agent", seen_as(name)).learn(4_000, reset_num_timesteps=False)
    assert plain.q.any()
    for state in range(16):
        assert agent.predict(LOOKS[name][0](state), deterministic=True)[0] == plain.q[state].argmax()
    assert evaluate(agent, seen_as(name)).value == pytest.approx(evaluate(plain, LAKE).value)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [QLearning, DynaQ, SarsaLambda, PrioritisedSweeping, TD0])
def test_a_table_that_grows_keeps_all_its_state(kind):
    def make():
        return gym.make("Garnet-v0", n_states=3_000)

    floats = gym.wrappers.TransformObservation(make(), lambda s: np.float32([s]), spaces.Box(0, 3_000))
    plain, grown = (kind(env, seed=0).learn(20_000) for env in (make(), floats))
    assert len(grown.q) > 2_048
    np.testing.assert_array_equal(grown.action_values(np.arange(3_000.0)[:, None]), plain.q)


def test_a_view_of_ours_has_a_row_for_each_state():
    env = gym.make("LectureBoard-v0", observation="one_hot")
    agent = QLearning(env, seed=0, record_every=500).learn(500)
    plain = QLearning("LectureBoard-v0", seed=0, record_every=500).learn(500)
    np.testing.assert_array_equal(agent.q, plain.q)
    np.testing.assert_array_equal(q_values_of(agent, env), plain.q)
    assert agent.history.equals(plain.history)


def test_continuous_observations_are_refused_quickly():
    agent = QLearning(gym.Wrapper(gym.make("MountainCar-v0")), seed=0)
    with pytest.raises(ValueError, match="continuous. Pass discretiser"):
        agent.learn(10**9)
    assert agent.num_timesteps < 2_000


class WithoutModel(gym.Wrapper):
    """Its draw cannot be followed, so exploring gives up at once."""

    def __init__(self, env):
        super().__init__(env)
        self.rng = np.random.default_rng(0)

    def reset(self, **options):
        self.phase = math.sin(self.rng.standard_cauchy())
        return self.env.reset(**options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "wrap"), [(MonteCarlo, lambda env: env), (TD0, WithoutModel)], ids=["a model", "none"]
)
def test_a_function_of_the_observation_is_evaluated_on_blackjack(kind, wrap):
    def policy(seen):
        return int(seen[0] < 20)

    settings = {"learning_rate": RobbinsMonro()} if kind is TD0 else {}
    agent = kind(wrap(gym.make("Blackjack-v1")), gamma=1, policy=policy, seed=0, **settings).learn(60_000)
    score, hands = evaluate(policy, "Blackjack-v1", 1), [(20, 10, 0), (13, 10, 0), (19, 10, 0)]
    truth = [score.v[list(score.values.mdp.observations).index(hand)] for hand in hands]
    assert agent.v[agent.rows(hands)] == pytest.approx(truth, abs=0.15)


def test_masks_that_only_a_method_gives_are_honoured():
    class Picky(gym.Wrapper):
        def action_masks(self):
            return [False, True, True, False]

        def step(self, action):
            assert action in (1, 2)
            return super().step(action)

    assert not QLearning(Picky(gym.make(LAKE))).learn(500).visits[:, [0, 3]].any()


def test_new_rows_start_at_initial_q_after_loading_too(tmp_path):
    env = gym.wrappers.TransformObservation(
        gym.make("Garnet-v0", n_states=3_000), lambda s: np.float32([s]), spaces.Box(0, 3_000)
    )
    QLearning(env, initial_q=5, learning_rate=0, seed=0).learn(10).save(tmp_path / "agent")
    agent = QLearning.load(tmp_path / "agent", env).learn(10_000)
    assert (len(agent.q), agent.q.min()) == (4_096, 5)


def test_one_observation_and_a_list_of_them_are_looked_up():
    space = spaces.Tuple([spaces.Discrete(4)] * 2)
    agent = QLearning(gym.wrappers.TransformObservation(gym.make(LAKE), lambda s: divmod(s, 4), space))
    assert (agent.rows([(0, 1), (3, 2)]).tolist(), agent.rows((3, 2)).tolist()) == ([1, 14], [14])
    assert QLearning(gym.make("ExactFrozenLake-v0", observation="one_hot")).rows(np.eye(16)[9]).tolist() == [9]


def test_the_behaviour_follows_a_new_policy_unless_it_was_given():
    agent = MonteCarlo(LAKE, policy=1, seed=0)
    agent.policy = 2
    assert agent.learn(100).visits[:, 2].sum() == 100
