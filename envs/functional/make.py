"""Making a JAX env, with our own interface or with that of JaxMARL or pgx."""

from typing import TYPE_CHECKING, Literal, Unpack, overload

from dicegym.common import checks
from dicegym.common.imports import require
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.kwargs import AnyKwargs

if TYPE_CHECKING:
    from .env import JaxEnv
    from .jaxmarl_env import JaxMarlEnv
    from .pgx_env import PgxEnv


@overload
def make_jax(game: str, *, api: None = ..., **kwargs: Unpack[AnyKwargs]) -> "JaxEnv": ...
@overload
def make_jax(
    game: str, *, api: Literal["jaxmarl"], **kwargs: Unpack[AnyKwargs]
) -> "JaxMarlEnv": ...
@overload
def make_jax(game: str, *, api: Literal["pgx"], **kwargs: Unpack[AnyKwargs]) -> "PgxEnv": ...
@overload
def make_jax(
    game: str, *, api: str | None, **kwargs: Unpack[AnyKwargs]
) -> "JaxEnv | JaxMarlEnv | PgxEnv": ...
def make_jax(
    game: str, *, api: str | None = None, **kwargs: Unpack[AnyKwargs]
) -> "JaxEnv | JaxMarlEnv | PgxEnv":
    """Make a game as pure functions, for `jax.jit` and `jax.vmap`. It needs the `jax` extra.

    Args:
        game: `"qwixx"` or `"snowman"`.
        api: `None` for `init` and `step` with all seats at once, `"jaxmarl"` for the interface
            of JaxMARL's `MultiAgentEnv`, or `"pgx"` for that of pgx's `Env`.
        **kwargs: The envs' keywords `num_players`, `reward` and `features`, and the rules.

    Returns:
        The env.

    Raises:
        InputError: A keyword is unknown or has no effect here, or its value is out of range. Or
            the rules are not available in JAX: `observe_rules`, or Qwixx's `connected`,
            `shuffled` or bonus variants.
    """
    return jax_env_of(EnvConfig.for_states(game, kwargs, "a JAX env"), api)


def jax_env_of(config: EnvConfig, api: str | None) -> "JaxEnv | JaxMarlEnv | PgxEnv":
    require("jax", "jax")
    from .env import JaxEnv

    if api is None:
        return JaxEnv(config)
    if checks.choice("api", api, ("jaxmarl", "pgx")) == "jaxmarl":
        from .jaxmarl_env import JaxMarlEnv

        return JaxMarlEnv(JaxEnv(config))
    from .pgx_env import PgxEnv

    return PgxEnv(JaxEnv(config))
