"""Any PettingZoo envs, stepped one by one behind the engine's interface."""

import contextlib
import copy
from array import array
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.core.config import Watcher
from dicegym.envs.core.engine import MAX_INDEX, Step
from dicegym.envs.core.kernels import EPISODE
from dicegym.envs.core.provenance import labelled
from dicegym.envs.core.rng import agent_noise, seating_lots, seed_bits
from .pettingzoo_envs import DiceParallelEnv
from .pettingzoo_inspect import engine_of, flat_spaces, provenance_of_env, sizes_of, split_mask

_IN_ARRAYS = ("action_mask", "illegal", "score", "win_share")
"""The info keys of our own envs, all of which a backend's arrays hold."""


def _shape(env: Any) -> str:
    """What the envs of one backend must have in common."""
    (size, actions), engine = sizes_of(env), engine_of(env)
    game = engine.game.spec.id if engine else "an env"
    return f"{game} with {len(env.possible_agents)} agents, {size} features and {actions} actions"


def _differ(one: Array, other: Array) -> bool:
    """Bytes are much quicker to compare, and are nearly always the same."""
    return one.tobytes() != other.tobytes() and not np.array_equal(one, other)


class PettingZooBackend:
    """Plays whole games: one is over when its last agent is done, whoever left before.

    A seat has an empty mask while its agent is absent, waits or has left. It keeps the last
    observation and info that its agent got, and when the game is over, that mask too.
    """

    lock = contextlib.nullcontext()
    """Each of our envs has its own."""

    def __init__(self, first: Any, make_env: Callable[[], Any], num_games: int) -> None:
        self.space, self.num_actions = flat_spaces(first)
        self.provenance = provenance_of_env(first)
        self._unseen = bool(self.provenance["wrappers"] and engine_of(first))
        if self._unseen:  # Only an observation can show whether the wrappers change it.
            self.provenance["altered"] = None
        labelled(self.space, self.provenance)
        self.envs = [first, *(make_env() for _ in range(num_games - 1))]
        first_shape, *others = dict.fromkeys(map(_shape, self.envs))
        if others:
            raise InputError(f"make_env made first {first_shape}, and then {others[0]}")
        if len({id(env.unwrapped) for env in self.envs}) < num_games:
            raise InputError("make_env must make a new env at each call")
        self.num_games = num_games
        self.all_env_ids = np.arange(num_games)
        self.num_players = len(first.possible_agents)
        self._seats = [{a: s for s, a in enumerate(env.possible_agents)} for env in self.envs]
        self._spaces = [
            [split_mask(env.observation_space(agent))[0] for agent in env.possible_agents]
            for env in self.envs
        ]
        self._first_actions = np.array(
            [[env.action_space(agent).start for agent in env.possible_agents] for env in self.envs]
        )
        self.engines = [engine for env in self.envs if (engine := engine_of(env))]
        self.game = self.engines[0].game if self.engines else None
        self.idle_action = self.game.idle_action if self.game else None
        self.read_rules()
        self._episodes = np.zeros(num_games, EPISODE)
        self.reset_arguments: list[dict[str, Any]] = [{} for _ in self.envs]
        self.history = [array("i") for _ in self.envs]
        """For each game, all seats' actions at each step so far, packed: games may be long."""
        self._started = self._drops_options = False
        out = Step.empty(num_games, self.num_players, self.space.shape[0], self.num_actions)
        out.observations.fill(0)
        self.out = out if self.game else out._replace(scores=out.scores.astype(float))
        self._last_masks = np.ones_like(out.masks)
        self.infos: list[list[dict[str, Any]]] = [[] for _ in self.envs]
        """For each game and seat, the env's own info."""
        self.joined = np.zeros((num_games, self.num_players), bool)
        """Whose agent has been in the game so far."""
        self.left = self.joined.copy()
        """Whose agent is done."""
        self.truncated = self.joined.copy()
        """Whose agent is done without having terminated."""

    @property
    def observations(self) -> Array:
        return self.out.observations

    @property
    def episodes(self) -> Array:
        return self._episodes["episode"]

    def read_rules(self) -> None:
        """Take up each env's rules, which may differ and may change."""
        rules = [engine.rules_array for engine in self.engines]
        self.rules_array = np.concatenate(rules) if rules else np.empty(0)

    def watch(self, watcher: Watcher | None) -> None:
        for engine in self.engines:
            engine.watch(watcher)

    def native_observations(self, features: str, env_ids: Array, seats: Array) -> Array:
        if not self.engines:
            raise InputError("an agent of dicegym's own games cannot play another env")
        return np.stack(
            [
                self.engines[game].observe(features)[0, seat]
                for game, seat in zip(env_ids, seats, strict=True)
            ]
        )

    def noise(self, env_ids: Array, seats: Array) -> Array:
        noise = np.empty(len(env_ids))
        agent_noise(self._episodes, env_ids, seats, noise)
        return noise

    def was_truncated(self, env_ids: Array, seats: Array) -> Array:
        truncated: Array = self.truncated[env_ids, seats]
        return truncated

    def infos_of(self, env_ids: Array, seats: Array) -> list[dict[str, Any]]:
        places = zip(env_ids.tolist(), seats.tolist(), strict=True)
        return [dict(self.infos[i][seat]) for i, seat in places]

    def lots(self, env_ids: Array) -> Array:
        lots = np.empty((len(env_ids), self.num_players))
        seating_lots(self._episodes, env_ids, lots)
        return lots

    def check_legal(self, actions: Array, env_ids: Array) -> None:
        """Left to each env."""

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        env_ids: Array | None = None,
        slots: Array | None = None,
    ) -> None:
        env_ids = self.all_env_ids if env_ids is None else env_ids
        episodes, options = self._episodes, dict(options or {})
        if seed is not None or not self._started:
            episodes["seed"][env_ids], episodes["slot"][env_ids] = seed_bits(seed), env_ids
            episodes["episode"][env_ids] = -1
        if slots is not None:
            episodes["slot"][env_ids] = slots
        # As in an engine, these two number the batch's games, and those that follow them.
        if self.game and "slot" in options:
            first = checks.integer("slot", options.pop("slot"), 0, MAX_INDEX)
            episodes["slot"][env_ids] = first + np.arange(len(env_ids))
        if self.game and "episode" in options:
            first = checks.integer("episode", options.pop("episode"), 0, MAX_INDEX)
            episodes["episode"][env_ids] = first - 1
        self._started = True
        for i in env_ids.tolist():
            episodes["episode"][i] += 1
            self._start(i, options)
            if self.game and not self._drops_options and not self._is_numbered(i):
                self._drops_options = True
                warn(
                    "a wrapper does not pass on reset's options, so its dice are not the env's own"
                )
                self._start(i, options)

    def _start(self, i: int, options: dict[str, Any]) -> None:
        """Our games tell their episodes apart by two options, and others only by the seed."""
        seed, slot, episode, _ = self._episodes[i].item()
        if not self.game or (self._drops_options and (slot or episode)):
            seed = int(np.random.SeedSequence([seed, slot, episode]).generate_state(1)[0] >> 1)
        numbers = {"slot": slot, "episode": episode} if self.game else {}
        self.reset_arguments[i] = {"seed": seed, "options": numbers | options or None}
        self.replay(i)

    def _is_numbered(self, i: int) -> bool:
        state, wanted = self.engines[i].states[0], self._episodes[i]
        return bool(state["slot"] == wanted["slot"] and state["episode"] == wanted["episode"])

    def replay(self, i: int) -> None:
        """Put game `i` at the start of its current episode."""
        env, out = self.envs[i], self.out
        out.terminated[i] = out.truncated[i] = out.scores[i] = out.win_shares[i] = 0
        out.observations[i] = out.rewards[i] = out.illegal[i] = self._episodes["steps"][i] = 0
        self.joined[i] = self.left[i] = self.truncated[i] = False
        self._last_masks[i] = True
        del self.history[i][:]
        result = env.reset(**copy.deepcopy(self.reset_arguments[i]))
        infos = env.infos if isinstance(env, AECEnv) else result[1]
        self.infos[i] = [self._own_info(infos.get(agent, {})) for agent in self._seats[i]]
        if isinstance(env, AECEnv):
            self._read_turn(i)
        else:
            self._read_all(i, result[0], {}, {}, infos)
        if not (self.game or self.joined[i].any()):
            raise InputError("the env has no agent in play after reset")
        self._keep_score(i)

    def step(self, actions: Array, env_ids: Array) -> None:
        out = self.out
        allowed = np.take_along_axis(out.masks[env_ids], actions[env_ids, :, None], 2)[..., 0]
        out.illegal[env_ids] = ~allowed & out.masks[env_ids].any(2)
        out.rewards[env_ids] = 0
        self._episodes["steps"][env_ids] += 1
        for i in env_ids.tolist():
            env = self.envs[i]
            self.history[i].extend(actions[i].tolist())
            numbers = (actions[i] + self._first_actions[i]).tolist()
            chosen = dict(zip(self._seats[i], numbers, strict=True))
            if isinstance(env, AECEnv):
                env.step(chosen[env.agent_selection])
                self._pay(i, env.rewards)
                self._read_turn(i)
            else:
                seen, rewards, *rest = env.step({agent: chosen[agent] for agent in env.agents})
                inner = env.unwrapped
                if type(inner) is DiceParallelEnv and inner._actions[0].tolist() != numbers:
                    self._note_changed_mask_or_action()
                self._pay(i, rewards)
                self._read_all(i, seen, *rest)
            self._keep_score(i)

    def cut_off(self, i: int) -> None:
        """End game `i` as a time limit would."""
        env, playing = self.envs[i], self.joined[i] & ~self.left[i]
        for agent, seat in self._seats[i].items():
            if playing[seat] and isinstance(env, AECEnv):
                self._read(i, seat, env.observe(agent), env.infos[agent])
        self.truncated[i] |= playing
        self.left[i] |= playing
        self._end(i)

    def flat(self, i: int, seat: int, observation: Any) -> Array:
        """One of the env's observations, as `out` would hold it."""
        return np.asarray(
            spaces.flatten(self._spaces[i][seat], split_mask(observation)[0]), np.float32
        )

    def _pay(self, i: int, rewards: Mapping[Any, Any]) -> None:
        self.out.rewards[i] += [rewards.get(agent, 0) for agent in self._seats[i]]

    def _keep_score(self, i: int) -> None:
        out = self.out
        if self.engines:
            engine = self.engines[i]
            out.scores[i], out.win_shares[i] = engine.out.scores[0], engine.out.win_shares[0]
            self._episodes["steps"][i] = engine.states["steps"][0]
        else:
            out.scores[i] += out.rewards[i]
        if not (self.joined[i] & ~self.left[i]).any():
            self._end(i)

    def _end(self, i: int) -> None:
        """In other people's games, the score is the return, and the highest that took part wins."""
        out = self.out
        out.truncated[i] = self.truncated[i].any()
        out.terminated[i] = not out.truncated[i]
        out.masks[i] = self._last_masks[i]
        if not self.game:
            # The same rewards in another order must still be a tie.
            top = np.isclose(out.scores[i], out.scores[i, self.joined[i]].max(), 1e-12, 1e-12)
            best = top & self.joined[i]
            out.win_shares[i] = best / best.sum()

    def _note_who_plays(
        self, i: int, terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]
    ) -> tuple[list[Any], list[Any]]:
        """The agents that are in play, and those that have just left."""
        present, seats = set(self.envs[i].agents), self._seats[i]
        if unknown := present - seats.keys():
            raise InputError(f"the env's agent {unknown.pop()} is not among its possible_agents")
        playing, leaving = [], []
        for agent, seat in seats.items():
            terminated = terminations.get(agent, self.left[i, seat])
            truncated = truncations.get(agent, False)
            if agent in present and not (terminated or truncated):
                self.joined[i, seat] = True
                self.left[i, seat] = self.truncated[i, seat] = False
                playing.append(agent)
            elif not self.left[i, seat] and (self.joined[i, seat] or self.game):
                self.left[i, seat], self.truncated[i, seat] = True, truncated and not terminated
                leaving.append(agent)
        return playing, leaving

    def _read_all(
        self,
        i: int,
        observations: Mapping[Any, Any],
        terminations: Mapping[Any, Any],
        truncations: Mapping[Any, Any],
        infos: Mapping[Any, Any],
    ) -> None:
        playing, leaving = self._note_who_plays(i, terminations, truncations)
        self.out.masks[i] = False
        for agent in playing + leaving:
            self._read(i, self._seats[i][agent], observations.get(agent), infos.get(agent, {}))

    def _read_turn(self, i: int) -> None:
        """Take the last steps of the agents that are done, up to one that has a move."""
        env, seats = self.envs[i], self._seats[i]
        self.out.masks[i] = False
        while True:
            playing, _ = self._note_who_plays(i, env.terminations, env.truncations)
            for agent in [env.agent_selection] if playing else env.agents:
                self._read(i, seats[agent], env.observe(agent), env.infos[agent])
            if not playing or (agent := env.agent_selection) in playing:
                return
            env.step(None)
            if agent in env.agents:
                raise InputError(f"{agent} is done, but stays among the agents after step(None)")
            self._pay(i, env.rewards)

    def _read(self, i: int, seat: int, observation: Any, info: Mapping[str, Any]) -> None:
        self.infos[i][seat] = self._own_info(info)
        playing = self.joined[i, seat] and not self.left[i, seat]
        if observation is None:
            if playing:
                raise InputError(f"the env gives {[*self._seats[i]][seat]} no observation")
            return
        vector, mask = split_mask(observation)
        mask = info.get("action_mask") if mask is None else mask
        if mask is None and self.engines:
            mask = self._games_own_mask(i, seat)
        if mask is not None and np.size(mask) != self.num_actions:
            raise invalid_value("the action_mask", mask, f"{self.num_actions} flags")
        self.out.observations[i, seat] = spaces.flatten(self._spaces[i][seat], vector)
        self._last_masks[i, seat] = True if mask is None else mask
        if not playing:
            return
        self.out.masks[i, seat] = self._last_masks[i, seat]
        if self.engines:
            engine = self.engines[i]
            if self._unseen:
                self._unseen, self.provenance["altered"] = False, False
            if _differ(self.out.observations[i, seat], engine.observations[0, seat]):
                self.provenance["altered"] = True
            elif _differ(self.out.masks[i, seat], engine.out.masks[0, seat]):
                self._note_changed_mask_or_action()

    def _games_own_mask(self, i: int, seat: int) -> Array:
        """For one of our games, behind a wrapper that has dropped the mask."""
        mask: Array = self.engines[i].out.masks[0, seat]
        if len(mask) != self.num_actions:
            raise InputError(
                f'a wrapper gives the game {self.num_actions} actions, but no "action_mask" for '
                "them: put one into the observation or the info"
            )
        return mask

    def _own_info(self, info: Mapping[str, Any]) -> dict[str, Any]:
        own = {key: info[key] for key in info if not (self.game and key in _IN_ARRAYS)}
        with contextlib.suppress(TypeError):  # It may hold a lock or a file.
            own = copy.deepcopy(own) if own else own  # Envs may go on changing theirs.
        return own

    def _note_changed_mask_or_action(self) -> None:
        """An agent may or may not come to rely on such a change, so `altered` becomes unknown."""
        self.provenance["altered"] = self.provenance["altered"] or None
