"""Turns a Qwixx observation into the inputs of the default network.

Most inputs are thermometer codes: a count n becomes a vector whose first n entries are 1. They are
computed as a fixed linear map of the observation, clipped to [0, 1]. `ThermometerEncoder.add` takes
the weights of that map by index, and the weights undo the observation's scaling.

Stored agents depend on these inputs, so the inputs for a given layout must never change.
"""

from collections.abc import Callable, Mapping
from functools import partial

from dicegym.agents.neural.architectures import Layout, Ops, Tensor, ThermometerEncoder
from dicegym.envs.qwixx.candidates import CANDIDATES, SKIP_SCALE
from dicegym.envs.qwixx.observation import MOST_CROSSES, SCORE_SCALE
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from dicegym.envs.qwixx.variants.variant_observation import RULE_SCALES, SPECIAL_SCALE, WAYS
from dicegym.envs.qwixx.variants.variant_rules import TRACK_LENGTH

Encoder = Callable[[Ops, Tensor], Tensor]
Starts = Mapping[str, int]
"""The index at which each field of the observation starts."""
_LEAD_STEPS, _POINTS_PER_STEP = 12, 6


def input_encoders(layout: Layout) -> tuple[Encoder, Encoder]:
    """Return two encoders of full observations: for each row's inputs, and for shared inputs.

    Their outputs have the shapes (observations, 4, inputs) and (observations, inputs).
    """
    at = {name: start for name, (start, _) in layout.items()}
    players = layout["scores"][1] - at["scores"]
    size = max(stop for _, stop in layout.values())
    rows, shared = ThermometerEncoder(size), ThermometerEncoder(size)
    for row in range(ROWS):
        _add_row(rows, at, players, row)
        if "special" in at:
            _add_special_cells(rows, at, row)
        if "ways_left" in at:
            _add_ways(rows, at, row)
        if "marks_to_lock" in at:
            needed = {at["marks_to_lock"]: -RULE_SCALES["marks_to_lock"]}
            rows.add({at["crosses"] + row: MOST_CROSSES, **needed}, 3, start=-3)
    _add_turn_and_scores(shared, at, players)
    _add_tallies(shared, layout)
    if "row_points" in at:
        _add_rules(shared, at)
    return partial(_encode_rows, rows.build(), dict(layout)), shared.build()


def _encode_rows(thermometers: Encoder, layout: Layout, ops: Ops, x: Tensor) -> Tensor:
    """Compute each row's inputs: its thermometer codes, and its cells' numbers and colors if shown.

    The fields with one entry per cell are sliced out, which is far cheaper than a linear map.
    """
    count = x.shape[0]  # ONNX export would treat len(x) as a constant.

    def cells(name: str) -> Tensor:
        return x[:, layout[name][0] : layout[name][1]].reshape(count, ROWS, COLUMNS)

    parts = [thermometers(ops, x).reshape(count, ROWS, -1)]
    if "sheet_numbers" in layout:
        above_seven = (cells("sheet_numbers") * 12 - 7) / 5
        # The sum of these two is the distance from 7, which says how rarely the number is rolled.
        parts += [above_seven.clip(0, 1), (-above_seven).clip(0, 1)]
    if "sheet_colors" in layout:
        parts.append(cells("sheet_colors"))
    return ops.concat(parts) if len(parts) > 1 else parts[0]


def _candidates(row: int) -> range:
    """Return the indices of a row's three candidates within the fields `legal` and `skips`.

    A *candidate* is a cell that the current dice offer in that row.
    """
    return range(CANDIDATES * row, CANDIDATES * (row + 1))


def _add_row(rows: ThermometerEncoder, at: Starts, players: int, row: int) -> None:
    """Add a row's basic inputs: each player's progress in it, and what each candidate skips."""
    rows.add({at["closed"] + row: 1})
    for player in range(players):
        rows.add({at["used"] + ROWS * player + row: COLUMNS}, COLUMNS - 1)
        rows.add({at["crosses"] + ROWS * player + row: MOST_CROSSES}, 9)
    for index in _candidates(row):
        rows.add({at["legal"] + index: 1, at["skips"] + index: SKIP_SCALE}, 6)
        rows.add({at["skips"] + index: SKIP_SCALE / 5}, start=1)


def _add_special_cells(rows: ThermometerEncoder, at: Starts, row: int) -> None:
    """Add a row's inputs for the variants that have special cells."""
    # Rows share their weights but differ in their special cells, so add a constant one-hot row
    # index.
    for other in range(ROWS):
        rows.add({}, start=-(other == row))
    rows.add({at["special_left"] + row: SPECIAL_SCALE}, SPECIAL_SCALE)
    for index in _candidates(row):
        rows.add({at["special"] + index: 1})
    if "next_field" in at:
        rows.add({at["next_field"] + row: 1})


def _add_ways(rows: ThermometerEncoder, at: Starts, row: int) -> None:
    """Add a row's inputs for a sheet that varies.

    On such a sheet, the number of skipped cells says little. What matters is how often their
    numbers are rolled.
    """
    rows.add({at["ways_left"] + row: WAYS / 4}, WAYS // 4)
    for index in _candidates(row):
        rows.add({at["ways_skipped"] + index: WAYS / 2}, 6)
        rows.add({at["ways_used"] + index: WAYS / 4}, 4)
        rows.add({at["ways_used"] + index: 1})
        # This sum is 12 plus the candidate's column if the candidate is legal, and at most 11
        # otherwise.
        place = {at["used"] + row: COLUMNS, at["skips"] + index: SKIP_SCALE}
        place[at["legal"] + index] = COLUMNS + 1
        rows.add({key: weight / COLUMNS for key, weight in place.items()}, start=1)
        rows.add(place, start=2 * COLUMNS - 1)  # This input is 1 if the candidate locks the row.


def _add_turn_and_scores(shared: ThermometerEncoder, at: Starts, players: int) -> None:
    """Add the shared inputs: the phase, the roller, the penalties, and the lead over each rival."""
    shared.add({at["color_phase"]: 1})
    shared.add({at["active_marked"]: 1})
    per_step = SCORE_SCALE / _POINTS_PER_STEP
    for player in range(players):
        shared.add({at["active"] + player: 1})
        shared.add({at["penalties"] + player: 4}, 3)
        if player:
            lead = {at["scores"]: per_step, at["scores"] + player: -per_step}
            shared.add(lead, _LEAD_STEPS, start=-_LEAD_STEPS / 2)


def _add_tallies(shared: ThermometerEncoder, layout: Layout) -> None:
    """Add the shared inputs for the variants' steps, track and pairs."""
    for name, steps in {"steps": COLUMNS, "track": TRACK_LENGTH, "seat": 1, "pairs": 1}.items():
        for place in range(*layout.get(name, (0, 0))):
            shared.add({place: steps}, steps)
    for first in range(*layout.get("pairs", (0, 0)))[::2]:
        shared.add({first: 1, first + 1: 1}, start=1)  # This input is 1 if the pair is complete.


def _add_rules(shared: ThermometerEncoder, at: Starts) -> None:
    """Add the observed rules: each in fine steps over its usual values, and as one linear input."""
    for name, per_step, steps in (
        ("marks_to_lock", 1, 10),
        ("locks_to_end", 1, 4),
        ("penalties_to_end", 1, 8),
        ("penalty_points", 2.5, 8),
    ):
        shared.add({at[name]: RULE_SCALES[name] / per_step}, steps)
        shared.add({at[name]: 1})
    per_step = RULE_SCALES["row_points"] / 10
    for place in range(at["row_points"], at["row_points"] + MOST_CROSSES):
        # The points that one more cross adds to a row.
        shared.add({place + 1: per_step, place: -per_step}, 4, start=-1)
