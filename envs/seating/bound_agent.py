"""`BoundAgent`, the interface through which envs, matches and grades use every kind of agent.

`agents.binding.bind` makes it from whatever the user gave, after checking that the agent fits.
"""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array, kernel
from dicegym.common.errors import InputError
from dicegym.envs.core.game import Game
from dicegym.envs.stepping.backend import BatchBackend, Places
from .population import Population, mixed_with_seed
from .scripted import Choice


class ExactPolicy(NamedTuple):
    """An agent's action distribution as a function, for a solver that needs it in every state."""

    weights: Callable[[Array, Array], Array]
    """Maps observations and masks to unnormalized action probabilities."""
    thread_safe: bool


class BoundAgent(ABC):
    """An agent that is known to fit an env."""

    features: str | None = None
    """`"full"` or `"raw"` if it needs the game's own observation, or `None` for the env's."""
    masked = True
    """False if the agent ignores the mask by design. If True, an illegal action raises an error."""
    has_memory = False
    """If True, it is asked about all its games at every step, and each game keeps its row."""
    compiled_choice: Choice | None = None
    """A compiled function that plays exactly as `act` does, which an env may run in its kernel."""
    depends_on_call_order = False
    """Whether the agent's actions may depend on how its decisions are batched and ordered."""
    most_games_at_once = 4096
    """A limit on the batch size of a match."""
    expense: str | None = None
    """What makes each of its decisions slow or costly, as in "calls a server"."""

    def __init__(self, name: str, source: object) -> None:
        self.name, self.source = name, source
        """`source` is the object that plays. Seats with the same source hold the same agent."""

    @abstractmethod
    def act(self, observations: Array, masks: Array, places: Places) -> object:
        """Choose an action for each row. The caller checks the answer."""

    def reset(self, where: Array) -> None:  # noqa: B027
        """Clear the memory of the rows whose games start anew."""

    def seed(self, games_seed: int, index: int) -> None:  # noqa: B027
        """Take note that the games were seeded. `index` tells the agents of one batch apart."""

    def check_rules(self, game: Game) -> None:  # noqa: B027
        """Refuse rules that were unknown at binding, since an env function may vary them."""

    def exact_policy(self) -> ExactPolicy:
        """Return the agent's distribution, or refuse if it has none that is fixed and known."""
        raise InputError(
            f"{self.name} has no probabilities(observations, masks), and a best response "
            "needs its exact policy in every state, which act() only samples"
        )

    def ignoring_masks(self) -> Self:
        """Return a copy whose illegal actions are left to the env, and not refused."""
        lenient = copy.copy(self)
        lenient.masked = False
        return lenient

    def for_one_match(self) -> "BoundAgent":
        """Return the agent for one seat of one match.

        It may freeze its weights or count replies.
        """
        return self

    def tally(self, rivals: Sequence[str]) -> object:
        """Return what this agent has counted during its match, if anything."""
        return None

    def join(self, table: "Table", index: int) -> "Player":
        """Start to play in a batch of games, as `table.agents[index]`."""
        return (PlayerWithMemory if self.has_memory else Player)(table, index)


class BoundMixture(BoundAgent, Population[BoundAgent | None]):
    """A population of bound agents. A member that is `None` stands for the learner itself."""

    def __init__(
        self,
        name: str,
        source: object,
        entries: Iterable[tuple[BoundAgent | None, str, float]],
        own_seed: int | None,
    ) -> None:
        super().__init__(name, source)
        self._fill(entries)
        self._own_seed = own_seed
        agents = [member for member in self.members if member]
        self.depends_on_call_order = any(agent.depends_on_call_order for agent in agents)
        self.most_games_at_once = min(each.most_games_at_once for each in (self, *agents))
        for agent in agents:
            if agent.expense:
                raise InputError(
                    f"{agent.name} cannot be in a mixture: it {agent.expense}, and a match "
                    "would neither limit nor count those calls"
                )

    def draw(self, uniforms: Array) -> Array:
        """Sample the index of a member for each of these uniform random numbers in [0, 1)."""
        return self._draw(mixed_with_seed(uniforms, self._own_seed))

    def act(self, observations: Array, masks: Array, places: Places) -> Array:
        raise TypeError("the dispatcher seats the members of a mixture, and asks them directly")

    def check_rules(self, game: Game) -> None:
        for member in filter(None, self.members):
            member.check_rules(game)

    def exact_policy(self) -> ExactPolicy:
        raise InputError(
            "a mixture keeps one member for a whole game, so a best response would learn whom it "
            "is playing, which value iteration cannot follow: exploit gives a lower bound"
        )

    def ignoring_masks(self) -> Self:
        lenient = copy.copy(self)
        lenient.members = [member and member.ignoring_masks() for member in self.members]
        return lenient

    def for_one_match(self) -> BoundAgent:
        seated = copy.copy(self)
        seated.members = [member and member.for_one_match() for member in self.members]
        return seated


@dataclass
class Table:
    """The state that all `Player`s in one batch of games share."""

    backend: BatchBackend
    agents: list[BoundAgent]
    seating: Array
    """For each game and seat, an index into `agents`, or `NOBODY` if the caller plays there."""
    draws_agents: bool
    """Whether a mixture is seated, so that who holds a seat changes from game to game."""
    players: list["Player"] = field(default_factory=list)
    network_seconds: float = 0.0
    """The time that agents other than the compiled bots have taken to choose."""


@kernel
def _first_illegal(actions: Array, masks: Array) -> int:
    """Return the first row that has a choice and an illegal action, or -1 if there is none."""
    for row, mask in enumerate(masks):
        if not mask[actions[row]]:
            options = 0
            for is_legal in mask:
                options += is_legal
            if options > 1:
                return row
    return -1


class Player:
    """Connects one agent to a batch of games: it passes observations, and checks the actions.

    This class is for an agent without memory, which is asked only where it has a choice.
    """

    follows_every_step = False
    """If True, `choose` and `before_step` are called at every step, even without a choice."""

    def __init__(self, table: Table, index: int) -> None:
        self.table, self.index = table, index
        self.agent, self.backend = table.agents[index], table.backend

    def restart(self, env_ids: Array) -> None:
        """Take note that these games have started anew."""

    def choose(self, actions: Array, env_ids: Array, choices: Array) -> None:
        """Write the agent's actions for the games in `env_ids` into `actions`.

        `choices` has two rows, the env ids and the seats where the agent has several legal actions.
        """
        envs, seats = choices[0], choices[1]
        actions[envs, seats] = self._ask(envs, seats, self.backend.out.masks[envs, seats])

    def before_step(self, actions: Array, env_ids: Array) -> None:
        """See, and perhaps change, the actions once all seats have chosen."""

    def _ask(
        self, env_ids: Array, seats: Array, masks: Array, observations: Array | None = None
    ) -> Array:
        agent, backend = self.agent, self.backend
        if agent.features:
            observations = backend.native_observations(agent.features, env_ids, seats)
        elif observations is None:
            observations = backend.observations[env_ids, seats]
        started = time.perf_counter()
        answer = agent.act(observations, masks, Places(backend, env_ids, seats))
        called = f"the actions of {agent.name}"
        actions = checks.action_array(called, answer, env_ids.shape, masks.shape[1])
        if not agent.compiled_choice:  # The compiled bots always keep to the mask.
            self.table.network_seconds += time.perf_counter() - started
            self._check_legal(actions, masks)
        return actions

    def _check_legal(self, actions: Array, masks: Array) -> None:
        """Refuse an illegal action, except in a row without a choice, whose answer is unused."""
        if self.agent.masked and (row := _first_illegal(actions, masks)) >= 0:
            raise InputError(
                f"{self.agent.name} chose action {actions[row]}, which is illegal: the mask "
                f"allows {np.flatnonzero(masks[row]).tolist()}. If the agent ignores masks by "
                "design, give it the attribute masked = False"
            )


class PlayerWithMemory(Player):
    """Asks its agent about the same rows at every step, so that each row can keep a memory."""

    follows_every_step = True

    def restart(self, env_ids: Array) -> None:
        self.agent.reset(np.isin(self._rows(env_ids)[0], env_ids))

    def choose(self, actions: Array, env_ids: Array, choices: Array) -> None:
        envs, seats, live = self._rows(env_ids)
        masks = self.backend.out.masks[envs, seats]
        waiting = ~live | ~masks.any(1)
        masks[waiting] = np.arange(masks.shape[1]) == (self.backend.idle_action or 0)
        chooses = masks.sum(1) > 1
        actions[envs[chooses], seats[chooses]] = self._ask(envs, seats, masks)[chooses]

    def _rows(self, env_ids: Array) -> tuple[Array, Array, Array]:
        """Return the env id and the seat of each row, and whether the agent now plays there.

        If a mixture is seated, the agent may come to hold any seat, so every seat is a row.
        """
        seated = self.table.seating == self.index
        envs, seats = map(np.ascontiguousarray, np.nonzero(seated | self.table.draws_agents))
        return envs, seats, seated[envs, seats] & np.isin(envs, env_ids)
