"""From trials to what is wrong with them.

A fault in the basics would spoil the later probes too, and be given the wrong name there. So each group of tests stops
at its first symptom, and the later groups count only if the earlier ones have none.
"""

from rl_agents.checking.probes import REWARDS
from rl_agents.checking.symptoms import endings, env_usage, future, rewards, seeding, values
from rl_agents.checking.symptoms.symptom import (
    LONG_RUN,
    Confounder,
    Symptom,
    Trials,
    first_of,
    is_long,
    is_monte_carlo,
    shows_logits,
)

__all__ = ["LONG_RUN", "Confounder", "Symptom", "Trials", "is_long", "notes_on", "symptoms_of"]

BASIC_TESTS = (
    values.values_blow_up,
    rewards.prefers_the_worst,
    rewards.does_not_explore,
    rewards.does_not_learn,
    values.values_are_off,
    values.does_not_average,
    rewards.errs_on_close_rewards,
    *future.BASIC_TESTS,
)


def symptoms_of(trials: Trials) -> list[Symptom]:
    found = first_of(trials, *env_usage.FATAL)
    if found:
        return found
    seeds = first_of(trials, *seeding.TESTS)
    if found := first_of(trials, *BASIC_TESTS):
        return seeds + found
    for tests in ((*env_usage.ACTING_TESTS, *future.TESTS), endings.TERMINATION_TESTS, endings.TRUNCATION_TESTS):
        found += first_of(trials, *tests)
    return seeds + (found or first_of(trials, endings.misvalues_the_time_limit))


def notes_on(trials: Trials) -> list[str]:
    """What limits the check, or may be meant."""
    trial = trials[REWARDS]
    played = trial.played_right("plain")
    short = min(trials, key=lambda each: each.steps / each.job.steps)
    notes = {
        f"Given {short.job.steps:,} steps, it took only {short.steps:,}. Let its loop run for total_timesteps steps, "
        "or the check cannot tell slow from wrong.": short.steps < short.job.steps / 2 - 500,
        "It shows no Q-values and no critic, so only its choices were checked.": trial.q is None
        and trial.critic is None,
        "Its outputs look like a policy's, not like Q-values, so only its choices were checked.": shows_logits(trial),
        "VecNormalize rescales its rewards, so only its choices were checked.": trial.scales_rewards,
        "It does not aim at discounted return, so its values and its discount were not checked.": not trial.discounts,
        "It seems to learn from whole returns, so it cannot see past a time limit.": is_monte_carlo(trials),
        f"Late in training it took the better action only {played:.0%} of the time. If that is not meant, "
        "see that epsilon falls, and is the chance of the random action.": played < 0.65 and trial.is_right("plain"),
    }
    return [note for note, applies in notes.items() if applies]
