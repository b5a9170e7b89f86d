"""Hypothesis strategies for MDPs and policies, for your own property tests. Needs the `strategies` extra."""

import numpy as np
from hypothesis import strategies as st

from rl_envs.model import MDP

__all__ = ["QUARTERS", "mdps", "policies", "value_functions"]

# Quarters are exact in binary, so ties and zero-reward loops are common rather than lost in rounding.
QUARTERS = st.one_of(st.just(0.0), st.integers(-20, 20).map(lambda quarters: quarters / 4))


@st.composite
def mdps(
    draw: st.DrawFn,
    max_states: int = 6,
    max_actions: int = 3,
    max_outcomes: int = 3,
    rewards: st.SearchStrategy[float] = QUARTERS,
    masks: bool = True,
    terminations: bool = True,
) -> MDP:
    """Small models with repeated next states, unreachable states, masks, and endings in any state.

    Args:
        max_states: The most states that a model has.
        max_actions: The most actions that a model has.
        max_outcomes: The most outcomes of one action in one state.
        rewards: A strategy that draws one reward. By default quarters from -5 to 5.
        masks: Whether actions may be unavailable.
        terminations: Whether outcomes may end the episode.
    """
    n_states, n_actions = draw(st.integers(1, max_states)), draw(st.integers(1, max_actions))
    ends = st.sampled_from([False, False, False, True]) if terminations else st.just(False)
    outcome = st.tuples(st.integers(1, 4), st.integers(0, n_states - 1), rewards, ends)
    table = []
    for state in range(n_states):
        always = n_actions - 1 if state == 0 else draw(st.integers(0, n_actions - 1))
        actions = {}
        for action in range(n_actions):
            if action == always or not masks or draw(st.integers(0, 4)) < 4:
                listed = draw(st.lists(outcome, min_size=1, max_size=max_outcomes))
                total = sum(weight for weight, *_ in listed)
                actions[action] = [(weight / total, *rest) for weight, *rest in listed]
        table.append(actions)
    return MDP.from_table(table, start=draw(_distributions(np.ones(n_states, bool))))


@st.composite
def policies(draw: st.DrawFn, mdp: MDP, deterministic: bool = False) -> np.ndarray:
    """Policies over the available actions.

    Args:
        mdp: The model whose states and actions they are for.
        deterministic: Give (S,) actions instead of (S, A) probabilities.
    """
    if deterministic:
        return np.array([draw(st.sampled_from(np.flatnonzero(row).tolist())) for row in mdp.action_mask])
    return np.array([draw(_distributions(row)) for row in mdp.action_mask])


def value_functions(mdp: MDP, bound: float = 100.0) -> st.SearchStrategy[np.ndarray]:
    """Arrays with a value for each state.

    Args:
        mdp: The model whose states they are for.
        bound: Values lie from -bound to bound.
    """
    return st.lists(st.floats(-bound, bound), min_size=mdp.n_states, max_size=mdp.n_states).map(np.array)


@st.composite
def _distributions(draw: st.DrawFn, allowed: np.ndarray) -> np.ndarray:
    weights = np.array([draw(st.integers(0, 3)) if each else 0 for each in allowed], dtype=float)
    weights[draw(st.sampled_from(np.flatnonzero(allowed).tolist()))] += 1
    return weights / weights.sum()
