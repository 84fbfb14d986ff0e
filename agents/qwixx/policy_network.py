"""A Qwixx network that treats the four rows with the same weights."""

from collections.abc import Sequence

from dicegym.agents.neural.architectures import (
    Architecture,
    Layout,
    Ops,
    Tensor,
    ThermometerEncoder,
)
from dicegym.envs.qwixx.observation import MOST_CROSSES, SCORE_SCALE, SKIP_SCALE
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from dicegym.envs.qwixx.variant_observation import CANDIDATES

_LEAD_STEPS, _POINTS_PER_STEP = 12, 6


class SharedRowNetwork(Architecture):
    """A shared row encoder, then a round of mean-pooled message passing for each further width."""

    default_widths = (32, 64)

    def __init__(self, layout: Layout, widths: Sequence[int], actions: int) -> None:
        super().__init__(layout, widths, actions)
        at = {name: start for name, (start, _) in layout.items()}
        players = layout["scores"][1] - at["scores"]
        rows, shared = (
            ThermometerEncoder(layout["skips"][1]),
            ThermometerEncoder(layout["skips"][1]),
        )
        for row in range(ROWS):
            rows.add({at["closed"] + row: 1})
            for player in range(players):
                rows.add({at["used"] + ROWS * player + row: COLUMNS}, COLUMNS - 1)
                rows.add({at["crosses"] + ROWS * player + row: MOST_CROSSES}, 9)
            for index in range(CANDIDATES * row, CANDIDATES * (row + 1)):
                rows.add({at["legal"] + index: 1, at["skips"] + index: SKIP_SCALE}, 6)
                rows.add({at["skips"] + index: SKIP_SCALE / 5}, start=1)
        shared.add({at["color_phase"]: 1})
        shared.add({at["active_marked"]: 1})
        per_step = SCORE_SCALE / _POINTS_PER_STEP
        for player in range(players):
            shared.add({at["active"] + player: 1})
            shared.add({at["penalties"] + player: 4}, 3)
            if player:
                lead = {at["scores"]: per_step, at["scores"] + player: -per_step}
                shared.add(lead, _LEAD_STEPS, start=-_LEAD_STEPS / 2)
        self._rows, self._shared = rows.build(), shared.build()

    def __call__(self, ops: Ops, x: Tensor) -> tuple[Tensor, Tensor]:
        count, width = x.shape[0], self.widths[0]  # ONNX would take len(x) for a constant.
        summary = self._shared(ops, x)
        rows = ops.linear("rows", self._rows(ops, x).reshape(count, ROWS, -1), width)
        rows = ops.activate(rows + ops.linear("table", summary, width)[:, None])
        for depth, summary_width in enumerate(self.widths[1:]):
            pooled = ops.concat([rows.sum(1) / ROWS, summary])
            summary = ops.activate(ops.linear(f"pool{depth}", pooled, summary_width))
            message = ops.linear(f"tell{depth}", summary, width)[:, None]
            rows = rows + ops.activate(ops.linear(f"mix{depth}", rows, width) + message)
        cells = ops.linear("out_cells", rows, COLUMNS) + ops.linear("out_rows", rows, 1)
        passing = ops.linear("out_pass", summary, 1)
        return ops.concat([cells.reshape(count, -1), passing]), summary
