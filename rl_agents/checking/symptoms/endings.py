"""Does the future stop where an episode ends, and go on where only the time is up?"""

import numpy as np

from rl_agents.checking.probes import BOOTSTRAPPING, ENDINGS, GAMMA, NEXT_EPISODE
from rl_agents.checking.symptoms.symptom import (
    TOLERANCE,
    Confounder,
    Symptom,
    Trials,
    bootstraps,
    is_monte_carlo,
    listed,
    shows_values,
)


def bootstraps_past_the_end(trials: Trials) -> Symptom | None:
    trial = trials[ENDINGS]
    evidence = "it prefers ending with -0.2 to ending with 0.2, as if the last observation had a future"
    if trial.is_wrong("ends"):
        is_swapped = trial.is_wrong("cut off")
        causes = ("flags swapped", "bootstrapping past the end") if is_swapped else ("bootstrapping past the end",)
        return Symptom(ENDINGS, evidence, causes, Confounder.LUCK)
    if trial.is_wrong("ends at the limit"):
        evidence = f"where an episode ends just at the time limit, {evidence}"
        return Symptom(
            ENDINGS, evidence, ("termination at the limit missed", "bootstrapping past the end"), Confounder.LUCK
        )
    return None


def counts_the_next_episode(trials: Trials) -> Symptom | None:
    trial = trials[NEXT_EPISODE]
    evidence = "it prefers ending with -0.2 to ending with 0.2 if the next episode then "
    if trial.is_wrong("next reward"):
        causes = "returns cross episodes", "end mask a step off"
        return Symptom(NEXT_EPISODE, evidence + "pays more", causes, Confounder.LUCK)
    if trial.is_wrong("next start"):
        causes = "bootstrapping past the end", "reset observation as next state"
        return Symptom(NEXT_EPISODE, evidence + "starts better", causes, Confounder.LUCK)
    return None


def learns_from_the_reset(trials: Trials) -> Symptom | None:
    """The bad state is often an episode's last observation, from which an autoreset seems to lead to a new start."""
    trial = trials[ENDINGS]
    if not shows_values(trials) or (size := abs(trial.spread() - 1)) < TOLERANCE:
        return None
    values = listed([trial.value("good"), trial.value("bad")])
    evidence = f"two states that pay 1 and -1 are worth {values} to it, if episodes also end in them"
    return Symptom(
        ENDINGS,
        evidence,
        ("autoreset step learnt from", "values of the last state overwritten", "stale observation after reset"),
        size=size,
    )


def errs_elsewhere(trials: Trials) -> Symptom | None:
    asked = {ENDINGS.name: ("goes on", "ends", "ends at the limit"), NEXT_EPISODE.name: ()}
    for name, questions in asked.items():
        trial = trials.latest[name]
        if wrong := trial.fraction_wrong(*questions):
            evidence = f"around the ends of episodes it takes the worse action in {wrong:.0%} of the states"
            causes = "end mask a step off", "autoreset step learnt from", "step size too large"
            return Symptom(trial.probe, evidence, causes, Confounder.UNCLEAR, wrong)
    return None


def stops_at_the_time_limit(trials: Trials) -> Symptom | None:
    trial = trials[ENDINGS]
    if trial.is_right("cut off") or not trial.is_right("goes on") or is_monte_carlo(trials):
        return None
    evidence = (
        "where only the time limit interrupts it, it prefers a reward of 0.2 with a bad future to -0.2 with a good one"
    )
    causes = "truncation taken as termination", "reset observation as next state"
    if shows_values(trials):
        future = np.mean([trial.value(f"cut off {place}") for place in range(2)]) - 0.2
        starts = ENDINGS.mdp.start @ [trial.value(state) for state in ENDINGS.numbers]
        if trial.is_wrong("cut off") and abs(future - GAMMA * starts) < abs(future):
            evidence += f"; it expects {future:.2g} after the limit, which is about what a new episode brings"
            causes = causes[::-1]
    if not trial.is_wrong("cut off"):
        return Symptom(
            ENDINGS, "it is unsure what to do where the time limit interrupts it", causes, Confounder.UNCLEAR
        )
    confounder = Confounder.LUCK if bootstraps(trials) else Confounder.UNCLEAR
    return Symptom(ENDINGS, evidence, causes, confounder, also_needs=BOOTSTRAPPING)


def misvalues_the_time_limit(trials: Trials) -> Symptom | None:
    trial = trials[ENDINGS]
    if not shows_values(trials) or not trial.is_right("cut off", "goes on"):
        return None
    cut_off, plain = (np.mean([trial.value(f"{name} {at}") for at in range(2)]) for name in ("cut off", "goes on"))
    if abs(cut_off - plain) < 0.75 * TOLERANCE:
        return None
    evidence = f"a step that it values at {plain:.2g} is worth {cut_off:.2g} to it just before the time limit"
    causes = (
        "wrong value at the time limit",
        "dropped discount" if cut_off > plain else "truncation taken as termination",
    )
    return Symptom(ENDINGS, evidence, causes, size=float(abs(cut_off - plain)))


TERMINATION_TESTS = bootstraps_past_the_end, counts_the_next_episode, learns_from_the_reset, errs_elsewhere
TRUNCATION_TESTS = (stops_at_the_time_limit,)
