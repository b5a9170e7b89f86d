"""What is maximised: discounted, total, finite horizon or average reward. Each knows how to solve and score itself."""

from typing import Any

from rl_agents.planning.objectives.average import Average
from rl_agents.planning.objectives.discounted import Discounted
from rl_agents.planning.objectives.finite_horizon import FiniteHorizon
from rl_agents.planning.objectives.objective import Objective
from rl_agents.planning.objectives.total import Total
from rl_envs.utils.arguments import check_name, check_number

__all__ = ["CRITERIA", "DEFAULT_GAMMA", "Average", "Discounted", "FiniteHorizon", "Objective", "Total", "objective_of"]

DEFAULT_GAMMA = 0.99
CRITERIA = tuple(kind.criterion for kind in (Discounted, Total, FiniteHorizon, Average))


def objective_of(gamma: Any = None, horizon: Any = None, criterion: Any = None) -> Objective:
    """The objective that these arguments name. An `Objective` may stand in for `gamma` or for `criterion`."""
    if horizon is None and criterion is None and type(gamma) is float and 0 <= gamma < 1:
        return Discounted(gamma)
    given = [each for each in (gamma, horizon, criterion) if each is not None]
    if any(isinstance(each, Objective) for each in given):
        if len(given) > 1:
            raise ValueError("an objective says it all; leave out the others of gamma, horizon and criterion")
        return given[0]
    if criterion is not None:
        check_name("criterion", criterion, CRITERIA)
    gamma = None if gamma is None else check_number("gamma", gamma, 0, 1)
    if horizon is not None:
        if criterion == "average" or (criterion == "total" and gamma not in (None, 1)):
            raise ValueError(
                f'criterion="{criterion}" does not go with {"a horizon" if criterion == "average" else "gamma"}'
            )
        return FiniteHorizon(horizon, (DEFAULT_GAMMA if criterion == "discounted" else 1.0) if gamma is None else gamma)
    if criterion == "finite-horizon":
        raise ValueError('criterion="finite-horizon" needs a horizon, in steps')
    if criterion in ("total", "average"):
        if gamma not in (None, 1):
            raise ValueError(f'criterion="{criterion}" has no discount; leave out gamma')
        return Total() if criterion == "total" else Average()
    return Total() if gamma == 1 else Discounted(DEFAULT_GAMMA if gamma is None else gamma)
