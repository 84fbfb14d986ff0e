"""Telling whether a user has changed what an SB3 policy computes.

The compiled network and `.npz` agent files read a policy's weights, and never call its methods.
They may stand in for a policy only if calling the policy would run no code of the user's.
"""

from stable_baselines3.common.policies import BasePolicy
from torch import nn
from torch.nn.modules import module as torch_module

_COMPUTING_METHODS = frozenset(
    {
        "__call__",
        "forward",
        "forward_actor",
        "forward_critic",
        "evaluate_actions",
        "extract_features",
        "get_distribution",
        "_get_action_dist_from_latent",
        "obs_to_tensor",
        "predict",
        "_predict",
        "predict_values",
    }
)


def computes_like(policy: nn.Module, base: type[BasePolicy]) -> bool:
    """Tell whether `policy` is a `base` whose outputs come from the methods of `base` alone.

    A subclass may add methods and change how the policy is built. It may not override a method
    that computes an output, and none of the policy's modules may have a hook.
    """
    added_classes = (each for each in type(policy).__mro__ if each not in base.__mro__)
    return (
        isinstance(policy, base)
        and all(_COMPUTING_METHODS.isdisjoint(vars(each)) for each in added_classes)
        and not (torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks)
        and not any(map(_runs_extra_code, policy.modules()))
    )


def _runs_extra_code(module: nn.Module) -> bool:
    """Tell whether a module has a hook, or a method that was replaced on the instance."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or not vars(module).keys().isdisjoint(_COMPUTING_METHODS)
    )
