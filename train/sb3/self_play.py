"""Self-play: the learner meets its current policy, and earlier snapshots from an opponent pool."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from dicegym.agents.base import SELF, AgentWithMemory
from dicegym.agents.mixture import Mixture
from dicegym.agents.neural.module_agent import ModuleAgent, is_module, plays_greedily
from dicegym.agents.neural.sb3_agent import is_model, is_recurrent, sb3_agent
from dicegym.agents.neural.vec_pipeline import VecPipeline
from dicegym.agents.opponents import bind_opponent
from dicegym.agents.sources import AgentSource, is_actor, name_of
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.core.game import Game
from dicegym.train.export.sb3_weights import export
from .vec_env import SeatVecEnv, is_self

_SNAPSHOTS_AT_ONCE = 2
"""How many snapshots from the pool play at a time. Each costs one network call at every step."""
Weights = Mapping[AgentSource, float]


def _snapshot(learner: Any, game: Game | None, gets_stacked_frames: bool) -> AgentSource:
    """Copy the learner's policy as it is now. The copy samples its actions if it can."""
    if is_actor(learner):
        return copy.deepcopy(learner)
    if not is_model(learner):
        if not is_module(learner):
            raise invalid_value("the agent", learner, "a network, or an object with act()")
        # This raises an error in a game that needs mixed strategies, because a bare module does not
        # show whether it gives logits or action values.
        plays_greedily(game, None)
        return ModuleAgent(copy.deepcopy(learner), greedy=False)
    pipeline = VecPipeline(None if gets_stacked_frames else learner.env)
    if not pipeline.steps and (network := export(learner, game=SELF, greedy=False)):
        return network
    policy = learner.policy
    # A policy's last distribution holds a piece of torch's graph, which cannot be copied.
    vars(getattr(policy, "action_dist", policy)).pop("distribution", None)
    agent = sb3_agent(copy.deepcopy(policy), None, pipeline)
    agent.needs = replace(agent.needs, env=None)  # It plays in the learner's own env.
    return agent


class _SharedFrameStack(AgentWithMemory):
    """One opponent for all snapshots under `VecFrameStack`.

    It keeps each seat's stacked frames, so that a refresh can swap the snapshots in mid-game.
    """

    def __init__(self, pipeline: VecPipeline, seed: int) -> None:
        self.snapshots: dict[Any, float] = {}
        self._pipeline, self._uniforms_rng = pipeline, np.random.default_rng(seed)
        self._uniforms = np.zeros(0)

    def reset(self, where: Array) -> None:
        """At the start of each game, draw the number that picks a snapshot for every seat."""
        self._pipeline.reset(where)
        self._uniforms = np.resize(self._uniforms, len(where))
        self._uniforms[where] = self._uniforms_rng.random(np.count_nonzero(where))

    def _weights(self, observations: Array, masks: Array) -> Array:
        seen, weights = self._pipeline(observations, masks), masks.astype(float)
        bounds = np.cumsum([*self.snapshots.values()])
        drawn = np.searchsorted(bounds, self._uniforms * bounds[-1])
        for index, agent in enumerate(self.snapshots):
            if (rows := (drawn == index) & (masks.sum(1) > 1)).any():
                weights[rows] = agent.probabilities(seen[rows], masks[rows])
        return weights


class SelfPlay(BaseCallback):
    """Keeps the opponents of a `to_sb3` env up to date with the model.

    Args:
        refresh_every: Steps between copies of the current policy, and new draws from the pool.
        snapshot_every: Steps between additions to the pool, which happen at a refresh.
        pool_size: How many snapshots the pool keeps. The oldest is dropped first.
        past_share: The share of the `"self"` opponents that are snapshots from the pool, and not
            the current policy.
        opponents: Agents and their weights, with `"self"` among them, to mix in fixed opponents.
            The default is the opponents that `to_sb3` was given.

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
        self.pool: list[Any] = []
        self._stack: _SharedFrameStack | None = None
        self._refresh_every = checks.integer("refresh_every", refresh_every, 1)
        self._snapshot_every = checks.integer(
            "snapshot_every, as the pool grows only at a refresh,", snapshot_every, refresh_every
        )
        self._pool_size = checks.integer("pool_size", pool_size, 1)
        self._past_share = checks.probability("past_share", past_share)
        self._opponents = opponents
        if opponents and not (isinstance(opponents, Mapping) and any(map(is_self, opponents))):
            raise invalid_value("opponents", opponents, 'a mapping with "self" among its keys')

    def _on_training_start(self) -> None:
        venv, pipeline = self.training_env.unwrapped, VecPipeline(self.training_env)
        if not isinstance(venv, SeatVecEnv):
            raise InputError("SelfPlay needs an env that dicegym.to_sb3 made")
        if pipeline.stacks and (is_recurrent(self.model) or not venv.view.skip_forced):
            raise InputError("SelfPlay under VecFrameStack needs one learner, skip_forced, no LSTM")
        if pipeline.unknown and self.model.num_timesteps == 0:  # The env has just been reset.
            seen = pipeline(venv.view.observations(), np.ones((venv.num_envs, 2)))
            learners = np.asarray(self.model._last_obs)
            if learners.shape != seen.shape or not np.allclose(learners, seen):
                raise InputError(
                    f"{' or '.join(pipeline.unknown)} changes the learner's observations, and its "
                    "past selves (the snapshots in the opponent pool) would not get the same "
                    "observations: wrap the PettingZoo env instead"
                )
        seed, own_frames = self.model.seed or 0, VecPipeline(self.training_env)
        self._stack = _SharedFrameStack(own_frames, seed) if pipeline.stacks else None
        self.start(venv, self.model, self.model.num_timesteps, seed)

    def _on_rollout_start(self) -> None:
        self.update(self.model, self.model.num_timesteps)

    def start(self, venv: SeatVecEnv, learner: AgentSource, steps: int, seed: int) -> None:
        """Seat the first snapshot. Training loops without SB3 callbacks call this and `update`."""
        self._venv, self._seated = venv, False
        weights = self._opponent_weights(venv.opponents)
        self._own_weight = sum(weight for agent, weight in weights.items() if is_self(agent))
        self._fixed: Weights = {
            bind_opponent(agent, venv.description): weight
            for agent, weight in weights.items()
            if not is_self(agent)
        }
        self._rng = np.random.default_rng([seed, steps])
        self._refreshed = steps
        self._refresh(learner, add_to_pool=not self.pool)

    def update(self, learner: AgentSource, steps: int) -> None:
        if steps - self._refreshed >= self._refresh_every:
            every = self._snapshot_every
            self._refresh(learner, add_to_pool=steps // every > self._refreshed // every)
            self._refreshed = steps

    def _refresh(self, learner: AgentSource, add_to_pool: bool) -> None:
        """Seat the current policy, and a new sample of snapshots from the pool."""
        # Where all seats learn, the learner itself plays as "self", so only the pool needs copies.
        all_seats = self._venv.all_seats_learn
        needs_no_copies = all_seats and not self._past_share
        if needs_no_copies and self._seated:
            return
        add_to_pool = add_to_pool and not needs_no_copies
        current = None
        if add_to_pool or not all_seats:
            current = _snapshot(learner, self._venv.backend.game, self._stack is not None)
        drawn = self._rng.permutation(len(self.pool))[:_SNAPSHOTS_AT_ONCE]
        past = self._own_weight * self._past_share if self.pool else 0.0
        own: dict[AgentSource, float] = {SELF if all_seats else current: self._own_weight - past}
        own |= {self.pool[index]: past / len(drawn) for index in drawn}
        if self._stack is None:
            self._seat(own)
        else:
            self._stack.snapshots = {agent: weight for agent, weight in own.items() if weight}
            if not self._seated:  # Seating it again would empty its frames in mid-game.
                self._seat({self._stack: self._own_weight})
        self._seated = True
        if add_to_pool:
            self.pool = [*self.pool, current][-self._pool_size :]

    def _seat(self, own: Weights) -> None:
        """Seat the fixed opponents and `own`, which has the current policy first."""
        mixture = Mixture({**own, **self._fixed})
        mixture.names[: len(own)] = [SELF, *["past self"] * (len(own) - 1)]
        self._venv.set_opponents(mixture)

    def _opponent_weights(self, given: AgentSource) -> Weights:
        """Return the callback's own opponents, or else the ones that the env was given."""
        if isinstance(given, Mixture):
            given = dict(zip(given.members, given.weights, strict=True))
        listed = list(given) if isinstance(given, Mapping | list | tuple) else [given]
        fixed = [agent for agent in listed if agent is not None and not is_self(agent)]
        if not self._opponents and fixed and len(fixed) < len(listed):
            if not isinstance(given, Mapping):
                raise InputError("to mix self-play with other opponents, give weights, not a list")
            return given
        weights: Weights = self._opponents or {SELF: 1.0}
        if dropped := [name_of(agent) for agent in fixed if not any(agent == a for a in weights)]:
            raise InputError(
                f"SelfPlay would take the seats of the env's opponents, {', '.join(dropped)}: "
                'give to_sb3 opponents="self", or weights with "self" among them'
            )
        return weights

    def _on_step(self) -> bool:
        return True
