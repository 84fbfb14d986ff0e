"""A batch of game states and their output arrays. Every adapter is a thin layer on it."""

import contextlib
import copy
import math
import os
import threading
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located, suggestion
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.common.parallel import in_slices
from dicegym.common.recycling import Recycler
from . import kernels
from .config import OPTIONS, EnvConfig, Watcher
from .game import Game
from .positions import read_position
from .rng import agent_noise, seating_lots, seed_bits

MAX_GAMES = 10_000_000
MAX_THREADS = 256
MAX_INDEX = 2**62
_FEWEST_TO_CHECK_ON_THREADS = 32_768
"""One thread checks the actions of fewer games in less time than it takes to wake another."""
_CHECKERS_OPTION = "options"  # PettingZoo's checkers pass it to `reset`.
_NEAR_MISS = 0.75  # How like a known option another must be, to be taken for a misspelling.


class Step(NamedTuple):
    """What a batch returns. After a restart, `observations` and `masks` are the new game's."""

    observations: Array
    """float32 (games, players, features)."""
    masks: Array
    """bool (games, players, actions): the legal actions."""
    rewards: Array
    """float64 (games, players)."""
    scores: Array
    """int64 (games, players): the points so far."""
    win_shares: Array
    """float64 (games, players): 1/k for each of the k winners of a game that ended, else 0."""
    illegal: Array
    """bool (games, players): whose action the mask forbade."""
    terminated: Array
    """bool (games,): the game ended by its rules."""
    truncated: Array
    """bool (games,): the game reached `max_cycles`."""
    final_observations: Array
    """float32 (games, players, features): the last ones of a game that ended, else undefined."""

    @classmethod
    def empty(
        cls, games: int, players: int, features: int, actions: int, memory: Recycler | None = None
    ) -> "Step":
        """With `memory`, the large arrays may hold an earlier step's numbers."""
        memory, seats = memory or Recycler(0), (games, players)
        return cls(
            observations=memory.array("observations", (*seats, features), np.float32),
            masks=memory.array("masks", (*seats, actions), bool),
            rewards=memory.array("rewards", seats, np.float64),
            scores=memory.array("scores", seats, np.int64),
            win_shares=memory.array("win_shares", seats, np.float64),
            illegal=np.zeros(seats, bool),
            terminated=np.zeros(games, bool),
            truncated=np.zeros(games, bool),
            final_observations=memory.array("final", (*seats, features), np.float32),
        )


@dataclass(frozen=True)
class Snapshot:
    """A moment of play, for `restore`. To keep a game in a file, use its position."""

    rules: Mapping[str, Any]
    states: Array
    script: tuple[Any, ...] = ()
    turn: Any = None
    """An AEC env's place within the step."""
    unpaid: Array | None = None
    """What a Gymnasium env's learner has earned, but not been given yet."""
    over: bool = False
    """Whether that learner has been told that the game is over."""
    variations: tuple[Mapping[str, Any], ...] = ()
    """The rules that its games take turns at, if they differ."""
    seat: int = 0
    """Where a Gymnasium env's learner sits."""


class Engine:
    """Plays any subset of its games. Actions must be inside the action space.

    With `all_features`, derived fields are computed even if the config leaves them out of
    `observations`, for the agents that ask `native_observations` for them.

    Kernels release the GIL and trust the states, so whatever runs one holds `lock`.
    """

    _warned_under_filters: object = None

    def __init__(
        self, config: EnvConfig, num_games: int, all_features: bool = False, threads: int = 1
    ) -> None:
        self.threads = checks.integer("threads", threads, 1, MAX_THREADS)
        self.configure(config)
        self.num_games = num_games
        self.num_players = self.game.num_players
        self.idle_action: int | None = self.game.idle_action
        self.states = np.zeros(num_games, self.game.state_dtype)
        self.all_env_ids = np.arange(num_games, dtype=np.int64)
        self.script: tuple[Any, ...] = ()
        self.started = False
        self.lock = threading.RLock()
        self.watcher = config.watcher
        self._seeded = False
        self.reward_kind = kernels.REWARDS.index(config.reward)
        self._visible = self.game.size(config.features)
        self._computed = self.game.size("full") if all_features else self._visible
        # Each thread's room for a game's actions, on cache lines that no other thread writes.
        self.played = [np.zeros(40, np.int64)[16:24] for _ in range(self.threads)]
        self._warned = False
        self._steps_when_unpickled: int | None = None
        self._memory = Recycler()
        self.out = self.new_outputs()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())
        self._steps_when_unpickled = self.states["steps"].sum() if self.started else None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Engine":
        """Not by `__setstate__`: whoever asks for a deep copy wants the same dice."""
        memo[id(self)] = duplicate = object.__new__(type(self))
        vars(duplicate).update(copy.deepcopy(self.__getstate__(), memo), lock=threading.RLock())
        return duplicate

    def configure(self, config: EnvConfig) -> None:
        self.config, self.game = config, config.game
        self.rules_array = self.game.rules_array
        """Kernels pick each game's record from it, by `rules_of`."""

    @classmethod
    def at(cls, game: Game, position: object, copies: int = 1) -> "Engine":
        """Games that stand at a user's position, and refuse illegal actions."""
        engine = cls(EnvConfig.of(game, illegal="raise"), copies)
        engine.reset(seed=0, options={"position": read_position(position)})
        return engine

    def watch(self, watcher: Watcher | None) -> None:
        self.watcher = watcher

    def new_outputs(self) -> Step:
        sizes = self.num_games, self.num_players, self._computed, self.game.num_actions
        return Step.empty(*sizes, self._memory)

    @property
    def observations(self) -> Array:
        return self.out.observations[..., : self._visible]

    @property
    def episodes(self) -> Array:
        return self.states["episode"]

    def native_observations(self, features: str, env_ids: Array, seats: Array) -> Array:
        return self.out.observations[env_ids, seats, : self.game.size(features)]

    def noise(self, env_ids: Array, seats: Array) -> Array:
        noise = np.empty(len(env_ids))
        agent_noise(self.states, env_ids, seats, noise)
        return noise

    def was_truncated(self, env_ids: Array, seats: Array) -> Array:
        truncated: Array = self.out.truncated[env_ids]
        return truncated

    def infos_of(self, env_ids: Array, seats: Array) -> list[dict[str, Any]]:
        """Return empty infos, since `out` holds all that a game tells its players."""
        return [{} for _ in range(len(env_ids))]

    def lots(self, env_ids: Array) -> Array:
        lots = np.empty((len(env_ids), self.num_players))
        seating_lots(self.states, env_ids, lots)
        return lots

    def require_started(self, what: str) -> None:
        if not self.started:
            raise RuntimeError(f"call reset() before {what}()")

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        env_ids: Array | None = None,
        slots: Array | None = None,
        episodes: Array | None = None,
    ) -> None:
        """Start the next episode in `env_ids`, or episode 0 of `seed`.

        If an option is wrong, no game changes.
        """
        if options is not None and not isinstance(options, Mapping):
            raise invalid_value("options", options, "a mapping")
        options = options or {}
        self._check_option_names(options)
        draws_a_seed = not self.started
        if env_ids is None:
            env_ids = self.all_env_ids
            if seed is None and "slot" not in options:
                # Copies of an env that nobody seeded must not all roll the same dice.
                draws_a_seed |= not self._seeded and "episode" not in options
                self._warn_of_copied_dice()
        elif not self.started:
            raise RuntimeError("reset all games before resetting some")
        with self.lock:
            states = self.states.take(env_ids)
            if seed is not None or draws_a_seed:
                states["seed"], states["slot"], states["episode"] = seed_bits(seed), env_ids, -1
            if slots is not None:
                states["slot"] = slots
            if episodes is not None:
                states["episode"] = episodes - 1
            if "slot" in options:
                first = checks.integer("slot", options["slot"], 0, MAX_INDEX)
                states["slot"] = first + self.all_env_ids[: len(env_ids)]
            if "episode" in options:
                states["episode"] = checks.integer("episode", options["episode"], 0, MAX_INDEX) - 1
            self.game.kernels.reset(states, self.rules_array, env_ids)
            script = self._set_up(states, env_ids, options) if options else ()
            if script and self.num_games > 1:
                raise InputError("rolls can be scripted for a single env only, not for a batch")
            self.states.put(env_ids, states)
            self.script = script
            self.started, self._steps_when_unpickled = True, None
            self._seeded |= seed is not None
            self.sync_outputs(env_ids)

    def renew_seed(self) -> None:
        """Do what `reset()` does with the seed, for a caller that restarts all games itself."""
        self._warn_of_copied_dice()
        self._steps_when_unpickled = None
        if not self._seeded:
            states = self.states
            states["seed"], states["slot"], states["episode"] = (
                seed_bits(None),
                self.all_env_ids,
                -1,
            )

    def _check_option_names(self, options: Mapping[str, Any]) -> None:
        """Refuse what was meant for the game. Any other option may be meant for a wrapper."""
        known = "slot", "episode", *self.game.reset_options
        for key in options:
            if key in known or key == _CHECKERS_OPTION:
                continue
            hint = suggestion(key, known, _NEAR_MISS)
            problem = (
                f"the reset option {key!r}{hint} has no effect on {self.game.name}, "
                f"which takes {', '.join(known)}"
            )
            if hint or key in (*self.game.rules, *OPTIONS, "seed"):
                raise InputError(problem)
            warn(problem)

    def _warn_of_copied_dice(self) -> None:
        """A copy that is reset before it plays is likely one of many, as SuperSuit makes them."""
        steps = self._steps_when_unpickled
        if self._seeded and steps is not None and steps == self.states["steps"].sum():
            warn(
                "this env is a pickled copy of one that had been seeded, so all such copies roll "
                "the same dice: copy the env before its first reset(), or call reset(seed=...) "
                "with another seed for each copy"
            )

    def _set_up(self, states: Array, env_ids: Array, options: Mapping[str, Any]) -> tuple[Any, ...]:
        script: tuple[Any, ...] = ()
        given = options.get("position")
        if given is not None:
            options = {**options, "position": read_position(given)}
        with located(given) if isinstance(given, str | os.PathLike) else contextlib.nullcontext():
            for i, state in zip(env_ids.tolist(), states, strict=True):
                with located(f"game {i}") if self.game.variations else contextlib.nullcontext():
                    script = self.game.variation(i).set_up(state, options)
        return script

    def write_observations(self, env_ids: Array) -> None:
        """Write the observations and masks of `env_ids`."""
        with self.lock:
            self.game.kernels.write_observations(
                self.states, self.rules_array, env_ids, self.out.observations, self.out.masks
            )

    def sync_outputs(self, env_ids: Array) -> None:
        """Bring the outputs of `env_ids` in line with their games, as if no step had led there."""
        out = self.out
        self.write_observations(env_ids)
        status = self.states["status"][env_ids]
        out.terminated[env_ids] = status == kernels.TERMINATED
        out.truncated[env_ids] = status == kernels.TRUNCATED
        out.scores[env_ids] = self.states["score"][env_ids, : self.num_players]
        out.rewards[env_ids] = out.illegal[env_ids] = out.win_shares[env_ids] = 0
        if status.any():
            winners = self.states["winners"][env_ids]
            out.win_shares[env_ids] = kernels.win_shares_of(winners, self.num_players)

    def step(self, actions: Array, env_ids: Array, autoreset: bool = False) -> None:
        """Play one step in `env_ids`. An illegal action counts as the idle one."""
        if self.watcher:
            self.watcher(self, env_ids, actions)
        step, played = self.game.kernels.step_for(self.num_players), self.played

        def work(thread: int, own: Array) -> None:
            settings = self.reward_kind, autoreset, played[thread]
            step(self.states, self.rules_array, own, actions, *settings, *self.out)

        with self.lock:
            self.run(work, env_ids)
            if self.script:
                if autoreset and self.states[0]["steps"] == 0:
                    self.script = ()
                self.game.apply_scripted_rolls(self.states[0], self.script)
                self.write_observations(env_ids)

    def run(self, work: Callable[[int, Array], None], env_ids: Array) -> None:
        """Call `work(thread, its env ids)` on the engine's threads."""
        if self.threads == 1:
            work(0, env_ids)
        else:
            in_slices(work, env_ids, self.threads)

    def check_legal(self, actions: Array, env_ids: Array) -> None:
        """Report the first illegal action in `env_ids`, before it is played."""
        if self._warned:
            return
        found: list[tuple[int, int]] = []

        def check(thread: int, own: Array) -> None:
            found.append(kernels.first_illegal(self.states, own, actions))

        if len(env_ids) < _FEWEST_TO_CHECK_ON_THREADS:
            check(0, env_ids)
        else:
            self.run(check, env_ids)
        if illegal := [place for place in found if place[0] >= 0]:
            i, seat = min(illegal)
            actions_in_order = np.arange(self.game.num_actions, dtype=np.int64)
            mask = (self.states["legal"][i, seat] >> actions_in_order) & 1
            self.report_illegal(self.name_of_seat(i, seat), actions[i, seat], mask, i)

    def name_of_seat(self, env_id: int, seat: int) -> str:
        return f"seat {seat} of game {env_id}" if self.num_games > 1 else f"seat {seat}"

    def report_illegal(self, who: str, action: int, mask: Array, env_id: int = 0) -> None:
        """Raise, or warn once, as the `illegal` keyword asks."""
        if self._warned:
            return
        names = self.game.variation(env_id).action_names
        message = (
            f"action {action} ({names[action]}) is illegal for {who}: "
            f"the mask allows {np.flatnonzero(mask).tolist()}"
        )
        if self.config.illegal == "raise":
            raise InputError(message)
        self._warned = True
        # One warning serves all envs, until `catch_warnings` puts other filters in place.
        if Engine._warned_under_filters is not warnings.filters:
            warnings.warn(
                f"{message}. It counts as {names[self.game.idle_action]!r}, and so will later "
                "ones, without a warning. With Stable-Baselines3, use sb3-contrib's MaskablePPO, "
                "which follows the mask.",
                stacklevel=3,
            )
            Engine._warned_under_filters = warnings.filters

    def observe(self, features: str) -> Array:
        """Fresh observations for all seats, whatever the config asks for."""
        shape = (self.num_games, self.num_players)
        observations = np.empty((*shape, self.game.size(features)), np.float32)
        masks = np.empty((*shape, self.game.num_actions), bool)
        with self.lock:
            self.game.kernels.write_observations(
                self.states, self.rules_array, self.all_env_ids, observations, masks
            )
        return observations

    def state(self) -> Array:
        """The raw observation of seat 0, which leaves nothing out."""
        self.require_started("state")
        return self.observe("raw")[:, 0].copy()

    def position(self, i: int) -> dict[str, Any]:
        self.require_started("position")
        return self.game_of(i).position(self.states[i])

    def game_of(self, i: int) -> Game:
        """The game that env `i` plays. `i` may be a user's."""
        return self.game.variation(checks.integer("game", i, 0, self.num_games - 1))

    def frame(self, i: int, render_mode: str) -> Any:
        """One game as text for `"ansi"`, else as an RGB image."""
        self.require_started("render")
        names = [f"player_{seat}" for seat in range(self.num_players)]
        game = self.game.variation(i)
        draw = game.text if render_mode == "ansi" else game.picture
        return draw(self.states[i], names)

    def snapshot(self) -> Snapshot:
        self.require_started("snapshot")
        with self.lock:
            states = self.states.view(np.uint8).copy()
        variations = tuple(game.rules for game in self.game.variations)
        return Snapshot(self.game.rules, states, self.script, variations=variations)

    def _check_rules_of(self, snapshot: Snapshot) -> None:
        saved = snapshot.variations or (snapshot.rules,)
        periods = len(saved), len(self.game.variations) or 1
        for i in range(min(math.lcm(*periods), self.num_games)):
            rules = {**self.game.default_rules, **saved[i % len(saved)]}
            if rules != self.game.variation(i).rules:
                which = f" than game {i}" if max(periods) > 1 else ""
                raise InputError(f"the snapshot is of a game with other rules{which}: {rules}")

    def restore(self, snapshot: Snapshot, seed: int | None) -> None:
        """Go back to `snapshot`. One of a single game goes into all of them."""
        if not isinstance(snapshot, Snapshot):
            raise invalid_value("snapshot", snapshot, "what snapshot() returned")
        self._check_rules_of(snapshot)
        saved = snapshot.states.reshape(-1, self.states.itemsize)
        if len(saved) not in (1, self.num_games):
            raise InputError(f"a snapshot of {len(saved)} games does not fit {self.num_games}")
        bits = None if seed is None else seed_bits(seed)
        if bits is None and snapshot.script and self.num_games > 1:
            raise InputError("a batch cannot follow the snapshot's scripted rolls: give a seed")
        with self.lock:
            self.states.view(np.uint8).reshape(self.num_games, -1)[:] = saved
            self.script = snapshot.script
            if bits is not None:
                self.states["seed"], self.states["episode"] = bits, 0
                self.states["slot"] = self.all_env_ids
                kernels.rekey(self.states)
                self.script = ()
            self._seeded |= bits is not None or not self.started
            self.started, self._steps_when_unpickled = True, None
            self.sync_outputs(self.all_env_ids)
