"""The definition of a game: what the engine and the adapters need to know of it."""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from dicegym.common import checks
from dicegym.common.compiled.jit import Array, Record
from dicegym.common.errors import InputError, suggestion
from dicegym.common.imports import import_object
from .kernels import SEED_FIELDS, GameKernels
from .provenance import Provenance, labelled
from .registry import GameSpec, find_spec

POSITION_FORMAT = 1
FEATURES = ("full", "raw")
NO_TIME_LIMIT = 2**62
Script: TypeAlias = tuple[tuple[int, ...], ...]
"""The rolls that a user has scripted for an episode, one for each turn."""


class FinishedGameError(InputError):
    """A position is valid, but its game is over. A solver can still give the position a value."""

    def __init__(self, message: str, scores: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.scores = scores


class Field(NamedTuple):
    """A named slice of the observation vector.

    A derived field is computed from the other fields. Derived fields come last, and the observation
    with `features="raw"` leaves them out.
    """

    name: str
    size: int
    meaning: str
    derived: bool = False
    low: float = 0.0
    high: float = 1.0


def make_rules_dtype(field_names: Sequence[str], own: list[Any]) -> np.dtype[Any]:
    """Make the dtype of the record from which kernels read the rules.

    `own` lists the game's own fields. The field `at` holds where each of `field_names` starts in
    the observation.
    """
    return np.dtype(
        [
            ("num_players", "i8"),
            ("idle_action", "i8"),
            ("raw_size", "i8"),
            ("max_cycles", "i8"),
            ("at", [(name, "u2") for name in field_names]),
            *own,
        ],
        align=True,
    )


class Game(ABC):
    """A game with fixed rules. It holds no states: those live in arrays of `state_dtype`.

    A `Game` made by `in_turn` stands for a batch whose games have different rules. Its spaces,
    provenance and `rules_array` cover all variations. Its other attributes are those of the first
    variation, so use `variation(env_id)` to get the `Game` that one env plays.
    """

    defaults: ClassVar[Mapping[str, Any]]
    """The rule keywords and their defaults, which also apply where a stored file lacks one."""
    variants: ClassVar[Mapping[str, str]] = {}
    """The values of the rule `variant`, if the game has that rule, each with a summary."""
    position_rules: ClassVar[tuple[str, ...]] = ()
    """The rules that a position must state, because they change what its numbers mean."""
    history_fields: ClassVar[tuple[str, ...]] = ()
    """The fields of a state that only record how it was reached, and are no part of its position.

    States that differ only in these fields are equal.
    """
    reset_options: ClassVar[tuple[str, ...]] = ("position",)
    """The options of `reset` that `set_up` reads."""
    kernels: ClassVar[GameKernels]
    state_dtype: np.dtype[Any]
    rules_dtype: ClassVar[np.dtype[Any]]
    num_actions: ClassVar[int]
    idle_action: ClassVar[int]
    """The no-op action, which is played in place of an illegal one."""
    is_parallelizable: ClassVar[bool]
    """Whether the AEC env asks every seat at every step."""
    needs_mixed_play: ClassVar[bool]
    """Whether good play needs a mixed strategy, so that trained agents sample their actions."""
    render_fps: ClassVar[int]
    subset_verb: ClassVar[str | None] = None
    """The first word in the names of actions that pick a subset of the dice.

    There are too many such actions to list them in a menu.
    """
    mistakes: ClassVar[tuple[str, ...]] = ("mistake",)
    """The categories into which mistakes are sorted when an agent's moves are graded."""
    player_range: ClassVar[tuple[int, int]] = (1, 8)
    narrator: ClassVar[str | None] = None
    chance: ClassVar[str | None] = None
    jax_rules: ClassVar[str | None] = None
    """The import paths of the game's `Narrator`, `Chance` and `JaxRules` classes, or `None`."""
    variations: tuple["Game", ...] = ()
    """The rule variations of a batch: env i plays `variations[i % len(variations)]`.

    The tuple is empty if all envs have the same rules.
    """
    set_by_variant: tuple[str, ...] = ()
    """The names of the rules that were set by a shorthand `variant`, and not given directly.

    A shorthand variant is a name that only stands for values of other rules. See `expand`.
    """

    def __init__(self, spec: GameSpec, /, **rules: object) -> None:
        self.spec, self.name = spec, spec.name
        checks.known_keys(f"{self.name} rule", rules, self.defaults)
        self.rules = self._check_rules({**self.defaults, **rules})
        self.num_players: int = self.rules["num_players"]
        self.fields = self._fields()
        self._sizes: dict[str, int] = {
            kind: [*self.layout(kind).values()][-1].stop for kind in FEATURES
        }
        self.rules_array = np.zeros(1, self.rules_dtype)
        record = self.rules_record
        shared = {"idle_action": self.idle_action, "max_cycles": NO_TIME_LIMIT}
        for name, value in {**shared, "raw_size": self.size("raw"), **self.rules}.items():
            if name in record.dtype.names:
                record[name] = value
        for name, place in self.layout("full").items():
            record["at"][name] = place.start

    @staticmethod
    def in_turn(games: Sequence["Game"]) -> "Game":
        """Combine games into one `Game` for a batch, whose env i plays `games[i % len(games)]`.

        The games must have the same observation layout.
        """
        if len({game.rules_key for game in games}) == 1:
            return games[0]
        varied = copy.copy(games[0])
        varied.variations = tuple(games)
        records = b"".join(game.rules_array.tobytes() for game in games)
        varied.rules_array = np.frombuffer(records, varied.rules_dtype).copy()
        return varied

    def variation(self, env_id: int) -> "Game":
        """Return the game that one env of a batch plays. `kernels.rules_of` picks the same one."""
        return self.variations[env_id % len(self.variations)] if self.variations else self

    @property
    def rule_sets(self) -> list["Game"]:
        """One game for each distinct set of rules among the variations."""
        return list({game.rules_key: game for game in self.variations or [self]}.values())

    @cached_property
    def rules_key(self) -> str:
        return json.dumps(self.rules, sort_keys=True)

    def shared_rules(self) -> dict[str, Any]:
        """Return the rules that are the same in all variations."""
        return {
            name: value
            for name, value in self.rules.items()
            if all(game.rules[name] == value for game in self.variations)
        }

    @property
    def rules_record(self) -> Record:
        """The rules as the record that kernels read. Each rule fills the field of the same name."""
        return self.rules_array[0]

    @cached_property
    def position_offsets(self) -> Array:
        """The offsets of the bytes of a state that make up its position.

        They leave out the padding, the seed, the stored legal actions and the `history_fields`.
        """
        left_out = {*SEED_FIELDS, "legal", *self.history_fields}
        offsets: list[int] = []
        for name, (dtype, start, *_) in (self.state_dtype.fields or {}).items():
            offsets += () if name in left_out else range(start, start + dtype.itemsize)
        return np.array(offsets)

    @cached_property
    def default_rules(self) -> dict[str, Any]:
        return self._check_rules(dict(self.defaults))

    @classmethod
    def expand(cls, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Replace each shorthand keyword by the rules that it stands for."""
        return dict(keywords)

    def with_rules(self, /, **changes: object) -> "Game":
        if self.variations:
            return Game.in_turn([game.with_rules(**changes) for game in self.variations])
        return type(self)(self.spec, **{**self.rules, **self.expand(changes)})

    def changed_rules(self) -> dict[str, Any]:
        """Return the rules that differ from the defaults, except `num_players` and `max_cycles`."""
        return self.rules_unlike({"num_players": self.num_players})

    def rules_unlike(self, stored: Mapping[str, object]) -> dict[str, Any]:
        """Return this game's rules that differ from `stored`, ignoring the time limit.

        A rule that `stored` lacks is compared with its default.
        """
        others = {**self.default_rules, **stored, "max_cycles": self.rules.get("max_cycles")}
        return {name: value for name, value in self.rules.items() if value != others[name]}

    def layout(self, features: str) -> dict[str, slice]:
        layout, start = {}, 0
        for field in self.fields:
            if features == "full" or not field.derived:
                layout[field.name] = slice(start, start + field.size)
                start += field.size
        return layout

    def size(self, features: str) -> int:
        return self._sizes[features]

    def observe(self, states: Array, size: int, seat: int | Array = 0) -> tuple[Array, Array]:
        """Return an observation of `size` numbers and a mask for each state.

        `seat` is the observer: one seat for all states, or an array with a seat for each state.
        """
        seen = np.empty((len(states), self.num_players, size), np.float32)
        masks = np.empty((len(states), self.num_players, self.num_actions), bool)
        env_ids = np.arange(len(states), dtype=np.int64)
        self.kernels.write_observations(states, self.rules_array, env_ids, seen, masks, False)
        rows = env_ids if np.ndim(seat) else slice(None)
        return seen[rows, seat], masks[rows, seat]

    def space(self, features: str) -> spaces.Box:
        each = np.array([[(f.low, f.high) for f in game.fields] for game in self.rule_sets])
        bounds = np.repeat(
            np.column_stack([each[..., 0].min(0), each[..., 1].max(0)]).astype(np.float32),
            [field.size for field in self.fields],
            axis=0,
        )[: self.size(features)]
        # All features share one upper bound. With several bounds, SuperSuit's agent indicator
        # would produce observations outside its own space.
        box = spaces.Box(bounds[:, 0], bounds[:, 1].max(), dtype=np.float32)
        return labelled(box, self.provenance())

    def provenance(self) -> Provenance:
        """Return the provenance of an env of this game that has no wrappers."""
        rules, version = copy.deepcopy(self.rules), self.spec.version
        made = Provenance(
            game=self.name, env_version=version, rules=rules, wrappers=[], altered=False
        )
        if self.variations:
            changes = [
                {name: value for name, value in game.rules.items() if value != rules[name]}
                for game in self.rule_sets
            ]
            made["rule_variations"] = copy.deepcopy(changes)
        return made

    def position(self, state: Record) -> dict[str, Any]:
        header: dict[str, Any] = {"format": POSITION_FORMAT, "game": self.spec.id}
        if self._rules_in_positions:
            header["rules"] = copy.deepcopy(self._rules_in_positions)
        return header | self._write_position(state)

    @cached_property
    def _rules_in_positions(self) -> dict[str, Any]:
        return {k: v for k, v in self.changed_rules().items() if k in self.position_rules}

    def set_up(self, state: Record, options: Mapping[str, Any]) -> Script:
        """Apply `reset`'s options to a new state, and return its scripted rolls.

        A position in `options` must already have gone through `read_position`.
        """
        position = options.get("position")
        if position is not None:
            body = dict(position)
            checks.choice("the position's game", body.pop("game", self.spec.id), [self.spec.id])
            checks.integer("the position's format", body.pop("format", 1), 1, POSITION_FORMAT)
            rules = checks.mapping("the position's rules", body.pop("rules", {}))
            if rules and (unlike := self.rules_unlike(self.with_rules(**rules).rules)):
                raise InputError(f"the position has the rules {rules}, but this game has {unlike}")
            self._read_position(state, body)
        return ()

    def fields_left_open_by(self, position: Mapping[str, object]) -> tuple[str, ...]:
        """Name the random fields of a new game's state that this valid position does not set.

        When a batch is reset at the position, each game keeps its own values of these fields.
        """
        return ()

    def apply_scripted_rolls(self, state: Record, script: Script) -> None:  # noqa: B027
        """Replace the roll that the last step drew by the scripted roll."""

    def seats_differ(self) -> bool:
        """Tell whether the seats have different rules, so that a learner must train in each."""
        return False

    def asked_seats(self, states: Array) -> Sequence[int]:
        """Return the seats from which an AEC env needs an action for the next step, in order.

        `states` is an array that holds the env's single state.
        """
        return range(self.num_players)

    def clock(self, state: Record) -> dict[str, Any]:
        """Describe the progress of the game for display, for example by its turn and phase."""
        return {"step": int(state["steps"]) + 1}

    def classify_mistakes(self, states: Array, played: Array, best: Array) -> Array:
        """Return the category of each decision, as an index into `mistakes`."""
        return np.zeros(len(states), np.int64)

    def action_name(self, action: int) -> str:
        return self.action_names[checks.integer("action", action, 0, self.num_actions - 1)]

    def action_from_name(self, name: str) -> int:
        words = " ".join(str(name).lower().split())
        if words not in self.action_names:
            hint = suggestion(words, self.action_names)
            raise InputError(f"{self.name} has no action named {name!r}{hint}")
        return self.action_names.index(words)

    def action_names_in(self, state: Record) -> list[str]:
        """Name the actions in one state. These names may say more than `action_names` does."""
        return self.action_names

    @cached_property
    def action_names(self) -> list[str]:
        return [self._name_action(action) for action in range(self.num_actions)]

    @abstractmethod
    def _check_rules(self, rules: dict[str, Any]) -> dict[str, Any]:
        """Check the values of the rules, and return them as normalized JSON data."""

    @abstractmethod
    def _fields(self) -> list[Field]: ...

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
        """Describe a legal action in words, including its effect in this state."""

    @abstractmethod
    def text(self, state: Record, names: Sequence[str]) -> str: ...

    @abstractmethod
    def picture(self, state: Record, names: Sequence[str]) -> Array: ...


def game_class(spec: GameSpec) -> type[Game]:
    kind: type[Game] = import_object(spec.game)
    return kind


def make_game(name: str, /, **rules: object) -> Game:
    spec = find_spec(name)
    return game_class(spec)(spec, **rules)
