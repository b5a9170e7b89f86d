# %% [markdown]
# # Inside an existing Stable-Baselines3 script
# The script is written for DQN. `QLearning` takes its place, and `ExactEvalCallback` scores either one exactly.

# %%
import os

from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from rl_agents import ExactEvalCallback, QLearning, evaluate

STEPS = 2_000 if os.environ.get("QUICK") else 40_000

# %%
for algorithm in (DQN, QLearning):
    exact = ExactEvalCallback("FrozenLake-v1", eval_freq=STEPS // 4)
    sampled = EvalCallback(make_vec_env("FrozenLake-v1", seed=1), eval_freq=STEPS // 16, verbose=0)
    model = algorithm("MlpPolicy", make_vec_env("FrozenLake-v1", n_envs=4, seed=0), exploration_fraction=0.5, seed=0)
    model.learn(total_timesteps=STEPS, callback=[exact, sampled])
    print(algorithm.__name__, "regret over time:", [round(entry["regret"], 3) for entry in exact.history])

# %% [markdown]
# Ten episodes, SB3's default, give a different figure each time for one and the same policy.

# %%
test_env = make_vec_env("FrozenLake-v1", seed=2)
print("sampled:", [float(evaluate_policy(model, test_env)[0]) for _ in range(8)])
print("exact:  ", evaluate(model, "FrozenLake-v1").episode_return)
