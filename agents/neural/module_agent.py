"""A torch module in memory as an agent.

This file does not import torch: if the user has a module, torch is in `sys.modules` already.
"""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.core.game import Game
from .trained import LogitAgent


def is_module(network: object) -> bool:
    return "torch" in sys.modules and isinstance(network, sys.modules["torch"].nn.Module)


def plays_greedily(game: Game | None, greedy: bool | None) -> bool:
    """Decide whether a bare network plays its best action. The default is that it does.

    A game that needs mixed strategies has no default: logits must be sampled there and action
    values must not, and the outputs do not show which of the two they are.
    """
    if greedy is None and game and game.needs_mixed_play:
        raise InputError(
            f"in {game.name}, a bare network needs greedy=False if it gives logits, which are "
            "sampled, or greedy=True if it gives action values: pass that to load_agent, "
            "save_agent or JaxAgent"
        )
    return greedy is None or greedy


def call_module(module: Any, observations: object, masks: object) -> Any:
    """Call a module, with the masks if it accepts them, and return its logits.

    If the module returns a tuple, the logits are the first entry.
    """
    if schema := getattr(module.forward, "schema", None):  # TorchScript has no signature.
        takes_masks = len(schema.arguments) > 2
    else:
        takes_masks = any(
            "mask" in each.name or (each.default is each.empty and each.kind < each.VAR_POSITIONAL)
            for each in list(inspect.signature(module.forward).parameters.values())[1:2]
        )
    output = module(observations, masks) if takes_masks else module(observations)
    return output[0] if isinstance(output, tuple | list) else output


@contextlib.contextmanager
def in_eval_mode(module: Any) -> Iterator[None]:
    """Turn off dropout and gradients for a while. A frozen TorchScript module has no mode."""
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
    module.eval()
    try:
        with sys.modules["torch"].no_grad():
            yield
    finally:
        for part, training in modes:
            part.training = training


class ModuleAgent(LogitAgent):
    """Plays with the module's current weights, also while the module is being trained."""

    def __init__(self, module: Any, greedy: bool) -> None:
        self.module, self.greedy = module, greedy

    def _logits(self, observations: Array, masks: Array) -> Array:
        torch = sys.modules["torch"]
        device = next((weights.device for weights in self.module.parameters()), None)
        inputs = (torch.tensor(array, device=device) for array in (observations, masks))
        with in_eval_mode(self.module):
            logits = call_module(self.module, *inputs)
        if not isinstance(logits, torch.Tensor):
            raise invalid_value("what the module returns", logits, "a tensor of logits")
        return np.asarray(logits.float().cpu())
