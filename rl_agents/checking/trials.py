"""One training run on one probe, and all that can be read from it afterwards."""

import contextlib
import os
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rl_agents.adapters import Greedy, Policy, objective_for
from rl_agents.adapters.critics import read_critic, split_critic
from rl_agents.adapters.greedy import is_module
from rl_agents.adapters.policy import NoAction, WrongAnswer
from rl_agents.checking.probe_envs import ProbeEnv, Runaway, UsageLog
from rl_agents.checking.probes import GAMMA, PROBES, Probe
from rl_agents.checking.trainers import Trainer
from rl_agents.evaluation.scored_env import ScoredEnv
from rl_agents.experiments.single_run import one_thread
from rl_agents.planning import Discounted
from rl_envs import MDP
from rl_envs.state import global_generators, is_users

STARTED = 50  # steps. An error before this is no bug in the learning: the code does not fit the probe
UNUSED = "The env that the check gave it was never stepped in this process. Does the code make an env of its own?"
FEW_ASKS, MANY_ASKS = 6, 200  # calls of a policy per state: if its answers agree, and if it turns out to sample


class Job(NamedTuple):
    probe: str
    steps: int
    seed: int
    observation: str
    global_seed: int  # of the generators that the code ought to seed itself


@dataclass
class Trial:
    job: Job
    record: UsageLog
    choices: np.ndarray  # (S, A) probabilities, with zeros where it has no action
    q: np.ndarray | None = None
    critic: np.ndarray | None = None
    discounts: bool = True  # or it says that it has another objective
    scales_rewards: bool = False  # under SB3's VecNormalize
    crash: str = ""
    ran_away: bool = False
    moves: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.moves, self.record.moves = np.array(self.record.moves, np.int16).reshape(-1, 2), []

    @property
    def probe(self) -> Probe:
        return PROBES[self.job.probe]

    @property
    def steps(self) -> int:
        """The budget, or the steps taken if it stopped well short. A vector env may spend a step on each reset."""
        resets = sum(len(use.seeds) for use in self.record.uses)
        return len(self.moves) if 0 < len(self.moves) < 0.9 * self.job.steps - resets else self.job.steps

    @property
    def draws_actions(self) -> bool:
        return not np.isin(self.choices, (0, 1)).all()

    def answers(self, *questions: str) -> np.ndarray:
        """For each state of these questions: 1 if the right action is the likelier, -1 if the other is, or else 0."""
        states, right = self._asked(questions)
        return np.sign(self.choices[states, right] - self.choices[states, 1 - right])

    def is_right(self, *questions: str) -> bool:
        return bool((self.answers(*questions) > 0).all())

    def is_wrong(self, *questions: str) -> bool:
        return bool((self.answers(*questions) < 0).all())

    def fraction_wrong(self, *questions: str) -> float:
        """The fraction of these questions' states that it does not get right. By default, of all questions."""
        return float((self.answers(*questions or self.probe.questions) <= 0).mean())

    def value(self, state: str) -> float:
        """The agent's own estimate: its critic's, or its highest Q."""
        at = self.probe.numbers[state]
        return float(self.critic[at] if self.critic is not None else np.nan if self.q is None else self.q[at].max())

    def spread(self, good: str = "good", bad: str = "bad") -> float:
        """Half the difference of two values, which is free of any bonus or penalty that both have."""
        return (self.value(good) - self.value(bad)) / 2

    def fractions_learnt(self) -> np.ndarray:
        """How far its values, and its policy if that is stochastic, have come from nothing to the exact answer."""
        states, right = self._asked(tuple(self.probe.questions))
        by_policy = 2 * self.choices[states, right].mean() - 1 if self.draws_actions else np.nan
        by_values = self.spread("pays 2", "pays -1") / 1.5 if "pays 2" in self.probe.numbers else self.spread()
        return np.array([by_values, by_policy])

    def mean_q(self) -> float:
        """The exact Q-values average about 0, so a mean far from that is left over from the initial values."""
        return np.nan if self.q is None else float(self.q[:-1].mean())

    def visits(self, start: float = 0, stop: float = 1) -> np.ndarray:
        """(S, A) counts, in this part of the training."""
        counts = np.zeros(self.choices.shape, int)
        np.add.at(counts, tuple(self.moves[int(start * len(self.moves)) : int(stop * len(self.moves))].T), 1)
        return counts

    def played_right(self, asked: str | tuple[str, ...], start: float = 0.8, stop: float = 1) -> float:
        """The share of right actions in this part of the training; NaN if there were too few to tell."""
        states, right = self._asked((asked,) if isinstance(asked, str) else asked)
        visits = self.visits(start, stop)
        return visits[states, right].sum() / total if (total := visits[states].sum()) >= 50 else np.nan

    def _asked(self, questions: tuple[str, ...]) -> np.ndarray:
        return np.array([pair for question in questions for pair in self.probe.questions[question]]).T


def run_trial(trainer: Trainer, job: Job) -> Trial:
    probe = PROBES[job.probe]
    record = UsageLog(job.steps)
    env, nothing = ProbeEnv(probe, job.observation, record), np.zeros(probe.mdp.action_mask.shape)
    with global_generators(job.global_seed), one_thread(), _silence():
        try:
            trained = trainer(env, GAMMA, job.seed, job.steps)
        except Runaway:
            return Trial(job, record, nothing, ran_away=True)
        except SystemExit as error:  # which would end the check, and perhaps look like a pass
            raise ValueError(f"the code called exit({error.code!r}) before it returned an agent") from error
        except Exception as error:
            if len(record.moves) < STARTED:
                error.add_note(_about(env, job))
                raise
            return Trial(job, record, nothing, crash=_described(error))
        try:
            return _read(trained, job, record)
        except Exception as error:
            error.add_note("This is about what train returned." if record.moves else UNUSED)
            raise


def _read(trained: Any, job: Job, record: UsageLog) -> Trial:
    if trained is None:
        raise ValueError("train returned None. Return what it has learnt: an agent, a function, a table or Greedy(q)")
    agent, critic = split_critic(trained)
    scored_env = ScoredEnv(ProbeEnv(PROBES[job.probe], job.observation, UsageLog()).env)
    mdp = scored_env.model.mdp
    policy = scored_env.policy(
        Greedy(agent) if is_module(agent) and not hasattr(agent, "predict") else agent, True, mdp
    )
    choices, observations = np.zeros(mdp.action_mask.shape), mdp.observations(np.arange(mdp.n_states))
    for pairs in PROBES[job.probe].questions.values():
        for state, _ in pairs:
            choices[state] = _action_probabilities(policy, mdp.observations[state])
    return Trial(
        job,
        record,
        choices,
        _q_values(policy, mdp),
        policy.state_values(observations) if critic is None else read_critic(critic, mdp),
        discounts=isinstance(objective_for(agent), Discounted) or not hasattr(agent, "objective"),
        scales_rewards=getattr(getattr(policy, "normaliser", None), "norm_reward", False),
    )


def _q_values(policy: Policy, mdp: MDP) -> np.ndarray | None:
    """The Q-values of all states, the end included. What a dict has no entry for counts as 0."""
    q = policy.q_values(mdp.observations(np.arange(mdp.n_states)))
    if q is None or np.shape(q) != mdp.action_mask.shape:
        return policy.q_table_for(mdp)
    return np.where(np.isnan(q) | np.isneginf(q), 0, q) if policy.lookups else np.asarray(q, float)


def _action_probabilities(policy: Policy, observation: Any) -> np.ndarray:
    """Unlike a score, this has to put up with a policy that is broken in some states."""
    counts = np.zeros(policy.n_actions)
    for asked in range(1, MANY_ASKS + 1):
        try:
            answer = policy.answer(observation, None, None, True)[0]
            choice = policy.choice(answer, observation)
        except (NoAction, KeyError):
            break
        except WrongAnswer as error:
            if "nan" in str(error):
                break
            raise
        if not isinstance(choice, int):
            return choice
        counts[choice] += 1
        if asked == FEW_ASKS == counts.max():
            break
    return counts / max(counts.sum(), 1)


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """The code runs many times, and its progress lines would bury the report."""
    with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink), warnings.catch_warnings(action="ignore"):
        yield


def _about(env: ProbeEnv, job: Job) -> str:
    hint = ' (observation="one_hot" would give vectors)' * (job.observation == "discrete")
    return (
        f"The check gave it a Gymnasium env with observations {env.observation_space}{hint} and actions "
        f"{env.action_space}. Its reset returns 2 values, and its step 5."
    )


def _described(error: Exception) -> str:
    frames = list(traceback.walk_tb(error.__traceback__))
    frame, line = ([each for each in frames if is_users(each[0].f_globals.get("__name__", ""))] or frames)[-1]
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line} ({os.path.basename(frame.f_code.co_filename)}, line {line})"
