"""The names of a run's task and algorithm, by which reports group runs."""

import hashlib
import json

from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.variations import variations_label
from dicegym.train.config.config import Config, NameAndArguments
from .record import RunLabels

_CHANGED_BY = " changed by "


def labels_of(config: Config, env: EnvDescription, game_changed: bool = False) -> RunLabels:
    """Name a run's task and algorithm as a report calls them.

    `game_changed` says that the wrappers change how a game starts or ends. The results are then not
    those of the real game, so the task gets a name of its own, even if the config gives it a label.
    """
    rules = env.game.changed_rules() if env.game else config.rules
    if env.game and config.rule_variations is not None:
        rules = {name: rules[name] for name in env.game.shared_rules() if name in rules}
        rules["rule_variations"] = variations_label(config.rule_variations, config.num_envs)
    parts = [config.game, f"{env.num_players}p", *(f"{k}={v}" for k, v in rules.items())]
    task = config.labels.task or " ".join(parts)
    if game_changed and config.wrappers:
        task += _CHANGED_BY + " and ".join(map(_name_of_wrapper, config.wrappers))
    return RunLabels(task=task, algorithm=config.labels.algorithm or config.algorithm)


def original_task(task: str) -> str | None:
    """Name the task that wrappers changed into this one, or return `None` if none changed it."""
    return task.rpartition(_CHANGED_BY)[0] or None


def _name_of_wrapper(wrapper: NameAndArguments) -> str:
    """Name a wrapper by its class, and by a short digest of its arguments if it has any."""
    name = wrapper.name.rpartition(":")[2]
    digest = hashlib.sha256(json.dumps(wrapper.arguments, sort_keys=True).encode()).hexdigest()
    return f"{name} {digest[:6]}" if wrapper.arguments else name
