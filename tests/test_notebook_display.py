"""What notebooks show of scores, solutions, diagnoses and envs."""

import subprocess
import sys

import gymnasium as gym
import pytest

from rl_agents import QLearning, diagnose, evaluate, hardness, solve
from rl_envs import MDP
from rl_envs.env.display import env_html
from rl_envs.extraction import env_fingerprint
from rl_envs.registration import ENVIRONMENTS

MAZE = "LectureMaze-v0"


def test_results_show_their_figures():
    best, agent = solve(MAZE, 0.9), QLearning(MAZE, gamma=0.9, seed=0)
    page = best._repr_html_()
    assert f"{best.value:.6g}" in page and page.count('title="state') == 9 and "→" in page
    assert f"{best.value:.6g}" in evaluate(agent, MAZE)._repr_html_()
    assert "sampled from 5 episodes" in evaluate(agent, MAZE, episodes=5)._repr_html_()
    assert "costliest" in diagnose(agent, MAZE)._repr_html_()
    assert "No decision loses" in diagnose(best, MAZE)._repr_html_()


@pytest.mark.parametrize("how", [{"criterion": "average"}, {"horizon": 5}, {"temperature": 0.1}, {"gamma": 1}])
@pytest.mark.filterwarnings("error")
def test_any_objective_is_shown(how):
    best = solve(MAZE, **how)
    assert best.symbol in best._repr_html_()
    if "temperature" not in how:
        uniform = [[0.25] * 4] * 10
        for result in (evaluate(uniform, MAZE, **how), diagnose(uniform, MAZE, **how)):
            assert ">nan<" not in result._repr_html_()


def test_labels_are_escaped_and_cut():
    state, actions = "<script>" * 1_000, ["<img src=x>", "<b>"]
    mdp = MDP.from_function(lambda _, action: [(1.0, state, float(action == "<b>"), False)], state, actions)
    for shown in (solve(mdp), diagnose([0], mdp), hardness(mdp), gym.make("Tabular-v0", mdp=mdp).unwrapped):
        page = shown._repr_html_()
        assert not any(label in page for label in ["<script>", *actions]) and len(page) < 12_000


def test_a_large_model_makes_a_small_page():
    env = gym.make("ExactFrozenLakeRandom-v0", size=200)
    assert len(solve(env, 0.5)._repr_html_()) < 20_000 and len(env_html(env)) < 400_000


@pytest.mark.parametrize("env_id", sorted(ENVIRONMENTS.keys() - {"GridWorld-v0", "Tabular-v0"}))
def test_showing_an_env_does_not_change_it(env_id):
    env = gym.make(env_id)
    assert "not been reset" in env_html(env) and env.unwrapped.current_state() is None
    env.reset(seed=0)
    before = env_fingerprint(env), env.np_random.bit_generator.state
    assert "is in now" in env_html(env)
    assert (env_fingerprint(env), env.np_random.bit_generator.state) == before


def test_ipython_shows_our_envs_under_wrappers_and_no_others():
    pytest.importorskip("IPython")
    script = """
import sys
from IPython import InteractiveShell
shell = InteractiveShell.instance()
import gymnasium as gym, rl_envs

class Own(gym.Wrapper):
    def _repr_html_(self):
        return "its own"

def shown(env):
    return shell.display_formatter.format(env)[0].get("text/html")

assert "100 steps" in shown(maze := gym.make("LectureMaze-v0")) and "0 (left)" in shown(maze)
assert shown(gym.make("FrozenLake-v1")) is None and shown(Own(maze)) == "its own"
assert "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
