"""At a release, add the stored files that its format version lacks: `python -m tests.formats.write`."""

from pathlib import Path

import numpy as np

from rl_agents import RandomAgent, collect
from rl_envs import get_mdp
from rl_envs.utils.archive import FORMAT_VERSION
from tests.formats.cases import CASES, MORE_STEPS, ON_THE_MAZE, behaviour, corridor
from tests.helpers import quick_compare

FOLDER = Path(__file__).parent / str(FORMAT_VERSION)


def write_agents(folder, cases):
    """With what each does when it is loaded, and again after it has gone on learning."""
    expected = {}
    for name, case in cases.items():
        if not (path := FOLDER / folder / f"{name}.zip").exists():
            settings = {"gamma": 0.9, "seed": 0} | case.settings | case.code
            case.kind(case.make_env(), **settings).learn(700).save(path)
        agent = case.kind.load(path, env=case.make_env(), **case.code)
        expected |= {f"{name}.loaded.{key}": each for key, each in behaviour(agent, case).items()}
        agent.learn(MORE_STEPS, reset_num_timesteps=False)
        expected |= {f"{name}.resumed.{key}": each for key, each in behaviour(agent, case).items()}
    np.savez_compressed(FOLDER / f"{folder}.npz", **expected)


def write_data(name, env):
    collect(RandomAgent(env), env, 50, seed=0).save(FOLDER / name)


def write_results(name, envs, agents, **options):
    for out in (None, FOLDER / name):  # a first run would record the paths of the modules that it imports
        quick_compare(envs, agents, out=out, seeds=1, total_timesteps=300, **options)
    for path in (FOLDER / name).iterdir():
        if path.name.startswith(("curves.", "report.", ".lock")):
            path.unlink()


WRITERS = {
    "agents.npz": lambda: write_agents("agents", ON_THE_MAZE),
    "special_agents.npz": lambda: write_agents("special_agents", CASES),
    "model_with_labels.zip": lambda: get_mdp("LectureBoard-v0").save(FOLDER / "model_with_labels.zip"),
    "model_of_a_simulator.zip": lambda: get_mdp(corridor()).save(FOLDER / "model_of_a_simulator.zip"),
    "dataset_with_masks.zip": lambda: write_data("dataset_with_masks.zip", "LectureBoard-v0"),
    "dataset_of_tuples.zip": lambda: write_data("dataset_of_tuples.zip", "Blackjack-v1"),
    "sampled_results": lambda: write_results("sampled_results", ["CartPole-v1"], ["random"]),
    "tuned_results": lambda: write_results("tuned_results", ["LectureMaze-v0"], ["sarsa"], tune=2),
    "horizon_results": lambda: write_results("horizon_results", ["RiverSwim-v0"], ["planner"], horizon=5),
}

if __name__ == "__main__":
    for name, write in WRITERS.items():
        if not (FOLDER / name).exists():
            write()
