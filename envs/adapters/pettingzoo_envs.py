"""The PettingZoo adapters: Parallel, and AEC."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from inspect import Parameter, Signature
from typing import Any, SupportsIndex

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import OrderEnforcingWrapper
from pettingzoo.utils.wrappers.order_enforcing import AECOrderEnforcingIterable

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.core.game import game_class
from dicegym.envs.core.registry import find_spec
from dicegym.envs.stepping.engine import Engine
from dicegym.envs.stepping.snapshots import AECTurn, Snapshot
from .base import SingleGameAdapter, with_fixed_keywords

Infos = dict[str, dict[str, Any]]


class PettingZooAdapter(SingleGameAdapter):
    """The base of the Parallel and the AEC env. Agent `player_i` sits in seat i."""

    def __init__(self, config: EnvConfig) -> None:
        game = config.game
        self._engine = Engine(config, 1)
        self.metadata = {
            "name": game.spec.env_name,
            "render_modes": list(self._render_modes),
            "render_fps": game.render_fps,
            "is_parallelizable": game.is_parallelizable,
        }
        self.possible_agents = [f"player_{seat}" for seat in range(game.num_players)]
        self.agents: list[str] = []
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self._mask_in_observation = config.mask_in == "both"
        self._actions = np.zeros((1, game.num_players), np.int64)

    # The spaces are made on first use, since they take longer than all the rest of an env.
    @cached_property
    def state_space(self) -> spaces.Box:
        return self._engine.game.space("raw")

    @cached_property
    def action_spaces(self) -> dict[str, spaces.Discrete[np.int64]]:
        return {agent: spaces.Discrete(self._engine.game.num_actions) for agent in self._seats}

    @cached_property
    def observation_spaces(self) -> dict[str, spaces.Space[Any]]:
        return {agent: self._new_space() for agent in self._seats}

    def _new_space(self) -> spaces.Space[Any]:
        game = self._engine.game
        vector = game.space(self._engine.config.features)
        mask = spaces.Box(0, 1, (game.num_actions,), np.int8)
        both: dict[str, spaces.Space[Any]] = {"observation": vector, "action_mask": mask}
        return spaces.Dict(both) if self._mask_in_observation else vector

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def observe(self, agent: str) -> Any:
        if not self._engine.started:
            self._engine.require_started("observe")
        vector, mask = self._views[agent]
        if self._mask_in_observation:
            return {"observation": vector.copy(), "action_mask": mask.copy()}
        return vector.copy()

    @cached_property
    def _views(self) -> dict[str, tuple[Array, Array]]:
        """Views of each agent's observation and mask. Making a view costs more than copying it."""
        out = self._engine.out
        return {
            agent: (out.observations[0, seat], out.masks[0, seat].view(np.int8))
            for agent, seat in self._seats.items()
        }

    def __getstate__(self) -> dict[str, object]:
        """Leave out the views, since a copy needs views of its own engine's arrays."""
        return {name: value for name, value in super().__getstate__().items() if name != "_views"}

    def _infos(self, ended: bool) -> Infos:
        out = self._engine.out
        infos: Infos = {}
        for agent, (_, mask) in self._views.items():
            infos[agent] = {"action_mask": mask.copy()}
        if ended:
            for agent, seat in self._seats.items():
                infos[agent]["score"] = out.scores.item(0, seat)
                infos[agent]["win_share"] = out.win_shares.item(0, seat)
        return infos

    def _choose(self, agent: str, action: SupportsIndex) -> bool:
        """Store an agent's action for the next step, and return whether it is illegal."""
        engine = self._engine
        try:
            number = -1 if isinstance(action, bool) else operator.index(action)
        except TypeError:
            number = -1
        if not 0 <= number < engine.game.num_actions:
            allowed = f"an integer from 0 to {engine.game.num_actions - 1}"
            raise invalid_value(f"the action of {agent}", action, allowed)
        seat = self._seats[agent]
        illegal = not engine.out.masks.item(0, seat, number)
        if illegal:
            engine.report_illegal(agent, number, engine.out.masks[0, seat])
        self._actions[0, seat] = number
        return illegal

    def _by_agent(self, values: Array) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values.tolist()[0], strict=True))

    def _ending(self) -> tuple[bool, bool]:
        return self._engine.out.terminated.item(), self._engine.out.truncated.item()


class DiceParallelEnv(PettingZooAdapter, ParallelEnv):  # type: ignore[misc]
    """All players act at once, at every step."""

    def reset(
        self, seed: int | None = None, options: Mapping[str, object] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        self._engine.reset(seed, options)
        return self._resume(any(self._ending()))

    def step(
        self, actions: Mapping[str, SupportsIndex]
    ) -> tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        engine = self._engine
        engine.require_started("step")
        if not isinstance(actions, (dict, Mapping)):  # Checking for `dict` is much faster.
            raise invalid_value("actions", actions, "a mapping from agents to actions")
        if not self.agents:
            if actions:
                raise RuntimeError("the game is over: call reset() before step()")
            return {}, {}, {}, {}, {}
        if actions.keys() != self._seats.keys():
            checks.known_keys("agent", actions, self._seats)
            missing = ", ".join(agent for agent in self._seats if agent not in actions)
            raise InputError(f"no action for {missing}: every agent acts at every step")
        illegal = [agent for agent in self._seats if self._choose(agent, actions[agent])]
        engine.step(self._actions, engine.all_env_ids)
        terminated, truncated = self._ending()
        observations, infos = self._resume(terminated or truncated)
        for agent in illegal:
            infos[agent]["illegal"] = True
        return (
            observations,
            self._by_agent(engine.out.rewards),
            dict.fromkeys(self._seats, terminated),
            dict.fromkeys(self._seats, truncated),
            infos,
        )

    def snapshot(self) -> Snapshot:
        """Return the game as it stands, RNG state included, for `restore`."""
        return self._engine.snapshot()

    def restore(self, snapshot: Snapshot, seed: int | None = None) -> tuple[dict[str, Any], Infos]:
        """Go back to a snapshot.

        Args:
            snapshot: From `snapshot()`, under the same rules.
            seed: Reseeds the game, so that it rolls other dice from here on.

        Returns:
            The observations and infos, as from `reset`.
        """
        self._engine.restore(snapshot, seed)
        return self._resume(any(self._ending()))

    def _resume(self, ended: bool) -> tuple[dict[str, Any], Infos]:
        self.agents = [] if ended else self.possible_agents.copy()
        self._show_if_human()
        return {agent: self.observe(agent) for agent in self._seats}, self._infos(ended)


class DiceAECEnv(PettingZooAdapter, AECEnv):  # type: ignore[misc]
    """Asks the players in turn, and keeps their choices hidden until the last has chosen."""

    agent_selection: str
    terminations: dict[str, bool]
    truncations: dict[str, bool]
    _cumulative_rewards: dict[str, float]
    _to_ask: Sequence[int]
    """The seats that have yet to choose in this step. Empty once the game is over."""
    _illegal: frozenset[str]
    """The agents whose last action was illegal."""

    def reset(self, seed: int | None = None, options: Mapping[str, object] | None = None) -> None:
        self._engine.reset(seed, options)
        self._resume()

    def step(self, action: Any) -> None:
        engine = self._engine
        if not self.agents:
            engine.require_started("step")
            raise RuntimeError("the game is over: call reset() before step()")
        agent = self.agent_selection
        if not self._to_ask:
            self._was_dead_step(action)
            return
        if self._choose(agent, action):
            self._illegal = self._illegal | {agent}
            self.infos[agent] = {**self.infos[agent], "illegal": True}
        elif agent in self._illegal:
            self._illegal = self._illegal - {agent}
            self.infos[agent] = {"action_mask": self.infos[agent]["action_mask"]}
        self._cumulative_rewards[agent] = 0.0
        self._to_ask = self._to_ask[1:]
        if self._to_ask:
            self.agent_selection = self.possible_agents[self._to_ask[0]]
            self.rewards = self._no_rewards.copy()
            return
        engine.step(self._actions, engine.all_env_ids)
        rewards = engine.out.rewards.tolist()[0]
        self.rewards = self._no_rewards.copy()
        if any(rewards):
            for name, reward in zip(self._seats, rewards, strict=True):
                self.rewards[name] = reward
                self._cumulative_rewards[name] += reward
        self._ask()

    def snapshot(self) -> Snapshot:
        """Return the game as it stands, RNG state and hidden choices included, for `restore`."""
        snapshot = self._engine.snapshot()
        hidden = self._actions.copy(), self._to_ask, self._illegal
        rewards = self.rewards.copy(), self._cumulative_rewards.copy()
        return replace(snapshot, turn=AECTurn(*hidden, self.agent_selection, *rewards))

    def restore(self, snapshot: Snapshot, seed: int | None = None) -> None:
        """Go back to a snapshot.

        Args:
            snapshot: From `snapshot()`, under the same rules.
            seed: Reseeds the game, and drops the choices that are still hidden, so that all
                players are asked again for this step. A search can then exploit neither the real
                game's future dice nor the other players' choices.

        Raises:
            InputError: The snapshot is of other rules.
        """
        self._engine.restore(snapshot, seed)
        self._resume()
        if (turn := snapshot.turn) is None:
            return
        self.rewards, self._cumulative_rewards = turn.rewards.copy(), turn.cumulative_rewards.copy()
        self.agents = list(turn.cumulative_rewards)
        if seed is None or not self._to_ask:
            self._actions[:], self._to_ask = turn.actions, turn.seats_to_ask
            self._illegal, self.agent_selection = turn.illegal_agents, turn.agent_selection
            for agent in self._illegal:
                self.infos[agent]["illegal"] = True
        for agent in self._seats.keys() - self.agents:  # These agents have taken their last step.
            del self.terminations[agent], self.truncations[agent], self.infos[agent]

    def _resume(self) -> None:
        self.agents = self.possible_agents.copy()
        self._no_rewards = dict.fromkeys(self._seats, 0.0)
        self.rewards = self._no_rewards.copy()
        self._cumulative_rewards = self.rewards.copy()
        self.terminations = dict.fromkeys(self._seats, False)
        self.truncations = self.terminations.copy()
        self._illegal = frozenset()
        self._skip_agent_selection = None
        self._ask()

    def _ask(self) -> None:
        """Select the first player of the next step."""
        engine = self._engine
        terminated, truncated = self._ending()
        ended = terminated or truncated
        self.infos = self._infos(ended)
        for agent in self._illegal:
            self.infos[agent]["illegal"] = True
        if ended:
            self.terminations = dict.fromkeys(self._seats, terminated)
            self.truncations = dict.fromkeys(self._seats, truncated)
        self._actions.fill(engine.game.idle_action)
        self._to_ask = () if ended else engine.game.asked_seats(engine.states)
        self.agent_selection = self.possible_agents[self._to_ask[0] if self._to_ask else 0]
        self._show_if_human()


def _forwarded(name: str) -> property:
    """Make a property that passes writes on to the env, which PettingZoo's wrappers do not do."""
    return property(
        lambda wrapper: getattr(wrapper.env, name),
        lambda wrapper, value: setattr(wrapper.env, name, value),
    )


class _Turns(AECOrderEnforcingIterable):  # type: ignore[misc]
    """PettingZoo's `agent_iter` and its check of the order of calls, as one faster generator."""

    def __iter__(self) -> Iterator[str]:
        wrapper, env, left = self.env, self.env.env, self.max_iter
        while env.agents and left > 0:
            assert wrapper._has_updated, (
                "need to call step() or reset() in a loop over `agent_iter`"
            )
            wrapper._has_updated, left = False, left - 1
            yield env.agent_selection


@with_fixed_keywords
class OrderEnforcing(OrderEnforcingWrapper):  # type: ignore[misc]
    """PettingZoo's wrapper, with direct access to the attributes that a loop reads at every step.

    Going through the wrapper's `__getattr__` would take longer than the game's step.
    """

    env: DiceAECEnv
    _has_reset: bool
    max_cycles = _forwarded("max_cycles")
    render_mode = _forwarded("render_mode")
    rules = _forwarded("rules")

    @property
    def agents(self) -> list[str]:
        agents: list[str] = self.env.agents if self._has_reset else self.__getattr__("agents")
        return agents

    @property
    def agent_selection(self) -> str:
        return self.env.agent_selection

    def last(self, observe: bool = True) -> Any:
        return self.env.last(observe) if self._has_reset else super().last(observe)

    def step(self, action: Any) -> None:
        if self._has_reset and self.env.agents:
            self._has_updated = True
            self.env.step(action)
        else:
            super().step(action)

    def agent_iter(self, max_iter: int = 2**63) -> Iterable[str]:
        return _Turns(self, max_iter) if self._has_reset else super().agent_iter(max_iter)

    def restore(self, snapshot: Snapshot, seed: int | None = None) -> None:
        self.env.restore(snapshot, seed)
        self._has_reset = self._has_updated = True

    def __str__(self) -> str:
        return str(self.env)


def show_kwargs(game: str, *factories: Any) -> None:
    """List the keywords with their defaults for `help` and notebooks, which ignore type hints."""
    defaults = {**game_class(find_spec(game)).defaults, **OPTIONS}
    listed = [Parameter(key, Parameter.KEYWORD_ONLY, default=defaults[key]) for key in defaults]
    for factory in factories:
        factory.__signature__ = Signature(listed)
