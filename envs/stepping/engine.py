"""A batch of game states and their output arrays. Every adapter is a thin layer on top of it."""

import copy
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, TypeVar, overload

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.parallel import run_together, slices_for_threads
from dicegym.common.compiled.recycling import Recycler
from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.envs.core import kernels
from dicegym.envs.core.config import EnvConfig, Watcher
from dicegym.envs.core.game import Game, Script
from dicegym.envs.core.positions import read_position
from dicegym.envs.core.rng import agent_noise, seating_lots, seed_bits
from .numbering import number_episodes
from .outputs import Step
from .reset_options import apply_options, checked_options
from .snapshots import Snapshot, saved_states

MAX_GAMES = 10_000_000
MAX_THREADS = 256
_FEWEST_TO_CHECK_ON_THREADS = 32_768
"""For fewer games, checking the actions on one thread takes less time than waking a second one."""

_Result = TypeVar("_Result")


class Engine:
    """Holds a batch of games, and plays any subset of them.

    Callers must make sure that actions are inside the action space. Kernels release the GIL and do
    not check the states, so any code that runs a kernel on `states` must hold `lock`.

    Args:
        config: The game and the env's options.
        num_games: The size of the batch. A game's index in the batch is its env id.
        all_features: Compute the derived fields even if the config leaves them out of
            `observations`. Built-in agents get them from `native_observations`.
        threads: How many threads share a step.
    """

    rules_array: Array
    """The rules records, from which `kernels.rules_of` picks the record of each game."""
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
        self.script: Script = ()
        self.start_pool: kernels.StartPool | None = None
        """The states that new episodes start from. `None` means the game's opening."""
        self.started = False
        self.watcher = config.watcher
        self._seeded = False
        self.reward_kind = kernels.REWARDS.index(config.reward)
        self._visible_size = self.game.size(config.features)
        self._computed_size = self.game.size("full") if all_features else self._visible_size
        self._warned = False
        self._steps_when_unpickled: int | None = None
        self._memory = Recycler()
        self.out = self.new_outputs()
        self._prepare_for_threads()

    def _prepare_for_threads(self) -> None:
        self.lock = threading.RLock()
        self.played = [np.zeros(40, np.int64)[16:24] for _ in range(self.threads)]
        """Each thread's scratch space for one game's actions, on cache lines of its own."""

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("lock", "played")}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._prepare_for_threads()
        # joblib and Ray unpickle arrays into read-only memory. Kernels would crash on writing to
        # such an array, and would be compiled again even to read it.
        self.states = np.array(self.states.view(np.uint8)).view(self.states.dtype)
        self.rules_array, self.all_env_ids = np.array(self.rules_array), np.array(self.all_env_ids)
        self.out = Step(*map(np.array, self.out))
        self._steps_when_unpickled = self.states["steps"].sum() if self.started else None

    def __deepcopy__(self, memo: dict[int, object]) -> "Engine":
        """Copy without `__setstate__`, which would enable the warning about copies of a seed.

        A deep copy is meant to roll the same dice as the original.
        """
        memo[id(self)] = duplicate = object.__new__(type(self))
        vars(duplicate).update(copy.deepcopy(self.__getstate__(), memo))
        duplicate._prepare_for_threads()
        return duplicate

    def configure(self, config: EnvConfig) -> None:
        self.config, self.game = config, config.game
        self.rules_array = self.game.rules_array

    @classmethod
    def at(cls, game: Game, position: object, copies: int = 1) -> "Engine":
        """Make an engine whose games start at a user's position. It raises on illegal actions."""
        engine = cls(EnvConfig.of(game, illegal="raise"), copies)
        engine.reset(seed=0, options={"position": read_position(position)})
        return engine

    def watch(self, watcher: Watcher | None) -> None:
        self.watcher = watcher

    def new_outputs(self) -> Step:
        sizes = self.num_games, self.num_players, self._computed_size, self.game.num_actions
        return Step.empty(*sizes, self._memory)

    @property
    def observations(self) -> Array:
        """The observations with the features that the config asks for."""
        return self.out.observations[..., : self._visible_size]

    @property
    def episodes(self) -> Array:
        return self.states["episode"]

    @property
    def slots(self) -> Array:
        return self.states["slot"]

    def native_observations(self, features: str, env_ids: Array, seats: Array) -> Array:
        """Return some seats' observations with the given `features`, whatever the config says."""
        return self.out.observations[env_ids, seats, : self.game.size(features)]

    def noise(self, env_ids: Array, seats: Array) -> Array:
        """Return a random number in [0, 1) for each seat's agent to sample its action with."""
        noise = np.empty(len(env_ids))
        agent_noise(self.states, env_ids, seats, noise)
        return noise

    def was_truncated(self, env_ids: Array, seats: Array) -> Array:
        truncated: Array = self.out.truncated[env_ids]
        return truncated

    def infos_of(self, env_ids: Array, seats: Array) -> list[dict[str, Any]]:
        """Return empty infos, since `out` holds everything that our games tell their players."""
        return [{} for _ in range(len(env_ids))]

    def lots(self, env_ids: Array) -> Array:
        """Return a random number in [0, 1) for each game and seat, to sample that seat's agent."""
        draws = np.empty((len(env_ids), self.num_players))
        seating_lots(self.states, env_ids, draws)
        return draws

    def require_started(self, what: str) -> None:
        if not self.started:
            raise RuntimeError(f"call reset() before {what}()")

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, object] | None = None,
        env_ids: Array | None = None,
        slots: Array | None = None,
        episodes: Array | None = None,
        seeds: Array | None = None,
    ) -> None:
        """Start the next episode in `env_ids`, or episode 0 if a `seed` is given.

        `number_episodes` explains `slots` and `episodes`. `seeds` has a result of `seed_bits` for
        each game, and takes the place of `seed`. A position in `options` takes the place of the
        start states. If an option is wrong, no game changes.
        """
        options = checked_options(self.game, options)
        draws_a_seed = not self.started
        if env_ids is None:
            env_ids = self.all_env_ids
            if seed is None and "slot" not in options:
                # Copies of an env that was never seeded must not all roll the same dice.
                draws_a_seed |= not self._seeded and "episode" not in options
                self._warn_of_copied_dice()
        elif not self.started:
            raise RuntimeError("reset all games before resetting some")
        new_seed: int | Array | None = seeds
        if seeds is None and (seed is not None or draws_a_seed):
            new_seed = seed_bits(seed)
        with self.lock:
            states = self.states.take(env_ids)
            number_episodes(states, env_ids, new_seed, options, slots, episodes)
            pool = self.start_pool if options.get("position") is None else None
            self.game.kernels.reset(states, self.rules_array, env_ids, pool)
            script = apply_options(self.game, states, env_ids, options)
            if script and self.num_games > 1:
                raise InputError("rolls can be scripted for a single env only, not for a batch")
            self.states.put(env_ids, states)
            self.script = script
            self.started, self._steps_when_unpickled = True, None
            self._seeded |= seed is not None or seeds is not None
            self.sync_outputs(env_ids)

    def renew_seed(self) -> None:
        """Handle the seed as `reset()` would, for a caller that restarts all games in a kernel."""
        self._warn_of_copied_dice()
        self._steps_when_unpickled = None
        if not self._seeded:
            number_episodes(self.states, self.all_env_ids, seed_bits(None), {})

    def _warn_of_copied_dice(self) -> None:
        """Warn if this is a pickled copy of a seeded engine, and is reset before its first step.

        Such a copy is probably one of many that SuperSuit has made for a vector env.
        """
        steps = self._steps_when_unpickled
        if self._seeded and steps is not None and steps == self.states["steps"].sum():
            warn(
                "this env is a pickled copy of one that had been seeded, so all such copies roll "
                "the same dice: copy the env before its first reset(), or call reset(seed=...) "
                "with another seed for each copy"
            )

    def write_observations(self, env_ids: Array) -> None:
        """Write the observations and masks of `env_ids`, and the legal actions in their states."""
        with self.lock:
            self.game.kernels.write_observations(
                self.states, self.rules_array, env_ids, self.out.observations, self.out.masks, True
            )

    def sync_outputs(self, env_ids: Array) -> None:
        """Fill the outputs of `env_ids` from their states, with no rewards, as after a reset."""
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
        """Play one step in `env_ids`. An illegal action is played as the no-op action."""
        if self.watcher:
            self.watcher(self, env_ids, actions)

        def arguments(thread: int, own: Array) -> tuple[object, ...]:
            settings = self.reward_kind, autoreset, self.start_pool, self.played[thread]
            return self.states, self.rules_array, own, actions, *settings, *self.out

        with self.lock:
            self.run(self.game.kernels.step_for(self.num_players), arguments, env_ids)
            if self.script:
                if autoreset and (self.out.terminated[0] or self.out.truncated[0]):
                    self.script = ()  # The scripted rolls belong to the episode that has ended.
                self.game.apply_scripted_rolls(self.states[0], self.script)
                self.write_observations(env_ids)

    def run(
        self,
        function: Callable[..., _Result],
        arguments: Callable[[int, Array], tuple[object, ...]],
        env_ids: Array,
    ) -> list[_Result]:
        """Run the kernel `function` on slices of `env_ids`, and return each slice's result.

        `arguments(thread, env_ids)` gives the kernel's arguments for one thread's slice. If the
        call is interrupted, the kernel has run either on all of the games or on none.
        """
        if self.threads == 1:
            return [function(*arguments(0, env_ids))]
        # Compiling can be interrupted, so it must be over before any thread starts on its games.
        function(*arguments(0, env_ids[:0]))
        slices = enumerate(slices_for_threads(env_ids, self.threads))
        calls = [partial(function, *arguments(thread, own)) for thread, own in slices]
        return run_together(calls, self.threads)

    def check_legal(self, actions: Array, env_ids: Array) -> None:
        """Report the first illegal action in `env_ids`, before it is played."""
        if self._warned:
            return
        if len(env_ids) < _FEWEST_TO_CHECK_ON_THREADS:
            found = [kernels.first_illegal(self.states, env_ids, actions)]
        else:
            found = self.run(
                kernels.first_illegal, lambda _, own: (self.states, own, actions), env_ids
            )
        if illegal := [place for place in found if place[0] >= 0]:
            i, seat = min(illegal)
            actions_in_order = np.arange(self.game.num_actions, dtype=np.int64)
            mask = (self.states["legal"][i, seat] >> actions_in_order) & 1
            self.report_illegal(self.name_of_seat(i, seat), actions[i, seat], mask, i)

    def name_of_seat(self, env_id: int, seat: int) -> str:
        return f"seat {seat} of game {env_id}" if self.num_games > 1 else f"seat {seat}"

    def report_illegal(self, who: str, action: int, mask: Array, env_id: int = 0) -> None:
        """Raise an error or warn once about an illegal action, as the `illegal` keyword asks."""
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
        # Warn only once for all envs together. `warnings.catch_warnings` installs a new list of
        # filters, which allows the warning once more.
        if Engine._warned_under_filters is not warnings.filters:
            warnings.warn(
                f"{message}. It counts as {names[self.game.idle_action]!r}, and so will later "
                "illegal actions, without a warning. With Stable-Baselines3, use sb3-contrib's "
                "MaskablePPO, which follows the mask.",
                stacklevel=3,
            )
            Engine._warned_under_filters = warnings.filters

    def observe(self, features: str) -> Array:
        """Return new observations of all seats with these `features`, whatever the config says."""
        shape = (self.num_games, self.num_players)
        observations = np.empty((*shape, self.game.size(features)), np.float32)
        masks = np.empty((*shape, self.game.num_actions), bool)
        with self.lock:
            self.game.kernels.write_observations(
                self.states, self.rules_array, self.all_env_ids, observations, masks, False
            )
        return observations

    def state(self) -> Array:
        """Return the raw observations of seat 0, which show the whole game."""
        self.require_started("state")
        return self.observe("raw")[:, 0].copy()

    def position(self, i: int) -> dict[str, Any]:
        self.require_started("position")
        return self.game_of(i).position(self.states[i])

    def game_of(self, i: int) -> Game:
        """Return the game that env `i` plays. `i` is checked, since it may come from a user."""
        return self.game.variation(checks.integer("game", i, 0, self.num_games - 1))

    @overload
    def frame(self, i: int, render_mode: Literal["rgb_array"]) -> Array: ...
    @overload
    def frame(self, i: int, render_mode: str) -> str | Array: ...
    def frame(self, i: int, render_mode: str) -> str | Array:
        """Render one game: as text for the mode `"ansi"`, and otherwise as an RGB image."""
        self.require_started("render")
        names = [f"player_{seat}" for seat in range(self.num_players)]
        game, state = self.game.variation(i), self.states[i]
        return game.text(state, names) if render_mode == "ansi" else game.picture(state, names)

    def snapshot(self) -> Snapshot:
        self.require_started("snapshot")
        with self.lock:
            states = self.states.view(np.uint8).copy()
        variations = tuple(game.rules for game in self.game.variations)
        return Snapshot(self.game.rules, states, self.script, variations=variations)

    def restore(self, snapshot: Snapshot, seed: int | None) -> None:
        """Go back to `snapshot`. A snapshot of a single game is copied into all games."""
        saved = saved_states(snapshot, self.game, self.num_games)
        new_seed = None if seed is None else seed_bits(seed)
        if new_seed is None and snapshot.script and self.num_games > 1:
            raise InputError("a batch cannot follow the snapshot's scripted rolls: give a seed")
        with self.lock:
            self.states.view(np.uint8).reshape(self.num_games, -1)[:] = saved
            self.script = snapshot.script
            if new_seed is not None:
                self.states["seed"], self.states["episode"] = new_seed, 0
                self.states["slot"] = self.all_env_ids
                kernels.rekey(self.states)
                self.script = ()
            self._seeded |= new_seed is not None or not self.started
            self.started, self._steps_when_unpickled = True, None
            self.sync_outputs(self.all_env_ids)
