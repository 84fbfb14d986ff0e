"""The `Game` subclass for Snowman Dice, which connects the modules of this folder to the engine."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from dicegym.common import checks
from dicegym.common.compiled.jit import Array, Record
from dicegym.envs.core.game import Field, Game, make_rules_dtype
from dicegym.envs.core.kernels import GameKernels
from dicegym.envs.core.registry import GameSpec
from . import observation, picture, position, rules, text


class Snowman(Game):
    """Snowman Dice under one set of rules. `Game` describes the attributes and methods."""

    defaults = MappingProxyType(
        {
            "num_players": 2,
            "distance": 6,
            "points_to_win": 3,
            "max_cycles": 1000,
            "topple": (0.01, 0.12, 0.35),
            "fumble": 0.02,
            "hit_standing": 0.35,
            "hit_moving": 0.25,
            "flick_off": 0.25,
            "throw_off": 0.02,
            "fetch": 0.5,
            "observe_rules": False,
        }
    )
    history_fields = ("last_action", "events")
    num_actions = rules.UNSTACK + 1
    idle_action = rules.WAIT
    kernels = GameKernels(
        rules.start, rules.legal_actions, rules.play, observation.observe, num_actions
    )
    state_dtype = rules.STATE
    rules_dtype = make_rules_dtype([f.name for f in observation.fields()], rules.RULES)
    is_parallelizable = True
    needs_mixed_play = True
    render_fps = 2
    player_range = 2, rules.MAX_PLAYERS
    subset_verb = "reroll"
    narrator = "dicegym.envs.snowman.words:SnowmanNarrator"
    chance = "dicegym.envs.snowman.chance:SnowmanChance"
    jax_rules = "dicegym.envs.snowman.jax_rules:SnowmanInJax"

    def __init__(self, spec: GameSpec, /, **given: Any) -> None:
        super().__init__(spec, **given)
        self.rules_record["observed_rules"] = observation.observed_rules(self.rules)

    def _check_rules(self, given: dict[str, Any]) -> dict[str, Any]:
        limits = {
            "num_players": self.player_range,
            "distance": (1, 1000),
            "points_to_win": (1, 1000),
            "max_cycles": (1, 10**12),
        }
        topple = checks.items("topple, for each speed,", given["topple"], rules.SPEEDS)
        return {
            **{name: checks.integer(name, given[name], *span) for name, span in limits.items()},
            "topple": [checks.probability(f"topple[{i}]", p) for i, p in enumerate(topple)],
            **{name: checks.probability(name, given[name]) for name in rules.PROBABILITIES},
            "observe_rules": checks.flag("observe_rules", given["observe_rules"]),
        }

    def _fields(self) -> list[Field]:
        return observation.fields(self.num_players, self.rules["observe_rules"])

    def score_range(self) -> tuple[int, int]:
        return 0, self.rules["points_to_win"] + 1

    def _write_position(self, state: Record) -> dict[str, Any]:
        return position.write(state, self.num_players)

    def _read_position(self, state: Record, given: dict[str, Any]) -> None:
        position.read(state, self.rules, given)

    def _name_action(self, action: int) -> str:
        return text.action_name(action)

    def describe_action(self, state: Record, seat: int, action: int) -> str:
        name = self.action_names[action]
        if rules.WAIT < action <= rules.REROLL_ALL:
            loose = position.loose_of(state, seat)
            return f"{name} ({', '.join(f for i, f in enumerate(loose) if (action >> i) & 1)})"
        if rules.is_push(action):
            return f"{name}, topples {self.rules['topple'][action - rules.PUSH]:.0%} of the time"
        if rules.is_flick(action):
            return f"{name}, at seat {rules.flick_target(action, seat, self.num_players)}"
        return name

    def text(self, state: Record, names: Sequence[str]) -> str:
        return text.render(self.rules, state, names)

    def picture(self, state: Record, names: Sequence[str]) -> Array:
        return picture.render(self.rules, state, names)
