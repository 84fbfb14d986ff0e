"""The rules stated again in plain Python, and the variants to hold the envs to them."""

from dicegym.envs.qwixx.sheets import SHEETS
from tabletop import PLAYER_COUNTS

CUSTOM = ["R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12", "R7 Y2 G3 B4 R5 Y6 G8 B9 R10 Y11 R12"] * 2
VARIANTS = [
    *((game, {"num_players": n}) for game, n in PLAYER_COUNTS),
    ("qwixx", {"sheet": "mixx-a", "marks_to_lock": 1, "locks_to_end": 4}),
    ("qwixx", {"sheet": "mixx-b", "marks_to_lock": 0, "penalties_to_end": 9, "num_players": 3}),
    ("qwixx", {"sheet": CUSTOM, "marks_to_lock": 2, "row_points": range(-3, 10)}),
    ("snowman", {"distance": 1, "points_to_win": 2, "max_cycles": 60, "num_players": 4}),
]
FACES = ["bottom", "middle", "head", "wild", "snowball", "arrow", "spent"]


def cells_of(rules):
    rows = SHEETS[rules["sheet"]] if isinstance(rules["sheet"], str) else rules["sheet"]
    return [[("RYGB".index(cell[0]), int(cell[1:])) for cell in row.split()] for row in rows]


def qwixx_legal(position, seat, rules):
    cells, dice = cells_of(rules), position["dice"]
    closed = [
        any(row[-1][1] in s["rows"][r] for s in position["sheets"]) for r, row in enumerate(cells)
    ]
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
    lasts = [row[-1][1] for row in cells_of(rules)]
    return [
        sum(
            rules["row_points"][len(row) + (last in row)]
            for row, last in zip(s["rows"], lasts, strict=True)
        )
        - rules["penalty_points"] * s["penalties"]
        for s in position["sheets"]
    ]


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
