"""PettingZoo envs, stepped one by one behind the engine's interface."""

import contextlib
import copy
from abc import ABC, abstractmethod
from array import array
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias, cast

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.adapters.pettingzoo_inspect import PettingZooEnv, flat_spaces, split_mask
from dicegym.envs.core.game import Game
from dicegym.envs.core.kernels import EPISODE
from dicegym.envs.core.provenance import Provenance, labelled
from dicegym.envs.core.rng import agent_noise, seating_lots, seed_bits
from dicegym.envs.stepping.engine import Engine
from dicegym.envs.stepping.numbering import number_episodes
from dicegym.envs.stepping.outputs import Step

AgentId: TypeAlias = Hashable
Info: TypeAlias = dict[str, object]


def first_actions(env: PettingZooEnv) -> list[int]:
    """Return each seat's lowest action, since a `Discrete` space need not start at 0."""
    return [int(cast(spaces.Discrete, env.action_space(a)).start) for a in env.possible_agents]


def _is_vector(space: spaces.Space[Any], shape: tuple[int, ...]) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.float32 and space.shape == shape


class Seat(NamedTuple):
    """One seat of one game, with views of its rows in the backend's arrays.

    Writing into a view that is at hand takes half as long as indexing the whole array.
    """

    number: int
    space: spaces.Space[Any]
    is_flat: bool
    """Whether the env's observations are float32 vectors already."""
    observation: Array
    mask: Array
    last_mask: Array


class PettingZooBackend(ABC):
    """Plays whole games. A game is over when its last agent is done, even if others left earlier.

    A seat has an empty mask while its agent is absent, waits for its turn or has left. The seat
    keeps the last observation and info of its agent, and once the game is over, the last mask too.
    Subclasses say how episodes are seeded and scored.
    """

    lock = contextlib.nullcontext()
    """The backend needs no lock, since each of dicegym's envs has its own."""
    game: Game | None = None
    engines: Sequence[Engine] = ()
    idle_action: int | None = None
    _every_seat_plays: ClassVar[bool] = False
    _numbering_options: ClassVar[tuple[str, ...]] = ()
    """The `reset` options that set the games' slots and episodes.

    The backend reads these itself.
    """
    _keys_in_arrays: ClassVar[frozenset[str]] = frozenset()
    """The info keys whose values are in `out`, and are left out of `infos`."""

    def __init__(self, envs: list[PettingZooEnv], provenance: Provenance) -> None:
        self.envs, self.provenance = envs, provenance
        self.space, self.num_actions = flat_spaces(envs[0])
        labelled(self.space, provenance)
        self.num_games, self.num_players = len(envs), len(envs[0].possible_agents)
        self.all_env_ids = np.arange(self.num_games)
        self.rules_array = np.empty(0)
        self._spaces = [
            {agent: split_mask(env.observation_space(agent))[0] for agent in env.possible_agents}
            for env in envs
        ]
        self._first_actions = np.array([first_actions(env) for env in envs])
        self._episodes = np.zeros(self.num_games, EPISODE)
        self._started = False
        self.reset_arguments: list[dict[str, Any]] = [{} for _ in envs]
        """For each game, the keywords of the `reset` that started its episode."""
        self.history = [array("i") for _ in envs]
        """For each game, all seats' actions at each step so far. Packed, as games may be long."""
        shape = self.num_games, self.num_players
        self.out = Step.empty(*shape, self.space.shape[0], self.num_actions)
        self.out.observations.fill(0)
        self._last_masks = np.ones_like(self.out.masks)
        self._listed: list[list[AgentId]] = [[] for _ in envs]
        """For each game, a copy of the env's `agents`, which is slow to read through wrappers."""
        self._playing: list[list[AgentId]] = [[] for _ in envs]
        """For each game, the listed agents that are not done."""
        self._to_move: list[list[AgentId]] = [[] for _ in envs]
        """For each game, the agents whose masks are in `out`."""
        self.infos: list[list[Info]] = [[] for _ in envs]
        """For each game and seat, the env's own info."""
        self.joined = np.zeros(shape, bool)
        """Whether a seat's agent has been in the game so far."""
        self.left = np.zeros(shape, bool)
        """Whether a seat's agent is done."""
        self.truncated = np.zeros(shape, bool)
        """Whether a seat's agent is done without having terminated."""

    @cached_property
    def _seats(self) -> list[dict[AgentId, Seat]]:
        flat, arrays = self.space.shape, (self.out.observations, self.out.masks, self._last_masks)
        return [
            {
                agent: Seat(seat, space, _is_vector(space, flat), *(a[i, seat] for a in arrays))
                for seat, (agent, space) in enumerate(by_agent.items())
            }
            for i, by_agent in enumerate(self._spaces)
        ]

    def __getstate__(self) -> dict[str, object]:
        """Leave out the cached views, since a copy needs views of its own arrays."""
        cached = {
            k for k in vars(self) if isinstance(getattr(type(self), k, None), cached_property)
        }
        return {name: value for name, value in vars(self).items() if name not in cached}

    @property
    def observations(self) -> Array:
        return self.out.observations

    @property
    def episodes(self) -> Array:
        return self._episodes["episode"]

    @property
    def slots(self) -> Array:
        return self._episodes["slot"]

    @abstractmethod
    def native_observations(self, features: str, env_ids: Array, seats: Array) -> Array: ...

    def read_rules(self) -> None:  # noqa: B027
        """Read the envs' rules again, after an attribute such as the time limit was set."""

    def noise(self, env_ids: Array, seats: Array) -> Array:
        noise = np.empty(len(env_ids))
        agent_noise(self._episodes, env_ids, seats, noise)
        return noise

    def lots(self, env_ids: Array) -> Array:
        lots = np.empty((len(env_ids), self.num_players))
        seating_lots(self._episodes, env_ids, lots)
        return lots

    def was_truncated(self, env_ids: Array, seats: Array) -> Array:
        truncated: Array = self.truncated[env_ids, seats]
        return truncated

    def infos_of(self, env_ids: Array, seats: Array) -> list[Info]:
        places = zip(env_ids.tolist(), seats.tolist(), strict=True)
        return [dict(self.infos[i][seat]) for i, seat in places]

    def check_legal(self, actions: Array, env_ids: Array) -> None:  # noqa: B027
        """Do nothing, since each env deals with illegal actions itself."""

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, object] | None = None,
        env_ids: Array | None = None,
        slots: Array | None = None,
    ) -> None:
        env_ids = self.all_env_ids if env_ids is None else env_ids
        options = dict(options or {})
        numbers = {key: options.pop(key) for key in self._numbering_options if key in options}
        new_seed = seed_bits(seed) if seed is not None or not self._started else None
        records = self._episodes[env_ids]
        number_episodes(records, env_ids, new_seed, numbers, slots)
        records["episode"] += 1
        self._episodes[env_ids], self._started = records, True
        for i in env_ids.tolist():
            self._start_episode(i, options)

    @abstractmethod
    def _start_episode(self, i: int, options: dict[str, object]) -> None:
        """Set the `reset_arguments` of game `i` from its seed, slot and episode, and `replay`."""

    def _episode_seed(self, i: int) -> int:
        """Hash a game's seed, slot and episode into one seed, for an env that takes only a seed."""
        seed, slot, episode, _ = self._episodes[i].item()
        return int(np.random.SeedSequence([seed, slot, episode]).generate_state(1)[0] >> 1)

    def replay(self, i: int) -> None:
        """Put game `i` at the start of its current episode."""
        env, out = self.envs[i], self.out
        out.terminated[i] = out.truncated[i] = out.scores[i] = out.win_shares[i] = 0
        out.observations[i] = out.rewards[i] = out.illegal[i] = self._episodes["steps"][i] = 0
        self.joined[i] = self.left[i] = self.truncated[i] = False
        out.masks[i], self._last_masks[i] = False, True
        self._playing[i], self._to_move[i] = [], []
        del self.history[i][:]
        result = env.reset(**copy.deepcopy(self.reset_arguments[i]))
        infos = env.infos if isinstance(env, AECEnv) else result[1]
        self.infos[i] = [self._copied_info(infos.get(agent, {})) for agent in self._seats[i]]
        if isinstance(env, AECEnv):
            goes_on = self._read_turn(i)
        else:
            goes_on = self._read_all(i, result[0], {}, {}, infos)
        self._finish_step(i, goes_on)

    def step(self, actions: Array, env_ids: Array) -> None:
        out = self.out
        out.illegal[env_ids] = out.rewards[env_ids] = 0
        self._episodes["steps"][env_ids] += 1
        given = actions.take(env_ids, 0)
        numbered = given + self._first_actions.take(env_ids, 0)
        for i, indices, numbers in zip(
            env_ids.tolist(), given.tolist(), numbered.tolist(), strict=True
        ):
            env, seats = self.envs[i], self._seats[i]
            self.history[i].extend(indices)
            for agent in self._to_move[i]:
                seat = seats[agent]
                if not seat.mask.item(indices[seat.number]) and seat.mask.any():
                    out.illegal[i, seat.number] = True
            if isinstance(env, AECEnv):
                env.step(numbers[seats[env.agent_selection].number])
                self._add_rewards(i, env.rewards)
                goes_on = self._read_turn(i)
            else:
                chosen = {agent: numbers[seats[agent].number] for agent in self._listed[i]}
                seen, rewards, terminations, truncations, infos = env.step(chosen)
                self._after_parallel_step(i, numbers)
                self._add_rewards(i, rewards)
                goes_on = self._read_all(i, seen, terminations, truncations, infos)
            self._finish_step(i, goes_on)

    def cut_off(self, i: int) -> None:
        """End game `i` as a time limit would."""
        env, playing = self.envs[i], self.joined[i] & ~self.left[i]
        self._set_to_move(i, [])
        for agent, seat in self._seats[i].items():
            if playing[seat.number] and isinstance(env, AECEnv):
                self._read_seat(i, agent, env.observe(agent), env.infos[agent])
        self.truncated[i] |= playing
        self.left[i] |= playing
        self._end_game(i)

    def flatten(self, i: int, seat: int, observation: object) -> Array:
        """Turn one of the env's observations into the vector that `out` would hold."""
        space = [*self._spaces[i].values()][seat]
        return np.asarray(spaces.flatten(space, split_mask(observation)[0]), np.float32)

    def _after_parallel_step(self, i: int, actions: list[int]) -> None:  # noqa: B027
        """Inspect a Parallel env that was just given these actions."""

    def _add_rewards(self, i: int, rewards: Mapping[AgentId, float]) -> None:
        for agent, seat in self._seats[i].items():
            if reward := rewards.get(agent, 0):  # Most rewards are 0.
                self.out.rewards[i, seat.number] += reward

    def _finish_step(self, i: int, goes_on: bool) -> None:
        self._update_scores(i)
        if goes_on:
            self._after_observing(i)
        else:
            self._end_game(i)

    @abstractmethod
    def _update_scores(self, i: int) -> None:
        """Bring game `i`'s scores in `out` up to date, after a reset or a step."""

    def _end_game(self, i: int) -> None:
        out = self.out
        out.truncated[i] = self.truncated[i].any()
        out.terminated[i] = not out.truncated[i]
        out.masks[i] = self._last_masks[i]

    def _update_presence(
        self, i: int, terminations: Mapping[AgentId, bool], truncations: Mapping[AgentId, bool]
    ) -> tuple[list[AgentId], list[AgentId]]:
        """Note who has joined or left. Return the agents in play, and those that have just left."""
        self._listed[i] = listed = [*self.envs[i].agents]
        some_are_done = any(terminations.values()) or any(truncations.values())
        if listed and listed == self._playing[i] and not some_are_done:
            return self._playing[i], []
        present, seats = set(listed), self._seats[i]
        if unknown := present - seats.keys():
            raise InputError(f"the env's agent {unknown.pop()} is not among its possible_agents")
        playing, leaving = [], []
        for seat, agent in enumerate(seats):
            terminated = terminations.get(agent, self.left[i, seat])
            truncated = truncations.get(agent, False)
            if agent in present and not (terminated or truncated):
                self.joined[i, seat] = True
                self.left[i, seat] = self.truncated[i, seat] = False
                playing.append(agent)
            elif not self.left[i, seat] and (self.joined[i, seat] or self._every_seat_plays):
                self.left[i, seat], self.truncated[i, seat] = True, truncated and not terminated
                leaving.append(agent)
        self._playing[i] = playing
        return playing, leaving

    def _set_to_move(self, i: int, agents: list[AgentId]) -> None:
        """Give the move to `agents`. The seats that lose it keep their masks as their last."""
        for agent in self._to_move[i]:
            if agent not in agents:
                seat = self._seats[i][agent]
                seat.last_mask[...], seat.mask[...] = seat.mask, False
        self._to_move[i] = agents

    def _read_all(
        self,
        i: int,
        observations: Mapping[AgentId, object],
        terminations: Mapping[AgentId, bool],
        truncations: Mapping[AgentId, bool],
        infos: Mapping[AgentId, Info],
    ) -> bool:
        """Read what a Parallel env has returned, and tell whether any agent is still in play."""
        playing, leaving = self._update_presence(i, terminations, truncations)
        if playing is not self._to_move[i]:
            self._set_to_move(i, playing)
        for agent in playing + leaving:
            self._read_seat(i, agent, observations.get(agent), infos.get(agent, {}))
        return bool(playing)

    def _read_turn(self, i: int) -> bool:
        """Read an AEC env, and tell whether some agent has a move.

        Finished agents are removed on the way, with `step(None)`.
        """
        env = self.envs[i]
        while True:
            playing, _ = self._update_presence(i, env.terminations, env.truncations)
            selected = [env.agent_selection] if playing else env.agents
            has_a_move = bool(playing) and selected[0] in playing
            self._set_to_move(i, selected if has_a_move else [])
            for agent in selected:
                self._read_seat(i, agent, env.observe(agent), env.infos[agent])
            if has_a_move or not playing:
                return has_a_move
            env.step(None)
            if agent in env.agents:
                raise InputError(f"{agent} is done, but stays among the agents after step(None)")
            self._add_rewards(i, env.rewards)

    def _read_seat(self, i: int, agent: AgentId, observation: object, info: Info) -> None:
        number, space, is_flat, own_observation, own_mask, last_mask = self._seats[i][agent]
        self.infos[i][number] = self._copied_info(info)
        has_a_move = agent in self._to_move[i]
        if observation is None:
            if has_a_move:
                raise InputError(f"the env gives {agent} no observation")
            return
        content, mask = split_mask(observation)
        given = info.get("action_mask") if mask is None else mask
        mask = self._default_mask(i, number) if given is None else np.asarray(given)
        if mask.size != self.num_actions:
            raise invalid_value("the action_mask", given, f"{self.num_actions} flags")
        own_observation[...] = content if is_flat else spaces.flatten(space, content)
        (own_mask if has_a_move else last_mask)[...] = mask

    @abstractmethod
    def _default_mask(self, i: int, seat: int) -> Array:
        """Return the mask of a seat for which the env gives none."""

    def _after_observing(self, i: int) -> None:  # noqa: B027
        """Inspect the observations and masks that `out` now holds for the seats with a move."""

    def _copied_info(self, info: Info) -> Info:
        """Copy an info deeply where that is possible, since an env may go on changing it."""
        if self._keys_in_arrays.issuperset(info):
            return {}
        own = {key: info[key] for key in info if key not in self._keys_in_arrays}
        with contextlib.suppress(TypeError):  # It may hold a lock or a file.
            own = copy.deepcopy(own)
        return own
