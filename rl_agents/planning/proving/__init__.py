"""Error bounds that hold in floating point: a solver proposes values, and this code proves how good they are.

With a discount the Bellman operator is a contraction, so the error is at most the Bellman residual over 1 - gamma
(`greedy`), and `residuals` computes that residual with a bound on its own rounding. At gamma 1 there is no contraction.
There `graphs` and `loops` remove the end components, `total` bounds the error in what is left, and `high_precision`
takes over where episodes are too long for that. `long_run` reduces average reward to such total reward problems.

All of it works on a `Problem`, whose rows are the state-action pairs.
"""
