import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

from rl_agents import PSRL, FastDQN, QLearning, RecordRegret, evaluate, solve
from rl_envs import NoExactModel, get_mdp
from tests.helpers import quick_compare

RIVER = "RiverSwim-v0"


class Diary(gym.Wrapper):
    """Keeps (state, action, steps so far) in the given list."""

    def __init__(self, env, entries):
        super().__init__(env)
        self.entries = entries

    def reset(self, **options):
        self.count = 0
        return self.env.reset(**options)

    def step(self, action):
        self.entries.append((self.unwrapped.s, int(action), self.count))
        self.count += 1
        return self.env.step(action)


def by_hand(env_id, entries, limit):
    """With a dense backward induction, or 5,000 discounted sweeps if there is no limit."""
    moves, rewards, _ = get_mdp(env_id).to_arrays(dense=True)
    q = [0 * rewards]
    for _ in range(limit or 5_000):
        q.append(rewards + (1 if limit else 0.99) * moves @ q[-1].max(axis=1))
    rows = [q[limit - time if limit else -1][state] for state, _, time in entries]
    return sum(row.max() - row[action] for row, (_, action, _) in zip(rows, entries, strict=True))


@pytest.mark.parametrize(
    ("env_id", "limit"), [(RIVER, 20), ("FrozenLake-v1", 100), ("CliffWalking-v1", None), ("Garnet-v0", 100)]
)
def test_it_is_the_sum_of_the_gaps_compiled_or_not(env_id, limit):
    entries, stepped, compiled = [], RecordRegret(env_id), RecordRegret(Monitor(gym.make(env_id)))
    QLearning(Diary(stepped, entries), seed=1).learn(3_000)
    assert QLearning(compiled, seed=1).learn(3_000).driver == "compiled"
    assert compiled.cumulative_regret == stepped.cumulative_regret == pytest.approx(by_hand(env_id, entries, limit))


def test_playing_by_hand_goes_on_where_compiled_training_stopped():
    totals = []
    for compiled in (True, False):
        QLearning(env := RecordRegret(RIVER), seed=0, compiled=compiled).learn(1_017)
        for _ in range(3):
            env.step(1)
        totals.append(env.cumulative_regret)
    assert totals[0] == totals[1]


def test_acting_at_random_for_ever_has_no_regret_at_the_end_and_much_on_the_way():
    agent = QLearning(env := RecordRegret(RIVER), epsilon=1.0, seed=0).learn(2_000_000)
    before, random_play = env.cumulative_regret, evaluate(np.full((6, 2), 0.5), RIVER)
    assert evaluate(agent, env).regret == 0
    evaluate(agent, env, episodes=5)
    assert env.cumulative_regret == before
    assert before / 100_000 == pytest.approx(random_play.best_episode_return - random_play.episode_return, rel=0.01)


def test_sb3s_agents_and_vector_envs():
    entries = []
    DQN("MlpPolicy", Diary(env := RecordRegret(RIVER), entries), seed=0).learn(300)
    assert env.cumulative_regret == pytest.approx(by_hand(RIVER, entries, 20))
    totals = []
    for compiled in (True, False):
        envs = make_vec_env(RIVER, 3, seed=0, wrapper_class=RecordRegret)
        assert FastDQN("MlpPolicy", envs, seed=0).learn(600).driver == "compiled"
        QLearning(envs, seed=0, compiled=compiled).learn(900)
        totals.append(envs.get_attr("cumulative_regret"))
    assert totals[0] == totals[1] and len(set(totals[0])) == 3


def test_an_unavailable_action_costs_what_is_done_instead():
    (env := RecordRegret(gym.make("LectureBoard-v0", max_episode_steps=-1), gamma=0.9)).reset(seed=0)
    for action in (2, 3, 0, 3):  # right, up, left, and then off the board: down is done instead
        env.step(action)
    assert env.cumulative_regret == pytest.approx(0 + 0 + (100 - 81) + (90 - 72.9))


def test_where_states_look_alike_its_mean_is_still_the_lost_return():
    """A sticky lake hides the last action."""
    env = RecordRegret(
        gym.wrappers.StickyAction(gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=8), 0.4)
    )
    policy, totals = solve("FrozenLake-v1").policy, [0.0]
    for seed in range(3_000):
        (observation, _), is_over = env.reset(seed=seed), False
        while not is_over:
            observation, _, *endings, _ = env.step(2 - policy[observation] % 2)
            is_over = any(endings)
        totals.append(env.cumulative_regret)
    score, losses = evaluate(lambda seen: 2 - policy[seen] % 2, env), np.diff(totals)
    assert abs(losses.mean() - (score.best_episode_return - score.episode_return)) < 4 * losses.std() / 3_000**0.5


def test_an_env_with_no_model_is_refused():
    with pytest.raises(NoExactModel):
        RecordRegret("CartPole-v1")


@pytest.mark.slow
def test_compare_has_a_column_a_curve_and_a_ranking(tmp_path):
    random = {"name": "q-learning", "label": "random", "settings": {"epsilon": 1.0}}
    agents = [random, "psrl", "planner", {"name": "dqn", "seeds": 1}]
    results = quick_compare([RIVER], agents, seeds=3, total_timesteps=1_000, out=tmp_path)
    alone = RecordRegret(RIVER)
    assert results.ranking()["agent"].tolist()[0] == "psrl"
    assert set(results.ranking()["agent"]) == {"psrl", "random", "dqn"}
    curves = results.to_rliable("cumulative_regret", over_time=True)["random"][:, 0]
    assert (curves[:, 0] == 0).all() and (np.diff(curves) > 0).all()
    PSRL(alone, seed=2).learn(1_000)
    assert results.final.query("agent == 'psrl' and seed == 2")["cumulative_regret"].item() == alone.cumulative_regret
    assert "cumulative_regret" in (tmp_path / "results.csv").read_text().splitlines()[0]
    assert "the mean cumulative regret in these runs was: psrl" in (tmp_path / "report.html").read_text()
