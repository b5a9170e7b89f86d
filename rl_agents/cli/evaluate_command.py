"""The work of `exact-rl evaluate`."""

import math
import zipfile
from pathlib import Path
from typing import Any

from rl_agents.adapters import Greedy, objective_for
from rl_agents.cli.agent_files import load_agent
from rl_agents.cli.policy_files import read_table
from rl_agents.cli.policy_tables import TableReader
from rl_agents.cli.words import ActionWords, StateWords
from rl_agents.evaluation import Score, diagnose, evaluate
from rl_agents.experiments.errors import error_prefix
from rl_envs import MDP, tabulate
from rl_envs.rendering.text import printable

PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")


def is_agent_file(path: Path) -> bool:
    """Judged by the file's name, so that what passes for a table is never unpickled."""
    if path.suffix.lower() in PICKLES:
        raise ValueError(f"{path} is a pickle, which is not opened; save the table with numpy.save, or as JSON or CSV")
    if path.suffix.lower() != ".zip" and zipfile.is_zipfile(path):
        raise ValueError(f"{path} is no table of text; save it as CSV or .npy or, if it is an agent, name it .zip")
    return path.suffix.lower() == ".zip"


def saved_agent(path: Path, name: str | None, env: Any, exploring: dict[str, Any]) -> Any:
    """(The agent, the env to score it on)."""
    if isinstance(env, MDP) or any(exploring.values()):
        env = tabulate(env, **exploring)
    return load_agent(path, name, env), env


def saved_table(path: Path, env: Any, exploring: dict[str, Any], holds_q: bool, by_number: bool | None) -> Any:
    """(The policy, the env to score it on). That is a tabulated copy, so that a simulator is explored only once."""
    table, twin = read_table(path), tabulate(env, **exploring)
    mdp = twin.unwrapped.mdp  # type: ignore[attr-defined]
    with error_prefix(str(path)):
        array = TableReader(StateWords(mdp, by_number), ActionWords(mdp, by_number), holds_q).read(table)
    return Greedy(array) if holds_q else array, twin


def show_score(
    path: Path, name: str, agent: Any, env: Any, terms: dict[str, Any], deterministic: bool, with_diagnosis: bool
) -> None:
    objective = objective_for(agent, **terms)
    what = "Q-values, acting greedily" if isinstance(agent, Greedy) else "a policy table"
    if hasattr(agent, "predict"):
        what = f"{type(agent).__name__}, {'deterministic' if deterministic else 'stochastic'}"
    with error_prefix(str(path)):
        score = evaluate(agent, env, objective, deterministic=deterministic)
    print(printable(f"{path} ({what}) on {name} at {objective}"), end="\n\n")
    print(*map(printable, _lines(score) if score.exact else [score]), sep="\n")
    if with_diagnosis and not score.exact:
        raise ValueError("--diagnose needs an exact score, and this one is sampled")
    if with_diagnosis:
        print(f"\n{diagnose(agent, env, objective, deterministic=deterministic)}")


def _lines(score: Score) -> list[str]:
    measure, episode_return = score.objective.measure, score.figures()["episode_return"]
    limit = f"within the time limit of {score.time_limit:,} steps" if score.time_limit else "with no time limit"
    rows = [
        (measure, score.value, score.objective.meaning),
        (f"optimal {measure}", score.optimal_value, "the most that any policy gets"),
        ("regret", score.regret, f"the optimal {measure} minus this one"),
        ("episode return", episode_return, f"the expected plain sum of rewards, {limit}"),
    ]
    if score.replaced_actions:
        rows.append(("replaced actions", score.replaced_actions, "unavailable ones that it chooses in an episode"))
    return [
        *(f"{name:17}{'undefined' if math.isnan(each) else f'{each:.10g}':17} {about}" for name, each, about in rows),
        "",
        f"The {measure} and the regret are exact, with an error of at most {score.error_bound:.2g}",
        *(f"Note: {note}" for note in score.notes),
    ]
