"""How the code uses the env, whatever it learns."""

import math

import numpy as np

from rl_agents.checking.probes import BOOTSTRAPPING, ENDINGS, FUTURE, REWARDS
from rl_agents.checking.symptoms.symptom import (
    Confounder,
    Symptom,
    Trials,
    bootstraps,
    is_long,
    is_monte_carlo,
    shows_logits,
)


def steps_past_the_end(trials: Trials) -> Symptom | None:
    for trial in trials:
        record, often = trial.record, 0.05 * len(trial.moves)
        if record.after_termination > often:
            evidence = f"it took {record.after_termination:,} steps after `terminated` was true, with no reset"
            return Symptom(trial.probe, evidence, ("termination ignored", "flags swapped"), Confounder.NONE)
        if record.after_truncation > often:
            evidence = f"it took {record.after_truncation:,} steps after `truncated` was true, with no reset"
            return Symptom(trial.probe, evidence, ("truncation ignored", "flags swapped"), Confounder.NONE)
    return None


def resets_too_soon(trials: Trials) -> Symptom | None:
    record = trials[FUTURE].record
    if record.cut_short > max(0.5 * sum(len(use.seeds) for use in record.uses), 20):
        evidence = f"it reset the env {record.cut_short:,} times in the middle of an episode"
        return Symptom(FUTURE, evidence, ("reset too soon",), Confounder.NONE)
    return None


def does_not_return(trials: Trials) -> Symptom | None:
    for trial in trials:
        if trial.ran_away:
            evidence = f"given {trial.job.steps:,} steps, it was still running after {len(trial.moves):,}"
            return Symptom(trial.probe, evidence, ("budget ignored",), Confounder.NONE)
        if trial.crash:
            evidence = f"after {len(trial.moves):,} steps it raised {trial.crash}"
            has_diverged = any(word in trial.crash.lower() for word in ("nan", "diverged", "invalid values"))
            causes = ("step size too large", "sign of the update", "log of zero") if has_diverged else ("crash",)
            return Symptom(trial.probe, evidence, causes, Confounder.NONE)
    return None


def reseeds(trials: Trials) -> Symptom | None:
    for use in trials[ENDINGS].record.uses:
        given = [seed for seed in use.seeds if seed is not None]
        if use.steps > 0.02 * len(trials[ENDINGS].moves) and len(given) - len(set(given)) > max(len(use.seeds) / 2, 20):
            evidence = f"{len(given):,} of its resets had only {len(set(given))} seed(s), so its episodes repeat"
            return Symptom(ENDINGS, evidence, ("env seeded at every reset",), Confounder.NONE)
    return None


def exploration_grows(trials: Trials) -> Symptom | None:
    trial = trials[REWARDS]
    early = np.nanmax([0, *(trial.played_right("plain", start, start + 0.1) for start in (0, 0.1, 0.2))])
    late = trial.played_right("plain")
    if trial.is_right("plain") and late < 0.65 and early > late + 0.15:
        evidence = f"it took the better of two actions {early:.0%} of the time early on, and {late:.0%} at the end"
        return Symptom(REWARDS, evidence, ("exploration backwards",), Confounder.LUCK)
    return None


def acts_for_another_state(trials: Trials) -> Symptom | None:
    """It knows the best action everywhere, but at one step of its episodes it does not play it."""
    trial = trials[FUTURE]
    if not trial.is_right("now", "second step"):
        return None
    first, second = trial.played_right("now", 0.6), trial.played_right("second step", 0.6)
    evidence = (
        f"late in training it plays what it knows to be best {first:.0%} of the time at an episode's first step, "
    )
    evidence += f"and {second:.0%} at the second"
    if first > 0.8 and second < 0.6:
        return Symptom(FUTURE, evidence, ("action chosen for the old state", "state not advanced"))
    if second > 0.8 and first < 0.6 and not is_monte_carlo(trials):  # which may have exploring starts
        confounder = Confounder.SLOW_LEARNING if bootstraps(trials) else Confounder.UNCLEAR
        causes = "stale action after reset", "stale observation after reset"
        return Symptom(FUTURE, evidence, causes, confounder, also_needs=BOOTSTRAPPING)
    return None


def takes_softmax_twice(trials: Trials) -> Symptom | None:
    """The softmax of probabilities gives neither of two actions a higher probability than e / (e + 1)."""
    trial, limit = trials[REWARDS], math.e / (math.e + 1)
    played = np.array([trial.played_right(question, 0.5) for question in ("plain", "positive", "negative")])
    slack = 0.015 if is_long(trial) else 0.08  # a short run is still on its way there
    is_at_limit = -slack < played.mean() - limit < min(slack, 0.03) and np.ptp(played) < 0.08
    if is_at_limit and (trial.draws_actions or trial.critic is not None or shows_logits(trial)):
        evidence = f"its chance of the better action stays at {played.mean():.2f}, which is e / (e + 1)"
        return Symptom(REWARDS, evidence, ("softmax applied twice", "entropy bonus too large"))
    return None


ACTING_TESTS = exploration_grows, acts_for_another_state, takes_softmax_twice
FATAL = steps_past_the_end, resets_too_soon, does_not_return, reseeds
