"""The public `random_sheet` function, which deals a sheet as the variant `shuffled` does."""

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array, kernel
from dicegym.envs.core.rng import Bits, game_key, seed_bits
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS, spell_rows
from .variant_rules import shuffle_numbers


@kernel
def _deal(seed: Bits, numbers: Array) -> None:
    """Fill `numbers` with the sheet that this seed deals in the first episode of the first env."""
    shuffle_numbers(game_key(seed, 0, 0), numbers)


def random_sheet(seed: int) -> list[str]:
    """Make a Qwixx sheet on which each row has its usual color, and its numbers in random order.

    Args:
        seed: An integer of 0 or more. It gives the sheet that the variant `shuffled` deals after
            `reset(seed=seed)`.

    Returns:
        Four strings of eleven cells, for the keyword `sheet`.

    Raises:
        InputError: The seed is not such an integer.
    """
    numbers = np.zeros(ROWS * COLUMNS, np.int8)
    _deal(np.uint64(seed_bits(checks.integer("seed", seed, 0))), numbers)
    return spell_rows(numbers.tolist())
