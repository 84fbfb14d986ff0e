"""Asking agents for their actions, across many games at once."""

import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.jit import Array, jit_inline, kernel
from .engine import Step
from .game import FEATURES, Game
from .lottery import Lottery

NOBODY = -1


class Policy(Protocol):
    """What an env takes as an opponent. It may also have:

    - `seed(int)`, called whenever the games are seeded.
    - `reset(where)`, which marks an agent with memory. It is then asked about all its games at
      every call, each in its own row, and `where` picks the rows whose game starts anew.
    - `act_in_games(observations, masks, places)`, used instead of `act`. `Places` gives each row's
      rules, and random numbers from its game's own seed. All of our agents have it.
    - `features`: `"full"` or `"raw"`, to be shown the game's own observation, not the learner's.
    - `masked = False`, if it ignores the mask by design. Any other's illegal action is refused.
    - `own_view(backend)`, which gives an `OwnView`, and `agent`, which plays behind that.
    """

    def act(self, observation: Any, mask: Any) -> Any: ...


def own_features(agent: Policy) -> str | None:
    """Which of the game's own observations an agent asks for, if any."""
    features = getattr(agent, "features", None)
    return features if isinstance(features, str) and features in FEATURES else None


class BatchBackend(Protocol):
    """Games in play: an `Engine`, or PettingZoo envs. A seat with an empty mask is not to move."""

    num_games: int
    num_players: int
    idle_action: int | None
    all_env_ids: Array
    rules_array: Array
    out: Step

    @property
    def lock(self) -> AbstractContextManager[Any]: ...
    @property
    def game(self) -> Game | None: ...
    @property
    def observations(self) -> Array: ...
    @property
    def episodes(self) -> Array: ...
    def native_observations(self, features: str, env_ids: Array, seats: Array) -> Array: ...
    def noise(self, env_ids: Array, seats: Array) -> Array: ...
    def lots(self, env_ids: Array) -> Array: ...
    def was_truncated(self, env_ids: Array, seats: Array) -> Array: ...
    def infos_of(self, env_ids: Array, seats: Array) -> list[dict[str, Any]]: ...
    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        env_ids: Array | None = None,
    ) -> None: ...
    def step(self, actions: Array, env_ids: Array) -> None: ...
    def check_legal(self, actions: Array, env_ids: Array) -> None: ...


class Places(NamedTuple):
    """The game and the seat of each row that an agent is asked about."""

    backend: BatchBackend
    env_ids: Array
    seats: Array

    def noise(self) -> Array:
        """Draw a number in [0, 1) for each row, from its game's seed and step."""
        return self.backend.noise(self.env_ids, self.seats)

    def games(self) -> list[Game]:
        """List each row's game, with its own rules. The games must be ours."""
        game = self.backend.game
        assert game is not None
        return [game.variation(i) for i in self.env_ids.tolist()]


class OwnView(Protocol):
    """The games as one agent sees them, behind wrappers of its own."""

    def forget(self, env_ids: Array) -> None:
        """These games have started anew."""

    def look(self, env_ids: Array, seats: Array, live: Array) -> tuple[Array, Array]:
        """Observations and masks for these places, with zeros where they are not `live`."""

    def at(self, i: int, seat: int) -> Any:
        """What takes a place's action through the wrappers, by `play(actions, other such)`."""


@jit_inline
def count_options(mask: Array) -> tuple[int, int]:
    """Count the legal actions, and give the last of them, or 0. One alone is a forced move."""
    count = last = 0
    for action in range(len(mask)):
        count += mask[action]
        last = max(last, action * mask[action])
    return count, last


@kernel
def _find_choices(
    masks: Array, env_ids: Array, policy_map: Array, actions: Array, counts: Array, places: Array
) -> None:
    """Play the agents' forced actions, and list for each agent the places where it has a choice."""
    for agent in range(len(counts)):
        counts[agent] = 0
    for i in env_ids:
        for seat in range(policy_map.shape[1]):
            agent = policy_map[i, seat]
            if agent == NOBODY:
                continue
            options, actions[i, seat] = count_options(masks[i, seat])
            if options > 1:
                places[agent, 0, counts[agent]] = i
                places[agent, 1, counts[agent]] = seat
                counts[agent] += 1


class PolicyDispatcher:
    """`policy_map[env_id, seat]` is an index into `agents`, or `NOBODY` where the caller plays.

    Where that agent is a `Lottery`, one of its members is drawn from the game's own seed.
    """

    def __init__(
        self,
        backend: BatchBackend,
        agents: Sequence[Policy | Lottery],
        policy_map: Array,
        *,
        first_seats: Array | None = None,
        allow_illegal: bool = False,
    ) -> None:
        self._allow_illegal, self._backend = allow_illegal, backend
        self.network_seconds = 0.0
        """Time spent in agents other than the scripted ones."""
        self._lotteries = {i: agent for i, agent in enumerate(agents) if isinstance(agent, Lottery)}
        self.draws_agents = bool(self._lotteries)
        members = [agent.members if isinstance(agent, Lottery) else [agent] for agent in agents]
        # One object in several seats is one agent, with a row for each of its places.
        distinct = {id(agent): agent for each in members for agent in each if agent is not None}
        self._agents: list[Any] = list(distinct.values())
        self._views: dict[int, OwnView] = {}
        for index, agent in enumerate(self._agents):
            if hasattr(agent, "own_view"):
                self._views[index], self._agents[index] = agent.own_view(backend), agent.agent
        with_memory = [id(agent) for agent in self._agents if hasattr(agent, "reset")]
        if len(set(with_memory)) < len(with_memory):
            raise InputError("an agent with memory cannot play behind two sets of wrappers at once")
        # For each of `agents` and each of its members, and last for `NOBODY`.
        self._index = np.full((len(agents) + 1, max(map(len, members), default=1)), NOBODY)
        for row, each in zip(self._index, members, strict=False):
            row[: len(each)] = [NOBODY if a is None else list(distinct).index(id(a)) for a in each]
        self._policy_map = np.zeros(policy_map.shape, np.int64)
        self._drawn = np.zeros(policy_map.shape if self._lotteries else 0, np.int64)
        self.reseat(backend.all_env_ids, policy_map, first_seats)
        self._counts = np.zeros(len(distinct), np.int64)
        self._places = np.empty((len(distinct), 2, policy_map.size), np.int64)

    def reseat(self, env_ids: Array, policy_map: Array, first_seats: Array | None = None) -> None:
        """Seat games that have started. Each game's lots go to its seats from `first_seats` on."""
        drawn = np.zeros_like(policy_map)
        if self._lotteries:
            lots = self._backend.lots(env_ids)
            if first_seats is not None:
                offsets = (np.arange(lots.shape[1]) - first_seats[:, None]) % lots.shape[1]
                lots = np.take_along_axis(lots, offsets, axis=1)
            for index, lottery in self._lotteries.items():
                drawn[policy_map == index] = lottery.draw(lots[policy_map == index])
            self._drawn[env_ids] = drawn
        self._policy_map[env_ids] = self._index[policy_map, drawn]

    @property
    def is_callers(self) -> Array:
        """For each game and seat, whether no agent plays there."""
        is_callers: Array = self._policy_map == NOBODY
        return is_callers

    def drawn_members(self, env_ids: Array) -> Array:
        """Give the index of each seat's member in its lottery, or 0."""
        drawn: Array = self._drawn[env_ids]
        return drawn

    def seed(self, seed: int) -> None:
        for index, agent in enumerate(self._agents):
            if not hasattr(agent, "act_in_games") and callable(getattr(agent, "seed", None)):
                agent.seed(int(np.random.SeedSequence([seed, index]).generate_state(1)[0]))

    def reset_states(self, env_ids: Array) -> None:
        """Tell the agents with memory that the games in `env_ids` have started anew."""
        for view in self._views.values():
            view.forget(env_ids)
        for index, agent in enumerate(self._agents):
            if hasattr(agent, "reset"):
                agent.reset(np.isin(self._rows(index, env_ids)[0], env_ids))

    def _rows(self, index: int, env_ids: Array) -> tuple[Array, Array, Array]:
        """The env id and the seat of each of an agent's rows, and whether it plays there now.

        An agent with memory needs the same rows at every call, so in a mix it has one for every
        seat of every game.
        """
        seated = self._policy_map == index
        envs, seats = map(np.ascontiguousarray, np.nonzero(seated | self.draws_agents))
        return envs, seats, seated[envs, seats] & np.isin(envs, env_ids)

    def compute_actions(self, actions: Array, env_ids: Array) -> None:
        """Write the agents' actions for the games in `env_ids`, which must then be played.

        The caller's own actions must be there already, for the agents that have their own view.
        """
        masks = self._backend.out.masks
        _find_choices(masks, env_ids, self._policy_map, actions, self._counts, self._places)
        for index, count in enumerate(self._counts.tolist()):
            agent = self._agents[index]
            if index in self._views:
                self._ask_in_own_view(index, actions, env_ids)
            elif hasattr(agent, "reset"):
                self._ask_with_memory(index, actions, env_ids)
            elif count:
                envs, seats = self._places[index, :, :count]
                actions[envs, seats] = self._ask(agent, envs, seats, masks[envs, seats])
        for i in env_ids.tolist() if self._views else ():
            seated = enumerate(self._policy_map[i].tolist())
            if copies := [self._views[a].at(i, seat) for seat, a in seated if a in self._views]:
                copies[0].play(actions[i], copies[1:])
        for index in self._views:  # Their wrappers may have changed their actions.
            envs, seats, live = self._rows(index, env_ids)
            places = envs[live], seats[live]
            self._check_legal(self._agents[index], actions[places], masks[places])

    def _ask_in_own_view(self, index: int, actions: Array, env_ids: Array) -> None:
        agent = self._agents[index]
        envs, seats, live = self._rows(index, env_ids)
        observations, masks = self._views[index].look(envs, seats, live)
        masks[~masks.any(1), min(self._backend.idle_action or 0, masks.shape[1] - 1)] = True
        chooses, answers = masks.sum(1) > 1, masks.argmax(1)
        asked = chooses | hasattr(agent, "reset")
        if asked.any():
            chosen = self._ask(agent, envs[asked], seats[asked], masks[asked], observations[asked])
            answers[chooses] = chosen[chooses[asked]]
        actions[envs[live], seats[live]] = answers[live]

    def _ask_with_memory(self, index: int, actions: Array, env_ids: Array) -> None:
        envs, seats, live = self._rows(index, env_ids)
        masks = self._backend.out.masks[envs, seats]
        waiting = ~live | ~masks.any(1)
        masks[waiting] = np.arange(masks.shape[1]) == (self._backend.idle_action or 0)
        chooses = masks.sum(1) > 1
        answers = self._ask(self._agents[index], envs, seats, masks)
        actions[envs[chooses], seats[chooses]] = answers[chooses]

    def _ask(
        self,
        agent: Any,
        env_ids: Array,
        seats: Array,
        masks: Array,
        observations: Array | None = None,
    ) -> Any:
        if features := own_features(agent):
            observations = self._backend.native_observations(features, env_ids, seats)
        elif observations is None:
            observations = self._backend.observations[env_ids, seats]
        started = time.perf_counter()
        if hasattr(agent, "act_in_games"):
            answer = agent.act_in_games(observations, masks, Places(self._backend, env_ids, seats))
        else:
            answer = agent.act(observations, masks)
        name = f"the actions of {type(agent).__name__}"
        actions = checks.action_array(name, answer, env_ids.shape, masks.shape[1])
        if not getattr(agent, "scripted", False):
            self.network_seconds += time.perf_counter() - started
            self._check_legal(agent, actions, masks)
        return actions

    def _check_legal(self, agent: Any, actions: Array, masks: Array) -> None:
        """Rows without a choice do not count, since their answers are not played."""
        if self._allow_illegal or not getattr(agent, "masked", True):
            return
        forbidden = np.flatnonzero(~masks[np.arange(len(masks)), actions])
        for row in forbidden[masks[forbidden].sum(1) > 1]:
            raise InputError(
                f"{type(agent).__name__} chose action {actions[row]}, which is illegal: the mask "
                f"allows {np.flatnonzero(masks[row]).tolist()}. If the agent ignores masks by "
                "design, give it the attribute masked = False"
            )
