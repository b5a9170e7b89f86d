"""Run trials in this process while they are quick, and in parallel workers once they are not."""

import contextlib
import pickle
import time

import cloudpickle
import loky

from rl_agents.checking.trainers import Trainer
from rl_agents.checking.trials import Job, Trial, run_trial
from rl_agents.experiments.payloads import sync_variable, variables_to_send
from rl_agents.experiments.workers import LocalWorkers
from rl_envs.state import Fingerprint

WORTH_WORKERS = 4.0  # seconds of work left. A worker takes about as long to start, if it has to import torch


class TrialRunner(contextlib.ExitStack):
    """Runs jobs. With `workers=None`, the last trial's speed decides where; the results are the same either way."""

    def __init__(self, trainer: Trainer, workers: int | None) -> None:
        super().__init__()
        self._trainer, self._count = trainer, workers or loky.cpu_count()
        self._is_asked_for, self._seconds_per_step, self._runs_here = workers is not None, 0.0, 0
        self._pool: LocalWorkers | None = None
        self._payload = b""

    def __call__(self, jobs: list[Job]) -> list[Trial]:
        done: list[Trial] = []
        for at, job in enumerate(jobs):
            if self._pool is None and self._is_worth_workers(jobs[at:]):
                self._start_workers()
            if self._pool is not None and len(jobs) - at > 1:
                futures = [self._pool.submit(_run_packed, self._payload, each) for each in jobs[at:]]
                results = [future.result() for future in futures]
                if all(results):
                    return done + results
                self._pool, self._count = None, 1
            started = time.perf_counter()
            done.append(run_trial(self._trainer, job))
            self._seconds_per_step, self._runs_here = (time.perf_counter() - started) / job.steps, self._runs_here + 1
        return done

    def _is_worth_workers(self, jobs: list[Job]) -> bool:
        """The first trial is always here, so that an error in the code has its plain traceback."""
        seconds_left = self._seconds_per_step * sum(job.steps for job in jobs)
        return (
            self._count > 1
            and len(jobs) > 1
            and self._runs_here > 0
            and (self._is_asked_for or seconds_left > WORTH_WORKERS)
        )

    def _start_workers(self) -> None:
        """Workers get the user's variables as they are in this process, and not as they are in the files."""
        fingerprint = Fingerprint()
        try:
            fingerprint.of(self._trainer)
            self._payload = cloudpickle.dumps((self._trainer, variables_to_send(fingerprint)))
        except Exception:  # code that holds an open file, say, cannot be sent, and runs here
            self._count = 1
        else:
            self._pool = self.enter_context(LocalWorkers(self._count))


def _run_packed(payload: bytes, job: Job) -> Trial | None:
    """None if the code cannot be rebuilt here, as when it is from a test file that only pytest can import."""
    try:
        trainer, variables = pickle.loads(payload)
        for each in variables:
            sync_variable(each)
    except Exception:
        return None
    return run_trial(trainer, job)
