"""Runs a trained network as compiled code.

Up to rounding, the action scores are the same as those of the network's NumPy implementation.
"""

import threading
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from dicegym.agents.neural.architectures import Layout, find_architecture
from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.vectors import aligned_zeros
from .forward import run_program
from .registers import TILE
from .tracing import Program, Tracer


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


@lru_cache(maxsize=32)
def _scratch(thread: int, registers: int) -> Array:
    """Return a thread's own registers. Making them takes a third as long as running one tile."""
    return aligned_zeros(registers, TILE)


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
        self._program, layers, self._registers = _traced(architecture, fields, tuple(widths), sizes)
        self._sizes, parts = sizes, []
        for name, shape in layers.items():  # The kernel does not check the shapes itself.
            parts.append(weights[f"{name}.weight"].reshape(shape))
            parts.append(np.broadcast_to(weights[f"{name}.bias"], shape[0]))
        self._parameters = np.concatenate(parts, None, dtype=np.float32)

    def __call__(self, observations: Array) -> Array:
        observations = np.require(observations, np.float32, ["C", "A", "W"])
        observations = observations.reshape(len(observations), self._sizes[0])
        scores = np.empty((len(observations), len(self._program.outputs)), np.float32)
        values = _scratch(threading.get_ident(), self._registers)
        run_program(self._program, self._parameters, observations, values, scores)
        return scores
