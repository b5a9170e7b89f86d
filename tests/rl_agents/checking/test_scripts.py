"""A quick part of benchmarks/checking.py, and what users may hand to the check."""

import ast
import random
import sys
import types
from functools import partial
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO

import rl_agents.checking
from benchmarks.planted import Bug, bugs, source, trainer
from rl_agents import TD0, Greedy, QLearning, check_agent, probe_env, solve
from rl_agents.checking import trial_runner
from rl_agents.checking.probe_envs import UsageLog
from rl_agents.checking.probes import GAMMA, PROBES
from rl_agents.checking.report import causes

PLANTED = {bug.name: bug for bug in bugs("development")}
QUICK = [name for name, bug in PLANTED.items() if bug.script == "q_learning"]
QUICK += ["alpha-gamma-swapped", "action-not-advanced", "gae-crosses-episodes"]
UPDATE = "q[state, action] += ALPHA * (target - q[state, action])"
ONLY_POLICY = "return Greedy(q)", "return q.argmax(axis=1)"
SLOW = "ALPHA = 0.1", "ALPHA = 0.0001"


def edited(script, *edits):
    return trainer(script, Bug("edited", script, "", edits))


def check_script(script, bug=None, **options):
    observation = "one_hot" if script in ("dqn", "ppo") else "discrete"
    return check_agent(train=trainer(script, bug), observation=observation, workers=1, **options)


@pytest.mark.parametrize("probe", PROBES.values(), ids=PROBES)
def test_the_right_answers_are_the_optimal_ones(probe):
    best = solve(probe_env(probe.name), GAMMA)
    for pairs in probe.questions.values():
        for state, right in pairs:
            assert np.flatnonzero(best.optimal_actions[state]).tolist() == [right]


def test_each_cause_has_advice_and_a_symptom():
    trees = [ast.parse(path.read_text()) for path in Path(rl_agents.checking.__file__).parent.glob("symptoms/*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    assert causes().keys() <= {node.value for node in nodes if isinstance(node, ast.Constant)}
    for node in nodes:
        texts = {each.value for each in getattr(node, "elts", ()) if isinstance(each, ast.Constant)}
        assert texts <= causes().keys() or not texts & causes().keys()


@pytest.mark.slow
@pytest.mark.parametrize("script", ["q_learning", "sarsa", "monte_carlo", "reinforce", "dqn", "ppo"])
def test_correct_scripts_pass(script):
    assert check_script(script)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*QUICK, "target-never-synced"])
def test_the_true_cause_is_among_the_first_two(name):
    check = check_script(PLANTED[name].script, PLANTED[name])
    assert not check
    assert set(list(check.findings[0].causes)[:2]) & set(PLANTED[name].causes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "edits"),
    [
        (
            "q_learning",
            [(UPDATE, "error = target - q[state, action]; q[state, action] += min(error / 10, error / 40)")],
        ),
        ("q_learning", [("np.zeros((n_states, n_actions))", "np.full((n_states, n_actions), -10.0)")]),
        ("q_learning", [("np.max(q[next_state])", "np.log(np.exp(q[next_state]).sum())")]),
        ("q_learning", [("Greedy(q)", "lambda s: rng.integers(n_actions) if rng.random() < 0.3 else q[s].argmax()")]),
        ("q_learning", [("EPSILON_END = 0.1", "EPSILON_END = 1.0")]),
        ("sarsa", [("EPSILON_END = 0.02", "EPSILON_END = 0.5")]),
        ("ppo", [("return policy, critic", "from rl_agents import Greedy; return Greedy(actor)")]),
    ],
    ids=["cautious", "starts low", "soft", "draws its action", "always explores", "on-policy", "logits"],
)
def test_other_correct_methods_are_not_blamed(script, edits):
    assert check_script(script, Bug("edited", script, "", edits))


RARELY_EXPLORES = "EPSILON_START + progress * (EPSILON_END - EPSILON_START)", "max(0.01, 0.99**step)"


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 100])
@pytest.mark.parametrize(
    "edits",
    [
        [RARELY_EXPLORES, ("ALPHA = 0.1", "ALPHA = 0.02")],
        [RARELY_EXPLORES, ("ALPHA = 0.1", "ALPHA = 0.02"), ONLY_POLICY],
        [
            RARELY_EXPLORES,
            ("0.01", "0.05"),
            ("np.zeros((n_states, n_actions))", "np.full((n_states, n_actions), -10.0)"),
        ],
    ],
)
def test_a_learner_that_seldom_explores_is_not_blamed(edits, seed):
    assert not check_agent(train=edited("q_learning", *edits), seed=seed).problems


def test_code_that_stops_early_is_told_so():
    check = check_agent(train=edited("q_learning", ("range(total_timesteps)", "range(600)")))
    assert not check.problems
    assert "it took only 600" in check.notes[0]


@pytest.mark.slow
def test_steps_that_only_reset_a_vector_env_count_towards_the_budget():
    default_mode = ", autoreset_mode=gym.vector.AutoresetMode.SAME_STEP", ""
    check = check_script("ppo", Bug("edited", "ppo", "", (default_mode, ('info["final_obs"][i]', "obs[i]"))))
    assert list(check.problems) == ["autoreset step learnt from"]


@pytest.mark.slow
def test_an_actor_and_a_method_for_the_critic_will_do():
    holder = """class Agent(nn.Module):
        def get_value(self, x): return 0.5 * critic(x)
    return actor, Agent().get_value"""
    check = check_agent(
        train=edited("ppo", ("return policy, critic", holder)), total_timesteps=8_000, observation="one_hot"
    )
    assert "critic's target wrong" in check.undecided[0].causes


@pytest.mark.slow
def test_choices_alone_show_a_bug():
    truncates = "0.0 if terminated", "0.0 if terminated or truncated"
    assert list(check_agent(train=edited("q_learning", truncates, ONLY_POLICY)).problems) == [
        "truncation taken as termination"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("steps", [1, 50, 500, 2_000])
def test_a_small_budget_is_undecided(steps):
    check = check_agent(train=edited("q_learning", ("ALPHA = 0.1", "ALPHA = 0.02")), total_timesteps=steps)
    assert not check
    assert not check.problems
    assert "Undecided" in repr(check)
    assert check_agent(train=edited("q_learning", ("ALPHA = 0.1", "ALPHA = 0.02")), total_timesteps=check.steps_to_try)


@pytest.mark.slow
def test_a_slow_learner_is_undecided_at_the_usual_budget():
    check = check_agent(train=edited("q_learning", SLOW))
    assert (bool(check), check.problems, check.steps_to_try) == (False, {}, 240_000)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [DQN, partial(PPO, n_epochs=1)])
def test_sb3_is_not_blamed_for_a_small_budget(kind):
    check = check_agent(kind, 400, workers=1)
    assert check.undecided
    assert not check.problems


def test_the_evidence_has_the_size_of_the_error():
    check = check_agent(train=edited("q_learning", ("gamma * future", "0.9 * future")))
    assert "0.90" in check.problems["discount written into the code"]
    assert causes()["discount written into the code"][:30] in repr(check)


@pytest.mark.slow
def test_a_problem_may_be_allowed():
    clipping = edited("q_learning", ("target = reward", "target = np.clip(reward, -1, 1)"))
    assert list(check_agent(train=clipping).problems) == ["rewards clipped"]
    assert check_agent(train=clipping, allow=["rewards clipped"])


@pytest.mark.slow
def test_workers_see_what_is_in_memory(tmp_path, monkeypatch):
    text = source("q_learning").replace("gamma * future", "gamma * SHARE * future")
    (tmp_path / "changed_in_memory.py").write_text(text + "\nSHARE = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("changed_in_memory")
    module.SHARE = 1 / GAMMA
    here, there = (check_agent(train=module.train, workers=count) for count in (1, 2))
    assert here == there
    assert list(there.problems) == ["dropped discount"]


@pytest.mark.slow
def test_slow_trials_go_to_workers_unasked(monkeypatch):
    monkeypatch.setattr(trial_runner.loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(trial_runner, "WORTH_WORKERS", 0.0)
    with mock.patch.object(trial_runner, "LocalWorkers", wraps=trial_runner.LocalWorkers) as workers:
        assert check_agent(QLearning, 2_000) == check_agent(QLearning, 2_000, workers=1)
    workers.assert_called_once_with(2)


@pytest.mark.slow
def test_code_that_no_worker_can_import_is_run_here(monkeypatch):
    module = types.ModuleType("only_in_this_process")
    exec(source("q_learning"), vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert check_agent(train=module.train, workers=2)


def test_it_changes_no_global_generator_and_hides_the_prints(capsys):
    def train(env, gamma, seed, total_timesteps):
        random.seed(seed)
        print("episode 1")
        return QLearning(env, gamma=gamma, seed=seed).learn(total_timesteps)

    before = random.getstate()
    assert check_agent(train)
    assert (random.getstate(), capsys.readouterr().out) == (before, "")


@pytest.mark.slow
def test_the_env_makes_envs_for_a_vector_env():
    def train(make_env, gamma, seed, total_timesteps):
        envs = gym.vector.SyncVectorEnv([make_env] * 4)
        return QLearning(envs, gamma=gamma, seed=seed).learn(total_timesteps)

    assert check_agent(train=train)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (("for step in range(total_timesteps)", "for step in __import__('itertools').count()"), "budget ignored"),
        (("if terminated or truncated", "if terminated"), "truncation ignored"),
        (("if terminated or truncated", "if False"), "termination ignored"),
        (("state = next_state", "state = next_state; 1 / (step - 300)"), "crash"),
    ],
)
def test_code_that_does_not_finish_properly_is_reported(edit, problem, monkeypatch):
    limit = UsageLog.max_steps.fget
    monkeypatch.setattr(UsageLog, "max_steps", property(lambda log: limit(log) / 10))  # still above every budget
    assert list(check_agent(train=edited("q_learning", edit), total_timesteps=4_000).problems) == [problem]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give either"),
        ({"train": lambda env, gamma, seed, total_timesteps: None}, "returned None"),
        ({"train": lambda env, episodes: 0}, "must take"),
        ({"train": lambda env, seed, gamma, steps: 0}, "must take"),
        ({"train": lambda *_: (lambda state: 0, [1.0, 2.0])}, "must be a critic"),
        ({"train": lambda *_: Greedy(np.zeros((16, 4)))}, "shape"),
        ({"factory": QLearning("FrozenLake-v1")}, "pass the class QLearning"),
        ({"factory": partial(QLearning, gamma=0.9)}, "chooses gamma itself"),
        ({"factory": lambda env, episodes: 0}, "must take"),
        ({"train": lambda *_: sys.exit(0)}, "called exit"),
        ({"factory": TD0}, "evaluates a given policy"),
        ({"factory": QLearning, "observation": "onehot"}, "one_hot"),
        ({"factory": QLearning, "allow": ["reward clipped"]}, "rewards clipped"),
    ],
)
def test_slips_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        check_agent(**arguments)


def test_code_for_vectors_is_told_of_one_hot():
    with pytest.raises(IndexError) as raised:
        check_agent(train=trainer("dqn"))
    assert 'observation="one_hot"' in raised.value.__notes__[0]
