"""The examples, and every Python snippet of the manual, run as a user would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jupytext
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

from rl_agents.experiments.registry import AGENTS
from rl_envs.registration import ENVIRONMENTS
from tests.helpers import blank_pictures, command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
BOOK = ROOT / "examples" / "13_sutton_and_barto.py"  # test_book_figures.py runs its cells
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


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_the_snippets_run(page, tmp_path):
    for name, text in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "page.py").write_text("\n".join(snippets(page)), "utf-8")
    assert run("page.py", tmp_path) == 0


def run_as_notebook(script, folder):
    """The notebook's code cells, with their outputs."""
    notebook = jupytext.read(script)
    # With no folders to search, the only kernel is that of this Python.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), ip="127.0.0.1")
    settings = {"QUICK": "1", "MPLBACKEND": "module://matplotlib_inline.backend_inline", "IPYTHONDIR": str(folder)}
    NotebookClient(notebook, kernel, timeout=300).execute(cwd=folder, env=os.environ | settings, cleanup_kc=True)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.slow
@pytest.mark.parametrize("script", [each for each in EXAMPLES if each != BOOK], ids=lambda script: script.name)
def test_the_examples_run_as_notebooks(script, tmp_path):
    cells = run_as_notebook(script, tmp_path)
    assert any(cell.outputs for cell in cells)
    # A notebook shows a figure at the end of the cell that made it, and closes it. What later cells draw is lost.
    for cell in cells:
        shown = sum("image/png" in output.get("data", {}) for output in cell.outputs)
        assert shown == cell.source.count("savefig("), cell.source
    assert not blank_pictures(tmp_path / "figures")


# Two quick ones are enough: the snippets above run workers from a script.
@pytest.mark.slow
@pytest.mark.parametrize("name", ["01_lecture_problems.py", "05_your_own_mdp.py"])
def test_the_examples_run_as_scripts(name, tmp_path):
    assert run(ROOT / "examples" / name, tmp_path) == 0


def test_every_example_is_listed():
    text = (ROOT / "examples" / "README.md").read_text("utf-8")
    assert all(f"]({script.name})" in text for script in EXAMPLES)


@pytest.mark.slow
def test_the_example_experiment_runs(tmp_path):
    subprocess.run(command("compare", ROOT / "examples" / "experiment.toml", "--seeds=1"), cwd=tmp_path, check=True)
    assert "bridge,dyna-q" in (tmp_path / "results" / "results.csv").read_text()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "examples" / "README.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r'(?:\]\(|src=")(?!https)([^)"#]*)#?([^)"]*)', page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_env_and_agent_of_ours_is_described():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert all(f"images/{env_id}.png" in text for env_id in ENVIRONMENTS)
    assert all(f"`{name}`" in text for name, target in AGENTS.items() if target.startswith("rl_agents"))
