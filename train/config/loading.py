"""Reading a config from a preset, a file, a run's folder or a mapping."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dicegym.common.errors import InputError, invalid_value, located, suggestion
from dicegym.common.files import packaged
from dicegym.common.imports import is_import_path
from dicegym.common.schema import validate
from dicegym.common.text import interpret, lower_keys
from dicegym.common.yaml import read_setting, read_yaml
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import GAMES
from dicegym.envs.core.variations import overrides
from .config import DEFAULT_ALGORITHM, Config
from .settings import flattened, merged
from .upgrade import with_format

ConfigSource = str | os.PathLike[str] | Mapping[str, object] | Config
"""A preset's name, a file, a run's folder, or a mapping with a config's keys."""


def starter_presets() -> dict[str, Path]:
    """List the presets that a new user starts from."""
    return dict(sorted(packaged("configs/*.yaml").items()))


def presets() -> dict[str, Path]:
    """List the starter presets, the configs of the shipped agents, and the tuned baselines."""
    others = packaged("configs/pretrained/*.yaml") | packaged("configs/tuned/*.yaml")
    return starter_presets() | others


def find(source: str | os.PathLike[str], suites: Mapping[str, Path] | None = None) -> Path:
    """Find the config file for a path, a run's folder or a name.

    The name is a preset's, unless `suites` maps the names of the built-in suites to their files.
    """
    path, known = Path(source).expanduser(), suites or presets()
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
        kind, listed = ("suites", suites) if suites else ("presets", starter_presets())
        rest = "" if suites else ", and the others in `dicegym list --all`"
        raise InputError(
            f"{source} is neither a file nor one of the {kind}{suggestion(source, known)}: "
            f"{', '.join(listed)}{rest}"
        )
    return path


def load(source: ConfigSource, settings: Iterable[str] = (), results: Path | None = None) -> Config:
    """Read a preset, a file or a mapping, and apply `--set a.b=value` settings.

    `results` is the folder of the run or study that this config resumes, if any. A config without a
    `format` key then gets the format version of those results, and so keeps their defaults.
    """
    name, is_preset = "the config", False
    data: object = source.model_dump(exclude_unset=True) if isinstance(source, Config) else source
    if isinstance(source, str | os.PathLike):
        name, data = str(source), read_yaml(find(source), source)
        is_preset = find(source) in presets().values()
    changes = [dict([read_setting(setting, "--set")]) for setting in settings]
    with located("the command line"):
        changed = lower_keys(item for change in changes for item in flattened(change).items())
    with located(name):
        if not isinstance(data, Mapping):
            raise invalid_value("a config", data, "a mapping of keys, with at least `game`")
        data = with_format(data, results)
        changes.insert(0, _settings_that_undo_the_variant(data, changed))
        config = validate(Config, merged(data, *changes))
        if is_preset and not _is_based_on(config, data.get("algorithm", DEFAULT_ALGORITHM)):
            # The preset's hyperparameters were tuned for another algorithm.
            return validate(Config, merged(data | {"hyperparameters": {}}, *changes))
        return config


def _is_based_on(config: Config, name: str) -> bool:
    """Tell whether a config trains the built-in algorithm `name`, or a subclass of its class."""
    if not is_import_path(config.algorithm):
        return config.algorithm.lower() == name
    from .algorithms import built_in_of  # It imports torch, which reading a config does not need.

    built_in = built_in_of(config)
    return built_in is not None and built_in.name == name


def is_spelled_out(rules: Mapping[str, Any], game: Game) -> bool:
    """Tell whether `rules` lists every rule of the game, as a run's config.yaml does."""
    return game.defaults.keys() <= {*rules, "variant", "observe_rules"}


def _settings_that_undo_the_variant(
    data: Mapping[str, Any], changed: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the settings that undo a stored variant, if the command line sets a new variant.

    A run's config.yaml lists the rules that its variant implies, and those would otherwise stay.
    """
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
