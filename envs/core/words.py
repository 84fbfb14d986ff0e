"""Describing a game's rules, positions and moves in text, for readers such as language models."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from dicegym.common.compiled.jit import Array, Record
from dicegym.common.errors import InputError
from dicegym.common.imports import import_object
from .game import Game

NO_SUCH_ACTION = -1


class Mention(NamedTuple):
    """A span of text that names a move, with the actions that the name could mean."""

    start: int
    end: int
    actions: set[int]


class Narrator(ABC):
    """Describes what an observation shows, and no more. The observer is "you", in seat 0."""

    @abstractmethod
    def __init__(self, game: Game) -> None: ...

    @abstractmethod
    def decode(self, observation: Array) -> Array:
        """Return an array with one state: the game as the observer sees it."""

    @abstractmethod
    def rules(self) -> str: ...

    @abstractmethod
    def position(self, state: Record) -> str:
        """Describe a state that `decode` has made."""

    @abstractmethod
    def mentions(self, state: Record, text: str) -> Iterator[Mention]:
        """Find the legal and illegal moves named in `text`, which is lower case without markup."""


def narrator_of(game: Game) -> Narrator:
    if game.narrator is None:
        raise InputError(f"{game.spec.id} has no description in words")
    narrator: Narrator = import_object(game.narrator)(game)
    return narrator


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def seat_name(seat: int) -> str:
    return f"Seat {seat}" if seat else "You"
