"""Storing plain data in a form that `torch.load` reads without running any code.

Plain data is a number, a string, `None`, a NumPy array, a tensor that is not trained, SB3's
`RunningMeanStd`, or a list, tuple, set, deque or dict of those. It is stored as a pair of its kind
and its content.
"""

import hashlib
import io
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.running_mean_std import RunningMeanStd
from torch import Tensor

Encoded = tuple[str, Any]
_SEQUENCES = {"list": list, "tuple": tuple, "set": set}


class NotPlainError(TypeError):
    """The value is not plain data, or holds something that is not."""


def is_trained(tensor: Tensor) -> bool:
    return tensor.requires_grad and tensor.is_leaf


def encode(value: object, names: Mapping[int, str]) -> Encoded:
    """Encode plain data. An object whose `id` is in `names` is stored as that name."""
    if id(value) in names:
        return "name", names[id(value)]
    if value is None or type(value) in (bool, int, float, str):
        return "plain", value
    if isinstance(value, np.generic):
        return encode(value.item(), names)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return "array", torch.from_numpy(value.copy())
    if isinstance(value, Tensor) and not is_trained(value):
        return "tensor", value.detach()
    if type(value) is RunningMeanStd:
        return "statistics", encode(vars(value), names)
    if type(value) is dict:
        return "dict", [encode(item, names) for item in value.items()]
    if type(value) is deque:
        return "deque", encode(([*value], value.maxlen), names)
    if isinstance(value, list | tuple | set) and type(value) in _SEQUENCES.values():
        return type(value).__name__, [encode(item, names) for item in value]
    raise NotPlainError(type(value).__name__)


def decode(encoded: Encoded, by_name: Callable[[str], object], device: torch.device) -> Any:
    """Undo `encode`. `by_name` finds the objects that were stored as names."""
    kind, content = encoded
    match kind:
        case "name":
            return by_name(content)
        case "plain":
            return content
        case "array":
            return content.cpu().numpy().copy()
        case "tensor":
            return content.to(device, copy=True)
        case "statistics":
            statistics = RunningMeanStd()
            vars(statistics).update(decode(content, by_name, device))
            return statistics
        case "deque":
            return deque(*decode(content, by_name, device))
    items = (decode(item, by_name, device) for item in content)
    return dict(items) if kind == "dict" else _SEQUENCES[kind](items)


def digest(encoded: Encoded) -> bytes:
    """Return a hash of the data, to tell later whether it has changed."""
    torch.save(encoded, file := io.BytesIO())
    return hashlib.sha256(file.getvalue()).digest()
