"""SB3 policies whose networks can be exported as dicegym's agent files."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import (
    MaskableCategorical,
    MaskableCategoricalDistribution,
    MaskableDistribution,
    MaybeMasks,
)
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from dicegym.agents.neural.architectures import find_architecture
from dicegym.common.compiled.jit import Array
from dicegym.common.notices import warn
from dicegym.train.export.overrides import computes_like
from .muon import ignore_state_of_other_optimizer
from .torch_threads import torch_threads

_MASKED_LOGIT = -1e8
"""The logit of an illegal action, as in sb3-contrib."""


class TorchOps(nn.Module):
    """Runs an architecture in torch, by implementing the `Ops` that architectures are written in.

    Each layer is created when it is first used.
    """

    def __init__(self, activation: type[nn.Module], ortho_init: bool = True) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()
        self._activation = activation()
        self._ortho_init = ortho_init

    def linear(self, name: str, x: Tensor, width: int) -> Tensor:
        if name not in self.layers:
            layer = self.layers[name] = nn.Linear(x.shape[-1], width)
            if self._ortho_init:
                # As in SB3, small output weights make a new policy close to uniform.
                gain = 0.01 if name.startswith("out") else 1.0
                with torch_threads(1):  # The QR decomposition rounds differently on more threads.
                    nn.init.orthogonal_(layer.weight, gain)
                nn.init.zeros_(layer.bias)
        y: Tensor = self.layers[name](x)
        return y

    def activate(self, x: Tensor) -> Tensor:
        y: Tensor = self._activation(x)
        return y

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts), dim=-1)

    def constant(self, values: Array) -> Tensor:
        weight = next(self.parameters(), None)
        return torch.as_tensor(values, device=None if weight is None else weight.device)


class _FeatureExtractor(nn.Module):
    """Takes the place of SB3's `MlpExtractor`. Its output for the actor is already the logits."""

    def __init__(self, policy: "NetworkPolicy", actions: int) -> None:
        super().__init__()
        self.ops = TorchOps(policy.activation_fn, policy.ortho_init)
        self._network = find_architecture(policy.architecture)(
            policy.layout, policy.widths, actions
        )
        self.latent_dim_pi, self.latent_dim_vf = actions, policy.widths[-1]
        self(torch.zeros(1, policy.features_dim))  # The first call makes the layers.

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits, summary = self._network(self.ops, x)
        return logits, self.ops.activate(self.ops.linear("critic", summary, self.latent_dim_vf))

    def forward_actor(self, x: Tensor) -> Tensor:
        return self.forward(x)[0]

    def forward_critic(self, x: Tensor) -> Tensor:
        return self.forward(x)[1]


class FastMaskedCategorical(MaskableCategoricalDistribution):
    """sb3-contrib's masked categorical distribution, computed in a fifth of the time.

    torch's `Categorical` normalizes with `logsumexp`, which is slow on masked logits, and it
    samples by drawing a random number for every action.
    """

    def proba_distribution(self, action_logits: Tensor) -> Self:
        self._unmasked_logits = action_logits
        self.apply_masking(None)
        return self

    def apply_masking(self, masks: MaybeMasks) -> None:
        """Replace the masks that were applied before. `None` removes them."""
        self._logits = self._unmasked_logits
        self._log_probs: Tensor | None = None
        if masks is not None:
            legal = torch.as_tensor(masks, dtype=torch.bool, device=self._logits.device)
            legal = legal.reshape(self._logits.shape)
            self._logits = torch.where(legal, self._logits, _MASKED_LOGIT)

    @property
    def distribution(self) -> MaskableCategorical:  # type: ignore[override]
        return MaskableCategorical(logits=self._logits)

    def all_log_probs(self) -> Tensor:
        """Return the log-probability of every action."""
        if self._log_probs is None:
            self._log_probs = self._logits.log_softmax(1)
        return self._log_probs

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.all_log_probs().gather(1, actions.long()[:, None])[:, 0]

    def entropy(self) -> Tensor:
        return -(self._logits.softmax(1) * self.all_log_probs()).sum(1)

    def sample(self) -> Tensor:
        totals = self._logits.softmax(1).cumsum(1)
        drawn = (1 - torch.rand_like(totals[:, :1])) * totals[:, -1:]
        return torch.searchsorted(totals, drawn)[:, 0]


class MaskedMlpPolicy(MaskableActorCriticPolicy):
    """sb3-contrib's `MlpPolicy`, with a faster implementation of its action distribution."""

    def __init__(self, *arguments: Any, **kwargs: Any) -> None:
        super().__init__(*arguments, **kwargs)
        ignore_state_of_other_optimizer(self.optimizer)

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> MaskableDistribution:
        if type(self.action_dist) is not MaskableCategoricalDistribution:
            return super()._get_action_dist_from_latent(latent_pi)
        logits = self.action_net(latent_pi)
        return FastMaskedCategorical(logits.shape[1]).proba_distribution(logits)


class NetworkPolicy(MaskedMlpPolicy):
    """A masked actor-critic whose network is designed for one of dicegym's games.

    SB3 passes the spaces and the schedule. Give the other arguments as `policy_kwargs`.

    Args:
        observation_space: The env's observation space.
        action_space: The env's action space.
        lr_schedule: The learning rate, as a function of the share of training that is left.
        architecture: `"qwixx-rows"` or `"snowman-dice"`.
        layout: The env's `observation_layout`, with full features.
        widths: The widths of the hidden layers, in place of SB3's `net_arch`. For `"qwixx-rows"`,
            the first width is that of the layer which is applied to each row.
        activation_fn: The activation's class. Agent files can hold `nn.ReLU` and `nn.Tanh`.
        **kwargs: The other arguments of `MaskableActorCriticPolicy`.

    Raises:
        InputError: The architecture is unknown.
    """

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        *,
        architecture: str,
        layout: Mapping[str, slice | Sequence[int]],
        widths: Sequence[int] = (64, 128),
        activation_fn: type[nn.Module] = nn.ReLU,
        **kwargs: Any,
    ) -> None:
        self.architecture = str(architecture).lower()
        self.layout = {
            name: (place.start, place.stop) if isinstance(place, slice) else tuple(place)
            for name, place in layout.items()
        }
        self.widths = list(widths)
        if kwargs.get("net_arch") is not None:  # Not an error, since stored models may have it.
            warn(f"NetworkPolicy takes widths in place of net_arch: its widths are {self.widths}")
        super().__init__(
            observation_space, action_space, lr_schedule, activation_fn=activation_fn, **kwargs
        )

    def _build_mlp_extractor(self) -> None:
        assert isinstance(self.action_space, spaces.Discrete)
        self.mlp_extractor = _FeatureExtractor(self, int(self.action_space.n))  # type: ignore[assignment]

    def _build(self, lr_schedule: Schedule) -> None:
        self._build_mlp_extractor()
        self.action_net = nn.Identity()
        self.value_net = nn.Linear(self.mlp_extractor.latent_dim_vf, 1)
        kwargs = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"architecture": self.architecture, "layout": self.layout, "widths": self.widths}
        return super()._get_constructor_parameters() | own | {"net_arch": None}

    def is_standard(self) -> bool:
        """Tell whether the policy computes just its `architecture`, with no code of the user's."""
        extractor: nn.Module = self.mlp_extractor
        flatteners = self.features_extractor, self.pi_features_extractor, self.vf_features_extractor
        return (
            computes_like(self, NetworkPolicy)
            and type(extractor) is _FeatureExtractor
            and type(extractor.ops._activation) is self.activation_fn
            and all(type(layer) is nn.Linear for layer in extractor.ops.layers.values())
            and all(type(flattener) is FlattenExtractor for flattener in flatteners)
            and type(self.action_net) is nn.Identity
            and type(self.action_dist) is MaskableCategoricalDistribution
        )

    def network_layers(self) -> nn.ModuleDict:
        """Return the layers of the architecture, and the critic's hidden layer, by their names."""
        assert isinstance(self.mlp_extractor, _FeatureExtractor)
        return self.mlp_extractor.ops.layers

    def actor_weights(self) -> dict[str, Tensor]:
        """Return the weights that choose actions, by their names in an agent file."""
        weights = self.network_layers().named_parameters()
        return {name: weight for name, weight in weights if not name.startswith("critic")}
