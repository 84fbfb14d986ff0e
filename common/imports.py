"""Importing optional dependencies, and the objects that import paths name."""

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from .errors import InputError, MissingExtraError, invalid_value

IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]+:[A-Za-z_][\w.]*")
MAIN = "__main__"
USER_PACKAGES: set[str] = set()
"""The packages that import paths have named. An error in them keeps its traceback."""


def require(extra: str, *modules: str) -> ModuleType:
    """Import the modules of an extra and return the last, or say how to install them."""
    try:
        return [importlib.import_module(module) for module in modules][-1]
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed: in your clone of dicegym, run pip install ".[{extra}]"'
        ) from None


def are_installed(*modules: str) -> bool:
    """Without importing them."""
    return all(sys.modules.get(module) or importlib.util.find_spec(module) for module in modules)


def import_object(path: str) -> Any:
    """What `package.module:name` names. Modules in the current folder count too."""
    if not IMPORT_PATH.fullmatch(path):
        raise invalid_value("an import path", path, "written as package.module:name")
    module, name = path.split(":")
    if not module.startswith("dicegym."):
        USER_PACKAGES.add(module.partition(".")[0])
        sys.path += [] if "" in sys.path else [""]
    try:
        found: Any = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except (ModuleNotFoundError, AttributeError) as error:
        raise InputError(f"cannot import {path}: {error}") from error
    return found


def lazy_names(package: str, homes: Mapping[str, str], *needs: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports a name from its module on first use.

    A name whose home is `""` is a submodule. `needs` are `require`'s arguments.
    """

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if needs:
            require(*needs)
        module = importlib.import_module(f"{package}.{homes[name] or name}")
        return getattr(module, name) if homes[name] else module

    return find


def as_paths(data: Any) -> Any:
    """`data` with each class or function in it as its import path, which a file can hold."""
    if type(data) in (list, tuple):
        return [as_paths(item) for item in data]
    if type(data) is dict:
        return {key: as_paths(value) for key, value in data.items()}
    if not (inspect.isclass(data) or inspect.isfunction(data)):
        return data
    if not IMPORT_PATH.fullmatch(path := f"{data.__module__}:{data.__qualname__}"):
        raise InputError(f"{path} has no import path: define it at the top level of a module")
    if import_object(path) is not data:
        raise InputError(
            f"{path} is not the object that is given, which was wrapped or has been defined again "
            "since: give each function or class a name of its own"
        )
    return path


def as_objects(data: Any) -> Any:
    """The inverse of `as_paths`."""
    if isinstance(data, list):
        return [as_objects(item) for item in data]
    if isinstance(data, dict):
        return {key: as_objects(value) for key, value in data.items()}
    return import_object(data) if isinstance(data, str) and IMPORT_PATH.fullmatch(data) else data
