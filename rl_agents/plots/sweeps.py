"""Value iteration and policy iteration, step by step, beside the exact answer."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rl_agents import planning
from rl_agents.planning import Objective, Solution, Values, optimum, policy_values, solve
from rl_agents.planning.objectives import objective_of
from rl_agents.planning.operators import q_from_v
from rl_agents.planning.policies import policy_table
from rl_agents.planning.request import distance, largest
from rl_agents.plots.movie import MAX_FRAMES, Movie, MovieFigure, check_fps, check_frames
from rl_agents.plots.painters import Painters
from rl_agents.plots.sources import best_actions
from rl_envs import get_mdp
from rl_envs.utils.arguments import check_count, check_name

METHODS = tuple(method for method in planning.METHODS if method != "auto")
FRAMES = 40
INVISIBLE_ERROR = 1e-3  # an error below this share of the largest value changes no colour
MAX_SWEEPS, MAX_VALUES = 20_000, 30_000_000  # without `sweeps`, a movie ends at these limits even if not converged


class Frame(NamedTuple):
    caption: str
    v: np.ndarray
    actions: Callable[[], np.ndarray]  # (S, A) weights; worked out only for the frames that are shown


def animate_sweeps(
    env: Any,
    gamma: float | Objective | None = None,
    *,
    sweeps: int | None = None,
    method: str | None = None,
    initial: Any = None,
    initial_policy: Any = None,
    frames: int | None = None,
    fps: float | None = None,
    numbers: bool | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    names: Sequence[str] | None = None,
    panel: Any = None,
) -> Movie:
    """The values and the policy after each sweep, beside the optimum.

    Args:
        env: An env, its id or an `MDP`; or what `solve(..., keep_iterates=True)` returned, to show that very run. Any
            other solution is solved again, with its objective, method and sweeps.
        gamma: The discount or the objective, as for `solve`.
        sweeps: How many to show, each in its own frame. By default, until the picture stops changing.
        method: "value_iteration", which is the default, "policy_iteration", or another of `solve`'s.
        initial, initial_policy: Where to start, as for `solve`.
        frames: Show at most this many, leaving out more and more of the later sweeps. Without `sweeps`, 40.
        fps: Frames per second; by default 4, or 1 for policy iteration.
        numbers: Whether cells show their numbers. By default they do, up to 12 cells a side.
        vmin, vmax: The ends of the colour scale; by default they cover all that is drawn.
        names: What to call the coordinates of a map.
        panel: Draw only the states whose third coordinate has this value.
    """
    frames, fps = None if frames is None else check_frames(frames), None if fps is None else check_fps(fps)
    settings = {"sweeps": sweeps, "method": method, "initial": initial, "initial_policy": initial_policy}
    if isinstance(env, Values) and (not isinstance(env, Solution) or (env.temperature and env.iterates is None)):
        raise ValueError("animate_sweeps takes an env, or what solve(..., keep_iterates=True) returned")
    if isinstance(env, Solution) and env.iterates is not None:
        if given := [name for name, value in (settings | {"gamma": gamma}).items() if value is not None]:
            raise ValueError(f"this solution holds its own sweeps; leave out {given[0]}, or pass the env")
        run, best = env, env if env.sweeps is None else optimum(env.mdp, env.objective)
    else:
        if isinstance(env, Solution):
            settings["method"] = method or (env.method if env.method in METHODS else None)
            settings["sweeps"] = env.sweeps if sweeps is None else sweeps
            env, gamma = env.mdp, env.objective if gamma is None else gamma
        run, best = _solved(env, objective_of(gamma), frames, **settings)
    every = _policy_frames(run) if run.policies else _sweep_frames(run)
    if run.sweeps is None or (settings["sweeps"] is None and run is not env):
        frames = frames or FRAMES
    shown = [every[at] for at in _spaced(len(every), frames or MAX_FRAMES)]
    painters = Painters(run.mdp, numbers, names, panel)
    return _movie(shown, best, painters, vmin, vmax, fps or (1 if run.policies else 4))


def _solved(
    env: Any, objective: Objective, frames: int | None, sweeps: Any, method: Any, **start: Any
) -> tuple[Solution, Solution]:
    """(the run with its iterates, the optimum)"""
    method = method or ("policy_iteration" if start["initial_policy"] is not None else objective.stepwise_method)
    check_name("method", method := "value_iteration" if method == "auto" else method, METHODS)
    is_sweeping = method != "policy_iteration"
    count = 0 if sweeps is None else check_count("sweeps", sweeps, 0, 50 * MAX_SWEEPS)
    if count >= MAX_FRAMES and is_sweeping and frames is None:
        raise ValueError(
            f"{count:,} sweeps are too many to show one by one: the most is {MAX_FRAMES - 1}. "
            "Ask for fewer, or leave out sweeps to see a choice of them until the values settle"
        )
    mdp = get_mdp(env)
    run = partial(solve, mdp, objective, keep_iterates=True, **start)
    if objective.horizon is not None:  # backward induction is value iteration, for so many sweeps
        found = run(sweeps=sweeps, method="auto" if method == "value_iteration" else method)
        return found, found
    best = optimum(mdp, objective)
    if sweeps is not None or not is_sweeping:
        return run(sweeps=sweeps, method=method), best
    # A proof of convergence can take far more sweeps than the eye needs, so the optimum says when to stop.
    count, most = 16, max(min(MAX_SWEEPS, MAX_VALUES // mdp.n_states), 1)
    while True:
        found = run(sweeps=min(count, most), method=method)
        assert found.iterates is not None
        for at, v in enumerate(found.iterates[1:], 1):
            if distance(v, best.v) <= INVISIBLE_ERROR * largest(best.v):
                return dataclasses.replace(found, iterates=found.iterates[: at + 1]), best
        if count >= most:
            return found, best
        count *= 4


def _sweep_frames(run: Solution) -> list[Frame]:
    assert run.iterates is not None
    mdp, iterates = run.mdp, run.iterates

    def greedy(at: int) -> np.ndarray:
        if run.horizon is None:
            return best_actions(q_from_v(mdp, iterates[at], run.gamma))
        return best_actions(q_from_v(mdp, iterates[at - 1], run.gamma)) if at else np.zeros(mdp.action_mask.shape)

    name, last = _name_of(run), len(iterates) - 1
    counter = "sweep {:,} of {:,}" if run.horizon is None else "steps to go: {:,} of {:,}"
    return [Frame(f"{name}, {counter.format(at, last)}", v, partial(greedy, at)) for at, v in enumerate(iterates)]


def _policy_frames(run: Solution) -> list[Frame]:
    """Each policy shows twice: over the values from which it was chosen, and then over its own."""
    assert run.iterates is not None
    mdp, name, count = run.mdp, _name_of(run), len(run.policies)
    values = list(run.iterates[-count:])
    if run.bias is not None:  # the iterates are gains, which are mostly all the same
        values = [policy_values(mdp, policy, run.objective).shown for policy in run.policies]
    before = run.iterates[0] if len(run.iterates) > count else np.full(mdp.n_states, np.nan)
    found = []
    for number, (policy, v) in enumerate(zip(run.policies, values, strict=True), 1):
        table, title = partial(policy_table, mdp, policy), f"{name}, policy {number} of {count}"
        step = "to start with" if number == 1 else "improved"
        if number == count > 1 and _is_stuck(run, before):
            step = "a jump, since no one switch helps"  # as from a policy that is worth -inf everywhere
        found.append(Frame(f"{title}, {step}", before, table))
        found.append(Frame(f"{title}, evaluated", before := v, table))
    return found


def _is_stuck(run: Solution, v: np.ndarray) -> bool:
    return bool(np.isneginf(v).any()) and np.allclose(q_from_v(run.mdp, v, run.gamma).max(axis=1), v)


def _name_of(run: Solution) -> str:
    return "Gauss-Seidel" if run.method == "gauss_seidel" else run.method.replace("_", " ").capitalize()


def _spaced(count: int, most: int) -> list[int]:
    """The first few of `count` one by one, since most happens there, and then ever fewer, up to the last."""
    chosen = [0]
    for left in range(min(most, count) - 1, 0, -1):
        following = chosen[-1] + 1
        evenly = round(max(chosen[-1], 1) * ((count - 1) / max(chosen[-1], 1)) ** (1 / left))
        chosen.append(min(max(following, evenly), count - left))
    return chosen


def _movie(
    shown: list[Frame], best: Solution, painters: Painters, vmin: float | None, vmax: float | None, fps: float
) -> Movie:
    (width, height), rows = painters.size(), 1 if painters.has_arrows else 2
    figure = MovieFigure(2 * width - 0.6, height) if rows == 1 else MovieFigure(1.6 * width, 1.6 * height)
    axes = figure.subplots(rows, 2, squeeze=False)
    colours, label = painters.scale([best.shown, *(each.v for each in shown)], vmin, vmax), best.symbol.rstrip("*")
    now = painters.values(axes[0, 0], colours, label, has_arrows=True, has_bar=False)
    painters.values(axes[0, 1], colours, label, has_arrows=True).show(best.shown, best.shown_actions)
    figure.static_axes += list(axes[:, 1])
    axes[0, 0].set_title("so far")
    axes[0, 1].set_title(f"exact: {best.symbol} at {best.objective}")
    policy = painters.policy(axes[1, 0], has_legend=False) if rows == 2 else None
    if policy is not None:
        painters.policy(axes[1, 1]).show(best.shown_actions)
        axes[1, 0].set_title("its policy")
        axes[1, 1].set_title("the optimal actions")

    def show(at: int) -> None:
        now.show(shown[at].v, actions := shown[at].actions())
        if policy is not None:
            policy.show(actions)

    return Movie(figure, show, [each.caption + painters.error_text(each.v, best.shown) for each in shown], fps)
