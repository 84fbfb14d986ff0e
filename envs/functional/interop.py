"""What the envs with the interfaces of pgx and JaxMARL share."""

import importlib
from collections.abc import Iterable, Sequence
from types import ModuleType

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from dicegym.common.errors import InputError


def import_if_installed(module: str) -> ModuleType | None:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def check_replaceable(names: Iterable[str], replaceable: Sequence[str]) -> None:
    """Refuse a change to a state's field that the game would ignore."""
    for name in names:
        if name not in replaceable:
            raise InputError(
                f"the game cannot follow a change to {name}: replace() takes only "
                f"{', '.join(replaceable)}"
            )


def like(old: Array, new: ArrayLike) -> Array:
    """Give a field's new value the old value's type and shape, so that a scalar fits a batch."""
    return jnp.broadcast_to(jnp.asarray(new, old.dtype), old.shape)
