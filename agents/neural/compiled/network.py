"""Runs a trained network as compiled code.

Up to rounding, the action scores are the same as those of the network's NumPy implementation.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from dicegym.agents.neural.architectures import Layout, find_architecture
from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.vectors import aligned_zeros
from .forward import FEW, UNITS, run_one_by_one, run_tiles
from .registers import TILE, PerThread
from .tracing import Program, Tracer

_registers = PerThread(aligned_zeros)


@lru_cache(maxsize=16)
def _traced(
    architecture: str,
    layout: tuple[tuple[str, tuple[int, ...]], ...],
    widths: tuple[int, ...],
    sizes: tuple[int, int],
) -> tuple[Program, dict[str, tuple[int, int]], int]:
    """Return the program, the shapes of its layers, and its number of registers."""
    tracer = Tracer(sizes[0])
    network = find_architecture(architecture)(dict(layout), widths, sizes[1])
    program = tracer.program(network(tracer, tracer.observations)[0])
    return program, tracer.layers, tracer.registers


class CompiledNetwork:
    """A trained ReLU network that maps a batch of observations to action scores.

    `sizes` is the pair (observation size, number of actions).
    """

    def __init__(
        self,
        architecture: str,
        layout: Layout,
        widths: list[int],
        sizes: tuple[int, int],
        weights: Mapping[str, Array],
    ) -> None:
        fields = tuple((name, tuple(place)) for name, place in layout.items())
        self.program, layers, self._register_count = _traced(
            architecture, fields, tuple(widths), sizes
        )
        self._sizes, by_unit, by_input = sizes, [], []
        for name, shape in layers.items():  # The kernel does not check the shapes itself.
            weight = weights[f"{name}.weight"].reshape(shape)
            bias = np.broadcast_to(weights[f"{name}.bias"], shape[0])
            by_unit += [weight, bias]
            by_input += [weight.T, bias]
        self._parameters = np.concatenate(by_unit, None, dtype=np.float32)
        self.by_input = aligned_zeros(len(self._parameters) + UNITS)
        """The parameters as `forward_one` takes them."""
        self.by_input[:-UNITS] = np.concatenate(by_input, None)

    def registers_for_one(self) -> Array:
        """Return the calling thread's scratch memory for `forward_one`."""
        return _registers.get(self._register_count + UNITS)

    def __call__(self, observations: Array) -> Array:
        count = len(observations)
        observations = np.asarray(observations, np.float32).reshape(count, self._sizes[0])
        if not observations.flags.carray:  # Other kinds of array would each need a compilation.
            observations = observations.copy()
        scores = np.empty((count, len(self.program.outputs)), np.float32)
        if count <= FEW:
            values = self.registers_for_one()
            run_one_by_one(self.program, self.by_input, observations, values, scores)
        else:
            values = _registers.get(self._register_count, TILE)
            run_tiles(self.program, self._parameters, observations, values, scores)
        return scores
