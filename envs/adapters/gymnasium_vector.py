"""The Gymnasium vector adapter: a batch of the single-agent env's games."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import invalid_value
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.rng import seed_bits
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.envs.seating.single_agent import SingleAgentView
from dicegym.envs.stepping.engine import MAX_GAMES, Engine
from dicegym.envs.stepping.numbering import checked_index
from .base import BatchAdapter, Keyword


class DiceVectorEnv(BatchAdapter, VectorEnv[Array, Array, Array]):
    """Many single-agent envs that are stepped together. Make it with `gymnasium.make_vec`.

    A game's dice are decided by a seed, a slot and an episode number. With one seed, env `i` gets
    slot `i`. With a list of seeds, each env gets slot 0 of its own seed.
    """

    _render_modes = ("ansi", "rgb_array")
    opponents = Keyword("opponents")

    def __init__(
        self,
        config: EnvConfig,
        num_envs: int,
        opponents: Sequence[BoundAgent],
        skip_forced: bool,
        autoreset_mode: AutoresetMode | str,
        max_episode_steps: int | None,
        threads: int = 1,
    ) -> None:
        game = config.game
        self.num_envs = checks.integer("num_envs", num_envs, 1, MAX_GAMES)
        self._max_episode_steps = None
        if max_episode_steps not in (None, -1):  # As in `gymnasium.make`, both mean no limit.
            self._max_episode_steps = checks.integer("max_episode_steps", max_episode_steps, 1)
        self._elapsed_steps = np.zeros(self.num_envs, np.int64)
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            modes = ", ".join(repr(mode.value) for mode in AutoresetMode)
            raise invalid_value("autoreset_mode", autoreset_mode, f"one of {modes}") from None
        self._engine = Engine(config, self.num_envs, all_features=True, threads=threads)
        self._view = SingleAgentView(self._engine, skip_forced)
        self._view.set_opponents(opponents)
        self._over = np.zeros(self.num_envs, bool)
        self.render_mode = config.render_mode
        self.metadata = {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": list(self._render_modes),
            "render_fps": game.render_fps,
        }
        self.single_observation_space = game.space(config.features)
        self.single_action_space = spaces.Discrete(game.num_actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        options = dict(options or {})
        env_ids = None
        if "reset_mask" in options:
            env_ids = checks.selected_indices(
                "reset_mask", options.pop("reset_mask"), self.num_envs
            )
        if checks.is_list(seed):
            self._reset_each(checks.items("seed", seed, self.num_envs), options, env_ids)
        else:
            number = None if seed is None else checks.integer("seed", seed, 0)
            self._view.reset(number, options, env_ids)
            super().reset(seed=number)
        started = slice(None) if env_ids is None else env_ids
        self._over[started] = self._elapsed_steps[started] = 0
        return self._view.observations(), self._mask_infos()

    def step(self, actions: object) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        learner, over = self._view, self._over
        if self.autoreset_mode == AutoresetMode.DISABLED and over.any():
            raise RuntimeError(
                f"the game in env {over.argmax()} is over: "
                'call reset(options={"reset_mask": ...}) before step()'
            )
        rewards, terminated, truncated, illegal = learner.step(actions, np.flatnonzero(~over))
        terminated[over] = truncated[over] = False
        ended = terminated | truncated
        outcome: dict[str, Array] = {}
        if illegal.any():
            outcome |= {"illegal": illegal, "_illegal": illegal.copy()}
        if ended.any():
            out = self._engine.out
            for key, values in (("score", out.scores), ("win_share", out.win_shares)):
                outcome |= {key: learner.own(values) * ended, f"_{key}": ended.copy()}
            if (drawn := learner.drawn_opponents(self._engine.all_env_ids)) is not None:
                outcome |= {"opponents": drawn * ended[:, None], "_opponents": ended.copy()}
        # Truncate as Gymnasium's `TimeLimit` does, without adding anything to the info.
        if self._max_episode_steps is not None:
            self._elapsed_steps += ~over
            truncated |= self._elapsed_steps >= self._max_episode_steps
            ended = terminated | truncated
            self._elapsed_steps[ended] = 0

        infos: dict[str, object] = {**outcome}
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            if ended.any():
                infos = self._final_infos(outcome, ended)
            self._restart(ended)
        else:
            self._restart(over)
            self._over = ended
        return (
            learner.observations(),
            rewards,
            terminated,
            truncated,
            {**self._mask_infos(), **infos},
        )

    @property
    def opponent_names(self) -> list[list[str]]:
        """For each seat after the learner's, the names that `infos["opponents"]` indexes."""
        return [list(names) for names in self._view.names]

    def action_masks(self) -> Array:
        """Return the legal actions as booleans, shaped (envs, actions)."""
        return self._view.masks()

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        return tuple(self._engine.frame(i, self.render_mode) for i in range(self.num_envs))

    def _reset_each(
        self, given: Sequence[object], options: dict[str, object], env_ids: Array | None
    ) -> None:
        """Reset each env with its own seed. An env whose seed is `None` plays its next episode."""
        engine, view = self._engine, self._view
        seeds = {i: seed_bits(seed) for i, seed in enumerate(given) if seed is not None}
        # Every env gets the same slot here, whereas `Engine.reset` would count up from this option.
        slot = checked_index("slot", options.get("slot", 0))
        other_options = {key: value for key, value in options.items() if key != "slot"}
        if env_ids is None and not view.started:
            view.reset(options=options)
        env_ids = engine.all_env_ids if env_ids is None else env_ids
        has_a_seed = np.isin(env_ids, list(seeds))
        with engine.lock:
            if len(seeded := env_ids[has_a_seed]):
                bits = np.array([seeds[i] for i in seeded.tolist()], np.uint64)
                engine.reset(None, other_options, seeded, np.full(len(seeded), slot), seeds=bits)
                view.after_reset(int(bits[-1]), options, seeded)
            if len(unseeded := env_ids[~has_a_seed]):
                slots = np.full(len(unseeded), slot) if "slot" in options else None
                engine.reset(None, other_options, unseeded, slots)
                view.after_reset(None, options, unseeded)

    def _restart(self, where: Array) -> None:
        if where.any():
            self._view.restart(np.flatnonzero(where))

    def _mask_infos(self) -> dict[str, Array]:
        masks = self._view.masks().view(np.int8)
        return {"action_mask": masks, "_action_mask": np.ones(self.num_envs, bool)}

    def _final_infos(self, outcome: dict[str, Array], ended: Array) -> dict[str, object]:
        """Build the infos for same-step autoreset, with `final_obs` and `final_info`."""
        last = np.full(self.num_envs, None, object)
        for i in np.flatnonzero(ended).tolist():
            last[i] = self._engine.observations[i, self._view.seats[i]].copy()
        final = self._mask_infos() | outcome
        return {
            **{key: values & ~ended for key, values in outcome.items() if "illegal" in key},
            "final_obs": last,
            "_final_obs": ended.copy(),
            "final_info": {key: (values.T * ended).T for key, values in final.items()},
            "_final_info": ended.copy(),
        }
