"""The exact model of a simulator: search it, assemble the model, and hold that against real play.

The first attempt assumes the most, since that is the quickest and gives the fewest states. When an assumption fails,
the next attempt does without it. `Method` lists them.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rl_envs.env.layers import may_react_to_limit, time_limit
from rl_envs.extraction.audits.real_play import check_play
from rl_envs.extraction.draws import check_tails
from rl_envs.extraction.errors import Growing, Mismatch, NeedsLimit, ReadsLimit, StepError
from rl_envs.extraction.models import EnvModel, Limits, Method, Variant
from rl_envs.extraction.search.assembly import assemble
from rl_envs.extraction.search.breadth_first import Search, TimeMatters
from rl_envs.extraction.search.growth import Growth
from rl_envs.extraction.search.later_episodes import LaterEpisodes
from rl_envs.extraction.search.progress import Progress
from rl_envs.extraction.search.simulator import Simulator, simulate
from rl_envs.extraction.search.table import Table
from rl_envs.extraction.search.time_limits import without_time_limit
from rl_envs.extraction.search.timed import TimedSearch
from rl_envs.extraction.tracing.step_counts import Count, value_at
from rl_envs.extraction.tracing.tracer import Tracer
from rl_envs.model import MDP
from rl_envs.model.actions import Actions
from rl_envs.model.checks import MAX_STATES
from rl_envs.state.errors import Obstacle, Refusal, Restart, ignore_hint
from rl_envs.state.rewinding import Position

Result = TypeVar("Result")
MAX_OBSTACLES = 20
SECOND_PLAY = 500  # steps, with the other type of action


class Found(NamedTuple):
    simulator: Simulator
    table: Table
    mdp: MDP
    numbers: np.ndarray  # the model's state for each of the table's
    time_limit: float | None  # the env's own


def explore(env: Any, variant: Variant, limits: Limits) -> EnvModel:
    """Raises `Refusal`."""
    try:
        Actions(env.action_space)
    except ValueError as error:
        raise Refusal(f"its actions cannot be listed: {error}") from None
    method = Method(variant.numpy_actions, variant.keeps_limit or may_react_to_limit(env), variant.keeps_limit)
    first_failure: Refusal | None = None
    with Progress(type(env.unwrapped).__name__) as progress:
        while True:  # each round sets one more field of the method
            tracer = Tracer(variant.ignore, method)
            try:
                return _audited(env, _explored(env, variant, method, tracer, limits, progress), tracer)
            except Refusal as refusal:
                # Later attempts take less on trust, and so may be refused for a cause that is beside the point.
                if isinstance(refusal, Mismatch) or (type(refusal) is StepError and method.numpy_actions):
                    first_failure = first_failure or refusal
                if (next_method := _next_method(env, method, tracer, refusal)) is None:
                    if first_failure is None and isinstance(refusal, Obstacle):
                        raise _with_other_obstacles(env, variant, method, tracer, limits, refusal) from None
                    raise first_failure or refusal from (first_failure or refusal).__cause__
                method = next_method


def visit_explored(env: Any, model: EnvModel, visit: Callable[[int], Any]) -> None:
    """Put the env in each of its states in turn, and call `visit(state)`. Several may be one state of the model."""
    assert model.variant is not None
    assert model.method is not None
    tracer = Tracer(model.variant.ignore, model.method)

    def visit_all(found: Found) -> None:
        simulator, table = found.simulator, found.table
        tracer.is_frozen = tracer.is_running = True
        for at, (state, number) in enumerate(zip(table.states.tolist(), found.numbers.tolist(), strict=True)):
            position = simulator.positions[state]
            time = None if table.times is None else int(table.times[at])
            values = [_at_time(value, time) if type(value) is Count else value for value in position.values]
            simulator.rewinder.restore(position._replace(values=values))
            if len(simulator.branching.branches(lambda number=number: visit(number))) > 1:  # type: ignore[misc]
                raise Refusal("it also draws random numbers")

    _search(env, model.variant, model.method, tracer, Limits(MAX_STATES, False), Progress(""), visit_all)


def _at_time(count: Count, time: int | None) -> Any:
    return count.as_state("") if time is None else value_at(count.expression, time)


def _next_method(env: Any, method: Method, tracer: Tracer, refusal: Refusal) -> Method | None:
    """What to try after a refusal, if anything."""
    if isinstance(refusal, ReadsLimit) and not method.traces_limit:
        return method._replace(traces_limit=True)
    if isinstance(refusal, Obstacle) and refusal.name in tracer.formatted and refusal.name not in method.logged:
        return method._replace(logged=(*method.logged, refusal.name))  # it has too many values for a table's keys
    has_limit = not method.keeps_limit and (time_limit(env) is not None or bool(tracer.clocks))
    with_limit = method._replace(traces_limit=True, keeps_limit=True, only_traces=None) if has_limit else None
    if isinstance(refusal, NeedsLimit) or (isinstance(refusal, Growing) and refusal.counts_steps):
        return with_limit
    if isinstance(refusal, StepError) and not method.numpy_actions:  # as for `action.item()`
        return method._replace(numpy_actions=True)
    if isinstance(refusal, StepError | Mismatch) and method.only_traces != ():  # tracing may have missed a use
        return method._replace(only_traces=tuple(tracer.clocks) if method.only_traces is None else ())
    return with_limit if isinstance(refusal, StepError) else None  # it may not outlast its limit, as with `prices[t]`


def _search(
    env: Any,
    variant: Variant,
    method: Method,
    tracer: Tracer,
    limits: Limits,
    progress: Progress,
    use: Callable[[Found], Result],
    only_walks: bool = False,
) -> Result | None:
    """`use(what was found)`, while the env is still borrowed."""
    timed_for: list[str] | None = None  # the counts that have been found to be state

    def work(simulator: Simulator, first: Position) -> Result | None:
        nonlocal timed_for
        growth = Growth(simulator, limits, progress)
        is_timed = bool(tracer.clocks) and (method.keeps_limit or timed_for == list(tracer.clocks))
        search = (TimedSearch if is_timed else Search)(simulator, growth)
        try:
            growth.walk(first, search.row, is_timed)
            if only_walks:
                return None
            search.finish(start := simulator.starts(first))
            (later := LaterEpisodes(simulator, start)).follow(search.finish)
        except TimeMatters:
            timed_for, tracer.uses_deadlines = None if tracer.uses_deadlines else list(tracer.clocks), False
            raise Restart from None
        if timed_for == list(tracer.clocks):
            tracer.check_counts_are_wanted()
        simulator.check()
        table, limit = search.table(), search.time_limit
        if not (is_timed or method.keeps_limit) and limit in (None, math.inf):
            table, limit = without_time_limit(table, simulator, start) or (table, limit)
        return use(Found(simulator, table, *assemble(simulator, table, start, later), limit))

    return simulate(env, variant, method, tracer, work)


def _explored(
    env: Any, variant: Variant, method: Method, tracer: Tracer, limits: Limits, progress: Progress
) -> EnvModel:
    found = _search(env, variant, method, tracer, limits, progress, lambda found: found)
    assert found is not None
    if found.simulator.branching.has_cut_tail:
        check_tails(found.mdp)
    limit = min(found.time_limit or math.inf, time_limit(env) or math.inf)
    simulator, is_cut_off = found.simulator, found.mdp.truncated is not None and found.time_limit in (None, math.inf)
    return EnvModel(
        found.mdp,
        None if limit == math.inf else int(limit),
        frozenset(place.top for place in simulator.rewinder.places if not place.is_outside),
        variant=variant,
        method=method,
        ends_at_limit=(method.traces_limit or found.table.times is not None) and is_cut_off,
        has_reward_noise=simulator.branching.has_reward_noise,
    )


def _audited(env: Any, model: EnvModel, tracer: Tracer) -> EnvModel:
    """Play with Python's ints as actions and with NumPy's, which differ: with those, `(a == 1) + (b == 1)` is "or"."""
    assert model.method is not None
    try:
        check_play(env, model, numpy_actions=model.method.numpy_actions)
    except Mismatch as mismatch:
        if names := [name for name in tracer.uses if tracer.is_ignored(name)]:
            raise Mismatch(f"{' or '.join(names)} cannot be ignored: {mismatch}") from None
        raise
    try:
        if not model.method.numpy_actions:
            check_play(env, model, numpy_actions=True, steps=SECOND_PLAY + len(model.mdp.rewards) // 200)
    except Mismatch as mismatch:
        note = f"this model is for actions that are Python's ints. With NumPy's, which SB3 gives, {mismatch}"
        return dataclasses.replace(model, note=note, needs_python_actions=True)
    return model


def _with_other_obstacles(
    env: Any, variant: Variant, method: Method, tracer: Tracer, limits: Limits, obstacle: Obstacle
) -> Refusal:
    """A refusal that names all that a walk shows to be in the way: each obstacle is ignored, to see the next."""
    reasons, names = [str(obstacle)], list[str]()
    with contextlib.suppress(Refusal):
        while len(reasons) < MAX_OBSTACLES and obstacle.name not in ("", *names):
            if (use := tracer.uses.get(obstacle.name)) and use.is_effect:
                break
            names.append(obstacle.name)
            tracer = Tracer((*variant.ignore, *(name.rpartition(".")[2] for name in names)), method)
            try:
                _search(env, variant, method, tracer, limits, Progress(""), lambda found: None, only_walks=True)
            except Obstacle as other:
                obstacle = other
                reasons.append(str(other))
    hints = [ignore_hint(*variant.ignore, *names)] * bool(names)
    for whole in sorted({name.rpartition(".")[0] for name in names} & tracer.uses.keys()):
        hints.append(f"You may have to ignore all of {whole}, which is state since {tracer.uses[whole].reason}")
    if isinstance(obstacle, Growing) and not method.keeps_limit and (time_limit(env) or tracer.clocks):
        hints.append("If only the time limit bounds it, give solve or evaluate that limit as horizon=")
    return Refusal(". ".join([". Also, ".join(reasons), *hints]))
