"""From an SB3 model to an agent that plays without torch."""

from typing import Any

from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from dicegym.agents.neural.network import Metadata, Network
from dicegym.agents.neural.sb3_agent import takes_masks
from .masked_dqn import MaskedDQNPolicy
from .policies import MaskedMlpPolicy, NetworkPolicy

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "tanh": nn.Tanh}
_MLP_POLICIES = (
    MaskedMlpPolicy,
    MaskableActorCriticPolicy,
    ActorCriticPolicy,
    DQNPolicy,
    MaskedDQNPolicy,
)


def policy_of(model: Any) -> Any:
    """Return an SB3 model's policy. A policy that is given on its own is returned as it is."""
    return getattr(model, "policy", model)


def weight_tensors(policy: Any) -> dict[str, Any] | None:
    """The actor's weights by their names in an agent file, or `None` for another kind of policy."""
    acting: Any = policy.q_net if isinstance(policy, DQNPolicy) else policy
    if type(getattr(acting, "features_extractor", None)) is not FlattenExtractor:
        return None
    if type(policy) is NetworkPolicy:
        return policy.actor_weights()
    if type(policy) not in _MLP_POLICIES:
        return None
    is_dqn = acting is not policy
    parts = acting.q_net if is_dqn else [*acting.mlp_extractor.policy_net, acting.action_net]
    *hidden, out = (part for part in parts if isinstance(part, nn.Linear))
    layers = {f"hidden{depth}": layer for depth, layer in enumerate(hidden)} | {"out": out}
    return dict(nn.ModuleDict(layers).named_parameters())


def export(model: Any, **facts: Any) -> Network | None:
    """Copy an SB3 model or policy. Return `None` if an `.npz` file cannot hold its architecture.

    `facts` are the metadata that a model does not know, such as the game.
    """
    policy, names = policy_of(model), {kind: name for name, kind in ACTIVATIONS.items()}
    activation = names.get(getattr(policy, "activation_fn", nn.Module))
    tensors = weight_tensors(policy)
    if activation is None or tensors is None:
        return None
    weights = {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
    shape: dict[str, Any] = {
        "widths": [len(w) for name, w in weights.items() if "bias" in name][:-1]
    }
    if type(policy) is NetworkPolicy:
        shape = {"architecture": policy.architecture, "widths": policy.widths}
        shape["observation_layout"] = policy.layout
    if isinstance(policy, DQNPolicy):
        shape["greedy"] = True  # Values are no logits.
    metadata = {
        "observation_size": model.observation_space.shape[0],
        "num_actions": int(model.action_space.n),
        "activation": activation,
        "masked": takes_masks(model),
    }
    return Network(Metadata.model_validate({**metadata, **facts, **shape}), weights)
