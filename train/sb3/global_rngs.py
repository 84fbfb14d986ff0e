"""The global random generators, which SB3 seeds."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
import torch


@contextlib.contextmanager
def keeping_rngs() -> Iterator[None]:
    """Restore the global generators of Python, NumPy and torch at the end of the block.

    SB3 seeds these generators. Without this, a caller who trains in a loop would draw the same
    random numbers after each run.
    """
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
