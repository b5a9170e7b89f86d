"""`results.csv`, the curves and `report.html`."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

from rl_agents import plots
from rl_agents.evaluation.diagnosis import diagnose_tables
from rl_agents.experiments import tables
from rl_agents.experiments.scores import CUMULATIVE, TRAINING, Scores
from rl_agents.experiments.verdicts import verdicts
from rl_agents.planning import PlanningError, optimum
from rl_agents.plots.grid import figure_size
from rl_agents.plots.spread import MAX_PICTURED_AGENTS
from rl_envs import MDP
from rl_envs.utils.files import atomic_write

DPI = 110
# Each format, with the metadata to leave out so that the same results give the same bytes.
FORMATS = {"png": ["Software"], "pdf": ["Creator", "CreationDate"], "svg": ["Creator", "Date"]}
PANEL = (5.2, 3.8)
MAX_PANELS = 60
_templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
_templates.filters["number"] = tables.number


def write_outputs(results: Scores, statistic: str = "mean") -> None:
    def write(name: str, content: bytes) -> None:
        with atomic_write(results.store.path / name) as file:
            file.write(content)

    labels = {name: results.frame[name].map(_spreadsheet_text) for name in ("env", "agent")}
    write("results.csv", results.frame.assign(**labels).to_csv(index=False).encode())
    curves = _curves(results, results.envs[:MAX_PANELS], statistic)
    for kind in FORMATS:
        write(f"curves.{kind}", _rendered(curves, kind))
        curves.set_layout_engine("none")  # it has been laid out
    write("report.html", _report(results, statistic).encode())


def notebook_html(results: Scores) -> str:
    template = _templates.get_template("tables.html.jinja")
    return template.render(sections=tables.sections(results), notes=tables.notes(results), verdicts=verdicts(results))


def _spreadsheet_text(label: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{label}" if label.lstrip().startswith(("=", "+", "-", "@")) else label


def _curves(results: Scores, envs: list[str], statistic: str, others: Sequence[str] = ()) -> Figure:
    envs = [env for env in envs if (results.frame["env"] == env).any()]
    panels = [(env, metric) for env in envs for metric in [None, *others]]
    columns = min(max(len(panels), 1), 3)
    rows, longest = math.ceil(len(panels) / columns), max(map(len, results.agents))
    legend_columns = max(min(columns * 52 // (min(longest, 48) + 9), len(results.agents) + 1), 1)
    legend_height = (
        0.2 * math.ceil(longest / 48) * math.ceil((min(len(results.agents), MAX_PICTURED_AGENTS) + 1) / legend_columns)
    )
    figure = Figure((PANEL[0] * columns, PANEL[1] * rows + legend_height + 0.3), layout="constrained")
    lines: dict[Any, Any] = {}
    for at, (env, metric) in enumerate(panels, 1):
        ax = plots.plot_learning_curves(
            results, env, figure.add_subplot(rows, columns, at), metric=metric, statistic=statistic, legend=False
        )
        lines |= {line.get_label(): line for line in ax.lines if not str(line.get_label()).startswith("_child")}
    if lines:
        shown = list(lines.values())[: MAX_PICTURED_AGENTS + 1]
        has_runs = any(str(line.get_label()).startswith("_child") for ax in figure.axes for line in ax.lines)
        has_band = any(ax.collections for ax in figure.axes)
        spreads = ["band: its 95% interval"] * has_band + ["thin lines: the runs"] * has_runs
        title = "; ".join([f"{statistic} over seeds", *spreads])
        figure.legend(
            handles=shown,
            loc="outside lower center",
            ncols=legend_columns,
            fontsize=9,
            title=title,
            title_fontsize=9,
            frameon=False,
        )
    return figure


def _report(results: Scores, statistic: str) -> str:
    found = tables.sections(results, statistic)
    envs = []
    for section in found:
        if section.env is not None:
            entry = results.manifest["envs"][section.env]
            curves = _data_url(_curves(results, [section.env], statistic, _learning_metrics(results, section.env)))
            spread = Figure(
                (1.4 * PANEL[0], 1.1 + 0.4 * min(len(results.agents), MAX_PICTURED_AGENTS)), layout="constrained"
            )
            plots.plot_spread(results, section.env, spread.add_subplot())
            cards = _cards(results, section.env, results.store.model(entry["model"])) if entry["model"] else []
            envs.append({"section": section, "curves": curves, "spread": _data_url(spread), "cards": cards, **entry})
    return _templates.get_template("report.html.jinja").render(
        envs=envs,
        verdicts=verdicts(results),
        overall=[section for section in found if section.env is None],
        notes=tables.notes(results, statistic),
        manifest=results.manifest,
        versions=results.versions,
    )


def _learning_metrics(results: Scores, env: str) -> list[str]:
    rows = results.frame[results.frame["env"] == env]
    return [metric for metric in (TRAINING, CUMULATIVE) if metric in rows and rows[metric].notna().any()]


def _cards(results: Scores, env: str, mdp: MDP) -> list[dict[str, Any]]:
    """The optimal policy, then each agent's median run with its diagnosis."""
    best = optimum(mdp, results.objective)
    draw = partial(plots.plot_values, best) if mdp.grid else partial(plots.plot_policy, best, mdp)
    cards: list[dict[str, Any]] = [
        {
            "title": "Optimal policy",
            "note": f"All optimal actions{' at time 0' * bool(best.horizon)}.",
            "picture": _picture(mdp, draw),
        }
    ]
    exact = results.final[(results.final["env"] == env) & (results.final["scoring"] == "exact")]
    for agent, runs in list(exact.groupby("agent", sort=False))[:MAX_PICTURED_AGENTS]:
        median = runs.sort_values("regret", kind="stable").iloc[len(runs) // 2]
        stored = results.tables(env, agent, int(median["seed"]))
        if "policy" not in stored:  # it was scored on another model, with the masked actions
            continue
        card = {
            "title": agent,
            "note": f"The median run, seed {median['seed']}: regret {tables.number(median['regret'])}.",
        }
        draw = partial(plots.plot_policy, stored["policy"], mdp)
        try:
            card["diagnosis"] = diagnosis = diagnose_tables(mdp, best.objective, stored["policy"], stored.get("q"))
            draw = partial(plots.plot_regret_map, diagnosis) if mdp.grid else draw
        except PlanningError as error:
            card["note"] += f" No diagnosis: {error}."
        cards.append({**card, "picture": _picture(mdp, draw)})
    return cards


def _picture(mdp: MDP, draw: Callable[..., Any]) -> str:
    figure = Figure(figure_size(mdp.grid), layout="compressed")
    draw(ax=figure.add_subplot())
    return _data_url(figure)


def _rendered(figure: Figure, kind: str = "png") -> bytes:
    buffer = io.BytesIO()
    style: Any = {"pdf.fonttype": 42, "svg.hashsalt": ""}  # journals refuse Type 3 fonts
    with warnings.catch_warnings(), rc_context(style):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables show such a label in full
        figure.savefig(buffer, format=kind, dpi=DPI, metadata=dict.fromkeys(FORMATS[kind]))
    return buffer.getvalue()


def _data_url(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(_rendered(figure)).decode()
