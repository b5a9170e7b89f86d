"""What the rows of a policy's file mean: from any usual layout to an array of probabilities or Q-values."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from rl_agents.cli.policy_files import Row
from rl_agents.cli.words import ActionWords, StateWords, spelling
from rl_agents.experiments.errors import error_prefix
from rl_envs.model.frames import numbers_in

NO_ACTION = {"", "-", "-1", ".", "·", "_", "#", "*", "x", "g", "h", "t", "none", "nan", "na", "n/a", "goal", "hole"}
COLUMNS = {
    "state": r"states?(id|number|no|index|name)?|s|obs|observation|cell",
    "action": r"(best|optimal|greedy|chosen)?(actions?|moves?)(id|number|name)?|a|policy|pi",
    "number": r"p|prob|probability|chance|q|qvalues?",
}
NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\.?\d[\d.,/]*(e[-+]?\d+)?%?|inf|infinity)", re.IGNORECASE)
ROUNDING = 0.0201  # how far from 1 a sum may be, as that of 0.33, 0.33 and 0.33 is
TableEntry = tuple[str, list[int], list[str]]  # a place, the states that it is about, and its cells


class TableReader:
    def __init__(self, states: StateWords, actions: ActionWords, holds_q: bool) -> None:
        self.states, self.actions, self.holds_q = states, actions, holds_q
        self.grid, self.n_states, self.n_actions = states.mdp.grid, len(states.numbers), len(actions.labels)
        # A list may leave out the state behind a grid's exit.
        self.lengths = {self.n_states, self.grid.size if self.grid else self.n_states}
        self.missing = np.nan if holds_q else 0.0

    def read(self, table: np.ndarray | list[Row]) -> np.ndarray:
        if isinstance(table, np.ndarray):
            return self._from_array(table)
        header, rows = self._parted(_trimmed([self._split(row) for row in table]))
        titles = [_column_kind(title) for title in header]
        if "action" in titles:
            return self._with_action_column(header, titles, rows)
        if (columns := self._action_columns(header)) and not self._is_numbered_grid(header, rows):
            keys = _key_columns(header, titles, [at for at in range(len(header)) if at not in columns])
            return self._from_numbers(self._keyed(rows, header, keys, columns))
        if titles[:1] == ["state"] and len(rows[0].cells) == self.n_actions + 1:
            return self._from_numbers(self._keyed(rows, [], [0], range(1, self.n_actions + 1)))
        if header and not header[0] and [row.cells[0] for row in rows] == [str(at) for at in range(len(rows))]:
            rows = [Row(row.place, row.cells[1:]) for row in rows]  # pandas's index
        return self._by_shape(rows)

    def _from_array(self, array: np.ndarray) -> np.ndarray:
        """This undoes a grid's shape and rounding. Scoring checks the rest."""
        depth = 2 if self.grid and array.shape[:2] == self.grid.shape else 1
        if depth == 2 and array.shape != (self.n_states, self.n_actions):
            array = array.reshape(-1, *array.shape[2:])
        if array.ndim and len(array) in self.lengths and (short := self.n_states - len(array)):
            array = np.concatenate([array.astype(float), np.full((short, *array.shape[1:]), np.nan)])
        if not self.holds_q and array.shape == (self.n_states, self.n_actions):
            sums = np.where(array.any(axis=1), array.sum(axis=1, dtype=float), 1.0)
            for state in np.flatnonzero((np.abs(sums - 1) > ROUNDING) | (array < 0).any(axis=1))[:1]:
                _check_probabilities(f"row {state}", array[state])
            array = np.where(np.isnan(sums)[:, None], array, array / sums[:, None])
        return array

    def _split(self, row: Row) -> Row:
        cells = self.actions.split(row.cells[0]) if row.is_spaced else row.cells
        is_run = self.grid and len(cells) == 1 and len(cells[0]) in {self.grid.shape[1], *self.lengths}
        if is_run and not self._is_choice(cells[0], ties=False) and all(map(self._is_choice, cells[0])):
            cells = list(cells[0])  # as in RRDL
        return Row(row.place, cells)

    def _parted(self, rows: list[Row]) -> tuple[list[str], list[Row]]:
        """The header, if there is one, and the rows under it. Titles above, and comments, are passed over."""
        header: list[str] = []
        for at, row in enumerate(rows):
            cells = [row.cells[0].lstrip("# "), *row.cells[1:]]
            cells = cells[1:] if row.cells[0] == "#" and len(cells) > len(rows[-1].cells) else cells
            if self._is_header(cells, rows[at + 1 :]):
                header = cells
            elif header or not self._is_title(row):
                return header, [each for each in rows[at:] if not self._is_comment(each) and each.cells != header]
        raise ValueError(f"there is no row of actions or numbers. {self.actions.choices()}")

    def _is_header(self, cells: list[str], below: list[Row]) -> bool:
        if not below or len(_filled(cells)) > max(len(row.cells) for row in below[:3]):
            return False
        if any(_column_kind(cell) and not self._is_known(cell) for cell in cells):
            is_data = 2 * sum(map(self._is_choice, _filled(cells))) > len(cells) and not self._action_columns(cells)
            return not is_data and (len(cells) == 1 or not self._is_title(below[0]))  # S may start a grid's row
        counted = [str(at) for at in range(len(cells))]
        if cells == ["", *counted[:-1]] and below[0].cells[0] == "0":  # as pandas writes one
            return len(cells) > 1
        if all(map(NUMBER.fullmatch, _filled(cells))):
            return (
                cells == counted
                and len(cells) > 1
                and (len(below) == self.n_states or self._is_numbered_grid(cells, below))
            )
        return bool(self._action_columns(cells)) and any(map(NUMBER.fullmatch, below[0].cells[-self.n_actions :]))

    def _is_numbered_grid(self, header: list[str], rows: list[Row]) -> bool:
        """As pandas writes a grid: under the numbers of its columns, which could be taken for those of the actions."""
        if self.grid is None or len(rows) != self.grid.shape[0] or len(rows) in self.lengths:
            return False
        return _filled(header) == [str(column) for column in range(self.grid.shape[1])]

    def _is_title(self, row: Row) -> bool:
        """A single unknown word is not one: it may be a misspelt action."""
        cells = _filled(row.cells)
        return len(" ".join(cells).split()) > 1 and 2 * sum(map(self._is_known, cells)) < len(cells)

    def _is_comment(self, row: Row) -> bool:
        """In a grid # is a wall, and a spreadsheet's errors, such as #N/A, are to be reported."""
        is_marked = row.cells[0].startswith("#") and not re.fullmatch(r"#[A-Z/0]+[!?]?", row.cells[0])
        return is_marked and not all(map(self._is_choice, row.cells))

    def _is_known(self, cell: str) -> bool:
        return bool(NUMBER.fullmatch(cell)) or self._is_choice(cell) or self.states.knows(cell)

    def _is_choice(self, cell: str, ties: bool = True) -> bool:
        return self.actions.knows(cell) or spelling(cell) in NO_ACTION or (ties and self._is_tie(cell))

    def _is_tie(self, cell: str) -> bool:
        """Several arrows, as `solve` prints them."""
        return len(set(cell)) == len(cell) and all(not each.isalnum() and self.actions.knows(each) for each in cell)

    def _action_columns(self, header: list[str]) -> list[int]:
        """The column of each action, if the header names them all, as in "left" or "p_left"."""
        found = {}
        for at, title in enumerate(header):
            name = title if self.actions.knows(title) else re.sub(r"(?i)^(prob|p|q|action|a)[\W_]*", "", title)
            if self.actions.knows(name) and not (at == 0 and _column_kind(title) and len(header) > self.n_actions):
                found[self.actions.one(name)] = at
        return [found[action] for action in range(self.n_actions)] if len(found) == self.n_actions else []

    def _with_action_column(self, header: list[str], titles: list[str], rows: list[Row]) -> np.ndarray:
        action = titles.index("action")
        for kind in ("action", "state"):
            if len(twins := [repr(name) for name, title in zip(header, titles, strict=True) if title == kind]) > 1:
                raise ValueError(f"the columns {' and '.join(twins)} would both be the {kind}; rename or remove one")
        keys = _key_columns(header, titles, list(range(action)))
        if self.grid and len(keys) > 1 and [spelling(header[at])[:3] for at in keys] != ["row", "col"]:
            raise ValueError("a cell goes by the columns row and column, from 0 at the top left; or give one, state")
        has_value = self.holds_q and "value" in map(spelling, header)
        number = titles.index("number") if "number" in titles else None
        number = [*map(spelling, header)].index("value") if number is None and has_value else number
        if number is None or (not self.holds_q and spelling(header[number]).startswith("q")):
            return self._from_choices(self._keyed(rows, header, keys, [action]))
        merged: dict[tuple[int, ...], TableEntry] = {}
        for place, states, (word, figure) in self._keyed(rows, header, keys, [action, number]):
            cells = merged.setdefault(tuple(states), (place, states, [""] * self.n_actions))[2]
            with error_prefix(place):
                if self.actions.knows(word) or spelling(word) not in NO_ACTION:
                    if cells[chosen := self.actions.one(word)]:
                        raise ValueError(f"this state has had the action {word!r} already; keep one of the two")
                    cells[chosen] = figure
        return self._from_numbers(list(merged.values()))

    def _by_shape(self, rows: list[Row]) -> np.ndarray:
        """With no header, each layout that has this shape is tried. They must agree."""
        candidates, errors = {}, []
        for name, read in self._layouts(rows):
            try:
                candidates[name] = read()
            except ValueError as error:
                errors.append(error)
        if not candidates:
            raise errors[0] if errors else self._shape_error(rows)
        first, *others = candidates.values()
        if any(not np.array_equal(first, other, equal_nan=True) for other in others):
            raise ValueError(
                f"{rows[0].place}: {', '.join(rows[0].cells)} could be {' or '.join(candidates)}. "
                f"Add a header: state,action or else {','.join(self.actions.labels[:10])}"
            )
        return first

    def _layouts(self, rows: list[Row]) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
        """The likeliest first, since its error is the one that is shown."""
        width, n = max(len(row.cells) for row in rows), self.n_actions
        has_numbers = any(NUMBER.fullmatch(cell) for row in rows for cell in row.cells[-n:][width == 2 :])
        has_probabilities = has_numbers and any(re.search(r"[.,]\d*[1-9]|[/%]", row.cells[-1]) for row in rows)
        is_grid = self.grid and len(rows) == self.grid.shape[0] and 1 < width == self.grid.shape[1]
        flat = [Row(row.place, [cell]) for row in rows for cell in (_padded(row, width) if is_grid else row.cells)]
        if not self.holds_q and (is_grid or 1 in (width, len(rows))) and len(flat) in self.lengths:
            yield "an action for each state", lambda: self._from_choices(self._keyed(flat, [], [], [0]))
        if not self.holds_q and width == 2 and not has_probabilities:
            yield "a state and its action", lambda: self._from_choices(self._keyed(rows, [], [0], [1]))
        if not self.holds_q and (k := self.actions.n_components) > 1 and not has_probabilities:
            if width == k and len(rows) in self.lengths:
                yield "an action's components", lambda: self._from_choices(self._keyed(rows, [], [], range(k)))
            if width == k + 1:
                parts = range(1, k + 1)
                yield "a state and components", lambda: self._from_choices(self._keyed(rows, [], [0], parts))
        if has_numbers and width == n and len(rows) in self.lengths:
            yield "a number for each action", lambda: self._from_numbers(self._keyed(rows, [], [], range(n)))
        if has_numbers and width == n + 1 and len(rows) > (self.n_states > 1):
            yield "a state and its numbers", lambda: self._from_numbers(self._keyed(rows, [], [0], range(1, n + 1)))

    def _shape_error(self, rows: list[Row]) -> ValueError:
        width = len(rows[0].cells)
        if odd := next((row for row in rows if len(row.cells) != width), None):
            return ValueError(
                f"{odd.place} has {len(odd.cells)} cells, {' '.join(odd.cells)!r}, but {rows[0].place} has {width}"
            )
        forms = [f"{self.n_states:,} rows of {self.n_actions} {'Q-values' if self.holds_q else 'probabilities'}"]
        if not self.holds_q:
            forms = [f"{self.n_states:,} actions", *forms, "the columns state,action"]
            forms += [f"a grid of {self.grid.shape[0]} rows of {self.grid.shape[1]}"] if self.grid else []
        return ValueError(
            f"from {rows[0].place} on the table is {len(rows):,} by {width:,} (rows by columns), but this env takes "
            f"{', or '.join(forms)}. Write - where a state needs no action"
        )

    def _keyed(
        self, rows: list[Row], header: list[str], keys: list[int], columns: list[int] | range
    ) -> list[TableEntry]:
        """Each row's states, and its cells in `columns`. With no `keys`, the rows are in the order of the states."""
        if not keys and len(rows) not in self.lengths:
            raise self._shape_error(rows)
        entries, width = [], max(len(header), max(columns) + 1)
        for at, row in enumerate(rows):
            with error_prefix(row.place):
                if any(row.cells[width:]):
                    raise ValueError(f"{row.cells[-1]!r} is beyond the {width} columns; quote a cell that has a comma")
                cells = [*row.cells, *[""] * width]
                if keys and self.states.is_impossible(word := _state_word([cells[key] for key in keys])):
                    continue
                states = self.states.find(word) if keys else [at]
            entries.append((row.place, states, [cells[column] for column in columns]))
        return entries

    def _from_choices(self, entries: list[TableEntry]) -> np.ndarray:
        if self.holds_q:
            raise ValueError("this table gives actions, not Q-values; leave out --q-values")
        probabilities: dict[str, np.ndarray] = {}
        choices = [" ".join(cells) for _, _, cells in entries]  # a composite action may have a cell for each component
        for (place, *_), cell in zip(entries, choices, strict=True):
            if cell not in probabilities:
                is_plain = self.actions.knows(cell) or not self._is_choice(cell)
                words = [cell] if is_plain else list(cell) if self._is_tie(cell) else []
                with error_prefix(place):
                    chosen = np.array([self.actions.one(word) for word in words], int)
                probabilities[cell] = np.bincount(chosen, minlength=self.n_actions) / max(len(chosen), 1)
        return self._table(entries, np.array([probabilities[cell] for cell in choices]))

    def _from_numbers(self, entries: list[TableEntry]) -> np.ndarray:
        import pandas

        blank = "-inf" if self.holds_q else "0"
        cells = [blank if cell in ("", "-") else cell for *_, row in entries for cell in row]
        places = np.repeat([place for place, *_ in entries], self.n_actions)
        numbers = numbers_in(pandas.Series(cells, places, object), "Q-value" if self.holds_q else "probability", str)
        rows = numbers.reshape(-1, self.n_actions)
        for (place, *_), row in zip(entries, rows, strict=True):
            if row.any() and not self.holds_q and not np.isnan(row).all():
                _check_probabilities(place, row)
                row /= row.sum()
        return self._table(entries, rows)

    def _table(self, entries: list[TableEntry], rows: np.ndarray) -> np.ndarray:
        table, places = np.full((self.n_states, self.n_actions), self.missing), dict[int, str]()
        for (place, states, _), row in zip(entries, rows, strict=True):
            for state in states:
                if state in places and not np.array_equal(table[state], row):
                    number = self.states.numbers[state]
                    raise ValueError(f"{place}: state {number} has another entry in {places[state]}; keep one")
                table[state], places[state] = row, place
        return table


def _check_probabilities(place: str, row: np.ndarray) -> None:
    if row.min() < 0 or not abs(row.sum() - 1) <= ROUNDING:
        fault = (
            f"{row.min():g} is not a probability" if row.min() < 0 else f"the probabilities sum to {row.sum():g}, not 1"
        )
        raise ValueError(f"{place}: {fault}. If these are Q-values, pass --q-values")


def _column_kind(title: str) -> str:
    word = re.sub(r"[\W_]+", "", title).casefold()
    return next((kind for kind, pattern in COLUMNS.items() if re.fullmatch(pattern, word)), "")


def _key_columns(header: list[str], titles: list[str], spare: list[int]) -> list[int]:
    """The column of the state, or else those of its parts, or else one with no title, as pandas writes its index."""
    return [titles.index("state")] if "state" in titles else [at for at in spare if header[at]] or spare[:1]


def _state_word(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _padded(row: Row, width: int) -> list[str]:
    if len(row.cells) != width:
        raise ValueError(
            f"{row.place} is read as {row.cells}, not as {width} cells; write - where a cell needs no action"
        )
    return row.cells


def _trimmed(rows: list[Row]) -> list[Row]:
    """Without the empty columns that a spreadsheet leaves on either side."""
    used = [at for row in rows for at, cell in enumerate(row.cells) if cell]
    first, last = min(used, default=0), max(used, default=0)
    return [Row(row.place, row.cells[first : last + 1]) for row in rows if any(row.cells)]
