"""Writing agent files: our own architectures as `.npz`, and any other network as ONNX."""

import io
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from dicegym.agents.fit import check_fit
from dicegym.agents.loading import AGENT_FILES, Wrapper, name_of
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
from dicegym.agents.neural.trained import AgentMetadata, LogitAgent
from dicegym.agents.neural.vec_pipeline import VecPipeline
from dicegym.common import checks
from dicegym.common.errors import InputError, located
from dicegym.common.imports import IMPORT_PATH, import_object, require
from dicegym.common.jit import Array
from dicegym.common.notices import collecting
from dicegym.envs.adapters.pettingzoo_inspect import engine_of
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.provenance import provenance_of
from dicegym.envs.core.registry import find_spec
from dicegym.envs.kwargs import AnyKwargs
from dicegym.train.sb3.export import export
from dicegym.train.sb3.vec_env import to_sb3
from .traceable import PlainOperations, check_traceable

_PROBE_GAMES, _PROBE_STEPS = 13, 50  # Most of these games are played to their end.
_TOLERANCE = 1e-4
_TRACING = "tracing cannot follow randomness, branches on the input, or len(x) for x.shape[0]"


class Probe(NamedTuple):
    """What a file says of an env, and real inputs from it to try a network on."""

    facts: dict[str, Any]
    observations: Array
    masks: Array

    @classmethod
    def of(cls, make_env: Callable[[], Any]) -> "Probe":
        with collecting(), warnings.catch_warnings(action="ignore"):
            venv = to_sb3(make_env, _PROBE_GAMES, seed=0)
            seen, masks = [venv.reset()], [venv.action_masks()]
            rng = np.random.default_rng(0)
            for _ in range(_PROBE_STEPS):
                at_random = (rng.random(masks[-1].shape) + masks[-1]).argmax(1)
                seen.append(np.asarray(venv.step(at_random)[0]))
                masks.append(venv.action_masks())
        venv.close()
        engine = engine_of(make_env())
        facts = agent_facts(venv.observation_space, engine.config if engine else None)
        return cls(facts, np.concatenate(seen), np.concatenate(masks))


def agent_facts(space: Any, config: EnvConfig | None) -> dict[str, Any]:
    """What an agent file says of the env that has this observation space."""
    made: dict[str, Any] = dict(provenance_of(space) or {})
    if config is None:
        return made | {"greedy": True}
    features = config.features if made["altered"] is False else None
    layout = config.game.layout(features) if features else {}
    return made | {
        "features": features,
        "observation_layout": {name: (at.start, at.stop) for name, at in layout.items()},
        "greedy": not config.game.needs_mixed_play,
    }


def save_agent(
    network: Any,
    path: str | os.PathLike[str],
    game: str,
    *,
    greedy: bool | None = None,
    wrappers: Sequence[Wrapper] = (),
    **kwargs: Unpack[AnyKwargs],
) -> None:
    """Write a network as an agent file, which plays without torch and without pickle.

    Args:
        network: An SB3 model, or a torch module from observations, and perhaps masks, to logits.
            The module may return a tuple that starts with them.
        path: Ends in `.onnx`, which needs the `onnx` extra, or in `.npz` for our architectures.
        game: `"qwixx"`, `"snowman"`, or the import path of a function that makes a PettingZoo env.
        greedy: Whether it plays its best action or samples. The default is best, but in Snowman
            an SB3 policy samples, and a torch module needs this argument.
        wrappers: Those that it was trained behind, as functions of the env or import paths.
            Their names are stored. A model that was trained on `to_sb3` knows them itself.
        **kwargs: The env's keywords in training: `num_players`, the rules, `features`.

    Raises:
        InputError: The network does not fit the game or the format, or the file would play
            otherwise than it does. Nothing is written then.
    """
    file = Path(path).expanduser()
    ending = checks.choice("the file's ending", file.suffix, (".onnx", ".npz"))
    summary = file.with_name("run.json")
    belongs_to_a_run = file.name in AGENT_FILES and file.exists() and summary.is_file()
    if belongs_to_a_run and json.loads(summary.read_bytes()).get("status") == "finished":
        raise InputError(f"{file} is the agent of a finished run: choose another path")
    if isinstance(network, ModuleAgent):  # From `load_agent`, which was told how it plays.
        network, greedy = network.module, network.greedy if greedy is None else greedy
    _check_is_a_network(network)
    source = game if IMPORT_PATH.fullmatch(game) else f"{find_spec(game).module}:parallel_env"

    def make_env() -> Any:
        env = import_object(source)(**kwargs)
        for wrap in wrappers:
            env = (import_object(wrap) if isinstance(wrap, str) else wrap)(env)
        return env

    probe = Probe.of(make_env)
    if probe.facts["env_version"] is None:
        probe.facts["rules"] = json.loads(json.dumps(kwargs, default=repr))
    engine = engine_of(make_env())
    if is_model(network):
        probe = _as_trained(network, probe, engine, bool(wrappers))
    elif hasattr(network, "act"):
        if greedy is False:
            raise InputError("greedy=False: a module with act() is saved as playing its best logit")
    else:
        greedy = plays_greedily(engine.game if engine else None, greedy)
    if greedy is not None:
        if _is_value_based(network) and not greedy:
            raise InputError("greedy=False: action values are no distribution to sample from")
        probe.facts["greedy"] = checks.flag("greedy", greedy)
    agent = as_network(network, probe.facts) if ending == ".npz" else as_onnx(network, probe)
    if agent is None:
        raise InputError(f"an .npz file cannot hold this {name_of(network)}: write an .onnx file")
    agent.probabilities(probe.observations, probe.masks)
    agent.save(file)


def _check_is_a_network(network: Any) -> None:
    if not (is_model(network) or is_module(network)):
        raise InputError(
            f"an agent file holds an SB3 model or a torch module, and {name_of(network)} is neither"
        )


def as_file(agent: Any, facts: dict[str, Any], probe: Callable[[], Probe]) -> Network | OnnxAgent:
    """A run's agent in whichever format can hold it. Only ONNX needs the `probe`."""
    if isinstance(agent, ModuleAgent):
        agent, facts = agent.module, facts | {"greedy": agent.greedy}
    _check_is_a_network(agent)
    return as_network(agent, facts) or as_onnx(agent, probe()._replace(facts=facts))


def _as_trained(model: Any, probe: Probe, engine: Any, wrappers_given: bool) -> Probe:
    """A model's own env must be the one that is named, but may add wrappers and features."""
    agent, env = sb3_agent(model, engine.game if engine else None), dict(probe.facts)
    made = agent.made_for
    if made and not wrappers_given:
        env |= {"wrappers": made["wrappers"], "altered": made["altered"]}
    game = engine.game if engine else None
    try:
        if game and made and made["game"] == game.name and "rule_variations" in made:
            env |= {"rules": made["rules"], "rule_variations": made["rule_variations"]}
            varied = {name for changes in made["rule_variations"] for name in changes}
            game = game.with_rules(**{name: made["rules"][name] for name in varied})
        check_fit(agent, name_of(model), game, env, False)  # type: ignore[arg-type]
    except InputError as error:  # Its advice is for those who play the agent.
        cause = str(error).partition(". ")[0]
        raise InputError(f"{cause}. Give the keywords and wrappers of its training") from None
    if engine and (agent.features or (made and not wrappers_given)):
        env["features"] = agent.features
    (size,) = agent.sizes or probe.observations.shape[1:]
    return Probe(
        env, np.resize(probe.observations.T, (size, len(probe.masks))).T.copy(), probe.masks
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
    """The same for an SB3 model's best actions."""
    live = SB3Agent(model, None, VecPipeline.of(model))
    live.greedy = True
    return _acts_alike(live, stored, probe)


def as_network(network: Any, facts: Mapping[str, Any]) -> Network | None:
    """`None` unless it is an SB3 model with one of our architectures, on plain observations."""
    if not (is_model(network) and hasattr(network, "policy")):
        return None
    pipeline = VecPipeline.of(network)
    return None if pipeline.steps or pipeline.unknown else export(network, **facts)


def _is_value_based(model: Any) -> bool:
    return is_model(model) and not hasattr(getattr(model, "policy", model), "get_distribution")


class _Logits(nn.Module):
    """One signature for every network, with a model's `VecNormalize` built in."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self._of_sb3 = is_model(network)
        self.network = getattr(network, "policy", network) if self._of_sb3 else network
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
            torch.onnx.export(
                module,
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
