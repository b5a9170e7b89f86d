"""`check_agent`: check the arguments, run the rounds, and word the report."""

from collections.abc import Callable, Iterable
from typing import Any

from rl_agents.checking.probe_envs import OBSERVATIONS
from rl_agents.checking.report import AgentCheck, causes, report_of
from rl_agents.checking.rounds import DEFAULT_STEPS, examine
from rl_agents.checking.trainers import trainer_of
from rl_agents.checking.trial_runner import TrialRunner
from rl_agents.experiments.workers import check_workers
from rl_envs.utils.arguments import check_count, check_name

MAX_STEPS = 10_000_000


def check_agent(
    factory: Callable[..., Any] | None = None,
    total_timesteps: int = DEFAULT_STEPS,
    *,
    train: Callable[..., Any] | None = None,
    seed: int = 0,
    observation: str = "discrete",
    allow: Iterable[str] = (),
    workers: int | None = None,
) -> AgentCheck:
    """Train an agent on tiny problems with known answers, and name its likely bugs. In a test, `assert` the result.

    Args:
        factory: An agent's class, or `factory(env, gamma=, seed=)`, which makes an agent with `learn(total_timesteps)`
            and `predict`. SB3's algorithms will do.
        total_timesteps: The budget of one training run. Most runs get a quarter of it. From 20,000 on, a doubtful
            result gets a run of at least 60,000.
        train: In place of `factory`: `train(env, gamma, seed, total_timesteps)`, which returns anything that `evaluate`
            takes, or the pair (policy, critic). For a vector env, call `env()`: each call makes another env.
        seed: The first run's. Each further run has the next.
        observation: "discrete" for state numbers, or "one_hot" for flat vectors.
        allow: The names of problems that are meant, such as "rewards clipped".
        workers: How many processes to train in. By default one for each core, unless the runs are quick.
    """
    trainer = trainer_of(factory, train)
    steps = check_count("total_timesteps", total_timesteps, 1, MAX_STEPS)
    check_name("observation", observation, OBSERVATIONS)
    check_workers(workers, None, None)
    allowed = {allow} if isinstance(allow, str) else set(allow)
    for name in allowed:
        check_name("problem", name, causes())
    with TrialRunner(trainer, workers) as run:
        return report_of(examine(run, steps, check_count("seed", seed, 0), observation, allowed), steps)
