"""Whole comparisons: many seeds beside a plain Python loop, two workers beside one, and the default command."""

from timing import best_time, report  # isort: skip

import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from learning import plain_q_learning

from rl_agents import load_results


def timed_command(*flags: str, inspect: Callable[[str], Any] = lambda out: None) -> float:
    """The wall time of `exact-rl compare`, from the start of Python to the last output file."""
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-c", "from rl_agents.cli import main; main()", "compare", *flags, "--out", out]
        seconds = best_time(lambda: subprocess.run(line, check=True, capture_output=True), repeats=1)
        inspect(out)
    return seconds


def scoring_share(out: str) -> None:
    final = load_results(out).final
    share = final["scoring_seconds"].sum() / (final["scoring_seconds"].sum() + final["train_seconds"].sum())
    print(f"scoring takes {share:.1%} of the runs' time in the default comparison (target: under 10%)")


def main() -> None:
    timed_command("--agent=q-learning", "--seeds=1")  # compiles, if this is the first run ever
    plain = best_time(lambda: [plain_q_learning(100_000, seed) for seed in range(30)], repeats=1)
    ours = timed_command("--env=ExactFrozenLake-v0", "--agent=q-learning", "--seeds=1000", "--steps=100000")
    report("1,000 seeds, beside 30 of a plain loop", f"{ours:.1f} s", f"{plain:.1f} s", plain / ours, 1)
    deep = "--env=ExactFrozenLake-v0", "--agent=dqn", "--agent=ppo", "--seeds=4", "--steps=100000"
    two, one = (timed_command(*deep, f"--workers={count}") for count in (2, 1))
    report("SB3 runs, two workers beside one", f"{two:.1f} s", f"{one:.1f} s", one / two, 1.7)
    print(f"the default comparison takes {timed_command(inspect=scoring_share):.0f} s (target: under 180)")


if __name__ == "__main__":
    main()
