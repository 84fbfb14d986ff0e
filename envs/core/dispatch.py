"""Agents in their seats, across many games at once."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from dicegym.common import checks
from dicegym.common.jit import Array, kernel

from .engine import Step
from .game import FEATURES

NOBODY = -1


class Player(Protocol):
    """What an env takes as an opponent. It may also have:

    - `seed(int)`, called whenever the games are seeded.
    - `reset(where)`, which marks an agent with memory. It is then asked about all its games at
      every call, each in its own row, and `where` picks the rows whose game starts anew.
    - `act_with_noise(observations, masks, noise)`, used instead of `act`, with a number in
      [0, 1) for each row from that game's own seed.
    - `features`: `"full"` or `"raw"`, to be shown the game's own observation, not the learner's.
    """

    def act(self, observation: Any, mask: Any) -> Any: ...


def own_features(agent: Player) -> str | None:
    """Which of the game's own observations an agent asks for, if any."""
    features = getattr(agent, "features", None)
    return features if isinstance(features, str) and features in FEATURES else None


class Tables(Protocol):
    """Games in play: an `Engine`, or PettingZoo envs. A seat with an empty mask is not to move."""

    num_games: int
    num_players: int
    idle_action: int | None
    all_rows: Array
    out: Step

    @property
    def observations(self) -> Array: ...
    @property
    def episodes(self) -> Array: ...
    def native_observations(self, features: str, games: Array, seats: Array) -> Array: ...
    def noise(self, games: Array, seats: Array) -> Array: ...
    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        rows: Array | None = None,
    ) -> None: ...
    def step(self, actions: Array, rows: Array) -> None: ...
    def check_legal(self, actions: Array, rows: Array) -> None: ...


@kernel
def _find_choices(
    masks: Array, rows: Array, chart: Array, actions: Array, counts: Array, places: Array
) -> None:
    """Play the agents' forced actions, and list for each agent the places where it has a choice."""
    for agent in range(len(counts)):
        counts[agent] = 0
    for row in rows:
        for seat in range(chart.shape[1]):
            agent = chart[row, seat]
            if agent == NOBODY:
                continue
            options = actions[row, seat] = 0
            for action in range(masks.shape[2]):
                options += masks[row, seat, action]
                actions[row, seat] = action if masks[row, seat, action] else actions[row, seat]
            if options > 1:
                places[agent, 0, counts[agent]] = row
                places[agent, 1, counts[agent]] = seat
                counts[agent] += 1


class Seating:
    """`chart[game, seat]` is an index into `agents`, or `NOBODY` where the caller plays."""

    def __init__(self, tables: Tables, agents: Sequence[Player], chart: Array) -> None:
        self.network_seconds = 0.0
        """Time spent in agents other than the scripted ones."""
        self._tables = tables
        # One object in several seats is one agent, with a row for each of its places.
        distinct = {id(agent): agent for agent in agents}
        self._agents: list[Any] = list(distinct.values())
        self._index = np.array([*(list(distinct).index(id(agent)) for agent in agents), NOBODY])
        self._chart = self._index[chart]
        self._counts = np.zeros(len(distinct), np.int64)
        self._places = np.empty((len(distinct), 2, chart.size), np.int64)

    def reseat(self, rows: Array, chart: Array) -> None:
        self._chart[rows] = self._index[chart]

    def seed(self, seed: int) -> None:
        for index, agent in enumerate(self._agents):
            if not hasattr(agent, "act_with_noise") and callable(getattr(agent, "seed", None)):
                agent.seed(int(np.random.SeedSequence([seed, index]).generate_state(1)[0]))

    def forget(self, rows: Array) -> None:
        """Tell the agents with memory that the games in `rows` have started anew."""
        for index, agent in enumerate(self._agents):
            if hasattr(agent, "reset"):
                agent.reset(np.isin(np.nonzero(self._chart == index)[0], rows))

    def fill(self, actions: Array, rows: Array) -> None:
        """Write the agents' actions for the games in `rows`."""
        masks = self._tables.out.masks
        _find_choices(masks, rows, self._chart, actions, self._counts, self._places)
        for index, count in enumerate(self._counts.tolist()):
            agent = self._agents[index]
            games, seats = self._places[index, :, :count]
            if hasattr(agent, "reset"):
                self._ask_with_memory(index, actions, rows, games, seats)
            elif count:
                actions[games, seats] = self._ask(agent, games, seats, masks[games, seats])

    def _ask_with_memory(
        self, index: int, actions: Array, rows: Array, games: Array, seats: Array
    ) -> None:
        all_games, all_seats = map(np.ascontiguousarray, np.nonzero(self._chart == index))
        masks = self._tables.out.masks[all_games, all_seats]
        waiting = ~np.isin(all_games, rows) | ~masks.any(1)
        masks[waiting] = np.arange(masks.shape[1]) == (self._tables.idle_action or 0)
        answers = np.empty_like(actions)
        answers[all_games, all_seats] = self._ask(self._agents[index], all_games, all_seats, masks)
        actions[games, seats] = answers[games, seats]

    def _ask(self, agent: Any, games: Array, seats: Array, masks: Array) -> Any:
        if features := own_features(agent):
            observations = self._tables.native_observations(features, games, seats)
        else:
            observations = self._tables.observations[games, seats]
        started = time.perf_counter()
        if hasattr(agent, "act_with_noise"):
            answer = agent.act_with_noise(observations, masks, self._tables.noise(games, seats))
        else:
            answer = agent.act(observations, masks)
        if not getattr(agent, "scripted", False):
            self.network_seconds += time.perf_counter() - started
        name = f"the actions of {type(agent).__name__}"
        return checks.action_array(name, answer, games.shape, masks.shape[1])
