"""The calling script or notebook: the objects that it gives, and their way to other processes.

A config holds only the import paths of functions and classes. The script's own start with
`__main__:`, which no other process can import without running it again, so they travel by value.
"""

import contextlib
import inspect
import io
import pickle
import random
import sys
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
import torch
from pydantic_core import to_jsonable_python

from dicegym.common.errors import InputError, located
from dicegym.common.imports import IMPORT_PATH, MAIN, as_paths, import_object
from dicegym.common.text import leaves
from dicegym.train.runs.config import Config


@contextlib.contextmanager
def keeping_rngs() -> Iterator[None]:
    """SB3 seeds the global generators, so a caller's loop would draw the same numbers again."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def _is_code(value: Any) -> bool:
    return inspect.isfunction(value) or inspect.isclass(value)


def check_objects(data: Any) -> None:
    """Refuse a function or class that has no import path of its own, by its key."""
    for key, value in leaves(data):
        with located(key):
            as_paths(value)


def check_storable(config: Config) -> None:
    """Refuse a value that config.yaml cannot hold, such as an instance of a class."""
    for key, value in leaves(config.model_dump()):
        try:
            to_jsonable_python(value)
        except ValueError:
            kind = type(value).__name__
            raise InputError(f"{key} holds a {kind}, which a config file cannot") from None


def _script_paths(config: Config) -> list[str]:
    """The import paths in it that name something in the caller's script or notebook."""
    words = (value for _, value in leaves(config.model_dump()) if isinstance(value, str))
    return sorted({w for w in words if w.startswith(f"{MAIN}:") and IMPORT_PATH.fullmatch(w)})


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also notes the script's functions and classes that it meets on the way."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.met: dict[str, Any] = {}

    def reducer_override(self, value: Any) -> Any:
        if _is_code(value) and vars(sys.modules[MAIN]).get(name := value.__name__) is value:
            self.met[name] = value
        return super().reducer_override(value)


def pack_script(configs: Iterable[Config]) -> bytes:
    """What the configs name in `__main__`, with all that it uses there. Empty if they name none."""
    named = {}
    for path in sorted({path for config in configs for path in _script_paths(config)}):
        name = path.partition(":")[2].partition(".")[0]
        named[name] = import_object(f"{MAIN}:{name}")
        try:
            (pickler := _Pickler(io.BytesIO())).dump(named[name])
        except Exception as error:  # An object's own way to be pickled may raise anything.
            raise InputError(
                f"{path} cannot be sent to the runs' processes ({error}). Make such an object "
                "inside the function that uses it, or move the code to a module"
            ) from None
        # `pickle` and `torch.save` look up a class by its name, so a run needs those too.
        named |= pickler.met
    return bytes(cloudpickle.dumps(named)) if named else b""


def unpack_script(packed: bytes) -> None:
    """Make them this process's `__main__`."""
    if packed:
        sys.modules[MAIN] = main = ModuleType(MAIN)
        vars(main).update(pickle.loads(packed))
