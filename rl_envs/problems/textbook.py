"""Classic test problems. All but RiverSwim and Garnet are from Sutton and Barto's book."""

import numpy as np

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP, Grid
from rl_envs.model.checks import check_size
from rl_envs.model.grid import STEPS
from rl_envs.problems.grids import Move, Rewards, grid_mdp
from rl_envs.utils.arguments import check_count, check_number


class FiveByFiveGrid(TabularEnv):
    """Two cells pay and teleport; leaving the grid costs 1. It never ends, and starts anywhere."""

    @staticmethod
    def build() -> MDP:
        """The model, which has no options."""
        moves: dict[tuple[int, int, int], list[Move]] = {
            (0, 1, direction): [(1.0, (4, 1), 10.0)] for direction in range(4)
        }
        moves |= {(0, 3, direction): [(1.0, (2, 3), 5.0)] for direction in range(4)}
        notes = {(0, 1): "A +10", (4, 1): "A'", (0, 3): "B +5", (2, 3): "B'"}
        mdp = grid_mdp(Grid(("SSSSS",) * 5), Rewards(bump=-1), moves=moves)
        return mdp.replace(grid=Grid((".....",) * 5, notes=notes))


class WindyGrid(TabularEnv):
    """A wind pushes upward, by the strength of the column that is left. Each step costs 1."""

    @staticmethod
    def build() -> MDP:
        """The model, which has no options."""
        wind = np.array([0, 0, 0, 1, 1, 1, 2, 2, 1, 0])
        notes = {(6, column): f"wind {force}" for column, force in enumerate(wind.tolist()) if force}
        grid = Grid(("." * 10,) * 3 + ("S......G..",) + ("." * 10,) * 3, notes=notes)
        rows, columns = np.indices(grid.shape)
        reached = [(rows + dy - wind).clip(0, 6) * 10 + (columns + dx).clip(0, 9) for dy, dx in STEPS]
        return grid_mdp(grid, Rewards(step=-1, goal=-1), destinations=np.stack(reached, axis=-1).reshape(-1, 4))


class DynaMaze(TabularEnv):
    """A 6x9 maze. Entering the goal pays 1."""

    @staticmethod
    def build() -> MDP:
        """The model, which has no options."""
        rows = (".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", ".........")
        return grid_mdp(Grid(rows), Rewards())


class Gambler(TabularEnv):
    """The state is the capital and the action the stake. Reaching the goal pays 1."""

    @staticmethod
    def build(goal: int = 100, heads: float = 0.4) -> MDP:
        """The model for these options.

        Args:
            goal: The capital that wins. The gambler starts with half of it.
            heads: The chance of winning one bet.
        """
        goal, heads = check_count("goal", goal, 2, 2_000), check_number("heads", heads, 0, 1)
        table = {end: {0: [(1.0, end, 0.0, True)]} for end in (0, goal)}
        for capital in range(1, goal):
            table[capital] = {
                stake: [
                    (heads, capital + stake, float(capital + stake == goal), capital + stake == goal),
                    (1 - heads, capital - stake, 0.0, capital == stake),
                ]
                for stake in range(1, min(capital, goal - capital) + 1)
            }
        return MDP.from_table(table, start=goal // 2)


class RandomWalk(TabularEnv):
    """One action: a fair step along states 1 to `size`. States 0 and `size` + 1 end it; the right end pays 1."""

    @staticmethod
    def build(size: int = 5) -> MDP:
        """The model for these options.

        Args:
            size: The number of states between the two ends.
        """
        end = check_count("size", size, 1, 1_000_000) + 1
        steps = [[[(0.5, to, float(to == end), to in (0, end)) for to in (at - 1, at + 1)]] for at in range(1, end)]
        return MDP.from_table([[[(1.0, 0, 0.0, True)]], *steps, [[(1.0, end, 0.0, True)]]], start=end // 2)


class RiverSwim(TabularEnv):
    """Drifting left (0) is sure and pays little. Swimming right (1) mostly fails, and pays 1 at the far end."""

    @staticmethod
    def build(size: int = 6) -> MDP:
        """The model for these options.

        Args:
            size: The number of states along the river.
        """
        last = check_count("size", size, 2, 1_000_000) - 1
        left = [[(1.0, max(at - 1, 0), 0.005 * (at == 0), False)] for at in range(last + 1)]
        right = [[(0.05, at - 1, 0.0, False), (0.6, at, 0.0, False), (0.35, at + 1, 0.0, False)] for at in range(last)]
        right[0] = [(0.4, 0, 0.0, False), (0.6, 1, 0.0, False)]
        right.append([(0.4, last - 1, 1.0, False), (0.6, last, 1.0, False)])
        return MDP.from_table(list(zip(left, right, strict=True)), start=0).replace(action_labels=("left", "right"))


class Garnet(TabularEnv):
    """A seeded random MDP. Each action reaches `branching` distinct states and pays a fixed reward in [0, 1)."""

    @staticmethod
    def build(n_states: int = 50, n_actions: int = 4, branching: int = 5, model_seed: int = 0) -> MDP:
        """The model for these options.

        Args:
            n_states: How many states the model has.
            n_actions: How many actions each state has.
            branching: How many next states each action can lead to.
            model_seed: Fixes the transitions and the rewards.
        """
        n_states, n_actions = check_count("n_states", n_states), check_count("n_actions", n_actions)
        branching, n_rows = check_count("branching", branching, 1, min(n_states, 1_000)), n_states * n_actions
        check_size(n_states, n_rows * branching)
        rng = np.random.default_rng(check_count("model_seed", model_seed, 0))
        targets = np.empty((n_rows, branching), np.int32)
        for slot, top in enumerate(range(n_states - branching, n_states)):  # Floyd's sampling without replacement
            drawn = rng.integers(top + 1, size=n_rows)
            targets[:, slot] = np.where((targets[:, :slot] == drawn[:, None]).any(axis=1), top, drawn)
        return MDP(
            offsets=np.arange(n_rows + 1) * branching,
            probabilities=rng.dirichlet(np.ones(branching), n_rows).ravel(),
            next_states=targets.ravel(),
            rewards=rng.random(n_rows).repeat(branching),
            terminated=np.zeros(targets.size, bool),
            start=0,
            action_mask=np.ones((n_states, n_actions), bool),
        )
