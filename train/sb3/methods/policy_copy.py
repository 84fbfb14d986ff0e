"""Frozen copies of a policy, as `IPPO.policy_copy` gives them."""

import copy
from functools import cache
from typing import SupportsIndex

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from dicegym.common.compiled.jit import Array
from dicegym.train.compiled.compiling import fastest_network


class PolicyCopy(MaskableActorCriticPolicy):
    """A frozen copy of a policy: it has the policy's class and methods, but no optimizer.

    The copy can be used wherever an agent is expected. Its weights may be changed, in place through
    `parameters()` or with `load_state_dict`, and it always uses its current weights.
    """

    env: VecEnv | None = None
    """The model's env. When the copy plays as an agent, it applies this env's `VecNormalize`."""

    def log_probs(self, observations: Tensor | Array, masks: Tensor | Array) -> Tensor:
        """Give the log-probabilities of all actions, without gradients.

        Args:
            observations: One row for each decision, as the policy sees them in training.
            masks: True for the legal actions.

        Returns:
            A tensor shaped like `masks`, in which an illegal action has -1e8.
        """
        device = self.device
        with torch.no_grad():
            return fastest_network(self).all_log_probs(
                torch.as_tensor(observations, device=device),
                torch.as_tensor(masks, dtype=torch.bool, device=device),
            )

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        """Pickle the copy by the policy's class, since the copy's class is made at run time."""
        state = {name: value for name, value in vars(self).items() if name != "env"}
        return _empty_copy, (type(self).__bases__[-1],), state


def frozen_copy(policy: MaskableActorCriticPolicy) -> PolicyCopy:
    """Copy a policy without its optimizer, and turn off the copy's gradients and training mode."""
    # The last distribution that the policy made is part of an autograd graph, and cannot be copied.
    left_out = policy.optimizer, vars(policy.action_dist).get("distribution")
    frozen = copy.deepcopy(policy, {id(each): None for each in left_out})
    frozen.__class__ = _copy_class(type(policy))
    assert isinstance(frozen, PolicyCopy)
    frozen.requires_grad_(False)
    frozen.set_training_mode(False)
    return frozen


def _empty_copy(policy_class: type[MaskableActorCriticPolicy]) -> PolicyCopy:
    return object.__new__(_copy_class(policy_class))


@cache
def _copy_class(policy_class: type[MaskableActorCriticPolicy]) -> type[PolicyCopy]:
    """Derive a class that has the methods of both `PolicyCopy` and the policy's class."""
    bases = PolicyCopy, policy_class
    return type(f"{policy_class.__name__}Copy", bases, {"__module__": __name__})
