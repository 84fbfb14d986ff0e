"""The value of a position of solitaire Qwixx by plain recursion, with the rules stated again."""

import itertools
from functools import cache

import numpy as np

from plain_rules import cells_of

ROLLS = np.array(list(itertools.product(range(1, 7), repeat=6))).T
STEPS = [("RYGB".index(letter), column) for column, letter in enumerate("YGBGYRYGBGY")]
BOXES = "R3 R6 R9 Y5 Y8 Y11 G11 G7 G4 B10 B8 B5"
TRACK = "RYGBGRBYRYBG"
PAIRS = {"two": "Y11 G9", "each": "Y7 B7", "double": "R8 B10", "13": "R6 B4", "free": "Y3 G5"}


def naive_value(rules, columns, penalties=0, track=0):
    """Every roll and every pair of moves, with none of the solver's short cuts.

    `columns` has each row's crossed ones. A state keeps them all, so nothing is summed up wrongly.
    """
    grid, variant = cells_of({}, rules), rules["variant"]
    places = {f"{'RYGB'[c]}{n}": (r, i) for r in range(4) for i, (c, n) in enumerate(grid[r])}

    def count(row):
        return len(row) + (10 in row)

    def pairs_of(rows):
        if variant != "bonus-b":
            return set()
        cells = {name: map(places.get, pair.split()) for name, pair in PAIRS.items()}
        return {name for name, pair in cells.items() if all(i in rows[r] for r, i in pair)}

    def open_columns(row):
        return range(max(row, default=-1) + 1, 11 if len(row) >= rules["marks_to_lock"] else 10)

    def is_over(rows):
        return sum(10 in row for row in rows) >= rules["locks_to_end"]

    @cache
    def cross(before, track, r, column):
        rows = (*before[:r], (*before[r], column), *before[r + 1 :])
        due, new_pairs = [], pairs_of(rows) - pairs_of(before)
        still_open = [r for r in range(4) if 10 not in rows[r]]
        if variant == "bonus-a" and (r, column) in map(places.get, BOXES.split()):
            while track < len(TRACK) and not due:
                due = [r for r in still_open if "RYGB"[grid[r][0][0]] == TRACK[track]]
                track += 1
        if "two" in new_pairs:
            due = sorted(still_open, key=lambda r: len(rows[r]))[:1] * 2
        if "each" in new_pairs:
            due = still_open
        for r in due:
            for column in open_columns(rows[r])[:1]:
                rows, track = cross(rows, track, r, column)
        return rows, track

    def crosses(rows, track):
        for r in range(0 if is_over(rows) else 4):
            for column in open_columns(rows[r]):
                yield cross(rows, track, r, column), grid[r][column]

    def score(rows, penalties):
        counts, pairs = [count(row) for row in rows], pairs_of(rows)
        counts += [min(counts)] * ("double" in pairs)
        counts += [sum(column in rows[r] for r, column in STEPS)] * (variant == "connected")
        cost = 0 if "free" in pairs else rules["penalty_points"] * penalties
        return sum(rules["row_points"][n] for n in counts) + 13 * ("13" in pairs) - cost

    def with_color(sheet, penalties, best):
        removed = [grid[r][10][0] for r, row in enumerate(sheet[0]) if 10 in row]
        for after, (color, number) in crosses(*sheet):
            if color not in removed:
                best = raised(best, made_with(color, number), value(after, penalties))
        return best

    @cache
    def value(sheet, penalties):
        if is_over(sheet[0]) or penalties == rules["penalties_to_end"]:
            return float(score(sheet[0], penalties))
        best = with_color(sheet, penalties, np.full(6**6, value(sheet, penalties + 1)))
        for after, (_, number) in crosses(*sheet):
            turn = with_color(after, penalties, np.full(6**6, value(after, penalties)))
            white = made_by_white(number)
            best = raised(best, white, turn[white])
        return best.mean()

    return value((tuple(map(tuple, columns)), track), penalties)


@cache
def made_with(color, number):
    return np.flatnonzero((ROLLS[:2] + ROLLS[2 + color] == number).any(0))


@cache
def made_by_white(number):
    return np.flatnonzero(ROLLS[0] + ROLLS[1] == number)


def raised(best, rolls, values):
    best[rolls] = np.maximum(best[rolls], values)
    return best
