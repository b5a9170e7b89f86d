"""The work of `exact-rl check`."""

import functools
import sys
import traceback
from pathlib import Path
from typing import Any

from rl_agents.checking import check_agent
from rl_agents.cli.assignments import assigned
from rl_agents.experiments.registry import find_agent
from rl_envs.rendering.text import printable
from rl_envs.state import is_users

PASSED, HAS_BUGS, NOT_CHECKED, UNDECIDED = range(4)


def run_check(name: str, settings: list[str], options: dict[str, Any]) -> int:
    try:
        module, _, function = name.partition(":")
        if module.endswith(".py") or (not function and Path(f"{module}.py").is_file()):
            dotted = ".".join(Path(module.removesuffix(".py")).parts)
            raise ValueError(f"give a module below this folder and a name in it, as in {dotted}:{function or 'train'}")
        sys.argv[1:] = []  # a script that reads its flags on import is to see its defaults
        found, keywords = find_agent(name), assigned("--set", settings, [name])[name]
        check = check_agent(functools.partial(found, **keywords) if keywords else found, **options)
    except (Exception, SystemExit) as error:  # the user's code may raise anything, and status 1 is taken
        print(*map(printable, _explanation(error).splitlines()), sep="\n", file=sys.stderr)
        return NOT_CHECKED
    print(check)
    return HAS_BUGS if check.problems else PASSED if check else UNDECIDED


def _explanation(error: BaseException) -> str:
    """The error as text, with the traceback from the user's own code on if it has passed through that."""
    place = error.__traceback__
    while place is not None and not is_users(place.tb_frame.f_globals.get("__name__", "")):
        place = place.tb_next
    if place is None and not isinstance(error, SyntaxError):
        return "\n".join([f"error: {error}", *getattr(error, "__notes__", ())])
    return "".join(traceback.format_exception(type(error), error, place))
