"""What a hyperparameter search varies: the default searches, and the checks of a user's search."""

import itertools
import math
from collections.abc import Collection, Mapping
from typing import NotRequired, TypedDict

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.schema import keyed
from dicegym.common.text import interpret
from dicegym.train.config.algorithms import find_algorithm
from dicegym.train.config.config import Config, role_of
from dicegym.train.config.defaults import resolve
from dicegym.train.config.roles import Role
from dicegym.train.config.settings import flattened, overlap
from dicegym.train.config.unused_keys import refuse_unused_keys, unused_keys
from dicegym.train.runs.runner import check_config


class Range(TypedDict):
    """The numbers from `low` to `high`. If both are integers, only whole numbers are tried."""

    low: float
    high: float
    log: NotRequired[bool]


Values = list[object] | Range
"""What a search tries for one key: a list of choices, or a range."""
Space = dict[str, Values]
"""A search space: the values to try for each dotted config key."""

_DISCOUNT: Space = {"hyperparameters.gamma": [0.95, 0.98, 1.0]}
_ON_POLICY: Space = {
    **_DISCOUNT,
    "hyperparameters.learning_rate": {"low": 7e-4, "high": 1e-2, "log": True},
    "hyperparameters.gae_lambda": {"low": 0.5, "high": 1.0},
    "hyperparameters.ent_coef": {"low": 3e-3, "high": 0.3, "log": True},
}
_PPO: Space = {
    **_ON_POLICY,
    "hyperparameters.n_steps": [4, 8, 16, 32],
    "hyperparameters.n_epochs": [1, 2, 4],
}
_IPPO: Space = {
    **_ON_POLICY,
    "hyperparameters.learning_rate": {"low": 2e-3, "high": 3e-2, "log": True},
    "hyperparameters.n_steps": [16, 32, 64],
    "hyperparameters.final_ent_share": {"low": 0.05, "high": 1.0, "log": True},
}
SPACES: dict[str, Space] = {
    "ippo": _IPPO,
    "mmd": {**_IPPO, "hyperparameters.kl_coef": {"low": 0.01, "high": 1.0, "log": True}},
    "ema-magnet": {
        **_IPPO,
        "hyperparameters.kl_coef": {"low": 0.03, "high": 0.5, "log": True},
        "hyperparameters.magnet_rate": {"low": 0.03, "high": 0.5, "log": True},
        "hyperparameters.barrier_coef": {"low": 0.003, "high": 0.05, "log": True},
    },
    "maskable-ppo": _PPO,
    "ppo": _PPO,
    # A2C updates once for each rollout and does not clip, so it needs more entropy to explore.
    "maskable-a2c": {
        **_ON_POLICY,
        "hyperparameters.ent_coef": {"low": 0.01, "high": 0.3, "log": True},
        "hyperparameters.n_steps": [2, 4, 8],
    },
    "maskable-dqn": {
        **_DISCOUNT,
        "hyperparameters.learning_rate": {"low": 3e-4, "high": 5e-3, "log": True},
        "hyperparameters.gradient_steps": [1, 2, 4],
        "hyperparameters.target_update_interval": [1000, 4000, 16_000],
        "hyperparameters.exploration_fraction": {"low": 0.05, "high": 0.8},
    },
}


def search_space(
    config: Config, given: Mapping[str, object], held: Collection[str], begun: Space | None
) -> Space:
    """Check and return the `given` search, or else the default search of the config's algorithm.

    Args:
        config: The config whose keys are searched.
        given: The user's search. It is empty if the user gave none.
        held: The keys that `--set` holds fixed. They are left out of the default search.
        begun: The search space of the study that is being continued, or `None` for a new study.
    """
    space: dict[str, object] = dict(given or _default_space(config))
    for key in [key for key in space if any(overlap(key, other) for other in held)]:
        if begun and key in begun:
            raise InputError(
                f"--set cannot hold {key} fixed, because this study searches it: leave that "
                "setting out to continue the study, or choose a new --out"
            )
        if given:
            raise InputError(f"{key} is given to both --set and --search")
        del space[key]
    if not space:
        raise InputError(f"there is no default search left for {config.algorithm}: give --search")
    for key, other in itertools.combinations(space, 2):
        if overlap(key, other):
            raise InputError(f"--search is given twice for {key}, the second time as {other}")
    if begun is None:
        for key in space:
            _check_searchable(key)
    checked = {key: _checked(config, key, values) for key, values in space.items()}
    if begun is None:
        _refuse_pointless_search(config, checked)
    if checked != begun:
        return checked
    # The ranges 0 to 1 and 0.0 to 1.0 compare as equal, but Optuna cannot change a key's type.
    for key, values in space.items():
        if is_whole(begun[key]) and not is_whole(checked[key]) and _has_point(values):
            raise InputError(
                f"this study tries only whole numbers for {key}: write its range without decimal "
                "points to continue the study, or choose a new --out"
            )
    return begun


def _default_space(config: Config) -> Space:
    """Return the search of the algorithm, or of its nearest built-in base class, if it has one."""
    algorithm = find_algorithm(config.algorithm)
    spaces = {find_algorithm(name): space for name, space in SPACES.items()}
    bases = algorithm.__mro__ if isinstance(algorithm, type) else ()
    return next((spaces[base] for base in bases if base in spaces), {})


def is_whole(values: Values) -> bool:
    """Tell whether the values are a range of integers."""
    return isinstance(values, dict) and all(isinstance(end, int) for end in samples(values))


def _check_searchable(key: str) -> None:
    role = role_of(key)
    if role == Role.TASK or overlap(key, "evaluation") or overlap(key, "wrappers"):
        reason = "it changes how trials are scored, so the easiest value would win"
        raise InputError(f"{key} cannot be searched: {reason}")
    if role in (Role.IDENTITY, Role.MACHINE):
        raise InputError(f"{key} cannot be searched: it would make no difference to a trial")


def _checked(config: Config, key: str, given: object) -> Values:
    values: Values = (
        interpret(given) if isinstance(given, list) and given else _range(config, key, given)
    )
    for value in samples(values):
        check_config(resolve(config.with_settings({key: value})))
    return values


def samples(values: Values) -> list[object]:
    """List the choices, or the two ends of a range."""
    return values if isinstance(values, list) else [values["low"], values["high"]]


def _range(config: Config, key: str, given: object) -> Range:
    name = f"the search of {key} (unless it is a list of choices)"
    written = checks.fields(name, keyed(given), {"low": None, "high": None, "log": False})
    low, high = ends = [interpret(written["low"]), interpret(written["high"])]
    if not all(type(end) in (int, float) and math.isfinite(end) for end in ends) or low > high:
        raise invalid_value(f"low and high of {key}", ends, "numbers, in that order")
    log = checks.flag(f"log of {key}", interpret(written["log"]))
    if log and low <= 0:
        raise invalid_value(f"low of {key}", low, "above 0 where log is true")
    if low % 1 or high % 1 or _wants_fractions(config, key, int(low), _has_point(written)):
        return {"low": float(low), "high": float(high), "log": log}
    return {"low": int(low), "high": int(high), "log": log}


def _has_point(given_range: object) -> bool:
    """Tell whether an end of a range is written with a decimal point, as in `1.0`."""
    ends = given_range.values() if isinstance(given_range, Mapping) else ()
    return any("." in str(end) and "e" not in str(end).lower() for end in ends)


def _wants_fractions(config: Config, key: str, low: int, has_point: bool) -> bool:
    """Tell whether a range whose ends are whole numbers is a range of floats, and not of integers.

    The key's type decides. If the key accepts both types, as the keys of a user's algorithm do, the
    range is one of floats if the user wrote an end with a decimal point.
    """

    def resolved(value: float) -> dict[str, object]:
        return flattened(resolve(config.with_settings({key: value})).model_dump())

    if isinstance(resolved(low).get(key.lower()), float):
        return True
    try:
        return has_point and bool(resolved(low + 0.5))
    except InputError:
        return False


def _refuse_pointless_search(config: Config, space: Space) -> None:
    """Refuse to search a key that has no effect, since its best value would be chosen by luck."""
    refuse_unused_keys(config)
    for key, values in space.items():
        if is_whole(values) and samples(values) == [0, 1]:
            raise InputError(f"for {key}, write 0.0 and 1.0 to search a range, or else list [0, 1]")
    # Whether a key has an effect can depend on the other keys. So each value is tested twice: with
    # all other keys at their first values, and at their last values. The key is refused if one of
    # its values has no effect in both tests.
    corners = [{key: samples(values)[end] for key, values in space.items()} for end in (0, -1)]
    for key, values in space.items():
        for value in samples(values):
            configs = (config.with_settings(corner | {key: value}) for corner in corners)
            if all(any(overlap(key, unused) for unused in unused_keys(each)) for each in configs):
                raise InputError(f"{key} cannot be searched: it has no effect in this config")
