"""How this package compiles with Numba.

A kernel is a compiled function that Python calls. Compiled code allocates nothing, so it runs
without reference counting, and slicing an array or passing it to a helper costs nothing. Kernels
are serial and release the GIL. Numba's own thread pool is not used, because it would clash with
forked workers and with torch's threads.
"""

import contextlib
import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, SupportsInt, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import CPUCodegen
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_machinery import PassManager
from numba.core.runtime import rtsys
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

from dicegym.common.errors import InputError
from dicegym.common.waiting import COMPILING

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""

Values: TypeAlias = Sequence[ir.Value]
"""The arguments of a call to an intrinsic, as LLVM values."""
Lowering: TypeAlias = tuple[
    Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]
]
"""What an intrinsic returns to Numba: its signature, and a function that emits its LLVM code."""

as_int = cast(Callable[[SupportsInt], int], np.int64)
"""Converts an argument of a compiled helper to int64.

Without it, Numba would compile the helper again for each literal and for each integer type.
"""

Function = TypeVar("Function", bound=Callable[..., object])
OPTIONS = {"_nrt": False, "error_model": "numpy"}
LAYERS = ("common", "envs", "solvers", "agents", "arena", "train", "experiments", "cli")
"""The package's layers. Each layer imports only from the layers listed before it."""
_COMPILES = re.compile(rb"numba|jit_[a-z]|@kernel|@unaliased|\bkernel\(|in_variants|# Kernels read")


def jit_inline(function: Function) -> Function:
    """Make `function` callable from compiled code, where it is inlined."""
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))


def jit_function(function: Function) -> Function:
    """Like `jit_inline`, for a function too large to be worth compiling at every call site."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def jit_by_field(field: str, otherwise: Callable[..., object]) -> Callable[[Function], Function]:
    """Like `jit_inline`, with a choice between two implementations at compile time.

    The decorated function is compiled if one of its arguments is a record that has the field
    `field`. If no argument has that field, the function `otherwise` is compiled in its place.
    """

    def register(function: Function) -> Function:
        def choose(*arguments: types.Type) -> Callable[..., object]:
            records = [kind for kind in arguments if isinstance(kind, types.Record)]
            return function if any(field in record.fields for record in records) else otherwise

        overload(function, jit_options={"forceinline": True, **OPTIONS}, strict=False)(choose)
        return function

    return register


@intrinsic  # type: ignore[untyped-decorator]
def assume(typing_context: Context, condition: types.Boolean) -> Lowering:
    """Promise the compiler that a condition holds, so that it can optimize for that case."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        builder.assume(values[0])
        return context.get_dummy_value()

    return numba.void(numba.boolean), generate


def kernel(function: Function, **options: object) -> Function:
    """Compile `function` on its first call from Python, and cache the machine code on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    # Numba's cache does not notice when a helper of the kernel is edited, or when bounds checks are
    # switched on. Numba names cache files and machine code after the function, so we add a digest
    # of those two things to the function's name.
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    facts = numba.config.BOUNDSCHECK, *map(_identity, (function, *captured))
    function.__qualname__ += "_" + _short_digest(facts)
    defaults = {"nogil": True, "pipeline_class": _KernelCompiler, **OPTIONS}
    dispatcher = numba.njit(**defaults | options)(function)
    with contextlib.suppress(RuntimeError):  # Numba raises this if no cache folder is writable.
        dispatcher._cache = _SharedCache(function)  # `cache=True` would set this attribute too.
    return cast(Function, dispatcher)


def unaliased_kernel(function: Function) -> Function:
    """Like `kernel`, for a function whose array arguments never overlap in memory.

    The compiler may then assume that a write to one array does not change any other array.
    """
    return kernel(function, pipeline_class=_UnaliasedCompiler)


class _KernelCompiler(Compiler):  # type: ignore[misc]
    """Numba's compiler, which also tells the user when compiling takes long."""

    def compile_extra(self, function: FunctionType) -> CompileResult:
        with COMPILING.timing():
            return super().compile_extra(function)


class _UnaliasedCompiler(_KernelCompiler):
    def define_pipelines(self) -> list[PassManager]:
        self.state.flags.noalias = True
        pipelines: list[PassManager] = super().define_pipelines()
        return pipelines


def _refuse_to_interpret(*arguments: object) -> None:
    raise InputError("dicegym's games run only when compiled: unset NUMBA_DISABLE_JIT")


class _SharedCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, made safe for many processes and machines to share.

    A file that is damaged, or that cannot be read or written, only costs a compilation.
    """

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        # Numba's own method first imports everything that Numba can compile. That takes a third of
        # the start-up time, and cached code needs only Numba's runtime to be initialized.
        rtsys.initialize(context)
        self._select_files(signature, context.codegen())
        try:
            return self._load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything.
            with contextlib.suppress(OSError):
                self.flush()  # Saving reads the index, so a damaged index must be emptied first.
            return None

    def save_overload(self, signature: Signature, compiled: CompileResult) -> None:
        self._select_files(signature, compiled.codegen)
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)

    def _select_files(self, signature: Signature, codegen: CPUCodegen) -> None:
        """Use cache files that are named after the signature, the processor and Numba's version.

        Numba lists all compilations of a function in one index, and numbers their files without a
        lock. Two processes could take the same number, and one would later run the other's code.
        """
        variant = _short_digest((signature, codegen.magic_tuple(), numba.__version__))
        self._cache_file = IndexDataCacheFile(
            self.cache_path,
            f"{self._impl.filename_base}.{variant}",
            self._impl.locator.get_source_stamp(),
        )


def _short_digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _identity(value: object) -> object:
    """Describe a function or a constant that a kernel depends on, for the kernel's digest.

    A constant describes itself. A function is described by its name, and by digests of the compiled
    code that it could call: the code in its own layer and in the layers below.
    """
    if not callable(value):
        return value
    function = cast(FunctionType, value)
    layer = function.__module__.removeprefix("dicegym.").partition(".")[0]
    below = LAYERS[: LAYERS.index(layer if layer in LAYERS else "envs") + 1]
    folders = [Path(__file__).parents[2] / name for name in below]
    folders.append(Path(function.__code__.co_filename).parent)  # It may be outside the package.
    return function.__module__, function.__qualname__, *map(_folder_digest, folders)


def affects_kernels(source: bytes) -> bool:
    """Tell whether a module holds compiled code, or constants that are compiled into kernels.

    A module that holds only such constants says so in a comment that starts `# Kernels read`.
    """
    return _COMPILES.search(source) is not None


@cache
def _folder_digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(each for each in sources if affects_kernels(each))).hexdigest()
