"""The envs behind a `VecEnv`'s slots: single ones, or one batch that stands in for them."""

import copy
import itertools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.envs.adapters.pettingzoo_backend import PettingZooBackend
from dicegym.envs.adapters.pettingzoo_inspect import (
    engine_of,
    flat_spaces,
    layers_of,
    unwrapped_config,
)
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.core.engine import Engine, Snapshot
from dicegym.envs.core.provenance import labelled
from dicegym.envs.kwargs import RENDER_MODES, RuleVariations

_SINGLE_ENVS_ONLY = (
    *("agent_selection", "agent_iter", "last", "rewards", "infos", "snapshot"),
    *("env", "unwrapped"),
)
"""What a batch does not keep: the place within a step, and the envs as objects."""


class Slots:
    """Single envs. Attributes are looked up through their wrappers, from the outermost in."""

    def __init__(self, backend: Engine | PettingZooBackend, envs: list[Any]) -> None:
        self.backend, self.envs = backend, envs
        engines = filter(None, map(engine_of, {id(env): env for env in envs}.values()))
        games = {repr(engine.game.changed_rules()): engine.game for engine in engines}
        self.other_games = list(games.values())[1:]
        """A game for each set of rules that is not the first slot's."""

    def start(self, seed: int) -> None:
        """Get ready for slots to be reset one by one."""

    def env(self, i: int) -> Any:
        return self.envs[i]

    def has(self, name: str) -> bool:
        return all(any(hasattr(layer, name) for layer in layers_of(env)) for env in self.envs)

    def get(self, i: int, name: str) -> Any:
        # PettingZoo's conversion wrappers pass no attribute on.
        layers = layers_of(self.env(i))
        return getattr(next((layer for layer in layers if hasattr(layer, name)), layers[-1]), name)

    def set(self, env_ids: Sequence[int], name: str, value: Any) -> None:
        for i in env_ids:
            _set(self.envs[i], name, value)
        if isinstance(self.backend, PettingZooBackend):
            self.backend.read_rules()


class BatchedSlots(Slots):
    """Slots that are alike share one env, which is put into a slot's state to answer for it."""

    backend: Engine

    def start(self, seed: int) -> None:
        self.backend.reset(seed)

    def env(self, i: int) -> Any:
        env = self.envs[i]
        if self.backend.started:
            env.restore(Snapshot(env.rules, self.backend.states[i : i + 1].view(np.uint8)))
        return env

    def has(self, name: str) -> bool:
        self.env(0)  # Some attributes come only with a game.
        return super().has(name)

    def get(self, i: int, name: str) -> Any:
        value = super().get(i, name)
        if name in _SINGLE_ENVS_ONLY or name.startswith("_"):
            raise InputError(f'{name} of single envs needs engine="pettingzoo"')
        if callable(value):  # By the time it is called, the env may stand for another slot.
            return lambda *args, **kwargs: getattr(self.env(i), name)(*args, **kwargs)
        return value

    def set(self, env_ids: Sequence[int], name: str, value: Any) -> None:
        followed = name in ("max_cycles", "render_mode") or not self.has(name)
        if not followed or callable(value) or (name == "render_mode" and value == "human"):
            raise InputError(f'setting {name} on single envs needs engine="pettingzoo"')
        changed = {env: copy.deepcopy(env) for env in {self.envs[i] for i in env_ids}}
        for env in changed.values():
            _set(env, name, value)
        for i in env_ids:
            self.envs[i] = changed[self.envs[i]]
        rules = [env.unwrapped._engine.rules_array for env in self.envs]
        self.backend.rules_array = np.concatenate(rules)


def _set(env: Any, name: str, value: Any) -> None:
    """Wrappers pass reads on, but not writes: so write where the attribute lives."""
    layers, engine = layers_of(env), engine_of(env)
    owners = [layer for layer in layers if name in vars(layer) or hasattr(type(layer), name)]
    if engine and name == "render_mode" and value is not None:
        checks.choice(name, value, RENDER_MODES)
    if engine and name == "max_cycles" and name not in engine.game.rules and _only_ours(owners):
        raise InputError(f"{engine.game.name} always ends, and has no max_cycles")
    if not owners:
        warn(f"the env has no attribute {name}, so setting it may have no effect")
    # Conversion wrappers have a copy of the render mode.
    for layer in owners[:1] if owners and name != "render_mode" else layers:
        setattr(layer, name, value)


def _only_ours(layers: list[Any]) -> bool:
    return all(type(layer).__module__.startswith("dicegym.") for layer in layers)


def _remade(env: Any, config: EnvConfig | None = None) -> Any:
    """A new env like one of ours, by default with the same config."""
    inner = type(env.unwrapped)(config or unwrapped_config(env))
    return inner if env is env.unwrapped else type(env)(inner)


def _identity(env: Any) -> tuple[Any, ...] | None:
    """Collect all that tells one of our unwrapped envs from another."""
    if (config := unwrapped_config(env)) is None:
        return None
    game, options = config.game, [getattr(config, key) for key in OPTIONS]
    shown = env.render_mode, env.metadata, env.possible_agents
    return type(env), type(env.unwrapped), game.spec, game.rules, options, shown


def _names(env: Any) -> set[str]:
    return {name for layer in layers_of(env) for name in vars(layer)}


def make_slots(
    make_env: Callable[[], Any], count: int, may_batch: bool, skip_forced: bool, all_seats: bool
) -> Slots:
    """The only place that chooses a batch, where each slot's own env would play the same."""

    def single(made: list[Any]) -> Slots:
        rest = itertools.chain(made[1:], iter(make_env, object()))
        backend = PettingZooBackend(made[0], partial(next, rest), count)
        return Slots(backend, backend.envs)

    first = make_env()
    config = unwrapped_config(first) if may_batch else None
    if config is None or config.render_mode == "human":  # Such an env draws each of its steps.
        return single([first])
    # An AEC env leaves out some forced steps by itself, which a batch does not.
    # And where all seats learn, each of its moves is a step.
    same_steps = not all_seats and (skip_forced or config.game.is_parallelizable)
    if not (same_steps or isinstance(first, ParallelEnv)):
        return single([first])
    model = _remade(first)
    model.reset(seed=0)
    identity, names = _identity(model), _names(model)

    def is_alike(env: Any) -> bool:
        return _identity(env) == identity and _names(env) <= names

    if not is_alike(first) or flat_spaces(first) != flat_spaces(model):
        return single([first])
    function = make_env.func if type(make_env) is partial else make_env
    is_ours = getattr(function, "__module__", None) == config.game.spec.module
    # Each env is let go at once, so that thousands of slots cost no memory.
    for made in range(1, 1 if is_ours else count):
        env = make_env()
        if env is first:
            continue
        if is_alike(env):
            # Whoever keeps an env may read or change it later, so then it has to be played.
            held = [weakref.ref(layer) for layer in layers_of(env)]
            del env
            if (env := held[0]() or held[-1]()) is None:
                continue
        return single([first, *(_remade(first) for _ in range(made - 1)), env])
    return BatchedSlots(Engine(config, count, all_features=True), [_remade(first)] * count)


def with_variations(slots: Slots, rule_variations: RuleVariations) -> Slots:
    """Slots like these, of which number `i` plays variation `i % len`."""
    first, count = slots.envs[0], len(slots.envs)
    config, distinct = unwrapped_config(first), {id(env): env for env in slots.envs}.values()
    if config is None or any(_identity(env) != _identity(first) for env in distinct):
        raise InputError(
            "rule_variations needs dicegym's own envs, unwrapped and all alike. Behind wrappers, "
            "let make_env itself vary the rules from call to call"
        )
    config = config.varied(rule_variations, count)
    games = [config.game.variation(i) for i in range(count)]
    if isinstance(slots, BatchedSlots):
        envs = {g.rules_key: _remade(first, replace(config, game=g)) for g in config.game.rule_sets}
        engine = Engine(config, count, all_features=True)
        slots = BatchedSlots(engine, [envs[game.rules_key] for game in games])
    else:
        singles = (_remade(first, replace(config, game=game)) for game in games)
        backend = PettingZooBackend(next(singles), partial(next, singles), count)
        backend.game, backend.provenance = config.game, config.game.provenance()
        backend.space = labelled(config.game.space(config.features), backend.provenance)
        slots = Slots(backend, backend.envs)
    slots.other_games = []  # The backend's game stands for them all, and agents are held to that.
    return slots
