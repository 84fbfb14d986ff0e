"""Converting SB3 models and torch modules to agents that can be saved as files.

Our own architectures become a `Network` for an `.npz` file, and any other network becomes ONNX.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import torch
from sb3_contrib.qrdqn.policies import QRDQNPolicy
from torch import Tensor, nn

from dicegym.agents.fit import check_fit
from dicegym.agents.neural.metadata import AgentMetadata, agent_facts
from dicegym.agents.neural.module_agent import ModuleAgent, call_module, plays_greedily
from dicegym.agents.neural.network import Network
from dicegym.agents.neural.onnx_agent import METADATA_KEY, OnnxAgent, import_onnxruntime
from dicegym.agents.neural.sb3_agent import (
    SB3Agent,
    is_model,
    is_recurrent,
    policy_of,
    sb3_agent,
    takes_masks,
)
from dicegym.agents.neural.trained import LogitAgent
from dicegym.agents.neural.vec_pipeline import VecPipeline
from dicegym.agents.sources import name_of
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, located
from dicegym.common.imports import require
from dicegym.common.notices import collecting
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import EnvConfig
from dicegym.train.sb3.vec_env import to_sb3
from .sb3_weights import export
from .traceable import trace_to_onnx

_PROBE_GAMES, _PROBE_STEPS = 13, 50  # Enough steps for most of these games to reach their end.
_TRACED_ROWS = 3
_TOLERANCE = 1e-4
_TRACING = "tracing cannot follow randomness, branches on the input, or len(x) for x.shape[0]"


class Probe(NamedTuple):
    """Observations and masks from random play, on which a file is compared with its network."""

    observations: Array
    masks: Array
    facts: dict[str, object]
    """The env's `agent_facts`. Only play shows whether its wrappers change the observations."""

    @classmethod
    def of(cls, env: EnvDescription) -> "Probe":
        assert env.make_env
        with collecting(), warnings.catch_warnings(action="ignore"):
            venv = to_sb3(env.make_env, _PROBE_GAMES, seed=0)
            observations, masks = [venv.reset()], [venv.action_masks()]
            rng = np.random.default_rng(0)
            for _ in range(_PROBE_STEPS):
                random_legal_actions = (rng.random(masks[-1].shape) + masks[-1]).argmax(1)
                observations.append(np.asarray(venv.step(random_legal_actions)[0]))
                masks.append(venv.action_masks())
        venv.close()
        facts = agent_facts(env, venv.description.provenance)
        return cls(np.concatenate(observations), np.concatenate(masks), facts)


def as_checked_file(
    network: object, ending: str, env: EnvDescription, greedy: bool | None, wrappers_given: bool
) -> Network | OnnxAgent:
    """Convert a network for `save_agent`, and try the result on observations from play."""
    if isinstance(network, ModuleAgent):  # `load_agent` made it, and was told whether it samples.
        network, greedy = network.module, network.greedy if greedy is None else greedy
    _check_is_a_network(network)
    probe = Probe.of(env)
    if is_model(network):
        probe = _probe_for_model(network, env, probe, wrappers_given)
    elif _act_method(network):
        if greedy is False:
            raise InputError("greedy=False: a module with act() is saved as playing its best logit")
    else:
        greedy = plays_greedily(env.game, greedy)
    if greedy is not None:
        if _is_value_based(network) and not greedy:
            raise InputError("greedy=False: action values are not a distribution to sample from")
        probe.facts["greedy"] = checks.flag("greedy", greedy)
    agent = as_network(network, probe.facts) if ending == ".npz" else _as_onnx(network, probe)
    if agent is None:
        raise InputError(f"an .npz file cannot hold this {name_of(network)}: write an .onnx file")
    agent.probabilities(probe.observations, probe.masks)  # This refuses outputs such as NaN.
    if isinstance(agent, Network):
        _check_predicts_alike(network, agent, probe)
    return agent


def as_file(
    agent: object, facts: Mapping[str, object], probe: Callable[[], Probe]
) -> Network | OnnxAgent:
    """Convert a run's agent to whichever format can hold it. Only ONNX needs the `probe`."""
    facts = dict(facts)
    if isinstance(agent, ModuleAgent):
        agent, facts["greedy"] = agent.module, agent.greedy
    _check_is_a_network(agent)
    return as_network(agent, facts) or _as_onnx(agent, probe()._replace(facts=facts))


def as_network(network: object, facts: Mapping[str, object]) -> Network | None:
    """Copy an SB3 model or policy that has one of our architectures and unprocessed inputs.

    The result is `None` for anything else.
    """
    if not is_model(network):
        return None
    pipeline = VecPipeline.of(network)
    return None if pipeline.steps or pipeline.unknown else export(network, **facts)


def predicts_alike(model: object, stored: LogitAgent, probe: Probe) -> bool:
    """Tell whether an SB3 model's best actions are also the best actions of the stored agent."""
    live = SB3Agent(model, None, VecPipeline.of(model))
    live.greedy = True
    return _acts_alike(live.act, stored, probe)


def _check_is_a_network(network: object) -> None:
    if not (is_model(network) or isinstance(network, nn.Module)):
        raise InputError(
            "an agent file holds an SB3 model, a torch module, or weights and biases as arrays, "
            f"and {name_of(network)} is none of them"
        )


def _check_predicts_alike(model: object, stored: LogitAgent, probe: Probe) -> None:
    if not predicts_alike(model, stored, probe):
        raise InputError("the policy's predict() does not take the best action of its logits")


def _act_method(module: object) -> Callable[[Array, Array], Array] | None:
    """Return a module's own `act`. In a match, such a module chooses its moves with that method."""
    return getattr(module, "act", None)


def _is_value_based(network: object) -> bool:
    return is_model(network) and not hasattr(policy_of(network), "get_distribution")


def _probe_for_model(
    model: object, env: EnvDescription, probe: Probe, wrappers_given: bool
) -> Probe:
    """Check that an SB3 model fits the env that the user named, and adapt the probe to the model.

    A model knows the env that it was trained in. That env's wrappers, features and rule variations
    go into the facts, so the user need not repeat them.
    """
    agent, game = sb3_agent(model, env.game), env.game
    trained, facts, wrappers = agent.needs.env, dict(probe.facts), env.provenance["wrappers"]
    (size,) = agent.needs.sizes or probe.observations.shape[1:]
    if trained and not wrappers_given:
        wrappers = trained["wrappers"]
        facts |= {"wrappers": wrappers, "altered": trained["altered"]}
    if game and trained and trained["game"] == game.name and "rule_variations" in trained:
        facts |= {"rules": trained["rules"], "rule_variations": trained["rule_variations"]}
        varied = {name for changes in trained["rule_variations"] for name in changes}
        game = game.with_rules(**{name: trained["rules"][name] for name in varied})
    if game and (agent.needs.features or (trained and not wrappers_given)):
        facts["features"] = agent.needs.features
    training_env = replace(
        env,
        config=EnvConfig.of(game) if game else None,
        observation_size=size,
        provenance={**env.provenance, "wrappers": wrappers},
    )
    try:
        check_fit(agent.needs, name_of(model), training_env)
    except InputError as error:
        advice = "Give the keywords and wrappers of its training"
        raise InputError(*error.args).with_advice(advice) from None
    # The model's wrappers may have changed the observation's size, so cut or repeat the columns.
    observations = np.resize(probe.observations.T, (size, len(probe.masks))).T.copy()
    return Probe(observations, probe.masks, facts)


def _acts_alike(act: Callable[[Array, Array], Array], stored: LogitAgent, probe: Probe) -> bool:
    """Tell whether `act` takes the stored agent's best actions, up to ties within rounding."""
    logits = stored.logits(probe.observations, probe.masks)
    logits = np.where(probe.masks | (not stored.masked), logits, -np.inf)
    try:
        actions = np.asarray(act(probe.observations, probe.masks))
        taken = logits[np.arange(len(logits)), actions]
        return bool(np.allclose(taken, logits.max(1), _TOLERANCE, _TOLERANCE))
    except (TypeError, IndexError, ValueError, AttributeError):
        return False  # The method takes or returns something else than an agent's `act` does.


class _ModuleLogits(nn.Module):
    """Gives a user's module the signature of an agent file: observations and masks to logits."""

    def __init__(self, network: object) -> None:
        super().__init__()
        self.network = network

    def forward(self, observations: Tensor, masks: Tensor) -> Tensor:
        logits: Tensor = call_module(self.network, observations, masks)
        return logits


class _PolicyLogits(nn.Module):
    """Gives an SB3 model the signature of an agent file, with its `VecNormalize` built in."""

    def __init__(self, model: object) -> None:
        super().__init__()
        pipeline = VecPipeline.of(model)
        if is_recurrent(model) or pipeline.stacks:
            raise InputError("an agent file cannot hold a policy with an LSTM or stacked frames")
        if pipeline.unknown:
            raise InputError(
                f"an agent file cannot hold what {pipeline.unknown[0]} does to the model's inputs"
            )
        self.network = policy_of(model)
        self._normalizers = pipeline.steps

    def forward(self, observations: Tensor, masks: Tensor) -> Tensor:
        for each in self._normalizers:
            mean, variance = map(observations.new_tensor, (each.obs_rms.mean, each.obs_rms.var))
            observations = (observations - mean) / (variance + each.epsilon).sqrt()
            observations = observations.clamp(-each.clip_obs, each.clip_obs)
        if hasattr(self.network, "get_distribution"):
            logits = self.network.get_distribution(observations).distribution.logits
        elif isinstance(self.network, QRDQNPolicy):
            logits = self.network.quantile_net(observations).mean(1)
        else:
            logits = self.network.q_net(observations)
        return cast(Tensor, logits)


def _as_onnx(network: object, probe: Probe) -> OnnxAgent:
    """Convert a network to ONNX, and refuse it if the file would play differently."""
    if is_model(network):
        facts = probe.facts | {"masked": takes_masks(network)}
        if _is_value_based(network):
            facts["greedy"] = True
        agent = _traced(_PolicyLogits(network), probe, facts)
        _check_predicts_alike(network, agent, probe)
        return agent
    act = _act_method(network)
    agent = _traced(_ModuleLogits(network), probe, probe.facts | ({"greedy": True} if act else {}))
    if act and not _acts_alike(act, agent, probe):
        raise InputError(
            "the module's act() is not the best action of its forward(), and an agent file would "
            "contain only forward()"
        )
    return agent


def _traced(module: nn.Module, probe: Probe, facts: Mapping[str, object]) -> OnnxAgent:
    """Trace a module on a few rows of the probe, and check the ONNX graph on all rows."""
    import_onnxruntime()  # Otherwise torch's exporter would import it, with its telemetry on.
    onnx = require("onnx", "onnx")
    inputs = probe.observations, probe.masks
    size, actions = (array.shape[1] for array in inputs)
    metadata = AgentMetadata.model_validate(
        {**facts, "observation_size": size, "num_actions": actions}
    )
    device = next((weights.device for weights in module.parameters()), None)
    try:
        live = ModuleAgent(module, True)
        live.probabilities(*inputs)  # This checks the shape and the values of the logits.
        expected = live.logits(*inputs)
        sample = (torch.tensor(array[:_TRACED_ROWS], device=device) for array in inputs)
        graph = onnx.load_from_string(trace_to_onnx(module, *sample))
    except (RuntimeError, AttributeError) as error:
        raise InputError(
            f"cannot export the network, for {size} features and {actions} actions: {error}"
        ) from error
    onnx.helper.set_model_props(graph, {METADATA_KEY: metadata.model_dump_json()})
    with located(_TRACING):
        agent = OnnxAgent(graph.SerializeToString(), "the exported network")
        scale = np.abs(expected[probe.masks]).max(initial=1)
        if not np.allclose(agent.logits(*inputs), expected, _TOLERANCE, _TOLERANCE * scale):
            raise InputError("the exported network gives other logits than the original")
    return agent
