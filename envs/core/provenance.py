"""Which env an agent was made for.

An env's observation space carries it as plain data. SB3 keeps that space in a model and in its
checkpoints, so even a model that was loaded from disk can say what it was trained on.
"""

from typing import Any, NotRequired, TypedDict, TypeVar

from gymnasium import spaces


class Provenance(TypedDict):
    game: str
    """A game's name, or the class of an env that is not ours."""
    env_version: int | None
    """`None` for an env that is not ours."""
    rules: dict[str, Any]
    rule_variations: NotRequired[list[dict[str, Any]]]
    """If its games differed: each set of rules, as what it changes in `rules`, the first's."""
    wrappers: list[str]
    """From the innermost out, each with its plain attributes."""
    altered: bool | None
    """Whether those changed an observation. `None`: it is not known what they mean to an agent."""


_Space = TypeVar("_Space", bound=spaces.Space[Any])


def labelled(space: _Space, provenance: Provenance) -> _Space:
    space.dicegym = provenance  # type: ignore[attr-defined]
    return space


def provenance_of(space: object) -> Provenance | None:
    return getattr(space, "dicegym", None)
