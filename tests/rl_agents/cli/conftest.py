import sys

import pytest

from rl_agents.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, and gives its exit status, or message, and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["exact-rl", *line.split()])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, capsys.readouterr().out

    return run
