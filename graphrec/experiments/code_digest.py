"""A digest of the source code, so that cached runs expire even if the version stays the same."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distribution, packages_distributions
from importlib.util import find_spec
from pathlib import Path

from graphrec import registry
from graphrec.files import checksum

_OURS = {"graphrec", "graphrec_plugins"}
_NO_EFFECT = ("cli", "report", "hosts")  # those of our packages that cannot change a run


@cache
def code_digest() -> str:
    """Return a digest of graphrec, its plugins, and the modules that the plugins import."""
    entries = [entry for group in registry.ALL for entry in group.entries]
    plugins = {re.split("[.:]", entry.path)[0] for entry in entries} - _OURS
    ours = (path for name in sorted(_OURS) for path in _sources(name))
    digests = [checksum(path) for path in ours if path.parent.name not in _NO_EFFECT]
    if plugins:
        digests += _plugin_digests(plugins, {entry.origin for entry in entries})
    return "".join(digests)


def _plugin_digests(plugins: set[str], origins: set[str]) -> Iterator[str]:
    """Yield checksums of the plugins' files and of all that they import, recursively.

    An installed library yields only its version, and its imports are not followed.
    """
    owners = packages_distributions()
    waiting, seen = sorted(plugins), plugins | _OURS | sys.stdlib_module_names
    while waiting:
        sources = _sources(name := waiting.pop())
        others = () if name in plugins else sorted({*owners.get(name, ())} - origins)
        # A library that is installed for editing lies outside its distribution's folder.
        versions = [
            library.version
            for library in map(distribution, others)
            if any(Path(str(library.locate_file(at))).exists() for at in (name, f"{name}.py"))
        ]
        if versions:
            yield from versions
            continue
        for path in sources:
            yield checksum(path)
            waiting += sorted(new := _imports(path) - seen)
            seen |= new


def _sources(name: str) -> list[Path]:
    """The files of a top-level module or package, found without importing it."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    folders = map(Path, spec.submodule_search_locations or ())
    in_package = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    return in_package or ([Path(spec.origin)] if spec.has_location and spec.origin else [])


def _imports(path: Path) -> set[str]:
    """The top-level modules that a file imports, even inside its functions."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # a compiled module, or a broken one
        return set()
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}
