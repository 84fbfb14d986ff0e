"""Training with Stable-Baselines3. Needs the `[train]` extra."""

import lazy_loader

from dicegym.common.imports import TRAIN_MODULES, can_train, require

_load, _, _NAMES = lazy_loader.attach_stub(__name__, __file__)
__all__ = _NAMES if can_train() else []  # `help` and `import *` load every name that is listed.


def __getattr__(name: str) -> object:
    if name in _NAMES:
        require("train", *TRAIN_MODULES)
    return _load(name)


def __dir__() -> list[str]:
    return [*__all__]
