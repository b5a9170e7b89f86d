"""Decide, by tracing, which of the fields that move are part of the state.

Each is first taken to be bookkeeping, and is put back as an `Opaque` value before every step. If the search gets to its
end that way, the field has no effect, whatever it holds. A test on an opaque value is tried with both answers. If they
give different outcomes, or the value is returned or converted, the search starts again: with a number as a step count
if it could be one, and otherwise with the field as ordinary state.
"""

import math
import sys
from collections.abc import Callable, Collection, Iterator
from types import FrameType, FunctionType
from typing import Any, NamedTuple, NoReturn

from rl_envs.extraction.models import Method
from rl_envs.extraction.tracing.builtins import pass_on_opaque
from rl_envs.extraction.tracing.containers import Containers
from rl_envs.extraction.tracing.opaque import Opaque
from rl_envs.extraction.tracing.step_counts import Count, is_exact
from rl_envs.internals.cpython import has_handlers, may_catch, tests_bools
from rl_envs.state.contents import Abstraction
from rl_envs.state.errors import LIBRARIES, Refusal, Restart, line_of
from rl_envs.state.holders import ATOMS, CONTAINERS
from rl_envs.state.symbolic import Symbolic
from rl_envs.state.variables import MISSING, is_users

MAX_TESTS = 64  # combinations of answers that are tried for one state and action
START, STEP, END = range(3)  # what has just happened: a reset, a step, or the end of an episode
DEADLINE = "a comparison of a count"  # in place of a field's name
Question = tuple[str, int]  # a field, and how often this call has tested it before


class Use(NamedTuple):
    """Why a field is state. Unless it `is_effect`, tracing has only lost sight of it."""

    reason: str
    is_effect: bool


class Tracer(Abstraction):
    """The fields in `ignored` are left out of the state even if they cannot be traced.

    A field moves one way: from traced, perhaps to `clocks`, and then to `uses`. `begin` drops all else at each restart.
    """

    checks_spaces = True

    def __init__(self, ignored: Collection[str], method: Method) -> None:
        self._ignored, self._only, self._logged = set(ignored), method.only_traces, method.logged
        self.orders_sets = self._only is not None
        self.catches_errors = self.tests_bools = False  # what the env's code does somewhere
        self.formatted: set[str] = set()  # the fields that are state since they are turned into text
        self.uses: dict[str, Use] = {}  # of the fields that are state, or that are ignored and cannot be traced
        self.clocks: dict[str, Any] = {}  # the step counts, each with what a step adds; None until that is seen
        self.uses_deadlines = self._only is None and not method.keeps_limit
        self.is_frozen = False  # the search is over, so a use is someone else's
        self._reasons: dict[str, Use] = {}  # the first use of each, or its first effect
        self._numbers: set[str] = set()  # the fields that have held a number that could be a count
        self._dicts: set[str] = set()
        self.begin(False)

    def read_code(self, functions: Collection[FunctionType]) -> None:
        """Look for what can act on a value without calling any of its methods."""
        self.catches_errors = any(has_handlers(each.__code__) for each in functions)
        self.tests_bools = any(tests_bools(each.__code__) for each in functions)

    def begin(self, more_moves: bool) -> None:
        if more_moves:  # a real value may have been needed only for what is now opaque too, as in `log[at] = x`
            self.uses = {name: use for name, use in self.uses.items() if use.is_effect}
            self._reasons = {name: use for name, use in self._reasons.items() if name in self.uses | self.clocks}
        self.is_running, self.moment, self.must_restart = False, END, False
        self.time, self.until = 0, math.inf  # the env is stepped at `time`, and behaves the same before `until`
        self.containers = Containers(self._give_up_container, self.tests_bools)
        self.results = 0  # the opaque results that this call has had
        self.tests: dict[str, int] = {}  # how often this call has tested each field
        self.questions: dict[Question, None] = {}  # in the order in which they were met
        self._lines: dict[Question, str] = {}
        self._answers: frozenset[Question] = frozenset()  # those that are answered with True
        self._opaque: dict[str, Opaque] = {}
        self._usual: dict[str, Opaque] = {}  # the same, without the counts
        self._counts: dict[tuple[str, Any], Count] = {}
        self.deadline = Opaque(self, DEADLINE) if self.uses_deadlines and not self.tests_bools else None
        pass_on_opaque(False)

    def is_traced(self, name: str) -> bool:
        return name not in self.uses and (self._only is None or name in self._only)

    def is_ignored(self, name: str) -> bool:
        return bool(self._ignored) and not self.is_traced(name) and self.is_named(name)

    def is_named(self, name: str) -> bool:
        """Whether the user has asked to ignore this field, or one that leads to it."""
        return not self._ignored.isdisjoint(name.split("."))

    def stand_in(self, name: str, value: Any) -> Any:
        kind = type(value)
        # The usual cases come first: a total that has been added to, a last value, and a count that has gone on.
        if (opaque := self._usual.get(name)) is not None and (
            kind is int or kind is float or (kind is Opaque and value.traced_name == name)
        ):
            return opaque
        if kind is Count and self.moment == STEP and value.shift == self.clocks.get(name) and value.traced_name == name:
            return value.start
        if value is None or kind is bool or value is MISSING or not self.is_traced(name):
            return value  # `is` cannot be traced, and these have few values anyway
        if name in self.clocks:
            return self._count(name, value)
        if kind in ATOMS:
            self._numbers.update([name] * is_exact(value))
        elif kind is tuple or kind in CONTAINERS or issubclass(kind, Symbolic):
            self._dicts.update([name] * issubclass(kind, dict))
            self.containers.note_value(name, value)
        elif self.is_named(name):
            self._use(name, Use("it holds an object", False))
        else:
            return value  # the fields of an object are traced one by one
        return self._usual.setdefault(name, self._opaque_for(name))

    def decide(self, name: str) -> bool:
        """The answer to a test on an opaque value."""
        if not self.is_running:
            return False
        question = name, self.tests.get(name, 0)
        self.tests[name], self.questions[question] = question[1] + 1, None
        if question not in self._lines:
            self._lines[question] = _line() or "the end of the episode"
            if question[1] == MAX_TESTS or self.is_frozen or name == DEADLINE:
                self.note_conversion(name)
        return question in self._answers

    def check_answers(self, gives_the_same: Callable[[], bool]) -> None:
        """Repeat the calls that have just been made, with each combination of answers to their tests."""
        waiting, tried = [(frozenset[Question](), each) for each in self.questions], set[frozenset[Question]]()
        for earlier, question in waiting:
            if (answers := earlier | {question}) in tried:
                continue
            tried.add(answers)
            if len(tried) > MAX_TESTS:
                self._use(question[0], Use(f"{self._lines[question]} tests it, as one of too many tests", False))
            self._answers, self.questions = answers, {}
            if not gives_the_same():
                self.note_effect(question[0], f"{self._lines[question]} depends on it")
            waiting += [(answers, each) for each in self.questions if each not in answers]
        self._answers, self.questions = frozenset(), {}

    def blame_answers(self) -> None:
        """After an error, which an answer that no real value would give may have caused, as in an `assert`."""
        if self.must_restart:
            raise Restart
        for question in reversed(self.questions):
            self._use(question[0], Use(f"{self._lines[question]} tests it", False), may_be_count=True)

    def note_effect(self, name: str, reason: str) -> NoReturn:
        # A dict whose entries are never worked out from earlier ones may be a cache, whose contents make no difference.
        may_be_cache = name in self._dicts and (name, name) not in self.containers.flows
        self._use(name, Use(reason, not may_be_cache), may_be_count=True)

    def note_conversion(self, name: str) -> NoReturn:
        line = _line()
        self._use(name, Use(f"{line} needs its real value", False) if line else Use("the agent sees it", True))

    def note_text(self, name: str) -> None:
        """Text may be a key in a table, which nothing would show. The text of a step count is taken to be for a log."""
        if self.is_running and not (name in self.clocks or name in self._logged or self.is_named(name)):
            self.formatted.add(name)
            self._use(name, Use(f"{_line()} turns it into text", False), may_be_count=True)

    def check_not_caught(self, name: str) -> None:
        """An opaque value raises no error where a real one might, which matters if the env would catch it."""
        if any(may_catch(frame) for frame in _users_frames()):
            self._use(name, Use(f"{_line()} may catch an error from it", False))

    def check_counts_are_wanted(self) -> None:
        """For when the step counts have turned out to be state."""
        for name in filter(self.is_named, self.clocks):
            raise Refusal(f"{name} cannot be ignored: it counts the steps, which changes more than `truncated`")

    def _give_up_container(self, name: str) -> None:
        self._use(name, Use("it holds None or objects, or shares a part with the state", False))

    def _use(self, name: str, use: Use, may_be_count: bool = False) -> NoReturn:
        if self.is_frozen:
            raise Refusal(f"it reads {name}, which is no part of the state")
        if name not in self._reasons or use.is_effect > self._reasons[name].is_effect:
            self._reasons[name] = use
        if name == DEADLINE:
            self.uses_deadlines = False
        elif self.is_traced(name) and not self.must_restart:
            if may_be_count and name not in self.clocks and name in self._numbers:
                self.clocks[name] = None
            else:
                self.clocks.pop(name, None)
                use = self.uses[name] = self._reasons[name]
                if use.is_effect and self.is_named(name):
                    raise Refusal(f"{name} cannot be ignored: {use.reason}")
        self.must_restart = True  # in case the env, or a library, catches the exception
        raise Restart

    def _opaque_for(self, name: str) -> Opaque:
        if name not in self._opaque:
            pass_on_opaque(True)
            self._opaque[name] = Opaque(self, name)
        return self._opaque[name]

    def _count(self, name: str, value: Any) -> Any:
        """`reset` must set a count to a number, and each step must add the same to it."""
        slope = self.clocks[name]
        if self.moment == STEP and type(value) is Count and value.traced_name == name:
            if value.shift == (slope or 1):
                self.clocks[name] = value.shift
                return value.start
            if slope is None and is_exact(value.shift) and value.shift:
                self.clocks[name] = value.shift
                raise Restart
        opaque = self._opaque_for(name)
        if self.moment == END:
            return opaque
        if self.moment == STEP or not is_exact(value):
            self._use(name, self._reasons[name])
        if (name, value) not in self._counts:
            self._counts[name, value] = Count(opaque, value, slope or 1)
        return self._counts[name, value]


def _users_frames() -> Iterator[FrameType]:
    """Those of the env's code that are running, from the innermost on. There are none once the env has returned."""
    frame: Any = sys._getframe()
    while frame and not (module := str(frame.f_globals.get("__name__"))).startswith("rl_envs.extraction.search"):
        is_generated = frame.f_code.co_qualname.startswith("__create_fn__")  # as for a dataclass's `==`
        if not (is_generated or module.startswith((*LIBRARIES, "rl_envs.utils", "rl_envs.env.layers", "abc", "copy"))):
            yield frame
        frame = frame.f_back


def _line() -> str:
    """The line that is running, in the user's own code rather than an installed package's; or "" if there is none."""
    frames = sorted(_users_frames(), key=lambda frame: not is_users(str(frame.f_globals.get("__name__"))))
    return line_of(frames[0]) if frames else ""
