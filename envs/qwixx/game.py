"""Qwixx as the engine sees it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from dicegym.common import checks
from dicegym.common.jit import Array, Record
from dicegym.envs.core.game import Field, Game, make_rules_dtype
from dicegym.envs.core.kernels import GameKernels
from dicegym.envs.core.registry import GameSpec
from . import observation, picture, position, rules, text
from .sheets import COLORS, COLUMNS, ROWS, Sheet, checked_sheet

MAX_POINTS = 10_000


class Qwixx(Game):
    defaults = MappingProxyType(
        {
            "num_players": 2,
            "sheet": "classic",
            "marks_to_lock": 5,
            "locks_to_end": 2,
            "penalties_to_end": 4,
            "penalty_points": 5,
            "row_points": tuple(n * (n + 1) // 2 for n in range(13)),
        }
    )
    position_rules = ("sheet",)
    reset_options = ("position", "rolls")
    num_actions = rules.PASS + 1
    idle_action = rules.PASS
    kernels = GameKernels(
        rules.start, rules.legal_actions, rules.play, observation.observe, num_actions
    )
    state_dtype = rules.STATE
    rules_dtype = make_rules_dtype([f.name for f in observation.fields()], rules.RULES)
    is_parallelizable = False
    needs_mixed_play = False
    render_fps = 1

    def __init__(self, spec: GameSpec, /, **given: Any) -> None:
        super().__init__(spec, **given)
        self.sheet = Sheet(self.rules["sheet"])
        record = self.rules_record
        for row, cells in enumerate(self.sheet):
            for column, (color, number) in enumerate(cells):
                record["ways_left"][row, : column + 1] += 6 - abs(number - 7)
                record["cells_of_number"][number] |= 1 << (COLUMNS * row + column)
                record["cells_of_color"][color, number] |= 1 << (COLUMNS * row + column)
            for closed in range(1 << ROWS):
                record["removed_dice"][closed] |= ((closed >> row) & 1) << cells[-1].color

    def _check_rules(self, given: dict[str, Any]) -> dict[str, Any]:
        limits = {
            "num_players": (1, rules.MAX_PLAYERS),
            "marks_to_lock": (0, rules.LAST),
            "locks_to_end": (1, ROWS),
            "penalties_to_end": (1, 100),
            "penalty_points": (0, MAX_POINTS),
        }
        points = checks.items("row_points, for 0 to 12 crosses,", given["row_points"], 13)
        return {
            **given,
            **{name: checks.integer(name, given[name], *span) for name, span in limits.items()},
            "sheet": checked_sheet(given["sheet"]),
            "row_points": [
                checks.integer(f"row_points[{n}]", value, -MAX_POINTS, MAX_POINTS)
                for n, value in enumerate(points)
            ],
        }

    def _fields(self) -> list[Field]:
        return observation.fields(self.num_players, self.score_range())

    def score_range(self) -> tuple[int, int]:
        points = self.rules["row_points"]
        penalties = self.rules["penalties_to_end"] * self.rules["penalty_points"]
        return ROWS * min(points) - penalties, ROWS * max(points)

    def clock(self, state: Record) -> dict[str, Any]:
        return {"turn": int(state["turn"]) + 1, "phase": position.PHASES[state["phase"]]}

    def _write_position(self, state: Record) -> dict[str, Any]:
        return position.write(state, self.sheet, self.num_players)

    def _read_position(self, state: Record, given: dict[str, Any]) -> None:
        position.read(state, self.sheet, self.rules, given)

    def set_up(self, state: Record, options: Mapping[str, Any]) -> tuple[Any, ...]:
        super().set_up(state, options)
        if options.get("rolls") is None:
            return ()
        rolls = checks.items("rolls", options["rolls"])
        script = [position.checked_roll(f"rolls[{i}]", roll) for i, roll in enumerate(rolls)]
        if "dice" in (options.get("position") or {}):
            script.insert(0, tuple(state["dice"].tolist()))
        self.apply_scripted_rolls(state, tuple(script))
        return tuple(script)

    def apply_scripted_rolls(self, state: Record, script: tuple[Any, ...]) -> None:
        if state["turn"] < len(script):
            state["dice"] = script[state["turn"]]

    def asked_seats(self, states: Array) -> Sequence[int]:
        active = states["active"].item()
        if states["phase"].item() == rules.COLOR:
            return (active,)
        return (*range(active, self.num_players), *range(active))

    def _name_action(self, action: int) -> str:
        if action == rules.PASS:
            return "pass"
        row, column = divmod(action, COLUMNS)
        color, number = self.sheet[row][column]
        cell = f"{COLORS[color]} {number}"
        return cell if self.sheet.rows_have_colors else f"{self.sheet.row_name(row)} {cell}"

    def describe_action(self, state: Record, seat: int, action: int) -> str:
        if action == rules.PASS:
            costs = state["phase"] == rules.COLOR and seat == state["active"]
            return "pass, takes a penalty" if costs and not state["active_marked"] else "pass"
        row, column = divmod(action, COLUMNS)
        skips = column - state["free"][seat, row]
        notes = [f"skips {skips}"] * int(skips > 0) + ["locks the row"] * (column == rules.LAST)
        return ", ".join([self.action_names[action], *notes])

    def text(self, state: Record, names: Sequence[str]) -> str:
        return text.render(self.sheet, state, names)

    def picture(self, state: Record, names: Sequence[str]) -> Array:
        return picture.render(self.sheet, self.rules, state, names)
