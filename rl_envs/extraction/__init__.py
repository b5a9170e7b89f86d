"""From any environment to its exact model. `rl_agents` imports only these names, and those of `draws`."""

from rl_envs.extraction.access import check_has_long_run, checked_model, env_model, get_mdp, visit_states, warn_of_traps
from rl_envs.extraction.checking import check_model
from rl_envs.extraction.errors import NoExactModel
from rl_envs.extraction.finding import DEFAULT_LIMITS
from rl_envs.extraction.known import WRITTEN_MODELS, follows_its_table, known_model
from rl_envs.extraction.memory import env_fingerprint, remember, remembered
from rl_envs.extraction.models import EnvModel, Limits
from rl_envs.extraction.twin import tabulate
from rl_envs.extraction.unwrapping import LOCAL_VECTOR_ENVS, single_env

__all__ = [
    "DEFAULT_LIMITS",
    "LOCAL_VECTOR_ENVS",
    "WRITTEN_MODELS",
    "EnvModel",
    "Limits",
    "NoExactModel",
    "check_has_long_run",
    "check_model",
    "checked_model",
    "env_fingerprint",
    "env_model",
    "follows_its_table",
    "get_mdp",
    "known_model",
    "remember",
    "remembered",
    "single_env",
    "tabulate",
    "visit_states",
    "warn_of_traps",
]
