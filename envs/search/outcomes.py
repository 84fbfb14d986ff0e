"""Enumerating all random outcomes of a step, for `Simulator.outcomes`."""

from collections.abc import Sequence

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from .chance import NO_CHANCE, Chance

MAX_OUTCOME_BYTES = 2 * 2**30


def list_chance(chance: Chance, kinds: Array) -> tuple[Array, Array, Array]:
    """List the rows of chance for some steps, each of which is described by a row of `kinds`.

    Returns:
        For each outcome: the index of its step, its row of chance, and its probability.

    Raises:
        InputError: Building the outcomes would take more than `MAX_OUTCOME_BYTES`.
    """
    unique, inverse = np.unique(kinds, axis=0, return_inverse=True)
    distinct, kind_of_step = unique.tolist(), inverse.reshape(-1)
    sizes = [1 if kind[0] == NO_CHANCE else chance.count_outcomes(kind) for kind in distinct]
    _check_memory(chance, np.array(sizes, float)[kind_of_step].cumsum())
    certain = chance.blank[None], np.ones(1)
    tables = [certain if kind[0] == NO_CHANCE else chance.list_outcomes(kind) for kind in distinct]
    by_step = [tables[index] for index in kind_of_step.tolist()]
    steps = np.repeat(np.arange(len(kinds)), [len(probabilities) for _, probabilities in by_step])
    rows, probabilities = map(np.concatenate, zip(*by_step, strict=True))
    return steps, rows, probabilities


def _check_memory(chance: Chance, totals: Array) -> None:
    """Raise if the outcomes would need too much memory. `totals` is their cumulative count."""
    copies = 4 if chance.decorations else 1  # Merging equal states sorts them, which makes copies.
    row_bytes = copies * chance.game.state_dtype.itemsize + 2 * chance.blank.nbytes
    most = MAX_OUTCOME_BYTES // (row_bytes + 16 * chance.game.num_players + 32)
    if totals[-1] > most:
        raise InputError(
            f"this step has {totals[-1]:,.0f} outcomes, and {most:,} fit into the limit of "
            f"{MAX_OUTCOME_BYTES // 2**30} GiB, which states[{(totals > most).argmax()}] "
            "is the first to exceed: take fewer states at a time, or sample with step"
        )


def merge_equal_states(
    records: Array, parents: Array, ignored: Sequence[str]
) -> tuple[Array, Array]:
    """Group the rows that have the same parent and the same state, apart from `ignored` fields.

    The ignored fields of `records` are set to 0.

    Returns:
        The first row of each group, in ascending order; and the index of each row's group.
    """
    for name in ignored:
        records[name] = 0
    # A simulator's states have no seed, so that field is free to hold the parent for the sort.
    records["seed"] = parents
    as_bytes = records.view(np.dtype((np.void, records.itemsize)))
    _, firsts, groups = np.unique(as_bytes, return_index=True, return_inverse=True)
    records["seed"] = 0
    order = firsts.argsort()
    return firsts[order], order.argsort()[groups]
