"""The `Game` subclass for Qwixx, which connects the modules of this folder to the engine.

It validates the rule keywords, and precomputes the lookup tables that the compiled rules read.
"""

import itertools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array, Record
from dicegym.common.errors import InputError
from dicegym.envs.core.game import Field, Game, Script
from dicegym.envs.core.kernels import GameKernels
from dicegym.envs.core.registry import GameSpec
from dicegym.envs.qwixx.variants.catalog import (
    BONUS_A,
    BONUS_B,
    CONNECTED,
    KINDS,
    PAIR_POINTS,
    VARIANTS,
)
from . import observation, position, rules
from .display import picture, text
from .sheets import COLORS, COLUMNS, ROWS, SHUFFLED, Sheet, checked_sheet, spell_rows
from .variants import catalog as variants
from .variants import variant_observation

MAX_POINTS = 10_000


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """Validate the rule keywords, and return them in their canonical form."""
    limits = {
        "num_players": (1, rules.MAX_PLAYERS),
        "marks_to_lock": (0, rules.LAST),
        "locks_to_end": (1, ROWS),
        "penalties_to_end": (1, 100),
        "penalty_points": (0, MAX_POINTS),
    }
    points = checks.items("row_points, for 0 to 12 crosses,", given["row_points"], 13)
    checked = {
        **given,
        **{name: checks.integer(name, given[name], *span) for name, span in limits.items()},
        "sheet": checked_sheet(given["sheet"]),
        "row_points": [
            checks.integer(f"row_points[{n}]", value, -MAX_POINTS, MAX_POINTS)
            for n, value in enumerate(points)
        ],
        "observe_rules": checks.flag("observe_rules", given["observe_rules"]),
    }
    variants.check_sheet(checked["variant"], checked["sheet"])
    return checked


class Qwixx(Game):
    """Qwixx under one set of rules. See `Game` for the inherited attributes and methods.

    `kind` is the index of the variant in `variants.KINDS`, and is 0 for the classic rules.
    `shuffled` says whether each episode is dealt its own sheet.
    """

    defaults = MappingProxyType(
        {
            "num_players": 2,
            "sheet": "classic",
            "marks_to_lock": 5,
            "locks_to_end": 2,
            "penalties_to_end": 4,
            "penalty_points": 5,
            "row_points": tuple(n * (n + 1) // 2 for n in range(13)),
            "variant": "classic",
            "observe_rules": False,
        }
    )
    variants = MappingProxyType({name: each.summary for name, each in VARIANTS.items()})
    position_rules = ("sheet", "variant")
    reset_options = ("position", "rolls")
    history_fields = ("steps", "turn")
    num_actions = rules.PASS + 1
    idle_action = rules.PASS
    kernels = GameKernels(
        rules.start,
        rules.legal_actions,
        rules.play,
        observation.observe,
        num_actions,
        rules.roll_if_due,
    )
    rules_dtype = observation.RULES_DTYPE
    is_parallelizable = False
    needs_mixed_play = False
    render_fps = 1
    player_range = 1, rules.MAX_PLAYERS
    mistakes = (
        "white: crossed the wrong cell",
        "white: passed, but should cross",
        "white: crossed, but should pass",
        "color: crossed the wrong cell",
        "color: passed, but should cross",
        "color: crossed, but should pass",
        "color: took a penalty, but should cross",
        "color: crossed, but should take a penalty",
    )
    narrator = "dicegym.envs.qwixx.display.words:QwixxNarrator"
    chance = "dicegym.envs.qwixx.chance:QwixxChance"
    jax_rules = "dicegym.envs.qwixx.jax_rules:QwixxInJax"

    def __init__(self, spec: GameSpec, /, **given: Any) -> None:
        super().__init__(spec, **(expanded := self.expand(given)))
        self.set_by_variant = tuple(name for name in expanded if name not in given)
        self.kind = KINDS.index(self.rules["variant"])
        self.shuffled: bool = self.rules["sheet"] == SHUFFLED
        # A shuffled sheet has the colors of the classic sheet. Its numbers are in the state.
        self._printed = Sheet("classic" if self.shuffled else self.rules["sheet"])
        is_classic = not (self.kind or self.shuffled or self.rules["observe_rules"])
        self.state_dtype = rules.STATE if is_classic else rules.VARIANT_STATE
        self._fill_sheet_tables()
        self._fill_variant_tables()

    @classmethod
    def expand(cls, keywords: Mapping[str, Any]) -> dict[str, Any]:
        expanded = variants.expand(keywords)
        if keywords.get("variant") is not None and expanded["variant"] != keywords["variant"]:
            variants.check_shorthand(keywords["variant"], _checked({**cls.defaults, **expanded}))
        return expanded

    @property
    def sheet(self) -> Sheet:
        """The sheet that every episode uses. The variant `shuffled` has none."""
        if self.shuffled:
            raise InputError("the variant shuffled has no fixed sheet: each episode deals its own")
        return self._printed

    def sheet_in(self, state: Record) -> Sheet:
        """Return the sheet of the episode that `state` belongs to."""
        return Sheet(spell_rows(state["numbers"].tolist())) if self.shuffled else self._printed

    def _fill_sheet_tables(self) -> None:
        """Fill in the rules record's tables that depend on the sheet. See `rules.RULES`."""
        record = self.rules_record
        record["shuffled"] = self.shuffled
        record["colors"], record["numbers"] = zip(*itertools.chain(*self._printed), strict=True)
        colors, numbers = record["colors"].astype(np.int64), record["numbers"].astype(np.int64)
        cells = 1 << np.arange(ROWS * COLUMNS, dtype=np.int64)
        np.bitwise_or.at(record["cells_of_number"], numbers, cells)
        np.bitwise_or.at(record["cells_of_color"], colors, cells)
        ways = 6 - abs(numbers.reshape(ROWS, COLUMNS) - 7)
        record["ways_left"][:, :COLUMNS] = ways[:, ::-1].cumsum(1)[:, ::-1]
        is_closed = (np.arange(1 << ROWS)[:, None] >> np.arange(ROWS)) & 1
        record["cells_of_open_rows"] = (1 - is_closed) @ cells.reshape(ROWS, COLUMNS).sum(1)
        record["open_columns"] = rules.tabulate_open_columns(self.rules["marks_to_lock"])
        last_colors = colors[rules.LAST :: COLUMNS]
        record["removed_dice"] = np.bitwise_or.reduce(is_closed << last_colors, axis=1)
        is_left = 1 - ((record["removed_dice"][:, None] >> np.arange(4)) & 1)
        record["cells_in_play"] = is_left.astype(np.int64) @ record["cells_of_color"]

    def _fill_variant_tables(self) -> None:
        """Fill in the rules record's tables for the variant and for `observe_rules`."""
        record = self.rules_record
        record["kind"] = self.kind
        for seat in range(rules.MAX_PLAYERS if self.kind else 0):
            cells = variants.special_cells(self.kind, self._printed, seat)
            record["special_cells"][seat] = sum(1 << cell for cell in cells)
            if self.kind == BONUS_B:
                record["pair_cells"] = cells
                record["place_in_pairs"][cells] = range(len(cells))
        if self.kind == BONUS_A:
            record["track_rows"] = variants.track_rows(self.sheet)
        if self.rules["observe_rules"]:
            values = variant_observation.observed_rules(self.rules).values()
            record["observed_rules"] = np.concatenate([*values])

    def _check_rules(self, given: dict[str, Any]) -> dict[str, Any]:
        return _checked(given)

    def _fields(self) -> list[Field]:
        classic = observation.fields(self.num_players, self.score_range())
        added = variant_observation.fields(self.rules)
        return sorted(classic + added, key=lambda field: field.derived)

    def score_range(self) -> tuple[int, int]:
        points, kind = self.rules["row_points"], KINDS.index(self.rules["variant"])
        penalties = self.rules["penalties_to_end"] * self.rules["penalty_points"]
        low, high = ROWS * min(points) - penalties, ROWS * max(points)
        # The steps of `connected` and the doubled row of `bonus-b` each score like a fifth row.
        if kind in (CONNECTED, BONUS_B):
            low, high = low + min(*points, 0), high + max(*points, 0)
        return low, high + PAIR_POINTS * (kind == BONUS_B)

    def clock(self, state: Record) -> dict[str, Any]:
        return {"turn": int(state["turn"]) + 1, "phase": position.PHASES[state["phase"]]}

    def _write_position(self, state: Record) -> dict[str, Any]:
        return position.write(state, self.sheet_in(state), self.rules_record)

    def _read_position(self, state: Record, given: dict[str, Any]) -> None:
        position.read(state, self.sheet_in(state), self.rules_record, given)

    def set_up(self, state: Record, options: Mapping[str, Any]) -> Script:
        """Apply the options of `reset`, and return the scripted rolls, one for each turn."""
        super().set_up(state, options)
        if options.get("rolls") is None:
            return ()
        rolls = checks.items("rolls", options["rolls"])
        script = [position.checked_roll(f"rolls[{i}]", roll) for i, roll in enumerate(rolls)]
        if "dice" in (options.get("position") or {}):
            script.insert(0, tuple(state["dice"].tolist()))
        self.apply_scripted_rolls(state, tuple(script))
        return tuple(script)

    def fields_left_open_by(self, position: Mapping[str, object]) -> tuple[str, ...]:
        dice = () if "dice" in position else ("dice",)
        keeps_its_sheet = self.rules_record["shuffled"] and position.get("sheet") is None
        return (*dice, "numbers", "cells_of_number", "ways_left") if keeps_its_sheet else dice

    def apply_scripted_rolls(self, state: Record, script: Script) -> None:
        if state["turn"] < len(script):
            state["dice"] = script[state["turn"]]

    def seats_differ(self) -> bool:
        return bool(self.rules["variant"] == "connected")

    def asked_seats(self, states: Array) -> Sequence[int]:
        active = states["active"].item()
        if states["phase"].item() == rules.COLOR:
            return (active,)
        return (*range(active, self.num_players), *range(active))

    def classify_mistakes(self, states: Array, played: Array, best: Array) -> Array:
        """For each decision, return which entry of `mistakes` describes the played action.

        The entry is chosen by comparing the `played` action with the `best` action.
        """
        color = states["phase"] == rules.COLOR
        costs_a_penalty = color & (states["active_marked"] == 0)
        kind = np.where(played == rules.PASS, 1, np.where(best == rules.PASS, 2, 0))
        index: Array = kind + 3 * color + 2 * (costs_a_penalty & (kind > 0))
        return index

    def _name_action(self, action: int) -> str:
        if action == rules.PASS:
            return "pass"
        row, column = divmod(action, COLUMNS)
        return f"{COLORS[row]} cell {column + 1}" if self.shuffled else self.sheet.cell_name(action)

    def action_names_in(self, state: Record) -> list[str]:
        if not self.shuffled:
            return self.action_names
        return [*map(self.sheet_in(state).cell_name, range(rules.PASS)), "pass"]

    def describe_action(self, state: Record, seat: int, action: int) -> str:
        if action == rules.PASS:
            costs = state["phase"] == rules.COLOR and seat == state["active"]
            return "pass, takes a penalty" if costs and not state["active_marked"] else "pass"
        row, column = divmod(action, COLUMNS)
        skips = column - state["free"][seat, row]
        notes = [f"skips {skips}"] * int(skips > 0) + ["locks the row"] * (column == rules.LAST)
        sheet = self.sheet_in(state)
        notes += (
            text.bonus_notes(sheet, self.rules_record, state, seat, action) if self.kind else []
        )
        return ", ".join([sheet.cell_name(action), *notes])

    def text(self, state: Record, names: Sequence[str]) -> str:
        return text.render(self.sheet_in(state), self.rules_record, state, names)

    def picture(self, state: Record, names: Sequence[str]) -> Array:
        return picture.render(self.sheet_in(state), self.rules_record, state, names)
