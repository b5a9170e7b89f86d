"""From any agent to one `Policy`, and from that to a table. Nothing else asks what kind of thing an agent is."""

from rl_agents.adapters.dispatch import as_policy, is_sb3_class, objective_for
from rl_agents.adapters.greedy import Greedy
from rl_agents.adapters.policy import NotATable, OffModel, Policy, Setting
from rl_agents.adapters.tables import read_policy, read_q

__all__ = [
    "Greedy",
    "NotATable",
    "OffModel",
    "Policy",
    "Setting",
    "as_policy",
    "is_sb3_class",
    "objective_for",
    "read_policy",
    "read_q",
]
