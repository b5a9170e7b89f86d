"""An env of ours as a notebook shows it."""

from typing import Any

import gymnasium as gym

from rl_envs.env.layers import wrappers
from rl_envs.internals.gymnasium import max_episode_steps
from rl_envs.rendering import markup

SHOWN_ACTIONS = 12


def env_html(env: Any) -> str:
    """A card with the env's picture, spaces, actions, time limit and wrappers. The env is not reset or changed."""
    base, layers = env.unwrapped, list(wrappers(env))
    limits = [max_episode_steps(each) for each in layers if isinstance(each, gym.wrappers.TimeLimit)]
    rows = [("observation space", env.observation_space), ("action space", env.action_space)]
    if not any(isinstance(each, gym.ActionWrapper) for each in layers) and env.action_space == base.action_space:
        names = [base.name_of_action(action) for action in range(min(base.n_actions, SHOWN_ACTIONS))]
        rows.append(("actions", ", ".join(names + ["…"] * (base.n_actions > SHOWN_ACTIONS))))
    rows.append(("time limit", f"{min(limits):,} steps" if limits else "none"))
    if layers:
        rows.append(("wrappers", ", ".join(type(each).__name__ for each in layers)))
    if (state := base.current_state()) is None:
        picture = markup.picture(base.pixels(base.usual_start()), "A start. The env has not been reset yet.")
    else:
        picture = markup.picture(base.pixels(state), "The state that it is in now.")
    return markup.card(base.spec.id if base.spec else type(base).__name__, picture, markup.table(rows))
