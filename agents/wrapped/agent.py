"""An agent together with env wrappers that apply only to it, and not to the other players."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from dicegym.agents.base import Agent, Bindable
from dicegym.agents.binding import bind, loaded
from dicegym.agents.bots import Random
from dicegym.agents.fit import Needs
from dicegym.agents.mixture import Mixture
from dicegym.agents.sources import AgentSource, find_agent, name_of
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, located
from dicegym.envs.adapters.description import EnvDescription, Wrapper, make_wrapped
from dicegym.envs.adapters.pettingzoo_envs import DiceParallelEnv
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.core.game import Game
from dicegym.envs.seating.bound_agent import (
    BoundAgent,
    ExactPolicy,
    Player,
    PlayerWithMemory,
    Table,
)
from dicegym.envs.stepping.backend import Places
from .shadows import Shadow, Wrapping

_FORWARDED = ("act", "probabilities", "logits", "seed", "reset", "greedy", "metadata")


def behind_wrappers(
    source: AgentSource,
    wrappers: Sequence[Wrapper],
    env: EnvDescription,
    options: Mapping[str, object],
    greedy: bool | None = None,
) -> AgentSource:
    """Put an agent, or each member of a mixture, behind wrappers. Without any, return `source`.

    The env under the wrappers has the options of the agent's training, such as `mask_in`, except
    those that the user has given in `options`.
    """

    def wrapped(source: AgentSource, name: str) -> AgentSource:
        found = find_agent(source, env.game, greedy)
        if isinstance(found, Mixture):
            return found._with_members(wrapped)
        if isinstance(found, WrappedAgent):
            raise InputError(f"{name} has wrappers already: load it once, with all of them")
        if not isinstance(found, Agent):
            return WrappedAgent(found, name, wrappers, env)
        inner_env = env
        if env.config and not env.make_env:
            given = {**(found.needs.keywords or {}), **options}
            chosen = {key: given[key] for key in OPTIONS if key in given and key != "render_mode"}
            inner_env = EnvDescription.of_config(EnvConfig.of(env.config.game, **chosen))
        return WrappedAgent(
            found._with_needs(_needs_when_wrapped(found)), name, wrappers, inner_env
        )

    return wrapped(source, name_of(source)) if wrappers else source


def _needs_when_wrapped(agent: Agent) -> Needs:
    if isinstance(agent, Random):
        return Needs()  # It draws from whatever actions the wrappers have.
    # If the agent does not say what it was trained on, its features were guessed from its size.
    features = agent.needs.features if agent.needs.env else None
    return replace(agent.needs, features=features, observed_game=None)


class WrappedAgent(Bindable):
    """An agent with wrappers of its own, which matches and envs apply for it.

    A direct call of `act` applies no wrappers, so it takes observations from the wrapped env.
    """

    def __init__(
        self, agent: AgentSource, name: str, wrappers: Sequence[Wrapper], env: EnvDescription
    ) -> None:
        self._set_agent(agent)
        self._wrapping = Wrapping(name, wrappers, env)
        make_inner = env.make_env or partial(DiceParallelEnv, env.own_config)
        make_env = partial(make_wrapped, make_inner, wrappers)
        wrapped = make_env()
        with located(f"behind {self._wrapping.listed}"):
            self._seen_env = EnvDescription.of_env(wrapped, env.name, None, make_env)

    def _set_agent(self, agent: AgentSource) -> None:
        self.agent = agent
        self.needs = agent.needs if isinstance(agent, Bindable) else Needs()

    def __getattr__(self, name: str) -> Any:
        if name in _FORWARDED:
            return getattr(self.agent, name)
        raise AttributeError(name)

    def _display_name(self) -> str:
        return self._wrapping.owner

    def _as_seen(self, env: EnvDescription) -> EnvDescription:
        """Describe a game with the rules of `env`, as it looks through this agent's wrappers."""
        seen = self._seen_env
        return replace(
            env,
            observation_size=seen.observation_size,
            num_actions=seen.num_actions,
            provenance={**env.provenance, "wrappers": seen.provenance["wrappers"]},
            make_env=seen.make_env,
        )

    def _bind(self, name: str, env: EnvDescription, transfer: bool) -> BoundAgent:
        own = self._wrapping.inner_env
        if own.provenance["game"] != env.provenance["game"] or own.num_players != env.num_players:
            loaded_for = f"{own.name} with {own.num_players} players"
            raise InputError(f"{name} does not fit this game: it was loaded for {loaded_for}")
        return BoundWrapped(
            self, bind(self.agent, self._as_seen(env), transfer=transfer, name=name)
        )

    def _loaded(self, name: str, env: EnvDescription, greedy: bool | None, transfer: bool) -> Self:
        result = copy.copy(self)
        result._set_agent(loaded(self.agent, name, self._as_seen(env), greedy, transfer))
        return result


class BoundWrapped(BoundAgent):
    """A bound `WrappedAgent`. It delegates to the inner agent, and plays as a `ShadowPlayer`."""

    depends_on_call_order = True  # Its copies of the games must take the same steps as the envs.
    most_games_at_once = 256  # Each game needs an env of its own.

    def __init__(self, wrapped: WrappedAgent, inner: BoundAgent) -> None:
        super().__init__(inner.name, wrapped)
        self.wrapped, self.inner = wrapped, inner
        self.features, self.masked = inner.features, inner.masked
        self.has_memory, self.expense = inner.has_memory, inner.expense

    def act(self, observations: Array, masks: Array, places: Places) -> object:
        return self.inner.act(observations, masks, places)

    def reset(self, where: Array) -> None:
        self.inner.reset(where)

    def seed(self, games_seed: int, index: int) -> None:
        self.inner.seed(games_seed, index)

    def check_rules(self, game: Game) -> None:
        self.inner.check_rules(game)

    def exact_policy(self) -> ExactPolicy:
        raise InputError(
            f"{self.name} plays behind wrappers ({self.wrapped._wrapping.listed}), which may keep "
            "state, so it has no fixed policy in each position for a best response to exploit"
        )

    def for_one_match(self) -> BoundAgent:
        seated = copy.copy(self)
        seated.inner = self.inner.for_one_match()
        if seated.inner.source is not self.inner.source:  # Then each seat has an agent of its own.
            seated.source = copy.copy(self.wrapped)
        return seated

    def tally(self, rivals: Sequence[str]) -> object:
        return self.inner.tally(rivals)

    def join(self, table: Table, index: int) -> Player:
        others = (a.inner if isinstance(a, BoundWrapped) else a for a in table.agents)
        if self.has_memory and sum(a.source is self.inner.source for a in others) > 1:
            raise InputError("an agent with memory cannot play behind two sets of wrappers at once")
        return ShadowPlayer(table, index, self.wrapped)


class ShadowPlayer(PlayerWithMemory):
    """Lets its agent play in a wrapped copy of each game, which is called a `Shadow`.

    The action that comes out of the wrappers is then played in the real game.
    """

    def __init__(self, table: Table, index: int, wrapped: WrappedAgent) -> None:
        super().__init__(table, index)
        self._wrapping, self._seen_env = wrapped._wrapping, wrapped._seen_env
        self._shadows: dict[tuple[int, int], Shadow] = {}
        self._started = np.zeros(table.seating.shape, bool)

    def restart(self, env_ids: Array) -> None:
        self._started[env_ids] = False
        if self.agent.has_memory:
            super().restart(env_ids)

    def choose(self, actions: Array, env_ids: Array, choices: Array) -> None:
        envs, seats, live = self._rows(env_ids)
        observations = np.zeros((len(envs), self._seen_env.observation_size), np.float32)
        masks = np.zeros((len(envs), self._seen_env.num_actions), bool)
        for row in np.flatnonzero(live).tolist():
            shadow = self._shadow_at(int(envs[row]), int(seats[row]))
            observations[row], masks[row] = shadow.observe(bool(self.agent.features))
        masks[~masks.any(1), min(self.backend.idle_action or 0, masks.shape[1] - 1)] = True
        chooses, answers = masks.sum(1) > 1, masks.argmax(1)
        asked = chooses | self.agent.has_memory
        if asked.any():
            chosen = self._ask(envs[asked], seats[asked], masks[asked], observations[asked])
            answers[chooses] = chosen[chooses[asked]]
        actions[envs[live], seats[live]] = answers[live]

    def before_step(self, actions: Array, env_ids: Array) -> None:
        """Step the shadows. A game's shadows must step together, so one player steps them all."""
        players = {p.index: p for p in self.table.players if isinstance(p, ShadowPlayer)}
        if self.index == min(players):
            for i in env_ids.tolist():
                seated = enumerate(self.table.seating[i].tolist())
                if shadows := [
                    players[a]._shadow_at(i, seat) for seat, a in seated if a in players
                ]:
                    shadows[0].play(actions[i], shadows[1:])
        envs, seats, live = self._rows(env_ids)
        places = envs[live], seats[live]
        self._check_legal(actions[places], self.backend.out.masks[places])

    def _shadow_at(self, i: int, seat: int) -> Shadow:
        if (i, seat) not in self._shadows:
            self._shadows[i, seat] = Shadow(self._wrapping, self.backend, i, seat)
        if not self._started[i, seat]:
            self._shadows[i, seat].start()
            self._started[i, seat] = True
        return self._shadows[i, seat]
