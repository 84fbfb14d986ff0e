"""Unpickling objects that write into their own arrays."""

import copy
from typing import ClassVar

import numpy as np


class WritesItsArrays:
    """Keeps an object usable after Ray has unpickled its arrays into read-only memory."""

    _never_copied: ClassVar[tuple[str, ...]] = ()
    """Attributes that make their own arrays writable, and that other objects may refer to."""

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_probe": np.zeros(1)}

    def __setstate__(self, state: dict[str, object]) -> None:
        probe = state.pop("_probe", None)
        if isinstance(probe, np.ndarray) and not probe.flags.writeable:
            # One deep copy of everything lets objects that shared an array go on sharing it.
            kept = [self, *(state[name] for name in self._never_copied)]
            state = copy.deepcopy(state, {id(each): each for each in kept})
        vars(self).update(state)
