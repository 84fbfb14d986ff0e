"""The base classes that the PettingZoo envs, the Gymnasium envs and the batch share."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.common.unpickling import WritesItsArrays
from dicegym.envs.core.game import Game
from dicegym.envs.kwargs import RENDER_MODES, AnyKwargs
from dicegym.envs.rendering.window import Window
from dicegym.envs.stepping.engine import Engine
from dicegym.envs.stepping.start_states import StartStates, set_start_states

_Answer = TypeVar("_Answer")
_Class = TypeVar("_Class", bound=type)


class Keyword:
    """A read-only attribute that gives the value of a keyword that the env was made with."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, env: Any, owner: type | None = None) -> Any:
        if env is None:
            return self
        config = getattr(env, "unwrapped", env)._engine.config
        keywords = vars(config) | config.game.shared_rules()
        if self._name not in keywords:
            raise AttributeError(f"this env has no single value of {self._name}")
        return copy.deepcopy(keywords[self._name])

    def __set__(self, env: object, value: object) -> None:
        raise InputError(f"{self._name} cannot be set: make a new env, with it as a keyword")


def with_fixed_keywords(kind: _Class) -> _Class:
    """Give a class a read-only attribute for each of the envs' keywords.

    Without these, `env.distance = 2` would add an attribute that the game never reads.
    """
    for name in AnyKwargs.__annotations__:
        if not hasattr(kind, name):
            setattr(kind, name, Keyword(name))
    return kind


@with_fixed_keywords
class Adapter(WritesItsArrays):
    """The base class of every env and batch. It exposes the game's rules and action names."""

    _engine: Engine
    _never_copied = ("_engine",)
    _render_modes: tuple[str, ...] = ()

    @property
    def rules(self) -> dict[str, Any]:
        """A copy of every rule's value, `num_players` included.

        Rules that differ between a batch's games are left out. `rules_of` has them.
        """
        return copy.deepcopy(self._engine.game.shared_rules())

    @rules.setter
    def rules(self, rules: object) -> None:
        raise InputError("rules cannot be set: make a new env, with the rules as keywords")

    @property
    def max_cycles(self) -> int | None:
        """The time limit. A game that always ends has none."""
        game = self._engine.game
        if "max_cycles" in game.rules.keys() - game.shared_rules().keys():
            raise InputError("max_cycles differs between the games: ask rules_of(index)")
        return game.rules.get("max_cycles")

    @max_cycles.setter
    def max_cycles(self, limit: int | None) -> None:
        engine = self._engine
        if "max_cycles" in engine.game.rules:
            engine.configure(replace(engine.config, game=engine.game.with_rules(max_cycles=limit)))
        elif limit is not None:  # Not an error, since PettingZoo's API test sets it on every env.
            warn(f"max_cycles has no effect on {engine.game.name}, whose games always end")

    @property
    def render_mode(self) -> str | None:
        return self._engine.config.render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        if mode is not None and not self._render_modes:
            raise InputError("a batch has no render_mode: give its position(i) to an env")
        if mode is not None:
            mode = checks.choice("render_mode", mode, self._render_modes)
        self._engine.configure(replace(self._engine.config, render_mode=mode))

    @property
    def observation_layout(self) -> dict[str, slice]:
        """The slice of the observation vector that each field takes."""
        return self._engine.game.layout(self._engine.config.features)

    def action_name(self, action: int) -> str:
        """Return the name of an action.

        Args:
            action: The action's number.

        Returns:
            A name such as `"red 7"` or `"push 2"`.
        """
        return self._engine.game.action_name(action)

    def action_from_name(self, name: str) -> int:
        """The inverse of `action_name`.

        Args:
            name: The action's name, in any letter case.

        Returns:
            The action's number.
        """
        return self._engine.game.action_from_name(name)


class BatchAdapter(Adapter):
    """An adapter that holds many games, whose rules may differ."""

    def set_start_states(self, start_states: StartStates | None) -> None:
        """Replace the states that episodes start from. Games in play go on as they are.

        Args:
            start_states: A simulator's states, or a list of positions. Each episode starts from one
                of them, sampled with the game's own seed. `None` goes back to the game's opening.

        Raises:
            InputError: The list is empty, or a state is invalid, finished or has other rules.
                The old start states then stay.
        """
        set_start_states([self._engine], start_states)

    def rules_of(self, index: int) -> dict[str, Any]:
        """Give one game's rules.

        Args:
            index: The game's index in the batch.

        Returns:
            A copy of every rule's value.
        """
        return copy.deepcopy(self._engine.game_of(index).rules)

    def action_name(self, action: int, index: int | None = None) -> str:
        """Return the name of an action.

        Args:
            action: The action's number.
            index: The game's index in the batch. It is needed only if the action's name differs
                between the `rule_variations`.

        Returns:
            A name such as `"red 7"` or `"push 2"`.
        """
        return self._agreed(lambda game: game.action_name(action), index, f"action {action}")

    def action_from_name(self, name: str, index: int | None = None) -> int:
        """The inverse of `action_name`.

        Args:
            name: The action's name, in any letter case.
            index: As for `action_name`.

        Returns:
            The action's number.
        """
        return self._agreed(lambda game: game.action_from_name(name), index, repr(name))

    def _agreed(self, ask: Callable[[Game], _Answer], index: int | None, what: str) -> _Answer:
        """Return `ask(game)` for game `index`. Without an index, all games must give one answer."""
        engine = self._engine
        games = engine.game.rule_sets if index is None else [engine.game_of(index)]
        answer, *others = {ask(game) for game in games}
        if others:
            raise InputError(f"the meaning of {what} differs between the games: give an index")
        return answer


class SingleGameAdapter(Adapter):
    """An adapter that holds a single game, and can show it."""

    _render_modes = RENDER_MODES
    _window: Window | None = None

    def position(self) -> dict[str, Any]:
        """Return the game as plain JSON data, which `reset(options={"position": ...})` takes."""
        return self._engine.position(0)

    def state(self) -> Array:
        """Return the global state for centralized critics, with the seats in a fixed order."""
        state: Array = self._engine.state()[0]
        return state

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frame = self._engine.frame(0, self.render_mode)
        if isinstance(frame, str) or self.render_mode != "human":
            return frame
        self._window = self._window or Window(self._engine.game.render_fps)
        self._window.show(frame)
        return None

    def _show_if_human(self) -> None:
        # This runs at every step, so it bypasses the slower `render_mode` property.
        if self._engine.config.render_mode == "human":
            self.render()

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None
