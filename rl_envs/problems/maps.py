"""`GridWorld-v0`: a grid problem written as text. `docs/environments.md` describes the format."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP, Grid, ModelError
from rl_envs.model.checks import check_size
from rl_envs.model.grid import DIRECTIONS, Cell
from rl_envs.problems.grids import Move, Rewards, grid_mdp
from rl_envs.utils.arguments import check_name, check_number
from rl_envs.utils.files import PathLike, read_text

MAX_MAP_BYTES = 50_000_000
SEPARATORS = str.maketrans("", "", ' \t\xa0,;"')
CELL = r"\(? ?(\d+)(?: ?, ?| )(\d+) ?\)?"
NUMBER = r"([-+]?(?:\d+/[1-9]\d*|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))"
RULES = {
    "wall": ("wall ROW,COLUMN DIRECTION", rf"{CELL} (\w+)"),
    "exit": ("exit ROW,COLUMN DIRECTION", rf"{CELL} (\w+)"),
    "reward": ("reward step|goal|hole|bump|ROW,COLUMN NUMBER", rf"(?:([a-z]+)|{CELL}) {NUMBER}"),
    "slip": ("slip [ROW,COLUMN] PROBABILITY", rf"(?:{CELL} )?{NUMBER}"),
    "move": (
        "move ROW,COLUMN DIRECTION to ROW,COLUMN|exit [chance PROBABILITY] [reward NUMBER]",
        rf"{CELL} (\w+) to (?:exit|{CELL})(?: chance {NUMBER})?(?: reward {NUMBER})?",
    ),
}


class GridWorld(TabularEnv):
    """A grid from a text map: `map` as a string or a list of rows, or `map_file`."""

    @staticmethod
    def build(map: str | Sequence[str] | None = None, map_file: PathLike | None = None) -> MDP:
        """The model for these options.

        Args:
            map: The map as a string or a list of rows: S start, G goal, H hole, # solid, F or . free. Lines of rules
                (wall, exit, reward, slip, move) may follow it.
            map_file: The path of a text file that holds such a map, in place of `map`.
        """
        if (map is None) == (map_file is None):
            raise ValueError("GridWorld-v0 needs either map= or map_file=")
        if map_file is None:
            if isinstance(map, os.PathLike) or (isinstance(map, str) and "\n" not in map and os.path.isfile(map)):
                raise ValueError(f"{map} is a file; pass it as map_file=")
            return map_mdp(map)
        text = read_text(map_file, MAX_MAP_BYTES)
        try:
            return map_mdp(text)
        except ModelError as error:
            raise ModelError(f"{map_file}: {error}") from None


def map_mdp(source: Any) -> MDP:
    """The model that a map and the rule lines under it describe."""
    lines = numbered_lines(source)
    is_rule = [re.match(r"\s*(wall|exit|reward|slip|move)\b", line, re.IGNORECASE) for _, line in lines]
    rules = _Rules(Grid(read_rows([line for line, rule in zip(lines, is_rule, strict=True) if not rule])))
    for (number, line), rule in zip(lines, is_rule, strict=True):
        if rule:
            try:
                rules.read(number, line)
            except ValueError as error:
                raise ModelError(f"line {number}: {error}") from None
    mdp = rules.model()
    spaced = [number for (number, line), rule in zip(lines, is_rule, strict=True) if not rule and " " in line.strip()]
    goals = np.flatnonzero(rules.grid.letters == b"G")
    if spaced and len(goals) and not mdp.transition_matrix[np.repeat(mdp.reachable, mdp.n_actions)][:, goals].nnz:
        raise ModelError(f"line {spaced[0]}: no start reaches a goal. Spaces are not cells; write . for a free one")
    return mdp


def numbered_lines(source: Any) -> list[tuple[int, str]]:
    """The lines that hold anything, from a string or from rows given as strings, bytes or lists of letters."""
    if not isinstance(source, str):
        try:
            source = "\n".join(_as_text(row) for row in source)
        except (TypeError, UnicodeDecodeError):
            raise ModelError(f"a map is a string or a list of rows, not {source!r}") from None
    lines = enumerate(source.removeprefix("\ufeff").splitlines(), 1)
    return [(number, line) for number, line in lines if line.translate(SEPARATORS).strip()]


def read_rows(lines: list[tuple[int, str]]) -> tuple[str, ...]:
    """Check the rows of a map, and strip them to one upper-case letter per cell."""
    if not lines:
        raise ModelError("the map is empty")
    rows = [line.translate(SEPARATORS).upper() for _, line in lines]
    check_size(sum(map(len, rows)), 0)
    for (number, line), row in zip(lines, rows, strict=True):
        if unknown := re.search(r'[^SFHGsfhg.# \t\xa0,;"]', line):
            raise ModelError(
                f"line {number}, column {unknown.start() + 1}: unknown letter {unknown.group()!r}; cells are "
                f"S, F, H, G, . and #, and rules start with {', '.join(RULES)}. Only a rule may end in a # comment"
            )
        if gap := re.search(r"[,;]\s*[,;]\s*[^\s,;]", line):
            raise ModelError(f"line {number}, column {gap.start() + 2}: an empty cell; write . for a free one")
        if len(row) != len(rows[0]):
            ends = [cell.end() for cell in re.finditer(r"[A-Za-z.#]", line)]
            column = ends[len(rows[0])] if len(row) > len(rows[0]) else ends[-1] + 1
            raise ModelError(
                f"line {number}, column {column}: this row has {len(row)} cells, "
                f"but line {lines[0][0]} has {len(rows[0])}"
            )
    if not any("S" in row for row in rows):
        raise ModelError(f"the map has no start: no S from line {lines[0][0]}, column 1 to the end of line {number}")
    return tuple(rows)


def _number(text: str) -> float:
    above, _, below = text.partition("/")
    return float(above) / float(below or 1)


def _as_text(row: Any) -> str:
    if isinstance(row, str):
        return row.rstrip("\r\n")
    return row.decode() if isinstance(row, bytes) else "".join(map(_as_text, row))


@dataclass
class _Rules:
    """Gathers the rule lines of a map."""

    grid: Grid
    rewards: Rewards = field(default_factory=Rewards)
    sides: dict[str, list[tuple[int, int, int]]] = field(default_factory=lambda: {"wall": [], "exit": []})
    slips: dict[Cell | None, float] = field(default_factory=dict)
    moves: dict[tuple[int, int, int], list[Move]] = field(default_factory=dict)
    lines: dict[Any, int] = field(default_factory=dict)

    def read(self, number: int, line: str) -> None:
        keyword, _, rest = (
            " ".join(line.partition("#")[0].lower().replace("\u2212", "-").split()).rstrip(",; ").partition(" ")
        )
        usage, pattern = RULES.get(keyword, (f"{keyword.strip(':,;=')} followed by a space", "(?!)"))
        if not (found := re.fullmatch(pattern, rest)):
            raise ValueError(f"expected `{usage}`, got {line.strip()!r}")
        parts = found.groups()
        if keyword in self.sides:
            self.sides[keyword].append(self._side(*parts))
        elif keyword == "move":
            side = self._side(*parts[:3])
            if self.grid.rows[side[0]][side[1]] in "GH#":
                raise ValueError(f"no move starts in cell {side[:2]}: it is a goal, a hole or solid")
            target = self._cell(*parts[3:5]) if parts[3] else None
            if target and self.grid.rows[target[0]][target[1]] == "#":
                raise ValueError(f"cell {target} is solid")
            probability = check_number("chance", _number(parts[5] or "1"), 0, 1)
            self.moves.setdefault(side, []).append((probability, target, _number(parts[6]) if parts[6] else None))
            self.lines[side] = number
        elif keyword == "slip":
            cell = self._cell(*parts[:2]) if parts[0] else None
            self._once(("slip", cell), number)
            self.slips[cell] = check_number("slip", _number(parts[2]), 0, 1)
        elif parts[0]:
            check_name("reward", parts[0], ("step", "goal", "hole", "bump"))
            self._once(parts[0], number)
            setattr(self.rewards, parts[0], _number(parts[3]))
        else:
            cell = self._cell(*parts[1:3])
            self._once(("reward", cell), number)
            self.rewards.cells[cell] = _number(parts[3])

    def model(self) -> MDP:
        for side, listed in self.moves.items():
            if abs((total := sum(probability for probability, _, _ in listed)) - 1) > 1e-10:
                raise ModelError(f"line {self.lines[side]}: the chances of this move sum to {total:.12g}, not 1")
        success_rate = None
        if self.slips:
            success_rate = np.full(self.grid.shape, 1 - self.slips.pop(None, 0.0))
            for cell, slip in self.slips.items():
                success_rate[cell] = 1 - slip
        uncertain = [*self.slips, *(side[:2] for side, listed in self.moves.items() if len(listed) > 1)]
        notes = {cell: "slip" for cell in uncertain if cell}
        notes |= {cell: f"{reward:+g}" for cell, reward in self.rewards.cells.items()}
        grid = Grid(self.grid.rows, tuple(self.sides["wall"]), tuple(self.sides["exit"]), notes)
        return grid_mdp(grid, self.rewards, success_rate=success_rate, moves=self.moves)

    def _once(self, key: Any, number: int) -> None:
        if self.lines.setdefault(key, number) != number:
            raise ValueError(f"line {self.lines[key]} has set this already")

    def _cell(self, *parts: str) -> Cell:
        cell = int(parts[0]), int(parts[1])
        if not self.grid.contains(cell):
            height, width = self.grid.shape
            raise ValueError(f"cell {cell} is off the map: rows are 0 to {height - 1}, columns 0 to {width - 1}")
        return cell

    def _side(self, *parts: str) -> tuple[int, int, int]:
        check_name("direction", parts[2], DIRECTIONS)
        return (*self._cell(*parts[:2]), DIRECTIONS.index(parts[2]))
