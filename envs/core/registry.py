"""The games by name and version, each with a `GameSpec` that tells every layer about it.

A spec holds import paths instead of objects, so looking a game up imports neither Numba nor a
higher layer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dicegym.common import checks


class BuiltInAgent(NamedTuple):
    source: str
    """Where the agent comes from.

    This is either the import path of a class that takes the game, or the path of an agent file in
    the package, with `{num_players}` in its name.
    """
    summary: str


class Solver(NamedTuple):
    """A game's exact solver. Agents are graded by regret in solitaire, else by exploitability."""

    num_players: int
    solution: str
    """The import path of a class that takes the game and `progress`. The class's `check(game)`
    raises for rules that it cannot solve."""
    agent: str
    """The built-in agent that plays the solution."""
    best_response: str = ""
    """For two players, the import path of a function that computes a best response.

    `best_response` in `agents/snowman/tabular.py` is an example.
    """
    check_best_response: str = ""
    """The import path of a function that takes the game, and raises if `best_response` would."""


@dataclass(frozen=True)
class GameSpec:
    name: str
    version: int
    game: str
    """The import path of its `Game`."""
    module: str
    """The module with its PettingZoo `env` and `parallel_env`."""
    gymnasium_ids: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """Its Gymnasium ids, each with the env's default arguments."""
    agents: Mapping[str, BuiltInAgent] = field(default_factory=dict)
    """Its built-in agents by name, apart from `random`, which every game has."""
    architectures: Mapping[str, str] = field(default_factory=dict)
    """The import paths of its policy networks. Training takes the first by default."""
    agent_kinds: Mapping[str, str] = field(default_factory=dict)
    """For each `kind` of agent file, the import path of a class that takes game and weights."""
    solver: Solver | None = None
    estimator: str = ""
    """The built-in agent whose `action_values` are used to grade moves if no exact solver applies.
    """
    players_key: str = "players"
    """The key under which its positions list the players."""
    reward_scale: float = 1.0
    """Training's default scale for rewards in points. It keeps the critic's targets near 1."""
    potential: Mapping[str, float] = field(default_factory=dict)
    """The weights of the reward-shaping potential.

    Each key names an observation field that has an entry for each player. Its weight is in the
    units of the `win` reward.
    """
    shaping_suffices: bool = True
    """Whether shaping gives enough signal to an agent that still loses every game."""
    scatter: str = ""
    """The import path of the function behind `start_states: scattered`, if the game has one.

    `scatter` in `envs/snowman/scattered.py` is an example.
    """

    @property
    def env_name(self) -> str:
        return f"{self.name}_v{self.version}"

    @property
    def id(self) -> str:
        """The name that users give. A bare name always means version 0, so results never change."""
        return self.env_name if self.version else self.name

    @property
    def default_opponent(self) -> str:
        return "heuristic" if "heuristic" in self.agents else "random"


GAMES: dict[str, GameSpec] = {}
"""The registered games, by their ids."""


def find_spec(name: object, what: str = "game") -> GameSpec:
    """Return the game that an id or an env name, such as `qwixx_v0`, stands for."""
    by_env_name = {spec.env_name: spec for spec in GAMES.values()}
    return by_env_name.get(str(name).lower()) or GAMES[checks.choice(what, name, GAMES)]
