"""What torch's tracing needs of a network, which it records on one input only."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dicegym.common.errors import InputError

_TO_PYTHON = {
    "__bool__",
    "__float__",
    "__int__",
    "__index__",
    "item",
    "tolist",
    "numpy",
    "__array__",
    "__contains__",
    "allclose",
    "equal",
    "is_nonzero",
}


class _FromTheInput(Tensor):
    """torch gives this type to all that is computed from such a tensor."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _TO_PYTHON and (place := _users_line()):
            raise InputError(
                f"{place} turns a value that depends on the input into a Python value, as an `if` "
                "does. A file would keep one outcome for all inputs: use torch.where"
            )
        return super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]


def _users_line() -> str | None:
    """Where the conversion stands, unless that is one of torch's own checks of its arguments."""
    for frame in inspect.stack(0)[2:]:
        module = frame.frame.f_globals.get("__name__", "")
        if module not in ("torch._tensor", "torch.overrides"):
            is_a_check = module.startswith("torch.distributions")
            return None if is_a_check else f"line {frame.lineno} of {frame.filename}"
    return None


def check_traceable(module: nn.Module, inputs: Sequence[Tensor]) -> None:
    """Refuse a network whose Python code reads its input. No set of trials could clear one."""
    module(*(tensor.as_subclass(_FromTheInput) for tensor in inputs))


class PlainOperations(TorchFunctionMode):
    """Keeps a network to what ONNX can hold, for batches of any size.

    Under any such mode, torch does not fuse a transformer into one operation. And the exporter
    would take the shape after an `unflatten` for a constant.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_unflatten = func in (torch.unflatten, Tensor.unflatten)
        return (_unflatten if is_unflatten else func)(*args, **(kwargs or {}))


def _unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    dim %= input.dim()
    return input.reshape(*input.shape[:dim], *sizes, *input.shape[dim + 1 :])
