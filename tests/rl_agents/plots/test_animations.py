"""Each frame shows what really happened, and the files stand alone."""

import base64
import io
import re

import gymnasium as gym
import numpy as np
import pytest
from matplotlib import pyplot as plt, rc_context
from PIL import Image

from rl_agents import TD0, QLearning, plots, policy_values, solve
from rl_agents.planning.objectives import objective_of
from tests.rl_agents.plots.figures import Field, arrows, cell_numbers, texts, triangle_numbers
from tests.rl_agents.plots.test_states import FREE, LAKE, by_cell, by_pair


def textbook_sweep(v, gamma):
    table = gym.make("FrozenLake-v1").unwrapped.P
    return [max(sum(p * (r + gamma * v[to]) for p, to, r, _ in row) for row in table[s].values()) for s in table]


def test_each_frame_is_a_sweep():
    movie, v = plots.animate_sweeps(LAKE, gamma=0.9, sweeps=3, method="value_iteration"), np.zeros(16)
    assert (len(movie), plt.get_fignums()) == (4, [])
    for number in range(4):
        now, exact = movie.frame(number).axes
        assert cell_numbers(now) == by_cell(v)
        assert movie.captions[number].endswith(f"{np.abs(v - solve(LAKE, 0.9).v).max():.3g}")
        v = textbook_sweep(v, 0.9)
    assert cell_numbers(exact) == by_cell(solve(LAKE, 0.9).v)


def test_a_long_run_keeps_its_first_sweeps_and_its_end():
    movie = plots.animate_sweeps(solve(LAKE, 0.99))
    numbers = [int(re.search(r"sweep (\d+)", caption)[1]) for caption in movie.captions]
    assert (len(movie), numbers[:5], sorted(set(numbers))) == (40, [0, 1, 2, 3, 4], numbers)
    assert cell_numbers(movie.frame(-1).axes[0]) == by_cell(solve(LAKE, 0.99).v)


@pytest.mark.parametrize("start", [{"method": "policy_iteration"}, {"initial_policy": [2] * 16}])
def test_policy_iteration_evaluates_and_improves(start):
    run = solve(LAKE, 0.9, keep_iterates=True, **start)
    movie = plots.animate_sweeps(run)
    for number, policy in enumerate(run.policies):
        assert arrows(movie.frame(2 * number).axes[0]) == {(state, policy[state]) for state in FREE}
        assert cell_numbers(movie.frame(2 * number + 1).axes[0]) == by_cell(policy_values(LAKE, policy, 0.9).v)


def test_other_objectives():
    movie = plots.animate_sweeps(LAKE, objective_of(None, 2), method="value_iteration")
    assert cell_numbers(movie.frame(2).axes[0]) == by_cell(textbook_sweep(textbook_sweep(np.zeros(16), 1), 1))
    movie = plots.animate_sweeps("RiverSwim-v0", objective_of(None, None, "average"))
    now, exact = (ax.lines[0].get_ydata() for ax in movie.frame(-1).axes[:2])
    assert now == pytest.approx(exact)


def test_watching_changes_nothing_that_is_learnt():
    watched, halfway = QLearning(LAKE, seed=0), []
    alone = QLearning(LAKE, seed=0).learn(4_000)
    QLearning(LAKE, seed=0).learn(4_000, pause_at=[2_000], on_pause=lambda agent: halfway.append(agent.q.copy()))
    movie = plots.animate_learning(watched, 4_000, frames=3)
    assert (watched.q == alone.q).all()
    assert triangle_numbers(movie.frame(1).axes[0]) == by_pair(halfway[0])
    assert sum(triangle_numbers(movie.frame(1).axes[2]).values()) == 2_000
    for ax, table in zip(movie.frame(2).axes, (alone.q, solve(LAKE, alone.gamma).q, alone.visits), strict=True):
        assert triangle_numbers(ax) == by_pair(table)


def test_a_predictor_is_shown_beside_its_policys_values():
    exact = plots.animate_learning(TD0(LAKE, gamma=0.9, seed=0), 100, frames=2).figure.axes[1]
    assert cell_numbers(exact) == by_cell(policy_values(LAKE, np.full((16, 4), 0.25), 0.9).v)


def test_sb3s_dqn_and_a_torch_module():
    sb3, torch = pytest.importorskip("stable_baselines3"), pytest.importorskip("torch")

    def model():
        return sb3.DQN("MlpPolicy", gym.make(LAKE), seed=0, learning_starts=20, buffer_size=200)

    states = torch.arange(16)
    alone = model().learn(120).q_net(states).detach().numpy()
    movie = plots.animate_learning(watched := model(), 120, frames=4)
    assert (watched.q_net(states).detach().numpy() == alone).all()
    module = torch.nn.Embedding.from_pretrained(torch.arange(16.0)[:, None])
    assert cell_numbers(plots.plot_values(module, LAKE)) == by_cell(range(16))
    assert [caption.split()[2] for caption in movie.captions] == ["0", "40", "80", "120"]
    assert triangle_numbers(movie.frame(-1).axes[0]) == by_pair(alone)


def test_a_replay_is_the_episode_of_that_seed():
    env, twin = gym.make(LAKE), gym.make(LAKE, render_mode="rgb_array")
    env.reset(seed=5)
    movie, has_ended, steps = plots.replay([1] * 16, env, seed=3), False, 0
    twin.reset(seed=3)
    while not has_ended:
        has_ended, steps = twin.step(1)[2], steps + 1
        assert (movie.frame(steps).axes[0].images[0].get_array() == twin.render()).all()
    assert movie.captions[-1] == f"Step {steps}: down, reward 0\nreturn 0 (ended)"
    assert (len(movie), env.render_mode, env.unwrapped.s) == (steps + 1, None, 0)


def test_a_replay_without_a_renderer_or_a_time_limit():
    movie = plots.replay(lambda _: 1, Field())
    assert (len(movie), movie.captions[-1].splitlines()[1]) == (201, "return -200 (stopped)")
    assert movie.frame(3).axes[0].lines[0].get_xydata().tolist() == [[0, 0], [1, 0], [2, 0], [2, 0]]
    assert plots.replay(solve(Field(), 1), Field()).frame(-1).axes[0].lines[1].get_xydata().tolist() == [[2, 1]]
    movie = plots.replay([0, 0, 0, 1, 1, 1], Field("number"))
    assert movie.frame(-1).axes[0].lines[0].get_ydata().tolist() == [0, 3, 4, 5]


def test_a_replay_of_text():
    class Told(Field):
        metadata = {"render_modes": ["ansi"]}

        def render(self):
            return f"\x1b[41m$at {self.at}$"

    assert texts(plots.replay(lambda _: 0, Told(), max_steps=1).frame(1).axes[0]) == {"$at (1, 0)$"}


def test_the_files_hold_every_frame_and_need_no_network(tmp_path):
    movie = plots.animate_sweeps("LectureBoard-v0", 0.9, sweeps=2)
    with rc_context({"animation.embed_limit": 0.001, "animation.frame_format": "svg", "savefig.bbox": "tight"}):
        movie.save(tmp_path / "a.gif")
        movie.save(tmp_path / "<b>.html")
    page = (tmp_path / "<b>.html").read_text()
    frames = re.findall(r'"data:image/png;base64,([^"]*)"', page)
    assert len(frames) == Image.open(tmp_path / "a.gif").n_frames == 3
    assert not re.search(r"https?:|<link|<i |<b>", page)
    assert 'type="range"' in movie._repr_html_()
    assert len(list(tmp_path.iterdir())) == 2
    # Only what moves is drawn again, and yet the result is that of drawing everything.
    movie.frame(2).savefig(whole := io.BytesIO())
    filmed = Image.open(io.BytesIO(base64.b64decode(frames[2])))
    assert (np.asarray(filmed) != np.asarray(Image.open(whole))).mean() < 1e-3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: plots.animate_sweeps(LAKE, sweeps=1).save("a.mp4"), ".gif or .html"),
        (lambda: plots.animate_sweeps(LAKE, sweeps=100_000), "too many"),
        (lambda: plots.animate_sweeps(solve(LAKE, sweeps=2, keep_iterates=True), 0.5), "leave out gamma"),
        (lambda: plots.animate_learning(QLearning(LAKE), 10**9, frames=10**6), "frames"),
        (lambda: plots.animate_learning(QLearning, 100), "can learn"),
        (lambda: plots.replay([0] * 16, LAKE, max_steps=10**6), "max_steps"),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
