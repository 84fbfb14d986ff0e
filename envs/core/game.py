"""What the faces need to know about a game under one set of rules."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces

from dicegym.common import checks
from dicegym.common.errors import suggestion
from dicegym.common.jit import Array, Record

POSITION_FORMAT = 1
FEATURES = ("full", "raw")
NO_TIME_LIMIT = 2**62


class Field(NamedTuple):
    """A run of numbers in the observation. Derived fields come last."""

    name: str
    size: int
    meaning: str
    derived: bool = False
    low: float = 0.0
    high: float = 1.0


def rule_dtype(field_names: Sequence[str], own: list[Any]) -> np.dtype[Any]:
    """The record that kernels read the rules from. `at` holds where each field starts."""
    return np.dtype(
        [
            ("num_players", "i8"),
            ("idle_action", "i8"),
            ("raw_size", "i8"),
            ("at", [(name, "u2") for name in field_names]),
            *own,
        ],
        align=True,
    )


class Game(ABC):
    """A game with its rules settled. It holds no play: that lives in arrays of `record`."""

    name: ClassVar[str]
    version: ClassVar[int] = 0
    defaults: ClassVar[Mapping[str, Any]]
    record: ClassVar[np.dtype[Any]]
    rule_record: ClassVar[np.dtype[Any]]
    num_actions: ClassVar[int]
    idle_action: ClassVar[int]
    """What an illegal action counts as."""
    is_parallelizable: ClassVar[bool]
    """Whether the AEC env asks every seat at every step."""
    needs_mixed_play: ClassVar[bool]
    """Whether good play is mixed, so that trained agents should sample their actions."""
    render_fps: ClassVar[int]

    def __init__(self, **rules: Any) -> None:
        checks.known_keys(f"{self.name} rule", rules, self.defaults)
        self.rules = self._checked_rules({**self.defaults, **rules})
        self.num_players: int = self.rules["num_players"]
        self.max_cycles: int = self.rules.get("max_cycles", NO_TIME_LIMIT)
        self.fields = self._fields()
        self._sizes: dict[str, int] = {
            kind: [*self.layout(kind).values()][-1].stop for kind in FEATURES
        }
        self.rule_records = np.zeros(1, self.rule_record)
        table = self.rule_records[0]
        table["num_players"] = self.num_players
        table["idle_action"] = self.idle_action
        table["raw_size"] = self.size("raw")
        for name, place in self.layout("full").items():
            table["at"][name] = place.start
        self._fill_table(table)

    @property
    def env_name(self) -> str:
        return f"{self.name}_v{self.version}"

    def with_rules(self, **changes: Any) -> "Game":
        return type(self)(**{**self.rules, **changes})

    def changed_rules(self) -> dict[str, Any]:
        """The rules that differ from the defaults, the table's size and the time limit aside."""
        return self.rules_unlike(type(self)(num_players=self.num_players).rules)

    def rules_unlike(self, others: Mapping[str, Any]) -> dict[str, Any]:
        """The rules that differ from `others`. A time limit is not a rule of the game."""
        return {
            name: value
            for name, value in self.rules.items()
            if name != "max_cycles" and value != others.get(name)
        }

    def layout(self, features: str) -> dict[str, slice]:
        layout, start = {}, 0
        for field in self.fields:
            if features == "full" or not field.derived:
                layout[field.name] = slice(start, start + field.size)
                start += field.size
        return layout

    def size(self, features: str) -> int:
        return self._sizes[features]

    def space(self, features: str) -> spaces.Box:
        bounds = np.repeat(
            np.array([(field.low, field.high) for field in self.fields], np.float32),
            [field.size for field in self.fields],
            axis=0,
        )[: self.size(features)]
        # One upper bound for all: SuperSuit's agent indicator leaves a space that has several.
        return spaces.Box(bounds[:, 0], bounds[:, 1].max(), dtype=np.float32)

    def position(self, state: Record) -> dict[str, Any]:
        return {"format": POSITION_FORMAT, "game": self.name, **self._write_position(state)}

    def set_up(self, state: Record, options: Mapping[str, Any]) -> tuple[Any, ...]:
        """Apply `reset`'s options to a new state, and return its scripted rolls.

        A position among them is as `read_position` returns it.
        """
        position = options.get("position")
        if position is not None:
            body = dict(position)
            checks.choice("the position's game", body.pop("game", self.name), [self.name])
            checks.integer("the position's format", body.pop("format", 1), 1, POSITION_FORMAT)
            self._read_position(state, body)
        return ()

    def apply_scripted_rolls(self, state: Record, script: tuple[Any, ...]) -> None:  # noqa: B027
        """Put scripted chance in the place of what the last step drew."""

    def asked_seats(self, states: Array) -> Sequence[int]:
        """The seats that the AEC env asks, in order, for the next step of its one game."""
        return range(self.num_players)

    def action_name(self, action: int) -> str:
        return self.action_names[checks.integer("action", action, 0, self.num_actions - 1)]

    def action_from_name(self, name: str) -> int:
        words = " ".join(str(name).lower().split())
        if words not in self.action_names:
            hint = suggestion(words, self.action_names)
            raise ValueError(f"{self.name} has no action named {name!r}{hint}")
        return self.action_names.index(words)

    @cached_property
    def action_names(self) -> list[str]:
        return [self._name_action(action) for action in range(self.num_actions)]

    @abstractmethod
    def _checked_rules(self, rules: dict[str, Any]) -> dict[str, Any]:
        """The rules as plain JSON data, in one spelling."""

    @abstractmethod
    def _fields(self) -> list[Field]: ...

    @abstractmethod
    def _fill_table(self, table: Record) -> None: ...

    @abstractmethod
    def _write_position(self, state: Record) -> dict[str, Any]: ...

    @abstractmethod
    def _read_position(self, state: Record, position: dict[str, Any]) -> None: ...

    @abstractmethod
    def _name_action(self, action: int) -> str: ...

    @abstractmethod
    def score_range(self) -> tuple[int, int]: ...

    @abstractmethod
    def describe_action(self, state: Record, seat: int, action: int) -> str:
        """A legal action in words, with what it would do here."""

    @abstractmethod
    def text(self, state: Record, names: Sequence[str]) -> str: ...

    @abstractmethod
    def picture(self, state: Record, names: Sequence[str]) -> Array: ...
