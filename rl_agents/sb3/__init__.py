"""Exact scores inside Stable-Baselines3's training runs. Importing this loads torch."""

from rl_agents.core.extras import import_extra

import_extra("stable_baselines3", "ExactEvalCallback")

from rl_agents.sb3.callback import ExactEvalCallback  # noqa: E402

__all__ = ["ExactEvalCallback"]
