import subprocess

import pytest

from benchmarks.planted import source
from tests.helpers import command


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "options", "status", "words"),
    [
        ("", "", [], 0, "passed every check"),
        ("gamma * future", "future", [], 1, "Likely bug: dropped discount"),
        ("", "", ["--steps", "100"], 3, "Undecided"),
        ("env.action_space.n", "env.actions", [], 2, 'mine.py", line'),
        ("ALPHA = 0.1", "ALPHA = 0.1; __import__('argparse').ArgumentParser().parse_args()", [], 0, "passed"),
        ("ALPHA = 0.1", "raise SystemExit(0)", [], 2, "SystemExit"),
        ("def train(", "def fit(", [], 2, "unknown name in mine"),
    ],
)
def test_the_exit_status_tells_the_result(old, new, options, status, words, tmp_path):
    (tmp_path / "mine.py").write_text(source("q_learning").replace(old, new))
    done = subprocess.run(command("check", "mine:train", *options), cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status
    assert words in done.stdout + done.stderr
