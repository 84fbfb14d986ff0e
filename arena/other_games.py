"""Matches in other people's PettingZoo games, which may repeat themselves or never end."""

import math
from hashlib import blake2b

import numpy as np

from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.adapters.pettingzoo_backend import PettingZooBackend
from dicegym.envs.adapters.pettingzoo_view import MOST_CYCLES, MOST_CYCLES_IF_ENDLESS
from .intervals import Interval, mean_interval


class Referee:
    """Steps the games of a match, cuts off endless ones, and tells which were the same."""

    def __init__(self, backend: PettingZooBackend) -> None:
        self._backend = backend
        self._endless = False
        self._episodes: list[bytes] = []
        self._start_batch()

    def _start_batch(self) -> None:
        self._digests = [blake2b(digest_size=16) for _ in self._backend.envs]
        self._waited = np.zeros(self._backend.joined.shape, np.int64)

    def step(self, actions: Array, env_ids: Array) -> None:
        backend, out = self._backend, self._backend.out
        moves = np.asarray(out.masks.any(2))
        for i in env_ids.tolist():
            self._digests[i].update(out.observations[i, moves[i]].tobytes())
            self._digests[i].update(actions[i, moves[i]].tobytes())
        backend.step(actions, env_ids)
        self._waited[env_ids] = np.where(moves[env_ids], 0, self._waited[env_ids] + 1)
        for i in env_ids[~(out.terminated | out.truncated)[env_ids]].tolist():
            if self._is_overdue(i):
                warn(
                    f"a game went on for {MOST_CYCLES:,} cycles. Such games are cut off, and "
                    "scored as they stand: give the env a time limit"
                )
                self._endless = True
                backend.cut_off(i)

    def _is_overdue(self, i: int) -> bool:
        """Once the env has shown that it does not end, a game that a seat is out of gets less."""
        backend = self._backend
        steps = len(backend.history[i]) // backend.num_players
        if steps >= MOST_CYCLES * backend.num_players:
            return True
        if not self._endless:
            return False
        waited = self._waited[i, backend.left[i] | ~backend.joined[i]]
        return bool((waited >= MOST_CYCLES_IF_ENDLESS * backend.num_players).any())

    def end_batch(self, env_ids: Array, policy_map: Array) -> Array:
        """Returns the seats whose agent never joined, shaped like `policy_map`."""
        backend = self._backend
        for i in env_ids.tolist():
            self._digests[i].update(policy_map[i].tobytes() + backend.out.scores[i].tobytes())
        for rotations in env_ids.reshape(-1, backend.num_players).tolist():
            self._episodes.append(b"".join(self._digests[i].digest() for i in rotations))
        self._start_batch()
        absent: Array = ~backend.joined[env_ids]
        if absent.any():
            warn("some games leave a seat empty: an agent's figures are of those that it was in")
        return absent

    def distinct(self) -> int:
        """How many episode seeds led to other games than the rest."""
        return len(set(self._episodes))


def warn_of_repeats(distinct_share: float, where: str = "") -> None:
    if distinct_share <= 0.5:
        warn(
            f"the games repeat{where}: half of the seeds or more gave no distinct ones, as when "
            "greedy agents play a game without chance. Intervals count only the distinct games"
        )


def warn_of_weak_intervals(scores: Array, distinct: int) -> None:
    """Warn if few games were distinct, or a score never varied. `scores` is (games, agents)."""
    seats = scores.shape[1]
    by_episode = np.ma.masked_invalid(scores).reshape(-1, seats, seats).mean(1)
    warn_of_repeats(distinct / len(by_episode))
    if any(_are_equal(column.compressed()) for column in by_episode.T):
        warn(
            "an agent's mean score is the same on every seed, and the game's range of scores is "
            "unknown: its interval assumes that none lies beyond those seen in this match"
        )


def _are_equal(values: Array) -> bool:
    return math.isclose(values.min(), values.max(), abs_tol=1e-12)


def score_interval(values: Array, all_scores: Array, effective_size: int | None) -> Interval:
    """Return the interval of a mean score whose range is unknown."""
    if not _are_equal(values):
        return mean_interval(values, (-math.inf, math.inf), effective_size)
    seen = float(np.nanmin(all_scores)), float(np.nanmax(all_scores))
    return mean_interval(np.full(len(values), values.mean()), seen, effective_size)
