"""Scoring any agent against the model, and explaining where it falls short."""

from rl_agents.evaluation.diagnosis import Diagnosis, diagnose
from rl_agents.evaluation.sampled_score import SampledScore
from rl_agents.evaluation.score import Score
from rl_agents.evaluation.scored_env import policy_of, q_values_of
from rl_agents.evaluation.scorer import Scorer, evaluate

__all__ = [
    "Diagnosis",
    "SampledScore",
    "Score",
    "Scorer",
    "diagnose",
    "evaluate",
    "policy_of",
    "q_values_of",
]
