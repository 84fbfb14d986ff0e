"""The SOAP optimizer of Vyas et al., which runs Adam in a rotated basis for each weight matrix.

The basis consists of the eigenvectors of the running means of `G @ G.T` and `G.T @ G`, where `G` is
the matrix's gradient. On this trainer's low-noise targets, SOAP reaches a lower error than Adam in
the same time.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_NEW_BASES_EVERY = 100
"""The number of steps after which the eigenvectors are computed again."""


class Soap(torch.optim.Optimizer):
    """SOAP with decoupled weight decay. Gradients are clipped at twice their running norm."""

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(params, {"lr": lr, "betas": (0.95, 0.99), "weight_decay": weight_decay})
        self._steps, self._usual_norm = 0, 1.0

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        self._steps += 1
        (group,) = self.param_groups
        # Clip the gradients, because one unusual position could otherwise undo minutes of learning.
        limit = 2 * self._usual_norm
        norm = torch.nn.utils.clip_grad_norm_(group["params"], limit).item()
        self._usual_norm += (1 - group["betas"][0]) * (min(norm, limit) - self._usual_norm)
        for param in group["params"]:
            param.mul_(1 - group["lr"] * group["weight_decay"])
            self._update(param, group["lr"], *group["betas"])

    def _update(self, param: Tensor, lr: float, beta1: float, beta2: float) -> None:
        assert param.grad is not None
        state, step, grad = self.state[param], self._steps, param.grad.view(len(param), -1)
        if not state:
            state["exp_avg"], state["exp_avg_sq"] = torch.zeros(2, *grad.shape)
            # A bias vector gets no moment matrices, so it is updated by plain Adam.
            state["moments"] = [torch.zeros(n, n) for n in param.shape if param.ndim == 2]
        for moment, side in zip(state["moments"], (grad, grad.T), strict=False):
            moment.addmm_(side, side.T, beta=beta2)
        if step < 10 or step % _NEW_BASES_EVERY == 0:
            state["bases"] = [torch.linalg.eigh(m.double())[1].float() for m in state["moments"]]
        bases: list[Tensor] = state["bases"]

        def rotated(x: Tensor) -> Tensor:
            return bases[0].T @ x @ bases[1] if bases else x

        state["exp_avg"].lerp_(grad, 1 - beta1)
        state["exp_avg_sq"].lerp_(rotated(grad).square(), 1 - beta2)
        update = rotated(state["exp_avg"]) / (state["exp_avg_sq"].sqrt() + 1e-11)
        if bases:
            update = bases[0] @ update @ bases[1].T
        bias_correction = (1 - beta2**step) ** 0.5 / (1 - beta1**step)
        param.sub_(update.view_as(param), alpha=lr * bias_correction)
