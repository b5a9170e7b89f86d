import functools
import os
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest
from PIL import Image

from rl_agents import load_results, solve
from tests.helpers import command, quick_compare, scores, wait_until, without_outputs
from tests.simulators import shop_by_hand

PLUGIN = """
import numpy as np

class AlwaysRight:
    def __init__(self, env, gamma, seed):
        self.env = env

    def learn(self, total_timesteps):
        while True:
            self.env.reset(), self.env.step(2)

    def predict(self, observation, deterministic=False):
        return np.int64(2), None
"""
PROJECT = """
[project]
name = "always-right"
version = "1"
entry-points."rl_agents.agents".always-right = "always_right:AlwaysRight"
"""


def test_solve_and_list(run):
    status, output = run("solve LectureMaze-v0 --gamma 0.9")
    assert (status, "0.6905 ↑" in output, "0.5033947226" in output) == (0, True, True)
    assert "0.531441," in run("solve LectureMaze-v0 --gamma 0.9 --option is_slippery=False")[1]
    assert {"Garnet-v0", "q-learning", "ppo"} <= set(run("list")[1].split())


def test_solve_under_other_objectives(run):
    output = run("solve AccessControl-v0 --criterion average --hardness")[1]
    assert "gain from the start 2.74764" in output and "diameter: " in output
    assert "value from the start 3.39726" in run("solve RiverSwim-v0 --horizon 20")[1]
    assert f"{solve('LectureMaze-v0', temperature=0.1).value:.10g}" in run("solve LectureMaze-v0 --temperature 0.1")[1]


def test_solve_a_simulator_and_a_csv_file(run, tmp_path):
    assert f"{solve(shop_by_hand(room=2)).value:.10g}" in run("solve tests.simulators:Shop --option room=2")[1]
    (tmp_path / "walk.csv").write_text("state,action,next_state,probability,reward\na,go,b,1,1\nb,go,end,1,2\n")
    assert "state 0 ('a'), 2," in run("solve walk.csv --gamma 0.5")[1]
    assert "state 1 ('b'), 2," in run("solve walk.csv --option start=b")[1]


def test_solve_for_a_few_sweeps(run):
    output = run("solve LectureMaze-v0 --gamma 0.9 --sweeps 2")[1]
    assert "after 2 sweeps of value iteration" in output and "optimal" not in output
    assert "0.9 →" in output and "0.81" not in output
    assert "from the start 0, where the optimum is 0.5033947226" in output
    assert "after 1 step of policy iteration" in run("solve LectureMaze-v0 --method policy_iteration --sweeps 1")[1]


def test_solve_writes_an_animation(run, tmp_path):
    assert run("solve LectureMaze-v0 --gamma 0.9 --sweeps 2 --animate sweeps.gif")[0] == 0
    with Image.open(tmp_path / "sweeps.gif") as picture:
        assert picture.n_frames == 3
    assert run("solve LectureMaze-v0 --method policy_iteration --sweeps 1 --animate steps.html")[0] == 0
    assert "data:image" in (tmp_path / "steps.html").read_text("utf-8")


def test_a_missing_argument_is_named():
    assert "Missing argument" in subprocess.run(command("solve"), capture_output=True, text=True).stderr


@pytest.mark.slow
def test_compare_and_report(run, tmp_path):
    line = "compare --env LectureMaze-v0 --agent planner --agent sarsa --sweep sarsa:epsilon=.1,0.5"
    line += " --seeds 2 --steps 1e3 --out here"
    status, output = run(line)
    assert (status, "sarsa epsilon=0.5" in output) == (0, True)
    frame = pd.read_csv(tmp_path / "here" / "results.csv")
    assert (len(frame), frame["timesteps"].max()) == (3 * 2 * 21, 1_000)
    outputs = {name: (tmp_path / "here" / name).read_bytes() for name in ("results.csv", "curves.png", "report.html")}
    assert f"exact-rl {line}".encode() in outputs["report.html"]
    for name in outputs:
        (tmp_path / "here" / name).unlink()
    assert run("report here") == (0, output)
    assert outputs == {name: (tmp_path / "here" / name).read_bytes() for name in outputs}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve LectureMase-v0", "Did you mean 'LectureMaze-v0'"),
        ("solve LectureMaze-v0 --gamma 1.5", "gamma must be"),
        ("solve LectureMaze-v0 --option slippery=false", "slippery"),
        ("solve FrozenLake-v1 --option is_slippery=no", "is_slippery must be true or false"),
        ("solve FrozenLake-v1 --option map_name=5x5", "5x5"),
        ("solve CartPole-v1", "no finite model"),
        ("solve RiverSwim-v0 --gamma 1", "state 0"),
        ("solve LectureMaze-v0 --sweeps -1", "sweeps must be"),
        ("solve CartPole-v1 --animate sweeps.mp4", ".gif"),
        ("solve CartPole-v1 --animate nowhere/sweeps.gif", "no folder nowhere"),
        ("solve CartPole-v1 --animate sweeps.gif --horizon 5", "not with --horizon"),
        ("solve CartPole-v1 --animate sweeps.gif --method gauss_seidel", "not --method gauss_seidel"),
        ("play CartPole-v1", "no finite model"),
        ("play LectureMaze-v0 --seed -1", "seed must be"),
        ("evaluate LectureMaze-v0 missing.csv", "missing.csv"),
        ("evaluate LectureMaze-v0 missing.zip", "missing.zip"),
        ("evaluate LectureMaze-v0 policy.pkl", "is a pickle"),
        ("compare --agent qlearning", "Did you mean 'q-learning'"),
        ("compare --agent nowhere:Agent", "No module named 'nowhere'"),
        ("compare --agent sarsa --set epsilon", "KEY=VALUE"),
        ("compare --agent sarsa --env MountainCar-v0", "Discretiser"),
        ("compare --agent sarsa --steps 0", "total_timesteps"),
        ("compare missing.toml", "missing.toml"),
        ("report .", "holds no results"),
    ],
)
def test_bad_input_gets_one_line(run, tmp_path, line, message):
    status, _ = run(line)
    assert status.startswith("error: ")
    assert message in status
    assert "\n" not in status
    assert not list(tmp_path.iterdir())


def test_without_sb3_it_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    assert 'pip install ".[sb3]"' in run("compare --agent dqn")[0]


@pytest.mark.slow
def test_an_installed_plugin(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "always_right.py").write_text(PLUGIN)
    (source / "pyproject.toml").write_text(PROJECT)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run([*install, "--target", tmp_path / "site", source], check=True)
    flags = ["--env", "FrozenLake-v1", "--agent", "always-right", "--seeds=1", "--steps=50"]
    subprocess.run(
        command("compare", *flags), cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, check=True
    )
    final = load_results(tmp_path / "results").final.iloc[0]
    assert (final["timesteps"], final["episode_return"]) == (50, pytest.approx(0.031501832))


@functools.cache
def long_runs(out):
    return quick_compare("FrozenLake-v1", "q-learning", seeds=8, total_timesteps=5e6, out=out)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@without_outputs()
def test_after_a_stop_only_the_missing_runs_are_done(stop, tmp_path):
    line = command(
        "compare",
        "--env=FrozenLake-v1",
        "--agent=q-learning",
        "--seeds=8",
        "--workers=2",
        "--steps=5e6",
        "--checkpoints=2",
    )
    first = subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: list(tmp_path.glob("results/runs/*/seed-?.zip")))
    children = psutil.Process(first.pid).children()
    first.send_signal(stop)
    assert "Traceback" not in first.communicate(timeout=60)[1]
    assert first.returncode != 0
    wait_until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/runs/*/seed-?.zip")}
    assert len(done) < 8
    resumed = long_runs(tmp_path / "results")
    assert done == {path: path.stat().st_mtime_ns for path in done}
    assert len(list(tmp_path.glob("results/runs/*"))) == 1
    assert scores(resumed) == scores(long_runs(None))
