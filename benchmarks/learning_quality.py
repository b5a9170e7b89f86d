"""What the agents reach with their presets, on seeds that no tuning has seen."""

from presets.tune_finite import FAMILIES

from rl_agents import compare


def show(env: str, agents: list[str], seeds: int, steps: int) -> None:
    final = compare(env, agents, seeds=seeds, total_timesteps=steps, checkpoints=1, progress_bar=False).final
    for agent, runs in final.groupby("agent", sort=False):
        share, returns = runs["regret"] / runs["optimal_value"].abs(), runs["episode_return"]
        exact = f"within 5%: {(share <= 0.05).sum()} of {seeds}; mean regret {share.mean():.1%} of |V*|"
        sampled = f"episode return: median {returns.median():.0f}, worst {returns.min():.0f}"
        print(f"{env:25}{agent:19}{steps:>10,} steps  {sampled if share.isna().any() else exact}", flush=True)


if __name__ == "__main__":
    for family, (env, *_) in FAMILIES.items():
        show(env, ["q-learning", "fast-dqn", "fast-ppo"], 100 if family in ("maze", "lake") else 20, 100_000)
    show("CartPole-v1", ["linear-q-learning", "q-learning"], 5, 500_000)
    show("CartPole-v1", ["fitted-q-iteration"], 5, 20_000)
    show("CartPole-v1", ["fast-dqn"], 5, 50_000)
    show("CartPole-v1", ["fast-ppo"], 5, 100_000)
    for env in ("CartPole-v1", "ExactCartPoleSwingUp-v0"):
        show(env, ["planner"], 1, 1)
