"""What `compare` returns: an experiment's scores, and the ways to show them."""

import gymnasium as gym

from rl_agents.evaluation import Scorer
from rl_agents.experiments.scores import Scores, score_ranges
from rl_agents.experiments.store import Store
from rl_agents.experiments.tables import as_latex, as_text
from rl_envs.utils.files import PathLike


class Results(Scores):
    """What `compare` and `load_results` return.

    `frame` has a row for each env, agent, seed and checkpoint. `missing` lists unfinished or damaged runs.

    Args:
        store: The folder that holds the runs.
        manifest: The experiment's description: its envs, agents, seeds and settings.
        scratch: A temporary folder to keep alive, if the runs are in one.
    """

    def write_outputs(self, statistic: str = "mean") -> None:
        """Write `results.csv`, `report.html`, and the curves as PNG, PDF and SVG, into the results folder.

        Args:
            statistic: How the seeds' scores are summed up: "mean", "median", or "iqm", the mean of their middle half.
        """
        from rl_agents.experiments.outputs import write_outputs  # it loads Matplotlib

        with self.store.locked():
            write_outputs(self, statistic)

    def to_latex(self, statistic: str = "mean") -> str:
        """The printed tables as LaTeX, which needs the package booktabs.

        Args:
            statistic: How the seeds' scores are summed up: "mean", "median", or "iqm", the mean of their middle half.
        """
        return as_latex(self, statistic)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from rl_agents.experiments.outputs import notebook_html

        return notebook_html(self)


def load_results(path: PathLike) -> Results:
    """The finished runs in a folder that `compare` has written to. No code in the folder is run.

    Args:
        path: The folder that was given to `compare` as `out`.
    """
    store = Store(path)
    manifest = store.manifest()
    for entry in manifest["envs"].values() if manifest["version"] == 1 else ():  # format 1 kept no ranges
        entry |= {"ranges": {}, "reason": "it has no exact finite model" * (not entry["model"]), "wrappers": []}
        if entry["model"]:
            env = gym.make("rl_envs/Tabular-v0", mdp=store.model(entry["model"]), max_episode_steps=entry["time_limit"])
            entry["ranges"] = score_ranges(Scorer(env, manifest["gamma"]))
    return Results(store, manifest)
