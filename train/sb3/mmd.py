"""Magnetic mirror descent (Sokota et al.), written as a variant of PPO, as by Rudolph et al."""

from typing import Any

from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv
from torch import Tensor

from dicegym.common import checks
from dicegym.train.sb3.methods.minibatch import Minibatch
from .ippo import IPPO


class MMD(IPPO):
    """`IPPO` that approaches an equilibrium in zero-sum games, in which plain self-play can cycle.

    The entropy bonus pulls the policy toward the magnet, which is the uniform policy. A penalty on
    the KL divergence from the previous policy makes each update a step of mirror descent. The fixed
    point is a quantal response equilibrium, which approaches a Nash equilibrium as the entropy's
    weight falls.

    Args:
        policy: As for `IPPO`.
        env: As for `IPPO`.
        kl_coef: The weight of the KL divergence from the policy that played the rollout.
        ent_coef: The weight of the entropy bonus, and so of the magnet, at the start.
        final_ent_share: That weight falls linearly to this share of `ent_coef`.
        **kwargs: The other arguments of `IPPO`.

    Raises:
        InputError: As for `IPPO`, or `kl_coef` is negative.
    """

    def __init__(
        self,
        policy: str | type[MaskableActorCriticPolicy],
        env: GymEnv | str,
        *,
        kl_coef: float = 0.05,
        ent_coef: float = 0.03,
        final_ent_share: float = 0.05,
        **kwargs: Any,
    ) -> None:
        self.kl_coef = checks.non_negative("kl_coef", kl_coef)
        super().__init__(policy, env, ent_coef=ent_coef, final_ent_share=final_ent_share, **kwargs)

    def extra_loss(self, batch: Minibatch) -> Tensor:
        """Penalize the KL divergence from the rollout's policy, as estimated from its actions."""
        return self.kl_coef * (batch.ratios * batch.log_ratios - (batch.ratios - 1)).mean()
