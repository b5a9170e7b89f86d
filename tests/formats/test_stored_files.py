"""Files of each format version, as the release that introduced it wrote them. Never write them again."""

import shutil
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest

import rl_agents
from rl_agents.training.storage import format_2
from rl_agents.training.storage.agent_file import contents
from rl_envs import MDP, get_mdp
from rl_envs.utils.archive import read_archive
from tests.formats.cases import CASES, MORE_STEPS, ON_THE_MAZE, behaviour, corridor

HERE = Path(__file__).parent
VERSIONS = [HERE / "1", HERE / "2"]
MAZE = "LectureMaze-v0"
# Caches and scratch space, a table of zeros that linear TD never used, and a model that is now in another form. That
# nothing is lost with them shows in the agents going on as they did.
NOT_HELD_AS_IT_WAS = [
    *(f"Fast*:*.{name}" for name in ("activations", "done", "slopes", "gradients")),
    *(f"Fast*:{name}" for name in ("drawn", "minibatch", "chances", "log_chances", "pulls", "repeats")),
    *(f"{name}:q" for name in ("LinearTD", "GradientTD", "LSTD")),
    *(f"MCTS:{name}" for name in ("thresholds", "targets")),
]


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
    held_header, held = contents(agent)
    ring, totals = arrays.pop("episodes.recent", []), arrays.pop("episodes.totals", [agent.num_episodes])  # format 1
    for name, array in arrays.items():
        is_held = any(each.shape == array.shape and each.tolist() == array.tolist() for each in held.values())
        assert is_held or any(fnmatch(f"{path.stem}:{name}", pattern) for pattern in NOT_HELD_AS_IT_WAS), name
    assert agent.num_episodes == totals[0]
    for (gained, length), episode in zip(ring, agent.ep_info_buffer, strict=False):
        assert episode == {"r": gained, "l": length}
    unused = ["initial_q"] if f"{path.stem}:q" in NOT_HELD_AS_IT_WAS else []
    settings = {name: value for name, value in header["settings"].items() if value is not None and name not in unused}
    assert settings.items() <= held_header["settings"].items()
    assert agent.num_timesteps == header["progress"]["num_timesteps"]
    np.testing.assert_equal(held_header["progress"]["history"], header["progress"].get("history", []))
    assert agent.learn(10, reset_num_timesteps=False).predict(8)[0] in range(4)


@pytest.mark.parametrize("path", sorted(HERE.glob("1/agents/*.zip")), ids=lambda path: path.stem)
def test_an_agent_of_format_1_goes_on_as_it_did_in_that_release(path):
    agent = getattr(rl_agents, path.stem).load(path, env=MAZE).learn(500, reset_num_timesteps=False)
    with np.load(HERE / "1_after_500_more_steps.npz") as expected:
        np.testing.assert_allclose(agent.action_probabilities(np.arange(10)), expected[f"{path.stem}.policy"])
        if hasattr(agent, "action_values"):
            np.testing.assert_allclose(agent.action_values(np.arange(10)), expected[f"{path.stem}.q"])


@pytest.mark.slow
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


def test_a_batch_of_runs(tmp_path):
    results = rl_agents.load_results(shutil.copytree(HERE / "2" / "batch", tmp_path / "results"))
    assert results.frame.to_csv(index=False) == (HERE / "2" / "batch" / "results.csv").read_text()
    agent = rl_agents.QLearning.load(results.agent_file(MAZE, "q-learning", 2))
    assert (agent.seed, rl_agents.evaluate(agent, MAZE).value) == (2, results.final["value"][2])


STORED = [
    pytest.param(path, (CASES | ON_THE_MAZE)[path.stem], id=path.stem) for path in sorted(HERE.glob("2/*agents/*.zip"))
]


@pytest.mark.slow
@pytest.mark.parametrize(("path", "case"), STORED)
def test_an_agent_of_format_2_acts_and_goes_on_as_it_did_in_that_release(path, case):
    # Another kind of processor may round a network's float32 sums differently.
    tolerance = 1e-4 if hasattr(case.kind, "to_sb3") else 1e-12
    agent = case.kind.load(path, env=case.make_env(), **case.code)
    with np.load(f"{path.parent}.npz") as expected:
        for stage in ("loaded", "resumed"):
            found = {f"{path.stem}.{stage}.{name}": each for name, each in behaviour(agent, case).items()}
            for name in (each for each in expected if each.startswith(f"{path.stem}.{stage}.")):
                np.testing.assert_allclose(found[name], expected[name], tolerance, tolerance, err_msg=name)
            agent.learn(MORE_STEPS, reset_num_timesteps=False)


@pytest.mark.parametrize(("name", "env"), [("with_labels", lambda: "LectureBoard-v0"), ("of_a_simulator", corridor)])
def test_models_with_masks_and_labels(name, env):
    stored, found = MDP.load(HERE / "2" / f"model_{name}.zip"), get_mdp(env())
    assert (stored.digest, stored.action_labels) == (found.digest, found.action_labels)
    np.testing.assert_array_equal(list(stored.observations), list(found.observations))


@pytest.mark.parametrize(("name", "env"), [("with_masks", "LectureBoard-v0"), ("of_tuples", "Blackjack-v1")])
def test_data_sets(name, env):
    stored = rl_agents.Dataset.load(HERE / "2" / f"dataset_{name}.zip")
    collected = rl_agents.collect(rl_agents.RandomAgent(env), env, 50, seed=0)
    assert stored.to_frame().to_csv() == collected.to_frame().to_csv()


@pytest.mark.parametrize("name", ["sampled_results", "tuned_results", "horizon_results"])
def test_other_kinds_of_results(name, tmp_path):
    results = rl_agents.load_results(shutil.copytree(HERE / "2" / name, tmp_path / "results"))
    assert results.frame.to_csv(index=False) == (HERE / "2" / name / "results.csv").read_text()


def names_in(state):
    parts = {name: value["struct"] for name, value in state.items() if isinstance(value, dict) and "struct" in value}
    return {*state, *(f"{name}.{part}" for name, struct in parts.items() for part in names_in(struct))}


@pytest.mark.parametrize("path", sorted(HERE.glob("2/agents/*.zip")), ids=lambda path: path.stem)
def test_renaming_an_attribute_does_not_change_the_files(path):
    """If this fails after a renaming, add a line to rl_agents/training/storage/names.py."""
    kind, (header, arrays) = getattr(rl_agents, path.stem), read_archive(path, "agent")
    format_2.migrate(kind, header, arrays)
    assert names_in(contents(kind(MAZE, compiled=False).learn(0))[0]["state"]) >= names_in(header["state"])


def test_a_subclass_may_use_a_name_that_files_have_for_its_parents_state(tmp_path):
    class WithQ(rl_agents.Reinforce):
        def init(self):
            rl_agents.Reinforce.init(self)
            self.q = np.full(self.logits.shape, 7.0)

    WithQ(MAZE, initial_q=3).save(tmp_path / "agent")
    loaded = WithQ.load(tmp_path / "agent", initial_q=0)
    assert (loaded.logits.mean(), loaded.q.mean()) == (3, 7)
