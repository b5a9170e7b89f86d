"""Who is ahead where, in plain sentences."""

import contextlib
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents.evaluation.differences import MAX_SEEDS, Difference
from rl_agents.experiments.scores import CUMULATIVE, Scores
from rl_envs.rendering.text import printable

MAX_RIVALS = 6  # of the leader, on each env
ALL_PAIRS = 3  # up to this many agents, every pair is compared


def verdicts(results: Scores) -> dict[str, list[str]]:
    """A title and some sentences for each env that has two agents whose runs have all finished."""
    found, unfinished = {}, {(env, agent) for env, agent, _ in results.missing}
    ranking = None
    with contextlib.suppress(ValueError):  # the runs have no cumulative regret
        ranking = results.ranking()
    for env, runs in results.final.groupby("env", sort=False):
        metric = results.main_metric(env)
        means = runs.groupby("agent", sort=False)[metric].agg(lambda scores: np.mean(scores.to_numpy())).dropna()
        ranked = [
            each for each in means.sort_values(ascending=False, kind="stable").index if (env, each) not in unfinished
        ]
        if len(ranked) > 1:
            title = f"On {env}, by mean {metric.replace('_', ' ')}:"
            sentences = _sentences(results, env, ranked) + _cumulative_regrets(ranking, env)
            found[printable(title)] = list(map(printable, sentences))
    return found


def _sentences(results: Scores, env: str, ranked: list[str]) -> list[str]:
    # A few lucky seeds should not make the one that all the others are measured against.
    most = max(len(results.seeds(agent)) for agent in ranked)
    main = [agent for agent in ranked if 5 * len(results.seeds(agent)) > most]
    pairs = list(itertools.combinations(main, 2)) if len(main) <= ALL_PAIRS else [(main[0], each) for each in main[1:]]
    gaps = {pair: results.difference(*pair, env) for pair in pairs[:MAX_RIVALS]}
    sentences = [_sentence(*pair, gap) for pair, gap in gaps.items()]
    if len(main) > 2 and len(gaps) == len(pairs) and all(map(_is_tie, gaps.values())):
        most_apart = _rounded(max(max(-gap.low, gap.high) for gap in gaps.values()), math.ceil)
        sentences = [f"{_listed(main)} did equally well; none is truly more than {most_apart:g} from {main[0]}."]
    others = {
        agent: results.difference(main[0], agent, env)
        for agent in [each for each in ranked if each not in main][:MAX_RIVALS]
    }
    too_few = [agent for agent, gap in others.items() if not gap.is_decided and len(main) > 1]
    sentences += [_sentence(main[0], agent, gap) for agent, gap in others.items() if agent not in too_few]
    return sentences + [f"There are too few seeds of {_listed(too_few)} to tell."] * bool(too_few)


def _cumulative_regrets(ranking: Any, env: str) -> list[str]:
    rows = [] if ranking is None else ranking[ranking["env"] == env].to_dict("records")
    shown = [f"{row['agent']} {row[CUMULATIVE]:,.{0 if row[CUMULATIVE] >= 100 else 2}f}" for row in rows[:MAX_RIVALS]]
    return [f"While learning, the mean cumulative regret in these runs was: {', '.join(shown)}."] * (len(rows) > 1)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _is_tie(gap: Difference) -> bool:
    return abs(gap.mean) <= 1e-9 * (gap.high - gap.low) < math.inf


def _sentence(agent: str, other: str, gap: Difference) -> str:
    if gap.mean < 0:
        agent, other, gap = other, agent, gap._replace(mean=-gap.mean, low=-gap.high, high=-gap.low)
    if math.isnan(gap.mean):
        return f"{agent} and {other} cannot be compared, since both have runs with an infinite score."
    if math.isnan(gap.low):
        lead = f"{agent} leads {other} by {gap.mean:.3g}" if gap.mean else f"{agent} and {other} did equally well"
        hint = "" if gap.metric != "episode_return" else "; give the env a return_range"
        return f"{lead} in these runs. That proves nothing, since the range of the scores is unknown or infinite{hint}."
    interval = f"[{_rounded(gap.low, math.floor):g}, {_rounded(gap.high, math.ceil):g}]"
    if gap.is_decided:
        return f"{agent} is ahead of {other} by {gap.mean:.3g} {interval}."
    if _is_tie(gap):
        return f"{agent} and {other} did equally well; the true difference is within {interval}."
    sentence = f"These seeds cannot tell {agent} from {other}: {gap.mean:+.3g} {interval}."
    if gap.seeds_needed == math.inf:
        return f"{sentence} Even {MAX_SEEDS:,} each may not."
    return sentence if math.isnan(gap.seeds_needed) else f"{sentence} About {gap.seeds_needed:,.0f} each would."


def _rounded(end: float, outwards: Callable[[float], int]) -> float:
    """An interval's end, rounded outwards to two digits."""
    unit = 10.0 ** math.floor(math.log10(abs(end)) - 1) if 0 < abs(end) < math.inf else 0
    return outwards(end / unit) * unit if unit else end
