"""Where runs are done: in local processes, on a Dask cluster, or by any `concurrent.futures` executor."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from multiprocessing.util import Finalize
from typing import Any

import loky

from rl_agents.core.extras import import_extra
from rl_envs.utils.arguments import check_count

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
MEMORY_ALLOWANCE = {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}  # by default, loky takes the import of torch for a leak
MAX_WORKERS = 1_024
CONNECT_SECONDS = 10


def check_workers(workers: int | None, executor: Executor | None, scheduler: str | None) -> None:
    if sum(each is not None for each in (workers, executor, scheduler)) > 1:
        raise ValueError("give only one of workers, executor and scheduler")
    if workers is not None:
        check_count("workers", workers, 1, MAX_WORKERS)


@contextlib.contextmanager
def opened(workers: int | None, executor: Executor | None, scheduler: str | None) -> Iterator[Executor]:
    """The executor to use. One that the user gave is left open."""
    if executor is not None:
        yield executor
    elif scheduler is not None:
        distributed = import_extra("distributed", "a scheduler")
        with distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            yield client.get_executor(pure=False)
    else:
        with LocalWorkers(int(workers or loky.cpu_count())) as local:
            yield local


class LocalWorkers(Executor):
    """Each worker is a process pool of its own, so that one that dies takes only its own run with it."""

    def __init__(self, count: int) -> None:
        self._threads = ThreadPoolExecutor(count)
        self._pools: dict[int, Any] = {}
        self._busy: set[int] = set()
        self._lock, self._is_closed = threading.Lock(), False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._call, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Kill the workers that are still busy: by now each result is stored, or the user has asked to stop."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_closed = True
            for thread, pool in self._pools.items():
                pool.shutdown(kill_workers=thread in self._busy)

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        with self._lock:
            if self._is_closed:
                raise RuntimeError("the workers have been shut down")
            if thread not in self._pools:
                self._pools[thread] = loky.ProcessPoolExecutor(
                    1, initializer=_tie_to_parent, initargs=(os.getpid(),), env=ONE_THREAD | MEMORY_ALLOWANCE
                )
            future = self._pools[thread].submit(function, *args, **kwargs)
            self._busy.add(thread)
        try:
            return future.result()
        except loky.BrokenProcessPool:
            with self._lock:
                del self._pools[thread]
            raise RuntimeError("its worker process died, by a crash, a kill or a lack of memory") from None
        finally:
            self._busy.discard(thread)


def _tie_to_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Finalize(None, os._exit, (0,), exitpriority=-1_000)  # at its end, wait for no thread that an agent has left running
    threading.Thread(target=watch, daemon=True).start()
