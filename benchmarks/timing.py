"""What the benchmarks share. Import this first: it holds the numerical libraries to one thread."""

import os
import time
from collections.abc import Callable
from typing import Any

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[variable] = "1"


def best_time(work: Callable[[], Any], repeats: int = 5, patience: float = 20.0) -> float:
    """The least time of up to `repeats` calls; fewer once `patience` seconds are spent."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < patience:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def report(name: str, ours: str, peer: str, ratio: float, target: float | None) -> None:
    verdict = "" if target is None else f"  target {target:g}: {'met' if ratio >= target else 'MISSED'}"
    print(f"{name:42} ours {ours:>14}   peer {peer:>22}   ratio {ratio:7.2f}{verdict}", flush=True)
