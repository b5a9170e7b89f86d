"""One seed should fix a run, and another should give another."""

import numpy as np

from rl_agents.checking.probes import ENDINGS, FUTURE, REWARDS
from rl_agents.checking.symptoms.symptom import Confounder, Symptom, Trials

OPENING = 60  # steps, in which most agents still act at random


def twins_differ(trials: Trials) -> Symptom | None:
    one, other = trials.twins
    shared = min(len(one.moves), len(other.moves))
    differences = np.argwhere(one.moves[:shared] != other.moves[:shared])
    if len(differences):
        step, part = differences[0]
        place = f"from step {step + 1:,} on, " + ("where the env drew another state" if part == 0 else "in an action")
    elif all(_are_alike(getattr(one, name), getattr(other, name)) for name in ("q", "critic", "choices")):
        return None
    else:
        place = "in what they have learnt"
    evidence = f"two runs with one seed differ {place}"
    return Symptom(REWARDS, evidence, ("seed does not fix the run", "state left from an earlier run"), Confounder.NONE)


def seed_is_ignored(trials: Trials) -> Symptom | None:
    one, other = trials[FUTURE], trials[ENDINGS]
    seeds = [[use.seeds[0] for use in each.record.uses if use.steps][:1] for each in (one, other)]
    actions = one.moves[:OPENING, 1]
    is_random = len(actions) == OPENING and 0.2 < np.mean(actions[2:] != actions[:-2]) < 0.8
    if is_random and np.array_equal(actions, other.moves[:OPENING, 1]):
        return Symptom(FUTURE, "with two seeds it drew the same random actions", ("seed ignored",), Confounder.NONE)
    if seeds[0] == seeds[1] and seeds[0] not in ([], [None]):
        return Symptom(FUTURE, f"whatever its seed, it gives the env {seeds[0][0]}", ("seed ignored",), Confounder.NONE)
    return None


def envs_share_a_seed(trials: Trials) -> Symptom | None:
    """An env for evaluation may have the seed of the one for training, but it takes another number of steps."""
    uses = [use for use in trials[REWARDS].record.uses if use.steps > 20 and use.seeds[0] is not None]
    if len(uses) > 1 and len({(use.seeds[0], use.steps) for use in uses}) == 1:
        evidence = f"all its {len(uses)} envs have the seed {uses[0].seeds[0]}, so they draw the same episodes"
        return Symptom(REWARDS, evidence, ("envs share a seed",), Confounder.NONE)
    return None


def _are_alike(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    return one is None or other is None or np.allclose(one, other, atol=1e-4, equal_nan=True)


TESTS = twins_differ, seed_is_ignored, envs_share_a_seed
