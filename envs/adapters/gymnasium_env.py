"""The Gymnasium adapter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.envs.seating.single_agent import SingleAgentView
from dicegym.envs.stepping.engine import Engine
from dicegym.envs.stepping.snapshots import Snapshot
from .base import Keyword, SingleGameAdapter


class DiceGymEnv(SingleGameAdapter, gymnasium.Env[Array, Any]):
    """One learner against `opponents`. Make it with `gymnasium.make`."""

    opponents = Keyword("opponents")

    def __init__(
        self,
        config: EnvConfig,
        opponents: Sequence[BoundAgent],
        skip_forced: bool,
        constant_info_keys: bool,
    ) -> None:
        game = config.game
        self._engine = Engine(config, 1, all_features=True)
        self._view = SingleAgentView(self._engine, skip_forced)
        self._view.set_opponents(opponents)
        self._over, self._size = False, game.size(config.features)
        self.metadata = {"render_modes": list(self._render_modes), "render_fps": game.render_fps}
        self._constant_info_keys = checks.flag("constant_info_keys", constant_info_keys)
        self.observation_space = game.space(config.features)
        self.action_space = spaces.Discrete(game.num_actions)
        self.state_space = game.space("raw")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        if seed is None and options is None:
            self._view.restart_all()
        else:
            self._view.reset(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        self._over = False
        return self._observe()

    def step(self, action: object) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._over:
            raise RuntimeError("the game is over: call reset() before step()")
        number = checks.integer("the action", action, 0, self._engine.game.num_actions - 1)
        reward, terminated, truncated, illegal = self._view.step_only_game(number)
        observation, info = self._observe()
        if illegal:
            info["illegal"] = True
        if terminated or truncated:
            self._over = True
            info |= self._score_info()
            names = self._view.opponent_names(self._engine.all_env_ids)
            if names and not self._constant_info_keys:
                info["opponents"] = names[0]
        return observation, reward, terminated, truncated, info

    @property
    def seat(self) -> int:
        """The learner's seat in this game.

        It is 0, unless the seats have different rules, as in Qwixx's variant `connected`.
        """
        return int(self._view.seats[0])

    def action_masks(self) -> Array:
        """Return the legal actions as booleans. MaskablePPO looks for a method of this name."""
        self._engine.require_started("action_masks")
        mask: Array = self._engine.out.masks[0, self._view.seats.item()].copy()
        return mask

    def snapshot(self) -> Snapshot:
        """Return the game as it stands, RNG state included, for `restore`."""
        unpaid = self._view.snapshot()
        return replace(self._engine.snapshot(), unpaid=unpaid, over=self._over, seat=self.seat)

    def restore(self, snapshot: Snapshot, seed: int | None = None) -> tuple[Array, dict[str, Any]]:
        """Go back to a snapshot.

        Args:
            snapshot: From `snapshot()`, under the same rules.
            seed: Reseeds the game, so that it rolls other dice from here on.

        Returns:
            The observation and the info, as from `reset`.
        """
        self._engine.restore(snapshot, seed)
        self._view.restore(snapshot.unpaid, snapshot.seat)
        self._over = snapshot.over
        return self._observe()

    def _observe(self) -> tuple[Array, dict[str, Any]]:
        self._show_if_human()
        out, seat = self._engine.out, self._view.seats.item()
        info: dict[str, Any] = {"action_mask": out.masks[0, seat].astype(np.int8)}
        if self._constant_info_keys:
            info |= {"illegal": False, **self._score_info()}
        return out.observations[0, seat, : self._size].copy(), info

    def _score_info(self) -> dict[str, float]:
        out, seat = self._engine.out, self.seat
        return {"score": out.scores.item(0, seat), "win_share": out.win_shares.item(0, seat)}
