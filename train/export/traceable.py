"""Tracing a torch module into an ONNX graph.

Tracing records the operations for one input only, so a module whose Python code branches on its
input has to be refused.
"""

import inspect
import io
import warnings
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dicegym.agents.neural.module_agent import in_eval_mode
from dicegym.common.errors import InputError

_INPUTS, _OUTPUT = ["observations", "masks"], "logits"
_CONVERSIONS_TO_PYTHON = {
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


def trace_to_onnx(module: nn.Module, observations: Tensor, masks: Tensor) -> bytes:
    """Return the ONNX graph of a module that maps these two inputs to logits, for any batch size.

    Raises:
        InputError: The module turns a value that depends on its input into a Python value. No
            number of trial inputs could show that the graph is right for such a module.
    """
    inputs, graph = (observations, masks), io.BytesIO()
    with in_eval_mode(module):
        module(*(tensor.as_subclass(_InputDependent) for tensor in inputs))
        # The tracer also warns about harmless uses of shapes, so the call above is the real check.
        with _ExportableOperations(), warnings.catch_warnings(action="ignore"):
            # The exporter cannot trace into a TorchScript module, but `torch.jit.trace` can.
            if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
                module = torch.jit.trace(module, inputs, check_trace=False)  # type: ignore[no-untyped-call]
            torch.onnx.export(
                module,
                inputs,
                graph,  # type: ignore[arg-type]
                input_names=_INPUTS,
                output_names=[_OUTPUT],
                dynamic_axes={name: {0: "batch"} for name in [*_INPUTS, _OUTPUT]},
                dynamo=False,  # The tracing exporter needs no further package, and is much faster.
            )
    return graph.getvalue()


class _InputDependent(Tensor):
    """A tensor that refuses to become a Python value. Tensors computed from it get this type."""

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., object],
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        if getattr(func, "__name__", "") in _CONVERSIONS_TO_PYTHON and (place := _calling_line()):
            raise InputError(
                f"{place} turns a value that depends on the input into a Python value, as an `if` "
                "does. A file would keep one outcome for all inputs: use torch.where"
            )
        return super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]


def _calling_line() -> str | None:
    """Name the line that converts the tensor, or give `None` if torch only checks an argument."""
    for frame in inspect.stack(0)[2:]:
        module = frame.frame.f_globals.get("__name__", "")
        if module not in ("torch._tensor", "torch.overrides"):
            is_argument_check = module.startswith("torch.distributions")
            return None if is_argument_check else f"line {frame.lineno} of {frame.filename}"
    return None


class _ExportableOperations(TorchFunctionMode):
    """Keeps a network to operations that ONNX can hold, for batches of any size.

    While any `TorchFunctionMode` is active, torch does not fuse a transformer layer into a single
    operation. This mode also turns `unflatten` into `reshape`, because the exporter would record
    the shape after an `unflatten` as a constant.
    """

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        if func in (torch.unflatten, Tensor.unflatten):
            func = _unflatten
        return func(*args, **(kwargs or {}))


def _unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    dim %= input.dim()
    return input.reshape(*input.shape[:dim], *sizes, *input.shape[dim + 1 :])
