"""The games by name and version, each with what every layer needs to know of it.

A description holds import paths, so that looking a game up loads no Numba and no layer above.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dicegym.common import checks


class BuiltInAgent(NamedTuple):
    source: str
    """The import path of a class that takes the game, or an agent file in the package, with
    `{num_players}` in its name."""
    summary: str


class Solver(NamedTuple):
    """A game that is solved for one player is graded by regret, and else by exploitability."""

    num_players: int
    solution: str
    """The import path of a class that takes the game and `progress`. Its `check(game)` refuses
    what it cannot solve."""
    agent: str
    """The built-in agent that plays the solution."""
    best_response: str = ""
    """For two players, the import path of a function like `snowman.tabular.best_response`."""
    check_best_response: str = ""
    """The import path of a function that takes the game, and refuses it if that would."""


@dataclass(frozen=True)
class GameSpec:
    name: str
    version: int
    game: str
    """The import path of its `Game`."""
    module: str
    """The module with its PettingZoo `env` and `parallel_env`."""
    gymnasium_ids: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each id's env arguments."""
    agents: Mapping[str, BuiltInAgent] = field(default_factory=dict)
    """Beside `random`, which every game has."""
    architectures: Mapping[str, str] = field(default_factory=dict)
    """The import paths of its policy networks. Training takes the first by default."""
    agent_kinds: Mapping[str, str] = field(default_factory=dict)
    """For an agent file with a `kind`, the import path of a class that takes game and weights."""
    solver: Solver | None = None
    estimator: str = ""
    """The built-in agent whose `action_values` judge moves where there is no solution."""
    players_key: str = "players"
    """Where its positions list the players."""
    reward_scale: float = 1.0
    """Training's default where the reward is in points, to keep the critic's targets near 1."""
    potential: Mapping[str, float] = field(default_factory=dict)
    """For reward shaping: the worth in wins of observation fields that list each player."""
    shaping_suffices: bool = True
    """Whether shaping teaches even a slow learner, while it still loses every game."""

    @property
    def env_name(self) -> str:
        return f"{self.name}_v{self.version}"

    @property
    def id(self) -> str:
        """What users call it. A bare name always means version 0, so that results never change."""
        return self.env_name if self.version else self.name

    @property
    def default_opponent(self) -> str:
        return "heuristic" if "heuristic" in self.agents else "random"


GAMES: dict[str, GameSpec] = {}
"""By id."""


def find_spec(name: object, what: str = "game") -> GameSpec:
    """The game that an id or an env name, such as `qwixx_v0`, stands for."""
    by_env_name = {spec.env_name: spec for spec in GAMES.values()}
    return by_env_name.get(str(name).lower()) or GAMES[checks.choice(what, name, GAMES)]
