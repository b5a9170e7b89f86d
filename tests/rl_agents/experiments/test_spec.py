import pytest

from rl_agents import compare_file, preset
from rl_agents.experiments.registry import AGENTS
from tests.helpers import quick_compare

FILE = """
seeds = [3]
total_timesteps = 1e2
checkpoints = 1

[[envs]]
id = "GridWorld-v0"
options = { map_file = "map.txt" }
total_timesteps = 200

[[agents]]
name = "q-learning"
sweep = { learning_rate = [0.1, 0.5], epsilon = [{ kind = "Halving", start = 1, every = 50 }] }
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "map.txt").write_text("S.G")
    return tmp_path / "experiment.toml"


@pytest.mark.slow
def test_a_file_saved_on_windows(path):
    path.write_bytes(("\ufeff" + FILE.replace("\n", "\r\n")).encode())
    final = compare_file(path, workers=1).final
    assert [agent.split()[1] for agent in final["agent"]] == ["learning_rate=0.1", "learning_rate=0.5"]
    assert final[["seed", "timesteps", "value"]].values.tolist() == [[3, 200, 0.99]] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds =", "seed =", "unknown key 'seed'. Did you mean 'seeds'"),
        ("[3]", "[3, 3]", "seeds must not hold the same seed twice"),
        ("[3]", "1e9", "seeds: the number of seeds must be"),
        ("checkpoints = 1", "gamma = 2", "gamma must be"),
        ("GridWorld", "GridWord", r"envs\[0\]: unknown env .* Did you mean 'GridWorld-v0'"),
        ("map_file", "mapfile", r"envs\[0\]: .*mapfile"),
        ("map.txt", "none.txt", r"envs\[0\]: .*none.txt"),
        ("q-learning", "qlearning", r"agents\[0\]: unknown agent"),
        ("learning_rate", "learnig_rate", r"agents\[0\].*Did you mean 'learning_rate'"),
        ("0.5]", "5]", r"agents\[0\].*learning_rate must be"),
        ("[0.1, 0.5]", "0.1", r"agents\[0\]: sweep.learning_rate must be a list"),
        ("learning_rate", "gamma", "gamma is set by the experiment"),
        ("every", "each", "epsilon.each: there is no such key"),
        ("sweep =", "gamma = 0.9\nsweep =", "gamma belongs at the top"),
        ('"q-learning"', '"dqn"', "unknown DQN setting 'epsilon'"),
        ('"q-learning"', "q-learning", "line 12"),
        ("seeds = ", "seeds =\xa0", r"line 2.*xa0"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(path, old, new, message):
    path.write_text(FILE.replace(old, new))
    with pytest.raises(ValueError, match=f"experiment.toml: .*{message}"):
        compare_file(path, out=path.parent / "out")
    assert not (path.parent / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["LectureMaze-v0", "FrozenLake-v1", "CartPole-v1", "Taxi-v4"])
def test_every_preset_builds_its_agent(env_id):
    names = [name for name in AGENTS if preset(name, env_id)]
    assert {"dqn", "ppo"} <= set(names)
    is_ours = {name: AGENTS[name].startswith("rl_agents") for name in names}
    agents = [{"name": name, "settings": {"compiled": False} if is_ours[name] else {}} for name in names]
    assert len(quick_compare(env_id, agents, seeds=1, total_timesteps=8, checkpoints=1, episodes=2).final) == len(names)
