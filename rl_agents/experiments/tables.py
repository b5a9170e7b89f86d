"""The summary as cells of text, which the terminal and the report both show."""

import io
import unicodedata
from typing import Any, NamedTuple

import numpy as np
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rl_agents.experiments.scores import CUMULATIVE, Scores
from rl_agents.experiments.verdicts import verdicts
from rl_envs.rendering.text import printable

TWO_LINES = (
    "episode return",
    "cumul. regret",
    "median regret",
    "median return",
    "worst regret",
    "worst return",
    "within 5%",
    "to 5%",
    "train (s)",
)  # so that a table fits in 80 columns
WIDE, DISPENSABLE = 110, ("train (s)", "median regret", "cumul. regret")  # a narrower terminal does without these
ONLY_EXACT = ("regret", "cumul. regret", "median regret", "worst regret", "within 5%", "to 5%")
LATEX_NAMES = "backslash", "asciitilde", "asciicircum", "less", "greater", "bar"
GREEK = [chr(code) for code in range(0x3B1, 0x3CA) if code not in (0x3BF, 0x3C2)]  # those that LaTeX has
LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {each: f"\\text{name}{{}}" for each, name in zip("\\~^<>|", LATEX_NAMES, strict=True)}
    | {each: f"$\\{unicodedata.name(each).split()[-1].lower().replace('lamda', 'lambda')}$" for each in GREEK}
    | {"\N{GREATER-THAN OR EQUAL TO}": r"$\ge$", "\N{LESS-THAN OR EQUAL TO}": r"$\le$"}
)
ENDINGS = {
    "cut short": "cut short: learn went beyond the budget and was stopped, so what it does at its end is missing.",
    "over budget": "over budget: the policy was unchanged at the budget, so learn was left to finish. See steps.",
}


class Section(NamedTuple):
    title: str
    subtitle: str
    header: list[str]
    rows: list[list[str]]
    env: str | None = None


def sections(results: Scores, statistic: str = "mean") -> list[Section]:
    """A table for each env, and one over all of them where that is possible."""
    if results.final.empty:
        return []
    found = [
        _env_section(results, env, rows, statistic)
        for env, rows in results.summary(statistic).groupby("env", sort=False)
    ]
    if len(results.envs) > 1 and not results.missing and results.final["regret"].notna().all():
        baseline, rows = results.agents[0], []
        # By the low end, so that three lucky seeds do not lead a hundred.
        ranked = results.overall(statistic).sort_values("near_optimal_low", ascending=False, kind="stable")
        for row in ranked.to_dict("records"):
            agent = row["agent"]
            p_better = "" if agent == baseline else f"{results.probability_of_improvement(agent, baseline):.2f}"
            low, high = np.floor(100 * row["near_optimal_low"]), np.ceil(100 * row["near_optimal_high"])
            near = f"{row['near_optimal']:.0%} [{low:.0f}%, {high:.0f}%]"
            marks = _marks(results.final[results.final["agent"] == agent])
            rows.append([agent + marks + _seed_mark(results, len(results.seeds(agent))), near, p_better])
        subtitle = "runs that end within 5% of the optimum, ranked by the interval's low end"
        found.append(Section("All envs", subtitle, ["agent", "share of runs", f"P(better than {baseline})"], rows))
    return found


def notes(results: Scores, statistic: str = "mean") -> list[str]:
    final, counts = results.final, {len(results.seeds(agent)) for agent in results.agents}
    seeds = "each agent's seeds" if len(counts) > 1 else f"{max(counts)} seed{'s' * (max(counts) > 1)}"
    policy = "greedy" if results.manifest["deterministic"] else "stochastic"
    measure = results.objective.measure
    lines = [
        f"Final {policy} policies, {statistic} over {seeds} [95% interval]. "
        "within 5%: the runs whose regret ends within 5% of the optimal value. to 5%: steps until it first is. "
        "Steps and seconds are medians.",
        f"{measure}: {results.objective.meaning}. regret: optimal {measure} minus {measure}. "
        "episode return: undiscounted, within the time limit."
        + " cumul. regret: what the actions lost while learning, within the time limit or, with none, at gamma."
        * (CUMULATIVE in final),
    ]
    if len(results.agents) > 1:
        lines.append("The intervals of differences are corrected, so that all hold together with 95% confidence.")
    entries = [(agent, entry) for env in results.manifest["envs"].values() for agent, entry in env["agents"].items()]
    if studies := [entry["tuning"] for _, entry in entries if "tuning" in entry]:
        left_out = ", ".join(dict.fromkeys(agent for agent, entry in entries if "tuning" not in entry))
        others = f" Left as given: {left_out}." if left_out else ""
        lines.append(f"The settings were tuned on other seeds. Trials for each: {len(studies[0]['trials'])}.{others}")
    if any(
        entry["model"] is None and np.isinf(_return_range(results, env)).all()
        for env, entry in results.manifest["envs"].items()
    ):
        lines.append("SE: the standard error of the mean. For an interval, give the env a return_range.")
    lines += twin_notes(results.manifest)
    lines += [f"{agent} is sampled on {env}, since {reason}." for (env, agent), reason in results.reasons.items()]
    lines += [f"{agent} could not be saved: {error}" for agent, error in results.save_errors.items()]
    lines += [ENDINGS[ending] for ending in ENDINGS if "ending" in final and (final["ending"] == ending).any()]
    if len(results.envs) > 1 and final["regret"].isna().any():
        lines.append("There is no ranking over all envs, since some scores are sampled.")
    for agent in final["agent"][final["timesteps"] == 0].unique():
        lines.append(f"{agent} took no steps in the env that it was given, so the budget does not bind it.")
    if results.missing:
        lines.append(f"{len(results.missing)} runs have not finished or are damaged, and are left out.")
    if "unfinished" in final and final["unfinished"].any():
        lines.append("Some sampled episodes never ended; their returns are cut short. See the column `unfinished`.")
    return list(map(printable, lines))


def twin_notes(manifest: dict[str, Any]) -> list[str]:
    lines = []
    for env, entry in manifest["envs"].items():
        if agents := [agent for agent, each in entry["agents"].items() if each.get("on_twin")]:
            noise = " The twin's reward noise has only two values, with the true mean and variance."
            lines.append(
                f"Training on the twin of {env}, which draws its steps from the model: {', '.join(agents)}."
                f"{noise * entry['has_reward_noise']} To step the env itself, set real_steps (--real-steps)."
            )
    return lines


def show(results: Scores, console: Console, statistic: str = "mean") -> None:
    """Every cell is a `Text`, so that rich reads no markup in a label."""
    for title, sentences in verdicts(results).items():
        console.print(Text(title, "bold"), Padding(Text("\n".join(sentences)), (0, 0, 1, 2), expand=False), sep="\n")
    for section in sections(results, statistic):
        shown = [at for at, name in enumerate(section.header) if console.width >= WIDE or name not in DISPENSABLE]
        header, *rows = ([row[at] for at in shown] for row in (section.header, *section.rows))
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for at, name in enumerate(header):
            table.add_column(
                Text(printable(name).replace(" ", "\n", name in TWO_LINES)),
                justify="right" if at else "left",
                overflow="fold",
            )
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(printable(section.title), "bold"), Text(printable(section.subtitle)), table, "", sep="\n")
    for line in notes(results, statistic):
        console.print(Text(line, "dim"))


def as_text(results: Scores) -> str:
    buffer = io.StringIO()
    show(results, Console(file=buffer, width=110, force_jupyter=False, color_system=None))
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def as_latex(results: Scores, statistic: str = "mean") -> str:
    tables, explanation = [], notes(results, statistic)[0]
    for section in sections(results, statistic):
        shown = [at for at, name in enumerate(section.header) if name not in DISPENSABLE]
        names = (_latex(section.header[at]).replace(" ", r"\\", section.header[at] in TWO_LINES) for at in shown)
        header = " & ".join(rf"\shortstack[r]{{{name}}}" for name in names) + r" \\"
        # The braces keep a cell that starts with [ from being read as an option of the line break before it.
        rows = [" & ".join(f"{{{_latex(row[at])}}}" for at in shown) + r" \\" for row in section.rows]
        caption = _latex(f"{section.title}: {section.subtitle}. {explanation}")
        lines = [r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(shown) - 1)}}}", r"\toprule", header, r"\midrule", *rows]
        tables.append("\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]))
    return "\n".join(tables)


def _latex(text: str) -> str:
    return printable(text).translate(LATEX)


def number(figure: float) -> str:
    if np.isnan(figure):
        return "-"
    return f"{figure:,.0f}" if abs(figure) >= 1_000 else f"{figure:.4g}"


def _env_section(results: Scores, env: str, summary: Any, statistic: str) -> Section:
    entry = results.manifest["envs"][env]
    objective, gamma, measure = results.objective, results.manifest["gamma"], results.objective.measure
    terms = (
        f"{objective}{f', trained at gamma {gamma:g}' * (gamma != objective.gamma)}, {entry['total_timesteps']:,} steps"
    )
    is_exact, rows = entry["model"] is not None, []
    for row in summary.to_dict("records"):
        runs = results.final[(results.final["env"] == env) & (results.final["agent"] == row["agent"])]
        marks = " (sampled)" * (is_exact and row["scoring"] == "sampled") + _marks(runs)
        marks += _seed_mark(results, len(runs))
        cells = {"agent": row["agent"] + marks, measure: number(row["value"]), "regret": _with_spread(row, "regret")}
        cells["median regret"] = number(_short(row["regret_median"]))
        cells["worst regret"] = number(_short(row["regret_worst"]))
        cells["within 5%"] = (
            "-" if np.isnan(row["near_optimal"]) else f"{row['near_optimal'] * len(runs):.0f}/{len(runs)}"
        )
        is_sampled = row["scoring"] == "sampled"
        cells["episode return"] = _with_spread(row, "episode_return") if is_sampled else number(row["episode_return"])
        cells["median return"] = number(row["episode_return_median"])
        cells["worst return"] = number(row["episode_return_worst"])
        if CUMULATIVE in row:
            cells["cumul. regret"] = number(_short(row[CUMULATIVE]))
        cells["to 5%"] = "never" if row["steps_to_optimum"] == np.inf else number(row["steps_to_optimum"])
        rows.append(
            cells | {"steps": number(row["timesteps"]), "train (s)": number(float(f"{row['train_seconds']:.2g}"))}
        )
    header = [name for name in rows[0] if name not in (("median return", "worst return") if is_exact else ONLY_EXACT)]
    if (summary["timesteps"] == entry["total_timesteps"]).all():
        header.remove("steps")
    subtitle = f"sampled scores, {terms}: {entry['reason']}"
    if is_exact:
        subtitle = "; ".join([f"exact scores, {terms}", *entry.get("notes", ())])
        best = {measure: number(entry["optimal_value"]), "episode return": number(entry["optimal_episode_return"])}
        rows.append({"agent": "(optimal)", "regret": "0", **best})
    return Section(env, subtitle, header, [[row.get(name, "") for name in header] for row in rows], env)


def _seed_mark(results: Scores, count: int) -> str:
    return f" ({count} seed{'s' * (count > 1)})" * (count < len(results.manifest["seeds"]))


def _marks(runs: Any) -> str:
    endings = runs["ending"].dropna().unique() if "ending" in runs else ()
    return "".join(f" ({ending})" for ending in endings)


def _return_range(results: Scores, env: str) -> Any:
    return results.frame.attrs["ranges"][env]["sampled"].get("episode_return", (-np.inf, np.inf))


def _with_spread(row: dict[str, Any], metric: str) -> str:
    centre, low, high, error = (row[metric + end] for end in ("", "_low", "_high", "_standard_error"))
    if np.isnan(low):
        return number(centre) if np.isnan(error) else f"{number(centre)} (SE {number(_short(error))})"
    # The ends are rounded outwards, so that the interval still covers, and to about a hundredth of its width.
    if 0 < high - low < np.inf:
        unit = 10.0 ** np.floor(np.log10(high - low) - 1.5)
        low, high = np.floor(round(low / unit, 9)) * unit + 0.0, np.ceil(round(high / unit, 9)) * unit + 0.0
    return f"{number(centre if metric != 'regret' else _short(centre))} [{low:.12g}, {high:.12g}]"


def _short(figure: float) -> float:
    return float(f"{figure:.3g}")
