"""The public `afterstates` function: the position after each Qwixx move, before the next roll."""

from typing import Any, Unpack

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.envs.core.positions import Position, read_position
from dicegym.envs.kwargs import QwixxRules
from dicegym.envs.search.simulator import simulator_at


def afterstates(
    position: Position, seat: int | None = None, **rules: Unpack[QwixxRules]
) -> dict[int, dict[str, Any]]:
    """List the position that each legal Qwixx action leads to, if all other players pass.

    If an action ends the turn, the resulting position has no `dice`. Given such a position, `reset`
    rolls the dice, and a solution's `position_value` averages over all rolls. If an action ends the
    game, the resulting position has the phase `"over"`.

    Args:
        position: A position, as an env's `position()` returns it.
        seat: The player whose actions are listed. The default is the active player.
        **rules: The sheet and house rules. `num_players` follows from the position.

    Returns:
        For each legal action, the position after it.

    Raises:
        InputError: The position is invalid, its game is over, or it has no dice.
    """
    position = read_position(position)
    simulator, state = simulator_at("qwixx", position, rules)
    if "dice" not in position:
        raise InputError("afterstates need a position with dice")
    seat = position.get("active", 0) if seat is None else seat
    checks.integer("seat", seat, 0, simulator.num_players - 1)
    _, actions, after = simulator.afterstates(state, seat)
    return {action: simulator.position(after, row) for row, action in enumerate(actions.tolist())}
