"""Writing agent files: our own architectures as `.npz`, and any other network as ONNX."""

import io
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dicegym.agents.fit import check_fit
from dicegym.agents.neural.metadata import AgentMetadata, agent_facts
from dicegym.agents.neural.module_agent import (
    ModuleAgent,
    call_module,
    in_eval_mode,
    is_module,
    plays_greedily,
)
from dicegym.agents.neural.network import Network
from dicegym.agents.neural.onnx_agent import METADATA_KEY, OnnxAgent, import_onnxruntime
from dicegym.agents.neural.sb3_agent import SB3Agent, is_model, is_recurrent, sb3_agent, takes_masks
from dicegym.agents.neural.trained import LogitAgent
from dicegym.agents.neural.vec_pipeline import VecPipeline
from dicegym.agents.sources import name_of
from dicegym.common import checks
from dicegym.common.errors import InputError, located
from dicegym.common.imports import require
from dicegym.common.jit import Array
from dicegym.common.notices import collecting
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import EnvConfig
from dicegym.train.sb3.export import export, policy_of
from dicegym.train.sb3.vec_env import to_sb3
from .traceable import PlainOperations, check_traceable

_PROBE_GAMES, _PROBE_STEPS = 13, 50  # Most of these games are played to their end.
_TOLERANCE = 1e-4
_TRACING = "tracing cannot follow randomness, branches on the input, or len(x) for x.shape[0]"


class Probe(NamedTuple):
    """Observations and masks from random play, to try a network on."""

    observations: Array
    masks: Array
    facts: dict[str, Any]
    """The `agent_facts` of the env, which for a wrapped one only play can show."""

    @classmethod
    def of(cls, env: EnvDescription) -> "Probe":
        assert env.make_env
        with collecting(), warnings.catch_warnings(action="ignore"):
            venv = to_sb3(env.make_env, _PROBE_GAMES, seed=0)
            seen, masks = [venv.reset()], [venv.action_masks()]
            rng = np.random.default_rng(0)
            for _ in range(_PROBE_STEPS):
                at_random = (rng.random(masks[-1].shape) + masks[-1]).argmax(1)
                seen.append(np.asarray(venv.step(at_random)[0]))
                masks.append(venv.action_masks())
        venv.close()
        facts = agent_facts(env, venv.description.provenance)
        return cls(np.concatenate(seen), np.concatenate(masks), facts)


def as_checked_file(
    network: Any, ending: str, env: EnvDescription, greedy: bool | None, wrappers_given: bool
) -> Network | OnnxAgent:
    """Convert an SB3 model or a torch module, and try the result on observations from play."""
    if isinstance(network, ModuleAgent):  # From `load_agent`, which was told how it plays.
        network, greedy = network.module, network.greedy if greedy is None else greedy
    _check_is_a_network(network)
    probe = Probe.of(env)
    if is_model(network):
        probe = _as_trained(network, env, probe, wrappers_given)
    elif hasattr(network, "act"):
        if greedy is False:
            raise InputError("greedy=False: a module with act() is saved as playing its best logit")
    else:
        greedy = plays_greedily(env.game, greedy)
    if greedy is not None:
        if _is_value_based(network) and not greedy:
            raise InputError("greedy=False: action values are no distribution to sample from")
        probe.facts["greedy"] = checks.flag("greedy", greedy)
    agent = as_network(network, probe.facts) if ending == ".npz" else as_onnx(network, probe)
    if agent is None:
        raise InputError(f"an .npz file cannot hold this {name_of(network)}: write an .onnx file")
    agent.probabilities(probe.observations, probe.masks)
    return agent


def _check_is_a_network(network: Any) -> None:
    if not (is_model(network) or is_module(network)):
        raise InputError(
            "an agent file holds an SB3 model, a torch module, or weights and biases as arrays, "
            f"and {name_of(network)} is none of them"
        )


def as_file(agent: Any, facts: dict[str, Any], probe: Callable[[], Probe]) -> Network | OnnxAgent:
    """Convert a run's agent to whichever format can hold it. Only ONNX needs the `probe`."""
    if isinstance(agent, ModuleAgent):
        agent, facts = agent.module, facts | {"greedy": agent.greedy}
    _check_is_a_network(agent)
    return as_network(agent, facts) or as_onnx(agent, probe()._replace(facts=facts))


def _as_trained(model: Any, env: EnvDescription, probe: Probe, wrappers_given: bool) -> Probe:
    """Hold a model to the env that is named. Its own may add wrappers, features and variations."""
    agent, game = sb3_agent(model, env.game), env.game
    made, facts = agent.made_for, dict(probe.facts)
    (size,) = agent.sizes or probe.observations.shape[1:]
    if made and not wrappers_given:
        facts |= {"wrappers": made["wrappers"], "altered": made["altered"]}
    if game and made and made["game"] == game.name and "rule_variations" in made:
        facts |= {"rules": made["rules"], "rule_variations": made["rule_variations"]}
        varied = {name for changes in made["rule_variations"] for name in changes}
        game = game.with_rules(**{name: made["rules"][name] for name in varied})
    if game and (agent.features or (made and not wrappers_given)):
        facts["features"] = agent.features
    trained_in = replace(
        env,
        config=EnvConfig.of(game) if game else None,
        observation_size=size,
        provenance={**env.provenance, "wrappers": facts["wrappers"]},
    )
    try:
        check_fit(agent, name_of(model), trained_in, transfer=False)
    except InputError as error:
        advice = "Give the keywords and wrappers of its training"
        raise InputError(*error.args).with_advice(advice) from None
    return Probe(
        np.resize(probe.observations.T, (size, len(probe.masks))).T.copy(), probe.masks, facts
    )


def _acts_alike(agent: Any, stored: LogitAgent, probe: Probe) -> bool:
    """Whether the agent takes the file's best actions, or ones that rounding cannot tell apart."""
    logits = stored.logits(probe.observations, probe.masks)
    logits = np.where(probe.masks | (not stored.masked), logits, -np.inf)
    try:
        actions = np.asarray(agent.act(probe.observations, probe.masks))
        taken = logits[np.arange(len(logits)), actions]
        return bool(np.allclose(taken, logits.max(1), _TOLERANCE, _TOLERANCE))
    except (TypeError, IndexError, ValueError, AttributeError):  # An `act` of another kind.
        return False


def predicts_alike(model: Any, stored: LogitAgent, probe: Probe) -> bool:
    """Tell whether an SB3 model's best actions are those of the file."""
    live = SB3Agent(model, None, VecPipeline.of(model))
    live.greedy = True
    return _acts_alike(live, stored, probe)


def as_network(network: Any, facts: Mapping[str, Any]) -> Network | None:
    """`None` unless it is an SB3 model with one of our architectures, on plain observations."""
    if not is_model(network):
        return None
    pipeline = VecPipeline.of(network)
    return None if pipeline.steps or pipeline.unknown else export(network, **facts)


def _is_value_based(model: Any) -> bool:
    return is_model(model) and not hasattr(policy_of(model), "get_distribution")


class _Logits(nn.Module):
    """One signature for every network, with a model's `VecNormalize` built in."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self._of_sb3 = is_model(network)
        self.network = policy_of(network) if self._of_sb3 else network
        self._normalizers = VecPipeline.of(network).steps if self._of_sb3 else []

    def forward(self, observations: Tensor, masks: Tensor) -> Any:
        if not self._of_sb3:
            return call_module(self.network, observations, masks)
        for each in self._normalizers:
            mean, variance = map(observations.new_tensor, (each.obs_rms.mean, each.obs_rms.var))
            observations = (observations - mean) / (variance + each.epsilon).sqrt()
            observations = observations.clamp(-each.clip_obs, each.clip_obs)
        policy: Any = self.network
        if hasattr(policy, "get_distribution"):
            return policy.get_distribution(observations).distribution.logits
        if hasattr(policy, "quantile_net"):
            return policy.quantile_net(observations).mean(1)
        return policy.q_net(observations)


def as_onnx(network: Any, probe: Probe) -> OnnxAgent:
    """The network, traced on a few rows of the probe and held to the original on all of them."""
    of_sb3 = is_model(network)
    acts = not of_sb3 and hasattr(network, "act")  # It plays by that, and the file has `forward`.
    if of_sb3 and (is_recurrent(network) or VecPipeline.of(network).stacks):
        raise InputError("an agent file cannot hold a policy with an LSTM or stacked frames")
    if of_sb3 and (unknown := VecPipeline.of(network).unknown):
        raise InputError(f"an agent file cannot hold what {unknown[0]} does to the model's inputs")
    import_onnxruntime()  # Before torch's exporter can, with its telemetry on.
    onnx = require("onnx", "onnx")
    facts = probe.facts | {"masked": not of_sb3 or takes_masks(network)}
    facts |= {"observation_size": probe.observations.shape[1], "num_actions": probe.masks.shape[1]}
    metadata = AgentMetadata.model_validate(
        facts | ({"greedy": True} if acts or _is_value_based(network) else {})
    )
    module, inputs = _Logits(network), (probe.observations, probe.masks)
    device = next((weights.device for weights in module.parameters()), None)
    names = ["observations", "masks", "logits"]
    try:
        (live := ModuleAgent(module, True)).probabilities(*inputs)  # Checks shape and values.
        expected = live.logits(*inputs)
        sample = tuple(torch.tensor(part[:3], device=device) for part in inputs)
        with in_eval_mode(module):
            check_traceable(module, sample)
        # The tracer's warnings are about shapes too, so they cannot tell what that check does.
        with in_eval_mode(module), PlainOperations(), warnings.catch_warnings(action="ignore"):
            # The exporter cannot trace into a TorchScript module, but `torch.jit.trace` can.
            has_script = any(isinstance(part, torch.jit.ScriptModule) for part in module.modules())
            torch.onnx.export(
                torch.jit.trace(module, sample, check_trace=False) if has_script else module,
                sample,
                graph := io.BytesIO(),  # type: ignore[arg-type]
                input_names=names[:2],
                output_names=names[2:],
                dynamic_axes={name: {0: "batch"} for name in names},
                dynamo=False,  # Tracing needs no further package, and takes a fraction of the time.
            )
    except (RuntimeError, AttributeError) as error:
        shapes = f"{metadata.observation_size} features and {metadata.num_actions} actions"
        raise InputError(f"cannot export the network, for {shapes}: {error}") from error
    proto = onnx.load_from_string(graph.getvalue())
    onnx.helper.set_model_props(proto, {METADATA_KEY: metadata.model_dump_json()})
    with located(_TRACING):
        agent = OnnxAgent(proto.SerializeToString(), "the exported network")
        scale = np.abs(expected[probe.masks]).max(initial=1)
        if not np.allclose(agent.logits(*inputs), expected, _TOLERANCE, _TOLERANCE * scale):
            raise InputError("the exported network gives other logits than the original")
    if of_sb3 and not predicts_alike(network, agent, probe):
        raise InputError("the policy's predict() does not take the best action of its logits")
    if acts and not _acts_alike(network, agent, probe):
        raise InputError(
            "the module's act() is not the best action of its forward(), by which a file plays"
        )
    return agent
