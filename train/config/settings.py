"""Configs as nested data: merging one into another, and naming values by dotted keys."""

from collections.abc import Mapping
from typing import Any

from dicegym.common.errors import InputError
from dicegym.common.text import line_of

WEIGHTS = "opponents"
"""The key of the opponents' weights. Its mapping counts as one value, and not as a section."""


def merged(base: Mapping[Any, Any], *changes: Mapping[Any, Any]) -> dict[Any, Any]:
    """Merge changes into a config, section by section. Keys match in any letter case.

    A key may be dotted, as in `evaluation.games`. Lists and the opponents' weights are replaced
    whole, and `{}` empties a section.
    """
    for key, value in (item for each in changes for item in each.items()):
        first, *rest = key.split(".") if "." in str(key) else [key]
        empties = isinstance(value, Mapping) and not value
        if empties or str(key).lower() == WEIGHTS:
            base = _overlaid(base, _nested([first, *rest], None))
        base = _overlaid(base, _nested([first, *rest], value))
    return dict(base)


def _nested(path: list[Any], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _overlaid(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    spellings = {str(key).lower(): key for key in base}
    by_old_key = {}
    for key, value in changes.items():
        old_key = key if key in base else spellings.get(str(key).lower(), key)
        if old_key in by_old_key:
            raise InputError(f"{line_of(key)}{key} is given twice")
        by_old_key[old_key] = value
    # A key from a file carries its line number. An overridden key must lose that number, or an
    # error about the new value would point to the old line.
    kept = {str(key) if key in by_old_key else key: value for key, value in base.items()}
    return kept | {key: _overlaid(base.get(key), value) for key, value in by_old_key.items()}


def flattened(data: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """List a config's values by dotted keys, such as `rules.reward`."""
    flat: dict[str, Any] = {}
    for key, value in data.items():
        name = f"{prefix}{key}"
        is_section = isinstance(value, Mapping) and name.lower() != WEIGHTS
        flat |= flattened(value, f"{name}.") if is_section else {name: value}
    return flat


def overlap(key: str, other: str) -> bool:
    """Tell whether two dotted keys are the same, or one lies within the other."""
    key, other = f"{key.lower()}.", f"{other.lower()}."
    return key.startswith(other) or other.startswith(key)
