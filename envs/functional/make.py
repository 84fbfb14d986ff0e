"""Making a JAX env, in one of three shapes."""

from typing import TYPE_CHECKING, Any, Unpack, overload

from dicegym.common import checks
from dicegym.common.imports import import_object, require
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.kwargs import AnyKwargs

if TYPE_CHECKING:
    from .env import JaxEnv

_SHAPES = {"jaxmarl": "jaxmarl_env:JaxMarlEnv", "pgx": "pgx_env:PgxEnv"}


@overload
def make_jax(game: str, *, api: None = ..., **kwargs: Unpack[AnyKwargs]) -> "JaxEnv": ...
@overload
def make_jax(game: str, *, api: str, **kwargs: Unpack[AnyKwargs]) -> Any: ...
def make_jax(game: str, *, api: str | None = None, **kwargs: Unpack[AnyKwargs]) -> Any:
    """Make a game as pure functions, for `jax.jit` and `jax.vmap`. It needs the `jax` extra.

    Args:
        game: `"qwixx"` or `"snowman"`.
        api: `None` for `init` and `step` with all seats at once, `"jaxmarl"` for the shape of
            JaxMARL's `MultiAgentEnv`, or `"pgx"` for that of pgx's `Env`.
        **kwargs: The envs' keywords `num_players`, `reward` and `features`, and the rules.

    Returns:
        The env.

    Raises:
        InputError: A keyword is unknown or has no effect here, or its value is out of range. Or
            it asks for `connected`, a bonus variant, `shuffled` or `observe_rules`.
    """
    return jax_env_of(EnvConfig.for_states(game, kwargs, "a JAX env"), api)


def jax_env_of(config: EnvConfig, api: str | None) -> Any:
    require("jax", "jax")
    from .env import JaxEnv

    if api is None:
        return JaxEnv(config)
    shape = import_object(f"{__package__}.{_SHAPES[checks.choice('api', api, _SHAPES)]}")
    return shape(JaxEnv(config))
