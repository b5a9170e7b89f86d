# %% [markdown]
# # Your own learning rule
# A rule is a function that changes Q after one step. `make_agent` gives it everything else, and compiles it.

# %%
import os

from rl_agents import check_agent, compare, make_agent

SEEDS = 2 if os.environ.get("QUICK") else 30


def first_try(q, step):
    future = 0.0 if step.terminated or step.truncated else q[step.next_state].max()
    q[step.state, step.action] += step.alpha * (step.reward + step.gamma * future - q[step.state, step.action])


agent = make_agent(first_try)("ExactFrozenLake-v0", seed=0).learn(100_000)
print(agent, "ran on the", agent.driver, "driver")

# %% [markdown]
# It runs, and it even learns the lake. But it has a bug, which `check_agent` names.

# %%
print(check_agent(make_agent(first_try)))

# %% [markdown]
# The next rule mends that, and tries an idea: widen the gap between the best action and the others, so that noise
# swaps them less often.


# %%
def advantage_learning(q, step):
    future = 0.0 if step.terminated else q[step.next_state].max()
    lag = q[step.state].max() - q[step.state, step.action]
    target = step.reward + step.gamma * future - 0.5 * lag
    q[step.state, step.action] += step.alpha * (target - q[step.state, step.action])


AdvantageLearning = make_agent(advantage_learning)
print(check_agent(AdvantageLearning))
print(compare(["ExactFrozenLake-v0"], ["q-learning", AdvantageLearning], seeds=SEEDS, total_timesteps=50_000))

# %% [markdown]
# `examples/plugin` holds the same rule as a package, which gives it a name on the command line:
#
#     pip install examples/plugin
#     exact-rl compare --agent q-learning --agent advantage-learning
