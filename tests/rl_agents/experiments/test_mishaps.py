"""Full disks, damaged files, two writers, slim containers."""

import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rl_agents import load_results
from rl_agents.experiments.store import Store
from tests.helpers import command, quick_compare, scores, without_outputs

MAZE = "LectureMaze-v0"
HEAVY = """
import pathlib
from rl_agents import RandomAgent

class Heavy(RandomAgent):
    def save(self, path):
        pathlib.Path(path).write_bytes(bytes(5_000_000))
"""


@pytest.mark.slow
def test_a_run_whose_agent_cannot_be_saved_fails_and_is_done_again(tmp_path):
    (tmp_path / "heavy.py").write_text(HEAVY)
    line = command("compare", "--env", MAZE, "--agent=heavy:Heavy", "--set=compiled=false", "--seeds=1", "--steps=10")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    limited = subprocess.run(line, cwd=tmp_path, preexec_fn=limit, capture_output=True, text=True)
    assert (limited.returncode, "could not be saved" in limited.stderr) == (1, True)
    subprocess.run(line, cwd=tmp_path, check=True)
    assert load_results(tmp_path / "results").agent_file(MAZE, "heavy:Heavy", 0).stat().st_size == 5_000_000


def test_a_write_that_fails_names_the_file(tmp_path):
    code = "import resource, rl_envs; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); "
    code += "rl_envs.get_mdp('Taxi-v4').save('a.zip')"
    failed = subprocess.run([sys.executable, "-B", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert failed.stderr.splitlines()[-1].endswith("File too large: 'a.zip'")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_second_writer_is_refused(tmp_path):
    with Store(tmp_path).locked():
        line = command("compare", "--agent=random", "--out", tmp_path)
        assert "another comparison is writing" in subprocess.run(line, capture_output=True, text=True).stderr
        with ThreadPoolExecutor(1) as thread, pytest.raises(ValueError, match="another comparison is writing"):
            thread.submit(quick_compare, MAZE, "random", out=tmp_path).result()
    assert not (tmp_path / "experiment.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["runs/*/seed-1.zip", "runs/*/seed-1-agent.zip", "models/*", "experiment.json"])
@without_outputs()
def test_only_what_is_damaged_is_done_again(pattern, tmp_path):
    def run():
        return scores(quick_compare(MAZE, "q-learning", seeds=3, total_timesteps=100, out=tmp_path))

    first = run()
    others = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/seed-[02]*")}
    (damaged := next(tmp_path.glob(pattern))).write_bytes(b"")
    if damaged.name == "seed-1.zip":
        assert load_results(tmp_path).missing == [(MAZE, "q-learning", 1)]
    assert run() == first
    assert damaged.stat().st_size
    assert others == {path: path.stat().st_mtime_ns for path in others}


@pytest.mark.slow
def test_the_command_ends_without_psutil_or_pgrep(tmp_path):
    (tmp_path / "psutil.py").write_text("raise ImportError")
    settings = os.environ | {"PATH": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        command("compare", "--env", MAZE, "--agent=planner", "--seeds=1", "--steps=10"),
        cwd=tmp_path,
        env=settings,
        timeout=60,
        capture_output=True,
    )
    assert (done.returncode, b"Traceback" in done.stderr) == (0, False)


@pytest.mark.slow
def test_a_damaged_cache_of_numbas_or_none_of_numba(tmp_path):
    def solved(**settings):
        return subprocess.check_output(command("solve", MAZE, "--gamma=0.9"), env=os.environ | settings)

    assert b"0.5033947226" in solved(NUMBA_CACHE_DIR=str(tmp_path))
    for index in (indexes := list(tmp_path.rglob("*.nbi"))):
        index.write_bytes(b"")
    assert b"0.5033947226" in solved(NUMBA_CACHE_DIR=str(tmp_path))
    assert all(index.stat().st_size for index in indexes)
    line = command(
        "compare", "--env", MAZE, "--agent=q-learning", "--seeds=2", "--steps=2000", "--out", tmp_path / "out"
    )
    subprocess.run(line, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    plain, usual = load_results(tmp_path / "out"), quick_compare(MAZE, "q-learning", seeds=2, total_timesteps=2_000)
    assert plain.final["value"].tolist() == pytest.approx(usual.final["value"].tolist())
