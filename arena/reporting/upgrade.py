"""Configs of format 1, which left keys to defaults that format 2 does not have."""

from collections.abc import Mapping
from typing import Any

from dicegym.common.schema import keyed
from dicegym.common.text import normalize
from dicegym.envs.core.registry import GAMES

FORMAT = 2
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


def upgrade(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config in today's format, with the same effect. Its keys must be in lower case."""
    if normalize(config.get("format")) != 1:
        return dict(config)
    upgraded = {"shaping": 0, "critic_warmup": 0, **config, "format": FORMAT}
    algorithm = str(config.get("algorithm", "maskable-ppo")).lower()
    if algorithm in ("maskable-a2c", "maskable-dqn") and not config.get("opponents"):
        for spec in GAMES.values():
            if str(config.get("game")).lower() in (spec.id, spec.env_name):
                upgraded["opponents"] = spec.default_opponent
    defaults = _HYPERPARAMETERS_OF_FORMAT_1.get(algorithm)
    if defaults and isinstance(given := keyed(config.get("hyperparameters")), dict):
        left_open = {name: value for name, value in defaults.items() if name not in given}
        upgraded["hyperparameters"] = given | left_open
    return upgraded
