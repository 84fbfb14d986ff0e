"""Keeping the state of a method, which is a subclass of `IPPO`, in the model's files.

SB3 restores a model in two ways. `load` unpickles all of its attributes. `set_parameters` loads
only the weights into an existing model, and that is how a run resumes. The state of a method has to
survive both, so it is stored as one more set of weights. A model without such state stores nothing
extra, and `MaskablePPO` can load its files.
"""

import contextlib
import io
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.save_util import load_from_zip_file
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from dicegym.common.errors import InputError, invalid_value
from dicegym.common.notices import warn
from .plain_data import Encoded, NotPlainError, decode, digest, encode, is_trained
from .policy_copy import PolicyCopy, frozen_copy

_KEY = "method_state"
_FORMAT = 1
_HasStateDict = nn.Module | Optimizer | LRScheduler
_COLLECTIONS = list, tuple, set, deque, dict
_ALWAYS_STATE = Tensor, np.ndarray, RunningMeanStd
_KNOWN_PACKAGES = {
    *sys.stdlib_module_names,
    "dicegym",
    "gymnasium",
    "numpy",
    "torch",
    "sb3_contrib",
    "stable_baselines3",
}
_SB3_ATTRIBUTES = {
    "_last_obs",
    "_last_original_obs",
    "_last_episode_starts",
    "ep_info_buffer",
    "ep_success_buffer",
}
"""SB3's own attributes that change during training, and are no part of a method's state."""


class _Stored(TypedDict):
    """The stored state. It has only types that `torch.load` reads without running any code."""

    format: int
    copies: dict[str, dict[str, Tensor]]
    """The state dict of each policy copy, by the copy's name."""
    state_dicts: dict[str, dict[str, Any]]
    """The state dict of each attribute that is a module, an optimizer or a scheduler."""
    parameters: dict[str, Tensor]
    """The attributes that are trained tensors."""
    data: dict[str, Encoded]
    """The arrays and other tensors, and any plain data that has changed during training."""


class PPOWithMethodState(MaskablePPO):
    """The base of `IPPO`. It holds a method's policy copies, and saves and restores its state."""

    def _setup_model(self) -> None:
        vars(self).update(vars(self).pop("_pickled_together", {}))  # See `save`.
        super()._setup_model()
        self._copies: dict[str, PolicyCopy] = {}
        self._assigned: set[str] = set()
        """The attributes that a hook has assigned, or that were restored from a file."""
        self._first_digests: dict[str, bytes] | None = None
        """What `_digests` gave before the first update, to find changes that are made in place."""

    def _copy(self, name: str) -> PolicyCopy:
        """Return the policy copy of this name, and make it first if there is none."""
        if not isinstance(name, str):
            raise invalid_value("the name of a policy copy", name, "a string")
        if "policy" not in vars(self):
            raise InputError(
                "policy_copy was called before the policy exists, as it is in __init__ during "
                "load: call it in after_setup or in another hook"
            )
        if name not in self._copies:
            self._copies[name] = frozen_copy(self.policy)
        self._copies[name].env = self.env
        return self._copies[name]

    @contextlib.contextmanager
    def _running_hooks(self) -> Iterator[None]:
        """Note which attributes the block changes, and keep the copies frozen.

        A number or a collection is state only if it changes during training. Otherwise it is a
        hyperparameter, which `set_parameters` must leave as the new model has it.
        """
        if self._first_digests is None:
            self._first_digests = self._digests()
        before = vars(self).copy()
        try:
            yield
        finally:
            self._assigned |= {k for k, value in vars(self).items() if value is not before.get(k)}
        for copy in self._copies.values():
            for weights in copy.parameters():
                # A moving average that is taken outside `torch.no_grad()` joins the autograd graph.
                if weights.grad_fn is not None:
                    weights.detach_()

    def _torch_attributes(self) -> dict[str, Tensor | _HasStateDict]:
        """Find the torch objects that are not saved in another way, also within lists and dicts.

        Each is listed under its attribute's name, or under a path such as `critics[0]`.
        """
        saved_by_sb3 = [path.partition(".")[0] for path in self._get_torch_save_params()[0]]
        skipped = {*saved_by_sb3, *self._excluded_save_params(), "policy_kwargs"}
        return {
            path: found
            for name in sorted(vars(self).keys() - skipped)
            for path, found in _torch_objects(name, vars(self)[name])
            if all(found is not copy for copy in self._copies.values())
        }

    def _encoded(self, attributes: Iterable[str]) -> dict[str, Encoded]:
        """Encode those of the attributes that hold only plain data and policy copies."""
        names = {id(copy): name for name, copy in self._copies.items()}
        skipped, encoded = {*_SB3_ATTRIBUTES, *self._excluded_save_params()}, {}
        for attribute in sorted({*attributes} & ({*vars(self)} - skipped)):
            with contextlib.suppress(NotPlainError):
                encoded[attribute] = encode(vars(self)[attribute], names)
        return encoded

    def _digests(self) -> dict[str, bytes]:
        """Return a digest of each attribute that is a collection of plain data."""
        collections = (k for k, value in vars(self).items() if isinstance(value, _COLLECTIONS))
        return {name: digest(encoded) for name, encoded in self._encoded(collections).items()}

    def _excluded_save_params(self) -> list[str]:
        own = ["_copies", "_assigned", "_first_digests", "_pickled_together"]
        return [*super()._excluded_save_params(), *own]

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
        names = {path.partition("[")[0] for path in self._torch_attributes()} - exclude
        together = {name: vars(self)[name] for name in sorted(names)}
        self._pickled_together = together
        include = [*(include or ()), *(["_pickled_together"] if together else [])]
        try:
            super().save(path, [*exclude, *together], include)
        finally:
            del self._pickled_together

    def get_parameters(self) -> dict[str, dict[str, Any]]:
        """Return SB3's state dicts, and the state of the method if it has any."""
        arrays = {k for k, value in vars(self).items() if isinstance(value, _ALWAYS_STATE)}
        kept = arrays | self._assigned
        if self._first_digests is not None:
            kept |= {name for name, _ in self._digests().items() - self._first_digests.items()}
        stored = _Stored(
            format=_FORMAT,
            copies={name: copy.state_dict() for name, copy in self._copies.items()},
            state_dicts={},
            parameters={},
            data=self._encoded(kept),
        )
        for name, value in self._torch_attributes().items():
            if not isinstance(value, Tensor):
                stored["state_dicts"][name] = value.state_dict()
            elif is_trained(value):
                stored["parameters"][name] = value.detach()
        has_state = any(content for key, content in stored.items() if key != "format")
        return super().get_parameters() | ({_KEY: dict(stored)} if has_state else {})

    def set_parameters(
        self,
        load_path_or_dict: str | Path | io.BufferedIOBase | dict[str, Any],
        exact_match: bool = True,
        device: torch.device | str = "auto",
    ) -> None:
        """Load weights as SB3 does, with the policy copies and the rest of the method's state.

        A policy copy that the file does not hold gets the loaded policy's weights, if it was equal
        to the policy before loading.
        """
        parameters: dict[str, Any] = dict(
            load_path_or_dict
            if isinstance(load_path_or_dict, dict)
            else load_from_zip_file(load_path_or_dict, load_data=False, device=device)[1]
        )
        stored: _Stored | None = parameters.pop(_KEY, None)
        if stored and stored["format"] != _FORMAT:
            raise InputError("this model was saved by a newer version of dicegym")
        with replacing_weights(self):
            super().set_parameters(parameters, exact_match, device)
        if stored:
            self._restore(stored, exact_match)

    def _restore(self, stored: _Stored, exact_match: bool) -> None:
        for name, weights in stored["copies"].items():
            self._copy(name).load_state_dict(weights, strict=exact_match)
        for name, encoded in stored["data"].items():
            setattr(self, name, decode(encoded, self._copy, self.device))
            self._assigned.add(name)
        # Modules and trained tensors are restored in place, since optimizers refer to them.
        missing, own = [], self._torch_attributes()
        for name, state_dict in stored["state_dicts"].items():
            if isinstance(owner := own.get(name), _HasStateDict):
                owner.load_state_dict(state_dict)
            else:
                missing.append(name)
        for name, value in stored["parameters"].items():
            if isinstance(parameter := own.get(name), Tensor):
                parameter.detach().copy_(value)
            else:
                missing.append(name)
        for name in missing:
            warn(
                f"the stored {name} was not restored, since this {type(self).__name__} has no "
                f"{name} yet: make modules, parameters and optimizers in after_setup"
            )


def _torch_objects(path: str, value: object) -> Iterator[tuple[str, Tensor | _HasStateDict]]:
    """Yield the value if it is a torch object, or else those within it, each with its path."""
    if isinstance(value, Tensor | _HasStateDict):
        yield path, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            # A tensor that is not trained is plain data, and is stored with its collection.
            if not isinstance(item, Tensor) or is_trained(item):
                yield from _torch_objects(f"{path}[{key!r}]", item)


def unrestorable_attributes(model: BaseAlgorithm) -> list[str]:
    """List a method's attributes that are objects of a user's class, which a resume resets."""
    if not isinstance(model, PPOWithMethodState):
        return []
    return [
        name
        for name, value in vars(model).items()
        if type(value).__module__.partition(".")[0] not in _KNOWN_PACKAGES
        and not (callable(value) or isinstance(value, _HasStateDict))
        and name not in model._excluded_save_params()
    ]


@contextlib.contextmanager
def replacing_weights(model: BaseAlgorithm) -> Iterator[None]:
    """Wrap the loading of a policy's weights, so that copies which equal the policy get them too.

    Otherwise, a copy that was made in `after_setup` would keep the random initial weights when a
    model starts from a trained agent. A copy that has other weights, such as a teacher, keeps them.
    """
    copies = model._copies.values() if isinstance(model, PPOWithMethodState) else ()
    unchanged = [
        copy
        for copy in copies
        if all(map(torch.equal, copy.parameters(), model.policy.parameters()))
    ]
    yield
    for copy in unchanged:
        copy.load_state_dict(model.policy.state_dict())
