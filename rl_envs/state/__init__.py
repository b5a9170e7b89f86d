"""Save, restore and compare all that an env or an agent holds. `rl_agents` imports only these names."""

from rl_envs.state.borrowing import Borrowed, borrowed, seed_generators, swap_sealed
from rl_envs.state.errors import Refusal
from rl_envs.state.fingerprint import Fingerprint, is_followed
from rl_envs.state.generators import global_generators, shared_generators
from rl_envs.state.guards import is_write_error
from rl_envs.state.holders import GENERATOR, is_frame
from rl_envs.state.inputs import NO_FILE, content_hash, recording_inputs
from rl_envs.state.rewinding import Position, Rewinder
from rl_envs.state.snapshot import Place, Saved, Snapshot
from rl_envs.state.variables import (
    INSTALLED,
    MISSING,
    OURS,
    Variable,
    cells_of,
    globals_of,
    is_users,
    module_of,
    names_in,
)

__all__ = [
    "GENERATOR",
    "INSTALLED",
    "MISSING",
    "NO_FILE",
    "OURS",
    "Borrowed",
    "Fingerprint",
    "Place",
    "Position",
    "Refusal",
    "Rewinder",
    "Saved",
    "Snapshot",
    "Variable",
    "borrowed",
    "cells_of",
    "content_hash",
    "global_generators",
    "globals_of",
    "is_followed",
    "is_frame",
    "is_users",
    "is_write_error",
    "module_of",
    "names_in",
    "recording_inputs",
    "seed_generators",
    "shared_generators",
    "swap_sealed",
]
