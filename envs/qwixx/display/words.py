"""Describes Qwixx in English for `TextAgent`, and finds the moves named in a model's reply.

The strings here are part of the prompts. Changing them changes how language models play.
"""

import re
from collections.abc import Iterator

import numpy as np

from dicegym.common.compiled.jit import Array, Record, kernel
from dicegym.envs.core.words import NO_SUCH_ACTION, Mention, Narrator, counted, seat_name
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.observation import decode_observation
from dicegym.envs.qwixx.rules import PASS, WHITE
from dicegym.envs.qwixx.sheets import COLORS, COLUMNS, LETTERS, ROWS, Sheet
from dicegym.envs.qwixx.variants.catalog import (
    BONUS_A,
    BONUS_B,
    BONUSES,
    CONNECTED,
    PAIR_LETTERS,
    TRACK,
    special_cells,
)

_COLOR = "|".join(COLORS)
_MOVE = re.compile(
    rf"""\b(?:(?P<idle>pass) | (?<!\+)(?<!\+\ )  # "white 4 + red 3" names dice.
    (?:row\ (?P<row>\d)[ :,]+)?
    (?: (?P<color>{_COLOR}|[rygb](?=\d)) (?:\ row)? [ :,-]* (?:number\ )? (?P<number>\d\d?)
      | (?P<number_first>\d\d?)\ (?:(?:in|on)\ (?:the\ |my\ )?)?
        (?P<color_last>{_COLOR})(?:\ row)?(?!\ \d))
    (?:,?\ \(?(?:in\ |on\ )?row\ (?P<row_last>\d)\)?)? (?!\ ?\+))\b""",
    re.VERBOSE,
)
"""Matches "pass", or a cell such as "red 7", "r7", "7 in red" or "row 2 red 7"."""
_FREE_CROSSES = (
    "A free cross takes the first cell left in its row, and is not optional. It is lost if you "
    "may not cross that cell. It can lock the row, and can trigger a bonus itself."
)


@kernel
def _decode(observation: Array, rules: Record, state: Record) -> None:
    decode_observation(observation, rules, state)


class QwixxNarrator(Narrator):
    """Puts the rules and positions of Qwixx into words. `Narrator` describes each method."""

    def __init__(self, game: Qwixx) -> None:
        self._game = game

    def decode(self, observation: Array) -> Array:
        states = np.zeros(1, self._game.state_dtype)
        _decode(observation, self._game.rules_record, states[0])
        return states

    def rules(self) -> str:
        rules, players = self._game.rules, self._game.num_players
        lines = [
            "You are playing the dice game Qwixx alone. Score as many points as you can."
            if players == 1
            else f"You are one of {players} players in the dice game Qwixx. The highest score "
            "wins. The players take turns to roll.",
            "A sheet has four rows of cells, each with a color and a number. A row is crossed "
            "from left to right: the cells that you skip are lost.",
            "The roller throws two white and four colored dice. First, in the white phase, "
            f"{'you' if players == 1 else 'every player, all at once,'} may cross the sum of the "
            "white dice in any one row. Then, in the color phase, the roller may cross the sum of "
            "one white die and one colored die, in a cell of that die's color.",
            "A roller who crosses nothing in either phase takes a penalty, which costs "
            f"{counted(rules['penalty_points'], 'point')}.",
            f"A row's last cell needs {counted(rules['marks_to_lock'], 'cross', 'crosses')} "
            "in that row. Crossing it locks the row: you gain one more cross, the row closes for "
            "everyone, and the die of that cell's color leaves the game.",
            f"A row with 0 to 12 crosses scores {', '.join(map(str, rules['row_points']))}.",
            *self._variant_rules(),
            f"The game ends at {counted(rules['locks_to_end'], 'closed row')}, or when a player "
            f"has {counted(rules['penalties_to_end'], 'penalty', 'penalties')}.",
        ]
        return "\n".join(lines)

    def _variant_rules(self) -> list[str]:
        """Return the extra lines of rules that the game's variant needs."""
        pairs = zip(PAIR_LETTERS, BONUSES, strict=True)
        return {
            CONNECTED: [
                "Cells in [brackets] are steps. A crossed step counts in its row, and again in "
                "a fifth row of steps, which scores like the others."
            ],
            BONUS_A: [
                "Crossing a cell in [brackets] uses up the next field of your track, and gives a "
                "free cross in the row of that color. Fields of closed rows are skipped.",
                _FREE_CROSSES,
            ],
            BONUS_B: [
                "Two cells with the same letter are a pair. Crossing both gives its bonus: "
                f"{'; '.join(f'({letter}) {bonus}' for letter, bonus in pairs)}. The shortest row "
                "is the one with the fewest crosses. Penalties always count toward the game's end.",
                _FREE_CROSSES,
            ],
        }.get(self._game.kind, [])

    def position(self, state: Record) -> str:
        sheet, dice = self._game.sheet_in(state), state["dice"].tolist()
        lines = []
        for seat in range(self._game.num_players):
            penalties = counted(state["penalties"][seat], "penalty", "penalties")
            lines.append(f"{seat_name(seat)}: score {state['score'][seat]}, {penalties}")
            lines += [f"  {line}" for line in self._sheet(state, sheet, seat)]
        colored = [f"{COLORS[c]} {dice[2 + c]}" for c in sheet.colors_left(state["closed"])]
        roll = ", ".join([f"white {dice[0]}", f"white {dice[1]}", *colored])
        lines.append(f"{seat_name(state['active'])} rolled: {roll}.")
        if state["phase"] == WHITE:
            lines.append(f"It is the white phase, and the white sum is {dice[0] + dice[1]}.")
        else:
            crossed = "a cell" if state["active_marked"] else "nothing"
            lines.append(f"It is the color phase. The roller crossed {crossed} in the white phase.")
        return "\n".join(lines)

    def _sheet(self, state: Record, sheet: Sheet, seat: int) -> Iterator[str]:
        """Yield a line for each of a player's rows, and one for the steps, track or pairs."""
        kind = self._game.kind
        special = special_cells(kind, sheet, state["step_sheet"][seat]) if kind else []

        def cell_text(cell: int) -> str:
            color, number = sheet[cell // COLUMNS][cell % COLUMNS]
            name = str(number) if sheet.rows_have_colors else f"{COLORS[color]} {number}"
            if cell not in special:
                return name
            return name + PAIR_LETTERS[special.index(cell) // 2] if kind == BONUS_B else f"[{name}]"

        for row in range(ROWS):
            left = range(COLUMNS * row + int(state["free"][seat, row]), COLUMNS * (row + 1))
            cells = (" " if sheet.rows_have_colors else ", ").join(map(cell_text, left))
            rest = "closed" if (state["closed"] >> row) & 1 else f"cells left: {cells}"
            crosses = counted(state["crosses"][seat, row], "cross", "crosses")
            yield f"{sheet.row_name(row)}: {crosses}, {rest}"
        if kind == CONNECTED:
            yield f"steps crossed: {state['steps_crossed'][seat]}"
        elif kind == BONUS_A:
            fields = [COLORS[LETTERS.index(letter)] for letter in TRACK[state["track"][seat] :]]
            yield f"track left: {' '.join(fields) or 'none'}"
        elif kind == BONUS_B:
            crossed = [
                sheet.cell_name(cell) + PAIR_LETTERS[place // 2]
                for place, cell in enumerate(special)
                if (state["pairs"][seat] >> place) & 1
            ]
            yield f"lettered cells crossed: {', '.join(crossed) or 'none'}"

    def mentions(self, state: Record, text: str) -> Iterator[Mention]:
        for found in _MOVE.finditer(text):
            if found["idle"]:
                yield Mention(*found.span(), {PASS})
                continue
            sheet, row = self._game.sheet_in(state), found["row"] or found["row_last"]
            color = LETTERS.index((found["color"] or found["color_last"])[0].upper())
            cell = color, int(found["number"] or found["number_first"])
            actions = {
                COLUMNS * index + cells.index(cell)
                for index, cells in enumerate(sheet)
                if cell in cells and row in (None, str(index + 1))
            }
            yield Mention(*found.span(), actions or {NO_SUCH_ACTION})
