"""Importing optional dependencies, and the objects that import paths name."""

import importlib
import importlib.util
import inspect
import pkgutil
import re
import sys
from types import ModuleType
from typing import Any, TypeGuard

from .errors import InputError, MissingExtraError, invalid_value, located

IMPORT_PATH = re.compile(r"[A-Za-z_](?:\w|\.[^\W\d])+:[A-Za-z_](?:\w|\.[^\W\d])*")
MAIN = "__main__"
TRAIN_MODULES = ("torch", "sb3_contrib", "filelock")
USER_PACKAGES: set[str] = set()
"""The packages that users have named in import paths.

An error that is raised in the code of such a package is shown with its traceback.
"""


def require(extra: str, *modules: str) -> ModuleType:
    """Import the modules of an optional extra, and return the last module.

    If a module is missing, the error says how to install the extra.
    """
    try:
        return [importlib.import_module(module) for module in modules][-1]
    except ModuleNotFoundError as error:
        raise _missing(str(error.name), extra) from None


def require_installed(extra: str, *modules: str) -> None:
    """Like `require`, but only look for the modules. Importing torch takes seconds."""
    for name in modules:
        if not _is_installed(name):
            raise _missing(name, extra)


def _missing(module: str, extra: str) -> MissingExtraError:
    return MissingExtraError(
        f'{module} is not installed: in your clone of dicegym, run pip install ".[{extra}]"'
    )


def _is_installed(module: str) -> bool:
    return bool(sys.modules.get(module) or importlib.util.find_spec(module))


def can_train() -> bool:
    """Tell whether the extra `train` is installed, without importing it."""
    return all(map(_is_installed, TRAIN_MODULES))


def is_import_path(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and IMPORT_PATH.fullmatch(value) is not None


def import_object(path: str) -> Any:
    """Import what `package.module:name` names. The current folder is searched too."""
    if not is_import_path(path):
        raise invalid_value("an import path", path, "written as package.module:name")
    if not path.startswith("dicegym."):
        USER_PACKAGES.add(re.split("[.:]", path)[0])
        sys.path += [] if "" in sys.path else [""]
    try:
        return pkgutil.resolve_name(path)
    except (ModuleNotFoundError, AttributeError) as error:
        raise InputError(f"cannot import {path}: {error}") from error


def as_paths(data: Any) -> Any:
    """Replace each class or function in `data` by its import path, so that `data` can be saved."""
    if type(data) in (list, tuple):
        return [as_paths(item) for item in data]
    if type(data) is dict:
        paths = {}
        for key, value in data.items():
            with located(key):
                paths[key] = as_paths(value)
        return paths
    if not (inspect.isclass(data) or inspect.isfunction(data)):
        return data
    if not IMPORT_PATH.fullmatch(path := f"{data.__module__}:{data.__qualname__}"):
        raise InputError(f"{path} has no import path: define it at the top level of a module")
    if import_object(path) is not data:
        raise InputError(
            f"{path} is not the object that is given. That object was wrapped, or the name has "
            "been defined again since: give each function or class a name of its own"
        )
    return path


def as_objects(data: Any) -> Any:
    """Replace each import path in `data` by what it names."""
    if isinstance(data, list):
        return [as_objects(item) for item in data]
    if isinstance(data, dict):
        return {key: as_objects(value) for key, value in data.items()}
    return import_object(data) if is_import_path(data) else data
