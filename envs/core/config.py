"""The games by name, and the keywords that every face takes."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from dicegym.common import checks
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.snowman.game import Snowman

from .game import FEATURES, Game
from .kernels import REWARDS

GAMES: dict[str, type[Game]] = {game.name: game for game in (Qwixx, Snowman)}
RENDER_MODES = ("ansi", "rgb_array", "human")
SETTINGS = ("reward", "illegal", "mask_in", "features", "render_mode")


def game_class(name: str) -> type[Game]:
    return GAMES[checks.choice("game", name, GAMES)]


def make_game(name: str, /, **rules: Any) -> Game:
    return game_class(name)(**rules)


@dataclass(frozen=True)
class EnvConfig:
    """A game, and how an env presents it."""

    game: Game
    reward: str
    illegal: str
    mask_in: str
    features: str
    render_mode: str | None

    @classmethod
    def of(cls, game: Game) -> "EnvConfig":
        return cls.from_kwargs(game.name, game.rules)

    @classmethod
    def from_kwargs(
        cls, name: str, kwargs: dict[str, Any], also: Collection[str] = ()
    ) -> "EnvConfig":
        """Check an env's keywords. `also` names the face's own, for the error message."""
        kind = game_class(name)
        checks.known_keys(f"{kind.name} keyword", kwargs, [*kind.defaults, *SETTINGS, *also])
        game = kind(**{key: value for key, value in kwargs.items() if key not in SETTINGS})
        alone = game.num_players == 1
        rewards = ("score",) if alone else REWARDS
        mode = kwargs.get("render_mode")
        return cls(
            game,
            checks.choice(
                "reward in solitaire" if alone else "reward",
                kwargs.get("reward", rewards[0]),
                rewards,
            ),
            checks.choice("illegal", kwargs.get("illegal", "warn"), ("warn", "raise")),
            checks.choice("mask_in", kwargs.get("mask_in", "both"), ("both", "info")),
            checks.choice("features", kwargs.get("features", "full"), FEATURES),
            None if mode is None else checks.choice("render_mode", mode, RENDER_MODES),
        )
