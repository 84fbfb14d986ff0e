"""Third-party PettingZoo envs as a backend."""

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.adapters.pettingzoo_inspect import PettingZooEnv, provenance_of_env
from dicegym.envs.backends.pettingzoo_backend import PettingZooBackend


class ExternalBackend(PettingZooBackend):
    """A seat's score is its return, and the highest score among those who took part wins."""

    def __init__(self, envs: list[PettingZooEnv]) -> None:
        super().__init__(envs, provenance_of_env(envs[0]))
        self.out = self.out._replace(scores=self.out.scores.astype(float))
        self._all_legal = np.ones(self.num_actions, bool)

    def native_observations(self, features: str, env_ids: Array, seats: Array) -> Array:
        raise InputError("an agent of dicegym's own games cannot play another env")

    def _start_episode(self, i: int, options: dict[str, object]) -> None:
        self.reset_arguments[i] = {"seed": self._episode_seed(i), "options": options or None}
        self.replay(i)

    def _default_mask(self, i: int, seat: int) -> Array:
        return self._all_legal

    def _update_scores(self, i: int) -> None:
        self.out.scores[i] += self.out.rewards[i]

    def _end_game(self, i: int) -> None:
        scores, joined = self.out.scores[i], self.joined[i]
        if not joined.any():
            raise InputError("the env has no agent in play after reset")
        super()._end_game(i)
        # The same rewards added up in another order must still be a tie.
        winners = np.isclose(scores, scores[joined].max(), 1e-12, 1e-12) & joined
        self.out.win_shares[i] = winners / winners.sum()
