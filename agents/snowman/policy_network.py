"""The default policy network for Snowman Dice, which rates a reroll by the faces that it throws."""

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
    """An MLP on thermometer codes, with an output layer that suits the 31 reroll actions.

    A reroll picks dice by their position in the sorted hand. But what matters about a die is its
    face, and whether it is a *spare*: a second or later die with that face. So the network outputs
    a score for throwing the first die of each face, and another for throwing a spare. A reroll's
    logit includes the sum of those scores over the dice that it picks.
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
        # This field exists only with `observe_rules`.
        for index in range(*layout.get("rules", (0, 0))):
            inputs.add({index: _RULE_STEPS}, _RULE_STEPS)
        for index in range(*layout["own_dice"]):
            # The entry for the same face of the previous die. The dice are sorted, so a die is a
            # spare if both entries are 1.
            before = index - NUM_FACES
            first_place = before < layout["own_dice"][0]
            kinds.add({index: 1} if first_place else {index: 1, before: -1})
            kinds.add({index: 1} if first_place else {index: 1, before: 1}, start=1)
        self._inputs, self._kinds = inputs.build(), kinds.build()
        # `_picks[die, action]` is 1 if the action throws that die. The extra last row marks all
        # rerolls.
        self._picks = np.zeros((DICE + 1, actions), np.float32)
        for reroll in range(1, REROLL_ALL + 1):
            self._picks[:, reroll] = [*((reroll >> place) & 1 for place in range(DICE)), 1]

    def __call__(self, ops: Ops, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = layers(ops, "hidden", self._inputs(ops, x), self.widths)
        kinds = self._kinds(ops, x).reshape(x.shape[0], DICE, -1)
        throws = (kinds * ops.linear("out_faces", hidden, 2 * NUM_FACES)[:, None]).sum(2)
        parts = ops.concat([throws, ops.linear("out_reroll", hidden, 1)])
        return parts @ ops.constant(self._picks) + ops.linear("out", hidden, self.actions), hidden
