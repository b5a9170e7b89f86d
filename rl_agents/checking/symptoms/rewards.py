"""Does it learn to take the action that pays more, when only one step is left?"""

import numpy as np

from rl_agents.checking.probes import FLAT_REWARDS, FUTURE, REWARDS
from rl_agents.checking.symptoms.symptom import (
    Causes,
    Confounder,
    Symptom,
    Trials,
    listed,
)
from rl_agents.checking.symptoms.values import flat_values
from rl_agents.checking.trials import Trial

ENOUGH_TRIES = 250  # of an action, to find that it is the better one even with a small step size


def prefers_the_worst(trials: Trials) -> Symptom | None:
    trial = trials[REWARDS]
    states = [state for state, _ in REWARDS.questions["plain"]]
    worst = REWARDS.mdp.expected_rewards[states].argmin(axis=1)
    late = trial.visits(0.7)[states]
    returns_worst = trial.is_wrong("plain")
    if not returns_worst and not late[range(len(states)), worst].sum() > 0.75 * late.sum() > 20:
        return None
    causes: Causes
    if trial.q is not None and trial.critic is None:
        is_known = (trial.q[states].argmin(axis=1) == worst).mean() > 0.8
        causes = ("lowest value chosen",) if is_known else ("sign of the update", "sign of the reward")
    elif trial.critic is not None:
        is_known = trial.spread("pays 1", "pays -1") > 0
        causes = ("sign of the advantage", "ratio upside down") if is_known else ("sign of the reward",)
    else:
        causes = "sign of the advantage", "sign of the update", "lowest value chosen", "sign of the reward"
    return Symptom(REWARDS, "offered 1 or -1, it learns to take -1", causes, Confounder.LUCK)


def does_not_explore(trials: Trials) -> Symptom | None:
    trial = trials[REWARDS]
    states, best = np.array(REWARDS.questions["positive"]).T
    visits = trial.visits()[states]
    is_missed = (visits[range(len(states)), best] < 3) & (visits.sum(axis=1) > 30)
    if is_missed.sum() < 2 or trial.is_right("positive"):
        return None
    causes = "no exploration", "exploration fades too fast", "random action leaves one out"
    strays = [trial.visits()[state, 1 - right] for state, right in REWARDS.questions["plain"]]
    if len(set(best[is_missed])) == 1 and np.percentile(strays, 75) > 10:  # it does explore, in one direction
        causes = causes[::-1]
    evidence = f"in {is_missed.sum()} of {len(states)} states it tried the better action twice at most"
    return Symptom(REWARDS, evidence, causes)


def does_not_learn(trials: Trials) -> Symptom | None:
    trial, future = trials[REWARDS], trials[FUTURE]
    if (wrong := trial.fraction_wrong("plain")) < 0.2:
        return None
    evidence = f"offered 1 or -1, it misses the 1 in {wrong:.0%} of the states"
    flat = flat_values(trial)
    knows_states = trial.spread("pays 1", "pays -1") > 0.5
    causes: Causes
    if future.is_right("second step") and not future.spread() < 0.5 and not knows_states:
        evidence += ", though it learns at an episode's second step"
        causes = "stale observation after reset", "transitions misaligned", "autoreset step learnt from"
    elif future.is_right("now") and not abs(future.value("gift") - 1) > 0.5 and not knows_states:
        evidence += ", though it learns from a step that does not end the episode"
        causes = "last step not learnt from", "wrong state updated", "end mask hides the reward"
    elif np.isnan(flat).all():
        causes = "no learning", "transitions misaligned", "step size too large", "step size too small"
    elif knows_states and trial.critic is not None:
        evidence += ", though its critic is right"
        causes = "policy gets no gradient", "transitions misaligned", "step size too large", "entropy bonus too large"
    elif knows_states:
        evidence += ", though it knows what a state pays when all actions pay the same"
        causes = "wrong action credited", "transitions misaligned", "rewards distorted"
    else:
        evidence += f". For rewards of {listed(FLAT_REWARDS)} its values are {listed(flat)}"
        causes = _causes_of_unrelated_values(trial, flat)
    return Symptom(REWARDS, evidence, causes, size=min(trial.fraction_wrong(), 0.3))  # more is no better than guessing


def errs_on_close_rewards(trials: Trials) -> Symptom | None:
    trial = trials[REWARDS]
    wrong = trial.fraction_wrong()
    if wrong < 0.07:  # a policy gradient may settle on a wrong action now and then
        return None
    evidence = f"with one step to go it takes a worse action in {wrong:.0%} of the states"
    if trial.fraction_wrong("negative") >= 0.5 and trial.is_right("plain", "positive"):
        evidence += ", all of which have only negative rewards"
        return Symptom(REWARDS, evidence, ("output squashed", "rewards clipped", "whole numbers"), size=wrong)
    causes = "step size too large", "rewards clipped", "wrong action credited"
    if trial.draws_actions or trial.critic is not None:
        causes = "transitions misaligned", "policy gets no gradient", "step size too large"
    visits = trial.visits()
    tries = [visits[pair] for pairs in REWARDS.questions.values() for pair in pairs if trial.choices[pair] <= 0.5]
    is_clear = wrong > 0.2 and np.median(tries) > ENOUGH_TRIES
    return Symptom(REWARDS, evidence, causes, Confounder.SLOW_LEARNING if is_clear else Confounder.UNCLEAR, wrong)


def _causes_of_unrelated_values(trial: Trial, flat: np.ndarray) -> Causes:
    if not flat.any() and trial.value("end"):
        return "wrong state updated", "transitions misaligned"
    if not flat.any():
        return "no learning", "whole numbers", "learning thrown away"
    if np.ptp(flat) == 0:
        return "rows shared", "step size too large", "wrong state updated"
    if np.ptp(flat) < 0.05:
        return "shapes broadcast", "transitions misaligned", "step size too large"
    if np.abs(flat).max() < 0.5:
        return "no learning", "learning thrown away", "transitions misaligned", "step size too small"
    return "transitions misaligned", "step size too large", "gradients not cleared", "replay buffer's indices"
