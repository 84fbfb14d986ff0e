"""What an agent file says of its agent. It is apart, since pydantic is slow to import."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from dicegym.common.errors import InputError

FORMAT = 1
Size = Annotated[int, Field(ge=1, le=1_000_000)]


class AgentMetadata(BaseModel):
    format: int = FORMAT
    game: str
    """A game's name, or what names another PettingZoo env."""
    env_version: int | None = None
    rules: dict[str, Any] = {}
    rule_variations: list[dict[str, Any]] = []
    """As in `Provenance`."""
    features: Literal["full", "raw"] | None = None
    """`None` if wrappers, or another env, made the observations."""
    wrappers: list[str] = []
    altered: bool | None = None
    """These two as in `Provenance`."""
    observation_size: Size
    num_actions: Size
    greedy: bool
    masked: bool = True
    """If not, it ignores the mask, as it did in training."""
    training: dict[str, Any] = {}


def check_format(path: object, stored: Mapping[str, Any]) -> None:
    if stored.get("format") != FORMAT:
        raise InputError(
            f"{path} has agent format {stored.get('format')!r}, "
            f"and this version of dicegym reads format {FORMAT}"
        )
