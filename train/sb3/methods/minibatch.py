"""The minibatch that `IPPO.extra_loss` gets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Minibatch:
    """The decisions of one gradient step. Each tensor has one row for each decision.

    Attributes:
        observations: What the deciding seat saw.
        masks: True for the legal actions. Every decision has at least two of them.
        actions: The actions that were taken.
        advantages: As in PPO's loss, so standardized if `normalize_advantage` is on.
        returns: The critic's targets.
        old_log_probs: The log-probabilities of the `actions`, when they were taken.
        values: The critic's values now, with gradients.
        ratios: PPO's ratios, with gradients: the probability of each of the `actions` now, divided
            by its probability when it was taken.
        log_ratios: The logarithms of the `ratios`, with gradients.
    """

    observations: Tensor
    masks: Tensor
    actions: Tensor
    advantages: Tensor
    returns: Tensor
    old_log_probs: Tensor
    values: Tensor
    ratios: Tensor
    log_ratios: Tensor
    _compute_log_probs: Callable[[], Tensor] = field(repr=False)

    @cached_property
    def log_probs(self) -> Tensor:
        """The log-probabilities of all actions now, with gradients, shaped like `masks`.

        An illegal action has the constant -1e8. So its probability is exactly 0, and a sum that is
        weighted by probabilities needs no mask.
        """
        return self._compute_log_probs()

    def __getstate__(self) -> dict[str, Tensor]:
        """Leave out the network, so that a model which has kept a batch can be saved."""
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        return tensors | {"log_probs": self.log_probs}
