"""An agent's own copy of each game that it is in, behind its own wrappers.

A shadow makes the same moves as the real game. The agent sees it through the wrappers, and what
they make of its action is played in both. Nothing else of theirs can reach the real game.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.envs.adapters.description import wrap
from dicegym.envs.adapters.pettingzoo_backend import PettingZooBackend
from dicegym.envs.adapters.pettingzoo_envs import DiceParallelEnv
from dicegym.envs.adapters.pettingzoo_inspect import provenance_of_env, unwrapped_config
from dicegym.envs.core.dispatch import own_features
from dicegym.envs.core.engine import Engine, Snapshot

Backend = Engine | PettingZooBackend
_ONLY = 0
_ONLY_GAME = np.array([_ONLY])


class _ParallelTap(BaseParallelWrapper):  # type: ignore[misc]
    """Lies under the wrappers, and hands what they ask of the env to its shadow."""

    def __init__(self, env: Any, shadow: "Shadow") -> None:
        super().__init__(env)
        self._shadow = shadow

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        return self._shadow.keep(self._shadow.on_reset(seed, options))

    def step(self, actions: Mapping[Any, Any]) -> Any:
        return self._shadow.keep(self.env.step(self._shadow.on_step(actions)))


class _AECTap(BaseWrapper):  # type: ignore[misc]
    def __init__(self, env: Any, shadow: "Shadow") -> None:
        super().__init__(env)
        self._shadow = shadow

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._shadow.on_reset(seed, options)

    def step(self, action: Any) -> None:
        agent = self.env.agent_selection
        if not (self.env.terminations[agent] or self.env.truncations[agent]):
            action = self._shadow.on_step({agent: action})[agent]
        self.env.step(action)


class Shadow:
    """A wrapped copy of game `i` in `real`, for the `WrappedAgent` in `seat`."""

    def __init__(self, owner: Any, real: Backend, i: int, seat: int) -> None:
        self._owner, self._real, self._i, self._seat = owner, real, i, seat
        env: Any = owner.inner_env.make_env() if owner.inner_env.make_env else None
        config = unwrapped_config(env) if env else owner.inner_env.config
        in_turns = isinstance(real, PettingZooBackend) and isinstance(real.envs[i], AECEnv)
        # One of our games is copied from the real one's state. Any other is played anew.
        self._source: tuple[Engine, int] | None = None
        if config and not (in_turns or isinstance(env, AECEnv)):
            self._source = (real, i) if isinstance(real, Engine) else (real.engines[i], 0)
            game = self._source[0].game.variation(self._source[1])
            env = DiceParallelEnv(replace(config, game=game))
            env._engine._warned = True  # Illegal actions are for the real game to report.
        elif not (
            env
            and isinstance(real, PettingZooBackend)
            and in_turns == isinstance(env, AECEnv)
            and provenance_of_env(env)["wrappers"] == real.provenance["wrappers"]
        ):
            raise InputError(
                f"{owner.name} cannot play behind its wrappers here: this env has other wrappers "
                f"or another API (AEC or Parallel) than {owner.inner_env.name}, which it was "
                "loaded for"
            )
        self._env: Any = env
        self._agents = list(env.possible_agents)
        self._first_actions = [int(self._env.action_space(a).start) for a in self._agents]
        wrapped = wrap((_AECTap if in_turns else _ParallelTap)(env, self), owner.wrappers)
        if isinstance(wrapped, AECEnv) != in_turns or wrapped.possible_agents != self._agents:
            raise self._changes_the_game("they change its API (AEC or Parallel) or its agents")
        self._seen = PettingZooBackend(wrapped, list, 1)
        self._last: Mapping[Any, Any] = {}
        self._start: dict[str, Any] | None = None
        self._settle: Callable[[Any], Array] | None = None

    def start(self) -> None:
        """Join the real game where it stands."""
        real = self._real
        if self._source:
            state = self._source[0].states[self._source[1]]
            options = {key: int(state[key]) for key in ("slot", "episode")}
            self._start = {"seed": int(state["seed"]), "options": options}
        elif isinstance(real, PettingZooBackend):
            self._start = real.reset_arguments[self._i]
        self._seen.reset_arguments[_ONLY] = self._start or {}
        self._seen.replay(_ONLY)
        if self._start is not None:
            raise self._changes_the_game("they do not reset the env that they are given")
        if not self._source and isinstance(real, PettingZooBackend):
            for past in np.array(real.history[self._i], np.int64).reshape(-1, real.num_players):
                self._step(past, lambda _, past=past: past)  # type: ignore[misc]

    def on_reset(self, seed: int | None, options: Any) -> Any:
        start, self._start = self._start, None
        if start is None:
            raise self._changes_the_game("they start games of their own")
        added = {*(options or {})} - {*(start["options"] or {})}
        if added or seed not in (None, start["seed"]):
            raise self._changes_the_game("they change the seed or the options of reset")
        result = self._env.reset(**start)
        if not self._source:
            return result
        engine, row = self._source
        rules = engine.game.variation(row).rules
        if self._env.rules != rules:
            raise self._changes_the_game("they change its rules")
        # A batch's games may have time limits of their own.
        self._env._engine.rules_array = engine.rules_array[[row % len(engine.rules_array)]]
        state = engine.states[row : row + 1].view(np.uint8)
        return self._env.restore(Snapshot(rules, state, engine.script))

    def keep(self, result: Any) -> Any:
        """A Parallel env cannot be asked for its observations again, and wrappers may edit them."""
        if not self._source:
            self._last = copy.deepcopy(result[0])
        return result

    def look(self) -> tuple[Array, Array]:
        """The agent's observation and mask, once it is sure that this is still the real game."""
        real, seen = self._real.out, self._seen.out
        if seen.terminated[_ONLY] or seen.truncated[_ONLY]:
            raise self._changes_the_game("they end it early")
        if not self._is_in_step():
            raise self._changes_the_game(
                "behind them it takes another course. The cause may also be the env here, if it "
                "has other rules or wrappers, or does not repeat a game from its seed"
            )
        mask = seen.masks[_ONLY, self._seat]
        if mask.any() != real.masks[self._i, self._seat].any():
            raise self._changes_the_game("they change who is to move")
        if self._seen.provenance["altered"] and own_features(self._owner.agent):
            raise InputError(
                f"{self._owner.name} needs plain observations, and its wrappers "
                f"({', '.join(self._owner.wrapper_names)}) change them: leave those out"
            )
        return seen.observations[_ONLY, self._seat], mask

    def _is_in_step(self) -> bool:
        if self._source:
            engine, row = self._source
            return bool(self._env._engine.states.tobytes() == engine.states[row].tobytes())
        real: Any = self._real
        movers = np.flatnonzero(real.out.masks[self._i].any(1)).tolist()
        return all(
            np.array_equal(
                real.flat(self._i, seat, self._observe(self._agents[seat])),
                real.out.observations[self._i, seat],
            )
            for seat in movers
        )

    def _observe(self, agent: Any) -> Any:
        return self._env.observe(agent) if isinstance(self._env, AECEnv) else self._last[agent]

    def play(self, actions: Array, then: Sequence["Shadow"]) -> None:
        """Put into `actions`, one for each seat, what the wrappers make of this seat's.

        Wrappers tell that only on their way into a step, which needs the other seats' actions.
        So the steps of a game's shadows are nested, and each waits for those in `then`.
        """

        def settle(own: int | None) -> Array:
            if own is not None:
                name = f"the action that the wrappers of {self._owner.name} give"
                actions[self._seat] = checks.integer(
                    name, own, 0, self._real.out.masks.shape[2] - 1
                )
            if then:
                then[0].play(actions, then[1:])
            return actions

        self._step(actions, settle, actions[self._seat])

    def _step(self, actions: Array, settle: Callable[[Any], Array], own: int | None = None) -> None:
        # Rivals choose outside these wrappers, which may not know or allow their actions.
        masks = self._seen.out.masks[_ONLY]
        shown = [
            action if action < len(mask) and mask[action] else mask.argmax()
            for action, mask in zip(actions.tolist(), masks, strict=True)
        ]
        if own is not None:
            shown[self._seat] = own
        self._settle = settle
        self._seen.step(np.array([shown]), _ONLY_GAME)
        if self._settle is not None:
            raise self._changes_the_game("they skip its steps")

    def on_step(self, actions: Mapping[Any, Any]) -> dict[Any, int]:
        settle, self._settle = self._settle, None
        if settle is None:
            raise self._changes_the_game("they take steps of their own")
        own = actions.get(self._agents[self._seat])
        settled = settle(None if own is None else own - self._first_actions[self._seat])
        numbers = dict(zip(self._agents, (settled + self._first_actions).tolist(), strict=True))
        return {agent: numbers[agent] for agent in self._env.agents}

    def _changes_the_game(self, how: str) -> InputError:
        return InputError(
            f"the wrappers of {self._owner.name} ({', '.join(self._owner.wrapper_names)}) change "
            f"the game itself, which all players share: {how}"
        )


class Shadows:
    """One agent's, for a batch of games: what `PolicyDispatcher` takes as an `OwnView`."""

    def __init__(self, owner: Any, real: Backend) -> None:
        self._owner, self._real = owner, real
        self._shadows: dict[tuple[int, int], Shadow] = {}
        self._started = np.zeros((real.num_games, real.num_players), bool)

    def forget(self, env_ids: Array) -> None:
        self._started[env_ids] = False

    def look(self, env_ids: Array, seats: Array, live: Array) -> tuple[Array, Array]:
        seen = self._owner.seen_env
        observations = np.zeros((len(env_ids), seen.observation_size), np.float32)
        masks = np.zeros((len(env_ids), seen.num_actions), bool)
        for row in np.flatnonzero(live).tolist():
            observations[row], masks[row] = self.at(int(env_ids[row]), int(seats[row])).look()
        return observations, masks

    def at(self, i: int, seat: int) -> Shadow:
        if (i, seat) not in self._shadows:
            self._shadows[i, seat] = Shadow(self._owner, self._real, i, seat)
        if not self._started[i, seat]:
            self._shadows[i, seat].start()
            self._started[i, seat] = True
        return self._shadows[i, seat]
