"""`Dataset`: its checks, its file, tables, and Minari."""

import dataclasses
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pandas
import pytest
from gymnasium import spaces

from rl_agents import Dataset, QLearning, RandomAgent, collect
from rl_envs import get_mdp

STORED = Path(__file__).parents[2] / "formats" / "2" / "dataset.zip"
CSV = """episode,state,action,reward,next_state,terminated,probability
a,0,1,0.5,1,false,0.25
a,1,0,-1,2,true,0.5
b,0,0,2,1,false,0.75
c,0,1,0,0,false,0.25
"""


def nested():
    space = spaces.Dict(z=spaces.Box(0, 255, (2, 2), np.uint8), a=spaces.Tuple([spaces.Discrete(3, start=-1)]))
    seen = np.arange(16).reshape(4, 2, 2), np.array([-1, 0, 1, 0])
    before, after = ({"z": seen[0][rows], "a": (seen[1][rows],)} for rows in (slice(3), slice(1, 4)))
    return Dataset(space, spaces.Discrete(2, start=5), before, [5, 6, 5], [0.1, 2, 3], after, [0, 0, 1], [0, 0, 0])


@pytest.fixture(params=["FrozenLake-v1", "Blackjack-v1", "CartPole-v1", "Gambler-v0", "nested"])
def data(request):
    return nested() if request.param == "nested" else collect(RandomAgent(request.param), request.param, 60)


@pytest.fixture
def minari_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def assert_same(found, expected):
    for field in dataclasses.fields(Dataset)[:-1]:
        np.testing.assert_equal(getattr(found, field.name), getattr(expected, field.name), field.name)


def read(tmp_path, text, **options):
    (tmp_path / "log.csv").write_text(text, "utf-8", newline="")
    return Dataset.from_frame(tmp_path / "log.csv", **options)


def test_round_trips(data, tmp_path, minari_folder):
    data.save(tmp_path / "log")
    assert_same(Dataset.load(tmp_path / "log"), data)
    assert_same(Dataset.from_frame(data.to_frame()), data)
    known = {"observation_space": data.observation_space, "action_space": data.action_space}
    assert_same(read(tmp_path, data.to_frame().to_csv(), **known), data)
    stored = data.to_minari("tests/log-v0")
    assert (stored.total_steps, stored.total_episodes) == (len(data), data.n_episodes)
    assert_same(Dataset.from_minari("tests/log-v0"), data)


def test_the_stored_file_of_format_2():
    data = Dataset.load(STORED)
    assert data.observation_space == spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (1,))])
    assert data.observations[0].tolist() == [0, 1, 0] and data.next_observations[1].tolist() == [[0.5], [1], [0.25]]
    assert (data.actions.tolist(), data.rewards.tolist()) == ([1, 2, 1], [0.5, -1, 2])
    assert data.episode_lengths.tolist() == [2, 1] and data.is_unfinished and not data.truncated.any()
    np.testing.assert_array_equal(data.probabilities, [0.25, 1, np.nan])
    assert data.action_masks[1].tolist() == data.next_action_masks[0].tolist() == [False, True]


def test_a_file_of_another_kind_or_cut_short(tmp_path):
    get_mdp("FrozenLake-v1").save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match="not an exact-rl data set"):
        Dataset.load(tmp_path / "model.zip")
    (tmp_path / "cut.zip").write_bytes(STORED.read_bytes()[:-30])
    with pytest.raises(ValueError, match="damaged or cut short"):
        Dataset.load(tmp_path / "cut.zip")


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeffMy log, week 3\r\n\r\n" + CSV.replace("\n", "\r\n") + ",,,,,,\r\n",
        CSV.replace(",", ";").replace(".", ",").replace("false", "FALSE"),
        CSV.replace("state", "Obs").replace("terminated", "Done").replace("0.25", "25%"),
    ],
)
def test_a_csv_file(tmp_path, text):
    data = read(tmp_path, text)
    assert (data.observation_space, data.action_space) == (spaces.Discrete(3), spaces.Discrete(2))
    assert (data.rewards.tolist(), data.probabilities.tolist()) == ([0.5, -1, 2, 0], [0.25, 0.5, 0.75, 0.25])
    assert (data.terminated.tolist(), data.truncated.tolist()) == ([0, 1, 0, 0], [0, 0, 1, 0])


def test_rows_in_any_order_are_sorted_by_episode_and_time():
    data = collect(RandomAgent("FrozenLake-v1"), "FrozenLake-v1", episodes=9)
    assert_same(Dataset.from_frame(data.to_frame().sort_values(["time", "episode"])), data)
    assert_same(Dataset.from_frame(data.to_frame().sort_values(["episode", "time"], ascending=[True, False])), data)


def test_done_at_a_time_limit_is_not_termination():
    steps = {"obs": [0, 0], "action": [0, 0], "reward": [1, 1], "next_obs": [1, None], "done": [1, 1]}
    data = Dataset.from_frame(pandas.DataFrame(steps | {"timeout": [1, 0]}))
    assert (data.terminated.tolist(), data.truncated.tolist()) == ([False, True], [True, False])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a,1,0,-1", "a,1,left,-1", "log.csv: line 3: the action 'left' is not a number"),
        ("a,1,0,-1", "a,1,0.5,-1", "line 3: the action 0.5 is not in Discrete"),
        ("a,1,0,-1", "a,1,7,-1", r"line 3: the action 7.0 is not in Discrete\(4\)"),
        ("a,1,0,-1", "a,1,0,", "line 3: the reward is empty"),
        ("a,1,0,-1", "a,1,0,inf", "line 3: the reward inf is not a finite number"),
        ("a,1,0,-1", "a,2,0,-1", "line 2: its next observation is not the observation of the step that follows"),
        ("b,0,0", 'b,"1,200",0', "line 4: the observation '1,200' may or may not have a thousands separator"),
        ("0.75", "0", "line 4: the probability 0 must be above 0"),
        ("true", "perhaps", "line 3: the terminated 'perhaps' is neither true nor false"),
        ("next_state", "then", "there is no column next_observation"),
        ("episode", "obs", "'obs' and 'state' both stand for observation"),
        (CSV, "", "the file is empty"),
    ],
)
def test_errors_name_the_line_and_the_cause(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, CSV.replace(old, new), env="FrozenLake-v1")


def test_arrays_are_checked_and_frozen():
    data = collect(RandomAgent("Gambler-v0"), "Gambler-v0", 20)
    with pytest.raises(ValueError, match=r"step 0 of the data: the action \d+ is masked"):
        dataclasses.replace(data, action_masks=~data.action_masks)
    with pytest.raises(ValueError, match=r"rewards must be numbers of shape \(20,\)"):
        dataclasses.replace(data, rewards=[1.0])
    with pytest.raises(ValueError, match=r"step 0 of the data: the observation 300 is not in Box"):
        Dataset(spaces.Box(0, 255, (), np.uint8), spaces.Discrete(1), [300], [0], [0], [0], [1], [0])
    with pytest.raises(ValueError, match="read-only"):
        data.rewards[0] = 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("env_id", ["Taxi-v4", "Blackjack-v1", "CartPole-v1"])
def test_what_minari_itself_has_recorded(env_id, minari_folder):
    env = minari.DataCollector(gym.make(env_id, max_episode_steps=7), record_infos=env_id == "Taxi-v4")
    rng, steps, has_ended = np.random.default_rng(0), [], True
    for step in range(40):
        if has_ended:
            observation, _ = env.reset(seed=step)
        action = int(rng.integers(env.action_space.n))
        following, reward, terminated, truncated, _ = env.step(action)
        steps.append([*np.ravel(observation), action, reward, *np.ravel(following), terminated, truncated])
        observation, has_ended = following, terminated or truncated
    steps[-1][-1] = steps[-1][-1] or not has_ended  # Minari cuts off the last episode
    data = Dataset.from_minari(env.create_dataset("tests/recorded-v0"))
    np.testing.assert_array_equal(data.to_frame().drop(columns=["episode", "time", "probability"]).astype(float), steps)
    assert np.isnan(data.probabilities).all() and "Minari" in data.why_unknown
    if env_id != "CartPole-v1":
        assert QLearning(data).learn_from(data).visits.sum() == 40


@pytest.mark.filterwarnings("ignore:.* None")
def test_masks_that_the_recorded_behaviour_did_not_heed(minari_folder):
    steps = {"actions": [0], "rewards": [1.0], "terminations": [True], "truncations": [False]}
    buffer = minari.data_collector.EpisodeBuffer(observations=[0, 1], infos={"action_mask": np.eye(2)[::-1]}, **steps)
    both = dict.fromkeys(("observation_space", "action_space"), spaces.Discrete(2))
    with pytest.warns(UserWarning, match="keeps no masks"):
        assert (
            Dataset.from_minari(minari.create_dataset_from_buffers("blind-v0", [buffer], **both)).action_masks is None
        )
