"""How this package compiles with Numba.

Compiled code allocates nothing, so it runs without reference counting, and slicing an array or
handing it to a helper is free. It is serial and releases the GIL: a thread pool of its own would
clash with forked workers and with torch's threads.
"""

import contextlib
import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

from .errors import InputError

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""

as_int = cast(Callable[[Any], int], np.int64)
"""For an argument. Numba would compile the callee anew for each literal and each integer type."""

Function = TypeVar("Function", bound=Callable[..., Any])
OPTIONS = {"_nrt": False, "error_model": "numpy"}
LAYERS = ("common", "envs", "solvers", "agents", "arena", "train", "cli")
"""Each imports from those before it only."""
_COMPILES = re.compile(rb"numba|jit_[a-z]|@kernel|@unaliased|\bkernel\(|in_variants|# Kernels read")


def jit_inline(function: Function) -> Function:
    """Make `function` callable from kernels, inlined."""
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))


def jit_function(function: Function) -> Function:
    """Like `jit_inline`, for a function too large to be worth compiling at every call site."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def jit_by_field(field: str, otherwise: Callable[..., Any]) -> Callable[[Function], Function]:
    """Like `jit_inline`, but compile `otherwise` where no argument is a record with `field`."""

    def register(function: Function) -> Function:
        def choose(*arguments: Any) -> Callable[..., Any]:
            found = any(field in getattr(kind, "fields", ()) for kind in arguments)
            return function if found else otherwise

        overload(function, jit_options={"forceinline": True, **OPTIONS}, strict=False)(choose)
        return function

    return register


@intrinsic  # type: ignore[untyped-decorator]
def assume(typing_context: Any, condition: Any) -> Any:
    """Promise the compiler that a condition holds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.assume(values[0])
        return context.get_dummy_value()

    return numba.void(numba.boolean), generate


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on its first call from Python, and keep the result on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    # Numba notices neither edits to the helpers that a kernel calls, nor bounds checks. It names
    # cache files and machine code after the function, so a digest in that name covers both.
    free = [cell.cell_contents for cell in function.__closure__ or ()]
    facts = numba.config.BOUNDSCHECK, *map(_identity, (function, *free))
    function.__qualname__ += "_" + hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    dispatcher = numba.njit(**{"nogil": True, **OPTIONS, **options})(function)
    with contextlib.suppress(RuntimeError):  # No cache folder is writable.
        dispatcher._cache = _OptionalCache(function)  # As `cache=True` sets Numba's own.
    return cast(Function, dispatcher)


def unaliased_kernel(function: Function) -> Function:
    """Like `kernel`, for arrays that never overlap, so that writing one cannot change another."""
    return kernel(function, pipeline_class=_UnaliasedCompiler)


class _UnaliasedCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


def _refuse_to_interpret(*arguments: Any) -> None:
    raise InputError("dicegym's games run only when compiled: unset NUMBA_DISABLE_JIT")


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, in which a file that cannot be read or written only costs a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own would first import all that it can compile, which is a third of the start-up.
        rtsys.initialize(context)
        return self._or_forget(self._load_overload, signature, context)

    def save_overload(self, *arguments: Any) -> None:
        self._or_forget(super().save_overload, *arguments)

    def _or_forget(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Exception:  # A damaged pickle can raise anything.
            # An index left behind could name a file that holds the code of another signature.
            with contextlib.suppress(OSError):
                self.flush()
            return None


def _identity(value: Any) -> Any:
    """Return a function's name, with digests of the compiled code in its layer and those below."""
    if not callable(value):
        return value
    layer = value.__module__.removeprefix("dicegym.").partition(".")[0]
    below = LAYERS[: LAYERS.index(layer if layer in LAYERS else "envs") + 1]
    folders = [Path(__file__).parents[1] / name for name in below]
    folders.append(Path(value.__code__.co_filename).parent)  # A game may live outside the package.
    return value.__module__, value.__qualname__, *map(_digest, folders)


def affects_kernels(source: bytes) -> bool:
    """Tell whether a module holds compiled code, or constants that are compiled into some.

    A module with only such constants says so in a comment that starts `# Kernels read`.
    """
    return _COMPILES.search(source) is not None


@cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(each for each in sources if affects_kernels(each))).hexdigest()
