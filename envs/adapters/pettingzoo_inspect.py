"""Reading a PettingZoo env's wrappers, game and spaces, without playing it."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.provenance import Provenance, WrapperEffect, wrapper_label
from dicegym.envs.stepping.engine import Engine
from .pettingzoo_envs import DiceAECEnv, DiceParallelEnv, OrderEnforcing, PettingZooAdapter

PettingZooEnv: TypeAlias = AECEnv | ParallelEnv

_IGNORED = ("render_mode", "agent_selection", "_has_reset", "_has_updated", "_terminated")
"""Attributes of a wrapper that say nothing about how it changes the game."""
_USUAL_KEYS = {"observation", "action_mask"}


def engine_of(env: object) -> Engine | None:
    """Return the engine of one of our envs, however it is wrapped, or `None` for any other env."""
    inner = getattr(env, "unwrapped", None)
    return inner._engine if isinstance(inner, PettingZooAdapter) else None


def layers_of(env: PettingZooEnv) -> list[PettingZooEnv]:
    """List an env's wrappers from the outermost to the innermost, and then the unwrapped env."""
    inner = vars(env).get("env", vars(env).get("aec_env"))
    return [env, *layers_of(inner)] if isinstance(inner, AECEnv | ParallelEnv) else [env]


def _is_patched(layer: PettingZooEnv) -> bool:
    """Tell whether a function was set on the instance, where it may replace a method."""
    return any(map(callable, vars(layer).values()))


def unwrapped_config(env: PettingZooEnv) -> EnvConfig | None:
    """Return the config of one of our envs, or `None` if it is wrapped, subclassed or patched."""
    inner = env.env if type(env) is OrderEnforcing else env
    if type(inner) not in (DiceAECEnv, DiceParallelEnv) or _is_patched(env) or _is_patched(inner):
        return None
    config: EnvConfig = inner._engine.config
    return config


def provenance_of_env(env: PettingZooEnv) -> Provenance:
    """Describe an env's game and wrappers. A subclass of one of our envs counts as a wrapper."""
    *outer, env = layers_of(env)
    wrappers: list[str] = []
    for layer in reversed(outer):
        if type(layer) is not OrderEnforcing or _is_patched(layer):
            attributes = {
                key: value
                for key, value in vars(layer).items()
                if type(value) in (int, float, bool, str) and key not in _IGNORED
            }
            wrappers.append(wrapper_label(type(layer).__name__, attributes))
    if (engine := engine_of(env)) is None:
        return Provenance(
            game=f"{type(env).__module__}.{type(env).__qualname__}",
            env_version=None,
            rules={},
            wrappers=wrappers,
            altered=WrapperEffect.UNKNOWN.value,
        )
    subclass = [] if unwrapped_config(env) else [wrapper_label(type(env).__name__, {})]
    return {**engine.game.provenance(), "wrappers": subclass + wrappers}


def split_mask(observation: Any) -> tuple[Any, Any]:
    """Split an observation, or an observation space, into its content and its mask or `None`."""
    if type(observation) is dict and observation.keys() == _USUAL_KEYS:  # This is the quick case.
        return observation["observation"], observation["action_mask"]
    if isinstance(observation, Mapping) and "action_mask" in observation.keys():  # noqa: SIM118
        mask = observation["action_mask"]
        rest = {key: part for key, part in observation.items() if key != "action_mask"}
        if len(rest) <= 1:
            return next(iter(rest.values()), mask), mask
        return spaces.Dict(rest) if isinstance(observation, spaces.Space) else rest, mask
    return observation, None


def sizes_of(env: PettingZooEnv) -> tuple[int, int]:
    """Return the length of a flat observation and the number of actions, which all agents share."""
    if not isinstance(env, AECEnv | ParallelEnv):
        raise invalid_value("what make_env returns", env, "a PettingZoo env")
    if not getattr(env, "possible_agents", None):
        raise InputError("the env must list its possible_agents, since each gets a seat")
    sizes = []
    for agent in env.possible_agents:
        actions, inner = env.action_space(agent), split_mask(env.observation_space(agent))[0]
        if not isinstance(actions, spaces.Discrete):
            raise invalid_value("the env's action space", actions, "Discrete")
        if not inner.is_np_flattenable:
            raise invalid_value("the observation space", inner, "one that flattens to a vector")
        sizes.append((spaces.flatdim(inner), int(actions.n)))
        if sizes[-1] != sizes[0]:
            raise InputError(
                f"{agent} has other spaces than {env.possible_agents[0]}, but one policy plays "
                "every seat: pad them, as SuperSuit's pad_observations and pad_action_space do"
            )
    return sizes[0]


def flat_spaces(env: PettingZooEnv) -> tuple[spaces.Box, int]:
    """Return the flat observation space and the number of actions, which all agents share."""
    num_actions = sizes_of(env)[1]
    flat = spaces.flatten_space(split_mask(env.observation_space(env.possible_agents[0]))[0])
    assert isinstance(flat, spaces.Box)  # `sizes_of` has refused any space that is not a vector.
    return spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32)), num_actions
