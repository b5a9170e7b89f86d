"""`check_agent`: train any code on tiny problems with known answers, and name the likely bug."""

from rl_agents.checking.probe_envs import probe_env
from rl_agents.checking.procedure import check_agent
from rl_agents.checking.report import AgentCheck, Finding

__all__ = ["AgentCheck", "Finding", "check_agent", "probe_env"]
