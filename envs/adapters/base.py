"""What the envs of every library have in common."""

import copy
from typing import Any

from dicegym.common.jit import Array
from dicegym.envs.core.engine import Engine
from dicegym.envs.rendering.window import Window


class Adapter:
    """Facts about the game behind an env or a batch."""

    _engine: Engine

    @property
    def rules(self) -> dict[str, Any]:
        """Every rule's value, `num_players` included."""
        return copy.deepcopy(self._engine.game.rules)

    @property
    def observation_layout(self) -> dict[str, slice]:
        """Where each field stands in the observation vector."""
        return self._engine.game.layout(self._engine.config.features)

    def action_name(self, action: int) -> str:
        """Put an action into words.

        Args:
            action: Its number.

        Returns:
            A name such as `"red 7"` or `"push 2"`.
        """
        return self._engine.game.action_name(action)

    def action_from_name(self, name: str) -> int:
        """The inverse of `action_name`.

        Args:
            name: In any letter case.

        Returns:
            The action's number.
        """
        return self._engine.game.action_from_name(name)


class SingleGameAdapter(Adapter):
    """An adapter that holds a single game, and can show it."""

    render_mode: str | None
    _window: Window | None = None

    def position(self) -> dict[str, Any]:
        """The game as plain JSON data, which `reset(options={"position": ...})` takes."""
        return self._engine.position(0)

    def state(self) -> Array:
        """The whole game in a fixed order of seats, for centralised critics."""
        state: Array = self._engine.state()[0]
        return state

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frame = self._engine.frame(0, self.render_mode)
        if self.render_mode != "human":
            return frame
        self._window = self._window or Window(self._engine.game.render_fps)
        self._window.show(frame)
        return None

    def _show_if_human(self) -> None:
        if self.render_mode == "human":
            self.render()

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None
