"""Agents that users write: their overrides run, compiled where that changes nothing, and all their state is saved."""

import inspect
import io
import pydoc
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
from pydantic import Field

from rl_agents import Agent, QLearning, Sarsa, TabularAgent, evaluate, make_agent
from tests.helpers import forever, quick_compare

LAKE, LEVEL = "ExactFrozenLake-v0", 1.0


class UCB(TabularAgent):
    class Config(TabularAgent.Config):
        bonus: float = Field(0.5, ge=0, description="The weight of what is unknown.")

    def init(self):
        self.tries = np.zeros(self.q.shape)

    def act(self, state, time):
        return np.argmax(self.q[state] + self.bonus * np.sqrt(np.log(time + 2) / (self.tries[state] + 1e-9)))

    def update(self, step):
        self.tries[step.state, step.action] += 1
        self.move_towards(step, self.q[step.next_state].max())


@pytest.mark.slow
def test_an_agent_with_its_own_state_compiles_saves_and_resumes(tmp_path):
    whole = UCB(LAKE, bonus=0.2, seed=0, compiled=False).learn(3_000)
    first = UCB(LAKE, bonus=0.2, seed=0).learn(1_234)
    first.save(tmp_path / "ucb")
    resumed = UCB.load(tmp_path / "ucb", LAKE).learn(1_766, reset_num_timesteps=False)
    assert (resumed.driver, resumed.bonus, whole.q.any()) == ("compiled", 0.2, True)
    np.testing.assert_array_equal([resumed.q, resumed.tries], [whole.q, whole.visits])
    assert (
        quick_compare(LAKE, UCB, seeds=1, total_timesteps=500).final["value"].item()
        == evaluate(UCB(LAKE, seed=0).learn(500), LAKE).value
    )


def test_the_config_gives_the_signature_the_help_and_the_checks():
    assert list(inspect.signature(UCB).parameters)[:3] == ["env", "bonus", "learning_rate"]
    assert "bonus: The weight of what is unknown." in pydoc.render_doc(UCB, renderer=pydoc.plaintext)
    with pytest.raises(ValueError, match="^bonus must be greater than or equal to 0, not -1$"):
        UCB(LAKE, bonus=-1)
    with pytest.raises(ValueError, match="epsilon must be at most 1"):
        UCB(LAKE).epsilon = 2
    with pytest.raises(ValueError, match="fixed when the agent is made"):
        Sarsa(LAKE).n_steps = 2


@pytest.mark.slow
def test_overrides_run():
    class Right(QLearning):
        def act(self, state, time):
            return 2

    class Twice(QLearning):
        TIMES = 2

        def update(self, step):
            for _ in range(self.TIMES):
                QLearning.update(self, step)

    right = Right(LAKE).learn(100)
    assert (right.driver, right.visits[:, 2].sum(), right.predict(0)[0]) == ("compiled", 100, 2)
    assert evaluate(right, LAKE, deterministic=False).value == pytest.approx(evaluate([2] * 16, LAKE).value)
    twice = Twice(forever(), gamma=0, learning_rate=0.5).learn(1)
    assert (twice.driver, twice.q[0, 0]) == ("compiled", 0.75)


def test_what_numba_refuses_runs_in_python_and_is_saved(tmp_path):
    class Counting(QLearning):
        def init(self):
            self.pairs, self.calls, self._last = defaultdict(int), 0, None

        def update(self, step):
            super().update(step)
            self.pairs[step.state, step.action] += 1
            self.calls, self._last = self.calls + 1, (step.state, {step.action})

    with pytest.warns(UserWarning, match="Python driver"):
        agent = Counting(LAKE, seed=0).learn(2_000)
    np.testing.assert_array_equal(agent.q, QLearning(LAKE, seed=0).learn(2_000).q)
    agent.save(tmp_path / "agent")
    loaded = Counting.load(tmp_path / "agent")
    assert (loaded.pairs, loaded.calls, loaded._last, loaded.pairs["new"]) == (
        agent.pairs | {"new": 0},
        2_000,
        agent._last,
        0,
    )
    agent.notes = object()
    with pytest.raises(ValueError, match="notes is a object, which cannot be saved"):
        agent.save(tmp_path / "agent")


@pytest.mark.slow
def test_an_agent_that_is_no_table(tmp_path):
    class Leaning(Agent):
        def init(self):
            self.total = np.zeros(4)

        def act(self, state, time):
            return int(state.values[2] > 0)

        def update(self, step):
            self.total += step.state.values

    agent = Leaning("CartPole-v1", seed=0).learn(episodes=20)
    agent.save(tmp_path / "agent")
    assert (agent.driver, Leaning.load(tmp_path / "agent").total.tolist()) == ("compiled", agent.total.tolist())
    assert agent.total == pytest.approx(Leaning("CartPole-v1", seed=0, compiled=False).learn(episodes=20).total)
    assert (
        evaluate(agent, "CartPole-v1").episode_return
        == evaluate(lambda seen: int(seen[2] > 0), "CartPole-v1").episode_return
    )


@pytest.mark.slow
def test_mistakes_are_named():
    with pytest.raises(TypeError, match="defines _choose, which would never be called. Name it act"):
        type("Old", (QLearning,), {"_choose": lambda self, state: 0})
    with pytest.raises(ValueError, match="act gave no action's number"):
        type("Wild", (QLearning,), {"act": lambda self, state, time: 4})(LAKE).learn(10)


def level():
    return LEVEL


def in_a_comprehension(q, step):
    q[step.state, step.action] = sum([level() for _ in range(1)])


@pytest.mark.slow
def test_a_changed_global_is_seen(monkeypatch):
    def raise_level(*_):
        monkeypatch.setitem(globals(), "LEVEL", LEVEL + 1)
        return True

    kind = make_agent(in_a_comprehension)
    assert kind(forever()).learn(5).q[0, 0] == 1
    agent = kind(forever()).learn(5, pause_at=[3], on_pause=raise_level)
    assert (agent.driver, agent.q[0, 0]) == ("compiled", 2)
    assert kind(forever()).learn(100, pause_at=range(100), on_pause=raise_level).q[0, 0] == 102
    assert kind(forever()).learn(10, raise_level).q[0, 0] == 112  # a callback runs before each update


def test_one_seed_fixes_a_rule_that_draws_in_a_comprehension():
    def noisy(q, step):
        q[step.state, step.action] += sum([np.random.normal() for _ in range(2)])  # noqa: NPY002

    def table():
        np.random.seed(0)  # noqa: NPY002
        with pytest.warns(UserWarning, match="global generator"):
            return make_agent(noisy)(forever(), seed=0).learn(5).q

    assert table() == table()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": lambda t: max(0.1, 1 - t / 5000)}, "epsilon: .*share of the run that is left"),
        ({"epsilon": lambda t: 1.0 if t < 1000 else 0.1}, "share of the run that is left"),
        ({"learning_rate": lambda n: 1 / n}, "learning_rate: .*share of the run that is left"),
        ({"alpha": 0.1}, "'alpha'. Here it is called 'learning_rate'"),
        ({"epsilon": {"kind": "Linear", "start": 1}}, "the key end is missing"),
        ({"gamma": "0.9"}, "gamma must be a number"),
    ],
)
def test_slips_in_settings_are_explained(settings, message):
    with pytest.raises(ValueError, match=message):
        QLearning(LAKE, **settings)


@pytest.mark.slow
def test_a_state_that_is_kept_or_changed_is_the_agents_own():
    class Keeping(Agent):
        def init(self):
            self.kept, self.total = [], np.zeros(1)

        def act(self, state, time):
            return 0

        def update(self, step):
            self.kept.append(step)

    class Halving(Keeping):
        def update(self, step):
            values = step.state.values
            values *= 0.5
            self.total += values.sum()

    with pytest.warns(UserWarning, match="Python driver"):
        keeping, halving = Keeping("CartPole-v1").learn(200), Halving(LAKE).learn(200)
    keeping.save(file := io.BytesIO())
    assert len({step.state.values.tobytes() for step in Keeping.load(file).kept}) == 200
    assert halving.total == 100


def test_arrays_that_init_shares_are_shared_after_loading_unless_they_have_parted():
    class Sharing(QLearning):
        def __init__(self, env, seed=None):
            super().__init__(env, seed=seed, gamma=0.5)

        def init(self):
            self.column, self.target = self.q[:, 0], self.q

    agent = Sharing(LAKE, seed=0)
    agent.q[:] = 1
    agent.save(file := io.BytesIO())
    loaded = Sharing.load(file)
    loaded.q += 1
    assert (loaded.column.sum(), loaded.target.sum(), loaded.gamma) == (32, 128, 0.5)
    agent.target = agent.q + 5
    agent.save(file := io.BytesIO())
    assert (Sharing.load(file).q.max(), Sharing.load(file).target.min()) == (1, 6)


def test_what_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="gamma is a setting"):
        type("Own", (QLearning,), {"gamma": 0.5})
    with pytest.raises(TypeError, match="needs the method update"):
        type("Own", (TabularAgent,), {"udpate": lambda self, step: None})(LAKE)
    with pytest.raises(AttributeError, match="exploration_rate"):
        QLearning(LAKE).exploration_rate = 0
    with pytest.raises(TypeError, match="is a schedule, not a number"):
        assert QLearning(LAKE).epsilon > 0.5
    with pytest.raises(ValueError, match="action 0 in state 3, where it is not available"):
        type("Own", (QLearning,), {"act": lambda self, state, time: 0})("LectureBoard-v0", compiled=False).learn(10)


@pytest.mark.slow
def test_a_scripts_own_config_reaches_a_worker_twice(tmp_path):
    script = """
from rl_agents import QLearning, compare
class Own(QLearning):
    class Config(QLearning.Config):
        bonus: float = 1.0
agent = {"name": Own, "sweep": {"bonus": [1, 2]}, "settings": {"compiled": False}}
assert len(compare("FrozenLake-v1", agent, seeds=2, total_timesteps=10, workers=1).final) == 4
"""
    subprocess.run([sys.executable, "-c", script], check=True)
