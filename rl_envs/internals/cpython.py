"""What CPython does not promise to keep: the names and the order of its opcodes, and the module `_signal`.

Bytecode tells which globals a function uses and which attributes it assigns, even if it has no source file. A release
with other opcodes would raise no error: we would just find nothing. So the readers are first tried on a known function.
"""

import dis
import functools
import itertools
import sys
import warnings
from types import CodeType
from typing import Any, NamedTuple

try:  # the functions of `signal` wrap these and convert to enums, which takes ten times as long
    from _signal import getsignal as get_signal_handler, signal as set_signal_handler  # type: ignore[import-not-found]
except ImportError:
    from signal import getsignal as get_signal_handler, signal as set_signal_handler

__all__ = [
    "assigned_attributes",
    "get_signal_handler",
    "global_uses",
    "set_signal_handler",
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
