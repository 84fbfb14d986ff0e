"""The calling script or notebook: the objects that it gives, and their way to other processes.

A config holds only the import paths of functions and classes. The script's own start with
`__main__:`, which no other process can import without running it again, so they travel by value.
"""

import inspect
import io
import pickle
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from dicegym.common.errors import InputError
from dicegym.common.imports import IMPORT_PATH, MAIN, import_object
from dicegym.common.text import leaves
from dicegym.train.runs.config import Config


def _is_code(value: Any) -> bool:
    return inspect.isfunction(value) or inspect.isclass(value)


def _script_paths(config: Config) -> list[str]:
    """List the import paths that name something in the caller's script or notebook."""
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
    """Pickle what the configs name in `__main__`, with all that it uses there, if they name any."""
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
    """Make what `pack_script` has pickled this process's `__main__`."""
    if packed:
        sys.modules[MAIN] = main = ModuleType(MAIN)
        for name, value in pickle.loads(packed).items():
            setattr(main, name, value)
