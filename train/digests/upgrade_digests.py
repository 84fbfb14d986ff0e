"""Understanding the digests of code that version 0.3.0 stored, in `run.json` and in `code.json`.

Such a digest covers whole modules with their docstrings, and depends on the version of Python. It
can only be recomputed from the code, so the functions below must keep giving exactly its values.
"""

import ast
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType

import numpy as np

from dicegym.common import checks
from dicegym.common.files import read_json
from dicegym.common.imports import MAIN, import_object, is_import_path

CODE_PREFIX = "code-"
"""Today's digests of code start with this, and the old ones do not."""
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def is_old_digest(name: str, digest: str) -> bool:
    """Tell whether this is an old digest of code. The digests of agent files have not changed."""
    return is_import_path(name) and not digest.startswith(CODE_PREFIX)


def upgrade_digests(
    stored: Mapping[str, str], today: Mapping[str, str], folder: Path | None = None
) -> dict[str, str]:
    """Replace each old digest by today's, if the code is still what the old digest describes.

    `folder` is the folder of an experiment or a study. Version 0.3.0 kept a study's digests, and
    the digests of a script's code, in `code.json` there, so `stored` lacks them.
    """
    digests = dict(stored)
    if folder and today.keys() - stored.keys() and (path := folder / "code.json").is_file():
        in_file = checks.mapping(f"digests in {path}", read_json(path, 1).get("digests", {}))
        digests = {name: str(digest) for name, digest in in_file.items()} | digests
    for name, digest in digests.items():
        if name in today and is_old_digest(name, digest) and _old_digest(name) == digest:
            digests[name] = today[name]
    return digests


def _old_digest(import_path: str) -> str:
    module = import_path.partition(":")[0]
    if module == MAIN:
        parts = _of_object(import_object(import_path), set())
    else:
        parts = _of_module(module, set(), is_named=True)
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]


def _of_module(name: str, seen: set[object], is_named: bool = False) -> Iterator[str]:
    """Yield a module's code without comments, and that of the user's modules that it imports."""
    if name in seen or name.partition(".")[0] in ("dicegym", MAIN, *sys.stdlib_module_names):
        return
    seen.add(name)
    try:
        top = importlib.util.find_spec(name.partition(".")[0])
        if not is_named and top and any(map(Path(top.origin or "").is_relative_to, _LIBRARIES)):
            return
        if not ((spec := importlib.util.find_spec(name)) and spec.origin):
            return
        tree = ast.parse(Path(spec.origin).read_bytes())
    except (ImportError, AttributeError, TypeError, ValueError, SyntaxError, OSError):
        return  # The name is not that of a module with readable source.
    yield ast.dump(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (spec.parent or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), spec.parent)
            names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
        else:
            continue
        for imported in names:
            yield from _of_module(imported, seen)


def _of_object(value: object, seen: set[object]) -> Iterator[str]:
    """Yield what a script or a notebook has defined, and all that it uses there."""
    value = getattr(value, "__func__", getattr(value, "fget", value))  # Methods and properties.
    if isinstance(value, str | bytes | int | float | None):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield repr(value.tolist())
    elif inspect.ismodule(value):
        yield from _of_module(value.__name__, seen)
    elif inspect.isroutine(value) or inspect.isclass(value):
        yield getattr(value, "__qualname__", "")
        if getattr(value, "__module__", None) != MAIN:
            yield from _of_module(getattr(value, "__module__", None) or MAIN, seen)
        elif value not in seen:
            seen.add(value)
            yield from _of_object(_contents(value), seen)
    elif isinstance(value, CodeType):
        yield from _of_object((value.co_code, value.co_consts, value.co_names), seen)
    elif isinstance(value, set | frozenset):
        yield from sorted(repr(list(_of_object(item, seen))) for item in value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _of_object(item, seen)
    elif type(value).__module__ == MAIN and id(value) not in seen:
        seen.add(id(value))
        yield from _of_object((type(value), getattr(value, "__dict__", None)), seen)


def _contents(definition: object) -> tuple[object, ...]:
    if inspect.isclass(definition):
        members = {k: v for k, v in vars(definition).items() if k != "__firstlineno__"}
        return definition.__bases__, members
    assert inspect.isfunction(definition)
    code, known = definition.__code__, definition.__globals__
    used = {name: known[name] for name in _names(code) if name in known}
    return code, definition.__defaults__, definition.__kwdefaults__, used


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
