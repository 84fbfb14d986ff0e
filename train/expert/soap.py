"""SOAP, the optimiser of Vyas et al.: Adam in the eigenvectors of each matrix's gradients.

On exact targets it gets further than Adam in the same time.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_NEW_BASES_EVERY = 100


class _Matrix:
    def __init__(self, weight: Tensor) -> None:
        self._weight, self._values = weight, weight.detach().view(len(weight), -1)
        self._mean, self._square = torch.zeros(2, *self._values.shape)
        # A bias is left to plain Adam.
        self._moments = [torch.zeros(n, n) for n in weight.shape if weight.ndim == 2]
        self._bases: list[Tensor] = []

    def _turned(self, x: Tensor) -> Tensor:
        return self._bases[0].T @ x @ self._bases[1] if self._bases else x

    def step(self, number: int, rate: float, decay: float) -> None:
        assert self._weight.grad is not None
        gradient, self._weight.grad = self._weight.grad.view_as(self._values), None
        for moment, side in zip(self._moments, (gradient, gradient.T), strict=False):
            moment.addmm_(side, side.T, beta=_MEMORY)
        if number < 10 or number % _NEW_BASES_EVERY == 0:
            self._bases = [torch.linalg.eigh(m.double())[1].float() for m in self._moments]
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(self._turned(gradient).square(), 1 - _MEMORY)
        update = self._turned(self._mean) / (self._square.sqrt() + 1e-11)
        if self._bases:
            update = self._bases[0] @ update @ self._bases[1].T
        unbiased = (1 - _MEMORY**number) ** 0.5 / (1 - _MOMENTUM**number)
        self._values.mul_(1 - rate * decay).sub_(update, alpha=rate * unbiased)


class Soap:
    def __init__(self, weights: Iterable[Tensor], decay: float) -> None:
        self._weights = list(weights)
        self._matrices = [_Matrix(weight) for weight in self._weights]
        self._decay, self._steps, self._usual_norm = decay, 0, 1.0

    def step(self, rate: float) -> None:
        """Uses up the gradients."""
        self._steps += 1
        # One odd position can have a gradient that undoes minutes of learning.
        limit = 2 * self._usual_norm
        norm = torch.nn.utils.clip_grad_norm_(self._weights, limit).item()
        self._usual_norm += (1 - _MOMENTUM) * (min(norm, limit) - self._usual_norm)
        for matrix in self._matrices:
            matrix.step(self._steps, rate, self._decay)
