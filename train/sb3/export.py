"""From an SB3 model to an agent that plays without torch."""

from typing import Any

from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from dicegym.agents.neural.network import Metadata, Network
from dicegym.agents.neural.sb3_agent import takes_masks
from .policies import MaskedMlpPolicy, NetworkPolicy

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "tanh": nn.Tanh}


def export(model: Any, **facts: Any) -> Network | None:
    """A copy of the model's policy, or `None` if agent files cannot hold its kind.

    `facts` are the metadata that a model does not know, such as the game.
    """
    policy = model.policy
    activation = next(
        (name for name, kind in ACTIVATIONS.items() if kind is getattr(policy, "activation_fn", 0)),
        None,
    )
    acting = policy.q_net if type(policy) is DQNPolicy else policy
    if activation is None or type(acting.features_extractor) is not FlattenExtractor:
        return None
    if type(policy) is NetworkPolicy:
        weights = policy.actor_weights()
        shape = {
            "architecture": policy.architecture,
            "widths": policy.widths,
            "observation_layout": policy.layout,
        }
    elif type(policy) in (MaskedMlpPolicy, MaskableActorCriticPolicy, ActorCriticPolicy, DQNPolicy):
        if type(policy) is DQNPolicy:
            parts, facts = acting.q_net, {**facts, "greedy": True}  # Values are no logits.
        else:
            parts = [*policy.mlp_extractor.policy_net, policy.action_net]
        *hidden, out = (part for part in parts if isinstance(part, nn.Linear))
        layers = {f"hidden{depth}": layer for depth, layer in enumerate(hidden)}
        weights = {
            f"{name}.{part}": values.detach().cpu().numpy().copy()
            for name, layer in {**layers, "out": out}.items()
            for part, values in layer.named_parameters()
        }
        shape = {"widths": [layer.out_features for layer in hidden]}
    else:
        return None
    metadata = {
        "observation_size": model.observation_space.shape[0],
        "num_actions": int(model.action_space.n),
        "activation": activation,
        "masked": takes_masks(model),
    }
    return Network(Metadata.model_validate({**metadata, **facts, **shape}), weights)
