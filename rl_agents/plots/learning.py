"""An agent's Q and visits as it learns, beside the exact answer."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rl_agents.adapters import objective_for, read_q
from rl_agents.adapters.tables import read_agent_table, read_visits
from rl_agents.planning import optimum
from rl_agents.planning.operators import average
from rl_agents.plots.movie import Movie, MovieFigure, check_fps, check_frames
from rl_agents.plots.painters import Painters
from rl_agents.plots.sources import StateTables
from rl_envs.utils.arguments import check_count

MAX_VALUES = 50_000_000


class LearningFrame(NamedTuple):
    steps: int
    estimate: np.ndarray  # Q or, if the agent has none, V
    arrows: np.ndarray | None
    visits: np.ndarray | None


def animate_learning(
    agent: Any,
    total_timesteps: int,
    *,
    env: Any = None,
    frames: int = 26,
    fps: float = 4,
    reset_num_timesteps: bool = True,
    numbers: bool | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    names: Sequence[str] | None = None,
    panel: Any = None,
) -> Movie:
    """Train an agent, and show its Q beside Q*, with its visits. It learns just what `learn` alone would teach it.

    An agent with no Q shows its V. One that evaluates a policy is shown beside that policy's exact V.

    Args:
        agent: One of ours or of SB3's. It is trained in place.
        total_timesteps: How many steps to learn for.
        env: The env whose model is drawn; by default the agent's own.
        frames: How many pictures to take, evenly from the first step to the last.
        fps: Frames per second.
        reset_num_timesteps: False goes on with the counts and the schedules where they were.
        numbers: Whether cells show their numbers. By default they do, up to 12 cells a side.
        vmin, vmax: The ends of the colour scale; by default they cover all that is drawn.
        names: What to call the coordinates of a map.
        panel: Draw only the states whose third coordinate has this value.
    """
    if isinstance(agent, type) or not (hasattr(agent, "learn") and hasattr(agent, "num_timesteps")):
        raise ValueError(f"animate_learning takes an agent that can learn, such as QLearning(env), not {agent!r}")
    total, frames, fps = check_count("total_timesteps", total_timesteps), check_frames(frames), check_fps(fps)
    tables = StateTables(env, agent)
    painters, mdp = Painters(tables.mdp, numbers, names, panel), tables.mdp
    if frames * mdp.action_mask.size > MAX_VALUES:
        raise ValueError(f"{frames} frames of this env would hold over {MAX_VALUES:,} numbers; ask for fewer")
    # On a map there is room for one number in a cell, so it shows V.
    has_q = not getattr(agent, "evaluates_policy", False) and read_q(tables.adapted(agent), mdp) is not None
    shows_q = has_q and not painters.is_map
    exact, title, arrows = _exact(agent, tables, shows_q)
    painters.scale([exact], vmin, vmax)  # refuse bad ends before the training, not after

    def capture(steps: int) -> LearningFrame:
        visits = read_visits(tables.adapted(agent), mdp)
        if shows_q:
            return LearningFrame(steps, tables.q(agent), None, visits)
        v, _, weights = tables.values(agent)
        return LearningFrame(steps, v, weights, visits if visits is None or visits.ndim == 1 else visits.sum(axis=1))

    first = 0 if reset_num_timesteps else agent.num_timesteps
    taken, pauses = [capture(first)], {first + total * at // (frames - 1) for at in range(frames - 1)} - {first}
    _learn(agent, total, reset_num_timesteps, sorted(pauses), lambda: taken.append(capture(agent.num_timesteps)))
    taken.append(capture(agent.num_timesteps))

    has_visits, symbol = taken[0].visits is not None, "Q" if shows_q else "V"
    width, height = painters.size(per_action=shows_q)
    is_stacked, count = width > 1.6 * height, 2 + has_visits
    figure = MovieFigure(width, 0.8 * count * height) if is_stacked else MovieFigure(count * (width - 0.4), height)
    axes = figure.subplots(*((count, 1) if is_stacked else (1, count)))
    colours = painters.scale([exact, *(each.estimate for each in taken)], vmin, vmax)
    painters.table(axes[1], colours, symbol, exact, arrows)(exact, arrows)
    show_estimate = painters.table(axes[0], colours, symbol, exact, taken[0].arrows, has_bar=is_stacked)
    figure.static_axes.append(axes[1])
    axes[0].set_title(f"the agent's {symbol}")
    axes[1].set_title(f"exact: {title}")
    if has_visits:
        counts: list[Any] = [each.visits for each in taken]
        show_visits = painters.table(axes[2], painters.scale(counts, log=True), "visits", counts[0])
        axes[2].set_title("visits")

    def show(at: int) -> None:
        show_estimate(taken[at].estimate, taken[at].arrows)
        if has_visits:
            show_visits(counts[at], None)

    # Under the average criterion an agent's values are right only up to a constant.
    is_comparable = objective_for(agent).criterion != "average"
    learnable = np.where(mdp.reachable, exact.T, np.nan).T
    captions = [
        f"{type(agent).__name__} after {each.steps:,} steps"
        + painters.error_text(each.estimate, learnable) * is_comparable
        for each in taken
    ]
    return Movie(figure, show, captions, fps)


def _exact(agent: Any, tables: StateTables, shows_q: bool) -> tuple[np.ndarray, str, np.ndarray | None]:
    """(what the agent should learn, its name, its arrows)"""
    objective = objective_for(agent)
    if getattr(agent, "evaluates_policy", False):
        policy = np.nan_to_num(read_agent_table(tables.adapted(agent), agent.policy, tables.mdp))
        return average(policy, agent.true_q(tables.mdp)), f"its policy's V at {objective}", policy
    best = optimum(tables.mdp, objective)
    if shows_q:
        return best.q, f"Q* at {objective}", None
    return best.shown, f"{best.symbol} at {objective}", best.shown_actions


def _learn(agent: Any, total: int, reset: bool, pauses: list[int], record: Callable[[], None]) -> None:
    """Call `record` at each of the `pauses`, within one call of `learn`, since several would restart schedules."""
    if "pause_at" in inspect.signature(agent.learn).parameters:
        agent.learn(total, reset_num_timesteps=reset, pause_at=pauses, on_pause=lambda _: record())
        return

    def on_step(*_: Any) -> bool:
        if pauses and agent.num_timesteps >= pauses[0]:
            pauses[:] = [step for step in pauses if step > agent.num_timesteps]
            record()
        return True

    agent.learn(total, on_step, reset_num_timesteps=reset)
