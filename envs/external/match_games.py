"""A match in a third-party env, whose games may repeat themselves, lack a player or never end."""

from hashlib import blake2b

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.backends.endless_games import EndlessGames
from dicegym.envs.backends.match_games import GamesInEnvs
from .backend import ExternalBackend


class ExternalGames(GamesInEnvs):
    """Cuts off endless games, and keeps a digest of each game to tell which were the same."""

    def __init__(self, backend: ExternalBackend) -> None:
        super().__init__(backend)
        self._endless = EndlessGames(backend)
        self._seen: set[bytes] = set()
        """For each episode seed so far, the digests of its games in all rotations of the seats."""

    def start(self, seed: int, slots: Array, episodes: Array | None) -> None:
        super().start(seed, slots, episodes)
        self._digests = [blake2b(digest_size=16) for _ in self.backend.envs]
        self._waited = np.zeros(self.backend.joined.shape, np.int64)
        """For each game and seat, the steps since the seat last moved."""

    def step(self, actions: Array, env_ids: Array) -> None:
        backend, out = self.backend, self.backend.out
        moves = np.asarray(out.masks.any(2))
        for i in env_ids.tolist():
            self._digests[i].update(out.observations[i, moves[i]].tobytes())
            self._digests[i].update(actions[i, moves[i]].tobytes())
        backend.step(actions, env_ids)
        self._waited[env_ids] = np.where(moves[env_ids], 0, self._waited[env_ids] + 1)
        is_out = backend.left | ~backend.joined
        longest_wait = (self._waited * is_out).max(1).tolist()
        for i in env_ids[~(out.terminated | out.truncated)[env_ids]].tolist():
            steps = len(backend.history[i]) // backend.num_players
            self._endless.cut_off_if_overdue(i, steps, longest_wait[i])

    def finish(self, env_ids: Array, seating: Array) -> tuple[Array, Array]:
        """Score every game as it stands. A seat whose agent never joined gets NaN."""
        backend, out = self.backend, self.backend.out
        for i in env_ids.tolist():
            self._digests[i].update(seating[i].tobytes() + out.scores[i].tobytes())
        for rotations in env_ids.reshape(-1, backend.num_players).tolist():
            self._seen.add(b"".join(self._digests[i].digest() for i in rotations))
        scores, shares = out.scores[env_ids], out.win_shares[env_ids]
        if (absent := ~backend.joined[env_ids]).any():
            warn("some games leave a seat empty: an agent's figures cover the games that it was in")
            scores[absent] = shares[absent] = np.nan
        return scores, shares

    def distinct_seeds(self) -> int:
        return len(self._seen)

    def report_illegal_actions(self, name: str) -> None:
        warn(f"{name} chose illegal actions, which were left to the env")
