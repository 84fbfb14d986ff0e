"""A record of the env that an agent was made for.

An env's observation space carries the record as plain data. SB3 keeps that space in a model and in
its checkpoints, so even a model that was loaded from disk can say what it was trained on.
"""

import hashlib
import re
from collections.abc import Mapping
from enum import Enum
from typing import Any, NotRequired, TypedDict, TypeVar

from gymnasium import spaces


class Provenance(TypedDict):
    """The game, rules and wrappers of an env.

    Agent files and checkpoints store these keys, so they cannot be renamed.
    """

    game: str
    """The name of one of our games, or the class of a third-party env."""
    env_version: int | None
    """`None` for a third-party env."""
    rules: dict[str, Any]
    rule_variations: NotRequired[list[dict[str, Any]]]
    """For a batch with several sets of rules: how each differs from `rules`, the first set."""
    wrappers: list[str]
    """The `wrapper_label` of each wrapper, from the innermost to the outermost."""
    altered: bool | None
    """The stored value of a `WrapperEffect`. Use `wrapper_effect` and `set_wrapper_effect`."""


class WrapperEffect(Enum):
    """What an env's wrappers did to the inputs of an agent that played in that env."""

    UNCHANGED = False
    """The agent saw the game's own observations and masks, so it can play without the wrappers."""
    CHANGED = True
    """The wrappers changed at least one observation, so the agent needs them."""
    UNKNOWN = None
    """The agent may need the wrappers.

    Either no game has been played yet, or the wrappers changed only masks or actions, or the env
    is a third-party env, which has no unwrapped observations to compare with.
    """


def wrapper_effect(provenance: Provenance) -> WrapperEffect:
    return WrapperEffect(provenance["altered"])


def set_wrapper_effect(provenance: Provenance, effect: WrapperEffect) -> None:
    provenance["altered"] = effect.value


def wrapper_label(class_name: str, attributes: Mapping[str, object]) -> str:
    """Name a wrapper by its class and a digest of its attributes, as in `Scale(sha256:1f2e...)`.

    Labels go into agent files, checkpoints and warnings, which people share. The digest tells two
    settings of a wrapper apart without showing the values, which may be private.
    """
    listed = ", ".join(f"{name}={value!r}" for name, value in attributes.items())
    return _label(class_name, listed)


def upgrade_wrapper_label(stored: str) -> str:
    """Convert a stored wrapper label to the current form.

    Older files list the attributes' values, as in `Scale(by=2)`, where a label now has a digest.
    """
    with_values = re.fullmatch(r"([^(]+)\((?!sha256:)(.+)\)", stored)
    return _label(with_values[1], with_values[2]) if with_values else stored


def _label(class_name: str, listed_attributes: str) -> str:
    if not listed_attributes:
        return f"{class_name}()"
    digest = hashlib.sha256(listed_attributes.encode(errors="backslashreplace")).hexdigest()
    return f"{class_name}(sha256:{digest[:16]})"


_Space = TypeVar("_Space", bound=spaces.Space[Any])


def labelled(space: _Space, provenance: Provenance) -> _Space:
    """Attach a provenance to an observation space, and return that space."""
    space.dicegym = provenance  # type: ignore[attr-defined]
    return space


def provenance_of(space: object) -> Provenance | None:
    """Return the provenance that is attached to a space. It is shared with the env, not a copy."""
    provenance: Provenance | None = getattr(space, "dicegym", None)
    if provenance is not None:  # The space may come from a checkpoint of an earlier version.
        provenance["wrappers"] = [*map(upgrade_wrapper_label, provenance["wrappers"])]
    return provenance
