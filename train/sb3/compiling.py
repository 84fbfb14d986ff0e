"""Which policies have a compiled stand-in, and making it."""

from typing import Any

import torch
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from dicegym.agents.neural.architectures import find_architecture
from dicegym.agents.neural.compiled.tracing import MOST_PARAMETERS, Tracer
from dicegym.train.compiled.actor_critic import CompiledActorCritic
from .policies import NetworkPolicy


def compile_policy(policy: Any) -> CompiledActorCritic | None:
    """`None` unless it is a small `NetworkPolicy` with ReLUs, on the CPU, and as we built it."""
    if type(policy) is not NetworkPolicy or policy.activation_fn is not nn.ReLU:
        return None
    parameters, ops = list(policy.parameters()), policy.mlp_extractor.ops
    layers: dict[str, Any] = {**ops.layers, "value": policy.value_net}  # type: ignore[union-attr, dict-item]
    if (
        sum(parameter.numel() for parameter in parameters) > MOST_PARAMETERS
        or any(p.device.type != "cpu" or p.dtype != torch.float32 for p in parameters)
        or any(type(layer) is not nn.Linear for layer in layers.values())
        or type(policy.features_extractor) is not FlattenExtractor
        or type(policy.action_net) is not nn.Identity
        or type(ops._activation) is not nn.ReLU  # type: ignore[union-attr]
        or any(map(_is_hooked, policy.modules()))
    ):
        return None
    tracer, actions = Tracer(policy.features_dim), policy.mlp_extractor.latent_dim_pi
    network = find_architecture(policy.architecture)(policy.layout, policy.widths, actions)
    logits, summary = network(tracer, tracer.observations)
    hidden = tracer.activate(tracer.linear("critic", summary, policy.widths[-1]))
    program = tracer.program(logits, tracer.linear("value", hidden, 1))
    for name, (outputs, inputs) in tracer.layers.items():  # The kernels trust these shapes.
        if [p.shape for p in layers[name].parameters()] != [(outputs, inputs), (outputs,)]:
            return None
    return CompiledActorCritic(tracer, program, layers)


def _is_hooked(module: nn.Module) -> bool:
    """The stand-in would pass such code by."""
    hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return bool(hooks or vars(module).keys() & {"forward", "evaluate_actions"})
