"""The env ids and their entry points.

A stored Gymnasium `EnvSpec` refers to the entry points by this module's name.
"""

from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.envs.core.registry import GAMES, GameSpec
from dicegym.envs.kwargs import RENDER_MODES, RuleVariations

if TYPE_CHECKING:  # Importing these at run time would load Numba.
    from dicegym.envs.adapters.gymnasium_env import DiceGymEnv
    from dicegym.envs.adapters.gymnasium_vector import DiceVectorEnv
    from dicegym.envs.stepping.start_states import StartStates

_HAS_REGISTRY = hasattr(pettingzoo, "register")  # PettingZoo has had a registry since 1.27.


def _single_agent_args(
    game: str, opponents: Any, kwargs: dict[str, Any], *also: str, **batch: Any
) -> Any:
    from dicegym.agents.opponents import bind_opponents
    from dicegym.envs.adapters.description import EnvDescription
    from dicegym.envs.core.config import EnvConfig

    config = EnvConfig.from_kwargs(game, kwargs, "opponents", "skip_forced", *also, **batch)
    if "mask_in" in kwargs and config.mask_in == "both":
        raise InputError("a Gymnasium env has its mask in the info alone: leave out mask_in")
    if config.game.num_players == 1 and opponents not in (None, [], ()):
        raise InputError("solitaire has no opponents: leave them out, or set num_players")
    opponents = config.game.spec.default_opponent if opponents is None else opponents
    return config, bind_opponents(opponents, EnvDescription.of_config(config))


def make_env(
    game: str,
    opponents: Any = None,
    skip_forced: bool = True,
    constant_info_keys: bool = False,
    **kwargs: object,
) -> "DiceGymEnv":
    """The entry point of `gymnasium.make`."""
    from dicegym.envs.adapters.gymnasium_env import DiceGymEnv

    config, agents = _single_agent_args(game, opponents, kwargs, "constant_info_keys")
    return DiceGymEnv(config, agents, skip_forced, constant_info_keys)


# Gymnasium offers its list render modes only if the entry point has this metadata.
make_env.metadata = {"render_modes": list(RENDER_MODES)}  # type: ignore[attr-defined]


def make_vector_env(
    game: str,
    num_envs: int = 1,
    opponents: Any = None,
    skip_forced: bool = True,
    autoreset_mode: gymnasium.vector.AutoresetMode | str = gymnasium.vector.AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    rule_variations: RuleVariations | None = None,
    threads: int = 1,
    start_states: "StartStates | None" = None,
    **kwargs: object,
) -> "DiceVectorEnv":
    """The entry point of `gymnasium.make_vec`."""
    from dicegym.envs.adapters.gymnasium_vector import DiceVectorEnv
    from dicegym.envs.stepping.engine import MAX_GAMES

    count = checks.integer("num_envs", num_envs, 1, MAX_GAMES)
    own = "autoreset_mode", "max_episode_steps", "rule_variations", "start_states", "threads"
    config, agents = _single_agent_args(
        game, opponents, kwargs, *own, rule_variations=rule_variations, num_games=count
    )
    env = DiceVectorEnv(
        config, num_envs, agents, skip_forced, autoreset_mode, max_episode_steps, threads
    )
    env.set_start_states(start_states)
    return env


def pettingzoo_id(spec: GameSpec) -> str:
    return f"dicegym/{spec.name}-v{spec.version}"


def register(*specs: GameSpec) -> None:
    """Add games to dicegym's registry, and register their envs with Gymnasium and PettingZoo."""
    for spec in specs:
        GAMES[spec.id] = spec
        for env_id in [each for each in spec.gymnasium_ids if each not in gymnasium.registry]:
            gymnasium.register(
                env_id,
                entry_point=f"{__name__}:make_env",
                vector_entry_point=f"{__name__}:make_vector_env",
                kwargs={"game": spec.id, **spec.gymnasium_ids[env_id]},
            )
        if _HAS_REGISTRY and pettingzoo_id(spec) not in pettingzoo.aec_registry:
            pettingzoo.register("aec", pettingzoo_id(spec), f"{spec.module}:env")
            pettingzoo.register("parallel", pettingzoo_id(spec), f"{spec.module}:parallel_env")
