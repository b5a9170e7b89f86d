"""Print the presets for finite envs, for `rl_agents/experiments/presets.toml`. Arguments name families."""

import json
import sys
from typing import Any

from rl_agents import tune

# The env that a family is tuned on, the budget of a run, and the trials.
FAMILIES = {
    "maze": ("LectureMaze-v0", 20_000, 60),
    "lake": ("ExactFrozenLake-v0", 50_000, 100),
    "large_lake": ("ExactFrozenLake8x8-v0", 100_000, 40),
    "cliff": ("CliffWalking-v1", 50_000, 40),
    "taxi": ("Taxi-v4", 100_000, 40),
    "grid": ("WindyGrid-v0", 50_000, 40),
    "river": ("RiverSwim-v0", 20_000, 40),
    "gambler": ("Gambler-v0", 50_000, 40),
    "garnet": ("Garnet-v0", 20_000, 40),
    "blackjack": ("ExactBlackjack-v0", 50_000, 40),
}
# What decides a run's cost is fixed, so that SB3's own agents stay affordable with the same preset.
FIXED: dict[str, dict[str, Any]] = {
    "q-learning": {},
    "dqn": {"n_envs": 4, "train_freq": 2, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 500},
    "ppo": {"n_envs": 8, "batch_size": 128, "n_epochs": 5},
}


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {as_toml(each)}" for name, each in value.items()) + " }"
    return json.dumps(value)


if __name__ == "__main__":
    for family in sys.argv[1:] or FAMILIES:
        env, steps, trials = FAMILIES[family]
        for name, fixed in FIXED.items():
            agent = {"name": f"fast-{name}" if fixed else name, "settings": fixed, "preset": False}
            found = tune(env, agent, trials, total_timesteps=steps, checkpoints=1, progress_bar=False)
            lines = (f"{setting} = {as_toml(value)}" for setting, value in sorted(found.settings.items()))
            print(f"[{family}.{name}]", *lines, "", sep="\n", flush=True)
            shown = found.results.summary()[["agent", "value", "value_worst", "near_optimal"]]
            print(family, name, shown.round(3).values.tolist(), file=sys.stderr, flush=True)
