"""The parts of a suite that lie on top of each other, and the settings that get lost that way."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dicegym.common.errors import InputError
from dicegym.common.schema import Section, keyed
from dicegym.common.text import normalize
from dicegym.train.runs.config import Config, role_of
from dicegym.train.runs.roles import Role
from dicegym.train.runs.settings import flattened, overlap


class Layer(NamedTuple):
    name: str
    """Where the user wrote it, such as `algorithms.mine.per_game.qwixx`."""
    part: Mapping[str, Any]


class Setting(NamedTuple):
    layer: str
    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}: {self.value} in {self.layer}"


def as_part(given: Any) -> Any:
    """Read some of a config's keys. A section or a list with nothing under it sets nothing."""
    if not isinstance(part := keyed(given), dict):
        return part

    def sets_nothing(key: str, value: Any) -> bool:
        field = Config.model_fields.get(key)
        holds_more = field is not None and isinstance(field.default, Section | dict | list)
        return holds_more and (value is None or (isinstance(value, Mapping) and not value))

    return {key: value for key, value in part.items() if not sets_nothing(key, value)}


def refuse_lost_settings(
    stacks: Iterable[Sequence[Layer]], per_game: Sequence[Layer], has_built_in_tasks: bool
) -> None:
    """A default may give way to a special case. Any other setting that gives way is refused.

    `stacks` has the layers of each run's config, and `per_game` all such layers of the suite.
    """
    held: set[Setting] = set()
    lost: defaultdict[Setting, list[Setting]] = defaultdict(list)
    used: set[str] = set()
    for layers in stacks:
        used |= {layer.name for layer in layers}
        for setting, winner in _overrides(layers):
            if role_of(setting.key) == Role.IDENTITY and setting.key != "format":
                if setting.value != "null":
                    raise InputError(
                        f"{setting} has no effect: a suite numbers and labels its runs"
                    )
            elif winner is None:
                held.add(setting)
            elif winner not in lost[setting]:
                lost[setting].append(winner)
    for setting, winners in lost.items():
        if setting in held:
            winners = [
                each for each in winners if _is_surprising(setting, each, has_built_in_tasks)
            ]
        if winners:
            raise InputError(f"{setting} is overridden by {_listed(winners)}: leave out either")
    for layer in per_game:
        if layer.name not in used:
            raise InputError(f"{layer.name} has no effect: no task has that game")


def _overrides(layers: Sequence[Layer]) -> Iterator[tuple[Setting, Setting | None]]:
    """Yield each setting, with the one that puts another value in its place, if any does."""
    settings = [
        Setting(layer.name, key.lower(), _shown(value))
        for layer in layers
        for key, value in flattened(layer.part).items()
    ]
    for index, setting in enumerate(settings):
        *_, last = (later for later in settings[index:] if overlap(setting.key, later.key))
        holds = (last.key, last.value.lower()) == (setting.key, setting.value.lower())
        yield setting, None if holds else last


def _shown(value: Any) -> str:
    """Write a value so that `1e3` and `1_000` are the same."""
    try:
        return "null" if value is None else str(normalize(value))
    except InputError:  # Validation says what is wrong, if the value gets that far.
        return str(value)


def _is_surprising(setting: Setting, winner: Setting, has_built_in_tasks: bool) -> bool:
    """Tell whether an override is likely a mistake, although the setting holds in other runs."""
    if winner.value == "null" and not overlap(winner.key, "hyperparameters"):
        return True  # It may be a line that was left empty.
    by_a_task = winner.layer.startswith("tasks.")
    return by_a_task and (has_built_in_tasks or setting.layer != "common")


def _listed(settings: Sequence[Setting]) -> str:
    layers = defaultdict(list)
    for setting in settings:
        layers[f"{setting.key}: {setting.value}"].append(setting.layer)
    return "; and by ".join(f"{said} in {', '.join(names)}" for said, names in layers.items())
