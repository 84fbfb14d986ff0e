"""How this package compiles with Numba.

Compiled code allocates nothing, so it runs without reference counting, and slicing an array or
handing it to a helper is free. It is serial and releases the GIL: a thread pool of its own would
clash with forked workers and with torch's threads.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
OPTIONS = {"_nrt": False, "error_model": "numpy"}
LAYERS = ("common", "envs", "solvers", "agents", "arena", "train", "cli")
"""Each imports from those before it only."""


def jit_inline(function: _Function) -> _Function:
    """Make `function` callable from kernels, inlined."""
    return cast(_Function, register_jitable(forceinline=True, **OPTIONS)(function))


def jit_function(function: _Function) -> _Function:
    """Like `jit_inline`, for a function too large to be worth compiling at every call site."""
    return cast(_Function, register_jitable(**OPTIONS)(function))


def kernel(function: _Function, **options: Any) -> _Function:
    """Compile `function` on its first call from Python, and keep the result on disk."""
    # Numba notices neither edits to the helpers that a kernel calls, nor bounds checks. It names
    # cache files and machine code after the function, so a digest in that name covers both.
    free = [cell.cell_contents for cell in function.__closure__ or ()]
    facts = numba.config.BOUNDSCHECK, *map(_identity, (function, *free))
    function.__qualname__ += "_" + hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    options = {"nogil": True, **OPTIONS, **options}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(_Function, numba.njit(**options)(function))


def _identity(value: Any) -> Any:
    """A function's name, with the source that it can reach: its layer and those below."""
    if not callable(value):
        return value
    layer = value.__module__.removeprefix("dicegym.").partition(".")[0]
    below = LAYERS[: LAYERS.index(layer if layer in LAYERS else "envs") + 1]
    folders = [Path(__file__).parents[1] / name for name in below]
    folders.append(Path(value.__code__.co_filename).parent)  # A game may live outside the package.
    return value.__module__, value.__qualname__, *map(_digest, folders)


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()
