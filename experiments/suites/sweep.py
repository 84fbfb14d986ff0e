"""An algorithm's `sweep`, expanded into one arm for each combination of its values."""

import hashlib
import itertools
import json
import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import IMPORT_PATH, as_paths
from dicegym.common.text import interpret, normalize
from dicegym.train.config.config import Config, role_of
from dicegym.train.config.roles import Role
from dicegym.train.config.settings import WEIGHTS, overlap
from .layers import Layer

MAX_RUNS = 100_000
"""The maximum number of runs in a suite. It only keeps a typo from exhausting the memory."""
SETTINGS_FROM = "settings_from"
"""A key that only a suite's configs have. It names a published algorithm."""
_LONGEST_NAME = 80
_SWEEPABLE = [key for key in Config.model_fields if role_of(key) != Role.IDENTITY]


class Arm(NamedTuple):
    """A suite's algorithm with one combination of its swept values.

    The results treat each arm as an algorithm of its own. An algorithm without a sweep is one arm.
    """

    name: str
    """The arm's label, which is also its folder's name."""
    algorithm: str
    """The name of the suite's algorithm that the arm was made from."""
    values: dict[str, object]
    """The arm's value for each swept key. It is empty without a sweep."""
    layers: list[Layer]

    def labels(self) -> dict[str, object]:
        sweep = {"algorithm": self.algorithm, "values": self.values}
        return {"algorithm": self.name, **({"sweep": sweep} if self.values else {})}


def arms_of(algorithm: str, part: Mapping[str, object]) -> list[Arm]:
    """List the arms of a suite's algorithm, with the last key's values changing fastest."""
    if part.get("sweep") is None:
        return [Arm(algorithm, algorithm, {}, [])]
    place = f"algorithms.{algorithm}.sweep"
    with located(place):
        sweep = _checked(part["sweep"])
        if not sweep:
            raise InputError("it names no key to sweep")
    arms = []
    for combination in itertools.product(*sweep.values()):
        given = dict(zip(sweep, combination, strict=True))
        values = {key: _plain(value) for key, value in given.items()}
        layers = [Layer(place, {key: value}) for key, value in given.items()]
        arms.append(Arm(_name(algorithm, values), algorithm, values, layers))
    uses = Counter(arm.name.lower() for arm in arms)
    return [
        arm
        if uses[arm.name.lower()] == 1 and len(arm.name) <= _LONGEST_NAME
        else _with_unique_name(arm)
        for arm in arms
    ]


def _checked(given: object) -> dict[str, list[object]]:
    sweep = {}
    for key, values in checks.mapping("it", given).items():
        first, _, rest = key.lower().partition(".")
        checks.known_keys("key to sweep", [first], [*_SWEEPABLE, SETTINGS_FROM])
        if first == WEIGHTS and rest:
            raise InputError(
                f"{key} cannot be swept: opponents are replaced whole, so sweep `opponents`"
            )
        if not (checks.is_list(values) and len(values)):
            raise invalid_value(key, values, "a list of one value or more")
        sweep[str(key)] = values
    if (count := math.prod(map(len, sweep.values()))) > MAX_RUNS:
        raise InputError(f"it makes {count:,} arms, and a suite can have {MAX_RUNS:,} runs")
    for key, other in itertools.combinations(sweep, 2):
        if overlap(key, other):
            raise InputError(f"{key} is given twice, the second time as {other}")
    for key, values in sweep.items():
        with located(key):
            counts = Counter(json.dumps(normalize(_plain(value))) for value in values)
        if twice := [value for value, times in counts.items() if times > 1]:
            raise InputError(f"{key} has the value {twice[0]} twice")
    return {key: list(values) for key, values in sweep.items()}


def _plain(value: object) -> object:
    """Convert a value to what run.json will hold."""
    try:
        return json.loads(json.dumps(interpret(as_paths(value)), default=os.fspath))
    except TypeError:
        raise invalid_value("a value", value, "one that a config file can hold") from None


def _name(algorithm: str, values: Mapping[str, object]) -> str:
    """Name an arm, as in `mine (learning_rate=0.001 widths=64-64)`."""
    ends = [key.rpartition(".")[2] for key in values]
    keys = ends if len(set(ends)) == len(ends) else values
    pairs = zip(keys, values.values(), strict=True)
    return f"{algorithm} ({' '.join(f'{_word(k)}={_word(normalize(v))}' for k, v in pairs)})"


def _word(value: object) -> str:
    """Write a value in characters that are safe in a folder's name on every file system."""
    if isinstance(value, dict):
        value = [each for pair in value.items() for each in pair]
    if isinstance(value, list):
        return "-".join(map(_word, value)) or "none"
    if not isinstance(value, str):
        value = json.dumps(value)
    elif IMPORT_PATH.fullmatch(value):
        value = value.partition(":")[2]
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", value)


def _with_unique_name(arm: Arm) -> Arm:
    """Shorten an arm's name, and make it unique with a digest of the arm's values."""
    digest = hashlib.sha256(json.dumps([arm.algorithm, arm.values]).encode()).hexdigest()[:8]
    start = arm.name.removesuffix(")")[: _LONGEST_NAME - len(digest) - 2]
    return arm._replace(name=f"{start} {digest})")
