"""SB3 policies around the networks that agent files can hold."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import (
    MaskableCategorical,
    MaskableCategoricalDistribution,
    MaybeMasks,
)
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from dicegym.agents.neural.architectures import find_architecture
from dicegym.common.jit import Array
from .muon import skip_foreign_state


class TorchOps(nn.Module):
    """Makes each layer when an architecture first asks for it."""

    def __init__(self, activation: type[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()
        self._activation = activation()

    def linear(self, name: str, x: Tensor, width: int) -> Any:
        if name not in self.layers:
            layer = self.layers[name] = nn.Linear(x.shape[-1], width)
            # As in SB3, a new policy is close to uniform.
            nn.init.orthogonal_(layer.weight, 0.01 if name.startswith("out") else 1.0)
            nn.init.zeros_(layer.bias)
        return self.layers[name](x)

    def activate(self, x: Tensor) -> Any:
        return self._activation(x)

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts), dim=-1)

    def constant(self, values: Array) -> Tensor:
        weight = next(self.parameters(), None)
        return torch.as_tensor(values, device=None if weight is None else weight.device)


class _FeatureExtractor(nn.Module):
    """Stands where SB3 has its `MlpExtractor`. Its actor's output is the logits themselves."""

    def __init__(self, policy: "NetworkPolicy", actions: int) -> None:
        super().__init__()
        self.ops = TorchOps(policy.activation_fn)
        self._network = find_architecture(policy.architecture)(
            policy.layout, policy.widths, actions
        )
        self.latent_dim_pi, self.latent_dim_vf = actions, policy.widths[-1]
        self(torch.zeros(1, policy.features_dim))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits, summary = self._network(self.ops, x)
        return logits, self.ops.activate(self.ops.linear("critic", summary, self.latent_dim_vf))

    def forward_actor(self, x: Tensor) -> Tensor:
        return self.forward(x)[0]

    def forward_critic(self, x: Tensor) -> Tensor:
        return self.forward(x)[1]


class FastMaskedCategorical(MaskableCategoricalDistribution):
    """The same distribution in a fifth of the time.

    torch's `Categorical` normalises with `logsumexp`, which is slow on masked logits, and samples
    with a draw for every action.
    """

    def proba_distribution(self, action_logits: Tensor) -> "FastMaskedCategorical":
        self._logits = action_logits
        return self

    def apply_masking(self, masks: MaybeMasks) -> None:
        if masks is not None:
            legal = torch.as_tensor(masks, dtype=torch.bool, device=self._logits.device)
            self._logits = torch.where(legal.reshape(self._logits.shape), self._logits, -1e8)

    @property
    def distribution(self) -> MaskableCategorical:  # type: ignore[override]
        return MaskableCategorical(logits=self._logits)

    @cached_property
    def _log_probs(self) -> Tensor:
        return self._logits.log_softmax(1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._log_probs.gather(1, actions.long()[:, None])[:, 0]

    def entropy(self) -> Tensor:
        return -(self._logits.softmax(1) * self._log_probs).sum(1)

    def sample(self) -> Tensor:
        totals = self._logits.softmax(1).cumsum(1)
        drawn = (1 - torch.rand_like(totals[:, :1])) * totals[:, -1:]
        return torch.searchsorted(totals, drawn)[:, 0]


class MaskedMlpPolicy(MaskableActorCriticPolicy):
    """sb3-contrib's `MlpPolicy`, with the quicker distribution."""

    def __init__(self, *arguments: Any, **kwargs: Any) -> None:
        super().__init__(*arguments, **kwargs)
        skip_foreign_state(self.optimizer)

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> FastMaskedCategorical:
        logits = self.action_net(latent_pi)
        return FastMaskedCategorical(logits.shape[1]).proba_distribution(logits)


class NetworkPolicy(MaskedMlpPolicy):
    """A masked actor-critic that knows the structure of one of our games.

    SB3 passes the spaces and the schedule. Give the rest as `policy_kwargs`.

    Args:
        observation_space: The env's.
        action_space: The env's.
        lr_schedule: The learning rate, by the share of training that is left.
        architecture: `"qwixx-rows"` or `"snowman-dice"`.
        layout: The env's `observation_layout`, with full features.
        widths: The hidden layers' widths. For `"qwixx-rows"`, the first is each row's.
        activation_fn: Agent files can hold `nn.ReLU` and `nn.Tanh`.
        **kwargs: As for `MaskableActorCriticPolicy`.

    Raises:
        InputError: The architecture is unknown.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        *,
        architecture: str,
        layout: Mapping[str, Any],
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
        super().__init__(
            observation_space, action_space, lr_schedule, activation_fn=activation_fn, **kwargs
        )

    def _build(self, lr_schedule: Schedule) -> None:
        assert isinstance(self.action_space, spaces.Discrete)
        self.mlp_extractor = _FeatureExtractor(self, int(self.action_space.n))  # type: ignore[assignment]
        self.action_net = nn.Identity()
        self.value_net = nn.Linear(self.widths[-1], 1)
        kwargs = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"architecture": self.architecture, "layout": self.layout, "widths": self.widths}
        return super()._get_constructor_parameters() | own

    def actor_weights(self) -> dict[str, Tensor]:
        assert isinstance(self.mlp_extractor, _FeatureExtractor)
        weights = self.mlp_extractor.ops.layers.named_parameters()
        return {name: weight for name, weight in weights if not name.startswith("critic")}
