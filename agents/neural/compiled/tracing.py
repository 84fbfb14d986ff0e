"""Turning a network into a `Program`, by running it once on symbols instead of numbers.

The symbols are held in NumPy arrays of objects. So reshaping, slicing and broadcasting happen while
tracing, and add no instruction to the program. Multiplying by the zeros of a constant matrix, such
as the matrix of a thermometer encoding, adds no instruction either.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array

MOST_PARAMETERS = 100_000
"""A network with more parameters than this is not compiled.

At that size, the fast matrix products of NumPy and torch outweigh those libraries' overhead.
"""
# Kernels read these constants.
SUM, PRODUCT, DENSE = range(3)
INSTRUCTION = np.dtype(
    [
        ("kind", "i4"),
        # The register to write. A dense layer writes `rows * width` registers, starting here.
        ("out", "i4"),
        ("first", "i4"),  # Where the instruction's inputs start in `operands`.
        ("count", "i4"),  # The number of inputs. For a dense layer, the number in each row.
        ("rows", "i4"),  # How often a dense layer is applied, with the same weights.
        ("width", "i4"),  # The number of units of a dense layer.
        ("weights", "i4"),  # Where the layer's weights start in the parameters. Biases follow.
        ("constant", "f4"),  # The constant term of a sum.
        ("low", "f4"),  # A sum is clipped to the range from `low` to `high`.
        ("high", "f4"),
        ("inputs_need_grad", "?"),  # Whether any input depends on a parameter.
    ],
    align=True,
)


class Program(NamedTuple):
    """A network as a list of instructions: clipped sums, products and dense layers.

    The first registers hold the observation. Every other register is written by one instruction.
    """

    instructions: Array
    operands: Array
    """The registers that the instructions read."""
    factors: Array
    """The factor of each operand, which only sums use."""
    outputs: Array
    """The registers of the logits. In training, the register of the value follows them."""


class _Symbol:
    """A constant plus a weighted sum of registers."""

    def __init__(self, tracer: "Tracer", terms: Mapping[int, float], constant: float = 0.0) -> None:
        self.tracer, self.terms, self.constant = tracer, terms, constant

    def __add__(self, other: "_Symbol | float") -> "_Symbol":
        if not isinstance(other, _Symbol):
            return _Symbol(self.tracer, self.terms, self.constant + other) if other else self
        terms = {**self.terms, **{r: f + self.terms.get(r, 0) for r, f in other.terms.items()}}
        return _Symbol(self.tracer, terms, self.constant + other.constant)

    def __mul__(self, other: "_Symbol | float") -> "_Symbol | float":
        if isinstance(other, _Symbol):
            return self.tracer.emit(PRODUCT, [self.register(), other.register()])[0]
        if not other:
            return 0.0
        terms = {register: factor * other for register, factor in self.terms.items()}
        return _Symbol(self.tracer, terms, self.constant * other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "_Symbol | float":
        return self * -1

    def __sub__(self, other: "_Symbol | float") -> "_Symbol":
        return self + -other

    def __rsub__(self, other: float) -> "_Symbol | float":
        return -self + other

    def __truediv__(self, other: float) -> "_Symbol | float":
        return self * (1 / other)

    def register(self) -> int:
        """Return the register that holds this sum. If there is none, emit a sum to compute it."""
        if self.constant or [*self.terms.values()] != [1]:
            self.terms, self.constant = self.clipped(-np.inf, np.inf).terms, 0.0
        return next(iter(self.terms))

    def clipped(self, low: float, high: float) -> "_Symbol":
        fields = {"constant": self.constant, "low": low, "high": high}
        return self.tracer.emit(SUM, [*self.terms], [*self.terms.values()], **fields)[0]


class _Symbols(np.ndarray[tuple[int, ...], np.dtype[np.object_]]):
    """An array of symbols and plain numbers, which knows its tracer."""

    tracer: "Tracer"

    def __array_finalize__(self, source: object) -> None:
        if isinstance(source, _Symbols):
            self.tracer = source.tracer

    def symbols(self) -> list[_Symbol]:
        """List the entries, with each plain number as a constant symbol."""
        entries: list[_Symbol | float] = self.ravel().tolist()
        return [x if isinstance(x, _Symbol) else _Symbol(self.tracer, {}, x) for x in entries]

    def clip(self, low: float, high: float) -> "_Symbols":  # type: ignore[override]
        return self.tracer.array([x.clipped(low, high) for x in self.symbols()], self.shape)


class Tracer:
    """An implementation of `Ops` that records a ReLU network's operations as a program.

    Run the architecture on `observations`, which is a batch with one symbolic observation, and pass
    the architecture's results to `program`.
    """

    def __init__(self, features: int) -> None:
        self.layers: dict[str, tuple[int, int]] = {}
        """The shape of each layer's weights, in the order of the flat array of parameters."""
        self.registers = features
        self._starts: dict[str, int] = {}
        self._parameters = 0
        self._need_grad: set[int] = set()
        """The registers that depend on a parameter."""
        self._instructions: list[dict[str, float]] = []
        self._operands: list[int] = []
        self._factors: list[float] = []
        self.observations = self.array([_Symbol(self, {i: 1}) for i in range(features)], (1, -1))

    def array(self, symbols: list[_Symbol] | Array, shape: Sequence[int]) -> _Symbols:
        array = np.array(symbols, object).reshape(shape).view(_Symbols)
        array.tracer = self
        return array

    def emit(
        self, kind: int, operands: list[int], factors: Sequence[float] = (), **fields: Any
    ) -> list[_Symbol]:
        """Add an instruction, and return symbols for the registers that it writes."""
        rows, width = fields.get("rows", 1), fields.get("width", 1)
        written = range(self.registers, self.registers + rows * width)
        inputs_need_grad = not self._need_grad.isdisjoint(operands)
        place = {"out": written[0], "first": len(self._operands), "count": len(operands) // rows}
        self._instructions.append(
            {"kind": kind, "inputs_need_grad": inputs_need_grad, **place, **fields}
        )
        self._operands += operands
        self._factors += factors or [1.0] * len(operands)
        self._need_grad.update(written if inputs_need_grad or kind == DENSE else ())
        self.registers = written.stop
        return [_Symbol(self, {register: 1}) for register in written]

    def linear(self, name: str, x: _Symbols, width: int) -> _Symbols:
        if name not in self._starts:
            self.layers[name] = width, x.shape[-1]
            self._starts[name] = self._parameters
            self._parameters += (x.shape[-1] + 1) * width
        operands, rows = [symbol.register() for symbol in x.symbols()], x.size // x.shape[-1]
        written = self.emit(DENSE, operands, rows=rows, width=width, weights=self._starts[name])
        return self.array(written, (*x.shape[:-1], width))

    def activate(self, x: _Symbols) -> _Symbols:
        return x.clip(0, np.inf)

    def concat(self, parts: Sequence[_Symbols]) -> _Symbols:
        joined = np.concatenate(parts, axis=-1)
        return self.array(joined, joined.shape)

    def constant(self, values: Array) -> Array:
        return values.astype(object)

    def program(self, *results: _Symbols) -> Program:
        """Finish the program. Its outputs are the entries of `results`, in order."""
        outputs = [symbol.register() for result in results for symbol in result.symbols()]
        names = INSTRUCTION.names or ()
        rows = [tuple(fields.get(name, 0) for name in names) for fields in self._instructions]
        return Program(
            np.array(rows, INSTRUCTION),
            np.array(self._operands, np.uint32),
            np.array(self._factors, np.float32),
            np.array(outputs, np.uint32),
        )
