"""Are its values of a last step the rewards themselves? The shape of the error tells the cause."""

import numpy as np

from rl_agents.checking.probes import COINS, FLAT_REWARDS, FUTURE, GAMMA, NEXT_EPISODE, REWARDS
from rl_agents.checking.symptoms.symptom import (
    TOLERANCE,
    Causes,
    Confounder,
    Symptom,
    Trials,
    listed,
    shows_logits,
    shows_values,
)
from rl_agents.checking.trials import Trial

HUGE = 50  # no return on a probe is above 3


def values_blow_up(trials: Trials) -> Symptom | None:
    for trial in (trials[REWARDS], trials[FUTURE]):
        values = trial.q if trial.critic is None else trial.critic
        if values is None or shows_logits(trials[REWARDS]) or not trial.discounts:
            return None
        used = np.abs(values[trial.visits().sum(axis=1) > 0])
        if used.size and not used.max() < HUGE and not _is_scaled(trials[REWARDS]):
            causes: Causes = "sign of the update", "step size too large", "old value miscounted"
            if trial.fraction_wrong() < 0.3 and used.max() < len(trial.moves):
                causes = "old value miscounted", "rewards rescaled", "step size too large"
            elif trial.probe is FUTURE and trials[REWARDS].value("pays 1") > 3:
                causes = "old value miscounted", "rewards rescaled"
            elif trial.probe is FUTURE:
                causes = "sum in place of max", "step size too large", "dropped discount"
            evidence = f"its values reach {used.max():.3g}, where no return is above 3"
            return Symptom(trial.probe, evidence, causes, Confounder.LUCK)
    return None


def values_are_off(trials: Trials) -> Symptom | None:
    trial = trials[REWARDS]
    if not shows_values(trials):
        return None
    flat, paid = flat_values(trial), np.array(FLAT_REWARDS)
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
    confounder = Confounder.LUCK if np.ptp(coins) > 1 else Confounder.UNCLEAR  # a pessimist errs to one side only
    return Symptom(REWARDS, evidence, ("step size too large", "old value miscounted"), confounder)


def flat_values(trial: Trial) -> np.ndarray:
    return np.array([trial.value(f"pays {reward:g}") for reward in FLAT_REWARDS])


def _is_scaled(trial: Trial) -> bool:
    """Whether its values are one multiple of the rewards. Sums of rewards would also follow the visits."""
    if trial.q is None:
        return bool(np.isfinite(trial.value("pays 1")) and np.corrcoef(flat_values(trial), FLAT_REWARDS)[0, 1] > 0.99)
    multiples = flat_values(trial) / FLAT_REWARDS
    return bool(np.ptp(multiples) < 0.1 * multiples.mean())
