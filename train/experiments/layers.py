"""Parts of a config that lie on top of each other, and the settings that get lost that way."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dicegym.common.errors import InputError
from dicegym.common.schema import keyed
from dicegym.common.text import normalize

_SECTIONS: tuple[str, ...] = (
    "rules",
    "wrappers",
    "self_play",
    "hyperparameters",
    "network",
    "evaluation",
    "labels",
)
_SECTIONS += ("policy_kwargs", "callbacks")


class Layer(NamedTuple):
    name: str
    """Where the user wrote it, such as `algorithms.mine.per_game.qwixx`."""
    part: Mapping[str, Any]


class Setting(NamedTuple):
    layer: str
    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}: {self.value} in {self.layer}"


def as_part(given: Any) -> Any:
    """Some of a config's keys. A section with nothing under it sets nothing."""
    part = keyed(given)
    if not isinstance(part, dict):
        return part
    return {key: value for key, value in part.items() if value is not None or key not in _SECTIONS}


def merged(*parts: Mapping[str, Any]) -> Any:
    """Later parts on top, section by section. Opponents and lists are replaced whole."""
    return functools.reduce(_merge, parts)


def _merge(base: Mapping[str, Any], changes: Any, place: str = "") -> Any:
    if not isinstance(changes, Mapping):
        return changes
    # The names of a policy's arguments and of extra evaluations keep their letter case.
    if not (place.startswith("policy_kwargs.") or place == "evaluation.extra."):
        base, changes = keyed(base), keyed(changes)
    whole = {str(key) if key in changes else key: value for key, value in base.items()}
    for key, value in changes.items():
        sections = key != "opponents" and isinstance(base.get(key), Mapping)
        whole[key] = _merge(base[key], value, f"{place}{key}.") if sections else value
    return whole


def flattened(part: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by keys such as `rules.reward`."""
    flat: dict[str, Any] = {}
    for key, value in part.items():
        name = f"{prefix}{key}".lower()
        is_section = isinstance(value, Mapping) and name != "opponents"
        flat |= flattened(value, f"{name}.") if is_section else {name: value}
    return flat


def overlap(key: str, other: str) -> bool:
    """Whether two such keys are the same, or one lies within the other."""
    key, other = f"{key.lower()}.", f"{other.lower()}."
    return key.startswith(other) or other.startswith(key)


def overrides(layers: Sequence[Layer]) -> Iterator[tuple[Setting, Setting | None]]:
    """Each setting, with the one that puts another value in its place, if any does."""
    settings = [
        Setting(layer.name, key, _shown(value))
        for layer in layers
        for key, value in flattened(layer.part).items()
    ]
    for index, setting in enumerate(settings):
        *_, last = (later for later in settings[index:] if overlap(setting.key, later.key))
        holds = (last.key, last.value.lower()) == (setting.key, setting.value.lower())
        yield setting, None if holds else last


def _shown(value: Any) -> str:
    """One spelling for `1e3` and `1_000`."""
    try:
        return "null" if value is None else str(normalize(value))
    except InputError:  # Validation says what is wrong, if the value gets that far.
        return str(value)
