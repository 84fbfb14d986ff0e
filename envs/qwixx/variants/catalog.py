"""The names of the Qwixx variants, and the special cells that are printed on their sheets.

Most variants are shorthand for another rule keyword. Three have rules of their own, which
docs/games/variants.md gives in full:

- `connected` has *steps*: marked cells that also score in a fifth row.
- `bonus-a` has *boxed cells*. Crossing one uses up the next field of the player's *track*, and
  gives a *free cross* in the row of that field's color.
- `bonus-b` has five *pairs* of cells. Crossing both cells of a pair gives the pair's bonus.

Steps, boxed cells and the cells of pairs are together called *special cells*.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.envs.qwixx.sheets import COLUMNS, LETTERS, SHUFFLED, Sheet


class Variant(NamedTuple):
    """A variant's one-line summary, and the rule keywords that it is shorthand for, if any."""

    summary: str
    shorthand_for: dict[str, Any] | None = None


VARIANTS = {
    "mixx-a": Variant("the colors change within each row", {"sheet": "mixx-a"}),
    "mixx-b": Variant("the numbers are out of order", {"sheet": "mixx-b"}),
    "connected": Variant("marked cells, the steps, also score as a fifth row"),
    "bonus-a": Variant("boxed cells give free crosses, which can chain"),
    "bonus-b": Variant("five pairs of cells give free crosses or change the scoring"),
    "sprint": Variant("one closed row ends the game", {"locks_to_end": 1}),
    "marathon": Variant("four closed rows end the game, not two", {"locks_to_end": 4}),
    "sudden-death": Variant("the first penalty ends the game", {"penalties_to_end": 1}),
    "flat": Variant("every cross is worth 5 points", {"row_points": [*range(0, 61, 5)]}),
    "shuffled": Variant("each episode deals a new sheet, which is observed", {"sheet": SHUFFLED}),
}
KINDS = ("classic", "connected", "bonus-a", "bonus-b")
"""The values that the rule `variant` can have after shorthand has been expanded."""
# Kernels read these constants, and those below.
CLASSIC, CONNECTED, BONUS_A, BONUS_B = range(len(KINDS))

STEPS = ("YGBGYRYGBGY", "BGYRYGBGYRY", "GBGYRYGBGYR", "YRYGBGYRYGB", "RYGBGYRYGBG")
"""For each seat and column, the row that has the step, named by its color on the classic sheet."""
BOXES = ("R3", "R6", "R9", "Y5", "Y8", "Y11", "G11", "G7", "G4", "B10", "B8", "B5")
TRACK = "RYGBGRBYRYBG"
PAIRS = (("Y11", "G9"), ("Y7", "B7"), ("R8", "B10"), ("R6", "B4"), ("Y3", "G5"))
TWO_CROSSES, EACH_ROW, DOUBLE, POINTS, NO_PENALTIES = range(len(PAIRS))
"""The indices of the pairs, named after their bonuses."""
PAIR_LETTERS = "abcde"
PAIR_POINTS = 13
BONUSES = (
    "two crosses in the shortest open row",
    "a cross in each open row",
    "the shortest row scores double",
    f"{PAIR_POINTS} points",
    "penalties cost nothing",
)


def expand(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords with a shorthand variant replaced by the rules that it stands for."""
    if "variant" not in keywords:
        return dict(keywords)
    given = KINDS[CLASSIC] if keywords["variant"] is None else keywords["variant"]
    name = checks.choice("variant", given, [KINDS[CLASSIC], *VARIANTS])
    if name in KINDS:
        return {**keywords, "variant": name}
    return {**(VARIANTS[name].shorthand_for or {}), **keywords, "variant": KINDS[CLASSIC]}


def check_shorthand(variant: str | None, rules: Mapping[str, Any]) -> None:
    """Raise an error if the validated `rules` contradict what a shorthand variant stands for."""
    known = VARIANTS.get(str(variant).lower())
    for name, value in ((known and known.shorthand_for) or {}).items():
        if rules[name] != value:
            raise InputError(
                f"variant={variant!r} means {name}={value!r}, "
                f"which {name}={rules[name]!r} contradicts: pass only one of the two keywords"
            )


def check_sheet(variant: str, sheet: str | list[str]) -> None:
    """Raise an error if a bonus variant is combined with a sheet that it cannot use.

    The bonuses identify cells by color and number, and rows by color. So they need a fixed sheet
    with one row of each color.
    """
    if KINDS.index(variant) not in (BONUS_A, BONUS_B):
        return
    if sheet == SHUFFLED or not Sheet(sheet).rows_have_colors:
        raise InputError(
            f"variant={variant!r} needs a fixed sheet with one row of each color, "
            f"which sheet={sheet!r} contradicts"
        )


def special_cells(kind: int, sheet: Sheet, seat: int) -> list[int]:
    """List a seat's special cells. In `bonus-b`, entries 2k and 2k + 1 are pair k."""
    if kind == CONNECTED:
        return [COLUMNS * LETTERS.index(row) + column for column, row in enumerate(STEPS[seat])]
    names = {BONUS_A: BOXES, BONUS_B: sum(PAIRS, ())}.get(kind, ())
    return [sheet.find(name) for name in names]


def track_rows(sheet: Sheet) -> list[int]:
    """List the row that gets the free cross for each field of the track."""
    return [sheet.find(f"{letter}2") // COLUMNS for letter in TRACK]
