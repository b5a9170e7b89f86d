"""The examples, and every Python snippet of the manual, run as a user would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rl_agents.experiments.registry import AGENTS
from rl_envs.registration import ENVIRONMENTS
from tests.helpers import command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Stand-ins for Slurm's commands, which run a job on this machine.
SLURM = {
    "sbatch": 'bash -c "$(sed \'s/^[^#]/exec &/\' "$1")" >/dev/null 2>&1 &\necho $!',
    "scancel": 'kill "$1" || true',
}
LOOPBACK = {
    "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": "{'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0'}",
    "DASK_JOBQUEUE__SLURM__WORKER_EXTRA_ARGS": "['--host=127.0.0.1', '--dashboard-address=127.0.0.1:0', '--no-nanny']",
}


def snippets(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def run(script, folder):
    settings = {"QUICK": "1", "MPLBACKEND": "Agg", "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", **LOOPBACK}
    return subprocess.run([sys.executable, script], cwd=folder, env=os.environ | settings, timeout=300).returncode


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_the_snippets_run(page, tmp_path):
    for name, text in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "page.py").write_text("\n".join(snippets(page)), "utf-8")
    assert run("page.py", tmp_path) == 0


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_the_examples_run(script, tmp_path):
    assert run(script, tmp_path) == 0


def test_the_example_experiment_runs(tmp_path):
    subprocess.run(command("compare", ROOT / "examples" / "experiment.toml", "--seeds=1"), cwd=tmp_path, check=True)
    assert "bridge,dyna-q" in (tmp_path / "results" / "results.csv").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r'(?:\]\(|src=")(?!https)([^)"#]+)', page.read_text("utf-8")):
        assert (page.parent / target).exists()


def test_every_env_and_agent_of_ours_is_described():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert all(f"images/{env_id}.png" in text for env_id in ENVIRONMENTS)
    assert all(f"`{name}`" in text for name, target in AGENTS.items() if target.startswith("rl_agents"))
