"""Large output arrays that reuse the memory of earlier ones, to avoid page faults.

When a large array is freed, the allocator returns its memory to the system, and the next array has
to fault in new pages. That can take longer than a batch needs to fill the array.
"""

import math
import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .jit import Array

_FEWEST_BYTES = 2**17
_BLOCKS_PER_NAME = 4
"""How many memory blocks are remembered for each array name.

A caller that keeps fewer arrays of one name than this always gets recycled memory.
"""


class _Block(NamedTuple):
    memory: Array
    borrower: weakref.ref[Array]
    """The array that was made in `memory`. The block is free once this reference is dead.

    The reference has no callback, because Python discards a Ctrl-C that lands in a callback.
    """


class Recycler:
    """Makes new arrays in the memory of earlier arrays that nobody refers to any more.

    It remembers the last few blocks of memory for each name, but no block above `most_bytes`.
    """

    def __init__(self, most_bytes: float = math.inf) -> None:
        self._most_bytes = most_bytes
        self._blocks: dict[str, list[_Block]] = {}

    def __reduce__(self) -> tuple[type["Recycler"], tuple[float]]:
        return Recycler, (self._most_bytes,)

    def array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return an array that holds either zeros or the contents of an earlier array of `name`."""
        count = math.prod(shape)
        size = count * np.dtype(dtype).itemsize
        if not _FEWEST_BYTES <= size <= self._most_bytes:
            return np.zeros(shape, dtype)
        memory, in_use = None, []
        # While the list is out of the dict, no other thread can take a block from it.
        for block in self._blocks.pop(name, ()):
            if block.borrower() is not None:
                in_use.append(block)
            elif size <= len(block.memory) <= 2 * size:
                memory = block.memory
        if memory is None:
            memory = np.zeros(size, np.uint8)
        # NumPy makes this array the base of all its views, so it lives as long as any view does.
        base = np.frombuffer(memory.data, dtype, count)
        self._blocks[name] = [*in_use[1 - _BLOCKS_PER_NAME :], _Block(memory, weakref.ref(base))]
        return base.reshape(shape)
