"""Reading a config: from a preset, a file, a run's folder or a mapping."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dicegym.common.errors import InputError, invalid_value, located, suggestion
from dicegym.common.files import packaged
from dicegym.common.schema import keyed, validate
from dicegym.common.text import interpret, lower_keys
from dicegym.common.yaml import read_setting, read_yaml
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import GAMES
from dicegym.envs.core.variations import overrides
from .config import DEFAULT_ALGORITHM, Config
from .settings import flattened, merged
from .upgrade import CONFIG_FORMAT


def presets() -> dict[str, Path]:
    starters = packaged("configs/*.yaml")
    return starters | packaged("configs/pretrained/*.yaml") | packaged("configs/tuned/*.yaml")


def find(source: str | os.PathLike[str], known: Mapping[str, Path] | None = None) -> Path:
    """Find the file that a path stands for, or a name among `known`, by default the presets."""
    path, known = Path(source).expanduser(), known or presets()
    name, has_config = os.fspath(source).lower(), (path / "config.yaml").is_file()
    if name in known and not path.is_file() and (isinstance(source, str) or not has_config):
        if has_config:
            raise InputError(
                f"{source} is both a built-in name and a run in this folder: write ./{source} "
                "for the run, or rename the run"
            )
        return known[name]
    if has_config:
        return path / "config.yaml"
    if not path.exists() or path.is_dir():
        raise InputError(
            f"{source} is neither a file nor one of the presets{suggestion(source, known)}: "
            f"{', '.join(known)}"
        )
    return path


def load(source: Any, settings: Iterable[str] = (), default_format: int = CONFIG_FORMAT) -> Config:
    """Read a preset, a file or a mapping, and apply `--set a.b=value` settings."""
    name, data = "the config", source
    if isinstance(source, Config):
        data = source.model_dump(exclude_unset=True)
    if isinstance(source, str | os.PathLike):
        name, data = str(source), read_yaml(find(source), source)
    changes = [dict([read_setting(setting, "--set")]) for setting in settings]
    with located("the command line"):
        changed = lower_keys(item for change in changes for item in flattened(change).items())
    with located(name):
        if not isinstance(data, Mapping):
            raise invalid_value("a config", data, "a mapping of keys, with at least `game`")
        data = {"format": default_format} | keyed(data)
        is_preset = isinstance(source, str | os.PathLike) and find(source) in presets().values()
        algorithm = data.get("algorithm", DEFAULT_ALGORITHM)
        if is_preset and str(changed.get("algorithm", algorithm)).lower() != algorithm:
            data["hyperparameters"] = {}  # They were tuned for the preset's own algorithm.
        return validate(Config, merged(data, _without_its_variant(data, changed), *changes))


def is_spelled_out(rules: Mapping[str, Any], game: Game) -> bool:
    """Tell whether they list every rule, as a run's config.yaml does."""
    return game.defaults.keys() <= {*rules, "variant", "observe_rules"}


def _without_its_variant(data: Mapping[str, Any], changed: Mapping[str, Any]) -> dict[str, Any]:
    """A run's config.yaml has its variant spelled out as rules. A new variant must undo those."""
    rules = data.get("rules")
    is_ours = data.get("game") in [*GAMES] and isinstance(rules, dict)
    if not ("rules.variant" in changed and is_ours):
        return {}
    game = make_game(data["game"])
    if not is_spelled_out(stored := interpret(rules), game):
        return {}
    game = game.with_rules(**{name: stored[name] for name in game.defaults if name in stored})
    new = {name: changed[f"rules.{name}"] for name in game.defaults if f"rules.{name}" in changed}
    return {"rules": overrides(game, interpret(new))}
