"""Muon, the optimizer of Jordan et al.: momentum, with each matrix's step orthogonalized.

`torch.optim.Muon` takes matrices only, and works in bfloat16, which on a CPU and at these sizes
takes several times as long.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # Jordan's coefficients.
_ADAMS_STEP = 0.2  # Its usual root mean square. Muon's is scaled to it, to share a learning rate.


def orthogonalized(matrix: Tensor, steps: int) -> Tensor:
    """The matrix with its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T, steps).T
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrix / matrix.norm().clamp_(min=1e-7)
    for _ in range(steps):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def skip_foreign_state(optimizer: torch.optim.Optimizer) -> None:
    """Let it start afresh when it is given Muon's state and is no Muon, or the other way round.

    That happens when `IPPO` loads a file of `MaskablePPO`, or the reverse.
    """

    def fitting(optimizer: torch.optim.Optimizer, stored: dict[str, Any]) -> dict[str, Any]:
        is_muons = "ns_steps" in stored["param_groups"][0]
        return stored if is_muons == isinstance(optimizer, Muon) else optimizer.state_dict()

    optimizer.register_load_state_dict_pre_hook(fitting)


class Muon(torch.optim.Adam):
    """Parameters other than matrices are left to Adam. Weight decay is decoupled."""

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
        skip_foreign_state(self)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None and param.ndim == 2 and min(param.shape) > 1:
                    self._step_matrix(param, param.grad, group)
                    param.grad = None  # So Adam passes it by.
        super().step()

    def _step_matrix(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state, momentum = self.state[param], group["momentum"]
        if not state:  # Adam expects a step count in every state that it loads.
            state |= {"step": torch.zeros(()), "momentum_buffer": torch.zeros_like(param)}
        state["momentum_buffer"].lerp_(grad, 1 - momentum)
        nesterov = grad.lerp(state["momentum_buffer"], momentum)
        if group["weight_decay"]:
            param.mul_(1 - group["lr"] * group["weight_decay"])
        size = group["lr"] * _ADAMS_STEP * max(param.shape) ** 0.5
        param.sub_(orthogonalized(nesterov, group["ns_steps"]), alpha=size)
