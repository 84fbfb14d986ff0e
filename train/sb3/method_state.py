"""Keeping the state of a method, which is a subclass of `IPPO`, in the model's files.

SB3 restores a model in two ways. `load` unpickles all of its attributes. `set_parameters` reads
only weights, into a model that exists, and that is how a run resumes. The state of a method has to
survive both, so it is stored as one more set of weights. A model without such state stores nothing
extra, and `MaskablePPO` can load its files.
"""

import contextlib
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.save_util import load_from_zip_file
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from dicegym.common.errors import InputError, invalid_value
from dicegym.common.notices import warn
from .policy_copy import PolicyCopy, frozen_copy

_KEY = "method_state"
_FORMAT = 1
_HasStateDict = nn.Module | Optimizer | LRScheduler
_Number = int | float | np.integer | np.floating | np.bool_


class _Stored(TypedDict):
    """The stored state. It has only types that `torch.load` reads without running any code."""

    format: int
    copies: dict[str, dict[str, Tensor]]
    """The state dict of each policy copy, by the copy's name."""
    aliases: dict[str, str]
    """For each attribute that holds a policy copy, the copy's name."""
    state_dicts: dict[str, dict[str, Any]]
    """For each attribute that is a module, an optimizer or a scheduler."""
    values: dict[str, Tensor | float]
    """The attributes that are tensors, and the numbers that an update has changed."""


class PPOWithMethodState(MaskablePPO):
    """The base of `IPPO`. It holds a method's policy copies, and saves and restores its state."""

    def _setup_model(self) -> None:
        vars(self).update(vars(self).pop("_pickled_together", {}))  # See `save`.
        super()._setup_model()
        self._copies: dict[str, PolicyCopy] = {}
        self._changed_numbers: set[str] = set()

    def _copy(self, name: str) -> PolicyCopy:
        """Return the policy copy of this name, and make it first if there is none."""
        if not isinstance(name, str):
            raise invalid_value("the name of a policy copy", name, "a string")
        if name not in self._copies:
            self._copies[name] = frozen_copy(self.policy)
        self._copies[name].env = self.env
        return self._copies[name]

    @contextlib.contextmanager
    def _running_hooks(self) -> Iterator[None]:
        """Note which numbers the block assigns to attributes, and keep the copies frozen.

        Only those numbers are state. All others are hyperparameters, which `set_parameters` must
        leave as the new model has them.
        """
        before = vars(self).copy()
        yield
        for name, value in vars(self).items():
            if value is not before.get(name) and isinstance(value, _Number):
                self._changed_numbers.add(name)
        for copy in self._copies.values():
            for weights in copy.parameters():
                # A moving average that is taken outside `torch.no_grad()` joins the autograd graph.
                if weights.grad_fn is not None:
                    weights.detach_()

    def _torch_attributes(self) -> dict[str, Tensor | _HasStateDict]:
        """Find the attributes that are torch objects, except those that SB3 saves or leaves out."""
        saved_by_sb3 = [path.partition(".")[0] for path in self._get_torch_save_params()[0]]
        skipped = {*saved_by_sb3, *self._excluded_save_params()}
        return {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, Tensor | _HasStateDict) and name not in skipped
        }

    def _excluded_save_params(self) -> list[str]:
        own = ["_copies", "_changed_numbers", *self._aliases()]
        return [*super()._excluded_save_params(), *own]

    def _aliases(self) -> dict[str, str]:
        """For each attribute that holds a policy copy, give the copy's name."""
        names = {id(copy): name for name, copy in self._copies.items()}
        return {key: names[id(value)] for key, value in vars(self).items() if id(value) in names}

    def save(
        self,
        path: str | Path | io.BufferedIOBase,
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Save the model as SB3 does, with its policy copies and the rest of the method's state."""
        # SB3 pickles each attribute alone. An optimizer would then come back with duplicates of
        # its parameters, and no longer train the real ones. So torch objects go into one pickle.
        exclude = {*(exclude or ())}
        together = {k: v for k, v in self._torch_attributes().items() if k not in exclude}
        self._pickled_together = together
        try:
            super().save(path, [*exclude, *(together or ["_pickled_together"])], include)
        finally:
            del self._pickled_together

    def get_parameters(self) -> dict[str, dict[str, Any]]:
        """Return SB3's state dicts, and the state of the method if it has any."""
        stored = _Stored(
            format=_FORMAT,
            copies={name: copy.state_dict() for name, copy in self._copies.items()},
            aliases=self._aliases(),
            state_dicts={},
            values={},
        )
        for name in sorted(self._changed_numbers):
            if isinstance(number := vars(self).get(name), _Number):
                stored["values"][name] = np.asarray(number).item()
        for name, value in self._torch_attributes().items():
            if isinstance(value, Tensor):
                stored["values"][name] = value.detach()
            else:
                stored["state_dicts"][name] = value.state_dict()
        has_state = stored["copies"] or stored["state_dicts"] or stored["values"]
        return super().get_parameters() | ({_KEY: dict(stored)} if has_state else {})

    def set_parameters(
        self,
        load_path_or_dict: str | Path | io.BufferedIOBase | dict[str, Any],
        exact_match: bool = True,
        device: torch.device | str = "auto",
    ) -> None:
        """Load weights as SB3 does, with the policy copies and the rest of the method's state.

        With `exact_match`, a policy copy that the file lacks starts again from the loaded policy.
        """
        parameters: dict[str, Any] = dict(
            load_path_or_dict
            if isinstance(load_path_or_dict, dict)
            else load_from_zip_file(load_path_or_dict, load_data=False, device=device)[1]
        )
        stored: _Stored | None = parameters.pop(_KEY, None)
        if stored and stored["format"] != _FORMAT:
            raise InputError("this model was saved by a newer version of dicegym")
        super().set_parameters(parameters, exact_match, device)
        if exact_match:
            for copy in self._copies.values():
                copy.load_state_dict(self.policy.state_dict())
        if stored:
            self._restore(stored, exact_match)

    def _restore(self, stored: _Stored, exact_match: bool) -> None:
        for name, weights in stored["copies"].items():
            self._copy(name).load_state_dict(weights, strict=exact_match)
        for attribute, name in stored["aliases"].items():
            setattr(self, attribute, self._copy(name))
        for name, state_dict in stored["state_dicts"].items():
            if isinstance(owner := vars(self).get(name), _HasStateDict):
                owner.load_state_dict(state_dict)
            else:
                warn(
                    f"the stored {name} was not restored, since this {type(self).__name__} has no "
                    f"{name} yet: make modules and optimizers in after_setup"
                )
        for name, value in stored["values"].items():
            current = vars(self).get(name)
            if not isinstance(value, Tensor):
                setattr(self, name, value)
                self._changed_numbers.add(name)
            elif isinstance(current, Tensor) and current.requires_grad and current.is_leaf:
                with torch.no_grad():  # In place, since an optimizer may hold this tensor.
                    current.copy_(value)
            else:
                setattr(self, name, value.to(self.device, copy=True))
