"""`help()` shows the real signature of everything public, and says what each argument means."""

import inspect
import pydoc
from importlib import import_module

import gymnasium as gym
import pytest
from gymnasium.envs.registration import load_env_creator

from rl_agents import Agent, Objective, TabularAgent, compare, tune
from rl_agents.core.schedules import AnySchedule
from rl_agents.core.search import SearchRange
from rl_agents.planning import Aggregation, LinearFit, Regression
from rl_envs import TabularEnv
from rl_envs.problems.textbook import Gambler
from rl_envs.registration import ENVIRONMENTS
from rl_envs.utils.signatures import descriptions

MODULES = ["rl_envs", "rl_envs.strategies", "rl_agents", "rl_agents.planning", "rl_agents.plots", "rl_agents.sb3"]
# Users make these and pass them on. Only the library calls their methods.
PASSED_ON = Objective | AnySchedule | SearchRange | Aggregation | LinearFit | Regression
# What users call on an agent. Its other methods are its algorithm, whose hooks `Agent` and `TabularAgent` describe.
CALLED = {"learn", "learn_from", "predict", "action_probabilities", "action_values", "state_values", "save", "load"}
CALLED |= {
    "set_env",
    "get_env",
    "get_vec_normalize_env",
    "set_random_seed",
    "set_logger",
    "dump_logs",
    "to_sb3",
    "from_sb3",
}
# These take any number of values, or keywords that depend on the class or on another library.
OPEN_ENDED = {"OneOf", "Parts", "Agent.load", "NetworkAgent.from_sb3", "Dataset.to_minari"}


def methods_of(kind):
    names = [] if issubclass(kind, PASSED_ON) else [name for name in dir(kind) if not name.startswith("_")]
    if issubclass(kind, Agent) and kind not in (Agent, TabularAgent):
        names = CALLED.intersection(names)
    methods = filter(inspect.isroutine, (getattr(kind, name) for name in names))
    return [each for each in methods if str(getattr(each, "__module__", "")).startswith("rl_")]


def public(source):
    if source == "registered envs":
        things = [load_env_creator(f"rl_envs.{entry.target}") for entry in ENVIRONMENTS.values()]
    else:
        module = import_module(source)
        things = [each for name in module.__all__ if callable(each := getattr(module, name))]
    return things + [method for kind in things if inspect.isclass(kind) for method in methods_of(kind)]


def faults(thing):
    if not inspect.getdoc(thing):
        yield "it has no docstring"
    if inspect.isclass(thing) and issubclass(thing, Exception) and "__init__" not in vars(thing):
        return  # it takes a message, as any does
    parameters = {name: each for name, each in inspect.signature(thing).parameters.items() if name != "self"}
    texts = descriptions(thing)
    for name, each in parameters.items():
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and thing.__qualname__ not in OPEN_ENDED:
            yield f"{each} hides the real arguments"
        elif len(texts.get(name, "").split()) < 3 or texts[name].startswith(("Likewise", "As for")):
            yield f"{name} is not described"
    yield from (f"{name} is described, but is no argument" for name in texts.keys() - parameters.keys())


@pytest.mark.parametrize("source", [*MODULES, "registered envs"])
def test_every_argument_is_shown_and_described(source):
    found = sorted({f"{thing.__qualname__}: {fault}" for thing in public(source) for fault in faults(thing)})
    assert not found, "\n".join(found)


def test_help_of_an_env_shows_its_options():
    page = pydoc.render_doc(Gambler, renderer=pydoc.plaintext)
    assert "Gambler(goal: int = 100, heads: float = 0.4, *, render_mode" in page
    assert "heads: The chance of winning one bet." in page


@pytest.mark.parametrize("env_id", ["ExactFrozenLakeRandom-v0", "AccessControl-v0", "LectureMaze-v0"])
def test_an_env_takes_what_its_signature_shows(env_id):
    usual = gym.make(env_id).unwrapped
    defaults = {name: each.default for name, each in inspect.signature(type(usual)).parameters.items()}
    assert type(usual)(**defaults).mdp.digest == usual.mdp.digest


def test_a_users_env_keeps_its_own_signature():
    class Rigged(Gambler):
        def __init__(self, luck=0.6):
            super().__init__(heads=luck)

    assert issubclass(Rigged, TabularEnv) and list(inspect.signature(Rigged).parameters) == ["luck"]


def test_tune_shows_all_that_it_shares_with_compare():
    ours, theirs = (inspect.signature(each).parameters.keys() for each in (tune, compare))
    assert theirs - ours == {"envs", "agents", "tune"}
