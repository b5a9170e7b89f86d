"""Does it learn what one action pays?"""

import numpy as np

from rl_agents.checking.probes import COINS, FLAT_REWARDS, FUTURE, GAMMA, NEXT_EPISODE, REWARDS
from rl_agents.checking.symptoms.symptom import (
    TOLERANCE,
    Causes,
    Doubt,
    Symptom,
    Trials,
    listed,
    shows_logits,
    shows_values,
)
from rl_agents.checking.trials import Trial

ENOUGH_TRIES = 250  # of an action, to find that it is the better one even with a small step size
HUGE = 50  # no return on a probe is above 3


def values_blow_up(trials: Trials) -> Symptom | None:
    for trial in (trials[REWARDS], trials[FUTURE]):
        values = trial.q if trial.critic is None else trial.critic
        if values is None or shows_logits(trials[REWARDS]) or not trial.discounts:
            return None
        used = np.abs(values[trial.visits().sum(axis=1) > 0])
        if used.size and not used.max() < HUGE and not _is_scaled(trials[REWARDS]):
            causes: Causes = "sign of the update", "step size too large", "old value miscounted"
            if trial.share_wrong() < 0.3 and used.max() < len(trial.moves):
                causes = "old value miscounted", "rewards rescaled", "step size too large"
            elif trial.probe is FUTURE and trials[REWARDS].value("pays 1") > 3:
                causes = "old value miscounted", "rewards rescaled"
            elif trial.probe is FUTURE:
                causes = "sum in place of max", "step size too large", "dropped discount"
            evidence = f"its values reach {used.max():.3g}, where no return is above 3"
            return Symptom(trial.probe, evidence, causes, Doubt.CHANCE)
    return None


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
    return Symptom(REWARDS, "offered 1 or -1, it learns to take -1", causes, Doubt.CHANCE)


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
    if (wrong := trial.share_wrong("plain")) < 0.2:
        return None
    evidence = f"offered 1 or -1, it misses the 1 in {wrong:.0%} of the states"
    flat = _flat_values(trial)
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
    return Symptom(REWARDS, evidence, causes, size=min(trial.share_wrong(), 0.3))  # more is no better than guessing


def values_are_off(trials: Trials) -> Symptom | None:
    trial = trials[REWARDS]
    if not shows_values(trials):
        return None
    flat, paid = _flat_values(trial), np.array(FLAT_REWARDS)
    errors = flat - paid
    size = float(np.ptp(errors) / 2)
    if size < TOLERANCE and abs(errors.mean()) < 2 * TOLERANCE:
        return None
    evidence = f"for last rewards of {listed(paid)} its values are {listed(flat)}"
    (slope, offset), *_ = np.linalg.lstsq(np.c_[paid, np.ones(len(paid))], np.nan_to_num(flat))
    shapes = {
        ("rewards clipped",): np.clip(paid, -1, 1),
        ("rewards clipped", "rewards distorted"): np.sign(paid),
        ("whole numbers",): np.trunc(paid),
        ("output squashed", "rewards clipped"): np.maximum(paid, 0),
        ("output squashed", "rewards distorted"): np.tanh(paid),
        ("rewards clipped", "output squashed"): np.clip(paid, 0, 1),
        ("rewards distorted", "output squashed"): np.abs(paid),
    }
    causes: Causes = min(shapes, key=lambda each: np.abs(shapes[each] - flat).max())
    if np.abs(shapes[causes] - flat).max() < 0.15:
        return Symptom(REWARDS, evidence, causes, size=size)
    is_linear = np.abs(slope * paid + offset - flat).max() < 0.2 * max(abs(slope), 0.2)
    if size < TOLERANCE:
        size, causes = abs(errors.mean()), ("rewards shifted", "bootstrapping past the end", "returns cross episodes")
        if trials[NEXT_EPISODE].is_wrong("next start") or trials[NEXT_EPISODE].is_wrong("next reward"):
            causes = causes[::-1]
        elif trial.critic is not None:
            causes = "critic's target wrong", *causes
    elif trial.critic is not None and abs(slope) < 0.25:
        causes = "critic not trained", "shapes broadcast", "transitions misaligned"
    elif np.ptp(flat) < 0.15 < abs(offset):
        causes = "shapes broadcast", "transitions misaligned", "step size too large"
    elif is_linear and abs(slope - GAMMA) < 0.06:
        causes = "discount applied to the reward", "rewards rescaled"
    elif is_linear and slope < 0:
        causes = "sign of the update", "sign of the reward"
    elif is_linear and trial.critic is not None:
        causes = "critic's target wrong", "rewards rescaled", "autoreset step learnt from"
    elif is_linear and slope < 1:
        causes = "rewards rescaled", "old value miscounted", "step size too small", "learning thrown away"
    elif is_linear:
        causes = "rewards rescaled", "old value miscounted", "bootstrapping past the end"
    elif trial.critic is not None:
        causes = "critic's target wrong", "step size too large", "transitions misaligned", "gradients not cleared"
    elif ((flat / paid > 0) & (flat / paid < 0.9)).all():
        causes = "step size too small", "learning thrown away", "old value miscounted"
    else:
        causes = "gradients not cleared", "step size too large", "transitions misaligned", "replay buffer's indices"
    return Symptom(REWARDS, evidence, causes, size=size)


def does_not_average(trials: Trials) -> Symptom | None:
    q = trials[REWARDS].q
    if q is None or not shows_values(trials):
        return None
    coins = q[[REWARDS.numbers[coin] for coin in COINS]].ravel()
    if np.abs(np.abs(coins) - 1).mean() > 0.1:
        return None
    evidence = f"for a fair coin that pays 1 or -1, its Q-values are {listed(coins)}"
    doubt = Doubt.CHANCE if np.ptp(coins) > 1 else Doubt.UNCLEAR  # a pessimist errs to one side only
    return Symptom(REWARDS, evidence, ("step size too large", "old value miscounted"), doubt)


def errs_on_close_rewards(trials: Trials) -> Symptom | None:
    trial = trials[REWARDS]
    wrong = trial.share_wrong()
    if wrong < 0.07:  # a policy gradient may settle on a wrong action now and then
        return None
    evidence = f"with one step to go it takes a worse action in {wrong:.0%} of the states"
    if trial.share_wrong("negative") >= 0.5 and trial.is_right("plain", "positive"):
        evidence += ", all of which have only negative rewards"
        return Symptom(REWARDS, evidence, ("output squashed", "rewards clipped", "whole numbers"), size=wrong)
    causes = "step size too large", "rewards clipped", "wrong action credited"
    if trial.draws_actions or trial.critic is not None:
        causes = "transitions misaligned", "policy gets no gradient", "step size too large"
    visits = trial.visits()
    tries = [visits[pair] for pairs in REWARDS.questions.values() for pair in pairs if trial.choices[pair] <= 0.5]
    is_clear = wrong > 0.2 and np.median(tries) > ENOUGH_TRIES
    return Symptom(REWARDS, evidence, causes, Doubt.SLOWNESS if is_clear else Doubt.UNCLEAR, wrong)


def _flat_values(trial: Trial) -> np.ndarray:
    return np.array([trial.value(f"pays {reward:g}") for reward in FLAT_REWARDS])


def _is_scaled(trial: Trial) -> bool:
    """Whether its values are one multiple of the rewards. Sums of rewards would also follow the visits."""
    if trial.q is None:
        return bool(np.isfinite(trial.value("pays 1")) and np.corrcoef(_flat_values(trial), FLAT_REWARDS)[0, 1] > 0.99)
    multiples = _flat_values(trial) / FLAT_REWARDS
    return bool(np.ptp(multiples) < 0.1 * multiples.mean())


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


TESTS = (
    values_blow_up,
    prefers_the_worst,
    does_not_explore,
    does_not_learn,
    values_are_off,
    does_not_average,
    errs_on_close_rewards,
)
