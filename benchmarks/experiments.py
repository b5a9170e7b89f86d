"""Whole comparisons: many seeds beside a plain Python loop, two workers beside one, and the default command."""

from timing import best_time, report  # isort: skip

import os
import subprocess
import sys
import tempfile

from learning import plain_q_learning

from rl_agents import compare

LAKE = "ExactFrozenLake-v0"


def timed_command(*flags: str) -> float:
    """The wall time of `exact-rl compare`, from the start of Python to the last output file."""
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-c", "from rl_agents.cli import main; main()", "compare", *flags, "--out", out]
        return best_time(lambda: subprocess.run(line, check=True, capture_output=True), repeats=1)


def main() -> None:
    timed_command("--seeds=1", "--steps=1000")  # compiles, if this is the first run ever
    plain = best_time(lambda: [plain_q_learning(100_000, seed) for seed in range(30)], repeats=1)
    ours = timed_command(f"--env={LAKE}", "--agent=q-learning", "--seeds=1000", "--steps=100000")
    report("1,000 seeds, beside 30 of a plain loop", f"{ours:.1f} s", f"{plain:.1f} s", plain / ours, 6)
    in_python = best_time(
        lambda: compare(LAKE, "q-learning", seeds=1_000, total_timesteps=100_000, progress_bar=False), 1
    )
    report("the same from Python, with no report", f"{in_python:.1f} s", f"{plain:.1f} s", plain / in_python, 6)
    deep = f"--env={LAKE}", "--agent=dqn", "--agent=ppo", "--seeds=4", "--steps=50000"
    two, one = (timed_command(*deep, f"--workers={count}") for count in (2, 1))
    report("SB3 runs, two workers beside one", f"{two:.1f} s", f"{one:.1f} s", one / two, 1.7)
    print(f"the default comparison takes {timed_command():.0f} s", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        print(f"with all its compiling it takes {timed_command():.0f} s")


if __name__ == "__main__":
    main()
