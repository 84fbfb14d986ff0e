"""From a network to a `Program`, by running it once on symbols in the place of numbers.

The symbols stand in NumPy arrays of objects, so reshaping, slicing and broadcasting leave no trace
in the program, and the zeros of a constant matrix, such as a thermometer code's, cost nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dicegym.common.jit import Array

MOST_PARAMETERS = 100_000
"""Beyond this, matrix products make up for the overhead of NumPy and torch."""
# Kernels read these constants.
SUM, PRODUCT, DENSE = range(3)
INSTRUCTION = np.dtype(
    [
        ("kind", "i4"),
        ("out", "i4"),  # The register that it writes. A dense layer writes `rows * width` of them.
        ("first", "i4"),  # Where its inputs start in `operands`.
        ("count", "i4"),  # How many it has, in each row.
        ("rows", "i4"),  # How often a dense layer is applied, with the same weights.
        ("width", "i4"),
        ("weights", "i4"),  # Where they start among the parameters. The biases follow them.
        ("constant", "f4"),
        ("low", "f4"),  # A sum is clipped to these.
        ("high", "f4"),
        ("inputs_learn", "?"),  # Whether any input depends on a parameter.
    ],
    align=True,
)


class Program(NamedTuple):
    """The first registers hold the observation. Each other one is written once."""

    instructions: Array
    operands: Array
    """Registers."""
    factors: Array
    """For each operand of a sum."""
    outputs: Array
    """The registers of the logits, and in training then that of the value."""


class _Symbol:
    """A constant plus a weighted sum of registers."""

    def __init__(self, tracer: "Tracer", terms: Mapping[int, float], constant: float = 0.0) -> None:
        self.tracer, self.terms, self.constant = tracer, terms, constant

    def __add__(self, other: Any) -> "_Symbol":
        if not isinstance(other, _Symbol):
            return _Symbol(self.tracer, self.terms, self.constant + other) if other else self
        terms = {**self.terms, **{r: f + self.terms.get(r, 0) for r, f in other.terms.items()}}
        return _Symbol(self.tracer, terms, self.constant + other.constant)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, _Symbol):
            return self.tracer.emit(PRODUCT, [self.register(), other.register()])[0]
        if not other:
            return 0.0
        terms = {register: factor * other for register, factor in self.terms.items()}
        return _Symbol(self.tracer, terms, self.constant * other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, other: float) -> Any:
        return self * (1 / other)

    def register(self) -> int:
        """One that holds it. From now on it stands for that register."""
        if self.constant or [*self.terms.values()] != [1]:
            self.terms, self.constant = self.clipped(-np.inf, np.inf).terms, 0.0
        return next(iter(self.terms))

    def clipped(self, low: float, high: float) -> "_Symbol":
        fields = {"constant": self.constant, "low": low, "high": high}
        return self.tracer.emit(SUM, [*self.terms], [*self.terms.values()], **fields)[0]


class _Symbols(np.ndarray[Any, Any]):
    tracer: "Tracer"

    def __array_finalize__(self, source: Any) -> None:
        self.tracer = getattr(source, "tracer", None)  # type: ignore[assignment]

    def each(self) -> list[_Symbol]:
        return [x if isinstance(x, _Symbol) else _Symbol(self.tracer, {}, x) for x in self.flat]

    def clip(self, low: float, high: float) -> Any:  # type: ignore[override]
        return self.tracer.array([x.clipped(low, high) for x in self.each()], self.shape)


class Tracer:
    """The `Ops` of an architecture with ReLUs. `observations` is a batch of one to run it on."""

    def __init__(self, features: int) -> None:
        self.layers: dict[str, tuple[int, int]] = {}
        """The shape of each one's weights, in the order of the parameters. Its biases follow."""
        self.registers = features
        self._starts: dict[str, int] = {}
        self._parameters = 0
        self._learning: set[int] = set()
        self._instructions: list[dict[str, Any]] = []
        self._operands: list[int] = []
        self._factors: list[float] = []
        self.observations = self.array([_Symbol(self, {i: 1}) for i in range(features)], (1, -1))

    def array(self, symbols: Any, shape: Sequence[int]) -> Any:
        array = np.array(symbols, object).reshape(shape).view(_Symbols)
        array.tracer = self
        return array

    def emit(
        self, kind: int, operands: list[int], factors: Sequence[float] = (), **fields: Any
    ) -> list[_Symbol]:
        """Add an instruction, and return what it writes."""
        rows, width = fields.get("rows", 1), fields.get("width", 1)
        written = range(self.registers, self.registers + rows * width)
        inputs_learn = not self._learning.isdisjoint(operands)
        place = {"out": written[0], "first": len(self._operands), "count": len(operands) // rows}
        self._instructions.append({"kind": kind, "inputs_learn": inputs_learn, **place, **fields})
        self._operands += operands
        self._factors += factors or [1.0] * len(operands)
        self._learning.update(written if inputs_learn or kind == DENSE else ())
        self.registers = written.stop
        return [_Symbol(self, {register: 1}) for register in written]

    def linear(self, name: str, x: Any, width: int) -> Any:
        if name not in self._starts:
            self.layers[name] = width, x.shape[-1]
            self._starts[name] = self._parameters
            self._parameters += (x.shape[-1] + 1) * width
        fields = {"rows": x.size // x.shape[-1], "width": width, "weights": self._starts[name]}
        written = self.emit(DENSE, [symbol.register() for symbol in x.each()], **fields)
        return self.array(written, (*x.shape[:-1], width))

    def activate(self, x: Any) -> Any:
        return x.clip(0, np.inf)

    def concat(self, parts: Sequence[Any]) -> Any:
        joined = np.concatenate(parts, axis=-1)
        return self.array(joined, joined.shape)

    def constant(self, values: Array) -> Array:
        return values.astype(object)

    def program(self, *results: Any) -> Program:
        outputs = [symbol.register() for result in results for symbol in result.each()]
        names = INSTRUCTION.names or ()
        rows = [tuple(fields.get(name, 0) for name in names) for fields in self._instructions]
        return Program(
            np.array(rows, INSTRUCTION),
            np.array(self._operands, np.uint32),
            np.array(self._factors, np.float32),
            np.array(outputs, np.uint32),
        )
