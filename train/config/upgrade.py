"""Upgrading stored files to the current formats as they are read.

The rest of the training code can therefore assume the current formats.
"""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dicegym.agents.sources import AGENT_FILE
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays
from dicegym.common.imports import is_import_path
from dicegym.common.schema import keyed
from dicegym.common.text import normalize
from dicegym.common.yaml import read_yaml
from dicegym.envs.core.registry import GAMES

CONFIG_FORMAT = 3
"""The current format of configs and of suites."""
_ON_POLICY = {"normalize_advantage": True, "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5}
_CLIPPED = {**_ON_POLICY, "clip_range": 0.2, "clip_range_vf": None, "target_kl": None}
_PPO = {
    **_CLIPPED,
    "learning_rate": 2e-3,
    "n_steps": 32,
    "gae_lambda": 0.8,
    "batch_size": 1024,
    "n_epochs": 2,
}
_IPPO = {
    **_CLIPPED,
    "learning_rate": 1e-2,
    "n_steps": 32,
    "gae_lambda": 0.6,
    "batch_size": 2048,
    "n_epochs": 1,
    "ent_coef": 0.04,
    "final_ent_share": 0.3,
}
_HYPERPARAMETERS_OF_FORMAT_1: dict[str, dict[str, Any]] = {
    "ippo": _IPPO,
    "mmd": {**_IPPO, "ent_coef": 0.03, "final_ent_share": 0.05, "kl_coef": 0.05},
    "maskable-ppo": _PPO,
    "ppo": _PPO,
    "maskable-a2c": {**_ON_POLICY, "learning_rate": 5e-3, "n_steps": 4, "gae_lambda": 0.8},
    "maskable-dqn": {
        "learning_rate": 1e-3,
        "buffer_size": 200_000,
        "learning_starts": 10_000,
        "batch_size": 512,
        "tau": 1.0,
        "train_freq": 1,
        "gradient_steps": 2,
        "target_update_interval": 10_000,
        "exploration_fraction": 0.3,
        "exploration_initial_eps": 1.0,
        "exploration_final_eps": 0.05,
        "max_grad_norm": 10.0,
    },
}


def upgrade_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Upgrade a config to the current format, by writing out the defaults of its older format.

    The config's keys must be in lower case.
    """
    upgraded = dict(config)
    for number, step in ((1, _from_format_1), (2, _from_format_2)):
        if normalize(upgraded.get("format")) == number:
            upgraded = step(upgraded) | {"format": number + 1}
    return upgraded


def _from_format_2(config: dict[str, Any]) -> dict[str, Any]:
    """Upgrade from format 2, in which a user's own algorithm got no defaults and no shaping.

    Only a built-in algorithm that was given by its name got them.
    """
    algorithm = config.get("algorithm")
    if not (callable(algorithm) or is_import_path(algorithm)):
        return config
    shaping = {"shaping": 0} if config.get("shaping") is None else {}
    return {"inherit_defaults": False} | config | shaping


def _from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    upgraded = {"shaping": 0, "critic_warmup": 0, **config}
    algorithm = str(config.get("algorithm", "maskable-ppo")).lower()
    if algorithm in ("maskable-a2c", "maskable-dqn") and not config.get("opponents"):
        for spec in GAMES.values():
            if str(config.get("game")).lower() in (spec.id, spec.env_name):
                upgraded["opponents"] = spec.default_opponent
    defaults = _HYPERPARAMETERS_OF_FORMAT_1.get(algorithm)
    if defaults and isinstance(given := keyed(config.get("hyperparameters")), dict):
        missing = {name: value for name, value in defaults.items() if name not in given}
        upgraded["hyperparameters"] = given | missing
    self_play = keyed(config.get("self_play"))
    with contextlib.suppress(KeyError, TypeError):  # Validation will report malformed values.
        # The opponent pool grows only at a refresh, so a shorter period acted as `refresh_every`.
        periods = normalize([self_play["snapshot_every"], self_play["refresh_every"]])
        upgraded["self_play"] = self_play | {"snapshot_every": max(periods)}
    return upgraded


def suite_defaults(suite_format: int) -> dict[str, Any]:
    """Return the keys that a suite's configs start from. Format 1 had a default algorithm."""
    return {"format": suite_format} | ({"algorithm": "maskable-ppo"} if suite_format == 1 else {})


def task_defaults(suite_format: int) -> dict[str, Any]:
    """Return the keys that keep a task unchanged when a suite of a newer format reuses it."""
    return {"shaping": 0} if suite_format == 1 else {}


def upgrade_record(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Add the config to a `run.json` of an early run, from its agent file or its config.yaml.

    The agent file is tried first, since config.yaml may have been edited. A run of another program
    may have an unrelated config in either place, which is ignored.
    """
    config = record.get("config")
    with contextlib.suppress(InputError, OSError):
        if not _is_ours(config):
            metadata = read_arrays(folder / AGENT_FILE, MAX_AGENT_BYTES, metadata_only=True)[0]
            config = metadata.get("training", {}).get("config")
    with contextlib.suppress(InputError, OSError):
        if not _is_ours(config):
            config = read_yaml(folder / "config.yaml")
    return record | {"config": config if _is_ours(config) else None}


def _is_ours(config: object) -> bool:
    return isinstance(config, dict) and "game" in config and "format" in config


def upgrade_study(study: dict[str, Any]) -> dict[str, Any]:
    """Turn `exploitability` off in a study whose config has format 1.

    Such a study ranked its trials by win share, even with `exploitability: true`.
    """
    with contextlib.suppress(KeyError, TypeError):
        config = study["config"]
        if config["format"] == 1 and config["evaluation"]["exploitability"] is True:
            evaluation = config["evaluation"] | {"exploitability": False}
            return study | {"config": config | {"evaluation": evaluation}}
    return study


def with_format(data: Mapping[str, Any], results: Path | None) -> dict[str, Any]:
    """Add the key `format` to a config or a suite that lacks it.

    If the config resumes earlier results, it gets their format, and so keeps the defaults that they
    had. Otherwise it gets the current format. `results` is the folder of a run, of an experiment's
    seeds, of a benchmark or of a study.
    """
    return {"format": format_of_results(results) if results else CONFIG_FORMAT, **keyed(data)}


def format_of_results(folder: Path) -> int:
    """Return the oldest config format among the results in a folder."""
    patterns = ("run.json", "seed-*/run.json", "*/*/seed-*/run.json")
    runs = [path.parent for pattern in patterns for path in folder.glob(pattern)]
    formats = [CONFIG_FORMAT]
    for file in [folder / "study.json", *(run / "config.yaml" for run in runs)]:
        # The code that reads a damaged file for its contents will report the damage.
        with contextlib.suppress(InputError, OSError, AttributeError, TypeError, ValueError):
            stored = read_yaml(file)
            formats.append(int(stored.get("config", stored).get("format")))
    return min(formats)
