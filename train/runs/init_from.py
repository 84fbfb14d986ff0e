"""Starting from a trained agent's weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.save_util import load_from_zip_file

from dicegym.agents.base import SELF
from dicegym.agents.binding import bind
from dicegym.agents.neural.network import Network
from dicegym.agents.neural.trained import LogitAgent
from dicegym.agents.sources import AGENT_FILES, built_in_agents
from dicegym.common.errors import InputError
from dicegym.envs.adapters.description import EnvDescription
from dicegym.train.export.agent_files import Probe, predicts_alike
from dicegym.train.export.sb3_weights import export, weight_tensors
from dicegym.train.results.checkpoints import Checkpoints
from dicegym.train.sb3.methods.method_state import replacing_weights


def start_from(model: Any, name: str, env: EnvDescription, probe: Probe) -> None:
    """Load the weights of the agent `name` into the model, and check that both then play alike.

    Weights alone do not show which activation or which `VecNormalize` they were trained with.
    """
    with replacing_weights(model):
        source = _load_weights(model, name, env)
    if isinstance(source, LogitAgent) and not predicts_alike(model, source, probe):
        raise InputError(
            f"with the weights of {name}, this policy does not play as that agent does: "
            "give it the same activation, and the same scaling of its observations"
        )


def _load_weights(model: Any, name: str, env: EnvDescription) -> Any:
    """Load weights into the model, and return the agent that they came from, if there is one.

    If `name` is a run whose last checkpoint fits the policy, both actor and critic are loaded from
    the checkpoint. Otherwise only the actor is loaded, from the agent's file.
    """
    folder, built_in = Path(name).expanduser(), built_in_agents(env.game.spec if env.game else None)
    checkpoints = Checkpoints(folder / "checkpoints")
    is_a_run = name.lower() not in built_in and bool(checkpoints.paths())
    has_agent = not is_a_run or any((folder / file).is_file() for file in AGENT_FILES)
    source = bind(name, env, transfer=True).source if has_agent else None
    # An older checkpoint would not hold the weights of the run's agent, so only the last counts.
    if is_a_run and (last := checkpoints.paths()[0]) == next(checkpoints.undamaged(), None):
        stored = load_from_zip_file(last, load_data=False, device="cpu")[1]
        weights: Any = stored.get("policy", {})
        if _shapes(weights) == _shapes(model.policy.state_dict()) and _same_activation(
            model, source
        ):
            model.policy.load_state_dict(weights)
            return source
    if not isinstance(source, Network):
        raise InputError(
            f"{name} has no weights for this policy. Give an .npz agent, or the folder of a "
            "run with the same policy"
        )
    own, tensors = export(model, game=SELF, greedy=False), weight_tensors(model.policy)
    keys = ("architecture", "widths", "activation", "observation_size")
    if own:
        for key in keys:
            if own and (wanted := getattr(source.metadata, key)) != getattr(own.metadata, key):
                raise InputError(f"{name} has {key} {wanted}, not {getattr(own.metadata, key)}")
    if own is None or tensors is None or _has_action_values(source) != isinstance(model, DQN):
        raise InputError(f"the weights of {name} are not those of this algorithm's policy")
    with torch.no_grad():
        for key, tensor in tensors.items():
            tensor.copy_(torch.as_tensor(source.weights[key]))
    if isinstance(model, DQN):
        model.policy.q_net_target.load_state_dict(model.policy.q_net.state_dict())
    return source


def _has_action_values(agent: Network) -> bool:
    """Tell whether DQN or a subclass of it trained the agent, whose outputs are then Q-values."""
    config = agent.metadata.training.get("config", {})
    by_name = "dqn" in config.get("algorithm", "").lower()
    return by_name or "target_update_interval" in config.get("hyperparameters", {})


def _shapes(weights: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tensor.shape for key, tensor in weights.items()}


def _same_activation(model: Any, source: Any) -> bool:
    """Compare the activations, which the weights do not show."""
    own = export(model, game=SELF, greedy=False)
    return (
        not (own and isinstance(source, Network))
        or own.metadata.activation == source.metadata.activation
    )
