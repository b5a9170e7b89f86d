"""Files of each format version, as the release that introduced it wrote them. Never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rl_agents
from rl_envs import MDP, get_mdp
from rl_envs.model.archive import FORMAT_VERSION, read_archive

HERE = Path(__file__).parent
VERSIONS = [HERE / str(version) for version in range(1, FORMAT_VERSION + 1)]
MAZE = "LectureMaze-v0"


@pytest.mark.parametrize("folder", VERSIONS)
def test_the_model(folder):
    mdp = MDP.load(folder / "model.zip")
    assert (mdp.digest, mdp.grid.walls) == (get_mdp(MAZE).digest, get_mdp(MAZE).grid.walls)


@pytest.mark.parametrize(
    "path", [path for folder in VERSIONS for path in sorted(folder.glob("agents/*.zip"))], ids=lambda path: path.stem
)
def test_an_agent_opens_whole_and_goes_on(path):
    header, arrays = read_archive(path, "agent")
    agent = getattr(rl_agents, path.stem).load(path, env=MAZE)
    assert agent.gamma == 0.9
    tables = {f"setting.{name}": table for name, table in agent._settings().items() if isinstance(table, np.ndarray)}
    np.testing.assert_equal(agent._arrays() | tables, arrays)
    assert agent.num_timesteps == header["progress"]["num_timesteps"]
    assert agent.learn(10, reset_num_timesteps=False).predict(8)[0] in range(4)


@pytest.mark.parametrize("folder", VERSIONS)
def test_the_results(folder, tmp_path):
    results = rl_agents.load_results(shutil.copytree(folder / "results", tmp_path / "results"))
    results.write_outputs()
    assert (tmp_path / "results" / "results.csv").read_text() == (folder / "results" / "results.csv").read_text()
    agent = rl_agents.QLearning.load(results.agent_file(MAZE, "q-learning", 0))
    assert rl_agents.evaluate(agent, MAZE).value == results.final["value"].item() == pytest.approx(0.5033947226)


def test_a_model_with_observations():
    mdp = MDP.load(HERE / "2" / "blackjack.zip")
    assert (mdp.digest, list(mdp.observations)) == (
        get_mdp("Blackjack-v1").digest,
        list(get_mdp("Blackjack-v1").observations),
    )


@pytest.mark.parametrize("folder", VERSIONS)
def test_stored_results_get_intervals_that_cover(folder):
    summary = rl_agents.load_results(folder / "results").summary()
    assert 0 < summary["value_low"].item() <= 0.025 * 0.5033947226  # Markov's bound is the best for one run
    assert summary["value_high"].item() == pytest.approx(0.5033947226)
