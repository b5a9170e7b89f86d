"""Who is ahead where, in plain sentences."""

import math
from collections.abc import Callable

import numpy as np

from rl_agents.evaluation.differences import MAX_SEEDS, Difference
from rl_agents.experiments.scores import Scores
from rl_envs.rendering.text import printable

MAX_RIVALS = 6  # of the leader, on each env


def verdicts(results: Scores) -> dict[str, list[str]]:
    """For each env, sentences on the agent with the best mean, against each of the next ones."""
    found, unfinished = {}, {(env, agent) for env, agent, _ in results.missing}
    for env, runs in results.final.groupby("env", sort=False):
        metric, groups = results.main_metric(env), runs.groupby("agent", sort=False)
        means = groups[metric].agg(lambda scores: np.mean(scores.to_numpy())).dropna()
        ranked = [
            agent for agent in means.sort_values(ascending=False, kind="stable").index if (env, agent) not in unfinished
        ]
        # A few lucky seeds should not make the one that all the others are measured against.
        counts = groups.size()[ranked]
        leader = next((agent for agent in ranked if 2 * counts[agent] >= counts.max()), "")
        rivals = [agent for agent in ranked if agent != leader][:MAX_RIVALS]
        sentences = [_sentence(leader, rival, results.difference(leader, rival, env)) for rival in rivals]
        if sentences:
            found[printable(f"On {env}, by mean {metric.replace('_', ' ')}:")] = list(map(printable, sentences))
    return found


def _sentence(agent: str, other: str, gap: Difference) -> str:
    if gap.mean < 0:
        agent, other, gap = other, agent, gap._replace(mean=-gap.mean, low=-gap.high, high=-gap.low)
    if math.isnan(gap.low):
        cause = "the range of the scores is unknown or infinite" + "; give the env a return_range" * (
            gap.metric != "value"
        )
        return f"{agent} leads {other} by {gap.mean:.3g} in these runs. That proves nothing, since {cause}."
    interval = f"[{_rounded(gap.low, math.floor):g}, {_rounded(gap.high, math.ceil):g}]"
    if gap.is_decided:
        return f"{agent} is ahead of {other} by {gap.mean:.3g} {interval}."
    if gap.mean <= 1e-9 * (gap.high - gap.low):
        return f"{agent} and {other} did equally well; the true difference is within {interval}."
    needed = (
        f"About {gap.seeds_needed:,.0f} each would"
        if gap.seeds_needed < math.inf
        else f"Even {MAX_SEEDS:,} each may not"
    )
    return f"These seeds cannot tell {agent} from {other}: {gap.mean:+.3g} {interval}. {needed}."


def _rounded(end: float, outwards: Callable[[float], int]) -> float:
    """To two digits."""
    unit = 10.0 ** math.floor(math.log10(abs(end)) - 1) if 0 < abs(end) < math.inf else 0
    return outwards(end / unit) * unit if unit else end
