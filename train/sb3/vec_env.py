"""A PettingZoo env as a Stable-Baselines3 `VecEnv`. All training goes through it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from dicegym.agents.base import SELF
from dicegym.agents.loading import load_opponents, name_of, resolve
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.adapters.pettingzoo_backend import PettingZooBackend, unwrapped_config
from dicegym.envs.adapters.pettingzoo_envs import DiceParallelEnv
from dicegym.envs.core.engine import MAX_GAMES, Engine
from dicegym.envs.core.provenance import provenance_of
from dicegym.envs.core.single_agent import SingleAgentView

ENGINES = ("auto", "pettingzoo")


def to_sb3(
    make_env: Callable[[], Any],
    num_envs: int = 256,
    opponents: Any = None,
    seed: int | None = None,
    *,
    engine: str = "auto",
    skip_forced: bool = True,
) -> "SeatVecEnv":
    """Make an SB3 `VecEnv` in which each slot is one seat of its own PettingZoo game.

    Args:
        make_env: Makes a masked PettingZoo env with discrete actions, AEC or Parallel, wrapped
            as you like. Observations are flattened to float32 vectors.
        num_envs: The number of games in play.
        opponents: See `SeatVecEnv.set_opponents`. The default is `"heuristic"` in our games and
            `"random"` in others. `"self"` needs the `SelfPlay` callback.
        seed: Slot `i` plays slot `i` of this seed. A model's own `seed` takes its place.
        engine: `"auto"` runs our unwrapped envs as one batch, with the same trajectories.
            `"pettingzoo"` steps them one by one.
        skip_forced: Play the learner's move for it where it has only one.

    Returns:
        The `VecEnv`, with `action_masks` for `MaskablePPO`.

    Raises:
        InputError: The env's actions are not discrete, or its agents' spaces differ.
    """
    if not callable(make_env):
        raise invalid_value("make_env", make_env, "a function that makes the env")
    count = checks.integer("num_envs", num_envs, 1, MAX_GAMES)
    first = make_env()
    env_config = (
        unwrapped_config(first) if checks.choice("engine", engine, ENGINES) == "auto" else None
    )
    # An AEC env leaves out some forced steps by itself, which a batch does not.
    if env_config and (
        skip_forced or isinstance(first, DiceParallelEnv) or env_config.game.is_parallelizable
    ):
        backend: Engine | PettingZooBackend = Engine(env_config, count, all_features=True)
    else:
        backend = PettingZooBackend(first, make_env, count)
    venv = SeatVecEnv(backend, skip_forced, getattr(first, "render_mode", None))
    default = backend.game.spec.default_opponent if backend.game else "random"
    venv.set_opponents(default if opponents is None else opponents)
    venv.opponents = opponents
    if opponents is not None and backend.num_players == 1 and opponents != default:
        warn("opponents have no effect in solitaire")
    if seed is not None:
        venv.seed(seed)
    return venv


class SeatVecEnv(VecEnv):
    """Made by `to_sb3`. `env_seconds` adds up its time, less that of opponents' networks."""

    def __init__(
        self, backend: Engine | PettingZooBackend, skip_forced: bool, render_mode: Any
    ) -> None:
        self.backend = backend
        self.env_seconds = 0.0
        self.render_mode = render_mode
        self.view = SingleAgentView(backend, skip_forced, rotate=backend.game is None)
        self._next_seed: int | None = None
        self._awaits_self = False
        self.opponents: Any = None
        """As `to_sb3` was given them."""
        self.self_play_required = False
        """Whether "self" without a policy is refused, where a script only gets a warning."""
        self._returns = np.zeros(backend.num_games)
        self._lengths = np.zeros(backend.num_games, np.int64)
        self._illegal = self._decisions = 0
        self._created = time.time()
        space = (
            backend.space
            if isinstance(backend, PettingZooBackend)
            else backend.game.space(backend.config.features)
        )
        super().__init__(backend.num_games, space, spaces.Discrete(backend.out.masks.shape[2]))

    def set_opponents(self, opponents: Any) -> None:
        """Change who sits in the other seats, also in the games under way.

        Args:
            opponents: One agent for all those seats, or a list with one for each, or a mapping
                from agents to weights, which shares the seats of all games out among them.

        Raises:
            InputError: An agent does not fit the game.
        """
        game, seats = self.backend.game, self.backend.num_players - 1
        env = provenance_of(self.observation_space)
        mixed = isinstance(opponents, Mapping)
        listed = list(opponents) if mixed or isinstance(opponents, list | tuple) else [opponents]
        stand_ins = ["random" if is_self(agent) else agent for agent in listed]
        if mixed:
            lineup = _share_out(list(opponents.values()), self.num_envs, seats)
            for index in {*range(len(listed))} - {*lineup.ravel().tolist()} if seats else ():
                if getattr(listed[index], "made_for", True):  # Past selves come and go.
                    warn(f"{name_of(listed[index])} has too little weight to get any seat")
            self.view.set_opponents([resolve(a, game, env=env) for a in stand_ins], lineup)
        else:
            given = stand_ins if isinstance(opponents, list | tuple) else stand_ins[0]
            self.view.set_opponents(load_opponents(given, game, seats, env))
        self._awaits_self = any(map(is_self, listed)) and seats > 0

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._next_seed = None if seed is None else checks.integer("seed", seed, 0)
        return [seed] * self.num_envs

    def reset(self) -> Array:
        if any(options != self._options[0] for options in self._options):
            raise InputError("set_options takes one dict for all slots")
        self.view.reset(self._next_seed, self._options[0])
        self._next_seed = None
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        return self.view.observations()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        if self._awaits_self:
            advice = "pass callback=dicegym.train.SelfPlay() to learn(), or call set_opponents"
            if self.self_play_required:
                raise InputError(f'opponents has "self", but no policy was seated: {advice}')
            self._awaits_self = False
            warn(f'opponents="self" plays at random until it is given a policy: {advice}')
        view = self.view
        started = time.perf_counter() - view.dispatcher.network_seconds
        rewards, terminated, truncated, illegal = view.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        self._illegal += int(illegal.sum())
        self._decisions += self.num_envs
        dones = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for i in np.flatnonzero(illegal).tolist():
            infos[i]["illegal"] = True
        if dones.any():
            self._restart(np.flatnonzero(dones), infos)
        observations = view.observations()
        self.env_seconds += time.perf_counter() - view.dispatcher.network_seconds - started
        return observations, rewards.astype(np.float32), dones, infos

    def _restart(self, env_ids: Array, infos: list[dict[str, Any]]) -> None:
        out, places = self.backend.out, (env_ids, self.view.seats[env_ids])
        elapsed = round(time.time() - self._created, 6)
        columns = (env_ids, self._returns[env_ids], self._lengths[env_ids], out.truncated[env_ids])
        for i, total, length, truncated, score, share, last in zip(
            *(column.tolist() for column in (*columns, out.scores[places], out.win_shares[places])),
            self.backend.observations[places],
            strict=True,
        ):
            infos[i] |= {
                "terminal_observation": last,
                "TimeLimit.truncated": truncated,
                "episode": {"r": total, "l": length, "t": elapsed},
                "score": score,
                "win_share": share,
            }
            if truncated:  # A masked value target needs it.
                infos[i]["terminal_action_mask"] = out.masks[i, self.view.seats[i]].copy()
        self._returns[env_ids] = self._lengths[env_ids] = 0
        self.view.reset(env_ids=env_ids)

    def illegal_rate(self) -> float:
        """The share of the learner's actions that were illegal, since this was last asked."""
        rate = self._illegal / max(self._decisions, 1)
        self._illegal = self._decisions = 0
        return rate

    def action_masks(self) -> Array:
        """The learner's legal actions, shaped (envs, actions)."""
        return self.view.masks()

    def env_method(
        self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "action_masks":
            masks = self.action_masks()
            return list(masks if indices is None else masks[list(self._get_indices(indices))])
        return [method(*arguments, **kwargs) for method in self.get_attr(method_name, indices)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        env_ids = list(self._get_indices(indices))
        if isinstance(self.backend, PettingZooBackend) and not hasattr(self, attr_name):
            return [getattr(self.backend.envs[i], attr_name) for i in env_ids]
        return [getattr(self, attr_name)] * len(env_ids)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if not isinstance(self.backend, PettingZooBackend):
            raise AttributeError(f'setting {attr_name} on single envs needs engine="pettingzoo"')
        for i in self._get_indices(indices):
            setattr(self.backend.envs[i], attr_name, value)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """It reports episodes as `Monitor` does, which is what SB3 asks this for."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[Array | None]:
        if isinstance(self.backend, PettingZooBackend):
            return [env.render() for env in self.backend.envs]
        return [self.backend.frame(i, "rgb_array") for i in range(self.num_envs)]

    def close(self) -> None:
        for env in getattr(self.backend, "envs", ()):
            env.close()


def is_self(agent: Any) -> bool:
    return isinstance(agent, str) and agent.lower() == SELF


def _share_out(weights: list[Any], games: int, seats: int) -> Array:
    """For each game and seat an index, each as often as its weight says."""
    if not weights or not all(
        isinstance(w, int | float | np.number) and 0 < w < np.inf for w in weights
    ):
        raise invalid_value("the opponents' weights", weights, "positive numbers")
    bounds = np.cumsum(weights) / sum(weights)
    column = np.searchsorted(bounds, (np.arange(games) + 0.5) / games)
    shifts = np.arange(seats) * games // max(seats, 1)  # So that one game holds a mix too.
    lineup: Array = column[(np.arange(games)[:, None] + shifts) % games]
    return lineup
