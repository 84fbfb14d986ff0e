"""The metadata in an agent file. It has its own module, because pydantic is slow to import."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, field_serializer

from dicegym.common.errors import InputError
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.provenance import (
    Provenance,
    WrapperEffect,
    upgrade_wrapper_label,
    wrapper_effect,
)

FORMAT = 1
Size = Annotated[int, Field(ge=1, le=1_000_000)]


class AgentMetadata(BaseModel):
    """The metadata of `.npz` and `.onnx` agent files.

    The fields that `Provenance` also has mean the same here.
    """

    format: int = FORMAT
    game: str
    """The name of one of our games, or the class of a third-party env."""
    env_version: int | None = None
    rules: dict[str, Any] = {}
    rule_variations: list[dict[str, Any]] = []
    features: Literal["full", "raw"] | None = None
    """`None` if the observations came from wrappers or from a third-party env."""
    wrappers: list[Annotated[str, AfterValidator(upgrade_wrapper_label)]] = []
    altered: bool | None = None
    observation_size: Size
    num_actions: Size
    greedy: bool
    masked: bool = True
    """`False` for an agent that was trained without masks, and so also plays without them."""
    training: dict[str, Any] = {}
    """For the agent of a run: the run's `config`, and the number of `steps` so far."""

    @field_serializer("training")
    def _without_wrapper_arguments(self, training: dict[str, Any]) -> dict[str, Any]:
        """Store only the names of the config's wrappers, since their arguments may be private."""
        config = training.get("config", {})
        if not config.get("wrappers"):
            return training
        names = [{"name": wrapper["name"]} for wrapper in config["wrappers"]]
        return training | {"config": config | {"wrappers": names}}


def check_format(path: object, stored: Mapping[str, object]) -> None:
    """Refuse stored metadata of a format that this version cannot read."""
    if stored.get("format") != FORMAT:
        raise InputError(
            f"{path} has agent format {stored.get('format')!r}, "
            f"and this version of dicegym reads format {FORMAT}"
        )


def agent_facts(env: EnvDescription, played: Provenance) -> dict[str, object]:
    """Return the part of an agent file's metadata that describes the env.

    `played` is the env's provenance after some play, which shows what its wrappers change.
    """
    if env.config is None:
        keywords = json.loads(json.dumps(env.rules, default=repr))
        return {**played, "rules": keywords, "greedy": True}
    features = env.config.features if wrapper_effect(played) is WrapperEffect.UNCHANGED else None
    layout = env.config.game.layout(features) if features else {}
    return {
        **played,
        "features": features,
        "observation_layout": {name: (at.start, at.stop) for name, at in layout.items()},
        "greedy": not env.config.game.needs_mixed_play,
    }
