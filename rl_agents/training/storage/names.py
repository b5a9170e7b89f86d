"""The names under which a file holds the state of our own classes. They are part of the format, and never change.

An attribute is stored under its own name unless it is listed here. So whoever renames one adds a line, and files stay
as they are. A test holds the names that each class writes against the stored files.
"""

from typing import Any

from rl_agents.jit.user_code import is_ours

# class: {attribute: its name in a file}
STORED_AS = {
    "PolicyGradientAgent": {
        "logits": "q",
        "gradient": "direction",
        "probabilities": "chances",
        "touched_states": "credited",
        "is_touched": "is_credited",
        "min_weight": "faded",
    },
    "OptimisticQLearning": {"optimistic_q": "hopes", "max_value": "ceiling"},
    "PSRL": {"probabilities": "chances", "next_states": "targets"},
    "UCRL2": {"transition_widths": "move_widths", "max_value": "top"},
    "Sarsa": {"pending": "waiting", "updated": "done"},
    "LSTD": {"vector": "known"},
    "MCTS": {"path_rewards": "paid"},
    "FastPPO": {"rollout": "steps", "next_advantages": "later"},
}


def stored_names(owner: Any) -> dict[str, str]:
    """The name in a file of each of its attributes that has another.

    The two names swap places. So this also reads a file's name back, and a subclass may use either for its own state.
    """
    listed = [STORED_AS.get(kind.__name__, {}) for kind in type(owner).__mro__ if is_ours(kind)]
    return {one: other for names in listed for pair in names.items() for one, other in (pair, pair[::-1])}
