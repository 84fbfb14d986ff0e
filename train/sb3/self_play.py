"""Self-play: the learner meets its current policy and a pool of its past selves."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from dicegym.agents.base import SELF, Agent
from dicegym.agents.loading import bind
from dicegym.agents.mixture import Mixture
from dicegym.agents.neural.module_agent import ModuleAgent, is_module, plays_greedily
from dicegym.agents.neural.sb3_agent import is_model, is_recurrent, sb3_agent
from dicegym.agents.neural.vec_pipeline import VecPipeline
from dicegym.agents.sources import name_of
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.jit import Array
from dicegym.envs.core.game import Game
from .export import export
from .vec_env import SeatVecEnv, is_self

_PAST_SELVES_AT_ONCE = 2  # Each more is one more call of a network at every step.


def _frozen(learner: Any, game: Game | None, gets_stacked_frames: bool) -> Any:
    """A copy of the learner's policy as it is now, which samples its actions if it can."""
    if callable(getattr(learner, "act", None)):
        return copy.deepcopy(learner)
    if not is_model(learner):
        if not is_module(learner):
            raise invalid_value("the agent", learner, "a network, or an object with act()")
        plays_greedily(game, None)  # It refuses where a bare module's outputs are in doubt.
        return ModuleAgent(copy.deepcopy(learner), greedy=False)
    pipeline = VecPipeline(None if gets_stacked_frames else learner.env)
    if not pipeline.steps and (network := export(learner, game=SELF, greedy=False)):
        return network
    policy = learner.policy
    # A policy's last distribution holds a piece of torch's graph, which cannot be copied.
    vars(getattr(policy, "action_dist", policy)).pop("distribution", None)
    frozen = sb3_agent(copy.deepcopy(policy), None, pipeline)
    frozen.made_for = None  # It plays in the learner's own env.
    return frozen


class _StackedSelves(Agent):
    """Keeps the frames of the learner's seats, while the selves that share them come and go."""

    def __init__(self, pipeline: VecPipeline, seed: int) -> None:
        self.selves: dict[Agent, float] = {}
        self._pipeline, self._lots_rng = pipeline, np.random.default_rng(seed)
        self._lots = np.zeros(0)

    def reset(self, where: Array) -> None:
        """Each seat that starts anew draws its lot, which picks a self for it."""
        self._pipeline.reset(where)
        self._lots = np.resize(self._lots, len(where))
        self._lots[where] = self._lots_rng.random(np.count_nonzero(where))

    def _weights(self, observations: Array, masks: Array) -> Array:
        seen, weights = self._pipeline(observations, masks), masks.astype(float)
        bounds = np.cumsum([*self.selves.values()])
        whose = np.searchsorted(bounds, self._lots * bounds[-1])
        for index, agent in enumerate(self.selves):
            if (rows := (whose == index) & (masks.sum(1) > 1)).any():
                weights[rows] = agent.probabilities(seen[rows], masks[rows])
        return weights


class SelfPlay(BaseCallback):
    """Keeps the opponents of a `to_sb3` env up to date with the model.

    Args:
        refresh_every: Steps between copies of the current policy, and new draws from the pool.
        snapshot_every: Steps between additions to the pool, which happen at a refresh.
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
        self.pool: list[Any] = []
        self._stacked: _StackedSelves | None = None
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
                    f"{' or '.join(pipeline.unknown)} changes the learner's observations, and past "
                    "selves would not see the same: wrap the PettingZoo env instead"
                )
        seed, own_frames = self.model.seed or 0, VecPipeline(self.training_env)
        self._stacked = _StackedSelves(own_frames, seed) if pipeline.stacks else None
        self.start(venv, self.model, self.model.num_timesteps, seed)

    def _on_rollout_start(self) -> None:
        self.update(self.model, self.model.num_timesteps)

    def start(self, venv: SeatVecEnv, learner: Any, steps: int, seed: int) -> None:
        """With `update`, this is all that the callback does. A function algorithm calls them."""
        self._venv, self._seated = venv, False
        mix, env = self._mix(venv.opponents), venv.description
        self._own_weight = sum(weight for agent, weight in mix.items() if is_self(agent))
        fixed = {agent: weight for agent, weight in mix.items() if not is_self(agent)}
        self._fixed = {bind(a, env, as_opponent=True): w for a, w in fixed.items()}
        self._names = dict(zip(self._fixed, map(name_of, fixed), strict=True))
        self._rng = np.random.default_rng([seed, steps])
        self._refreshed = steps
        self._refresh(learner, keep=not self.pool)

    def update(self, learner: Any, steps: int) -> None:
        if steps - self._refreshed >= self._refresh_every:
            every = self._snapshot_every
            self._refresh(learner, keep=steps // every > self._refreshed // every)
            self._refreshed = steps

    def _refresh(self, learner: Any, keep: bool) -> None:
        all_seats = self._venv.all_seats_learn  # Then the learner itself takes its own seats.
        if all_seats and not self._past_share and self._seated:
            return
        keep = keep and not (all_seats and not self._past_share)
        current = None
        if keep or not all_seats:
            current = _frozen(learner, self._venv.backend.game, self._stacked is not None)
        drawn = self._rng.permutation(len(self.pool))[:_PAST_SELVES_AT_ONCE]
        past = self._own_weight * self._past_share if self.pool else 0.0
        own: dict[Any, float] = {SELF if all_seats else current: self._own_weight - past}
        past_selves = {self.pool[index]: past / len(drawn) for index in drawn}
        if self._stacked is None:
            self._seat(own | past_selves)
        else:
            self._stacked.selves = {
                a: weight for a, weight in (own | past_selves).items() if weight
            }
            if not self._seated:  # Seating it anew would empty its frames in mid-game.
                self._seat({self._stacked: self._own_weight})
        self._seated = True
        if keep:
            self.pool = [*self.pool, current][-self._pool_size :]

    def _seat(self, selves: dict[Any, float]) -> None:
        mixture = Mixture(selves | self._fixed)
        mixture.names = [SELF, *["past self"] * (len(selves) - 1), *self._names.values()]
        self._venv.set_opponents(mixture)

    def _mix(self, given: Any) -> Mapping[Any, float]:
        """The weights of the opponents: this callback's, or else those that the env was given."""
        if isinstance(given, Mixture):
            given = dict(zip(given.members, given.weights, strict=True))
        listed = list(given) if isinstance(given, Mapping | list | tuple) else [given]
        fixed = [agent for agent in listed if agent is not None and not is_self(agent)]
        if not self._opponents and fixed and len(fixed) < len(listed):
            if not isinstance(given, Mapping):
                raise InputError("to mix self-play with other opponents, give weights, not a list")
            return given
        mix = self._opponents or {SELF: 1.0}
        if dropped := [name_of(agent) for agent in fixed if not any(agent == a for a in mix)]:
            raise InputError(
                f"SelfPlay would take the seats of the env's opponents, {', '.join(dropped)}: "
                'give to_sb3 opponents="self", or weights with "self" among them'
            )
        return mix

    def _on_step(self) -> bool:
        return True
