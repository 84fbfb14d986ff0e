"""Self-play: the learner meets its current policy and a pool of its past selves."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from dicegym.agents.base import SELF, Agent
from dicegym.agents.loading import name_of, resolve
from dicegym.agents.neural.sb3_agent import sb3_agent
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.notices import warn
from dicegym.envs.core.provenance import provenance_of
from .export import export
from .vec_env import SeatVecEnv, is_self

_PAST_SELVES_AT_ONCE = 2  # Each more is one more call of a network at every step.


class SelfPlay(BaseCallback):
    """Keeps the opponents of a `to_sb3` env up to date with the model.

    Args:
        refresh_every: Steps between copies of the current policy, and new draws from the pool.
        snapshot_every: Steps between additions to the pool.
        pool_size: How many past selves are kept; the oldest goes first.
        past_share: The share of the learner's own seats that past selves take.
        opponents: Agents and their weights, with `"self"` among them, to mix in fixed opponents.
            The default is those that `to_sb3` was given.

    Raises:
        InputError: An argument is out of range.
    """

    def __init__(
        self,
        refresh_every: int = 16_384,
        snapshot_every: int = 250_000,
        pool_size: int = 10,
        past_share: float = 0.25,
        opponents: Mapping[Any, float] | None = None,
    ) -> None:
        super().__init__()
        self.pool: list[Agent] = []
        self._refresh_every = checks.integer("refresh_every", refresh_every, 1)
        self._snapshot_every = checks.integer("snapshot_every", snapshot_every, 1)
        self._pool_size = checks.integer("pool_size", pool_size, 1)
        self._past_share = checks.probability("past_share", past_share)
        self._opponents = opponents
        if opponents and not (isinstance(opponents, Mapping) and any(map(is_self, opponents))):
            raise invalid_value("opponents", opponents, 'a mapping with "self" among its keys')

    def _on_training_start(self) -> None:
        venv = self.training_env.unwrapped
        if not isinstance(venv, SeatVecEnv):
            raise InputError("SelfPlay needs an env that dicegym.to_sb3 made")
        self._venv = venv
        mix, env = self._mix(venv.opponents), provenance_of(venv.observation_space)
        self._own_weight = sum(weight for agent, weight in mix.items() if is_self(agent))
        fixed = {agent: weight for agent, weight in mix.items() if not is_self(agent)}
        self._fixed = {resolve(a, venv.backend.game, env=env): w for a, w in fixed.items()}
        if self.model.num_timesteps == 0:  # The env has just been reset.
            self._check_observations()
        self._rng = np.random.default_rng([self.model.seed or 0, self.model.num_timesteps])
        self._refreshed = self.model.num_timesteps
        self._refresh(keep=not self.pool)

    def _mix(self, given: Any) -> Mapping[Any, float]:
        """The weights of the opponents: this callback's, or else those that the env was given."""
        listed = list(given) if isinstance(given, Mapping | list | tuple) else [given]
        fixed = [agent for agent in listed if agent is not None and not is_self(agent)]
        if not self._opponents and fixed and len(fixed) < len(listed):
            if not isinstance(given, Mapping):
                raise InputError("to mix self-play with other opponents, give weights, not a list")
            return given
        mix = self._opponents or {SELF: 1.0}
        if dropped := [name_of(agent) for agent in fixed if not any(agent == a for a in mix)]:
            warn(f"SelfPlay takes the seats of the env's opponents: {', '.join(dropped)}")
        return mix

    def _check_observations(self) -> None:
        seen, own = self.model._last_obs, self._venv.view.observations()
        normalizer = self.model.get_vec_normalize_env()
        if not np.array_equal(normalizer.get_original_obs() if normalizer else seen, own):  # type: ignore[arg-type]
            raise InputError(
                "a VecEnv wrapper changes the learner's observations, and past selves would not "
                "see the same: wrap the PettingZoo env instead"
            )

    def _on_rollout_start(self) -> None:
        steps = self.model.num_timesteps
        if steps - self._refreshed >= self._refresh_every:
            every = self._snapshot_every
            self._refresh(keep=steps // every > self._refreshed // every)
            self._refreshed = steps

    def _on_step(self) -> bool:
        return True

    def _refresh(self, keep: bool) -> None:
        current = self._freeze()
        drawn = self._rng.permutation(len(self.pool))[:_PAST_SELVES_AT_ONCE]
        past = self._own_weight * self._past_share if self.pool else 0.0
        mix = {current: self._own_weight - past, **self._fixed}
        mix |= {self.pool[index]: past / len(drawn) for index in drawn}
        self._venv.set_opponents({agent: weight for agent, weight in mix.items() if weight > 0})
        if keep:
            self.pool = [*self.pool, current][-self._pool_size :]

    def _freeze(self) -> Agent:
        normalizer = self.model.get_vec_normalize_env()
        if normalizer is not None and not normalizer.norm_obs:
            normalizer = None
        network = None if normalizer else export(self.model, game=SELF, greedy=False)
        if network is not None:
            return network
        policy = self.model.policy
        # A policy's last distribution holds a piece of torch's graph, which cannot be copied.
        vars(getattr(policy, "action_dist", policy)).pop("distribution", None)
        frozen = sb3_agent(copy.deepcopy(policy), None, normalizer)
        frozen.made_for = None  # It plays in the learner's own env.
        return frozen
