"""Running a masked policy in training: as compiled code where possible, or else in torch."""

from functools import lru_cache

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor, nn

from dicegym.agents.neural.architectures import find_architecture
from dicegym.agents.neural.compiled.tracing import MOST_PARAMETERS, Tracer
from dicegym.common.compiled.jit import Array
from dicegym.train.sb3.policies import FastMaskedCategorical, NetworkPolicy
from .actor_critic import CompiledActorCritic, Evaluation, TracedActorCritic
from .ppo_loss import LossSettings
from .softmax_head import ILLEGAL_LOG_PROB


class TorchActorCritic:
    """Runs a policy in torch, through its own methods, with `CompiledActorCritic`'s interface."""

    def __init__(self, policy: MaskableActorCriticPolicy) -> None:
        self._policy = policy

    def sample(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.no_grad():
            actions, values, log_probs = self._policy(observations, action_masks=masks)
        return actions, values.flatten(), log_probs

    def evaluate(
        self, observations: Tensor, masks: Tensor, actions: Tensor, all_actions: bool
    ) -> Evaluation:
        """Return the values, the log-probabilities of `actions`, and the entropies.

        `all_actions` is ignored, since the log-probabilities of all actions would take a second
        forward pass in torch. `all_log_probs` computes them when they are needed.
        """
        values, log_probs, entropies = self._policy.evaluate_actions(observations, actions, masks)
        if entropies is None:  # SB3 lets a policy return no entropy, and then uses this estimate.
            entropies = -log_probs
        return Evaluation(values.flatten(), log_probs.flatten(), entropies.flatten())

    def ppo_loss(
        self,
        settings: LossSettings,
        observations: Tensor,
        masks: Tensor,
        actions: Tensor,
        targets: Tensor,
    ) -> tuple[Tensor, Array]:
        return self.evaluate(observations, masks, actions, False).ppo_loss(settings, targets)

    def all_log_probs(self, observations: Tensor, masks: Tensor) -> Tensor:
        masked = self._policy.get_distribution(observations, masks)  # type: ignore[arg-type]
        log_probs: Tensor = (
            masked.all_log_probs()
            if isinstance(masked, FastMaskedCategorical)
            else masked.distribution.logits  # type: ignore[union-attr]
        )
        return torch.where(masks, log_probs, ILLEGAL_LOG_PROB)


ActorCritic = CompiledActorCritic | TorchActorCritic


def fastest_network(policy: MaskableActorCriticPolicy) -> ActorCritic:
    """Return the compiled form of the policy if it has one, and otherwise a wrapper for torch.

    Call this again after any change to the policy's modules.
    """
    return compile_policy(policy) or TorchActorCritic(policy)


def compile_policy(policy: MaskableActorCriticPolicy) -> CompiledActorCritic | None:
    """Compile a small, standard `NetworkPolicy` with ReLUs on the CPU. Any other gives `None`."""
    if not (
        isinstance(policy, NetworkPolicy)
        and policy.activation_fn is nn.ReLU
        and policy.is_standard()
        and type(policy.value_net) is nn.Linear
    ):
        return None
    layers = {**policy.network_layers(), "value": policy.value_net}
    by_layer = {name: list(layer.parameters()) for name, layer in layers.items()}
    parameters = [parameter for each in by_layer.values() for parameter in each]
    if sum(p.numel() for p in parameters) > MOST_PARAMETERS or not all(
        p.is_cpu and p.dtype == torch.float32 for p in parameters
    ):
        return None
    sizes = policy.features_dim, policy.mlp_extractor.latent_dim_pi
    traced = _trace(policy.architecture, tuple(policy.layout.items()), tuple(policy.widths), sizes)
    # The compiled kernels do not check shapes, so they are checked here.
    for name, (outputs, inputs) in traced.layer_shapes.items():
        if [p.shape for p in by_layer.get(name, [])] != [(outputs, inputs), (outputs,)]:
            return None
    return CompiledActorCritic(traced, [p for name in traced.layer_shapes for p in by_layer[name]])


@lru_cache(maxsize=16)
def _trace(
    architecture: str,
    layout: tuple[tuple[str, tuple[int, ...]], ...],
    widths: tuple[int, ...],
    sizes: tuple[int, int],
) -> TracedActorCritic:
    """Trace what a `NetworkPolicy` computes. `sizes` are those of an observation and a mask."""
    tracer = Tracer(sizes[0])
    network = find_architecture(architecture)(dict(layout), widths, sizes[1])
    logits, summary = network(tracer, tracer.observations)
    hidden = tracer.activate(tracer.linear("critic", summary, widths[-1]))
    return TracedActorCritic(tracer, tracer.program(logits, tracer.linear("value", hidden, 1)))
