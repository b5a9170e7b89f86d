"""The settings that the agents with a network share, SB3's `policy_kwargs` among them."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from rl_agents.core.config import Count, Number, Settings, Share
from rl_agents.core.schedules import RobbinsMonro, Schedule
from rl_agents.core.search import Between, OneOf, Parts
from rl_agents.training.config import AgentConfig

MAX_ENVS = 1_024


def _only(default: Any) -> AfterValidator:
    def check(value: Any) -> Any:
        if value != default and not (default is None and value == {}):
            raise ValueError(f"only {default!r} is implemented, not {value!r}. SB3's own class has the rest")
        return default

    return AfterValidator(check)


def _by_time(schedule: Any) -> Any:
    if isinstance(schedule, RobbinsMonro):
        raise ValueError("a network counts no visits, so use a number, Linear or Halving")
    return schedule


def unimplemented(default: Any) -> Any:
    """The type of a setting of SB3's that has to keep its default."""
    return Annotated[
        Any, _only(default), Field(default, exclude=True, description=f"Taken from SB3, but only as {default!r}.")
    ]


TimeSchedule = Annotated[Schedule, AfterValidator(_by_time)]
LearningRate = Annotated[TimeSchedule, Parts(kind="Linear", start=Between(1e-4, 2e-2, log=True), end=0.0)]
LAYERS = Parts(net_arch=OneOf([64], [64, 64]))
Positive = Annotated[float, Field(gt=0)]
Layers = Annotated[list[Count], Field(max_length=100)]
ByName = BeforeValidator(lambda given: getattr(given, "__name__", given))  # so that torch's classes will do


class FixedSettings(Settings):
    """The networks are built from these once, so a later change is refused."""

    model_config = ConfigDict(frozen=True)


class AdamSettings(FixedSettings):
    eps: Annotated[Number, Field(gt=0)] = 1e-8
    betas: tuple[Annotated[Share, Field(lt=1)], Annotated[Share, Field(lt=1)]] = (0.9, 0.999)


class PolicySettings(FixedSettings):
    """SB3's `policy_kwargs`."""

    optimizer_class: Annotated[Literal["Adam"], ByName] = "Adam"
    normalize_images: bool = True  # it changes nothing, since images are refused
    features_extractor_class: Annotated[Literal["FlattenExtractor", "CombinedExtractor"], ByName] = "FlattenExtractor"


class NetworkConfig(AgentConfig):
    policy: Literal["MlpPolicy", "MultiInputPolicy"] = Field(
        "MlpPolicy",
        exclude=True,
        description="The kind of network, by SB3's name. It may also be given first, before the env.",
    )
    n_envs: Count | None = Field(
        None,
        le=MAX_ENVS,
        exclude=True,
        frozen=True,
        description="How many envs to step side by side, if the env is given as an id.",
    )
    device: Annotated[Literal["auto", "cpu"], BeforeValidator(str)] = Field("auto", exclude=True)
    stats_window_size: unimplemented(100)  # type: ignore[valid-type]
