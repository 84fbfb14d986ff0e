"""A run's training envs and their seeds."""

from functools import cached_property
from typing import Any

from dicegym.agents.neural.metadata import agent_facts
from dicegym.common.errors import InputError
from dicegym.train.config.config import Opponents
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.config.task_env import describe_env, with_variations
from dicegym.train.export.agent_files import Probe
from dicegym.train.sb3.self_play import SelfPlay
from dicegym.train.sb3.shaping import Potential
from dicegym.train.sb3.vec_env import SeatVecEnv, opponent_names, to_sb3
from .start_states import start_states_of

# Training uses seeds far above those of evaluations and of users' matches, so that their games
# never overlap.
_FIRST_TRAINING_SEED = 2**62


def training_seed(seed: int, stream: int = 0) -> int:
    """Return the seed of a run's training envs.

    Each `stream` gives different games. For example, a run uses a new stream after each resume.
    """
    return _FIRST_TRAINING_SEED + (stream << 32) + seed


class Task:
    """A config with its env. Making a task builds one env, and no model."""

    def __init__(self, config: ResolvedConfig) -> None:
        self.config = config
        self.single_env = describe_env(config)
        """Describes the env that `make_env` returns, which has no rule variations."""
        self.env = with_variations(self.single_env, config)
        """Describes all the games in training, with their rule variations."""
        self.start_states = start_states_of(config, self.env.game)
        """Where training episodes start, or `None` for the opening. No evaluation uses them."""
        assert self.env.make_env
        self.make_env = self.env.make_env

    def make_venv(
        self, num_envs: int, opponents: Opponents, seed: int | None = None, learners: str = "one"
    ) -> SeatVecEnv:
        return to_sb3(
            self.make_env,
            num_envs,
            opponents if self.env.num_players > 1 else None,
            seed,
            engine=self.config.engine,
            rule_variations=self.config.rule_variations,
            learners=learners,
            start_states=self.start_states,
        )

    def shape_rewards(self, venv: SeatVecEnv, gamma: float) -> None:
        """Add the config's shaping to the env's rewards.

        `shaping` is in the critic's units, and the env's rewards are multiplied by `reward_scale`
        later, so the weight is divided by that scale here.
        """
        if self.config.shaping:
            venv.shape_rewards(self.config.shaping / self.config.reward_scale, gamma)

    @cached_property
    def potential(self) -> Potential:
        """The shaping potential in the critic's units, as a function of unwrapped observations."""
        env = self.single_env
        if env.config is None:
            raise InputError("only dicegym's games have a shaping potential")
        return Potential(env.config.game, env.config.features, self.config.shaping)

    def self_play_mix(self) -> dict[str, float] | None:
        """Return the opponents and their weights, if the learner plays against itself."""
        return self.config.self_play_weights if self.env.num_players > 1 else None

    def has_other_opponents(self, venv: SeatVecEnv) -> bool:
        """Tell whether an env was made with, or later given, other opponents than the task's."""
        opponents = self.config.opponents
        at_first = venv.opponents or self.env.default_opponent
        are_the_tasks = at_first == opponents and venv.later_opponents <= opponent_names(opponents)
        return self.env.num_players > 1 and not are_the_tasks

    def self_play(self) -> SelfPlay | None:
        mix = self.self_play_mix()
        return SelfPlay(**self.config.self_play.model_dump(), opponents=mix) if mix else None

    def agent_facts(self, played: SeatVecEnv | None) -> dict[str, Any]:
        """Return what an agent file records about the env.

        Only play shows whether wrappers change the observations. So this asks the env `played`, or
        else plays a few random games.
        """
        if played:
            return agent_facts(self.env, played.description.provenance)
        return agent_facts(self.env, self.env.provenance) if self.env.is_plain else self.probe.facts

    @cached_property
    def probe(self) -> Probe:
        return Probe.of(self.single_env)
