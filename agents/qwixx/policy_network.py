"""The default policy network for Qwixx, which applies the same weights to each of the four rows."""

from collections.abc import Sequence

from dicegym.agents.neural.architectures import Architecture, Layout, Ops, Tensor
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from .network_inputs import input_encoders


class SharedRowNetwork(Architecture):
    """Encodes each row with shared weights, and lets the rows exchange information.

    The first width is that of the row encoder. Each further width adds a round of message passing:
    the mean of the rows updates a summary of the game, and the summary updates each row. Each row
    then gives the logits of its eleven cells, and the summary gives the logit of passing.
    """

    default_widths = (32, 64)

    def __init__(self, layout: Layout, widths: Sequence[int], actions: int) -> None:
        super().__init__(layout, widths, actions)
        self._rows, self._shared = input_encoders(layout)

    def __call__(self, ops: Ops, x: Tensor) -> tuple[Tensor, Tensor]:
        count, width = x.shape[0], self.widths[0]  # ONNX export would treat len(x) as a constant.
        summary = self._shared(ops, x)
        rows = ops.linear("rows", self._rows(ops, x), width)
        rows = ops.activate(rows + ops.linear("table", summary, width)[:, None])
        for depth, summary_width in enumerate(self.widths[1:]):
            pooled = ops.concat([rows.sum(1) / ROWS, summary])
            summary = ops.activate(ops.linear(f"pool{depth}", pooled, summary_width))
            message = ops.linear(f"tell{depth}", summary, width)[:, None]
            rows = rows + ops.activate(ops.linear(f"mix{depth}", rows, width) + message)
        cells = ops.linear("out_cells", rows, COLUMNS) + ops.linear("out_rows", rows, 1)
        passing = ops.linear("out_pass", summary, 1)
        return ops.concat([cells.reshape(count, -1), passing]), summary
