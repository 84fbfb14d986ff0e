"""The last solution stays in memory, and no other does."""

import gc
import weakref

import numpy as np

from dicegym.envs.core.game import make_game
from dicegym.solvers import cache


def test_a_solution_is_read_once_until_another_is_needed_or_its_file_is_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("DICEGYM_CACHE", str(tmp_path))
    solved = []

    def solution(penalty_points):
        def solve():
            solved.append(penalty_points)
            return {"values": np.array([penalty_points])}

        game = make_game("qwixx", num_players=1, penalty_points=penalty_points)
        return cache.cached(game, solve, lambda arrays: arrays["values"].copy())

    first = weakref.ref(solution(1))
    assert solution(1) is first()
    assert solution(2) == 2
    gc.collect()
    assert first() is None
    assert (solution(1), solved) == (1, [1, 2])
    for file in tmp_path.iterdir():
        file.unlink()
    assert (solution(1), solved) == (1, [1, 2, 1])
