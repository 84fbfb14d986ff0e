"""A Qwixx network that treats the four rows with the same weights."""

from collections.abc import Sequence

from dicegym.agents.neural.architectures import Architecture, Layout, Ops, Tensor
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from .network_inputs import input_encoders


class SharedRowNetwork(Architecture):
    """A shared row encoder, then a round of mean-pooled message passing for each further width."""

    default_widths = (32, 64)

    def __init__(self, layout: Layout, widths: Sequence[int], actions: int) -> None:
        super().__init__(layout, widths, actions)
        self._rows, self._shared = input_encoders(layout)

    def __call__(self, ops: Ops, x: Tensor) -> tuple[Tensor, Tensor]:
        count, width = x.shape[0], self.widths[0]  # ONNX would take len(x) for a constant.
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
