"""The work of `exact-rl solve`."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rl_agents import planning
from rl_agents.cli.envs import is_csv
from rl_agents.planning.hardness_measures import hardness_of
from rl_envs.extraction import EnvModel
from rl_envs.rendering.text import printable

QUICK_OUTCOMES = 100_000  # such a model is solved before a progress display could be loaded
ANIMATED_METHODS = ("auto", "value_iteration", "policy_iteration")


def show_solution(
    env: str, model: EnvModel, objective: planning.Objective, with_hardness: bool, **options: Any
) -> None:
    mdp = model.mdp
    with _progress(
        sys.stderr.isatty() and (len(mdp.rewards) > QUICK_OUTCOMES or options["method"] != "auto")
    ) as on_sweep:
        best = planning.solve(mdp, objective, progress=on_sweep, **options)
    terms = f"{objective}, at time 0" if objective.horizon else f"{objective}, no time limit"
    terms += f", temperature {best.temperature:g}" * bool(best.temperature)
    what = "bias" if best.bias is not None else "soft values" if best.temperature else "values"
    what = f"optimal {what} and actions" if best.sweeps is None else f"values and greedy actions after {_rounds(best)}"
    print(f"{printable(env)}: {what} at {terms}\n\n{best.table()}")
    start = f", {printable(mdp.name_of(int(mdp.start.argmax())))}," if is_csv(env) and mdp.start.max() == 1 else ""
    error = f"error at most {best.error_bound:.2g}"
    if best.sweeps is not None:
        error = f"where the optimum is {planning.optimum(mdp, objective).value:.10g}"
    print(f"{objective.measure} from the start{start} {best.value:.10g}, {error}")
    if alike := mdp.look_alikes.sum():
        print(f"{alike:,} states look like another, so an agent that sees only the observation may not reach this")
    if with_hardness:
        print(f"\n{hardness_of(mdp, objective, model.time_limit)}")


def check_animation(path: Path, objective: planning.Objective, method: str, temperature: float | None) -> None:
    from rl_agents.plots.movie import check_suffix

    check_suffix(path)
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(
            f"--animate: {path} is a folder" if path.is_dir() else f"--animate: there is no folder {path.parent}"
        )
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"--animate: the folder {path.parent} cannot be written to")
    if method not in ANIMATED_METHODS:
        raise ValueError(f"--animate shows value_iteration or policy_iteration, not --method {method}")
    if temperature or not isinstance(objective, planning.Discounted | planning.Total):
        raise ValueError("--animate goes with --gamma, but not with --horizon, --temperature or average reward")


def write_animation(
    path: Path, model: EnvModel, objective: planning.Objective, method: str, sweeps: int | None
) -> None:
    from rl_agents.plots import animate_sweeps

    animate_sweeps(model.mdp, gamma=objective, sweeps=sweeps, method=method).save(path)
    print(printable(f"Wrote {path}"))


def _rounds(best: planning.Solution) -> str:
    unit = "step" if best.method == "policy_iteration" else "sweep"
    return f"{best.sweeps:,} {unit}{'s' * (best.sweeps != 1)} of {best.method.replace('_', ' ')}"


@contextlib.contextmanager
def _progress(is_shown: bool) -> Iterator[Callable[[int, float], None] | None]:
    if not is_shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("solving")
        yield lambda number, residual: progress.update(task, description=f"sweep {number:,}, residual {residual:.2g}")
