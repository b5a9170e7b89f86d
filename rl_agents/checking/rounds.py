"""Tell a bug from bad luck or slow learning: train again where something is amiss, and see whether it goes away.

The first round trains briefly on four probes, and once more on one of them with the same seed. Each later round trains
again, with a new seed and the next budget, on the probes whose symptoms are not yet confirmed. A symptom that luck
could explain is confirmed when a second seed shows it. One that slow learning could explain is confirmed when a long
run shows about as much of it as a run of at most half the length. What is neither confirmed nor gone when the budgets
run out is undecided. These are heuristics, with no guarantee.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from rl_agents.checking.probes import ENDINGS, FUTURE, NEXT_EPISODE, REWARDS, Probe
from rl_agents.checking.symptoms import LONG_RUN, Confounder, Symptom, Trials, is_long, symptoms_of
from rl_agents.checking.trials import Job, Trial

DEFAULT_STEPS = 20_000
FEWEST_STEPS = 1_000  # with fewer, even a wrong choice that two seeds share may be luck
STILL_LEARNING = 0.75  # an error that a longer run shrinks below this fraction may yet go away

Runner = Callable[[list[Job]], list[Trial]]
History = dict[str, list[Trial]]


class Examination(NamedTuple):
    bugs: list[Symptom]
    undecided: list[Symptom]  # neither confirmed nor gone
    trials: Trials


def examine(run: Runner, steps: int, seed: int, observation: str, allowed: set[str]) -> Examination:
    """A probe is trained on three times at most: for a quarter of the budget, for all of it, and to make sure."""
    budgets = [max(steps // 4, 1), steps, 3 * steps if DEFAULT_STEPS <= steps < LONG_RUN else steps]
    seeds, history = itertools.count(seed), History()

    def job(probe: Probe) -> Job:
        return Job(probe.name, budgets[len(history.setdefault(probe.name, []))], next(seeds), observation, 0)

    first = [job(probe) for probe in (REWARDS, FUTURE, ENDINGS, NEXT_EPISODE)]
    *done, twin = run([*first, first[0]._replace(global_seed=1)])
    twins = done[0], twin
    while True:  # each round uses up one of some probe's budgets
        for trial in done:
            history[trial.job.probe].append(trial)
        trials = Trials({name: each[-1] for name, each in history.items()}, twins, allowed)
        symptoms = symptoms_of(trials)
        suspects = [each for each in symptoms if not _is_confirmed(each, trials, history)]
        wanted = [probe for each in suspects for probe in (each.probe, each.also_needs) if probe]
        # Without a symptom, one probe still gets the whole budget: a buffer that wraps around goes wrong only late.
        wanted += [FUTURE] * (not symptoms and len(history[FUTURE.name]) == 1)
        probes = [probe for probe in dict.fromkeys(wanted) if len(history.get(probe.name, ())) < len(budgets)]
        if not probes:
            return Examination([each for each in symptoms if each not in suspects], suspects, trials)
        done = run(list(map(job, probes)))


def _is_confirmed(symptom: Symptom, trials: Trials, history: History) -> bool:
    runs = history[symptom.probe.name]
    if symptom.confounder in (Confounder.NONE, Confounder.UNCLEAR):
        return symptom.confounder is Confounder.NONE
    earlier = []
    for run in runs[:-1]:
        seen = symptom.test(replace(trials, latest=trials.latest | {symptom.probe.name: run}))
        earlier += [(run, seen)] if seen is not None and seen.probe is symptom.probe else []
    last = runs[-1]
    if any(_is_shedding_initial_values(run, last) for run in runs if 2 * run.steps <= last.steps):
        return False
    if symptom.confounder is Confounder.LUCK:
        return bool(earlier) and last.steps >= FEWEST_STEPS
    shorter = [(run, seen) for run, seen in earlier if 2 * run.steps <= last.steps]
    if not shorter or not is_long(last):
        return False
    run, seen = shorter[-1]
    return not (symptom.size < STILL_LEARNING * seen.size or _is_still_learning(run, last))


def _is_still_learning(shorter: Trial, longer: Trial) -> bool:
    """At the very start an error hardly shrinks, but what has been learnt grows in step with the budget."""
    before, now = shorter.fractions_learnt(), longer.fractions_learnt()
    return bool(((now < 0.9) & (now > 1.5 * before) & (now > before + 0.03) & (before > 0.01)).any())


def _is_shedding_initial_values(shorter: Trial, longer: Trial) -> bool:
    """A table that starts far too low or too high misjudges each action that it has seldom tried."""
    return abs(shorter.mean_q()) > 1 and 0.1 < abs(longer.mean_q()) < STILL_LEARNING * abs(shorter.mean_q())
