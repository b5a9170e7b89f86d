"""What CPython does not promise to keep: the names and the order of its opcodes, and the module `_signal`.

Bytecode tells which globals a function uses and which attributes it assigns, even if it has no source file. A release
with other opcodes would raise no error: we would just find nothing. So the readers are first tried on a known function.
"""

import dis
import functools
import itertools
import sys
import warnings
from types import CodeType, FrameType
from typing import Any, NamedTuple

try:  # the functions of `signal` wrap these and convert to enums, which takes ten times as long
    from _signal import getsignal as get_signal_handler, signal as set_signal_handler  # type: ignore[import-not-found]
except ImportError:
    from signal import getsignal as get_signal_handler, signal as set_signal_handler

__all__ = [
    "assigned_attributes",
    "get_signal_handler",
    "global_uses",
    "has_effects",
    "has_handlers",
    "may_catch",
    "set_signal_handler",
    "tests_bools",
    "why_bytecode_is_unknown",
    "with_calls_renamed",
]

SAMPLE = """
def sample(self):
    global stored
    from .package import name
    stored = module.first.second()
    self.assigned = 1
    self.augmented += 1
"""


class GlobalUses(NamedTuple):
    chains: list[tuple[str, ...]]  # a global's name, and the attributes that are read from it in a row
    stored: set[str]
    imports: list[tuple[str, tuple[str, ...]]]  # the module as written, and the names taken from it


@functools.lru_cache(maxsize=4_096)
def global_uses(code: CodeType) -> GlobalUses:
    """The globals and imports of some code, and of the functions inside it. If in doubt, every name counts as one."""
    if reason := why_bytecode_is_unknown():
        warnings.warn(f"{reason}, so more global variables are watched than need be", stacklevel=1)
        names = code.co_names
        uses = GlobalUses(
            [(name,) for name in names], set(names), [(name, ()) for name in names if name in sys.modules]
        )
    else:
        uses = _read_global_uses(code)
    for inner in (global_uses(each) for each in code.co_consts if isinstance(each, CodeType)):
        uses.chains.extend(inner.chains)
        uses.stored.update(inner.stored)
        uses.imports.extend(inner.imports)
    return uses


def assigned_attributes(code: CodeType) -> list[str]:
    """The `x` of each `a.x = ...`, but not of `a.x += ...`. Ask `why_bytecode_is_unknown` first."""
    steps = _instructions(code)
    return [
        step.argval
        for operation, swap, step in zip(steps, steps[1:], steps[2:], strict=False)
        if step.opname == "STORE_ATTR" and not (swap.opname == "SWAP" and operation.argrepr.endswith("="))
    ]


@functools.lru_cache(maxsize=4_096)
def tests_bools(code: CodeType) -> bool:
    """Whether some code, or a function inside it, has `is True`, `is False` or such a `case`."""
    pairs = itertools.pairwise(_instructions(code))
    return any(type(one.argval) is bool and other.opname == "IS_OP" for one, other in pairs) or any(
        tests_bools(each) for each in code.co_consts if isinstance(each, CodeType)
    )


def has_handlers(code: CodeType) -> bool:
    """Whether some code, or a function inside it, has a `try` or a `with`."""
    return bool(_guarded_offsets(code)) or any(has_handlers(each) for each in code.co_consts if type(each) is CodeType)


def may_catch(frame: FrameType) -> bool:
    """Whether a frame is inside a `try` or a `with` now."""
    return any(frame.f_lasti in offsets for offsets in _guarded_offsets(frame.f_code))


@functools.lru_cache(maxsize=4_096)
def has_effects(code: CodeType) -> bool:
    """Whether some code calls anything, or assigns more than its own variables."""
    names = [step.opname for step in _instructions(code)]
    return any(
        name.startswith(("CALL", "STORE")) and not name.startswith(("STORE_FAST", "CALL_INTRINSIC")) for name in names
    )


@functools.lru_cache(maxsize=4_096)
def _guarded_offsets(code: CodeType) -> list[range]:
    """From Python 3.12 on, generators and comprehensions have a handler of their own, which catches nothing."""
    if not any(step.opname == "PUSH_EXC_INFO" for step in _instructions(code)):
        return []
    entries = getattr(dis.Bytecode(code), "exception_entries", None)
    return [range(len(code.co_code))] if entries is None else [range(each.start, each.end) for each in entries]


def with_calls_renamed(code: CodeType, names: frozenset[str], prefix: str) -> CodeType:
    """Code that calls `prefix + name` in place of each of these globals. Other uses, as in `dtype=float`, stay.

    The lowest bit of LOAD_GLOBAL's argument says that the value will be called, and the rest is the index of its name.
    """
    data, known = bytearray(code.co_code), list(code.co_names)
    steps = list(dis.get_instructions(code))
    for step, following in itertools.pairwise(steps):
        is_call = step.opname == "LOAD_GLOBAL" and (step.arg or 0) & 1 and following.opname != "LOAD_ATTR"
        if is_call and step.argval in names and len(known) < 128:  # a higher index needs a longer instruction
            known += [prefix + step.argval] * (prefix + step.argval not in known)
            data[step.offset + 1] = known.index(prefix + step.argval) << 1 | 1
    constants = [with_calls_renamed(each, names, prefix) if type(each) is CodeType else each for each in code.co_consts]
    return code.replace(co_code=bytes(data), co_names=tuple(known), co_consts=tuple(constants))


@functools.cache
def why_bytecode_is_unknown() -> str:
    """A sentence, or "" if the readers here get `SAMPLE` right."""
    code = next(each for each in compile(SAMPLE, "<sample>", "exec").co_consts if isinstance(each, CodeType))
    expected = [("module", "first", "second"), ("stored",)], {"stored"}, [(".package", ("name",))]
    try:
        is_known = _read_global_uses(code) == expected and assigned_attributes(code) == ["assigned"]
    except TypeError:  # an import's operands are elsewhere
        is_known = False
    return "" if is_known else f"the bytecode of Python {sys.version.split()[0]} is not known"


def _read_global_uses(code: CodeType) -> GlobalUses:
    uses, steps = GlobalUses([], set(), []), _instructions(code)
    for at, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
            following = itertools.islice(steps, at + 1, None)
            reads = itertools.takewhile(lambda each: each.opname in ("LOAD_ATTR", "LOAD_METHOD"), following)
            uses.chains.append((step.argval, *(each.argval for each in reads)))
            uses.stored.update([step.argval] * (step.opname == "STORE_GLOBAL"))
        elif step.opname == "IMPORT_NAME":
            uses.imports.append(("." * steps[at - 2].argval + step.argval, steps[at - 1].argval or ()))
    return uses


def _instructions(code: CodeType) -> list[Any]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
