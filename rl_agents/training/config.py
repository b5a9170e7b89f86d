"""The settings that every agent has."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from rl_agents.core.bound_schedules import STANDARD_SCHEDULES
from rl_agents.core.config import Count, Settings, Share, Whole

# Settings of SB3's DQN. An agent that lacks one ignores it with a warning, so that DQN's scripts run.
NETWORK_SETTINGS = (
    *("batch_size", "buffer_size", "gradient_steps", "learning_starts", "max_grad_norm", "n_steps", "policy_kwargs"),
    *("optimize_memory_usage", "replay_buffer_class", "replay_buffer_kwargs", "stats_window_size", "tau"),
    *("target_update_interval", "train_freq"),
)


class AgentConfig(Settings):
    other_names = dict.fromkeys(("alpha", "lr", "step_size"), "learning_rate") | {"discount": "gamma", "eps": "epsilon"}
    other_names |= dict.fromkeys(("lam", "lambda_", "lambda"), "trace_decay")

    gamma: Share = Field(0.99, description="The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.")
    seed: Annotated[Whole, Field(ge=0, le=2**64)] | None = Field(
        None, description="Fixes the random draws of the agent and the env. With None, each run differs."
    )
    record_every: Count | None = Field(
        None, description="Steps between the rows of `history`. With None, no history is kept."
    )
    compiled: bool = Field(
        True, description="False runs all in Python: slower, with the same result, and open to a debugger."
    )
    verbose: int = Field(0, exclude=True, description="1 prints the logs while it learns, and 0 nothing.")
    tensorboard_log: Any = Field(None, exclude=True, description="A folder for TensorBoard's logs.")
    device: Any = Field(None, exclude=True, description="Accepted for SB3's sake. All runs on the CPU.")

    @model_validator(mode="before")
    @classmethod
    def _none_is_the_default(cls, data: Any) -> Any:
        return {name: value for name, value in data.items() if value is not None or name not in STANDARD_SCHEDULES}
