"""What the agents reach with their defaults and presets, on seeds that no tuning has seen."""

from rl_agents import compare

Q_LEARNING_BUDGETS = {
    "LectureMaze-v0": 20_000,
    "ExactFrozenLake-v0": 200_000,
    "CliffWalking-v1": 200_000,
    "Taxi-v4": 1_000_000,
    "ExactFrozenLake8x8-v0": 2_000_000,
}


def show(envs: list, agents: list[str], seeds: int, steps: int = 1) -> None:
    final = compare(envs, agents, seeds=seeds, total_timesteps=steps, checkpoints=1, progress_bar=False).final
    for (env, agent), runs in final.groupby(["env", "agent"], sort=False):
        share, returns = runs["regret"] / runs["optimal_value"].abs(), runs["episode_return"]
        exact = f"regret: median {share.median():.2%} of |V*|, worst {share.max():.2%}"
        sampled = f"episode return: median {returns.median():.0f}, worst {returns.min():.0f}"
        print(
            f"{env:25}{agent:19}{runs['timesteps'].max():>10,} steps  {sampled if share.isna().any() else exact}",
            flush=True,
        )


if __name__ == "__main__":
    show([{"id": name, "total_timesteps": steps} for name, steps in Q_LEARNING_BUDGETS.items()], ["q-learning"], 10)
    show(["LectureMaze-v0", "ExactFrozenLake-v0"], ["dqn", "ppo"], 10, 100_000)
    show(["CartPole-v1"], ["linear-q-learning", "q-learning"], 5, 500_000)
    show(["CartPole-v1"], ["fitted-q-iteration"], 5, 20_000)
    show(["CartPole-v1"], ["dqn"], 5, 50_000)
    show(["CartPole-v1"], ["ppo"], 5, 100_000)
    show(["CartPole-v1", "ExactCartPoleSwingUp-v0"], ["planner"], 1)
