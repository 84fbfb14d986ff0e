"""A shadow is an agent's private copy of a game, behind that agent's own wrappers.

The shadow makes the same moves as the real game. The agent observes it through the wrappers, and
the action that comes out of the wrappers is played in both games. Nothing else that the wrappers
do can reach the real game.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.adapters.description import EnvDescription, Wrapper, name_of_function, wrap
from dicegym.envs.adapters.pettingzoo_envs import DiceParallelEnv
from dicegym.envs.adapters.pettingzoo_inspect import (
    PettingZooEnv,
    provenance_of_env,
    unwrapped_config,
)
from dicegym.envs.backends.open_envs import backend_of
from dicegym.envs.backends.pettingzoo_backend import AgentId, PettingZooBackend, first_actions
from dicegym.envs.core.provenance import WrapperEffect, wrapper_effect
from dicegym.envs.stepping.backend import BatchBackend
from dicegym.envs.stepping.engine import Engine
from dicegym.envs.stepping.snapshots import Snapshot

Options = Mapping[str, object] | None
Resolve = Callable[[int | None], Array]
"""Takes the action that has come out of the wrappers, and returns the actions of all seats."""
_ONLY = 0
_ONLY_GAME = np.array([_ONLY])


class Wrapping(NamedTuple):
    """The wrappers of one agent."""

    owner: str
    wrappers: Sequence[Wrapper]
    inner_env: EnvDescription
    """The env that the wrappers are put around."""

    @property
    def listed(self) -> str:
        return ", ".join(map(name_of_function, self.wrappers))


class _ParallelTap(BaseParallelWrapper):  # type: ignore[misc]
    """The innermost wrapper. It hands the calls that reach the env over to the shadow."""

    def __init__(self, env: PettingZooEnv, shadow: "Shadow") -> None:
        super().__init__(env)
        self._shadow = shadow

    def reset(self, seed: int | None = None, options: Options = None) -> tuple[Any, ...]:
        return self._shadow.keep_observations(self._shadow.on_reset(seed, options))

    def step(self, actions: Mapping[AgentId, int]) -> tuple[Any, ...]:
        return self._shadow.keep_observations(self.env.step(self._shadow.on_step(actions)))


class _AECTap(BaseWrapper):  # type: ignore[misc]
    """Does for an AEC env what `_ParallelTap` does."""

    def __init__(self, env: PettingZooEnv, shadow: "Shadow") -> None:
        super().__init__(env)
        self._shadow = shadow

    def reset(self, seed: int | None = None, options: Options = None) -> None:
        self._shadow.on_reset(seed, options)

    def step(self, action: int) -> None:
        agent = self.env.agent_selection
        if not (self.env.terminations[agent] or self.env.truncations[agent]):
            action = self._shadow.on_step({agent: action})[agent]
        self.env.step(action)


class Shadow:
    """A wrapped copy of game `i` of the backend `real`, for the agent in `seat`.

    A Parallel env of dicegym's is copied from the real game's state. Any other env is reset with
    the same seed, and replays the real game's moves.
    """

    def __init__(self, wrapping: Wrapping, real: BatchBackend, i: int, seat: int) -> None:
        assert isinstance(real, Engine | PettingZooBackend)
        self._wrapping, self._real, self._i, self._seat = wrapping, real, i, seat
        inner = wrapping.inner_env
        env = inner.make_env() if inner.make_env else None
        config = unwrapped_config(env) if env else inner.config
        is_aec = isinstance(real, PettingZooBackend) and isinstance(real.envs[i], AECEnv)
        self._source: tuple[Engine, int] | None = None
        """The engine and the row with the real game's state, if that state is copied."""
        if config and not (is_aec or isinstance(env, AECEnv)):
            self._source = (real, i) if isinstance(real, Engine) else (real.engines[i], 0)
            game = self._source[0].game.variation(self._source[1])
            env = DiceParallelEnv(replace(config, game=game))
            env._engine._warned = True  # The real game reports illegal actions.
        elif not (
            env
            and isinstance(real, PettingZooBackend)
            and is_aec == isinstance(env, AECEnv)
            and provenance_of_env(env)["wrappers"] == real.provenance["wrappers"]
        ):
            raise InputError(
                f"{wrapping.owner} cannot play behind its wrappers here: this env has other "
                f"wrappers or another API (AEC or Parallel) than {inner.name}, which it was "
                "loaded for"
            )
        self._env: PettingZooEnv = env
        self._agents = list(self._env.possible_agents)
        self._first_actions = first_actions(self._env)
        wrapped = wrap((_AECTap if is_aec else _ParallelTap)(env, self), wrapping.wrappers)
        if isinstance(wrapped, AECEnv) != is_aec or wrapped.possible_agents != self._agents:
            raise self._changes_the_game("they change its API (AEC or Parallel) or its agents")
        self._seen = backend_of([wrapped])
        self._last_observations: Mapping[AgentId, object] = {}
        # These two are set while a reset or a step is on its way through the wrappers.
        self._pending_reset: dict[str, Any] | None = None
        self._pending_step: Resolve | None = None

    def start(self) -> None:
        """Bring the shadow to the current state of the real game."""
        real = self._real
        if self._source:
            state = self._source[0].states[self._source[1]]
            options = {key: int(state[key]) for key in ("slot", "episode")}
            self._pending_reset = {"seed": int(state["seed"]), "options": options}
        elif isinstance(real, PettingZooBackend):
            self._pending_reset = real.reset_arguments[self._i]
        self._seen.reset_arguments[_ONLY] = self._pending_reset or {}
        self._seen.replay(_ONLY)
        if self._pending_reset is not None:
            raise self._changes_the_game("they do not reset the env that they are given")
        if not self._source and isinstance(real, PettingZooBackend):
            for past in np.array(real.history[self._i], np.int64).reshape(-1, real.num_players):
                self._step(past, lambda _, past=past: past)  # type: ignore[misc]

    def on_reset(self, seed: int | None, options: Options) -> Any:
        """Reset the inner env, when the call has come through the wrappers."""
        arguments, self._pending_reset = self._pending_reset, None
        if arguments is None:
            raise self._changes_the_game("they start games of their own")
        added = {*(options or {})} - {*(arguments["options"] or {})}
        if added or seed not in (None, arguments["seed"]):
            raise self._changes_the_game("they change the seed or the options of reset")
        result = self._env.reset(**arguments)
        if not self._source:
            return result
        engine, row = self._source
        rules = engine.game.variation(row).rules
        if self._env.rules != rules:
            raise self._changes_the_game("they change its rules")
        # Each game of a batch may have a time limit of its own.
        self._env._engine.rules_array = engine.rules_array[[row % len(engine.rules_array)]]
        state = engine.states[row : row + 1].view(np.uint8)
        return self._env.restore(Snapshot(rules, state, engine.script))

    def keep_observations(self, result: tuple[Any, ...]) -> tuple[Any, ...]:
        """Save a copy of a Parallel env's observations, before wrappers can modify them.

        Unlike an AEC env, a Parallel env cannot be asked for them again.
        """
        if not self._source:
            self._last_observations = copy.deepcopy(result[0])
        return result

    def observe(self, must_be_plain: bool) -> tuple[Array, Array]:
        """Return the agent's observation and mask, after checking that the games still agree."""
        real, seen = self._real.out, self._seen.out
        if seen.terminated[_ONLY] or seen.truncated[_ONLY]:
            raise self._changes_the_game("they end it early")
        if not self._agrees_with_the_real_game():
            raise self._changes_the_game(
                "the wrapped game diverges from the real one. The cause may also be the env here, "
                "if it has other rules or wrappers, or does not repeat a game from its seed"
            )
        mask = seen.masks[_ONLY, self._seat]
        if mask.any() != real.masks[self._i, self._seat].any():
            raise self._changes_the_game("they change who is to move")
        if must_be_plain and wrapper_effect(self._seen.provenance) is WrapperEffect.CHANGED:
            raise InputError(
                f"{self._wrapping.owner} needs plain observations, and its wrappers "
                f"({self._wrapping.listed}) change them: leave those wrappers out"
            )
        return seen.observations[_ONLY, self._seat], mask

    def _agrees_with_the_real_game(self) -> bool:
        if self._source:
            engine, row = self._source
            return bool(self._env._engine.states.tobytes() == engine.states[row].tobytes())
        real = self._real
        assert isinstance(real, PettingZooBackend)
        movers = np.flatnonzero(real.out.masks[self._i].any(1)).tolist()
        return all(
            np.array_equal(
                real.flatten(self._i, seat, self._unwrapped_observation(self._agents[seat])),
                real.out.observations[self._i, seat],
            )
            for seat in movers
        )

    def _unwrapped_observation(self, agent: AgentId) -> object:
        is_aec = isinstance(self._env, AECEnv)
        return self._env.observe(agent) if is_aec else self._last_observations[agent]

    def play(self, actions: Array, then: Sequence["Shadow"]) -> None:
        """Step the shadow, and replace this seat's entry in `actions` by the wrappers' action.

        Wrappers reveal their action only when they call the env's `step`, and that step needs the
        final actions of all seats. So the steps of a game's shadows are nested: each waits at its
        innermost wrapper until the shadows in `then` have stepped.
        """

        def resolve(own: int | None) -> Array:
            if own is not None:
                name = f"the action that the wrappers of {self._wrapping.owner} give"
                last = self._real.out.masks.shape[2] - 1
                actions[self._seat] = checks.integer(name, own, 0, last)
            if then:
                then[0].play(actions, then[1:])
            return actions

        self._step(actions, resolve, actions[self._seat])

    def _step(self, actions: Array, resolve: Resolve, own: int | None = None) -> None:
        # The other players chose outside these wrappers, which may reject their actions. So show
        # the wrappers a legal substitute for such an action. `on_step` puts the real one back.
        masks = self._seen.out.masks[_ONLY]
        shown = [
            action if action < len(mask) and mask[action] else mask.argmax()
            for action, mask in zip(actions.tolist(), masks, strict=True)
        ]
        if own is not None:
            shown[self._seat] = own
        self._pending_step = resolve
        self._seen.step(np.array([shown]), _ONLY_GAME)
        if self._pending_step is not None:
            raise self._changes_the_game("they skip its steps")

    def on_step(self, actions: Mapping[AgentId, int]) -> dict[AgentId, int]:
        """Return the real actions of all seats, when a step has come through the wrappers."""
        resolve, self._pending_step = self._pending_step, None
        if resolve is None:
            raise self._changes_the_game("they take steps of their own")
        own = actions.get(self._agents[self._seat])
        real = resolve(None if own is None else own - self._first_actions[self._seat])
        numbers = dict(zip(self._agents, (real + self._first_actions).tolist(), strict=True))
        return {agent: numbers[agent] for agent in self._env.agents}

    def _changes_the_game(self, how: str) -> InputError:
        return InputError(
            f"the wrappers of {self._wrapping.owner} ({self._wrapping.listed}) change the game "
            f"itself, which all players share: {how}"
        )
