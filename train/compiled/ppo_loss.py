"""PPO's loss and its gradient, as a function of an actor-critic's outputs.

The loss is a mean of terms that each depend on one decision. So a compiled network can go forward,
through the loss and backward on one tile, while that tile is still in the processor's cache.
"""

import math
from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array, jit_function, kernel

LOG_PROB, ENTROPY, VALUE = range(3)
"""The columns of `results`. `LOG_PROB` is the log-probability of the action that was taken."""
_OLD_LOG_PROB, _OLD_VALUE, _ADVANTAGE, _RETURN = range(4)
"""The columns of `targets`."""
STATISTICS = (
    "loss",
    "policy_gradient_loss",
    "value_loss",
    "entropy_loss",
    "approx_kl",
    "clip_fraction",
)
"""The entries of `statistics`, under the names that SB3 logs them by."""


class LossSettings(NamedTuple):
    clip_range: float
    clip_range_vf: float
    """It is infinite if the value is not clipped."""
    vf_coef: float
    ent_coef: float


@jit_function
def add_ppo_loss(
    settings: LossSettings,
    share: float,
    results: Array,
    targets: Array,
    result_grads: Array,
    statistics: Array,
) -> None:
    """Add these decisions' terms to `statistics`, and write the loss's gradient for `results`.

    `share` is the weight of one decision in the minibatch's mean.
    """
    clip_range, clip_range_vf, vf_coef, ent_coef = settings
    for i in range(len(targets)):
        result, target, grad = results[i], targets[i], result_grads[i]

        # The clipped policy loss. The ratio is its own derivative with respect to its logarithm.
        log_ratio = np.float64(result[LOG_PROB] - target[_OLD_LOG_PROB])
        ratio = math.exp(log_ratio)
        unclipped = target[_ADVANTAGE] * ratio
        clipped = target[_ADVANTAGE] * min(max(ratio, 1 - clip_range), 1 + clip_range)
        is_clipped = abs(ratio - 1) > clip_range
        is_flat = is_clipped and clipped < unclipped
        policy_loss = -clipped if is_flat else -unclipped
        grad[LOG_PROB] = 0 if is_flat else -share * unclipped

        # The value loss.
        value, move = result[VALUE], result[VALUE] - target[_OLD_VALUE]
        is_flat = abs(move) > clip_range_vf
        if is_flat:
            value = target[_OLD_VALUE] + math.copysign(clip_range_vf, move)
        error = value - target[_RETURN]
        grad[VALUE] = 0 if is_flat else share * vf_coef * 2 * error

        # The entropy bonus.
        grad[ENTROPY] = -share * ent_coef

        terms = (
            policy_loss + vf_coef * error**2 - ent_coef * result[ENTROPY],
            policy_loss,
            error**2,
            0.0 - result[ENTROPY],
            ratio - 1.0 - log_ratio,
            1.0 if is_clipped else 0.0,
        )
        for index, term in enumerate(terms):
            statistics[index] += share * term


@kernel
def ppo_loss(
    settings: LossSettings, results: Array, targets: Array, result_grads: Array, statistics: Array
) -> None:
    """Do what `add_ppo_loss` does, for a whole minibatch."""
    add_ppo_loss(settings, 1 / len(targets), results, targets, result_grads, statistics)
