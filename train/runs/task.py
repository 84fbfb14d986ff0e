"""The env that a config describes, and what follows from it."""

from functools import cached_property, partial
from typing import Any

from dicegym.common.errors import InputError, located
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.common.notices import warn
from dicegym.envs.adapters.pettingzoo_inspect import engine_of, provenance_of_env
from dicegym.envs.core.registry import find_spec
from dicegym.envs.core.variations import list_variations, variations_label
from dicegym.train.agent_files import Probe, agent_facts
from dicegym.train.sb3.self_play import SelfPlay
from dicegym.train.sb3.vec_env import SeatVecEnv, to_sb3
from .config import Config, is_spelled_out
from .defaults import EnvFacts, complete, idle_keys, self_play_weights
from .init_from import with_its_network

# Each run's dice come from seeds far above those that people pass to a match.
EVALUATION_SEED = 2**61
_FIRST_TRAINING_SEED = 2**62
_RULES_TRIED = 16


def training_seed(seed: int, resumes: int = 0) -> int:
    return _FIRST_TRAINING_SEED + (resumes << 32) + seed


class Task:
    """`config` is the given one, completed. Making a task builds one env, and no model."""

    def __init__(self, config: Config) -> None:
        path = config.game
        if not IMPORT_PATH.fullmatch(path):
            path = f"{find_spec(path, 'game (unless it is an import path)').module}:parallel_env"
        with located("game"):
            self._make = partial(import_object(path), **config.rules)
        with located("wrappers"):
            self._wrappers = [
                partial(import_object(w.name), **w.arguments) for w in config.wrappers
            ]
        env = self.make_env()
        facts, self.provenance = EnvFacts.of(env), provenance_of_env(env)
        game = facts.env_config.game if facts.env_config else None
        self.config = complete(with_its_network(config, game), facts)
        self.num_players = facts.num_players
        self.game, self.observation_size = game, facts.observation_size
        self.env_config, self.wrapped = facts.env_config, facts.wrapped
        self.given, self._facts = config, facts
        self.varies = path == config.game and self._rules_vary()
        if self.varies:
            self.wrapped = True  # So evaluation plays the function's own envs.
            warn(f"the rules of {path} vary: the run is labelled by the first, and has no regret")
        if config.rule_variations is not None:
            if self.env_config is None or self.wrapped:
                raise InputError("rule_variations needs one of dicegym's games, without wrappers")
            self._check_variants()
            self.env_config = self.env_config.varied(config.rule_variations, config.num_envs)
            self.game = self.env_config.game
            self.provenance = self.game.provenance()

    def idle_keys(self) -> dict[str, str]:
        """The keys that were given and cannot take effect, each with the reason."""
        idle = idle_keys(self.given, self.config, self._facts)
        if replaced := self._rules_never_played():
            idle["rules"] = f"each of rule_variations replaces its {' and '.join(replaced)}"
        return idle

    def _rules_never_played(self) -> list[str]:
        config, base = self.given, self._facts.env_config
        evaluations: list[Any] = [config.evaluation, *config.evaluation.extra.values()]
        if not (base and config.rule_variations) or any(e.rule_variations for e in evaluations):
            return []
        game, listed = base.game, list_variations(config.rule_variations, config.num_envs)
        asked = game.changed_rules() | ({} if is_spelled_out(config.rules, game) else config.rules)
        return [name for name in asked if all(name in game.expand(each) for each in listed)]

    def refuse_idle_keys(self) -> None:
        """For a run that is yet to start. One that was stored with such keys stays usable."""
        for key, reason in self.idle_keys().items():
            raise InputError(f"{key} can have no effect: {reason}")

    def _check_variants(self) -> None:
        """config.yaml spells the variant out as rules, and those no variation would replace."""
        config, spelled_out = self.given, self.game.set_by_variant if self.game else ()
        if spelled_out and config.rule_variations is not None:
            listed = list_variations(config.rule_variations, config.num_envs)
            if any("variant" in each for each in listed):
                raise InputError(
                    "both rules and rule_variations have a variant: give each variation its own, "
                    f"or give {' and '.join(spelled_out)} in rules if it is to hold in all"
                )

    def _rules_vary(self) -> bool:
        """Whether a function that makes one of our games makes it in several ways."""
        engines = (engine_of(self._make()) for _ in range(_RULES_TRIED if self.game else 0))
        rules = self.game and self.game.rules
        return any(engine is None or engine.game.rules != rules for engine in engines)

    def make_env(self) -> Any:
        try:
            env = self._make()
            for wrap in self._wrappers:
                env = wrap(env)
        except (TypeError, AssertionError) as error:
            raise InputError(
                f"cannot make the env from game, rules and wrappers: {error}"
            ) from error
        return env

    def make_venv(
        self, num_envs: int, opponents: Any, seed: int | None = None, learners: str = "one"
    ) -> SeatVecEnv:
        make_env = self.make_env if self._wrappers else self._make  # Ours need no check per slot.
        engine, variations = self.config.engine, self.config.rule_variations
        return to_sb3(
            make_env,
            num_envs,
            opponents if self.num_players > 1 else None,
            seed,
            engine=engine,
            rule_variations=variations,
            learners=learners,
        )

    def shape_rewards(self, venv: SeatVecEnv, gamma: float) -> None:
        """The potential is in the critic's units, which `reward_scale` sets."""
        if self.config.shaping:
            venv.shape_rewards(self.config.shaping / (self.config.reward_scale or 1), gamma)

    def self_play_mix(self) -> dict[str, float] | None:
        """The opponents and their weights, if the learner is among them."""
        return self_play_weights(self.config) if self.num_players > 1 else None

    def self_play(self) -> SelfPlay | None:
        if not (mix := self.self_play_mix()):
            return None
        settings = self.config.self_play.model_dump()
        # Stored runs may have less, which had this effect.
        settings["snapshot_every"] = max(settings["snapshot_every"], settings["refresh_every"])
        return SelfPlay(**settings, opponents=mix)

    def labels(self) -> dict[str, str]:
        """What a report calls this run's task and algorithm."""
        config = self.config
        rules = self.game.changed_rules() if self.game else config.rules
        if self.game and config.rule_variations is not None:
            rules = {name: rules[name] for name in self.game.shared_rules() if name in rules}
            rules["rule_variations"] = variations_label(config.rule_variations, config.num_envs)
        parts = [config.game, f"{self.num_players}p", *(f"{k}={v}" for k, v in rules.items())]
        return {
            "task": config.labels.task or " ".join(parts),
            "algorithm": config.labels.algorithm or config.algorithm,
        }

    def agent_facts(self, space: Any) -> dict[str, Any]:
        """What an agent file says of the env that has this observation space, or of a new one."""
        own: dict[str, Any] = {} if self.game else {"rules": self.config.rules}
        if space is None and self.config.rule_variations is not None:
            own = dict(self.provenance)  # The probe plays no variation.
        return (self.probe.facts if space is None else agent_facts(space, self.env_config)) | own

    @cached_property
    def probe(self) -> Probe:
        return Probe.of(self.make_env)
