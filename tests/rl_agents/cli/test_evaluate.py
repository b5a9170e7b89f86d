import json
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import rl_agents
from rl_agents.experiments.registry import find_agent
from rl_envs import MDP
from tests.helpers import command
from tests.simulators import shop_by_hand

FORMATS = Path(__file__).parents[2] / "formats"
NAMES = ["left", "down", "right", "up"]
BEST = [2, 2, 2, 3, 0, 0, 3, 0, 0, 0]  # on the maze, where at gamma 0.9 it is worth:
OPTIMUM = 0.5033947226
ROWS = np.eye(4)[BEST]
Q = ROWS * 2.5 - 1.25


def lines(pattern, header=""):
    rows = (
        pattern.format(s=s, a=a, name=NAMES[a], cell=divmod(s, 3), row=s // 3, column=s % 3)
        for s, a in enumerate(BEST[:9])
    )
    return header + "\n".join(rows)


TABLES = {
    "numbers.txt": "\n".join(map(str, BEST)),
    "names.csv": lines("{name}", "action\n"),
    "one_line.csv": ", ".join(map(str, BEST)),
    "printed.txt": str(np.array(BEST)),
    "pairs.csv": lines("{s},{a}"),
    "pairs.txt": lines("{s}: {name}", "# my policy\n"),
    "excel.csv": lines("{name};{s};;", "\ufeffMy best policy;;;\n;;;\nAction;State;;\n").replace("\n", "\r\n"),
    "cells.csv": lines("{cell},{name}", "state,action\n"),
    "parts.tsv": lines("{row}\t{column}\t{name}", "row\tcolumn\taction\n"),
    "table.md": lines("| {s} | {name} |", "| state | action |\n|---|---|\n"),
    "long.csv": lines("{s},{name},100%", "state,action,probability\n"),
    "arrows.txt": "→ → →\n↑ ← ←\n↑ ←↑ ←↑\n",
    "letters.txt": "RRR\nULL\nULL\n",
    "grid.csv": ">,>,>\n^,<,<\n^,<,left\n",
    "grid_frame.csv": pd.DataFrame(np.reshape(BEST[:9], (3, 3))).to_csv(),
    "grid_columns.csv": pd.DataFrame(np.reshape(BEST[:9], (3, 3))).to_csv(index=False),
    "column.json": pd.DataFrame({"action": BEST}).to_json(),
    "frame.csv": pd.DataFrame(ROWS).to_csv(),
    "no_index.csv": pd.DataFrame(ROWS).to_csv(index=False),
    "series.csv": pd.Series(BEST).to_csv(),
    "columns.csv": pd.DataFrame(ROWS, columns=NAMES).iloc[:, ::-1].to_csv(sep=";", decimal=",", index_label="state"),
    "rows.csv": pd.DataFrame(ROWS).to_csv(index=False, header=False),
    "list.json": json.dumps([*BEST[:9], None]),
    "rows.json": json.dumps(ROWS.tolist()),
    "dict.json": json.dumps({s: NAMES[a] for s, a in enumerate(BEST)}),
    "dict_of_rows.json": json.dumps(dict(enumerate(ROWS.tolist()))),
    "nested.json": json.dumps({s: {NAMES[a]: 1.0} for s, a in enumerate(BEST)}),
    "records.json": json.dumps([{"state": s, "action": a} for s, a in enumerate(BEST)]),
}


@pytest.fixture
def score(run, tmp_path):
    """The figures that the command prints, or its error."""

    def score(name, text=None, flags="--gamma 0.9", env="LectureMaze-v0"):
        if text is not None:
            (tmp_path / name).write_bytes(text.encode())
        status, output = run(f"evaluate {env} {name} {flags}")
        return status or {name: float(each) for name, each in re.findall(r"(?m)^([a-z ]+?) +(-?\d\S*) ", output)}

    return score


def test_always_right_on_the_lake(tmp_path):
    (tmp_path / "right.txt").write_text("RRRR\nRHRH\nRRRH\nHRRG\n")
    line = command("evaluate", "FrozenLake-v1", "right.txt", "--gamma=0.9", "--diagnose")
    output = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    shown = [float(each) for each in re.findall(r"(?m)^[a-z ]+? +(0\.\d+)", output)[:4]]
    assert shown == pytest.approx([0.013077676, 0.068890905, 0.068890905 - 0.013077676, 0.031501832], abs=2e-9)
    assert "takes right, not " in output


@pytest.mark.parametrize("name", TABLES)
def test_a_table_as_people_write_it(score, name):
    assert score(name, TABLES[name])["value"] == OPTIMUM


def test_numpy_files(score, tmp_path):
    grid = np.reshape(BEST[:9], (3, 3))
    for array in (BEST, ROWS, grid, np.array(NAMES)[grid], np.eye(4)[grid]):
        np.save(tmp_path / "policy.npy", array)
        assert score("policy.npy")["value"] == OPTIMUM
    for array in (BEST, ROWS, grid):
        np.savetxt(tmp_path / "policy.txt", array)
        assert score("policy.txt")["value"] == OPTIMUM


def test_q_values_need_their_flag(score, tmp_path):
    np.save(tmp_path / "q.npy", Q)
    np.savetxt(tmp_path / "q.txt", Q)
    pd.DataFrame(Q, columns=NAMES).to_csv(tmp_path / "q.csv")
    for name in ("q.npy", "q.txt", "q.csv"):
        assert score(name, flags="--gamma 0.9 --q-values")["value"] == OPTIMUM
        assert "pass --q-values" in score(name)


def test_chances_and_other_objectives(score):
    found = score("even.csv", "0.25,1/4,25%,.25\n" * 25, env="FiveByFiveGrid-v0")
    assert found["value"] == pytest.approx(rl_agents.evaluate(np.full((25, 4), 0.25), "FiveByFiveGrid-v0", 0.9).value)
    found = score("mixed.csv", f"left,right\n{2**0.5 - 1},{2 - 2**0.5}", "--gamma 1", "ShortCorridor-v0")
    assert found["value"] == pytest.approx(-11.65685)
    assert score("right.txt", "1\n" * 6, "--horizon 20", "RiverSwim-v0")["optimal value"] == pytest.approx(3.397264)
    assert score("left.txt", "0\n" * 6, "--criterion average", "RiverSwim-v0")["gain"] == pytest.approx(0.005)


def test_blackjack_by_its_observations(score):
    best = rl_agents.solve("Blackjack-v1", gamma=1)
    actions = {best.mdp.observations[s]: best.policy[s] for s in np.flatnonzero(best.mdp.reachable)}
    rows = (f"{total},{card},{bool(ace)},{'SH'[action]}" for (total, card, ace), action in actions.items())
    found = score("chart.csv", "\n".join(["player,dealer,ace,action", *rows]), "--gamma 1", "Blackjack-v1")
    assert found["value"] == pytest.approx(-0.0431131, abs=1e-7)


def test_names_that_are_numbers(score, tmp_path):
    rows = "1,1,2,1,0\n1,2,end,1,1\n2,1,end,1,8\n2,2,end,1,6\n"
    (tmp_path / "walk.csv").write_text("state,action,next_state,probability,reward\n" + rows)
    assert "line 2: '1' is the name of one state and" in score("p.csv", "state,action\n1,1\n2,1", env="walk.csv")
    assert score("p.csv", flags="--gamma 0.5 --names", env="walk.csv")["value"] == 4
    assert score("p.csv", "state,action\n0,0\n1,1", "--gamma 0.5 --numbers", "walk.csv")["value"] == 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.txt", "rigth\n" + "right\n" * 9, "line 1: unknown action 'rigth'. Choose from: 0 left, 1 down"),
        ("p.txt", "RRR\nULL\nULS\n", "line 3"),
        ("p.txt", "S R R\nU L L\nU L L\n", "line 1: unknown action 'S'"),
        ("p.csv", "state,action\n#N/A,left\n8,up", "line 2: unknown state '#N/A'"),
        ("p.txt", "R R R\nU L\nU L L\n", "line 2 is read as ['U', 'L'], not as 3"),
        ("p.txt", "2\n" * 8, "8 by 1 (rows by columns), but this env takes 10 actions"),
        ("p.csv", "8,left\n7,4", "line 2: unknown action '4'"),
        ("p.csv", "state,action\n10,left", "line 2: unknown state '10'"),
        ("p.csv", "8,left\n8,up", "line 2: state 8 has another entry in line 1"),
        ("p.csv", "state,action\n8,left", "no action in state 7 (2, 1), which it can reach"),
        ("p.csv", "x,y,action\n1,1,up", "row and column"),
        ("p.csv", "0.5,0.2,0.1,0.1\n" * 10, "line 1: the probabilities sum to 0.9, not 1"),
        ("p.csv", "", "no row of actions"),
        ("p.json", '{"8": "up", "8": "left"}', "the key '8' comes 2 times"),
        ("p.json", "[2, 2,", "line 1 column 7"),
        ("p.npy", "2 2 2", "no .npy array"),
        ("p.zip", "2 2 2", "not an exact-rl agent file"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(score, name, text, message):
    error = score(name, text)
    assert error.startswith(f"error: {name}") and message in error


def test_a_table_with_two_readings_is_refused(score, tmp_path):
    rows = "0,a,1,1,0\n0,b,1,1,1\n1,a,0,1,0\n1,b,0,1,1\n"
    (tmp_path / "two.csv").write_text("state,action,next_state,probability,reward\n" + rows)
    assert score("p.csv", "0,1\n1,0", env="two.csv")["value"] == pytest.approx(1 / (1 - 0.81))  # both say the same
    (tmp_path / "map.txt").write_text("S.\n.G\n")
    assert "Add a header" in score("p.csv", "0,2\n1,1", "--option map_file=map.txt", "GridWorld-v0")


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*/agents/*.zip")), ids=lambda path: path.parts[-3] + path.stem)
def test_our_agents_of_every_format(run, path):
    status, output = run(f"evaluate LectureMaze-v0 {path}")
    assert status == 0 and f"({path.stem}, deterministic)" in output
    if path.stem == "Planner":  # at the gamma in its file
        assert re.search(rf"(?m)^value +{OPTIMUM} ", output)


def test_an_agent_of_ones_own_class_or_with_code_in_its_settings(score, tmp_path):

    rl_agents.LinearQLearning(gym.make("LectureMaze-v0"), features=lambda s: np.eye(10)[s]).save(tmp_path / "coded")
    assert "custom features" in (error := score("coded.zip")) and "load it in Python" in error
    (tmp_path / "mine.py").write_text("import rl_agents\n\nclass Mine(rl_agents.Planner): pass\n")
    type("Mine", (rl_agents.Planner,), {})(gym.make("LectureMaze-v0"), gamma=0.9).learn(1).save(tmp_path / "mine")
    assert "'Mine', which is not one of ours" in score("mine.zip")
    assert score("mine.zip", flags="--agent mine:Mine")["value"] == OPTIMUM


def test_a_table_on_a_simulator(score):
    expected = rl_agents.policy_values(shop_by_hand(room=2), [1, 1, 0], 0.9).value
    found = score("orders.txt", "1 1 0", "--gamma 0.9 --option room=2", "tests.simulators:Shop")
    assert found["value"] == pytest.approx(expected)


def test_stochastic_scores_and_wrong_files(score, tmp_path):
    rl_agents.RandomAgent(gym.make("ShortCorridor-v0")).save(tmp_path / "random")
    assert score("random", flags="--gamma 1 --stochastic", env="ShortCorridor-v0")["value"] == pytest.approx(-12)
    assert "space" in score("random.zip")
    assert "not a Sarsa" in score("random.zip", flags="--agent sarsa")
    assert "not an exact-rl agent" in score(FORMATS / "2" / "model.zip")


@pytest.mark.parametrize("name", ["dqn", "ppo", "a2c", "qrdqn", "trpo", "maskable-ppo", "ars"])
def test_sb3s_files_tell_their_algorithm(run, tmp_path, name):
    model = find_agent(name)("MlpPolicy", gym.make("FrozenLake-v1"), seed=0)
    model.save(tmp_path / "model")
    output = run("evaluate FrozenLake-v1 model.zip")[1]
    assert f"({type(model).__name__}, deterministic)" in output
    assert f" {rl_agents.evaluate(model, 'FrozenLake-v1').value:.10g} " in output


def test_no_pickle_is_opened_to_tell_what_a_file_is(score, tmp_path, monkeypatch):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("data", json.dumps({"policy_class": {":serialized:": "gAROLg=="}}))
    (tmp_path / "model.csv").write_bytes((tmp_path / "model.zip").read_bytes())
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, pytest.fail)
    assert "Object arrays" in score("objects.npy")
    assert "say which with --agent" in score("model.zip")
    assert "name it .zip" in score("model.csv")


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["play"], ["solve", "--sweeps=2"], ["evaluate", "policy.txt"]])
def test_small_jobs_load_no_large_library(tmp_path, arguments):
    (tmp_path / "policy.txt").write_text(TABLES["letters.txt"])
    line = [sys.executable, "-X", "importtime", *command(arguments[0], "LectureMaze-v0", *arguments[1:])]
    imports = subprocess.run(line, cwd=tmp_path, input="", capture_output=True, text=True, check=True).stderr
    assert not re.search(r"\| +(pandas|matplotlib|torch)\n", imports)


COMPOSITE = {
    "list.json": "[[1, 0], [0, 2]]",
    "dict.json": '{"1": [0, 2], "0": [1, 0]}',
    "pairs.csv": 'state,action\n0,(1, 0)\n1,"[0, 2]"',
    "columns.csv": "state,first,second\n0,1,0\n1,0,2",
    "printed.txt": str(np.array([[1, 0], [0, 2]])),
    "probabilities.csv": "0,0,0,1,0,0\n0,0,1,0,0,0",
}


@pytest.mark.parametrize("name", COMPOSITE)
def test_a_table_of_composite_actions(run, name):
    steps = [[[(1.0, 1, scale * action, scale > 1)] for action in range(6)] for scale in (1, 100)]
    MDP.from_table(steps).replace(action_space=gym.spaces.MultiDiscrete([2, 3])).save("model")
    Path(name).write_text(COMPOSITE[name])
    status, output = run(f"evaluate Tabular-v0 {name} --option mdp=model --gamma 1 --diagnose")
    assert status == 0 and re.search(r"value\s+203\b", output) and "takes [0, 2], not [1, 2]" in output
