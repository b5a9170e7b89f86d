"""Carry a network agent's settings, weights and Adam's averages to SB3's own model, and back."""

import copy
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.core.extras import import_extra
from rl_agents.core.sb3_internals import read_field, write_field
from rl_agents.core.schedules import AnySchedule, Constant, FromFunction, Linear, Sampled
from rl_agents.training.spaces import Spaces
from rl_envs.state import global_generators
from rl_envs.utils.spaces import leaves

NOT_SETTINGS = ("policy", "env", "device")


class _SpacesOnly(gym.Env[Any, Any]):
    """SB3 builds its networks for an env, and the agent may have none, or one that SB3 cannot step."""

    def __init__(self, agent: Any) -> None:
        self.observation_space, self.action_space = copy.deepcopy((agent.observation_space, agent.action_space))


def to_sb3(agent: Any) -> Any:
    kind = getattr(import_extra("stable_baselines3", "to_sb3"), agent.sb3_name)
    import torch
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv

    for space in (agent.observation_space, agent.action_space):
        if any(np.any(getattr(leaf, "start", 0)) for leaf, _ in leaves(space, space)):
            raise ValueError(f"SB3 counts from 0, and would misread the space {space}")
    settings = {name: for_sb3(getattr(agent, name), agent.training_progress.run_length) for name in _names(kind)}
    own = agent.policy_kwargs.model_dump(exclude={"optimizer_class", "features_extractor_class"})
    settings["policy_kwargs"] = own | {"activation_fn": getattr(torch.nn, own["activation_fn"])}
    policy = "MultiInputPolicy" if isinstance(agent.observation_space, gym.spaces.Dict) else "MlpPolicy"
    with global_generators():  # SB3 seeds them
        model = kind(
            policy, DummyVecEnv([functools.partial(_SpacesOnly, agent)] * agent.n_envs), device="cpu", **settings
        )
    model.env = None
    if isinstance(agent.env, gym.vector.SyncVectorEnv):
        model.set_env(DummyVecEnv([functools.partial(Monitor, each) for each in agent.env.envs]))
    elif agent.env is not None and not isinstance(agent.env, gym.vector.VectorEnv):
        model.set_env(agent.env)
    with torch.no_grad():
        for tensor, values, averages, steps in _parameters(agent, model):
            tensor.copy_(torch.from_numpy(values))
            if steps:
                means = {name: torch.from_numpy(each.copy()) for name, each in averages.items()}
                model.policy.optimizer.state[tensor] = {"step": torch.tensor(float(steps[0])), **means}
    model.num_timesteps = agent.num_timesteps
    if hasattr(model, "exploration_rate"):
        model.exploration_rate = agent.exploration_rate
        write_field(model, "calls", int(agent.calls[0]), "to_sb3")
    return model


def from_sb3(kind: Any, model: Any, env: Any, changes: dict[str, Any]) -> Any:
    sb3 = getattr(import_extra("stable_baselines3", "from_sb3"), kind.sb3_name)
    if type(model) is not sb3 or type(model.policy) not in sb3.policy_aliases.values():
        raise ValueError(f"{kind.__name__}.from_sb3 takes a plain {kind.sb3_name} of SB3's, not {type(model).__name__}")
    settings = {name: getattr(model, name, None) for name in _names(sb3)} | {
        "stats_window_size": read_field(model, "statistics window", "from_sb3")
    }
    settings |= {name: None for name in settings if name.endswith("buffer_class") and _is_stock(settings[name])}
    settings["learning_rate"] = model.lr_schedule  # which is what it uses, and what scripts replace
    settings = {name: getattr(value, "value_schedule", value) for name, value in settings.items()}
    if "train_freq" in settings:
        if type(line := model.exploration_schedule).__name__ != "LinearSchedule":
            raise ValueError("only SB3's own LinearSchedule is implemented as the exploration_schedule")
        settings["exploration_initial_eps"], settings["exploration_final_eps"] = line.start, line.end
        settings["exploration_fraction"] = line.end_fraction
        settings["train_freq"] = model.train_freq.frequency, model.train_freq.unit.value
        settings["replay_buffer_kwargs"] = {
            k: v for k, v in model.replay_buffer_kwargs.items() if k not in ("n_steps", "gamma")
        }
    settings = {name: value for name, value in settings.items() if name in kind.Config.model_fields} | changes
    agent = kind(Spaces(model.observation_space, model.action_space), **settings)
    if (env := model.env if env is None else env) is not None:
        agent.set_env(env)
    for tensor, values, averages, steps in _parameters(agent, model):
        if values.shape != tensor.shape:
            raise ValueError("the weights do not fit these policy_kwargs")
        values[...] = tensor.detach().cpu().numpy()
        if averages and (state := model.policy.optimizer.state.get(tensor)):
            steps[0] = int(state["step"])
            for name, each in averages.items():
                each[...] = state[name].cpu().numpy()
    agent.num_timesteps = model.num_timesteps
    if agent.policy_kwargs.activation_fn != model.policy.activation_fn.__name__:
        raise ValueError("the weights were learnt with another activation_fn")
    agent.training_progress.run_length = max(read_field(model, "run length", "from_sb3"), 1)
    agent.bind_schedules()
    if kind.sb3_name == "DQN":
        agent.calls[0] = read_field(model, "calls", "from_sb3")
    return agent


def for_sb3(value: Any, total_timesteps: int) -> Any:
    """SB3 takes a schedule as a function of the share of the run that remains."""
    if not isinstance(value, AnySchedule):
        return value
    if isinstance(value, Constant):
        return value.value
    if isinstance(value, FromFunction | Sampled):
        return value.function
    from stable_baselines3.common.utils import LinearSchedule

    if total_timesteps <= 1 and (not isinstance(value, Linear) or value.steps):
        raise ValueError(f"SB3's schedules go by the share of the run, so {value} needs a run whose length is known")
    if isinstance(value, Linear):
        return LinearSchedule(value.start, value.end, value.steps / total_timesteps if value.steps else value.fraction)
    bound = value.bind(total_timesteps, False)
    return lambda left: bound.at(round((1 - left) * total_timesteps))


def _names(sb3: Any) -> list[str]:
    return [name for name in inspect.signature(sb3).parameters if name not in NOT_SETTINGS and name[0] != "_"]


def _is_stock(kind: Any) -> bool:
    return str(getattr(kind, "__module__", "")) == "stable_baselines3.common.buffers"


def _parameters(agent: Any, model: Any) -> Iterator[tuple[Any, np.ndarray, dict[str, np.ndarray], Any]]:
    """Each of torch's tensors, with views of our values and averages in its shape, and Adam's count of steps."""
    policy = model.policy
    if agent.sb3_name == "DQN":
        parts = [(agent.q_net, agent.adam, [policy.q_net.q_net]), (agent.target_net, None, [policy.q_net_target.q_net])]
    else:
        parts = [
            (agent.actor, agent.actor_adam, [policy.mlp_extractor.policy_net, policy.action_net]),
            (agent.critic, agent.critic_adam, [policy.mlp_extractor.value_net, policy.value_net]),
        ]
    for network, adam, modules in parts:
        flats = {"exp_avg": adam.mean, "exp_avg_sq": adam.mean_square} if adam else {}
        views = {name: [each.T for layer in network.layers(flat) for each in layer] for name, flat in flats.items()}
        tensors = [tensor for module in modules for tensor in module.parameters()]
        values = [each.T for layer in network.layers() for each in layer]
        for at, (tensor, value) in enumerate(zip(tensors, values, strict=True)):
            yield tensor, value, {name: each[at] for name, each in views.items()}, adam.steps if adam else None
