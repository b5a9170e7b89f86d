"""Does it weigh what comes later as it should?"""

import numpy as np

from rl_agents.checking.probes import ENDINGS, FUTURE, GAMMA, NEXT_EPISODE, REWARDS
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

DISCOUNT_TOLERANCE = 0.1


def learns_only_the_first_step(trials: Trials) -> Symptom | None:
    trial = trials[FUTURE]
    wrong = trial.fraction_wrong("second step")
    if wrong < 0.5 or (shows_values(trials) and abs(trial.spread()) > TOLERANCE):
        return None
    evidence = f"offered 1 or -1 at an episode's second step, it misses the 1 in {wrong:.0%} of the states"
    causes = "state not advanced", "transitions misaligned", "buffer holds references"
    return Symptom(FUTURE, evidence, causes)


def last_values_are_off(trials: Trials) -> Symptom | None:
    trial = trials[FUTURE]
    if not shows_values(trials):
        return None
    values = [trial.value(state) for state in ("good", "bad", "nothing", "after the gift")]
    good, bad, nothing, after_gift = values
    causes: Causes
    if (size := after_gift - nothing) > 0.5:
        evidence = f"a last step that pays nothing is worth {after_gift:.2g} to it, if the step before it paid 1"
        causes = "running total as reward", "returns in the wrong order", "transitions misaligned"
    elif (size := max(abs(trial.spread() - 1), abs((good + bad) / 2 - nothing))) > TOLERANCE:
        evidence = f"late in an episode, its values for last rewards of 1, -1 and 0 are {listed(values[:3])}"
        if abs((good + bad) / 2 - nothing) > TOLERANCE / 2:  # a wrong rule would treat both signs alike
            causes = "gradients not cleared", "step size too large", "transitions misaligned"
        elif trial.critic is not None:
            causes = "transitions misaligned", "returns in the wrong order", "critic's target wrong"
        else:
            causes = "transitions misaligned", "target not detached", "wrong state updated"
    else:
        return None
    return Symptom(FUTURE, evidence, causes, size=size)


def clips_rewards(trials: Trials) -> Symptom | None:
    trial = trials[FUTURE]
    if trial.is_wrong("large") and not trial.is_wrong("impatient") and not shows_values(trials):
        evidence = "it prefers -3 and then 1 to 0 and then -1"
        return Symptom(FUTURE, evidence, ("rewards clipped", "rewards distorted", "output squashed"))
    return None


def does_not_look_ahead(trials: Trials) -> Symptom | None:
    trial = trials[FUTURE]
    is_blind = shows_values(trials) and trial.discounts and not _discount(trial) > 0.4
    if trial.is_right("one ahead") and not is_blind:
        return None
    evidence = "it does not prefer -0.2 and then 1 to 0.2 and then -1"
    if is_blind:
        evidence = f"a step before rewards of 1 and -1 its values are {_later_values(trial)}, not {GAMMA} and -{GAMMA}"
    causes: Causes = "no bootstrapping", "target network never updated", "next state wrong"
    if trials[ENDINGS].is_wrong("ends") or _crosses_episodes(trials):
        evidence += ", yet it looks ahead where the episode has ended"
        causes = "end mask inverted", "end mask a step off", "transitions misaligned"
    elif trial.q is not None and shows_values(trials):
        fit, causes = _best_fitting_target(trial)
        evidence += fit
    elif trial.critic is not None:
        causes = "no bootstrapping", "end mask a step off", "returns in the wrong order"
        if not is_blind:
            evidence += ", though its critic looks ahead"
            causes = "advantage wrong", "transitions misaligned", "no bootstrapping"
    elif trial.draws_actions or shows_logits(trials[REWARDS]):
        causes = "advantage wrong", "returns normalised in each episode", "returns in the wrong order"
    return Symptom(FUTURE, evidence, causes, size=GAMMA - max(_discount(trial), 0) if is_blind else 1.0)


def discounts_too_little(trials: Trials) -> Symptom | None:
    trial = trials[FUTURE]
    discount = _discount(trial) if shows_values(trials) else np.nan
    causes: Causes = "dropped discount", "discount written into the code"
    if discount > GAMMA + DISCOUNT_TOLERANCE:
        evidence = f"told gamma {GAMMA}, its values fall by a factor of {discount:.2f} a step"
        if discount > 1.15:
            causes = "sum in place of max", "dropped discount"
        elif discount < 0.975:
            causes = "discount written into the code", "settings swapped", "dropped discount"
    elif trial.is_wrong("impatient") and trial.discounts:
        evidence = f"at gamma {GAMMA} it prefers 1 two steps later to 0.65 now"
        if trial.critic is not None and abs(discount - GAMMA) < DISCOUNT_TOLERANCE:
            causes = "advantage wrong", *causes
    else:
        return None
    return Symptom(FUTURE, evidence, causes, Confounder.LUCK)


def discounts_too_much(trials: Trials) -> Symptom | None:
    trial = trials[FUTURE]
    discount = _discount(trial) if shows_values(trials) else np.nan
    causes: Causes = "discount applied twice", "discount written into the code", "settings swapped"
    if discount < GAMMA - DISCOUNT_TOLERANCE:
        evidence = f"told gamma {GAMMA}, its values fall by a factor of {discount:.2f} a step"
        if abs(discount - GAMMA**2) > 0.06:
            causes = "settings swapped", "discount written into the code", "next state wrong"
        return Symptom(FUTURE, evidence, causes, size=GAMMA - discount)
    if trial.is_wrong("two ahead"):
        evidence = "it looks one step ahead, but not two"
        return Symptom(FUTURE, evidence, ("target network never updated", "no bootstrapping", "advantage wrong"))
    if trial.is_wrong("patient") and trial.discounts:
        evidence = f"at gamma {GAMMA} it prefers 0.34 now to 1 two steps later"
        return Symptom(FUTURE, evidence, ("advantage wrong", *causes) if trial.critic is not None else causes)
    return None


def ignores_the_best_next_action(trials: Trials) -> Symptom | None:
    """An on-policy agent expects what it really does next, so that is the least that any agent may expect."""
    trial = trials[FUTURE]
    least = GAMMA * (2 * trial.played_right("second step", 0.5) - 1)
    is_random = trial.played_right(("now", "large", "one ahead", "two ahead", "second step"), 0.6) < 0.52
    if is_random and trial.fraction_wrong("best next") > 0.7:
        evidence = "it plays at random to the end, and learns what that play is worth"
        return Symptom(FUTURE, evidence, ("exploration never fades", "exploration backwards", "mean in place of max"))
    if trial.q is not None and shows_values(trials) and trial.is_right("second step"):
        expected = float(np.mean([trial.value("door 0"), trial.value("door 1")]))
        expected -= GAMMA * trial.value("nothing")
        if not expected < least - 1.5 * TOLERANCE:
            return None
        evidence = (
            f"before a choice of 1 or -1 its Q is {listed([expected])}, where its own play earns {least:.2g} or more"
        )
        causes = ("min in place of max", "next action wrong", "mean in place of max")
        causes = causes if expected < -0.3 else causes[::-1]
        return Symptom(FUTURE, evidence, causes, size=least - expected)
    if trial.is_wrong("best next") and trial.is_right("second step") and least > 0.45:
        evidence = "it will not pay 0.25 for a choice of 1 or -1, though it makes that choice well"
        return Symptom(FUTURE, evidence, ("next action wrong", "mean in place of max", "min in place of max"))
    return None


def is_swayed_by_a_toss(trials: Trials) -> Symptom | None:
    """A state's value does not depend on how it was reached, unless errors flow forwards in time."""
    trial = trials[FUTURE]
    if (
        not shows_values(trials)
        or not abs(excess := trial.spread("heads", "tails") - trial.spread()) > 0.75 * TOLERANCE
    ):
        return None
    values = listed([trial.value("heads"), trial.value("tails")])
    evidence = f"it values rewards of 1 and -1 at {values}, but only after a coin toss"
    first = "returns in the wrong order" if excess > 0 else "target not detached"
    return Symptom(FUTURE, evidence, (first, "transitions misaligned"), size=abs(excess))


def stops_learning(trials: Trials) -> Symptom | None:
    trial = trials[FUTURE]
    if np.isnan(trial.played_right("late", 0)):  # it has hardly met these states
        return None
    if trial.q is not None and shows_values(trials):
        has_learnt = np.mean([trial.q[pair] for pair in FUTURE.questions["late"]]) > trial.value("good") - 0.5
    else:
        has_learnt = trial.played_right("late", 0.9) > 0.6
    if trial.is_right("late") and has_learnt:
        return None
    evidence = "it learns little or nothing about states that first come up halfway through its budget"
    causes = "replay buffer's indices", "step size too small", "exploration fades too fast"
    return Symptom(FUTURE, evidence, causes)


def errs_elsewhere(trials: Trials) -> Symptom | None:
    trial = trials[FUTURE]
    about_gamma = ("patient", "impatient") if trial.discounts else ()
    wrong = trial.fraction_wrong("now", "one ahead", "two ahead", "second step", *about_gamma)
    if wrong <= 0.1:
        return None
    evidence = f"with up to three steps to go it takes the worse action in {wrong:.0%} of the states"
    causes = "step size too large", "transitions misaligned", "next state wrong", "exploration fades too fast"
    return Symptom(FUTURE, evidence, causes, Confounder.SLOW_LEARNING if wrong > 0.3 else Confounder.UNCLEAR, wrong)


def _discount(trial: Trial) -> float:
    return trial.spread("good later", "bad later") / (trial.spread() or np.nan)


def _later_values(trial: Trial) -> str:
    return " and ".join(listed([trial.value(state)]) for state in ("good later", "bad later"))


def _crosses_episodes(trials: Trials) -> bool:
    return trials[NEXT_EPISODE].is_wrong("next reward", "next start")


def _best_fitting_target(trial: Trial) -> tuple[str, Causes]:
    """Which mistaken target do its Q-values satisfy best, given its own values of the next states?"""
    q, visits = trial.q, trial.visits()
    assert q is not None
    going_on = [(*pair, FUTURE.numbers[edge.to]) for pair, edge in FUTURE.certain_edges.items() if edge.to != "end"]
    states, actions, next_states = np.array(going_on).T
    weights = visits[states, actions] + 1e-9
    future = (q[states, actions] - FUTURE.mdp.expected_rewards[states, actions]) / GAMMA
    fixed = np.bincount(next_states, weights * future)[next_states] / np.bincount(next_states, weights)[next_states]
    targets = [
        ("r alone", 0.0, ("no bootstrapping", "target network never updated", "end mask inverted")),
        ("r + gamma max Q(s)", q[states].max(axis=1), ("next state wrong", "buffer holds references")),
        ("r + gamma Q(s, a)", q[states, actions], ("next state wrong", "buffer holds references")),
        ("r + gamma argmax Q(s')", q[next_states].argmax(axis=1), ("argmax in place of max",)),
        ("r - gamma max Q(s')", -q[next_states].max(axis=1), ("sign of the update",)),
        ("r + 0.1 max Q(s')", 0.1 / GAMMA * q[next_states].max(axis=1), ("settings swapped", "discount applied twice")),
        (
            "r + a constant",
            np.average(future, weights=weights),
            ("max over the batch", "next state wrong", "target network never updated"),
        ),
    ]
    errors = [np.average(np.abs(future - each[1]), weights=weights) for each in targets]
    fixed_error = np.average(np.abs(future - fixed), weights=weights)
    is_table = np.ptp(q[FUTURE.numbers["end"]]) == 0  # a network has noise where it was never trained
    if min(errors) < (0.2 if is_table else min(1.5 * fixed_error + 0.01, 0.2)):
        name, _, causes = targets[int(np.argmin(errors))]
        return f"; they fit the target {name}", causes
    if fixed_error < 0.1:
        fit = "; they fit the target r + gamma f(s'), for an f that is not what it has learnt"
        return fit, ("target network never updated", "argmax in place of max", "no bootstrapping")
    return "", ("next state wrong", "transitions misaligned", "target network never updated")


BASIC_TESTS = learns_only_the_first_step, last_values_are_off, clips_rewards, does_not_look_ahead
TESTS = (
    discounts_too_little,
    discounts_too_much,
    ignores_the_best_next_action,
    is_swayed_by_a_toss,
    stops_learning,
    errs_elsewhere,
)
