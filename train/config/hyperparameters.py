"""The default hyperparameters of the built-in algorithms and of their subclasses."""

import contextlib
import inspect
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.imports import as_objects, is_import_path
from dicegym.common.schema import Amount, Count, Flag, Fraction, Integer, Section, validate
from dicegym.envs.adapters.description import EnvDescription
from dicegym.train.sb3.global_rngs import keeping_rngs
from dicegym.train.sb3.masked_a2c import MaskableA2C
from dicegym.train.sb3.masked_dqn import MaskableDQN
from dicegym.train.sb3.vec_env import to_sb3
from .algorithms import BuiltIn
from .config import Config

_RL_ZOO_KEYS = {
    "n_timesteps": "give `steps` beside hyperparameters",
    "n_envs": "give `num_envs` beside hyperparameters",
    "policy": "give it beside hyperparameters",
    "policy_kwargs": "give it beside hyperparameters",
    "env_wrapper": "give `wrappers` beside hyperparameters",
    "callback": "give `callbacks` beside hyperparameters",
    "normalize": "leave it out, since the games' observations are scaled already",
}
_SET_BY_THE_RUN = {
    "policy",
    "env",
    "policy_kwargs",
    "seed",
    "device",
    "tensorboard_log",
    "verbose",
    "_init_setup_model",
}
_REPLAY_BUFFER_KEYS = {"n_steps", "replay_buffer_class", "optimize_memory_usage"}
"""`MaskableDQN` needs its own replay buffer for the next states' masks, so these are fixed."""
_MAY_BE_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")

_Steps = Annotated[Count, Field(le=10**8)]


def _not_zero(gradient_steps: int) -> int:
    if not gradient_steps:
        raise invalid_value("hyperparameters.gradient_steps", 0, "1 or more, or -1 as in SB3")
    return gradient_steps


class Hyperparameters(Section):
    """The valid ranges of the built-in algorithms' hyperparameters.

    This class only validates values. The defaults of its fields are placeholders, and are never
    used.
    """

    learning_rate: Amount = 0
    n_steps: Annotated[_Steps, Field(ge=2)] = 0
    batch_size: Annotated[_Steps, Field(ge=2)] = 0
    n_epochs: _Steps = 0
    gamma: Fraction = 0
    gae_lambda: Fraction = 0
    clip_range: Amount = 0
    clip_range_vf: Amount | None = None
    normalize_advantage: Flag = False
    ent_coef: Amount = 0
    final_ent_share: Fraction = 0
    kl_coef: Amount = 0
    magnet_rate: Fraction = 0
    barrier_coef: Amount = 0
    vf_coef: Amount = 0
    max_grad_norm: Amount = 0
    target_kl: Amount | None = None
    buffer_size: _Steps = 0
    learning_starts: Annotated[Integer, Field(ge=0, le=10**8)] = 0
    train_freq: _Steps = 0
    gradient_steps: Annotated[Integer, Field(ge=-1, le=10**8), AfterValidator(_not_zero)] = 0
    target_update_interval: _Steps = 0
    tau: Fraction = 0
    exploration_fraction: Fraction = 0
    exploration_initial_eps: Fraction = 0
    exploration_final_eps: Fraction = 0


def with_defaults(
    config: Config, kind: type[BaseAlgorithm], built_in: BuiltIn, env: EnvDescription
) -> dict[str, object]:
    """Check a config's hyperparameters, and add the defaults of the numeric ones that it lacks.

    `kind` is the class of `built_in`, or a subclass of it. In rising priority, a value comes from
    the built-in class's signature, the built-in algorithm's defaults, the subclass's signature,
    the defaults for fine-tuning, and the config.
    """
    given, own = config.hyperparameters, _arguments(kind, above=built_in.kind)
    # `MaskableA2C` fixes the arguments of PPO that it does not name itself.
    inherited = _arguments(built_in.kind, MaskablePPO if built_in.kind is MaskableA2C else object)
    for key in given.keys() & _RL_ZOO_KEYS.keys() - own.named.keys():
        raise InputError(f"hyperparameters.{key} is RL Zoo's key: here, {_RL_ZOO_KEYS[key]}")
    unknown = {key: value for key, value in given.items() if key not in inherited.named}
    # A subclass may take any key out of its **kwargs, so only those that it passes on are checked.
    passed_on = _passed_to_the_base(kind, built_in.kind, env, unknown)
    reserved = _SET_BY_THE_RUN | (_REPLAY_BUFFER_KEYS if built_in.kind is MaskableDQN else set())
    allowed = [key for key in own.named | inherited.named if key not in reserved]
    for_the_base = [key for key in given if key not in unknown or key in passed_on]
    checks.known_keys("key in hyperparameters", for_the_base, allowed)

    numbers = Hyperparameters.model_fields.keys() & inherited.named.keys()
    numbers -= _REPLAY_BUFFER_KEYS if built_in.kind is MaskableDQN else set()
    values = {key: default for key, default in inherited.named.items() if key in numbers}
    always_ends = env.game and "max_cycles" not in env.game.rules
    tuned = built_in.defaults | {"gamma": 1.0 if always_ends else 0.99}
    values |= tuned
    if isinstance(starts := values.get("learning_starts"), int):
        values["learning_starts"] = min(starts, config.steps // 10)  # Short runs must learn too.
    values |= {
        key: default
        for key, default in own.named.items()
        if key not in _SET_BY_THE_RUN and isinstance(default, int | float | None)
    }
    values |= built_in.fine_tuning if config.init_from else {}
    # If the subclass's default is not a number, such as a schedule, pass nothing, so that this
    # default applies.
    for key in numbers & own.named.keys():
        if not isinstance(own.named[key], int | float | None):
            del values[key]
    # The subclass chooses these itself, as in `super().__init__(ent_coef=0, **kwargs)`.
    for key in passed_on - own.named.keys():
        values.pop(key, None)
    if not own.takes_kwargs:
        if lost := [key for key in tuned if key in values and key not in own.named]:
            raise InputError(
                f"{kind.__name__} does not take {', '.join(lost)}, so it cannot get the defaults "
                f"of {built_in.name}: let its __init__ pass **kwargs on to its base class, or "
                "set inherit_defaults to false"
            )
        values = {key: value for key, value in values.items() if key in own.named}
    values |= given
    to_check = {
        key: value
        for key, value in values.items()
        if key in numbers
        and not (key in _MAY_BE_SCHEDULES and is_import_path(value))
        and not (key == "train_freq" and isinstance(value, list))
    }
    checked = validate(Hyperparameters, to_check, "hyperparameters")
    return values | checked.model_dump(exclude_unset=True)


class _Arguments(NamedTuple):
    named: dict[str, object]
    """The default of each argument that has a name."""
    takes_kwargs: bool
    """Whether other keywords are passed on to a further base class."""


def _arguments(kind: type, above: type) -> _Arguments:
    """Collect a constructor's arguments, following its `**kwargs` up to the class `above`."""
    named: dict[str, object] = {}
    for each in kind.__mro__[: kind.__mro__.index(above)]:
        if "__init__" in vars(each):
            _, *parameters = inspect.signature(vars(each)["__init__"]).parameters.values()
            by_keyword = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
            named = {p.name: p.default for p in by_keyword} | named
            if not any(p.kind == p.VAR_KEYWORD for p in parameters):
                return _Arguments(named, takes_kwargs=False)
    return _Arguments(named, takes_kwargs=True)


def _passed_to_the_base(
    kind: type, base: type, env: EnvDescription, arguments: dict[str, object]
) -> set[str]:
    """Find the keywords that reach the constructor of `base` if `kind` is given `arguments`.

    No signature shows the keywords that a subclass adds or removes. So this calls the subclass's
    constructor, and stops the call when it reaches the base class.
    """
    if not any("__init__" in vars(each) for each in kind.__mro__[: kind.__mro__.index(base)]):
        return set(arguments)
    passed: set[str] = set()

    def stop(self: object, *args: object, **kwargs: object) -> None:
        passed.update(kwargs)
        raise StopIteration

    assert env.make_env
    venv = to_sb3(env.make_env, 1, seed=0)
    # If the constructor fails earlier, building the real model will report that.
    with contextlib.closing(venv), keeping_rngs(), contextlib.suppress(Exception):
        recorder = type(base)(base.__name__, (base,), {"__init__": stop})
        subclass = type(kind)(kind.__name__, (kind, recorder), {})
        subclass("MlpPolicy", venv, policy_kwargs={}, seed=0, **as_objects(arguments))
    return passed
