"""The tuned settings of a built-in suite's algorithms, for another suite to start from."""

from collections.abc import Mapping

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.schema import validate
from dicegym.train.config.config import Config, role_of
from dicegym.train.config.roles import Role
from dicegym.train.config.settings import merged
from dicegym.train.config.upgrade import suite_defaults
from .suite_file import built_in_suite, suites
from .sweep import SETTINGS_FROM


def inherited_settings(written: Mapping[str, object], task: str) -> dict[str, object]:
    """Return the keys of the published algorithm that an experiment names, if it names one.

    Args:
        written: The experiment's keys, as the user wrote them. `algorithm: standard-v1/ippo` asks
            for a published algorithm, and `settings_from: standard-v1/ippo` only for its settings.
        task: The name of the experiment's task.
    """
    key, reference = SETTINGS_FROM, written.get(SETTINGS_FROM)
    if _is_reference(algorithm := written.get("algorithm")):
        if reference is not None and str(reference).lower() != str(algorithm).lower():
            raise InputError(
                f"algorithm: {algorithm} has settings of its own, so it cannot also have "
                f"{SETTINGS_FROM}: {reference}"
            )
        key, reference = "algorithm", algorithm
    with located(key):
        return {} if reference is None else _settings_of(reference, task)


def without_reference(
    data: Mapping[str, object], inherited: Mapping[str, object]
) -> dict[str, object]:
    """Turn an experiment's merged keys into those of a config, which has no `SUITE/ALGORITHM`.

    `settings_from` is dropped, and an `algorithm` such as `standard-v1/ippo` is replaced by the
    algorithm that it stands for.
    """
    config = {key: value for key, value in data.items() if key != SETTINGS_FROM}
    if _is_reference(config.get("algorithm")):
        config["algorithm"] = inherited["algorithm"]
    return config


def _is_reference(algorithm: object) -> bool:
    return isinstance(algorithm, str) and "/" in algorithm


def _settings_of(reference: object, task: str) -> dict[str, object]:
    """Return the learner's keys that `SUITE/ALGORITHM` or `SUITE/TASK/ALGORITHM` stands for."""
    if not (isinstance(reference, str) and reference.count("/") in (1, 2)):
        raise invalid_value("it", reference, "written as SUITE/ALGORITHM, as in standard-v1/ippo")
    name, *tuned_on, algorithm = reference.split("/")
    suite = built_in_suite(checks.choice("the suite", name, suites()))
    arms = {arm.name: arm for arm in suite.arms()}
    arm = arms[checks.choice(f"an algorithm of {name}", algorithm, arms)]
    if not tuned_on and task.lower() not in suite.tasks:
        raise InputError(
            f"{name} has no task {task}, so it has no settings for it. Name the task whose "
            f"settings you want, as in {name}/{next(iter(suite.tasks))}/{algorithm}"
        )
    task = checks.choice(f"a task of {name}", tuned_on[0] if tuned_on else task, suite.tasks)
    parts = (layer.part for layer in suite.layers(task, arm))
    # A published suite may have an older config format. Validation writes out the defaults of that
    # format, so that today's defaults do not replace them.
    stated = validate(Config, merged(suite_defaults(suite.format), *parts)).stated()
    settings = {key: value for key, value in stated.items() if role_of(key) == Role.LEARNER}
    return settings | {"inherit_defaults": True}
