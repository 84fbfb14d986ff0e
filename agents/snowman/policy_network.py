"""A Snowman network that scores rerolls by the faces that they pick."""

from collections.abc import Sequence

import numpy as np

from dicegym.agents.neural.architectures import (
    Architecture,
    Layout,
    Ops,
    Tensor,
    ThermometerEncoder,
    layers,
)
from dicegym.envs.snowman.rules import DICE, NUM_FACES, REROLL_ALL

_RULE_STEPS = 5


class DiceFaceNetwork(Architecture):
    """Rerolls pick dice by place, but what matters of a die is its face, and whether it is a spare.

    So the network scores the throwing of each face, first of its kind or spare, and a reroll's
    score is the sum over the dice that it picks.
    """

    default_widths = (96, 96)

    def __init__(self, layout: Layout, widths: Sequence[int], actions: int) -> None:
        super().__init__(layout, widths, actions)
        size = layout["threats"][1]
        inputs, kinds = ThermometerEncoder(size), ThermometerEncoder(size)
        for name in ("height", "lowest_wild", "fetching", "threats"):
            for index in range(*layout[name]):
                inputs.add({index: 1})
        for name, scale, steps in (("loose", DICE, 2), ("progress", 6, 5), ("points", 4, 3)):
            for index in range(*layout[name]):
                inputs.add({index: scale}, steps)
        for index in range(*layout.get("rules", (0, 0))):  # With `observe_rules`.
            inputs.add({index: _RULE_STEPS}, _RULE_STEPS)
        for index in range(*layout["own_dice"]):
            before = index - NUM_FACES  # The same face in the place before: dice are sorted.
            first_place = before < layout["own_dice"][0]
            kinds.add({index: 1} if first_place else {index: 1, before: -1})
            kinds.add({index: 1} if first_place else {index: 1, before: 1}, start=1)
        self._inputs, self._kinds = inputs.build(), kinds.build()
        self._picks = np.zeros((DICE + 1, actions), np.float32)  # The last row: any reroll at all.
        for reroll in range(1, REROLL_ALL + 1):
            self._picks[:, reroll] = [*((reroll >> place) & 1 for place in range(DICE)), 1]

    def __call__(self, ops: Ops, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = layers(ops, "hidden", self._inputs(ops, x), self.widths)
        kinds = self._kinds(ops, x).reshape(x.shape[0], DICE, -1)
        throws = (kinds * ops.linear("out_faces", hidden, 2 * NUM_FACES)[:, None]).sum(2)
        parts = ops.concat([throws, ops.linear("out_reroll", hidden, 1)])
        return parts @ ops.constant(self._picks) + ops.linear("out", hidden, self.actions), hidden
