"""Converting an SB3 policy to a `Network`, which plays without torch and fits in an `.npz` file."""

from collections.abc import Sequence

from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import Tensor, nn

from dicegym.agents.neural.network import Metadata, Network
from dicegym.agents.neural.sb3_agent import policy_of, takes_masks
from dicegym.train.sb3.masked_dqn import MaskedDQNPolicy
from dicegym.train.sb3.policies import MaskedMlpPolicy, NetworkPolicy
from .overrides import computes_like

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "tanh": nn.Tanh}
_ActorCritic = ActorCriticPolicy | MaskableActorCriticPolicy
_MLP_POLICIES = (
    MaskedMlpPolicy,
    MaskableActorCriticPolicy,
    ActorCriticPolicy,
    DQNPolicy,
    MaskedDQNPolicy,
)


def weight_tensors(policy: object) -> dict[str, Tensor] | None:
    """Return the weights that choose actions, by their names in an agent file.

    The result is `None` if a `Network` with these weights would not compute what the policy does.
    """
    if isinstance(policy, NetworkPolicy):
        return policy.actor_weights() if policy.is_standard() else None
    if not isinstance(policy, _ActorCritic | DQNPolicy):
        return None
    layers = _acting_layers(policy)
    if not (layers and _is_plain_mlp(layers, policy.activation_fn)):
        return None
    *hidden, out = layers[::2]
    named = {f"hidden{depth}": layer for depth, layer in enumerate(hidden)} | {"out": out}
    return dict(nn.ModuleDict(named).named_parameters())


def _acting_layers(policy: _ActorCritic | DQNPolicy) -> list[nn.Module] | None:
    """List the modules from the observation to the logits, if the policy runs nothing else."""
    if not any(computes_like(policy, base) for base in _MLP_POLICIES):
        return None
    if isinstance(policy, DQNPolicy):
        values = policy.q_net
        is_standard = (
            type(values) is QNetwork and type(values.features_extractor) is FlattenExtractor
        )
        return [*values.q_net] if is_standard else None
    extractors = policy.features_extractor, policy.pi_features_extractor
    is_standard = type(policy.mlp_extractor) is MlpExtractor and all(
        type(extractor) is FlattenExtractor for extractor in extractors
    )
    return [*policy.mlp_extractor.policy_net, policy.action_net] if is_standard else None


def _is_plain_mlp(layers: Sequence[nn.Module], activation: type[nn.Module]) -> bool:
    """Tell whether these are linear layers with biases, and only the activation between them."""
    expected = [nn.Linear, activation] * (len(layers) // 2) + [nn.Linear]
    return [*map(type, layers)] == expected and all(each.bias is not None for each in layers[::2])


def export(model: object, **facts: object) -> Network | None:
    """Copy an SB3 model or policy. Return `None` if an `.npz` file cannot hold its architecture.

    `facts` are the metadata that a model does not know, such as the game.
    """
    policy = policy_of(model)
    if (tensors := weight_tensors(policy)) is None:
        return None
    activation = {kind: name for name, kind in ACTIVATIONS.items()}.get(policy.activation_fn)
    if activation is None or not isinstance(policy.action_space, spaces.Discrete):
        return None
    weights = {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
    metadata = {
        "observation_size": policy.observation_space.shape[0],
        "num_actions": int(policy.action_space.n),
        "activation": activation,
        "masked": takes_masks(model),
        **facts,
    }
    if isinstance(policy, NetworkPolicy):
        metadata["architecture"], metadata["widths"] = policy.architecture, policy.widths
        metadata["observation_layout"] = policy.layout
    else:
        metadata["widths"] = [len(each) for name, each in weights.items() if "bias" in name][:-1]
    if isinstance(policy, DQNPolicy):
        metadata["greedy"] = True  # Its outputs are action values, which cannot be sampled from.
    return Network(Metadata.model_validate(metadata), weights)
