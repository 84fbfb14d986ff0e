"""`MatchPlan`: how a match is played, apart from the env and the agents.

`match`, `tournament`, `compare`, `payoff_table`, `grade`, `exploit`, their commands and a run's
evaluation all get their plan from `MatchPlan.of`. docs/reference/extending.md says how to add
an option.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.core.config import OPTIONS as ENV_OPTIONS
from dicegym.envs.kwargs import AnyKwargs, AnyRules
from dicegym.envs.seating.bound_agent import BoundAgent

DEFAULT_GAMES = 10_000
MAX_GAMES = 20_000_000


class MatchOptions(TypedDict, total=False):
    """The keywords that every function which plays matches takes beside the game's rules."""

    illegal: str


class MatchKwargs(AnyKwargs, MatchOptions): ...


class RulesAndOptions(AnyRules, MatchOptions): ...


MATCH_OPTIONS = tuple(MatchOptions.__annotations__)


def env_keywords(kwargs: Mapping[str, object]) -> dict[str, object]:
    """Leave out the match options, except those that the envs take as well."""
    return {key: kwargs[key] for key in kwargs if key in ENV_OPTIONS or key not in MATCH_OPTIONS}


def rules_in(kwargs: Mapping[str, object]) -> dict[str, object]:
    """Leave out all match options."""
    return {key: kwargs[key] for key in kwargs if key not in MATCH_OPTIONS}


@dataclass(frozen=True)
class MatchPlan:
    games: int
    """A match rounds this up, so that it plays each episode seed in every rotation of the seats."""
    seed: int
    progress: bool = False
    illegal: str | None = None
    """With `"warn"`, an illegal action is left to the env. Otherwise it stops the match."""
    slots: Array | None = None
    """The seed's slots to play, one for each episode seed. The default is 0, 1, 2 and so on."""
    identities: Sequence[int] | None = None
    """A number for each agent, equal for copies of one agent. If it is given, a rotation that seats
    the same agents as an earlier one plays the slot's next episode, so that no game repeats."""

    @classmethod
    def of(
        cls,
        agents: Sequence[BoundAgent],
        games: int | None,
        seed: int,
        progress: bool,
        kwargs: Mapping[str, Any],
        default_games: int = DEFAULT_GAMES,
    ) -> "MatchPlan":
        """Check a user's arguments. Keys of `kwargs` other than match options are ignored."""
        if games is None:
            for agent in agents:
                if agent.expense:
                    raise InputError(
                        f"give the number of games: the default is {default_games:,}, and "
                        f"{agent.name} {agent.expense}"
                    )
        games = checks.integer("games", default_games if games is None else games, 1, MAX_GAMES)
        options = {key: kwargs[key] for key in MATCH_OPTIONS if key in kwargs}
        return cls(games, checks.integer("seed", seed, 0), progress, **options)

    @property
    def allows_illegal(self) -> bool:
        """Whether the user passed `illegal="warn"`. A match does not use the envs' default."""
        return str(self.illegal).lower() == "warn"

    def episodes(self, seats: int) -> int:
        """Count the episode seeds. Each is played once for each rotation of the seats."""
        return -(-self.games // seats)

    def games_played(self, seats: int) -> int:
        return self.episodes(seats) * seats
