"""The layers that a suite merges into each config, and a check that no setting is lost there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dicegym.common.errors import InputError
from dicegym.common.schema import Section, keyed
from dicegym.common.text import normalize
from dicegym.train.config.config import Config, role_of
from dicegym.train.config.roles import Role
from dicegym.train.config.settings import flattened, overlap


class Layer(NamedTuple):
    """Some of a config's keys, from one place in a suite. A higher layer overrides a lower one."""

    name: str
    """Where the keys are written, such as `algorithms.mine.per_game.qwixx`."""
    part: Mapping[str, object]


class Setting(NamedTuple):
    """One dotted key of a layer, with its value as text."""

    layer: str
    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}: {self.value} in {self.layer}"


def as_part(given: object) -> object:
    """Read some of a config's keys, leaving out each section or list that has nothing under it."""
    if not isinstance(part := keyed(given), dict):
        return part

    def sets_nothing(key: str, value: object) -> bool:
        field = Config.model_fields.get(key)
        holds_more = field is not None and isinstance(field.default, Section | dict | list)
        return holds_more and (value is None or (isinstance(value, Mapping) and not value))

    return {key: value for key, value in part.items() if not sets_nothing(key, value)}


def refuse_lost_settings(
    stacks: Iterable[Sequence[Layer]], per_game: Sequence[Layer], has_published_tasks: bool
) -> None:
    """Raise an error for a setting that reaches no run, or that is probably overridden by mistake.

    A general setting may be overridden by a more specific one, as long as some run still gets it.

    Args:
        stacks: The layers of each experiment, from the bottom up.
        per_game: All the suite's `per_game` layers, whether or not an experiment uses them.
        has_published_tasks: Whether the tasks come from a built-in suite.
    """
    in_effect: set[Setting] = set()
    overridden_by: defaultdict[Setting, list[Setting]] = defaultdict(list)
    used_layers: set[str] = set()
    for layers in stacks:
        used_layers |= {layer.name for layer in layers}
        for setting, winner in _overrides(layers):
            if role_of(setting.key) == Role.IDENTITY and setting.key != "format":
                if setting.value != "null":
                    raise InputError(
                        f"{setting} has no effect: a suite numbers and labels its runs"
                    )
            elif winner is None:
                in_effect.add(setting)
            elif winner not in overridden_by[setting]:
                overridden_by[setting].append(winner)
    for setting, winners in overridden_by.items():
        if setting in in_effect:
            winners = [w for w in winners if _is_surprising(setting, w, has_published_tasks)]
        if winners:
            raise InputError(f"{setting} is overridden by {_listed(winners)}: remove one of them")
    for layer in per_game:
        if layer.name not in used_layers:
            raise InputError(f"{layer.name} has no effect: no task has that game")


def _overrides(layers: Sequence[Layer]) -> Iterator[tuple[Setting, Setting | None]]:
    """Yield each setting, together with the setting that replaces its value, or with `None`."""
    settings = [
        Setting(layer.name, key.lower(), _as_text(value))
        for layer in layers
        for key, value in flattened(layer.part).items()
    ]
    for index, setting in enumerate(settings):
        *_, last = (later for later in settings[index:] if overlap(setting.key, later.key))
        is_kept = (last.key, last.value.lower()) == (setting.key, setting.value.lower())
        yield setting, None if is_kept else last


def _as_text(value: object) -> str:
    """Write a value so that different spellings, such as `1e3` and `1_000`, give the same text."""
    try:
        return "null" if value is None else str(normalize(value))
    except InputError:  # Validating the config will report this, unless the value is overridden.
        return str(value)


def _is_surprising(setting: Setting, winner: Setting, has_published_tasks: bool) -> bool:
    """Tell whether an override is probably a mistake, although other runs do get the setting."""
    if winner.value == "null" and not overlap(winner.key, "hyperparameters"):
        return True  # The user may have left a line empty by accident.
    by_a_task = winner.layer.startswith("tasks.")
    return by_a_task and (has_published_tasks or setting.layer != "common")


def _listed(settings: Sequence[Setting]) -> str:
    layers = defaultdict(list)
    for setting in settings:
        layers[f"{setting.key}: {setting.value}"].append(setting.layer)
    return "; and by ".join(f"{text} in {', '.join(names)}" for text, names in layers.items())
