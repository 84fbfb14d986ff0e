"""The rules stated again in plain Python, and the variants to hold the envs to them."""

import copy

from dicegym.envs.qwixx.sheets import SHEETS
from tabletop import PLAYER_COUNTS

CUSTOM = ["R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12", "R7 Y2 G3 B4 R5 Y6 G8 B9 R10 Y11 R12"] * 2
VARIANTS = [
    *((game, {"num_players": n}) for game, n in PLAYER_COUNTS),
    ("qwixx", {"sheet": "mixx-a", "marks_to_lock": 1, "locks_to_end": 4}),
    ("qwixx", {"sheet": "mixx-b", "marks_to_lock": 0, "penalties_to_end": 9, "num_players": 3}),
    ("qwixx", {"sheet": CUSTOM, "marks_to_lock": 2, "row_points": range(-3, 10)}),
    ("qwixx", {"variant": "connected", "num_players": 5, "sheet": "shuffled", "marks_to_lock": 3}),
    ("qwixx", {"variant": "bonus-a", "marks_to_lock": 3, "locks_to_end": 3, "observe_rules": True}),
    ("qwixx", {"variant": "bonus-b", "num_players": 1, "row_points": range(-3, 10)}),
    ("snowman", {"distance": 1, "points_to_win": 2, "max_cycles": 60, "num_players": 4}),
]
FACES = ["bottom", "middle", "head", "wild", "snowball", "arrow", "spent"]


STEPS = ["YGBGYRYGBGY", "BGYRYGBGYRY", "GBGYRYGBGYR", "YRYGBGYRYGB", "RYGBGYRYGBG"]
BOXES = {0: (3, 6, 9), 1: (5, 8, 11), 2: (11, 7, 4), 3: (10, 8, 5)}
TRACK = [0, 1, 2, 3, 2, 0, 3, 1, 0, 1, 3, 2]
PAIRS = {
    "two crosses": {(1, 11), (2, 9)},
    "each row": {(1, 7), (3, 7)},
    "double": {(0, 8), (3, 10)},
    "points": {(0, 6), (3, 4)},
    "no penalties": {(1, 3), (2, 5)},
}
"""Cells are (color, number) here, and the track and the boxes go by color."""


def cells_of(position, rules):
    rows = position.get("sheet", rules["sheet"])
    rows = SHEETS[rows] if isinstance(rows, str) else rows
    return [[("RYGB".index(cell[0]), int(cell[1:])) for cell in row.split()] for row in rows]


def closed_rows(sheets, cells):
    return [any(row[-1][1] in s["rows"][r] for s in sheets) for r, row in enumerate(cells)]


def complete_pairs(sheet, cells):
    crossed = {cell for r, row in enumerate(cells) for cell in row if cell[1] in sheet["rows"][r]}
    return {name for name, pair in PAIRS.items() if pair <= crossed}


def qwixx_legal(position, seat, rules):
    cells, dice = cells_of(position, rules), position["dice"]
    closed = closed_rows(position["sheets"], cells)
    removed = {row[-1][0] for row, shut in zip(cells, closed, strict=True) if shut}
    actions = {44}
    for r, row in enumerate(cells):
        crossed = position["sheets"][seat]["rows"][r]
        for column, (color, number) in enumerate(row):
            if closed[r] or any(later in crossed for _, later in row[column:]):
                continue
            if column == 10 and len(crossed) < rules["marks_to_lock"]:
                continue
            if position["phase"] == "white":
                fits = number == dice[0] + dice[1]
            else:
                usable = position["phase"] == "color" and color not in removed
                fits = (
                    usable and seat == position["active"] and number - dice[2 + color] in dice[:2]
                )
            if fits:
                actions.add(11 * r + column)
    return actions


def qwixx_scores(position, rules):
    cells, points, scores = cells_of(position, rules), rules["row_points"], []
    for seat, sheet in enumerate(position["sheets"]):
        counts = [len(row) + (cells[r][-1][1] in row) for r, row in enumerate(sheet["rows"])]
        score = sum(points[count] for count in counts)
        if rules["variant"] == "connected":
            rows = ["RYGB".index(letter) for letter in STEPS[seat]]
            score += points[sum(cells[r][c][1] in sheet["rows"][r] for c, r in enumerate(rows))]
        pairs = complete_pairs(sheet, cells) if rules["variant"] == "bonus-b" else ()
        if "double" in pairs:
            score += points[min(counts)]
        if "points" in pairs:
            score += 13
        if "no penalties" not in pairs:
            score -= rules["penalty_points"] * sheet["penalties"]
        scores.append(score)
    return scores


class Pencil:
    """Crosses one player's cells in one phase. `closed` is of the rows before that phase."""

    def __init__(self, sheet, cells, closed, rules):
        self.sheet, self.cells, self.closed, self.rules = sheet, cells, closed, rules

    def is_open(self, row):
        return not self.closed[row] and self.cells[row][-1][1] not in self.sheet["rows"][row]

    def cross(self, row, column):
        color, number = self.cells[row][column]
        before = complete_pairs(self.sheet, self.cells)
        self.sheet["rows"][row].append(number)
        if self.rules["variant"] == "bonus-a" and number in BOXES[color]:
            self.use_track()
        if self.rules["variant"] == "bonus-b":
            self.use_pair(complete_pairs(self.sheet, self.cells) - before)

    def use_track(self):
        colors = [row[0][0] for row in self.cells]
        while self.sheet["track"] < len(TRACK):
            row = colors.index(TRACK[self.sheet["track"]])
            self.sheet["track"] += 1
            if self.is_open(row):
                self.free_cross(row)
                return

    def use_pair(self, completed):
        open_rows = [row for row in range(4) if self.is_open(row)]
        if "two crosses" in completed and open_rows:
            row = min(open_rows, key=lambda row: len(self.sheet["rows"][row]))
            self.free_cross(row)
            self.free_cross(row)
        if "each row" in completed:
            for row in open_rows:
                self.free_cross(row)

    def free_cross(self, row):
        crossed, numbers = self.sheet["rows"][row], [number for _, number in self.cells[row]]
        column = numbers.index(crossed[-1]) + 1 if crossed else 0
        if self.is_open(row) and (column < 10 or len(crossed) >= self.rules["marks_to_lock"]):
            self.cross(row, column)


def qwixx_after(position, actions, rules):
    """The position after one phase. A new turn's dice are left as they were."""
    after, cells, active = copy.deepcopy(position), cells_of(position, rules), position["active"]
    sheets, closed = after["sheets"], closed_rows(position["sheets"], cells)
    for seat, action in enumerate(actions):
        if action != 44:
            Pencil(sheets[seat], cells, closed, rules).cross(*divmod(action, 11))
    after["active_marked"] |= actions[active] != 44
    if position["phase"] == "color" and not after["active_marked"]:
        sheets[active]["penalties"] += 1
    if sum(closed_rows(sheets, cells)) >= rules["locks_to_end"] or any(
        sheet["penalties"] >= rules["penalties_to_end"] for sheet in sheets
    ):
        return after | {"phase": "over"}
    if position["phase"] == "white":
        return after | {"phase": "color"}
    return after | {"phase": "white", "active": (active + 1) % len(sheets), "active_marked": False}


def snowman_legal(position, seat, rules):
    players = position["players"]
    stack, loose = players[seat]["stack"], players[seat]["loose"]
    assert len(stack) + len(loose) == 5
    assert loose == sorted(loose, key=FACES.index)
    if players[seat]["fetching"]:
        return {40}
    if loose == ["spent"] * 5:
        return {31}
    actions = set(range(2 ** len(loose)))
    if len(stack) < 3:
        actions |= {a for a, face in ((32, FACES[len(stack)]), (33, "wild")) if face in loose}
    elif "arrow" in loose:
        actions |= {34, 35, 36}
    for offset in range(1, len(players)):
        if "snowball" in loose and len(players[(seat + offset) % len(players)]["stack"]) >= 2:
            actions.add(36 + offset)
    return actions | ({41} if stack else set())


LEGAL = {"qwixx": qwixx_legal, "snowman": snowman_legal}
