"""The three small problems of the lectures."""

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP, Grid
from rl_envs.model.grid import DOWN, RIGHT, UP
from rl_envs.problems.grids import Move, Rewards, grid_mdp
from rl_envs.utils.arguments import check_flag


class LectureMaze(TabularEnv):
    """A 3x3 maze with one slippery cell. Leaving by the exit pays 1."""

    @staticmethod
    def build(is_slippery: bool = True, wall_ends_episode: bool = False) -> MDP:
        """The model for these options.

        Args:
            is_slippery: Whether going up from the cell marked slip works only 70% of the time.
            wall_ends_episode: Whether walking into a wall ends the episode, with no reward. If not, the agent stays
                put.
        """
        slips = check_flag("is_slippery", is_slippery)
        notes = {(1, 0): "slip"} if slips else {}
        grid = Grid(("...", "...", "..S"), walls=((0, 1, DOWN), (0, 2, DOWN)), exits=((0, 2, RIGHT),), notes=notes)
        moves: dict[tuple[int, int, int], list[Move]] = {}
        if slips:
            moves[1, 0, UP] = [(0.7, (0, 0), None), (0.2, (1, 0), None), (0.1, (1, 1), None)]
        if check_flag("wall_ends_episode", wall_ends_episode):
            for state, reached in enumerate(grid.destinations()):
                for action in range(4):
                    side = (*divmod(state, 3), action)
                    if reached[action] == state and side not in grid.exits:
                        moves[side] = [(1.0, None, 0.0)]
        return grid_mdp(grid, Rewards(), moves=moves)


class LectureBoard(TabularEnv):
    """A 2x3 board on which only moves that stay on it are available. Entering the goal pays 100."""

    @staticmethod
    def build() -> MDP:
        """The model, which has no options."""
        return grid_mdp(Grid(("..G", "S..")), Rewards(goal=100), mask_blocked=True)


class LectureLabyrinth(TabularEnv):
    """An 8x8 labyrinth that costs 1 a step, meant for gamma 1."""

    @staticmethod
    def build() -> MDP:
        """The model, which has no options."""
        rows = ("########", "#......#", "S.##.#.#", "#..##..#", "##..#.##", "#.#.#..#", "#....#..", "########")
        return grid_mdp(Grid(rows, exits=((6, 7, RIGHT),)), Rewards(step=-1, goal=-1))
