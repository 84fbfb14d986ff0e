"""What an agent file says of its agent. It is apart, since pydantic is slow to import."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, field_serializer

from dicegym.common.errors import InputError
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.provenance import Provenance, upgrade_wrapper_label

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
    wrappers: list[Annotated[str, AfterValidator(upgrade_wrapper_label)]] = []
    altered: bool | None = None
    """These two as in `Provenance`."""
    observation_size: Size
    num_actions: Size
    greedy: bool
    masked: bool = True
    """If not, it ignores the mask, as it did in training."""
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


def check_format(path: object, stored: Mapping[str, Any]) -> None:
    if stored.get("format") != FORMAT:
        raise InputError(
            f"{path} has agent format {stored.get('format')!r}, "
            f"and this version of dicegym reads format {FORMAT}"
        )


def agent_facts(env: EnvDescription, played: Provenance) -> dict[str, Any]:
    """Give an agent file's metadata about its env. `played` is the provenance after some play."""
    if env.config is None:
        keywords = json.loads(json.dumps(env.rules, default=repr))
        return {**played, "rules": keywords, "greedy": True}
    features = env.config.features if played["altered"] is False else None
    layout = env.config.game.layout(features) if features else {}
    return {
        **played,
        "features": features,
        "observation_layout": {name: (at.start, at.stop) for name, at in layout.items()},
        "greedy": not env.config.game.needs_mixed_play,
    }
