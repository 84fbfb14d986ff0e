"""Building a suite's new runs once, so that a fault is refused before any of them trains."""

import contextvars
import warnings
from operator import attrgetter
from pathlib import Path

from dicegym.common.errors import located
from dicegym.common.notices import collecting, warn
from dicegym.train.runs.config import Config
from dicegym.train.runs.runner import check_config
from .scripts import keeping_rngs

_OWN_PARTS = attrgetter(
    "policy", "policy_kwargs", "callbacks", "init_from", "evaluation.extra", "labels.sweep"
)


def try_out(runs: dict[Path, Config], every: bool) -> None:
    """Try those that have parts of their own, or `every` one.

    A plain run of a suite's file is left out, since it promises to fail without stopping others.
    """
    new = {f.parent: config for f, config in runs.items() if not (f / "run.json").exists()}
    for place, config in new.items():
        if every or any(_OWN_PARTS(config)):
            with located(f"{config.labels.algorithm} on {config.labels.task}"):
                # In a context of its own, so that the suite gets each warning with its place only.
                messages = contextvars.Context().run(_warnings_of, config)
            for message in messages:
                warn(f"{place}: {message}")


def _warnings_of(config: Config) -> list[str]:
    # The GPU may be another machine's, and the check needs no solved game.
    evaluation = config.evaluation.model_copy(update={"regret": False})
    with collecting() as messages, warnings.catch_warnings(action="ignore"), keeping_rngs():
        check_config(config.model_copy(update={"device": "cpu", "evaluation": evaluation}))
    return messages
