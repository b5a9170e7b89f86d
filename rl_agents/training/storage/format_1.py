"""From an agent's file of format 1 to format 2."""

import ast
from typing import Any

import numpy as np

# The state's name for each array. Those that are left out are copies of a setting.
MEMORIES = {
    "DoubleQLearning": {"tables": "tables"},
    "SarsaLambda": {name: f"traces.{name}" for name in ("filled", "states", "actions", "traces", "alphas")},
    "ReplayQLearning": {"filled": "filled", "buffer": "buffer", "alphas": "alphas"},
    "DynaQ": {name: name for name in ("filled", "tried", "seen", "outcomes", "alphas")},
    "MonteCarlo": {"weights": "weights", "filled": "episodes.filled", "steps": "episodes.steps"},
}


def migrated(header: dict[str, Any], old: dict[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    progress, agent = header["progress"], header["agent"]
    totals, ring = old.pop("episodes.totals", np.zeros(2)), old.pop("episodes.recent", np.zeros((100, 2)))
    recent = ring[np.arange(max(int(totals[0]) - 100, 0), int(totals[0])) % 100]
    names = {name: name for name in old if "." not in name}
    names |= {f"memory.{name}": new for name, new in MEMORIES.get(agent, {}).items()}
    state: dict[str, Any] = {}
    for name, new in names.items():
        owner, _, part = new.rpartition(".")
        (state.setdefault(owner, {"struct": {}})["struct"] if owner else state)[part] = {"array": name}
    if agent == "FittedQIteration":
        state |= {"fit_seed": progress["fit_seed"], "size": len(old["actions"])}
    if agent == "Planner":
        axes = progress["axes"] and {"list": [{"list": axis} for axis in progress["axes"]]}
        state |= {"axes": axes, "planned_for": {"list": progress["planned_for"]}}
    unused = {"has_started": False, "history": [], "recorded_totals": [0.0, 0.0], "masks": {}}
    progress = unused | progress | {"totals": totals, "run_length": [progress.get("total_timesteps", 1), False]}
    progress["bookmark"] = _bookmark(progress.get("bookmark"))
    episodes = {"episodes.returns": recent[:, 0], "episodes.lengths": recent[:, 1]}
    return header | {"state": state, "progress": progress}, old | episodes


def _bookmark(old: dict[str, Any] | None) -> dict[str, Any] | None:
    if old is None or "state" not in (old["anchor"] or {}):
        return old and old | {"episodes": [old["episode"]]}
    generator, _, rest = old["place"].rpartition("} [")  # as in "{the generator's state} [clocks] state observation"
    position = {"states": [int(rest.split()[-2])], "lengths": [old["episode"][1]], "waiting": [False]}
    position["generators"] = [ast.literal_eval(generator + "}")]
    return {"episodes": [old["episode"]], "position": position, "model": old["model"]}
