"""A PettingZoo env as a Stable-Baselines3 `VecEnv`. All training goes through it."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from dicegym.agents.base import SELF
from dicegym.agents.loading import bind, names_of_opponents
from dicegym.agents.mixture import Mixture
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.adapters.pettingzoo_backend import PettingZooBackend
from dicegym.envs.adapters.pettingzoo_inspect import unwrapped_config
from dicegym.envs.adapters.pettingzoo_view import PettingZooAllSeatsView, PettingZooView
from dicegym.envs.core.all_seats import AllSeatsView
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.engine import MAX_GAMES
from dicegym.envs.core.provenance import provenance_of
from dicegym.envs.core.rng import seed_bits
from dicegym.envs.core.single_agent import SingleAgentView
from dicegym.envs.kwargs import RuleVariations
from dicegym.train.step_counter import count_as_one_learner
from .shaping import Shaping
from .slot_access import SlotAccess
from .slots import Slots, make_slots, with_variations

ENGINES = ("auto", "pettingzoo")
LEARNERS = ("one", "all")


def to_sb3(
    make_env: Callable[[], Any],
    num_envs: int = 256,
    opponents: Any = None,
    seed: int | None = None,
    *,
    engine: str = "auto",
    skip_forced: bool | None = None,
    rule_variations: RuleVariations | None = None,
    learners: str = "one",
) -> "SeatVecEnv":
    """Make an SB3 `VecEnv` in which each slot is one seat of a PettingZoo game.

    Args:
        make_env: Makes a PettingZoo env with discrete actions, AEC or Parallel, wrapped as you
            like. Observations are flattened to float32 vectors. Masks are optional.
        num_envs: The number of games in play.
        opponents: See `SeatVecEnv.set_opponents`. The default is `"heuristic"` in our games and
            `"random"` in others, and `"self"` where all seats learn. With one learner,
            `"self"` needs the `SelfPlay` callback.
        seed: Game `i` plays slot `i` of this seed. A model's own `seed` takes its place.
        engine: `"auto"` runs our unwrapped envs as one batch if they are all alike, with the same
            trajectories. `"pettingzoo"` steps them one by one.
        skip_forced: Play the learner's move for it where it has only one. That is the default
            with one learner. Where all seats learn, no step is skipped.
        rule_variations: Rules that differ between the games, as for `make_batch`, on top of those
            of `make_env`. It must make one of our envs, unwrapped.
        learners: With `"one"`, each game has one slot. With `"all"`, each of its seats is one: slot
            `game * players + seat`. A seat that is not to move, as all but one are in an AEC env,
            or that an opponent holds, has one legal action, which is ignored.

    Returns:
        The `VecEnv`, with `action_masks` for `MaskablePPO`.

    Raises:
        InputError: The env's actions are not discrete, its agents' spaces differ, or solitaire
            is given opponents.
    """
    if not callable(make_env):
        raise invalid_value("make_env", make_env, "a function that makes the env")
    count = checks.integer("num_envs", num_envs, 1, MAX_GAMES)
    may_batch = checks.choice("engine", engine, ENGINES) == "auto"
    all_seats = checks.choice("learners", learners, LEARNERS) == "all"
    skips = not all_seats if skip_forced is None else checks.flag("skip_forced", skip_forced)
    if all_seats and skips:
        raise InputError('learners="all" skips no step. IPPO itself leaves out the forced moves')
    slots = make_slots(make_env, count, may_batch, skips, all_seats)
    if rule_variations is not None:
        slots = with_variations(slots, rule_variations)
    venv = SeatVecEnv(slots, make_env, skips, all_seats)
    backend = venv.backend
    default = backend.game.spec.default_opponent if backend.game else "random"
    default = SELF if all_seats else default
    if backend.num_players == 1 and opponents not in (None, default, [], ()):
        raise InputError("solitaire has no opponents: leave them out, or set num_players")
    venv.set_opponents(default if opponents is None else opponents)
    venv._opponents, venv.opponents_replaced = opponents, False
    if skips:
        count_as_one_learner(venv, slots.envs)
    if seed is not None:
        venv.seed(seed)
    return venv


class SeatVecEnv(SlotAccess):
    """Made by `to_sb3`. `env_seconds` adds up its time, less that of opponents' networks."""

    def __init__(
        self, slots: Slots, make_env: Callable[[], Any], skip_forced: bool, all_seats: bool
    ) -> None:
        self._slots = slots
        self.backend = backend = slots.backend
        self.steps_taken = self.games_played = 0
        self.seed_offset = 0
        """Is added to an everyday seed, to keep a run off the dice of matches."""
        self.env_seconds = 0.0
        self.render_mode = getattr(slots.envs[0], "render_mode", None)
        self.all_seats_learn = all_seats
        self.view: SingleAgentView | AllSeatsView
        if isinstance(backend, PettingZooBackend):
            space = backend.space
            self.view = (
                PettingZooAllSeatsView(backend)
                if all_seats
                else PettingZooView(backend, skip_forced)
            )
        else:
            space = backend.game.space(backend.config.features)
            self.view = (
                AllSeatsView(backend) if all_seats else SingleAgentView(backend, skip_forced)
            )
        wrapped = unwrapped_config(slots.envs[0]) is None
        env = EnvDescription.of_env(slots.envs[0], "the env", None, make_env if wrapped else None)
        if env.config and backend.game:
            env = replace(env, config=replace(env.config, game=backend.game))
        self.description = replace(env, provenance=provenance_of(space) or env.provenance)
        """That of all the slots' envs together, with their variations."""
        self._width = self.view.slots_per_game
        count = backend.num_games * self._width
        self._shaping: Shaping | None = None
        self._next_seed: int | None = None
        self._awaits_self = False
        self._opponents: Any = None
        self.opponents_replaced = False
        """Whether `set_opponents` was called after `to_sb3` made this env."""
        self._returns = np.zeros(count)
        self._lengths = np.zeros(count, np.int64)
        self._illegal = self._decisions = 0
        self._first_masks = np.zeros((count, backend.out.masks.shape[2]), np.int8)
        self._unread = np.zeros(count, bool)
        self._created = time.time()
        super().__init__(count, space, spaces.Discrete(backend.out.masks.shape[2]))
        self.metadata = {**self.metadata, **getattr(slots.envs[0], "metadata", {})}

    @property
    def opponents(self) -> Any:
        """As `to_sb3` was given them."""
        return self._opponents

    @opponents.setter
    def opponents(self, opponents: Any) -> None:
        raise InputError("opponents cannot be set: call set_opponents")

    def set_opponents(self, opponents: Any) -> None:
        """Change who sits in the other seats, also in the games under way.

        Args:
            opponents: One agent for all those seats, or a list with one for each. A mapping from
                agents to weights stands for their `Mixture`.

        Raises:
            InputError: An agent does not fit the game.
        """
        env, seats = self.description, self.backend.num_players - 1
        given = Mixture(opponents) if isinstance(opponents, Mapping) else opponents
        is_list = isinstance(given, list | tuple)
        listed = (
            checks.items("opponents, one for each other seat,", given, seats)
            if is_list
            else [given]
        )
        agents = [self._bound(agent, env) for agent in listed]
        for other in self._slots.other_games if seats else ():
            with located("make_env gives several sets of rules"):
                for agent in listed:
                    self._bound(agent, replace(env, config=EnvConfig.of(other)))
        self.view.set_opponents(
            agents * (1 if is_list else seats), names_of_opponents(given, seats)
        )
        self.opponents_replaced = True
        self._awaits_self = seats > 0 and not self.all_seats_learn and any(map(has_self, listed))

    def _bound(self, agent: Any, env: EnvDescription) -> Any:
        """A single learner's `"self"` is a stand-in, until `SelfPlay` seats a policy."""
        if isinstance(agent, Mixture):
            return agent._loaded(lambda member: self._bound(member, env))
        if is_self(agent) and self.all_seats_learn:
            return None
        return bind("random" if is_self(agent) else agent, env, as_opponent=True)

    def shape_rewards(self, scale: float, gamma: float) -> None:
        """Add the game's `Shaping` to the rewards, but not to the episodes' returns."""
        game = self.backend.game
        if game is None or not game.spec.potential:
            raise InputError("shaping needs one of dicegym's games")
        places = self.view.places(np.arange(self.num_envs))
        self._shaping = Shaping(self.backend, game, places, scale, gamma)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """From the next `reset`, game `i` plays slot `i` of this seed, or else of a new one."""
        drawn = np.random.randint(2**32, dtype=np.int64) if seed is None else seed  # noqa: NPY002
        drawn = checks.integer("seed", drawn, 0)
        self._next_seed = drawn + (self.seed_offset if drawn < 2**32 else 0)
        return [self._next_seed] * self.num_envs

    def set_options(self, options: Any = None) -> None:
        """Give the next `reset` one dict of options, or a list with one for each slot."""
        listed = isinstance(options, list | tuple)
        each = options if listed else [options] * self.num_envs
        if len(each) != self.num_envs or not all(isinstance(o, Mapping | None) for o in each):
            raise invalid_value("options", options, f"a dict, or a list of {self.num_envs}")
        width = self._width
        if any(not _same(o, each[i - i % width]) for i, o in enumerate(each)):
            raise InputError("the slots of one game must have the same options")
        super().set_options([dict(o or {}) for o in each] if listed else dict(options or {}))

    def reset(self) -> Array:
        seed, env_ids = self._next_seed, self.backend.all_env_ids
        if not any(self._options) or all(o is self._options[0] for o in self._options):
            self.view.reset(seed, self._options[0])
        else:
            if not self.view.started:  # Games start all together before any does alone.
                seed = seed_bits(seed)
                self._slots.start(seed)
            for i, options in enumerate(self._options[:: self._width]):
                self.view.reset(seed, options, env_ids[i : i + 1])
        self._next_seed = None
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        self._note_starts(np.arange(self.num_envs))
        return self.view.observations()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        if self._awaits_self:
            raise InputError(
                'opponents has "self", but no policy was seated: pass '
                "callback=dicegym.train.SelfPlay() to learn(), or call set_opponents"
            )
        view = self.view
        started = time.perf_counter() - view.dispatcher.network_seconds
        steps = view.count_choices() if isinstance(view, AllSeatsView) else self.num_envs
        rewards, terminated, truncated, illegal = view.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        self._illegal += int(illegal.sum())
        self._decisions += int(view.learns.sum())
        self.steps_taken += steps
        dones = terminated | truncated
        infos = view.infos()
        for i in np.flatnonzero(illegal).tolist():
            infos[i]["illegal"] = True
        if self._shaping:
            decides = truncated | (np.count_nonzero(view.masks(), axis=1) > 1)
            rewards = rewards + self._shaping.rewards(terminated, decides)
        if dones.any():
            self._restart(np.flatnonzero(dones), infos)
        observations = view.observations()
        self.env_seconds += time.perf_counter() - view.dispatcher.network_seconds - started
        return observations, rewards.astype(np.float32), dones, infos

    def _restart(self, slots: Array, infos: list[dict[str, Any]]) -> None:
        out, places = self.backend.out, self.view.places(slots)
        elapsed = round(time.time() - self._created, 6)
        cut_short = self.view.cut_short(slots)
        columns = (slots, self._returns[slots], self._lengths[slots], cut_short)
        for i, total, length, truncated, score, share, last, mask in zip(
            *(column.tolist() for column in (*columns, out.scores[places], out.win_shares[places])),
            self.backend.observations[places],
            out.masks[places],
            strict=True,
        ):
            if infos[i] and infos[i].get("score", score) != score:
                warn("the last info's \"score\" is the return, in the place of the env's own")
            infos[i] |= {
                "terminal_observation": last,
                "TimeLimit.truncated": truncated,
                "episode": {"r": total, "l": length, "t": elapsed},
                "score": score,
                "win_share": share,
            }
            if truncated:  # A masked value target needs it.
                infos[i]["terminal_action_mask"] = mask if mask.any() else ~mask
        games = places[0][:: self._width].copy()
        if opponents := self.view.opponent_names(games):
            learners = games * self._width + self.view.seats[games] % self._width
            for slot, names in zip(learners.tolist(), opponents, strict=True):
                infos[slot]["opponents"] = names
        held = self._is_the_learners(slots).reshape(-1, self._width)
        for game, seat in np.argwhere(~held).tolist():
            # SB3 waits for an episode from every slot, and averages them: so give the learner's.
            other, own = slots[game * self._width + np.array([seat, held[game].argmax()])]
            infos[other]["episode"] = infos[own]["episode"].copy()
        self._returns[slots] = self._lengths[slots] = 0
        self.games_played += len(held)
        self.view.restart(games)
        self._note_starts(slots)

    def _is_the_learners(self, slots: Array) -> Array:
        held: Array = self.view.learns[slots]
        if isinstance(self.view, PettingZooAllSeatsView):
            held = held & self.view.backend.joined.ravel()[slots]
        return held

    def _note_starts(self, slots: Array) -> None:
        if isinstance(self.view, PettingZooView | PettingZooAllSeatsView):
            for i in slots.tolist():
                self._reset_infos[i] = self.view.reset_info(i)
        if self.backend.game:
            self._first_masks[slots] = self.backend.out.masks[self.view.places(slots)]
            self._unread[slots] = True
        if self._shaping:
            self._shaping.start(slots)

    @property
    def reset_infos(self) -> list[dict[str, Any]]:
        """Each slot's first info. Our games' masks are put in on demand, to keep steps quick."""
        for i in np.flatnonzero(self._unread).tolist():
            mask = {"action_mask": self._first_masks[i].copy()}
            self._reset_infos[i] = self._reset_infos[i] | mask
        self._unread[:] = False
        return self._reset_infos

    @reset_infos.setter
    def reset_infos(self, infos: list[dict[str, Any]]) -> None:
        self._reset_infos = infos

    def illegal_rate(self) -> float:
        """The share of the learner's actions that were illegal, since this was last asked."""
        rate = self._illegal / max(self._decisions, 1)
        self._illegal = self._decisions = 0
        return rate

    def action_masks(self) -> Array:
        """The learner's legal actions, shaped (envs, actions)."""
        return self.view.masks()


def _same(options: Any, others: Any) -> bool:
    return options is others or repr(options or {}) == repr(others or {})


def is_self(agent: Any) -> bool:
    return isinstance(agent, str) and agent.lower() == SELF


def has_self(agent: Any) -> bool:
    if isinstance(agent, Mixture):
        return any(map(has_self, itertools.compress(agent.members, agent.weights)))
    return is_self(agent)
