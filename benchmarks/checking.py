"""How often `check_agent` is right: on planted bugs, and on correct agents.

python benchmarks/checking.py [development] [set_aside] [scripts] [ours] [sb3] [time]
"""

import sys
import time
from collections import Counter

import loky
from planted import PARTS, bugs, trainer

from rl_agents import check_agent
from rl_agents.experiments.registry import AGENTS, find_agent

BUG_SEEDS, CLEAN_SEEDS = range(0, 300, 100), range(0, 1_000, 100)  # a check uses a few seeds from its own on
SCRIPTS = ("q_learning", "sarsa", "monte_carlo", "reinforce", "dqn", "ppo")
NOT_FOR_CONTROL = (
    "td0",
    "td-lambda",
    "monte-carlo",
    "linear-td",
    "gradient-td",
    "lstd",
    "ucb",
    "thompson-sampling",
    "random",
)
CLEAN = {
    "scripts": SCRIPTS,
    "ours": [name for name, target in AGENTS.items() if target.startswith("rl_agents") and name not in NOT_FOR_CONTROL],
    "sb3": ("dqn", "ppo", "a2c"),
}


def check_script(script, bug=None, **options):
    observation = "one_hot" if script in ("dqn", "ppo") else "discrete"
    return check_agent(train=trainer(script, bug), observation=observation, **options)


def on_bug(bug, seed):
    """(whether it is caught, whether its cause is among the first two of the first finding, what was said)"""
    check = check_script(bug.script, bug, seed=seed, workers=1)
    named = list(check.findings[0].causes)[:2] if check.findings else []
    return bool(check.problems), bool(set(named) & set(bug.causes)), named or verdict(check)


def on_clean(group, name, seed):
    options = {"seed": seed, "workers": 1}
    check = check_script(name, **options) if group == "scripts" else check_agent(find_agent(name), **options)
    if not check:
        print(f"  {name}, seed {seed}: {(check.findings + check.undecided)[0].evidence}", flush=True)
    return verdict(check)


def verdict(check):
    return "blamed" if check.problems else "passed" if check else "undecided"


def measure_bugs(part, pool):
    runs = {bug: [pool.submit(on_bug, bug, seed) for seed in BUG_SEEDS] for bug in bugs(part)}
    totals = Counter()
    for bug, futures in runs.items():
        caught, named, said = zip(*(future.result() for future in futures), strict=True)
        totals.update(runs=len(futures), caught=sum(caught), named=sum(named))
        print(f"{bug.script:11}{bug.name:40} caught {sum(caught)}, named {sum(named)}: {said[0]}", flush=True)
    print(f"{part}: of {totals['runs']} runs, {totals['caught']} caught and {totals['named']} named\n")


def measure_clean(group, pool):
    runs = {name: [pool.submit(on_clean, group, name, seed) for seed in CLEAN_SEEDS] for name in CLEAN[group]}
    totals = Counter()
    for name, futures in runs.items():
        totals.update(verdicts := Counter(future.result() for future in futures))
        print(f"{name:26}{dict(verdicts)}", flush=True)
    print(f"{group}: {dict(totals)}\n")


def measure_time():
    frozen = next(bug for bug in bugs("development") if bug.name == "target-never-synced")
    checks = {name: lambda name=name: check_script(name) for name in SCRIPTS}
    checks["dqn with a frozen target"] = lambda: check_script("dqn", frozen)
    checks |= {f"SB3's {name}": lambda name=name: check_agent(find_agent(name)) for name in CLEAN["sb3"]}
    for name, check in checks.items():
        started = time.perf_counter()
        print(f"{name:26}{verdict(check()):10}{time.perf_counter() - started:.1f} s", flush=True)


if __name__ == "__main__":
    for job in sys.argv[1:] or [*PARTS, *CLEAN, "time"]:
        if job == "time":
            measure_time()
        else:
            (measure_bugs if job in PARTS else measure_clean)(job, loky.get_reusable_executor(timeout=600))
