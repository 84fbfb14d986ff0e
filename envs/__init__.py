"""The games, and their PettingZoo and Gymnasium adapters."""

from typing import TYPE_CHECKING

from dicegym.common.imports import lazy_names

__all__ = ["qwixx_v0", "snowman_v0"]

if TYPE_CHECKING:
    from . import qwixx_v0, snowman_v0
else:
    __getattr__ = lazy_names(__name__, dict.fromkeys(__all__, ""))
