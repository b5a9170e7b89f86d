"""The summary as cells of text, which the terminal and the report both show."""

import io
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rl_agents.evaluation.intervals import MIN_SAMPLES
from rl_envs.rendering.text import printable

if TYPE_CHECKING:
    from rl_agents.experiments.results import Results

OBJECTIVES = (
    "value: discounted return from the start, with no time limit. regret: optimal value minus value. "
    "episode return: undiscounted, within the time limit."
)
TWO_LINES = ("episode return", "train (s)", "score (s)")  # so that a table fits in 80 columns


class Section(NamedTuple):
    title: str
    subtitle: str
    header: list[str]
    rows: list[list[str]]
    env: str | None = None


def sections(results: "Results", statistic: str = "mean") -> list[Section]:
    """A table for each env, and one over all of them where that is possible."""
    if results.final.empty:
        return []
    found = [
        _env_section(results, env, rows, statistic)
        for env, rows in results.summary(statistic).groupby("env", sort=False)
    ]
    if len(results.envs) > 1 and not results.missing and results.frame["normalised"].notna().all():
        baseline, scores, rows = results.agents[0], results.to_rliable(), []
        for agent, centre, low, high in results.overall(statistic).itertuples(index=False):
            chance = "" if agent == baseline else f"{results.probability_of_improvement(agent, baseline):.2f}"
            rows.append([agent, _with_spread(centre, low, high, scores[agent].mean(axis=1)), chance])
        subtitle = "value normalised: 0 is the uniform policy, 1 the optimal one"
        found.append(Section("All envs", subtitle, ["agent", "normalised", f"P(better than {baseline})"], rows))
    return found


def notes(results: "Results", statistic: str = "mean") -> list[str]:
    count = len(results.manifest["seeds"])
    spread = (
        "[95% t interval; too narrow if bad runs are rare]"
        if count >= MIN_SAMPLES
        else f"(each run; an interval needs {MIN_SAMPLES} seeds)"
    )
    policy = "greedy" if results.manifest["deterministic"] else "stochastic"
    lines = [
        f"Final {policy} policies, {statistic} over {count} seed{'s' * (count > 1)} {spread}. "
        "Steps and seconds are medians. to 5%: steps until regret is first within 5% of the optimal value.",
        OBJECTIVES,
    ]
    lines += [printable(f"{agent} could not be saved: {error}") for agent, error in results.save_errors.items()]
    if len(results.envs) > 1 and results.frame["normalised"].isna().any():
        lines.append("There is no score over all envs, since some have no normalised value.")
    for agent in results.final["agent"][results.final["timesteps"] == 0].unique():
        lines.append(printable(f"{agent} took no steps in the env that it was given, so the budget does not bind it."))
    if results.missing:
        lines.append(f"{len(results.missing)} runs have not finished, and are left out.")
    if "unfinished" in results.final and results.final["unfinished"].any():
        lines.append("Some sampled episodes never ended; their returns are cut short. See the column `unfinished`.")
    return lines


def show(results: "Results", console: Console, statistic: str = "mean") -> None:
    """Every cell is a `Text`, so that rich reads no markup in a label."""
    for section in sections(results, statistic):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for at, name in enumerate(section.header):
            table.add_column(
                Text(printable(name).replace(" ", "\n", name in TWO_LINES)),
                justify="right" if at else "left",
                overflow="fold",
            )
        for row in section.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(printable(section.title), "bold"), Text(section.subtitle), table, "", sep="\n")
    for line in notes(results, statistic):
        console.print(Text(line, "dim"))


def as_text(results: "Results") -> str:
    buffer = io.StringIO()
    show(results, Console(file=buffer, width=110, force_jupyter=False, color_system=None))
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def number(figure: float) -> str:
    if np.isnan(figure):
        return "-"
    return f"{figure:,.0f}" if abs(figure) >= 1_000 else f"{figure:.4g}"


def _env_section(results: "Results", env: str, summary: Any, statistic: str) -> Section:
    entry = results.manifest["envs"][env]
    is_exact = entry["model"] is not None
    header = ["agent", "value", "regret", "episode return", "to 5%", "steps", "train (s)", "score (s)"]
    rows = []
    for row in summary.to_dict("records"):
        runs = results.final[(results.final["env"] == env) & (results.final["agent"] == row["agent"])]
        cells = {metric: number(row[metric]) for metric in ("value", "regret", "episode_return")}
        main = "regret" if row["scoring"] == "exact" else "episode_return"
        cells[main] = _with_spread(row[main], row[f"{main}_low"], row[f"{main}_high"], runs[main])
        marks = [" (sampled)"] * (is_exact and row["scoring"] == "sampled")
        marks += [f" ({len(runs)} seeds)"] * (len(runs) < len(results.manifest["seeds"]))
        reach = "never" if row["steps_to_optimum"] == np.inf else number(row["steps_to_optimum"])
        seconds = (number(float(f"{row[name]:.2g}")) for name in ("train_seconds", "scoring_seconds"))
        rows.append([row["agent"] + "".join(marks), *cells.values(), reach, number(row["timesteps"]), *seconds])
    gamma = f"gamma {results.manifest['gamma']:g}"
    if is_exact:
        rows.append(
            ["(optimal)", number(entry["optimal_value"]), "0", number(entry["optimal_episode_return"]), *[""] * 4]
        )
        return Section(env, f"exact scores, {gamma}", header, rows, env)
    kept = [at for at, name in enumerate(header) if name not in ("regret", "to 5%")]
    subtitle = f"sampled scores, {gamma}: this env has no exact finite model"
    return Section(env, subtitle, [header[at] for at in kept], [[row[at] for at in kept] for row in rows], env)


def _with_spread(centre: float, low: float, high: float, runs: Any) -> str:
    def short(figure: float) -> str:
        return number(float(f"{figure:.3g}"))

    if np.isnan(centre):
        return "-"
    if len(runs) >= MIN_SAMPLES and not high - low > 1e-9 * abs(centre):  # an interval of no width would claim too much
        least, most = short(np.min(runs)), short(np.max(runs))
        return f"{short(centre)} ({'all runs' if least == most else f'runs {least} to {most}'})"
    if not np.isnan(low):
        return f"{short(centre)} [{short(low)}, {short(high)}]"
    return f"{short(centre)} ({', '.join(map(short, runs))})" if 1 < len(runs) < MIN_SAMPLES else number(centre)
