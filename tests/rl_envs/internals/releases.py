"""Run a script against a made-up later release of a library.

The library's Python source is rewritten as it is imported, in a subprocess. So a renamed attribute, class or module is
really gone, while the library, which uses the new name throughout, still works. Compiled extensions are not rewritten.
"""

import importlib.machinery
import json
import os
import re
import subprocess
import sys
from pathlib import Path

SUFFIX = "Renamed"


def renamed(*names):
    """Edits that rename these attributes, classes or modules."""
    return [(rf"\b{name}\b", name + SUFFIX) for name in names]


def run(script, package="", edits=(), **environment):
    """(stdout, stderr) of the script. `edits` are (pattern, replacement) for the package's source; each must apply."""
    command = [sys.executable, "-P", __file__, package, json.dumps(edits), script]
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])} | environment
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def _main(package, edits, script):
    unused = {pattern for pattern, _ in edits}

    def edited(text):
        for pattern, replacement in edits:
            text = re.sub(pattern, replacement, text)
        return text

    class Loader(importlib.machinery.SourceFileLoader):
        def get_code(self, name):
            source = Path(self.path).read_text("utf-8")
            if (new := edited(source)) == source:
                return super().get_code(name)
            unused.difference_update([pattern for pattern in unused if re.search(pattern, source)])
            return compile(new, self.path, "exec", dont_inherit=True)

    class Finder:
        def find_spec(self, name, path, target=None):
            if name.partition(".")[0] != package:
                return None
            if edited(name) != name:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            spec = importlib.machinery.PathFinder.find_spec(name.replace(SUFFIX, ""), path)
            if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
                spec.name, spec.loader = name, Loader(name, spec.origin)
            return spec

    sys.meta_path.insert(0, Finder())
    exec(script, vars(sys.modules["__main__"]))
    assert not unused, f"{package} has no {unused}"


if __name__ == "__main__":
    _main(sys.argv[1], json.loads(sys.argv[2]), sys.argv[3])
