"""The PettingZoo env of each game in a `VecEnv`, for reading and setting its attributes."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.envs.adapters.pettingzoo_inspect import (
    PettingZooEnv,
    engine_of,
    layers_of,
    unwrapped_config,
)
from dicegym.envs.backends.open_envs import OpenEnvs, backend_of, identity_of, remade
from dicegym.envs.backends.pettingzoo_backend import PettingZooBackend
from dicegym.envs.core.provenance import labelled
from dicegym.envs.kwargs import RENDER_MODES, RuleVariations
from dicegym.envs.stepping.engine import Engine
from dicegym.envs.stepping.snapshots import Snapshot

_SINGLE_ENVS_ONLY = (
    *("agent_selection", "agent_iter", "last", "rewards", "infos", "snapshot"),
    *("env", "unwrapped"),
)
"""Attributes that a batched engine cannot provide: the state within a step, and env objects."""


class GameEnvs:
    """Access to envs that are stepped directly. Look-ups start at the outermost wrapper."""

    def __init__(self, opened: OpenEnvs) -> None:
        self.backend, self.envs = opened

    @staticmethod
    def of(opened: OpenEnvs) -> "GameEnvs":
        return (_SpareEnvs if isinstance(opened.backend, Engine) else GameEnvs)(opened)

    def start(self, seed: int) -> None:
        """Prepare for the games to be reset one by one."""

    def env(self, i: int) -> PettingZooEnv:
        return self.envs[i]

    def has(self, name: str) -> bool:
        return all(any(hasattr(layer, name) for layer in layers_of(env)) for env in self.envs)

    def get(self, i: int, name: str) -> Any:
        # PettingZoo's conversion wrappers do not pass attributes on, so try every layer.
        layers = layers_of(self.env(i))
        return getattr(next((layer for layer in layers if hasattr(layer, name)), layers[-1]), name)

    def set(self, env_ids: Sequence[int], name: str, value: object) -> None:
        for i in env_ids:
            _set(self.envs[i], name, value)
        if isinstance(self.backend, PettingZooBackend):
            self.backend.read_rules()


class _SpareEnvs(GameEnvs):
    """Access to games that a batched engine plays, which have no envs of their own.

    To read an attribute of a game, that game's state is loaded into a spare env.
    """

    backend: Engine

    def start(self, seed: int) -> None:
        self.backend.reset(seed)

    def env(self, i: int) -> PettingZooEnv:
        env = self.envs[i]
        if self.backend.started:
            env.restore(Snapshot(env.rules, self.backend.states[i : i + 1].view(np.uint8)))
        return env

    def has(self, name: str) -> bool:
        self.env(0)  # An env has some attributes only once a game has started.
        return super().has(name)

    def get(self, i: int, name: str) -> Any:
        value = super().get(i, name)
        if name in _SINGLE_ENVS_ONLY or name.startswith("_"):
            raise InputError(f'{name} of single envs needs engine="pettingzoo"')
        if callable(value):  # By the time of the call, the env may hold another game's state.
            return lambda *args, **kwargs: getattr(self.env(i), name)(*args, **kwargs)
        return value

    def set(self, env_ids: Sequence[int], name: str, value: object) -> None:
        engine_obeys = name in ("max_cycles", "render_mode") or not self.has(name)
        if not engine_obeys or callable(value) or (name == "render_mode" and value == "human"):
            raise InputError(f'setting {name} on single envs needs engine="pettingzoo"')
        # Other games may share these spare envs, so change copies of them.
        changed = {env: copy.deepcopy(env) for env in {self.envs[i] for i in env_ids}}
        for env in changed.values():
            _set(env, name, value)
        for i in env_ids:
            self.envs[i] = changed[self.envs[i]]
        rules = [env.unwrapped._engine.rules_array for env in self.envs]
        self.backend.rules_array = np.concatenate(rules)


def _set(env: PettingZooEnv, name: str, value: object) -> None:
    """Set an attribute on the layer that has it, since wrappers pass on reads but not writes."""
    layers, engine = layers_of(env), engine_of(env)
    owners = [layer for layer in layers if name in vars(layer) or hasattr(type(layer), name)]
    if engine and name == "render_mode" and value is not None:
        checks.choice(name, value, RENDER_MODES)
    are_ours = all(type(layer).__module__.startswith("dicegym.") for layer in owners)
    if engine and name == "max_cycles" and name not in engine.game.rules and are_ours:
        raise InputError(f"{engine.game.name} always ends, and has no max_cycles")
    if not owners:
        warn(f"the env has no attribute {name}, so setting it may have no effect")
    # Conversion wrappers keep a copy of the render mode, so that is set on every layer.
    for layer in owners[:1] if owners and name != "render_mode" else layers:
        setattr(layer, name, value)


def with_variations(opened: OpenEnvs, rule_variations: RuleVariations) -> OpenEnvs:
    """Make games like these, of which game `i` plays variation `i % len(rule_variations)`."""
    first, count = opened.envs[0], len(opened.envs)
    config, distinct = unwrapped_config(first), {id(env): env for env in opened.envs}.values()
    if config is None or any(identity_of(env) != identity_of(first) for env in distinct):
        raise InputError(
            "rule_variations needs dicegym's own envs, unwrapped and all alike. Behind wrappers, "
            "let make_env itself vary the rules from call to call"
        )
    config = config.varied(rule_variations, count)
    games = [config.game.variation(i) for i in range(count)]
    if isinstance(opened.backend, Engine):
        spare = {g.rules_key: remade(first, replace(config, game=g)) for g in config.game.rule_sets}
        engine = Engine(config, count, all_features=True)
        return OpenEnvs(engine, [spare[game.rules_key] for game in games])
    backend = backend_of([remade(first, replace(config, game=game)) for game in games])
    # The space must cover every variation, and not only the first env's.
    backend.space = labelled(config.game.space(config.features), backend.provenance)
    return OpenEnvs(backend, backend.envs)
