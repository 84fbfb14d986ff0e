"""Running a user's JAX policy as compiled code, with the weights that it has at each call.

`jax.jit` traces a function once, and keeps the arrays that the function reads from outside as
constants. A policy under training would then go on playing with its first weights. Here the policy
is traced at every call, which finds the current arrays. They become arguments of a compiled
program, and that program is reused for as long as the traced operations stay the same.

A trace takes about a millisecond. A policy that only passes its weights to a function that the user
has jitted needs none, so it is called as it is.
"""

import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var, jaxpr_as_fun

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value

_BATCH_SIZES = (8, 128, 1024)
"""Each batch is padded to one of these sizes, since every size is compiled separately."""


class TracedPolicy:
    """Computes a policy's logits. A deep copy keeps the weights of the time when it was made."""

    def __init__(
        self, policy: Callable[[jax.Array, jax.Array], object], features: int, actions: int
    ) -> None:
        self._policy, self._features, self._actions = policy, features, actions
        self._frozen_traces: dict[int, ClosedJaxpr] = {}
        self._is_compiled: bool | None = None

    def __call__(self, observations: Array, masks: Array) -> Array:
        observations = np.asarray(observations, np.float32)
        parts = [np.empty((0, self._actions), np.float32)]
        size = next((size for size in _BATCH_SIZES if size >= len(masks)), _BATCH_SIZES[-1])
        compiled = self._compiled_for(size)
        for start in range(0, len(masks), size):
            count = min(len(masks) - start, size)
            rows = start + np.arange(size).clip(max=count - 1)  # Pad with the last row.
            logits = compiled(observations[rows], masks[rows])
            parts.append(np.asarray(logits, np.float32)[:count])
        return np.concatenate(parts)

    def __deepcopy__(self, memo: dict[int, object]) -> "TracedPolicy":
        """Freeze the weights, for a snapshot in an opponent pool. Functions cannot be copied."""
        frozen = TracedPolicy(self._policy, self._features, self._actions)
        for size in _BATCH_SIZES:
            trace = self._trace(size)
            frozen._frozen_traces[size] = ClosedJaxpr(
                trace.jaxpr, copy.deepcopy(trace.consts, memo)
            )
        return frozen

    def _compiled_for(self, size: int) -> Callable[[Array, Array], object]:
        """Return the policy with its current weights, as a fast function of `size` rows."""
        if not self._frozen_traces:
            if self._is_compiled is None:
                self._is_compiled = _call_one_jitted_function(self._trace(size), self._trace(size))
            if self._is_compiled:
                return lambda *inputs: self._policy(*map(jax.device_put, inputs))
        trace = self._trace(size)
        compiled = _compile(_Program(_structure_of(trace.jaxpr), trace.jaxpr))
        return lambda *inputs: compiled(trace.consts, *inputs)[0]

    def _trace(self, size: int) -> ClosedJaxpr:
        """Record the policy's operations and its current arrays, for a batch of `size` rows."""
        if self._frozen_traces:
            return self._frozen_traces[size]
        observations = np.zeros((size, self._features), np.float32)
        masks = np.zeros((size, self._actions), bool)
        # JAX caches its traces by function, so each trace needs a new function.
        tracer = jax.make_jaxpr(lambda *inputs: self._policy(*inputs), return_shape=True)
        trace, logits = tracer(observations, masks)
        if not isinstance(logits, jax.ShapeDtypeStruct):
            raise InputError(f"the policy gives a {type(logits).__name__}: return only logits")
        if logits.shape != masks.shape:
            raise invalid_value("the shape of the policy's logits", logits.shape, str(masks.shape))
        return trace


def _call_one_jitted_function(first: ClosedJaxpr, second: ClosedJaxpr) -> bool:
    """Tell whether two traces of a policy each hold nothing but a call to the same compiled code.

    A function that is jitted anew inside the policy gives another jaxpr in each trace.
    """
    if len(first.eqns) != 1 or len(second.eqns) != 1:
        return False
    called = first.eqns[0].params.get("jaxpr")
    return called is not None and called is second.eqns[0].params.get("jaxpr")


@dataclass(frozen=True)
class _Program:
    """A trace without its arrays. Two programs are equal if they do the same operations."""

    structure: Hashable
    jaxpr: Jaxpr = field(compare=False)


@lru_cache(maxsize=32)
def _compile(program: _Program) -> Callable[..., list[jax.Array]]:
    def run(weights: Sequence[jax.Array], *inputs: jax.Array) -> list[jax.Array]:
        outputs: list[jax.Array] = jaxpr_as_fun(ClosedJaxpr(program.jaxpr, weights))(*inputs)
        return outputs

    return jax.jit(run)


@lru_cache(maxsize=256)  # A function that the user has jitted gives the same jaxpr every time.
def _structure_of(jaxpr: Jaxpr) -> Hashable:
    """Describe a jaxpr's operations as a value, since jaxprs themselves compare by identity."""
    numbers: dict[Var, int] = {}

    def describe(atoms: Iterable[Var | Literal]) -> Hashable:
        return tuple(
            (atom.aval, np.asarray(atom.val).tobytes())
            if isinstance(atom, Literal)
            else (atom.aval, numbers.setdefault(atom, len(numbers)))
            for atom in atoms
        )

    parts = [describe([*jaxpr.constvars, *jaxpr.invars])]
    for equation in jaxpr.eqns:
        # A function with a custom derivative, such as `relu`, carries new derivative rules in each
        # trace. They play no part in a forward pass.
        parameters = equation.params
        if "call_jaxpr" in parameters:
            parameters = {"call_jaxpr": parameters["call_jaxpr"]}
        variables = describe([*equation.invars, *equation.outvars])
        parts.append((equation.primitive, variables, _describe_parameter([*parameters.items()])))
    return (*parts, describe(jaxpr.outvars))


def _describe_parameter(value: object) -> Hashable:
    """Describe an operation's parameter, which may hold jaxprs, such as the body of a loop."""
    # A jaxpr with constants has them compiled in, so its structure does not identify it.
    if isinstance(value, ClosedJaxpr) and not value.consts:
        return _structure_of(value.jaxpr)
    if isinstance(value, Jaxpr):
        return _structure_of(value)
    if isinstance(value, tuple | list):
        return tuple(map(_describe_parameter, value))
    # The cached program keeps its parameters alive, so their ids are not reused.
    return value if isinstance(value, Hashable) else id(value)
