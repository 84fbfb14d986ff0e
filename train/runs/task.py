"""The env that a config describes, and what follows from it."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from dicegym.agents.neural.metadata import agent_facts
from dicegym.common.errors import InputError, located
from dicegym.common.imports import import_object, is_import_path
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.adapters.pettingzoo_inspect import engine_of
from dicegym.envs.core.variations import list_variations, variations_label
from dicegym.train.agent_files import Probe
from dicegym.train.sb3.self_play import SelfPlay
from dicegym.train.sb3.vec_env import SeatVecEnv, to_sb3
from .config import Config
from .defaults import complete, idle_keys, self_play_weights
from .init_from import with_its_network
from .loading import is_spelled_out
from .record import RunLabels

# Each run's dice come from seeds far above those that people pass to a match.
EVALUATION_SEED = 2**61
_FIRST_TRAINING_SEED = 2**62
_RULES_TRIED = 16


def training_seed(seed: int, resumes: int = 0) -> int:
    return _FIRST_TRAINING_SEED + (resumes << 32) + seed


def describe_env(config: Config) -> EnvDescription:
    """Describe the env of a config's game, rules and wrappers, before any variations."""
    with located("wrappers"):
        wrappers = [partial(import_object(w.name), **w.arguments) for w in config.wrappers]
    env = EnvDescription.of_function(config.game, config.rules, wrappers)
    if env.make_env and env.game and is_import_path(config.game):
        engines = (engine_of(env.make_env()) for _ in range(_RULES_TRIED))
        if any(engine is None or engine.game.rules != env.rules for engine in engines):
            warn(
                f"the rules of {env.name} vary: the run is labelled by the first, and has no regret"
            )
            return replace(env, rules_vary=True)
    return env


def with_variations(env: EnvDescription, config: Config) -> EnvDescription:
    """Describe the `num_envs` games of a config together, with its `rule_variations`."""
    if config.rule_variations is None:
        return env
    if not (env.config and env.is_plain):
        raise InputError("rule_variations needs one of dicegym's games, without wrappers")
    # config.yaml spells a variant out as rules, which the variant of a variation would not replace.
    if spelled_out := env.config.game.set_by_variant:
        listed = list_variations(config.rule_variations, config.num_envs)
        if any("variant" in each for each in listed):
            raise InputError(
                "both rules and rule_variations have a variant: give each variation its own, "
                f"or give {' and '.join(spelled_out)} in rules if it is to hold in all"
            )
    varied = env.config.varied(config.rule_variations, config.num_envs)
    return replace(env, config=varied, provenance=varied.game.provenance())


def labels_of(config: Config, env: EnvDescription) -> RunLabels:
    """Name a run's task and algorithm as a report calls them."""
    rules = env.game.changed_rules() if env.game else config.rules
    if env.game and config.rule_variations is not None:
        rules = {name: rules[name] for name in env.game.shared_rules() if name in rules}
        rules["rule_variations"] = variations_label(config.rule_variations, config.num_envs)
    parts = [config.game, f"{env.num_players}p", *(f"{k}={v}" for k, v in rules.items())]
    return RunLabels(
        task=config.labels.task or " ".join(parts),
        algorithm=config.labels.algorithm or config.algorithm,
    )


class Task:
    """A config with its env. Making a task builds one env, and no model."""

    def __init__(self, config: Config) -> None:
        self.given = config
        self.single_env = describe_env(config)
        """What `make_env` makes. It plays no variation."""
        self.config = complete(with_its_network(config, self.single_env.game), self.single_env)
        """The given config, completed."""
        self.env = with_variations(self.single_env, config)
        """All the games in training."""
        assert self.env.make_env
        self.make_env = self.env.make_env

    def idle_keys(self) -> dict[str, str]:
        """List the keys that were given and cannot take effect, each with the reason."""
        idle = idle_keys(self.given, self.config, self.single_env)
        if replaced := self._rules_never_played():
            idle["rules"] = f"each of rule_variations replaces its {' and '.join(replaced)}"
        return idle

    def _rules_never_played(self) -> list[str]:
        config, game = self.given, self.single_env.game
        evaluations: list[Any] = [config.evaluation, *config.evaluation.extra.values()]
        if not (game and config.rule_variations) or any(e.rule_variations for e in evaluations):
            return []
        listed = list_variations(config.rule_variations, config.num_envs)
        asked = game.changed_rules() | ({} if is_spelled_out(config.rules, game) else config.rules)
        return [name for name in asked if all(name in game.expand(each) for each in listed)]

    def refuse_idle_keys(self) -> None:
        """Only new runs are held to this, so that a stored run with such keys stays usable."""
        for key, reason in self.idle_keys().items():
            raise InputError(f"{key} can have no effect: {reason}")

    def make_venv(
        self, num_envs: int, opponents: Any, seed: int | None = None, learners: str = "one"
    ) -> SeatVecEnv:
        return to_sb3(
            self.make_env,
            num_envs,
            opponents if self.env.num_players > 1 else None,
            seed,
            engine=self.config.engine,
            rule_variations=self.config.rule_variations,
            learners=learners,
        )

    def shape_rewards(self, venv: SeatVecEnv, gamma: float) -> None:
        """The potential is in the critic's units, which `reward_scale` sets."""
        if self.config.shaping:
            venv.shape_rewards(self.config.shaping / (self.config.reward_scale or 1), gamma)

    def self_play_mix(self) -> dict[str, float] | None:
        """Return the opponents and their weights, if the learner is among them."""
        return self_play_weights(self.config) if self.env.num_players > 1 else None

    def self_play(self) -> SelfPlay | None:
        mix = self.self_play_mix()
        return SelfPlay(**self.config.self_play.model_dump(), opponents=mix) if mix else None

    def agent_facts(self, played: SeatVecEnv | None) -> dict[str, Any]:
        """Give an agent file's metadata about the env, from one that has been played if any has."""
        if played:
            return agent_facts(self.env, played.description.provenance)
        return agent_facts(self.env, self.env.provenance) if self.env.is_plain else self.probe.facts

    @cached_property
    def probe(self) -> Probe:
        return Probe.of(self.single_env)
