"""The rules of Qwixx in JAX, for any fixed sheet. Tests check that they agree with `rules.py`."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dicegym.common.compiled.jit import Record
from dicegym.common.errors import InputError
from dicegym.envs.functional.rules import Digits, JaxRules, Scalar, digit, faces_of, pack, pick
from .candidates import SKIP_SCALE
from .game import Qwixx
from .observation import MOST_CROSSES, SCORE_SCALE
from .rules import LAST, PASS, WHOLE_ROW
from .sheets import COLUMNS, ROWS


class Board(NamedTuple):
    used: tuple[Array, ...]
    """For each player, four bits for each row: how many columns are crossed or skipped."""
    crosses: tuple[Array, ...]
    """For each player, four bits for each row: the number of crosses, including the lock."""
    penalties: tuple[Array, ...]
    scores: tuple[Array, ...]
    closed: Array
    """One bit for each row, which is set if the row is locked."""
    dice: Array
    """Four bits for each die: white, white, red, yellow, green, blue."""
    active: Array
    """The seat that rolled the dice."""
    color_phase: Array
    active_marked: Array
    """Whether the active player has crossed a cell in this turn."""


class QwixxInJax(JaxRules[Board]):
    chance_shape = (6,)

    def __init__(self, game: Qwixx) -> None:
        super().__init__(game)
        if game.kind or game.shuffled:
            name = "shuffled" if game.shuffled else game.rules["variant"]
            raise InputError(f"the variant {name} is not available in JAX")
        self._sheet = list(game.sheet)

    def start(self, key: Array) -> Board:
        roller_key, dice_key = jax.random.split(key)
        zero, no = jnp.int32(0), jnp.bool_(False)
        zeros = (zero,) * self.players
        scores = (zero + ROWS * self.rules["row_points"][0],) * self.players
        roller = jax.random.randint(roller_key, (), 0, self.players, jnp.int32)
        dice = pack([*self.sample_chance(dice_key)], 4)
        return Board(zeros, zeros, zeros, scores, zero, dice, roller, no, no)

    def board_of(self, record: Record) -> Board:
        seats = slice(self.players)
        return Board(
            tuple(pack(rows, 4) for rows in record["free"][seats]),
            tuple(pack(rows, 4) for rows in record["crosses"][seats]),
            tuple(map(jnp.int32, record["penalties"][seats])),
            tuple(map(jnp.int32, record["score"][seats])),
            jnp.int32(record["closed"]),
            pack(record["dice"], 4),
            jnp.int32(record["active"]),
            jnp.bool_(record["phase"]),
            jnp.bool_(record["active_marked"]),
        )

    def sample_chance(self, key: Array) -> Array:
        bits = jax.random.bits(key, (2,), jnp.uint32)
        return 1 + jnp.stack([*faces_of(bits[0], 3), *faces_of(bits[1], 3)])

    def play(self, board: Board, actions: Sequence[Array], chance: Array) -> Board:
        """Play one phase. In the color phase, every player but the active one must pass."""
        used, crosses, scores = [*board.used], [*board.crosses], [*board.scores]
        closed, marked, points = board.closed, board.active_marked, self.rules["row_points"]
        for seat, action in enumerate(actions):
            row = sum(jnp.int32(action >= COLUMNS * next_row) for next_row in range(1, ROWS))
            column, marks = action - COLUMNS * row, action != PASS
            locks = marks & (column == LAST)
            before, gained = digit(crosses[seat], row, 4), jnp.int32(marks) + locks
            used[seat] += marks * (column + 1 - digit(used[seat], row, 4)) << (4 * row)
            crosses[seat] += gained << (4 * row)
            scores[seat] += pick(points, before + gained) - pick(points, before)
            closed |= jnp.int32(locks) << row
            marked |= marks & (board.active == seat)
        penalized = [board.color_phase & ~marked & (board.active == s) for s in range(self.players)]
        after = board._replace(
            used=tuple(used),
            crosses=tuple(crosses),
            penalties=tuple(old + new for old, new in zip(board.penalties, penalized, strict=True)),
            scores=tuple(
                score - self.rules["penalty_points"] * jnp.int32(new)
                for score, new in zip(scores, penalized, strict=True)
            ),
            closed=closed,
        )
        goes_on = ~self._is_over(after)
        rolls, next_roller = goes_on & board.color_phase, board.active + 1
        return after._replace(
            dice=jnp.where(rolls, pack([*chance], 4), board.dice),
            active=jnp.where(rolls, next_roller * (next_roller < self.players), board.active),
            color_phase=board.color_phase ^ goes_on,
            active_marked=marked & ~rolls,
        )

    def _is_over(self, board: Board) -> Array:
        locked = sum(digit(board.closed, row) for row in range(ROWS)) >= self.rules["locks_to_end"]
        penalized = reduce(jnp.maximum, board.penalties) >= self.rules["penalties_to_end"]
        return jnp.logical_or(locked, penalized)

    def winners(self, board: Board) -> list[Array]:
        best = reduce(jnp.maximum, board.scores)
        return [self._is_over(board) & (score == best) for score in board.scores]

    def choosers(self, board: Board) -> tuple[Scalar, Scalar]:
        return board.active, jnp.where(board.color_phase, 1, self.players)

    def _dice_left(self, board: Board) -> list[Array]:
        """List the values of the dice, with 0 for a removed die.

        Locking a row removes the die that has the color of the row's last cell.
        """
        dice = [digit(board.dice, die, 4) for die in range(6)]
        for row, cells in enumerate(self._sheet):
            dice[2 + cells[LAST].color] *= 1 - digit(board.closed, row)
        return dice

    def _candidates(self, board: Board, seat: int, row: int) -> list[Array]:
        """Return three bit sets of the columns that a seat can cross in a row.

        The first is for the sum of the white dice. The other two are for each white die together
        with a colored die, which only the active player may use.
        """
        cells, dice = self._sheet[row], self._dice_left(board)
        used = digit(board.used[seat], row, 4)

        def columns(number: Array, color: int | None = None) -> Scalar:
            """Return the bit set of the columns with this number, and this color if given."""
            fits = {
                cell.number: 1 << i for i, cell in enumerate(cells) if color in (None, cell.color)
            }
            return sum((number == each) * jnp.int32(bit) for each, bit in fits.items())

        may_lock = digit(board.crosses[seat], row, 4) >= self.rules["marks_to_lock"]
        is_open = (digit(board.closed, row) == 0) & ~self._is_over(board)
        ahead = is_open * (jnp.where(may_lock, WHOLE_ROW, WHOLE_ROW >> 1) >> used << used)
        colors = sorted({cell.color for cell in cells})
        by_die = [
            sum((dice[2 + c] > 0) * columns(white + dice[2 + c], c) for c in colors)
            for white in dice[:2]
        ]
        white_sum = ~board.color_phase * columns(dice[0] + dice[1])
        return [ahead & white_sum, *((board.active == seat) * (ahead & each) for each in by_die)]

    def legal(self, board: Board, seat: int) -> list[Digits]:
        rows = [self._candidates(board, seat, row) for row in range(ROWS)]
        crosses = [white | board.color_phase * (one | other) for white, one, other in rows]
        return [*(Digits(columns, COLUMNS) for columns in crosses), Digits(1)]

    def observe(self, board: Board, seat: int, derived: bool) -> list[Digits]:
        order = [(seat + offset) % self.players for offset in range(self.players)]
        fields = [
            *(Digits(board.used[each], ROWS, 4, COLUMNS) for each in order),
            *(Digits(board.crosses[each], ROWS, 4, MOST_CROSSES) for each in order),
            *(
                Digits(board.penalties[each], 1, 7, self.rules["penalties_to_end"])
                for each in order
            ),
            *(Digits(board.scores[each], 1, 32, SCORE_SCALE) for each in order),
            *(Digits(board.active == each) for each in order),
            Digits(board.closed, ROWS),
            Digits(pack(self._dice_left(board), 3), 6, 3, 6),
            Digits(board.color_phase),
            Digits(board.active_marked),
        ]
        if not derived:
            return fields
        ahead = [
            columns >> digit(board.used[seat], row, 4)
            for row in range(ROWS)
            for columns in self._candidates(board, seat, row)
        ]
        # The index of the lowest set bit is the number of cells that the cross would skip.
        skips = [(each != 0) * jax.lax.population_count((each & -each) - 1) for each in ahead]
        fields += [Digits(each != 0) for each in ahead]
        return fields + [Digits(each, 1, 4, SKIP_SCALE) for each in skips]
