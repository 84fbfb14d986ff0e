"""Self-play PPO with a KL penalty towards a moving average of the policy, and a log barrier.

Pulling the policy towards a *magnet* comes from magnetic mirror descent (Sokota et al.). NashPG
moves the magnet to the policy from time to time, and EMAgnet makes it an exponential moving average
of the weights. This class uses those ideas, and is not a reproduction of any of the three papers.

It uses only the public hooks of `IPPO`, so it is also a model for a method of your own.
"""

from typing import Any

from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv
from torch import Tensor

from dicegym.common import checks
from dicegym.train.sb3.methods.minibatch import Minibatch
from .ippo import IPPO


class EMAMagnet(IPPO):
    """`IPPO` that gets close to an equilibrium in two-player zero-sum games.

    It adds two terms to PPO's loss:

    - The KL divergence from the magnet, a copy of the policy whose weights follow the policy's by
      an exponential moving average. This damps the cycles of self-play. Unlike an entropy bonus, it
      does not shift the point where they end, because the magnet catches up with the policy.
    - A log barrier, which is minus the mean log-probability of the legal actions. Its gradient does
      not vanish with an action's probability, as the entropy's does. So the policy keeps trying a
      move that was bad against an early opponent, and notices when that move has become good.

    Args:
        policy: As for `IPPO`.
        env: As for `IPPO`.
        kl_coef: The weight of the KL divergence from the magnet.
        magnet_rate: After each rollout, the magnet's weights move this share of the way to the
            policy's.
        barrier_coef: The weight of the log barrier at the start. It falls to 0, with the square of
            the share of training that is left.
        ent_coef: The weight of the entropy bonus at the start.
        final_ent_share: That weight falls linearly to this share of `ent_coef`.
        **kwargs: The other arguments of `IPPO`.

    Raises:
        InputError: As for `IPPO`, or a weight is negative, or `magnet_rate` is not from 0 to 1.
    """

    def __init__(
        self,
        policy: str | type[MaskableActorCriticPolicy],
        env: GymEnv | str,
        *,
        kl_coef: float = 0.1,
        magnet_rate: float = 0.1,
        barrier_coef: float = 0.02,
        ent_coef: float = 0.01,
        final_ent_share: float = 0.1,
        **kwargs: Any,
    ) -> None:
        self.kl_coef = checks.non_negative("kl_coef", kl_coef)
        self.magnet_rate = checks.probability("magnet_rate", magnet_rate)
        self.barrier_coef = checks.non_negative("barrier_coef", barrier_coef)
        super().__init__(policy, env, ent_coef=ent_coef, final_ent_share=final_ent_share, **kwargs)

    def extra_loss(self, batch: Minibatch) -> Tensor:
        """Return the weighted sum of the KL divergence from the magnet and the log barrier."""
        log_probs = batch.log_probs
        magnet = self.policy_copy("magnet").log_probs(batch.observations, batch.masks)
        probs = log_probs.softmax(1)  # `exp` gives the same, but is slow on the illegal actions.
        divergence = (probs * (log_probs - magnet)).sum(1).mean()
        barrier = -((log_probs * batch.masks).sum(1) / batch.masks.sum(1)).mean()
        self.logger.record_mean("metrics/magnet_kl", divergence.item())

        # The barrier ends at 0, since an opponent can wait for the rare bad moves that it keeps.
        barrier_weight = self.barrier_coef * self.progress_remaining**2
        return self.kl_coef * divergence + barrier_weight * barrier

    def after_update(self) -> None:
        """Move the magnet's weights towards the policy's."""
        magnet = self.policy_copy("magnet")
        for slow, fast in zip(magnet.parameters(), self.policy.parameters(), strict=True):
            slow.lerp_(fast.detach(), self.magnet_rate)
