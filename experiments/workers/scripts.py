"""Sending the functions and classes of the calling script or notebook to worker processes.

A config holds only import paths. The paths of the script's own objects start with `__main__:`, and
another process could import them only by running the script again. So the objects are pickled
with their code.
"""

import io
import pickle
import sys
from types import FunctionType, ModuleType

import cloudpickle  # type: ignore[import-untyped]

from dicegym.common.errors import InputError
from dicegym.common.imports import MAIN, import_object
from dicegym.train.digests.code_digest import RECEIVED_SCRIPT, Digests


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that also collects the script's functions and classes that it pickles."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.definitions: dict[str, object] = {}

    def reducer_override(self, value: object) -> object:
        script = vars(sys.modules[MAIN])
        if isinstance(value, FunctionType | type) and script.get(name := value.__name__) is value:
            self.definitions[name] = value
        return super().reducer_override(value)


def pack_script(digests: Digests) -> bytes:
    """Pickle the script's objects that `digests` names, together with everything that they use.

    `digests` is the result of `script_digests`.
    """
    objects = {}
    for path in digests:
        name = path.partition(":")[2].partition(".")[0]
        objects[name] = import_object(f"{MAIN}:{name}")
        try:
            (pickler := _Pickler(io.BytesIO())).dump(objects[name])
        except Exception as error:  # An object's own pickling method may raise anything.
            raise InputError(
                f"{path} cannot be sent to the runs' processes ({error}). Create the "
                "unpicklable object inside the function that uses it, or move the code to a module"
            ) from None
        # `pickle` and `torch.save` look a class up by its name, so a run needs those names too.
        objects |= pickler.definitions
    return bytes(cloudpickle.dumps((objects, digests))) if objects else b""


def unpack_script(packed: bytes) -> None:
    """Replace this process's `__main__` by a module of the objects from `pack_script`."""
    if packed:
        sys.modules[MAIN] = main = ModuleType(MAIN)
        objects, digests = pickle.loads(packed)
        vars(main).update(objects)
        RECEIVED_SCRIPT.update(digests)
