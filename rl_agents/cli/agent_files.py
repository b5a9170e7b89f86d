"""Load a saved agent whose class is not known beforehand."""

import json
import zipfile
from pathlib import Path
from typing import Any

from rl_agents.adapters import is_sb3_class
from rl_agents.experiments.errors import error_prefix
from rl_agents.experiments.registry import find_agent, known_agents
from rl_envs.utils.archive import read_archive

# An SB3 file does not name its algorithm. The first of these to fit its policy's module, or a setting, tells it.
SB3_MARKERS = {
    "sb3_contrib.common.maskable.policies": "maskable-ppo",
    "sb3_contrib.common.recurrent.policies": "recurrent-ppo",
    "n_quantiles": "qrdqn",
    "exploration_final_eps": "dqn",
    "cg_max_steps": "trpo",
    "n_delta": "ars",
    "clip_range": "ppo",
    "gae_lambda": "a2c",
}
ASK_FOR_CLASS = "say which with --agent NAME or --agent module:Class"


def load_agent(path: Path, name: str | None, env: Any) -> Any:
    """`name` is that of its class, as `compare` takes it; by default the file tells."""
    kind = find_agent(name or _agent_name(path))
    if not hasattr(kind, "load"):
        raise ValueError(f"--agent {name} is no class with a load method")
    if is_sb3_class(kind):
        if _sb3_markers(path) is None:
            raise ValueError(f"{path} is not a file of SB3's, so it holds no {kind.__name__}; leave out --agent")
        with error_prefix(f"{path} as {kind.__name__}"):
            return kind.load(path, device="cpu")
    try:
        return kind.load(path, env=env)
    except (TypeError, ValueError) as error:
        hint = ". The command cannot, so load it in Python" * str(error).endswith("= to load")
        raise ValueError(f"{error}{hint}" if str(path) in str(error) else f"{path}: {error}") from None


def _agent_name(path: Path) -> str:
    if (markers := _sb3_markers(path)) is not None:
        if name := next((name for marker, name in SB3_MARKERS.items() if marker in markers), None):
            return name
        raise ValueError(f"{path} is SB3's, but does not show its algorithm; {ASK_FOR_CLASS}")
    saved = read_archive(path, "agent")[0].get("agent")
    # Only installed agents are looked up, so that a file cannot choose what is imported.
    if name := next((name for name, target in known_agents().items() if target.endswith(f":{saved}")), None):
        return name
    raise ValueError(f"{path} holds an agent of the class {saved!r}, which is not one of ours; {ASK_FOR_CLASS}")


def _sb3_markers(path: Path) -> set[str] | None:
    """None unless the file is SB3's. Only its JSON is read, in which the pickles stay text."""
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        return {*data, data["policy_class"].get("__module__")}
    except OSError:
        raise
    except Exception:  # whatever else it is, or however it is damaged, `read_archive` says so
        return None
