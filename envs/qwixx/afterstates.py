"""Where each move of Qwixx leads, before the next roll."""

from typing import Any, Unpack

import numpy as np

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.envs.core.engine import Engine
from dicegym.envs.core.positions import Position, game_of, read_position
from dicegym.envs.kwargs import QwixxRules
from .rules import PASS


def afterstates(
    position: Position, seat: int | None = None, **rules: Unpack[QwixxRules]
) -> dict[int, dict[str, Any]]:
    """List where each legal action in a Qwixx position leads, if the others pass.

    Where the turn ends, the result has no `dice`: `reset` rolls them, and a solution's
    `position_value` averages over them. Where the game ends, its phase is `"over"`.

    Args:
        position: As from `position()`.
        seat: Whose actions. The default is the active player.
        **rules: The sheet and house rules. `num_players` follows from the position.

    Returns:
        For each legal action, the position after it.

    Raises:
        InputError: The position is not one of a game in play, or has no dice.
    """
    position = read_position(position)
    game = game_of("qwixx", position, "sheets", rules)
    engine = Engine.at(game, position, game.num_actions)
    if "dice" not in position:
        raise InputError("afterstates need a position with dice")
    active = engine.states["active"].item(0)
    seat = checks.integer("seat", active if seat is None else seat, 0, game.num_players - 1)
    legal = np.flatnonzero(engine.out.masks[0, seat])
    actions = np.full((game.num_actions, game.num_players), PASS)
    actions[legal, seat] = legal
    engine.step(actions, legal)
    after = {action: engine.position(action) for action in legal.tolist()}
    for result in after.values():
        if result["phase"] == "white":
            del result["dice"]
    return after
