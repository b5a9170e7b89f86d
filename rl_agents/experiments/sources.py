"""The source files that a run depends on, found by following import statements."""

import ast
import functools
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

INSTALLED = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib")})
OURS = ("rl_agents", "rl_envs")


def is_library(module: str) -> bool:
    """Whether a module is ours, Python's or an installed one, rather than a user's script or work in progress."""
    top = module.partition(".")[0]
    if top in OURS or top in sys.stdlib_module_names:
        return True
    path = _path_of(module) if top != "__main__" else None
    is_compiled = path is None and top != "__main__" and getattr(sys.modules.get(module), "__spec__", None) is not None
    return is_compiled or bool(path and (str(path).startswith(INSTALLED) or "site-packages" in path.parts))


def source_hashes(modules: Iterable[str]) -> dict[str, str]:
    """A hash of each of these modules, and of all that they import from their own package or from the user's code."""
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        top, path = module.partition(".")[0], _path_of(module)
        if module in found or path is None or top in sys.stdlib_module_names:
            continue
        found[module] = source_hash(module)
        if top in OURS or not (is_library(module) and hasattr(sys.modules.get(top), "__version__")):
            package = module if path.name == "__init__.py" else module.rpartition(".")[0]
            imported = [package, *_imports(path.read_bytes(), package)]
            waiting += [name for name in imported if name and (name.partition(".")[0] == top or not is_library(name))]
    return found


def source_hash(module: str) -> str:
    path = _path_of(module)
    return hashlib.sha256(b"\n".join(path.read_bytes().splitlines())).hexdigest()[:16] if path else ""


def _path_of(module: str) -> Path | None:
    """A module's source file, found without running it."""
    top, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(top) if top != "__main__" else None
    except ValueError:  # a module that was made in memory
        return None
    if spec is None:
        return None
    places = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    files = [place / "__init__.py" for place in places] + [
        place.with_name(f"{place.name}.py") for place in places if rest
    ]
    files += [Path(str(spec.origin))] if not rest and str(spec.origin).endswith(".py") else []
    return next((file for file in files if file.is_file()), None)


@functools.lru_cache(maxsize=1_024)
def _imports(source: bytes, package: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names
