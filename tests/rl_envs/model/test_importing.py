"""Models as people hold them."""

import copy

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from rl_agents import QLearning, evaluate, solve
from rl_envs import MDP, ModelError, get_mdp

TOOLBOX = np.array([[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]]), [[5, 10], [-1, 2]]
CSV = """state,action,next_state,probability,reward,terminated
high,search,high,0.75,2.5,false
high,search,low,0.25,2.5,false
low,search,flat,1,-3,true
low,charge,high,1,0,false
"""


def test_pymdptoolbox():
    transitions, rewards = TOOLBOX
    with pytest.raises(ModelError, match="layout="):
        MDP.from_arrays(transitions, rewards)
    matrices = [sparse.csr_matrix(each) for each in transitions]
    per_move = [sparse.csr_matrix(np.tile(column, (2, 1)).T) for column in np.transpose(rewards)]
    for mdp in (
        MDP.from_arrays(transitions, rewards, layout="action-first"),
        MDP.from_arrays(transitions.swapaxes(0, 1), rewards, layout="state-first"),
        MDP.from_arrays(matrices, rewards),
        MDP.from_arrays(np.array(matrices, object), per_move),
        MDP.from_arrays(sparse.vstack(matrices), rewards, layout="action-first"),
    ):
        assert solve(mdp, 0.9).v == pytest.approx([42.4419, 36.0465], abs=1e-4)


def test_the_shape_shows_the_layout_where_it_can():
    transitions, rewards, _ = get_mdp("RiverSwim-v0").to_arrays(dense=True)
    assert MDP.from_arrays(transitions.swapaxes(0, 1), rewards).digest == MDP.from_arrays(transitions, rewards).digest
    with pytest.raises(ModelError, match=r"\(A, S, S\)"):
        MDP.from_arrays(transitions, rewards, layout="action-first")


def test_quantecon():
    cube = MDP.from_arrays([[[0.5, 0.5], [0, 1]], [[0, 1], [0, 1]]], [[5, 10], [-1, -np.inf]], layout="state-first")
    pairs = MDP.from_arrays([(0, 1), (0.5, 0.5), (0, 1)], [-1, 5, 10], s_indices=[1, 0, 0], a_indices=[0, 0, 1])
    for mdp in (cube, pairs):
        assert solve(mdp, 0.95).v == pytest.approx([-8.5714, -20], abs=1e-4)
        assert mdp.action_mask.tolist() == [[True, True], [True, False]]
    with pytest.raises(ModelError, match="state 0, action 0 is listed twice"):
        MDP.from_arrays([(1,), (1,)], [0, 0], s_indices=[0, 0], a_indices=[0, 0])


def test_a_row_that_is_negative_by_rounding():
    assert MDP.from_arrays([[[0.8, 0.2, 1 - 0.8 - 0.2]]] * 3, [1, 0, 0]).probabilities.min() >= 0


def test_a_frame():
    table = gym.make("FrozenLake-v1").unwrapped.P
    rows = [(s, a, *outcome) for s in table for a in table[s] for outcome in table[s][a]]
    frame = pd.DataFrame(rows, columns=["state", "action", "probability", "next_state", "reward", "terminated"])
    for each in (frame, frame.sample(frac=1, random_state=0), frame.drop(columns="terminated").astype(float)):
        assert solve(MDP.from_frame(each), 0.99).value == pytest.approx(0.542025932)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").replace("false", "").replace("true", "TRUE"),
        "My robot\n\n" + CSV.replace("next_state", "Next State").replace(",", ", ") + ",,,,,\n",
        CSV.replace("0.75", "3/4").replace("0.25", "25%").replace("-3", "\N{MINUS SIGN}3"),
        CSV.replace("low", "NA").replace("high", '"high, full"'),
    ],
)
def test_a_csv_as_people_save_it(text, tmp_path):
    (tmp_path / "robot.csv").write_bytes(text.encode())
    assert solve(MDP.from_frame(tmp_path / "robot.csv"), 0.5).v == pytest.approx([40 / 9, 20 / 9, 0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reward", "pay", "no column reward"),
        ("0.75", "0,75", "line 2 has 7 cells"),
        ("0.75", "most", "line 2: the probability 'most' is not a number"),
        ("0.75", "0.7", "'high'.*'search'.*sum to 0.95"),
        ("-3", "", "line 4: the reward is empty"),
        ("-3", '"-3,000"', "line 4: .*thousands separator"),
        ("charge,high", "charge,High", "line 5: .*did you mean 'high'"),
        ("charge,high", "charge,hihg", "line 5: the next state 'hihg' has no rows"),
        ("true", "maybe", "line 4: .*neither true nor false"),
    ],
)
def test_a_mistake_in_a_csv_is_located(old, new, message, tmp_path):
    (tmp_path / "robot.csv").write_text(CSV.replace(old, new))
    with pytest.raises(ModelError, match=f"robot.csv: .*{message}"):
        MDP.from_frame(tmp_path / "robot.csv")


def test_an_accent_that_is_typed_in_two_ways(tmp_path):
    text = CSV.replace("low", "caf\u00e9").replace("\u00e9", "e\u0301", 1)
    (tmp_path / "robot.csv").write_text(text, encoding="utf-8")
    assert MDP.from_frame(tmp_path / "robot.csv").state_labels[:2] == ("high", "caf\u00e9")


def test_an_agent_that_learnt_on_its_own_numbering():
    env = gym.make("FrozenLake-v1")
    agent, table = QLearning(env, seed=0).learn(20_000), env.unwrapped.P

    def outcomes(cell, action):
        return [(p, divmod(s, 4), r, ends) for p, s, r, ends in table[4 * cell[0] + cell[1]][action]]

    with pytest.raises(ValueError, match="observe="):
        evaluate(agent, MDP.from_function(outcomes, (0, 0), 4))
    seen = {"observe": lambda cell: 4 * cell[0] + cell[1], "observation_space": env.observation_space}
    assert evaluate(agent, MDP.from_function(outcomes, (0, 0), 4, **seen)).regret == pytest.approx(
        evaluate(agent, env).regret
    )


def test_a_write_to_our_table_is_refused_and_a_copy_can_be_edited():
    table = gym.make("ExactFrozenLake-v0").unwrapped.P
    with pytest.raises(TypeError, match="never changes"):
        table[0][2][0] = (1.0, 1, 5.0, False)
    edited = copy.deepcopy(table)
    edited[0][2][:] = [(1.0, 1, 5.0, False)]
    assert MDP.from_table(edited).expected_rewards[0, 2] == 5


@pytest.mark.slow
def test_any_flipped_bit_is_harmless_or_names_the_file(tmp_path):
    mdp, path = get_mdp("RiverSwim-v0"), tmp_path / "model.zip"
    mdp.save(path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert MDP.load(path).digest == mdp.digest
        except ValueError as error:
            assert "model.zip" in str(error)
