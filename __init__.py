"""Qwixx and Snowman Dice as reinforcement-learning environments."""

import lazy_loader

from . import games  # noqa: F401 (Importing this module registers the games.)
from .common.imports import TRAIN_MODULES, can_train, require_installed

__version__ = "0.4.0"

# The names in __init__.pyi load on first use, so importing dicegym loads neither Numba nor torch.
_load, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
_NEED_TORCH = {"benchmark", "exploit", "to_sb3", "tune"}
if not can_train():  # `help` and `import *` load every name that is listed.
    __all__ = [name for name in __all__ if name not in _NEED_TORCH]


def __getattr__(name: str) -> object:
    if name in _NEED_TORCH:
        require_installed("train", *TRAIN_MODULES)
    return _load(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
