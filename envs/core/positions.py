"""Reading a position, which describes a game state as JSON data, from a mapping or a file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError, located
from dicegym.common.text import normalize
from .registry import find_spec

Position = Mapping[str, object] | str | os.PathLike[str]


def read_position(given: object) -> dict[str, Any]:
    """Load a position, and normalize its spelling. The game checks the contents later."""
    name = "a position"
    if isinstance(given, str | os.PathLike):
        from dicegym.common.yaml import read_yaml

        file = Path(given).expanduser()
        if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on a very long name.)
            raise InputError(f"there is no position file {os.fspath(given)[:300]!r}")
        data = read_yaml(file)
        with located(file):
            return checks.mapping(name, normalize(data))
    return checks.mapping(name, normalize(given))


def rules_of_position(
    name: str, position: dict[str, Any], rules: Mapping[str, object]
) -> dict[str, Any]:
    """Return the rule keywords that a position of the game `name` states, overridden by `rules`."""
    if (key := find_spec(name).players_key) not in position:
        raise InputError(f"the position has no `{key}`: is it one of {name}?")
    num_players = len(checks.items(f"the position's {key}", position[key]))
    own = checks.mapping("the position's rules", position.get("rules", {}))
    return {"num_players": num_players, **own, **rules}
