"""`solve` and `policy_values`: check the arguments, and hand them to the objective."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from rl_agents.planning.objectives import Objective, objective_of
from rl_agents.planning.policies import policy_tables
from rl_agents.planning.request import EVALUATIONS, MAX_SWEEPS, Request
from rl_agents.planning.solution import Solution, Values
from rl_envs.extraction import EnvModel, check_has_long_run, checked_model
from rl_envs.model import MDP
from rl_envs.utils.arguments import check_count, check_name, check_number
from rl_envs.utils.cache import RecentCache

METHODS = ("auto", "value_iteration", "gauss_seidel", "asynchronous", "policy_iteration", "modified_policy_iteration")
KEPT_OPTIMA = 8
_optima: RecentCache[tuple[str, Objective], Solution] = RecentCache(KEPT_OPTIMA)


def solve(
    env: Any,
    gamma: float | Objective | None = None,
    tol: float | None = None,
    *,
    horizon: int | None = None,
    criterion: str | Objective | None = None,
    temperature: float | None = None,
    method: str = "auto",
    sweeps: int | None = None,
    initial: Any = None,
    initial_policy: Any = None,
    max_sweeps: int = MAX_SWEEPS,
    keep_iterates: bool = False,
    evaluations: int = EVALUATIONS,
    seed: int = 0,
    progress: Callable[[int, float], None] | None = None,
) -> Solution:
    """The optimal values and an optimal policy, or a `PlanningError` that says why there are none.

    Args:
        env: A Gymnasium env, its id, or an `MDP`.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times. By default 0.99, or 1 with a
            `horizon`.
        tol: The most that `error_bound` may be. By default 1e-8, or 1e-11 of the largest value if that is more.
        horizon: Maximise the return of this many steps, by backward induction.
        criterion: "discounted", "total", "finite-horizon" or "average"; or an `Objective`, such as `Average()`.
        temperature: Also pay this much times the entropy of each choice. The policy is then the softmax of Q.
        method: "auto" picks the fastest. The textbook's are "value_iteration", "gauss_seidel", "asynchronous",
            "policy_iteration" and "modified_policy_iteration".
        sweeps: Stop after exactly this many sweeps (updates of every state), whatever `error_bound` is then.
        initial: The V to start from, as one number or (S,) of them; with a `horizon`, the V after the last step.
        initial_policy: The policy that policy iteration starts from: (S,) actions or (S, A) probabilities.
        max_sweeps: Needing more sweeps than this is an error.
        keep_iterates: Keep V after each sweep, from the initial one on, in `iterates`.
        evaluations: Applications of the policy's operator per sweep of modified policy iteration.
        seed: Fixes the order of the asynchronous method.
        progress: A function that is called with each sweep's number and its residual, the largest change of a value.
    """
    objective = objective_of(gamma, horizon, criterion)
    mdp = model_for(env, objective).mdp
    request = _request(method, METHODS, tol, sweeps, initial, max_sweeps, keep_iterates)
    request.initial_policy, request.seed, request.progress = initial_policy, seed, progress
    if evaluations is not EVALUATIONS:
        request.evaluations = check_count("evaluations", evaluations, high=MAX_SWEEPS)
    if temperature is not None and check_number("temperature", temperature, 0, 1e100):
        request.temperature = float(temperature)
        request.refuse("a temperature has its own method", "method", "sweeps", "initial_policy")
        if objective.horizon is None:
            request.refuse("without a horizon, a temperature's method chooses its own start", "initial")
    elif initial_policy is not None:
        request.refuse("policy iteration starts from values or from a policy", "initial")
        if method not in ("auto", "policy_iteration"):
            raise ValueError('initial_policy needs method="policy_iteration"')
        request.method = "policy_iteration"
    elif method == "auto" and (sweeps is not None or initial is not None or keep_iterates):
        request.method = objective.stepwise_method
    return objective.solve(mdp, request)


def policy_values(
    env: Any,
    policy: Any,
    gamma: float | Objective | None = None,
    *,
    horizon: int | None = None,
    criterion: str | Objective | None = None,
    method: str = "direct",
    tol: float | None = None,
    sweeps: int | None = None,
    initial: Any = None,
    max_sweeps: int = MAX_SWEEPS,
    keep_iterates: bool = False,
) -> Values:
    """V and Q of a policy. At gamma 1 a state from which it never ends is worth 0, -inf or +inf.

    Args:
        env: A Gymnasium env, its id, or an `MDP`.
        policy: (S,) actions or (S, A) probabilities, or a dict or function from a state's number to either. With a
            horizon, also such an array for each time.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times. By default 0.99, or 1 with a
            `horizon`. For a result of `solve`, by default its own objective.
        horizon: Count only the rewards of this many steps. By default there is no such limit.
        criterion: What is summed: "discounted", "total", "finite-horizon" or "average" (reward per step); or an
            `Objective`, such as `Average()`. By default it follows from `gamma` and `horizon`.
        method: "direct" solves the linear system; "iteration" repeats V <- T_pi V.
        tol: The most that `error_bound` may be. By default 1e-8, or 1e-11 of the largest value if that is more.
        sweeps: With method="iteration", stop after exactly this many updates of every state.
        initial: With method="iteration", the V to start from, as one number or (S,) of them. By default 0.
        max_sweeps: Needing more sweeps than this is an error.
        keep_iterates: Keep V after each sweep, from the initial one on, in `iterates`.
    """
    solution = policy if isinstance(policy, Solution) else None
    is_own = solution is not None and gamma is None and horizon is None and criterion is None
    objective = policy.objective if is_own else objective_of(gamma, horizon, criterion)
    mdp = model_for(env, objective).mdp
    request = _request(method, ("direct", "iteration"), tol, sweeps, initial, max_sweeps, keep_iterates)
    if method == "direct" and (sweeps is not None or initial is not None):
        raise ValueError('sweeps and initial need method="iteration"')
    table = policy_tables(
        mdp, solution.policy if solution else policy, objective.horizon, bool(solution and solution.horizon)
    )
    return objective.values(mdp, objective.checked_policy(table), request)


def optimum(mdp: MDP, objective: float | Objective) -> Solution:
    """`solve` with its defaults, remembered for the last few models. The arrays are shared, so they are read-only.

    Args:
        mdp: The model to solve, as `get_mdp` gives it.
        objective: A discount from 0 to 1, or an `Objective`.
    """
    key = (mdp.digest, objective_of(objective))
    best = _optima.get(key) or solve(mdp, objective)
    for array in (best.v, best.q, best.policy, best.optimal_actions):
        array.flags.writeable = False
    _optima.keep(key, best)
    return dataclasses.replace(best, mdp=mdp)  # its labels and observations may differ


def model_for(env: Any, objective: Objective, ignore: Iterable[str] = (), max_states: int | None = None) -> EnvModel:
    """An env's model, as far as it depends on the objective. The other arguments are those of `get_mdp`."""
    model = checked_model(env, ignore, max_states, objective.horizon)
    if objective.criterion == "average" and not isinstance(env, MDP):
        check_has_long_run(model.mdp)
    return model


def _request(
    method: str, methods: tuple[str, ...], tol: Any, sweeps: Any, initial: Any, max_sweeps: Any, keep_iterates: bool
) -> Request:
    if method not in methods:
        check_name("method", method, methods)
    if tol is not None and check_number("tol", tol, 0) == 0:
        raise ValueError("tol must be above 0")
    if max_sweeps is not MAX_SWEEPS:
        max_sweeps = check_count("max_sweeps", max_sweeps)
    sweeps = None if sweeps is None else check_count("sweeps", sweeps, 0, max_sweeps)
    return Request(method, tol, sweeps, initial, max_sweeps, keep_iterates)
