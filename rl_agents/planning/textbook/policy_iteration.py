"""Policy iteration as textbooks state it (Howard, 1960; Sutton and Barto, section 4.3)."""

from collections.abc import Callable, Iterator

import numpy as np

from rl_agents.planning.operators import average, greedy_policy
from rl_agents.planning.policies import policy_table
from rl_agents.planning.proving.greedy import MODEL_ROUNDING
from rl_agents.planning.solution import Values
from rl_envs.model import MDP


def policy_iteration(
    mdp: MDP, policy: np.ndarray, values_of: Callable[[np.ndarray], Values]
) -> Iterator[tuple[np.ndarray, Values]]:
    """Evaluate the policy, make it greedy, and repeat. Yields each policy with its values."""
    tried = set()
    while (key := hash(policy.tobytes())) not in tried:  # a policy can recur only if some sum is undefined
        tried.add(key)
        table = policy_table(mdp, policy)
        yield policy, (values := values_of(table))
        q = np.where(np.isnan(values.q), -np.inf, values.q)
        own = average(table, q)
        # Switch only for an advantage that rounding cannot explain, so that ties never cycle.
        roundoff = 2 * values.error_bound + MODEL_ROUNDING * np.abs(np.where(np.isfinite(own), own, 0.0)).max()
        switches = (q.max(axis=1) > own + roundoff) | (table.max(axis=1) < 1)
        if not switches.any():
            return
        policy = np.where(switches, greedy_policy(mdp, q), table.argmax(axis=1))
