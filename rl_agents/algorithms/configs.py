"""Settings that many algorithms share."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from rl_agents.core.config import Count, Share, Whole
from rl_agents.core.features import Discretiser
from rl_agents.core.schedules import Constant, Linear, RobbinsMonro, Schedule, ShareSchedule
from rl_agents.core.search import Between, Parts
from rl_agents.training.config import AgentConfig

# A `Between`, `OneOf` or `Parts` in a setting's type is the range that `tune` searches. It does not limit the setting.
Updates = Annotated[Whole, Field(ge=0, le=10_000)]  # after each step
FixedCount = Annotated[Count, Field(frozen=True)]  # it decides an array's shape, so it cannot be changed later
TraceDecay = Annotated[
    Share,
    Field(
        frozen=True,
        description="Lambda, from 0 to 1: how far back an error is passed. 0 is one step; 1 is like Monte Carlo.",
    ),
    Between(0.0, 0.95),
]
STEP_SIZES = Parts(
    kind="RobbinsMonro", offset=Between(1.0, 1e3, log=True), power=Between(0.6, 1.0), start=Between(0.1, 1.0)
)
EPSILONS = Parts(kind="Linear", start=1.0, end=Between(0.01, 1.0, log=True), fraction=Between(0.05, 1.0))
AS_IN_DQN = {"exploration_initial_eps": "start", "exploration_final_eps": "end", "exploration_fraction": "fraction"}


class StepSizeConfig(AgentConfig):
    learning_rate: Annotated[ShareSchedule, STEP_SIZES] = Field(
        RobbinsMonro(offset=100),
        description="The step size: how far each update moves towards its target. A number or a schedule.",
    )


class ExplorationConfig(AgentConfig):
    epsilon: Annotated[ShareSchedule, EPSILONS] = Field(
        Linear(1.0, 0.1, fraction=0.5),
        description="The probability of a random action: a number or a schedule. With a temperature, by default 0.",
    )
    temperature: Schedule = Field(
        Constant(0.0),
        description="Above 0, actions are drawn in proportion to exp(Q / temperature) instead of greedily.",
    )
    exploration_initial_eps: Share | None = Field(
        None, exclude=True, description="Epsilon at the first step, as in DQN. Use it in place of `epsilon`."
    )
    exploration_final_eps: Share | None = Field(
        None, exclude=True, description="The epsilon that is reached and then kept, as in DQN."
    )
    exploration_fraction: float | None = Field(
        None, exclude=True, description="The share of the run over which epsilon falls, as in DQN."
    )

    @model_validator(mode="before")
    @classmethod
    def _find_epsilon(cls, data: Any) -> Any:
        line = {part: data[name] for name, part in AS_IN_DQN.items() if data.get(name) is not None}
        data = {name: value for name, value in data.items() if name not in AS_IN_DQN}
        if data.get("epsilon") is not None and line:
            raise ValueError("give either epsilon or the exploration_* settings")
        if line:
            data["epsilon"] = {"kind": "Linear", "start": 1.0, "end": 0.05, "fraction": 0.1, **line}
        elif data.get("epsilon") is None and data.get("temperature") is not None:
            data["epsilon"] = 0.0
        return data


class RowsConfig(AgentConfig):
    discretiser: Discretiser | None = Field(
        None, frozen=True, description="A `Discretiser`, which turns continuous observations into rows of the table."
    )


class TableConfig(RowsConfig):
    initial_q: Any = Field(
        0.0, frozen=True, description="The Q-values before any learning: a number, or an (S, A) array."
    )
