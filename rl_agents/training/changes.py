"""What happens when a setting, or the env, is assigned to an agent: the change takes effect, or it is refused.

Settings are checked together, by the agent's `Config`. The algorithm then rebuilds what it derives from them, in
`after_change`, and if that fails the agent stays as it was. A run that is under way is told through the progress.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rl_agents.training.envs.bookmarks import is_of_another_problem
from rl_agents.training.spaces import check_fits


def configure(agent: Any, settings: dict[str, Any]) -> None:
    """Check the settings, and make each an attribute. `n_envs` is only an argument, since it follows from the env."""
    config = agent.Config.checked(settings, f"{type(agent).__name__} setting")
    vars(agent).update({name: value for name, value in config if name != "n_envs"})
    agent.bind_schedules()
    agent.training_progress.note_change(must_rebuild=True)


def seed_generators(agent: Any) -> None:
    """Separate streams: calling `predict` must not change the training, and the env uses the seed itself."""
    agent.rng, agent.predict_rng = np.random.default_rng(agent.seed).spawn(2)


def change_setting(agent: Any, name: str, value: Any) -> None:
    if agent.Config.model_fields[name].frozen:
        raise ValueError(f"{name} shapes what the agent stores, so it is fixed when the agent is made")
    if name == "tensorboard_log" and agent.training_progress.run is not None:
        raise ValueError("tensorboard_log cannot be changed during a run; use set_logger")
    before = {each: vars(agent)[each] for each in agent.Config.model_fields if each in vars(agent)}
    if name != "seed" and np.isscalar(value) and type(value) is type(before[name]) and value == before[name]:
        return
    _change(agent, name, partial(configure, agent), before, before | {name: value})
    if name == "seed" and value is not None:
        seed_generators(agent)


def change_env(agent: Any, env: Any) -> None:
    """None leaves the agent with no env, as after `load`."""
    if env is None:
        _attach(agent, None)
        return
    check_fits(agent, env)
    agent.training_progress.finish_round()
    agent.check_tables()
    # An agent that has just been loaded knows its former env only by the bookmark.
    bookmark = agent.training_progress.bookmark
    is_another = is_of_another_problem(bookmark, env) if agent.env is None else env is not agent.env
    if is_another:
        agent.observation_encoder.mark_masks_unconfirmed()
    _change(agent, "env", partial(_attach, agent), agent.env, env)
    if is_another:
        agent.forget_env()


def _attach(agent: Any, env: Any) -> None:
    if env is not agent.env:
        vars(agent)["env"], agent.training_progress.observations = env, None
    agent.observation_encoder.read_env(env, agent)
    agent.training_progress.note_change(must_rebuild=True)


def _change(agent: Any, name: str, apply: Callable[[Any], None], old: Any, new: Any) -> None:
    try:
        apply(new)
        agent.after_change(name)
    except BaseException:
        apply(old)
        raise
