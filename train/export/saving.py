"""`save_agent`, which writes a network as an agent file."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from dicegym.agents.fit import check_fit
from dicegym.agents.neural.jax_agent import JaxAgent
from dicegym.agents.neural.metadata import agent_facts
from dicegym.agents.neural.module_agent import plays_greedily
from dicegym.agents.neural.network import Network
from dicegym.agents.sources import AGENT_FILES
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import FitError, InputError
from dicegym.common.files import MAX_RESULT_BYTES
from dicegym.common.imports import TRAIN_MODULES, require
from dicegym.common.schema import keyed
from dicegym.common.text import read_text
from dicegym.envs.adapters.description import EnvDescription, Wrapper
from dicegym.envs.core.provenance import WrapperEffect
from dicegym.envs.kwargs import AnyKwargs

_ENDINGS = (".onnx", ".npz")
_FOLDERS_OF_AGENTS = ("history", "agents")
"""A run keeps agent files at any depth below these two of its folders."""


def save_agent(
    network: object,
    path: str | os.PathLike[str],
    game: str,
    *,
    greedy: bool | None = None,
    wrappers: Sequence[Wrapper] = (),
    activation: str | None = None,
    **kwargs: Unpack[AnyKwargs],
) -> None:
    """Write a network as an agent file, which plays without torch and without pickle.

    Before the file is written, its logits are compared with the network's on 663 observations from
    whole games. They must agree to within 0.0001 of their scale. A module's Python code must not
    branch on its input, as in `if (x > 0).any():`, because tracing cannot follow that. If the
    module has a method `act`, that method must choose the highest logit.

    Args:
        network: One of four things, of which only the first two need torch: (1) an SB3 model or its
            policy; (2) a torch module, scripted or not, that maps observations and optionally masks
            to logits, or to a tuple that starts with the logits; (3) a list with (weights, biases)
            for each layer of a plain network, where weights are shaped (inputs, outputs) as in JAX;
            or (4) an agent that was loaded from an `.npz` file.
        path: Ends in `.onnx`, which needs the `onnx` extra, or in `.npz` for our architectures
            and for arrays. An existing file is replaced, unless it is an agent of a finished run.
        game: `"qwixx"`, `"snowman"`, or the import path of a function that makes a PettingZoo env.
        greedy: Whether the agent plays its best action or samples one. The default is the best
            action. In Snowman, an SB3 policy samples by default, and a torch module or arrays
            need this argument.
        wrappers: The wrappers that the network was trained behind, as functions of the env or as
            import paths. The file stores their class names and a digest of their attributes. A
            model that was trained on `to_sb3` knows its wrappers, and needs no list.
        activation: For arrays, the activation between the layers: `"relu"` or `"tanh"`.
        **kwargs: The env's keywords in training: `num_players`, the rules, `features`.

    Raises:
        InputError: The network does not fit the game or the format, or the file would play
            differently from the network. Nothing is written then.
    """
    file = Path(path).expanduser()
    ending = checks.choice("the file's ending", file.suffix, _ENDINGS)
    _refuse_to_replace_a_runs_agent(file)
    if isinstance(network, JaxAgent):
        raise InputError("a file cannot hold a JAX function: give its weights and biases as arrays")
    env = EnvDescription.of_function(game, kwargs, wrappers)
    if activation is not None and not isinstance(network, list | tuple):
        raise InputError("activation is for weights and biases as arrays: a network has its own")
    if not isinstance(network, list | tuple | Network):
        require("train", *TRAIN_MODULES)
        from .agent_files import as_checked_file

        return as_checked_file(network, ending, env, greedy, bool(wrappers)).save(file)
    if ending != ".npz":
        raise InputError("this is one of our own networks: write an .npz file")
    if not isinstance(network, Network):
        network = _network_of(network, env, activation, plays_greedily(env.game, greedy))
    try:
        check_fit(network.needs, "the network", env)
    except FitError as error:
        raise error.with_advice("Give save_agent the rules that it was trained with") from None
    plays_best = network.greedy if greedy is None else checks.flag("greedy", greedy)
    metadata = network.metadata.model_copy(update={"greedy": plays_best})
    return Network(metadata, network.weights).save(file)


def _refuse_to_replace_a_runs_agent(file: Path) -> None:
    """Protect a finished run's agent files, since the run's results are about those agents."""
    # A run finds an agent under either ending, so a file with the other ending replaces it too.
    if not any(file.with_suffix(ending).exists() for ending in _ENDINGS):
        return
    # A symlink can lead into or out of a run folder, so check the path both as given and resolved.
    for path in (Path(os.path.normpath(file.absolute())), file.resolve()):
        runs = [each.parent for each in path.parents if each.name.lower() in _FOLDERS_OF_AGENTS]
        if path.name.lower() in AGENT_FILES:
            runs.append(path.parent)
        if any(map(_is_a_finished_run, runs)):
            raise InputError(f"{file} is the agent of a finished run: choose another path")


def _is_a_finished_run(folder: Path) -> bool:
    if not (record_file := folder / "run.json").is_file():
        return False
    try:
        record = keyed(json.loads(read_text(record_file, MAX_RESULT_BYTES)))
    except (ValueError, RecursionError):
        raise InputError(
            f"{record_file} cannot be read, so its run may have finished: choose another path"
        ) from None
    # Other programs write files of this name too, with contents of their own.
    return isinstance(record, dict) and str(record.get("status")).strip().lower() == "finished"


def _network_of(
    layers: Sequence[object], env: EnvDescription, activation: str | None, greedy: bool
) -> Network:
    """Make a network of the architecture `mlp` from each layer's weights and biases."""
    if env.provenance["wrappers"]:
        raise InputError("arrays can be saved only for an env without wrappers")
    weights: dict[str, Array] = {}
    size, widths = env.observation_size, []
    for depth, layer in enumerate(layers):
        called = f"layer {depth}"
        pair = checks.items(f"{called}, its weights and biases,", layer, 2)
        matrix, bias = (checks.numbers(called, array).astype(np.float32) for array in pair)
        if bias.ndim != 1 or matrix.shape != (size, len(bias)):
            hint = "" if depth else ": do num_players and features fit?"
            raise InputError(
                f"{called} needs weights of shape ({size}, n) and biases of shape (n,), not "
                f"{matrix.shape} and {bias.shape}{hint}"
            )
        if not (np.isfinite(matrix).all() and np.isfinite(bias).all()):
            raise InputError(f"{called} has NaN or infinity")
        name = "out" if depth == len(layers) - 1 else f"hidden{depth}"
        weights |= {f"{name}.weight": matrix.T.copy(), f"{name}.bias": bias}
        size = len(bias)
        widths.append(size)
    if widths[-1:] != [env.num_actions]:
        raise InputError(f"the last layer must give the logits of {env.num_actions} actions")
    # The weights do not show the activation, and with a wrong guess the agent would play badly
    # without any error. So a network with hidden layers has no default.
    hidden = widths[:-1]
    activation = checks.choice("activation", activation, ("relu", "tanh")) if hidden else "relu"
    metadata = {
        **agent_facts(env, env.provenance | {"altered": WrapperEffect.UNCHANGED.value}),
        "widths": hidden,
        "activation": activation,
        "observation_size": env.observation_size,
        "num_actions": env.num_actions,
        "greedy": greedy,
    }
    return Network.of(metadata, weights)
