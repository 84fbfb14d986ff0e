"""Checks of the arguments that users pass in.

Compiled code does not check array bounds, so every input is checked here first.
"""

import math
import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, invalid_value, suggestion


def integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Accept an integer from Python, from NumPy or in a scalar tensor, but not a boolean."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool)):
        number = int(value)
        if low <= number and (high is None or number <= high):
            return number
    span = f"of {low:,} or more" if high is None else f"from {low:,} to {high:,}"
    raise invalid_value(name, value, f"an integer {span}")


def probability(name: str, value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and not value < 0 and value <= 1:
        return float(value)
    raise invalid_value(name, value, "a probability from 0 to 1")


def non_negative(name: str, value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf:
        return float(value)
    raise invalid_value(name, value, "a number of 0 or more")


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise invalid_value(name, value, "true or false")


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    """Accept one of the `allowed` words in any letter case, and return it in lower case."""
    if isinstance(value, str) and value.lower() in allowed:
        return value.lower()
    error = invalid_value(name, value, f"one of {', '.join(map(repr, allowed))}")
    raise InputError(f"{error}{suggestion(value, allowed)}")


def is_list(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def items(name: str, value: object, length: int | None = None) -> list[Any]:
    if is_list(value) and length in (None, len(value)):
        return list(value)
    raise invalid_value(name, value, "a list" if length is None else f"a list of {length}")


def mapping(name: str, value: object) -> dict[str, Any]:
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return dict(value)
    raise invalid_value(name, value, "a mapping")


def fields(name: str, value: object, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Accept a mapping whose keys are all in `defaults`, and fill in the missing keys."""
    if not isinstance(value, Mapping):
        raise invalid_value(name, value, f"a mapping with keys among {', '.join(defaults)}")
    known_keys(f"key in {name}", value, defaults)
    return {**defaults, **value}


def known_keys(kind: str, keys: Iterable[object], allowed: Collection[str]) -> None:
    for key in keys:
        if key not in allowed:
            raise InputError(
                f"unknown {kind}: {reprlib.repr(key)}{suggestion(key, allowed)}. "
                f"Allowed: {', '.join(allowed)}"
            )


def numbers(name: str, value: object) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:  # torch raises RuntimeError.
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of numbers, not {type(value).__name__}")
    return array


def action_array(name: str, value: object, shape: tuple[int, ...], count: int) -> NDArray[np.int64]:
    """Accept integers of the given shape, each from 0 to `count` - 1."""
    try:
        actions = np.asarray(value)
    except (TypeError, ValueError):
        raise invalid_value(name, value, f"integers of shape {shape}") from None
    if actions.dtype.kind not in "iu" or actions.shape != shape:
        raise InputError(
            f"{name} must be integers of shape {shape}, "
            f"not {actions.dtype} of shape {actions.shape}"
        )
    checked = np.ascontiguousarray(actions, np.int64)
    # Read as unsigned, a negative number is huge, so one comparison checks both bounds.
    if checked.size and checked.view(np.uint64).max() >= count:
        place = np.argwhere((actions < 0) | (actions >= count))[0].tolist()
        raise invalid_value(f"{name}{place}", int(actions[tuple(place)]), f"from 0 to {count - 1}")
    return checked


def selected_indices(name: str, value: object, count: int) -> NDArray[np.intp]:
    """Accept a boolean array of length `count`, and return the indices at which it is true."""
    picked = np.asarray(value)
    if picked.dtype != bool or picked.shape != (count,):
        raise invalid_value(name, value, f"a boolean array of shape ({count},)")
    return np.flatnonzero(picked)
