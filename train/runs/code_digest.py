"""Telling whether the user's code and agent files are still those that made a folder's results.

A config only names them. So each run, benchmark and study keeps digests of what they were.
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
from typing import Any

import numpy as np

from dicegym.agents.sources import AGENT_FILES
from dicegym.common.errors import InputError
from dicegym.common.files import read_json, write_json
from dicegym.common.imports import IMPORT_PATH, MAIN, import_object
from dicegym.common.notices import warn
from dicegym.common.text import leaves
from .config import Config

FORMAT = 1
CODE_FILE = "code.json"
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def check_code(folder: Path, config: Config, has_results: bool) -> None:
    """Refuse to add to results that other code has made."""
    now, path = _digests(config), folder / CODE_FILE
    if not (now and has_results):
        return
    if not path.is_file():
        warn(
            f"{folder} has no {CODE_FILE}: its results are taken to be of today's {', '.join(now)}"
        )
        return
    before = read_json(path, FORMAT).get("digests", {})
    if changed := [name for name, digest in now.items() if before.get(name, digest) != digest]:
        raise InputError(
            f"{' and '.join(changed)} changed after the results in {folder} were made: delete "
            "that folder to make them anew, or choose another out"
        )


def note_code(folder: Path, config: Config) -> None:
    if digests := _digests(config):
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / CODE_FILE, {"format": FORMAT, "digests": digests})


def digests_of_a_run(config: Config) -> dict[str, str]:
    """Digest all but the calling script, whose variables change as it loops over seeds."""
    return _digests(config, with_script=False)


def _digests(config: Config, with_script: bool = True) -> dict[str, str]:
    """Digest each import path and agent file that the config names."""
    parts: dict[str, list[str]] = {}
    for key, word in leaves(config.model_dump(exclude={"labels"})):
        if not isinstance(word, str) or word.startswith("dicegym."):
            continue
        if word.startswith(f"{MAIN}:"):
            parts[word] = list(_of_object(import_object(word), set())) if with_script else []
        elif IMPORT_PATH.fullmatch(word):
            parts[word] = list(_of_module(word.partition(":")[0], set(), is_named=True))
        elif key.endswith(("opponents", "opponent", "init_from")):
            path = Path(word).expanduser()
            files = filter(Path.is_file, [path, *(path / name for name in AGENT_FILES)])
            parts[word] = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    return {k: hashlib.sha256(repr(v).encode()).hexdigest()[:16] for k, v in parts.items() if v}


def _of_module(name: str, seen: set[Any], is_named: bool = False) -> Iterator[str]:
    """Yield a module's code without comments, and that of the user's modules that it imports.

    They are read from their files, since the runs import them afresh.
    """
    if name in seen or name.partition(".")[0] in ("dicegym", MAIN, *sys.stdlib_module_names):
        return
    seen.add(name)
    try:
        top = importlib.util.find_spec(name.partition(".")[0])
        if not is_named and top and any(map(Path(top.origin or "").is_relative_to, _LIBRARIES)):
            return
        spec: Any = importlib.util.find_spec(name)
        tree = ast.parse(Path(spec.origin).read_bytes())
    except (ImportError, AttributeError, TypeError, ValueError, SyntaxError, OSError):
        return  # It is no module with a source, or its runs will say what is wrong.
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


def _of_object(value: Any, seen: set[Any]) -> Iterator[str]:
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


def _contents(definition: Any) -> Any:
    if inspect.isclass(definition):
        members = {k: v for k, v in vars(definition).items() if k != "__firstlineno__"}
        return definition.__bases__, members
    code, known = definition.__code__, definition.__globals__
    used = {name: known[name] for name in _names(code) if name in known}
    return code, definition.__defaults__, definition.__kwdefaults__, used


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
