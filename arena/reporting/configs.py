"""Runs' configs as plain data, in one spelling so that they can be compared."""

import contextlib
import functools
import json
from pathlib import Path
from typing import Any

from dicegym.common.errors import InputError
from dicegym.common.files import packaged
from dicegym.common.notices import warn
from dicegym.common.text import interpret
from dicegym.common.yaml import read_yaml
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.variations import variations_label
from .upgrade import upgrade

Config = dict[str, Any]
_SUITES = "configs/suites/*.yaml"
_SECTIONS = ("evaluation", "network", "self_play")
_IMMATERIAL = ("format", "seed", "labels", "device", "threads", "engine")
_GAMES_THAT_VARY = {"rule_variations": "num_envs", "evaluation.rule_variations": "evaluation.games"}
# Configs that were stored before a key existed ran with its default.
_DEFAULTS = {
    "wrappers": [],
    "evaluation.dice": 0,
    "evaluation.exploitability": False,
    "evaluation.rule_variations": None,
    "evaluation.extra": {},
    "policy": None,
    "policy_kwargs": {},
    "callbacks": [],
    "init_from": None,
    "rule_variations": None,
    "shaping": 0,
    "critic_warmup": 0,
}


def stored_config(stated: Any, folder: Path) -> Config | None:
    """The one that run.json states, or else config.yaml's. Other programs' configs do not count."""
    if not _is_ours(stated) and (path := folder / "config.yaml").is_file():
        try:
            stated = interpret(read_yaml(path))
        except InputError as error:
            warn(f"A config is not read: {error}")
    # JSON has no infinity, so that it must be text to come back from runs.json.
    return json.loads(json.dumps(stated), parse_constant=str) if _is_ours(stated) else None


def _is_ours(config: Any) -> bool:
    return isinstance(config, dict) and "game" in config and "format" in config


def suite_config(suite: dict[str, Any], task: str, algorithm: str) -> Config:
    """What a built-in suite states for a run. Keys that it leaves to their defaults are missing."""
    own, on_top = dict(suite["algorithms"][algorithm]), suite["tasks"][task]
    per_game = own.pop("per_game", {}).get(on_top["game"], {})
    per_task = own.pop("per_task", {}).get(task, {})
    parts = [suite["common"], own, per_game, per_task, on_top]
    return functools.reduce(_merged, parts, {"format": suite["format"]})


@functools.cache
def built_in_suites() -> dict[str, Any]:
    return {name: interpret(read_yaml(file)) for name, file in packaged(_SUITES).items()}


def built_in_tasks(name: str) -> dict[str, Config]:
    """The settings of the task of that name, in each built-in suite that has one."""
    return {
        key: settings_of(_merged(suite["common"], suite["tasks"][name]))
        for key, suite in built_in_suites().items()
        if name in suite["tasks"]
    }


def _merged(base: Config, changes: Config) -> Config:
    return base | {
        key: base[key] | value if isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def settings_of(config: Config) -> Config:
    """What can change a result, under keys such as `evaluation.games`, with default rules.

    The reward and the features are how a learner is shown the game, and stand apart from `rules`.
    """
    settings: Config = dict(_DEFAULTS)
    for key, value in upgrade(config).items():
        if key in _SECTIONS and isinstance(value, dict):
            settings |= {f"{key}.{name}": each for name, each in value.items()}
        elif key not in _IMMATERIAL:
            settings[key] = value
    for key, games in _GAMES_THAT_VARY.items():
        if isinstance(settings[key], str | list):
            settings[key] = variations_label(settings[key], settings.get(games))
    with contextlib.suppress(InputError, TypeError):  # The game may be another package's.
        env = EnvConfig.from_kwargs(config.get("game", ""), config.get("rules") or {})
        settings |= {"game": env.game.spec.id, "rules": env.game.rules}
        settings |= {"rules.reward": env.reward, "rules.features": env.features}
        if env.game.num_players == 1:
            settings |= {"opponents": None, "evaluation.opponent": None}
    return settings
