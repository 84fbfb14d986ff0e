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
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
OPTIONS = {"_nrt": False, "error_model": "numpy"}


def helper(function: _Function) -> _Function:
    """Make `function` callable from kernels, inlined."""
    return cast(_Function, register_jitable(forceinline=True, **OPTIONS)(function))


def subroutine(function: _Function) -> _Function:
    """Like `helper`, for a function too large to be worth compiling at every call site."""
    return cast(_Function, register_jitable(**OPTIONS)(function))


def kernel(function: _Function, **options: Any) -> _Function:
    """Compile `function` on its first call from Python, and keep the result on disk."""
    # Numba notices edits to the kernel's own file only, not to the helpers that it calls. It names
    # cache files after the function, so a digest in that name covers the rest.
    folder = Path(function.__code__.co_filename).parent
    function.__qualname__ += f"_{_digest(Path(__file__).parent)}{_digest(folder)}"
    function.__qualname__ += "_checked" if numba.config.BOUNDSCHECK else ""  # It misses that too.
    options = {"nogil": True, **OPTIONS, **options}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(_Function, numba.njit(**options)(function))


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]


@helper
def lowest(members: int) -> int:
    """The lowest member of a set of small numbers, held as the bits of an integer."""
    index: int = trailing_zeros(members)
    return index


@helper
def has(members: int, member: int) -> bool:
    return members >> member & 1 == 1


@helper
def without_lowest(members: int) -> int:
    return members & members - 1
