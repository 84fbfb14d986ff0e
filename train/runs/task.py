"""The env that a config describes, and what follows from it."""

import importlib
from collections.abc import Mapping
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import invalid_value
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.envs.adapters.pettingzoo_backend import engine_of, unwrapped_config
from dicegym.envs.core.config import GAMES, EnvConfig
from dicegym.train.sb3.vec_env import SELF, SeatVecEnv, to_sb3

from .config import Config

# Each run's dice come from seeds far above those that people pass to a match.
EVALUATION_SEED = 2**61
_FIRST_TRAINING_SEED = 2**62


def training_seed(seed: int, resumes: int = 0) -> int:
    return _FIRST_TRAINING_SEED + (resumes << 32) + seed


class Task:
    """`config` is the given one, with what it leaves open about the env filled in."""

    def __init__(self, config: Config) -> None:
        self.config = config = config.model_copy(deep=True)
        if not IMPORT_PATH.fullmatch(config.game):
            config.game = checks.choice("game (unless it is an import path)", config.game, GAMES)
            module = f"dicegym.envs.{config.game}_v{GAMES[config.game].version}"
            self._make = importlib.import_module(module, __package__).parallel_env
        else:
            self._make = import_object(config.game)
        self._wrappers = [import_object(wrapper.name) for wrapper in config.wrappers]
        env = self.make_env()
        engine = engine_of(env)
        self.game = engine.game if engine else None
        self.env_config: EnvConfig | None = unwrapped_config(env)
        """Only if the env is ours and unwrapped."""
        self.num_players = len(getattr(env, "possible_agents", ()))
        if engine and config.game in GAMES:
            chosen = {key: getattr(engine.env_config, key) for key in ("reward", "features")}
            config.rules = {**config.rules, **engine.game.rules, **chosen}
        if config.reward_scale is None:
            in_points = engine and engine.env_config.reward != "win" and engine.game.name == "qwixx"
            config.reward_scale = 0.05 if in_points else 1.0
        fixed = "heuristic" if self.game else "random"
        config.evaluation.opponent = config.evaluation.opponent or fixed
        config.opponents = _checked_opponents(config.opponents or (fixed if self.game else SELF))

    def make_env(self) -> Any:
        try:
            env = self._make(**self.config.rules)
            for wrap, wrapper in zip(self._wrappers, self.config.wrappers, strict=True):
                env = wrap(env, **wrapper.arguments)
        except (TypeError, AssertionError) as error:
            raise ValueError(
                f"cannot make the env from game, rules and wrappers: {error}"
            ) from error
        return env

    def make_venv(self, num_envs: int, opponents: Any, seed: int | None = None) -> SeatVecEnv:
        return to_sb3(self.make_env, num_envs, opponents, seed, engine=self.config.engine)

    def self_play_mix(self) -> dict[str, float] | None:
        """The opponents and their weights, if the learner is among them."""
        opponents = self.config.opponents
        mix = opponents if isinstance(opponents, dict) else {str(opponents): 1.0}
        return mix if SELF in mix and self.num_players > 1 else None

    def labels(self) -> dict[str, str]:
        """What a report calls this run's task and algorithm."""
        config = self.config
        rules = self.game.changed_rules() if self.game else config.rules
        parts = [config.game, f"{self.num_players}p", *(f"{k}={v}" for k, v in rules.items())]
        return {
            "task": config.labels.task or " ".join(parts),
            "algorithm": config.labels.algorithm or config.algorithm,
        }

    def agent_facts(self) -> dict[str, Any]:
        """What an agent file says of the env."""
        if self.game is None:
            return {"game": self.config.game, "rules": self.config.rules, "greedy": True}
        features = self.env_config.features if self.env_config else None
        layout = self.game.layout(features) if features else {}
        return {
            "game": self.game.name,
            "env_version": self.game.version,
            "rules": self.game.rules,
            "features": features,
            "observation_layout": {name: (at.start, at.stop) for name, at in layout.items()},
            "greedy": not self.game.needs_mixed_play,
        }


def _checked_opponents(opponents: Any) -> Any:
    def name(agent: Any) -> str:
        if not isinstance(agent, str):
            raise invalid_value("an opponent in a config", agent, "a name, path or import path")
        return SELF if agent.lower() == SELF else agent

    if isinstance(opponents, Mapping):
        return {name(agent): weight for agent, weight in opponents.items()}
    if not checks.is_list(opponents):
        return name(opponents)
    names = [name(agent) for agent in opponents]
    if SELF in names:
        raise ValueError(
            "opponents: a list seats fixed agents. To mix in self-play, give weights, "
            "as in {self: 3, heuristic: 1}"
        )
    return names
