"""Fresh arrays without page faults.

The allocator hands a large array's memory back to the system, and the next one then has to touch
new pages. That can take longer than a batch needs to fill it.
"""

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .jit import Array

_FEWEST_BYTES = 2**17


class Recycler:
    """Makes arrays that nobody else holds, in the memory of earlier ones that nobody holds either.

    It keeps one spare block for each name, unless that has more than `most_bytes`.
    """

    def __init__(self, most_bytes: float = math.inf) -> None:
        self._most_bytes = most_bytes
        self._spare: dict[str, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Recycler, (self._most_bytes,)

    def array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return an array that holds zeros, or else what an earlier one of that name held."""
        count = math.prod(shape)
        size = count * np.dtype(dtype).itemsize
        if not _FEWEST_BYTES <= size <= self._most_bytes:
            return np.zeros(shape, dtype)
        memory = self._spare.pop(name, None)
        if memory is None or not size <= len(memory) <= 2 * size:
            memory = np.zeros(size, np.uint8)
        # NumPy makes this the base of all its views, so it lives as long as any of them does.
        base = np.frombuffer(memory.data, dtype, count)
        weakref.finalize(base, self._spare.__setitem__, name, memory)
        return base.reshape(shape)
