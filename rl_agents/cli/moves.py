"""A player's moves, as words: from the keys of a terminal, or from a pipe."""

import itertools
import os
import re
import sys
from collections import deque
from collections.abc import Iterator

import typer

from rl_agents.cli.words import ActionWords
from rl_envs.model.grid import ARROWS

# The codes of left, down, right and up: in a terminal's two modes, and in Windows's two.
TERMINAL_KEYS = {f"\x1b{mode}{code}": arrow for mode in "[O" for code, arrow in zip("DBCA", ARROWS, strict=True)}
WINDOWS_KEYS = {mode + code: arrow for mode in "\x00\xe0" for code, arrow in zip("KPMH", ARROWS, strict=True)}
KEY = re.compile(r"\x1b(?:[\[O][\d;]*.)?|.", re.DOTALL)
PROMPT, BACKSPACES = "> ", "\x7f\b"
MAX_PIPED_BYTES, CHUNK = 10_000_000, 65_536


class Moves:
    """Iterating gives one word after another. `waiting` has those that have been read but not yet given."""

    is_live = False  # whether the player can correct a slip

    def __init__(self, actions: ActionWords) -> None:
        self.actions, self.waiting, self.place = actions, deque[tuple[int, str]](), ""

    def __iter__(self) -> Iterator[str]:
        line_numbers = itertools.count(1)
        for lines in self.read():
            for line, number in zip(lines, line_numbers, strict=False):
                self.waiting.extend((number, word) for word in self._words(line))
            while self.waiting:
                number, word = self.waiting.popleft()
                self.place = f"line {number}"
                yield word

    def read(self) -> Iterator[list[str]]:
        """The lines that have arrived. It never waits for more than it needs, so a program can play move by move."""
        rest, size = b"", 0
        while sys.stdin is not None and (chunk := os.read(sys.stdin.fileno(), CHUNK)):
            if (size := size + len(chunk)) > MAX_PIPED_BYTES:
                raise ValueError(f"the input is above the limit of {MAX_PIPED_BYTES:,} bytes")
            whole, end, rest = (rest + chunk).rpartition(b"\n")
            yield _lines(whole + end)
        yield _lines(rest)

    def _words(self, line: str) -> list[str]:
        if (line := line.strip()) in self.actions.labels:  # a name may hold a comma
            return [line]
        if self.actions.is_composite:  # a line is one move
            return [line] if line else []
        for code, arrow in TERMINAL_KEYS.items():
            line = line.replace(code, arrow)
        return self.actions.split(re.sub(f"([{ARROWS}])", r" \1 ", re.sub(r"[,;\[\]\"']", " ", line)))


class Keys(Moves):
    """An arrow, q or a digit acts at once, unless it could begin a longer word. Other words end with Enter."""

    is_live = True

    def read(self) -> Iterator[list[str]]:
        words = [*map(str, self.actions.numbers), *map(str.casefold, self.actions.labels)]
        begin_words = {each for word in words if word[1:] for each in word[0] + word[0].upper()}
        has_long_numbers = self.actions.is_composite or any(word[1:] and word.isdecimal() for word in words)
        at_once = {*ARROWS, *"qQ", *("" if has_long_numbers else "0123456789")} - begin_words
        typed = ""
        while pressed := _next_keys(typed):
            for key in pressed:
                if key in "\r\n" or key in ARROWS or (key in at_once and not typed):
                    yield [typed if key in "\r\n" else key]
                    typed = ""
                elif key in BACKSPACES:
                    typed = typed[:-1]
                elif key.isprintable():
                    typed += key


def _lines(data: bytes) -> list[str]:
    try:
        return data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError("the input is not UTF-8 text; save it as UTF-8") from None


def _next_keys(typed: str) -> list[str]:
    """Keys that come fast arrive together. There are none at the end of the input."""
    typer.echo(PROMPT + typed, nl=False)
    try:
        text = typer.getchar()
    except EOFError:
        return []
    finally:
        typer.echo("\r" + " " * len(PROMPT + typed) + "\r", nl=False)
    if text in WINDOWS_KEYS:
        return [WINDOWS_KEYS[text]]
    return [TERMINAL_KEYS.get(key, key) for key in KEY.findall(text)]


def moves_of_player(actions: ActionWords) -> Moves:
    return (Keys if sys.stdin is not None and sys.stdin.isatty() else Moves)(actions)
