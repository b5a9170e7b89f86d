"""Scoring any agent against the model, and explaining where it falls short."""

from rl_agents.evaluation.diagnosis import Diagnosis, diagnose
from rl_agents.evaluation.sampling import SampledScore
from rl_agents.evaluation.score import Score
from rl_agents.evaluation.scoring import Scorer, evaluate
from rl_agents.evaluation.subjects import policy_of, q_values_of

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
