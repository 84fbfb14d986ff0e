"""Muon, the optimizer of Jordan et al.: momentum, with each matrix's update orthogonalized.

`torch.optim.Muon` is not used, because it accepts only matrices, and computes in bfloat16. On a
CPU and at these sizes, that takes several times as long.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import StateDict

from dicegym.train.compiled.newton_schulz import MOST_ENTRIES, newton_schulz

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # Jordan's coefficients.
_LEAST_NORM = 1e-7
_ADAM_UPDATE_RMS = 0.2
"""The usual root mean square of Adam's update. Muon's update is scaled to the same size, so that
both can use one learning rate."""


def orthogonalized(matrix: Tensor, steps: int) -> Tensor:
    """Bring a matrix's singular values close to 1, by `steps` Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T, steps).T
    if matrix.is_cpu and matrix.dtype == torch.float32 and matrix.numel() <= MOST_ENTRIES:
        return torch.from_numpy(newton_schulz(matrix.numpy(), steps, _NEWTON_SCHULZ, _LEAST_NORM))
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrix / matrix.norm().clamp_(min=_LEAST_NORM)
    for _ in range(steps):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def ignore_state_of_other_optimizer(optimizer: torch.optim.Optimizer) -> None:
    """Make a Muon `optimizer` ignore the stored state of other optimizers, and vice versa.

    That happens when `IPPO` loads a file of `MaskablePPO`, or the other way round.
    """

    def state_to_load(optimizer: torch.optim.Optimizer, stored: StateDict) -> StateDict:
        stored_is_muon = "ns_steps" in stored["param_groups"][0]
        own_is_muon = "ns_steps" in optimizer.param_groups[0]
        return stored if stored_is_muon == own_is_muon else optimizer.state_dict()

    optimizer.register_load_state_dict_pre_hook(state_to_load)


class Muon(torch.optim.Adam):
    """Muon for matrices, and Adam for all other parameters. Weight decay is decoupled."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        momentum: float = 0.95,
        ns_steps: int = 5,
        **kwargs: Any,
    ) -> None:
        kwargs = {"eps": 1e-5, "fused": True, "decoupled_weight_decay": True, **kwargs}
        super().__init__(params, lr, **kwargs)
        self.defaults |= {"momentum": momentum, "ns_steps": ns_steps}
        for group in self.param_groups:
            group |= self.defaults | group
        ignore_state_of_other_optimizer(self)

    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        loss = closure() if closure else None
        matrix_grads = {}
        with torch.no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    if param.grad is not None and param.ndim == 2 and min(param.shape) > 1:
                        self._step_matrix(param, param.grad, group)
                        # Adam skips parameters without a gradient, so hide it during Adam's step.
                        matrix_grads[param], param.grad = param.grad, None
        super().step()
        for param, grad in matrix_grads.items():
            param.grad = grad
        return loss

    def _step_matrix(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state, momentum = self.state[param], group["momentum"]
        if not state:  # Adam expects a step count in every state that it loads.
            state |= {"step": torch.zeros(()), "momentum_buffer": torch.zeros_like(param)}
        if group["maximize"]:
            grad = -grad
        state["momentum_buffer"].lerp_(grad, 1 - momentum)
        nesterov = grad.lerp(state["momentum_buffer"], momentum)
        if group["weight_decay"]:
            param.mul_(1 - group["lr"] * group["weight_decay"])
        size = group["lr"] * _ADAM_UPDATE_RMS * max(param.shape) ** 0.5
        param.sub_(orthogonalized(nesterov, group["ns_steps"]), alpha=size)
