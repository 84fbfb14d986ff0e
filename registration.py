"""Env ids and their entry points. Importing dicegym registers them."""

from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo

if TYPE_CHECKING:
    from dicegym.envs.adapters.gymnasium_env import SingleAgent
    from dicegym.envs.adapters.gymnasium_vector import Vector

GYMNASIUM_IDS: dict[str, dict[str, Any]] = {
    "dicegym/Qwixx-v0": {"game": "qwixx"},
    "dicegym/QwixxSolo-v0": {"game": "qwixx", "num_players": 1},
    "dicegym/Snowman-v0": {"game": "snowman"},
}
PETTINGZOO_IDS = {"dicegym/qwixx-v0": "qwixx_v0", "dicegym/snowman-v0": "snowman_v0"}
_OWN_KEYWORDS = ("opponents", "skip_forced")


def make_env(
    game: str, opponents: Any = "heuristic", skip_forced: bool = True, **keywords: Any
) -> "SingleAgent":
    from dicegym.agents.loading import load_opponents
    from dicegym.envs.adapters.gymnasium_env import SingleAgent
    from dicegym.envs.core.config import Setup

    setup = Setup.read(game, keywords, _OWN_KEYWORDS)
    return SingleAgent(setup, load_opponents(opponents, setup.game), skip_forced)


def make_vector_env(
    game: str,
    num_envs: int = 1,
    opponents: Any = "heuristic",
    skip_forced: bool = True,
    autoreset_mode: Any = gymnasium.vector.AutoresetMode.NEXT_STEP,
    **keywords: Any,
) -> "Vector":
    from dicegym.agents.loading import load_opponents
    from dicegym.envs.adapters.gymnasium_vector import Vector
    from dicegym.envs.core.config import Setup

    setup = Setup.read(game, keywords, (*_OWN_KEYWORDS, "autoreset_mode"))
    seated = load_opponents(opponents, setup.game)
    return Vector(setup, num_envs, seated, skip_forced, autoreset_mode)


def register() -> None:
    for env_id, keywords in GYMNASIUM_IDS.items():
        if env_id not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point=f"{__name__}:make_env",
                vector_entry_point=f"{__name__}:make_vector_env",
                kwargs=keywords,
            )
    if hasattr(pettingzoo, "register"):  # From PettingZoo 1.27.
        for env_id, module in PETTINGZOO_IDS.items():
            if env_id not in pettingzoo.aec_registry:
                pettingzoo.register("aec", env_id, f"dicegym.envs.{module}:env")
                pettingzoo.register("parallel", env_id, f"dicegym.envs.{module}:parallel_env")
