"""The arguments that every env takes: a game's rules, and how the env presents the game."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, located
from dicegym.envs.kwargs import RENDER_MODES, RuleVariations
from .game import FEATURES, Game, game_class, make_game
from .kernels import REWARDS
from .registry import find_spec
from .variations import check_same_spaces, vary

OPTIONS = {
    "reward": "win",
    "illegal": "warn",
    "mask_in": "both",
    "features": "full",
    "render_mode": None,
}
Watcher = Callable[[Any, Array, Array], None]
"""A function that is called before each step, with the engine, the env ids and the actions."""


@dataclass(frozen=True)
class EnvConfig:
    game: Game
    reward: str
    illegal: str
    mask_in: str
    features: str
    render_mode: str | None
    watcher: Watcher | None = field(default=None, compare=False)
    """The watcher of every engine that is made from this config."""

    @classmethod
    def of(cls, game: Game, **options: object) -> "EnvConfig":
        rewards = ("score",) if game.num_players == 1 else REWARDS
        given = {**OPTIONS, "reward": rewards[0], **options}
        reward = "reward in solitaire" if game.num_players == 1 else "reward"
        mode = given["render_mode"]
        return cls(
            game,
            checks.choice(reward, given["reward"], rewards),
            checks.choice("illegal", given["illegal"], ("warn", "raise")),
            checks.choice("mask_in", given["mask_in"], ("both", "info")),
            checks.choice("features", given["features"], FEATURES),
            None if mode is None else checks.choice("render_mode", mode, RENDER_MODES),
        )

    @classmethod
    def from_kwargs(
        cls,
        name: str,
        kwargs: Mapping[str, object],
        *also: str,
        rule_variations: RuleVariations | None = None,
        num_games: int = 1,
    ) -> "EnvConfig":
        """Check an env's keywords, and make a config from them.

        `also` lists further keywords that the caller handles itself. The error for an unknown
        keyword lists them among the allowed keywords.
        """
        defaults = game_class(spec := find_spec(name)).defaults
        checks.known_keys(f"{spec.name} keyword", kwargs, [*defaults, *OPTIONS, *also])
        rules = {key: kwargs[key] for key in kwargs if key not in OPTIONS}
        game = make_game(name, **rules)
        if rule_variations is not None:
            game = vary(game, rule_variations, num_games)
        return cls.of(game, **{key: kwargs[key] for key in kwargs if key in OPTIONS})

    @classmethod
    def for_states(cls, name: str, kwargs: Mapping[str, object], user: str) -> "EnvConfig":
        """Like `from_kwargs`, for a simulator or a JAX env, where the caller holds the states.

        Options that have no effect there are refused. `user` is what the error message calls the
        object being made, such as "a simulator".
        """
        for key in {"illegal", "mask_in", "render_mode"}.intersection(kwargs):
            raise InputError(f"{key} has no effect on {user}")
        return cls.from_kwargs(name, kwargs)

    def varied(self, rule_variations: RuleVariations, num_games: int) -> "EnvConfig":
        """Return this config with `rule_variations` applied, for a batch of `num_games` games.

        The batch stands in for envs of this config, so the variations must not change the spaces.
        """
        game = vary(self.game, rule_variations, num_games)
        with located("rule_variations[0]"):
            check_same_spaces(game, self.game, "the env without variations")
        return replace(self, game=game)
