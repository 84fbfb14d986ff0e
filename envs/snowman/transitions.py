"""The public `transitions` function: the possible results of one tick of Snowman Dice."""

from collections.abc import Sequence
from typing import Any, Unpack

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.envs.core.positions import Position, read_position
from dicegym.envs.kwargs import SnowmanRules
from dicegym.envs.search.simulator import simulator_at

MAX_OUTCOMES = 1_000_000


def transitions(
    position: Position, actions: Sequence[int], **rules: Unpack[SnowmanRules]
) -> list[tuple[float, dict[str, Any]]]:
    """List every position that one tick of Snowman Dice can lead to.

    Args:
        position: A position, as an env's `position()` returns it.
        actions: A legal action for each seat.
        **rules: The game's rules. `num_players` follows from the position.

    Returns:
        Pairs of a probability and a position.

    Raises:
        InputError: An action is illegal, or there are over a million outcomes.
    """
    simulator, state = simulator_at("snowman", read_position(position), rules)
    chosen = checks.action_array(
        "actions", actions, (simulator.num_players,), simulator.num_actions
    )
    _, probabilities, after, _ = simulator.outcomes(state, chosen[None])
    if len(after) > MAX_OUTCOMES:
        raise InputError(
            f"this tick has {len(after):,} outcomes, and the limit is {MAX_OUTCOMES:,}"
        )
    return [(p, simulator.position(after, row)) for row, p in enumerate(probabilities.tolist())]
