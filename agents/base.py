"""The base classes of dicegym's own agents."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from dicegym.common import checks
from dicegym.common.compiled.jit import Array, jit_inline, kernel
from dicegym.common.errors import InputError
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import Game
from dicegym.envs.seating.bound_agent import BoundAgent, ExactPolicy
from dicegym.envs.seating.dispatch import count_options
from dicegym.envs.seating.population import mixed_with_seed
from dicegym.envs.seating.scripted import Choice
from dicegym.envs.stepping.backend import Places
from .fit import Needs, OtherRules, check_fit, check_rules
from .other_rules import check_observation

SELF = "self"
"""Among a learner's opponents, stands for the learner's own policy."""
DIVERGED = "the agent's network gives NaN or infinity: its training has diverged"
Observation = ArrayLike | Mapping[str, ArrayLike]
"""A vector, a batch of vectors, or PettingZoo's dict that has the vector as `"observation"`."""


def one_hot(actions: Array, masks: Array) -> Array:
    """Return the action weights of an agent that is certain to play `actions`."""
    weights: Array = np.arange(masks.shape[1]) == np.reshape(actions, (-1, 1))
    return weights


def finite(scores: Array) -> Array:
    """Refuse NaN and infinity, with which a diverged network would play action 0 for ever."""
    if not np.isfinite(scores).all():
        raise InputError(DIVERGED)
    return scores


@jit_inline
def sample_action(weights: Array, noise: float) -> int:
    """Draw an action in proportion to its weight, with a uniform number in [0, 1)."""
    total = 0.0
    for weight in weights:
        total += weight
    left, chosen = noise * total, 0
    for action in range(len(weights)):
        if weights[action] > 0:
            chosen = action
            left -= weights[action]
            if left < 0:  # Leaving the loop here is several times as fast as finishing it.
                break
    return chosen


@kernel
def _sample(weights: Array, noise: Array, actions: Array) -> None:
    for i in range(len(weights)):
        actions[i] = sample_action(weights[i], noise[i])


@kernel
def _are_usable(observations: Array, masks: Array) -> tuple[bool, bool]:
    """Tell whether all observations are finite, and whether every mask allows an action."""
    are_finite = have_actions = True
    for i in range(len(masks)):
        for number in observations[i]:
            are_finite &= abs(number) < np.inf
        have_actions &= count_options(masks[i])[0] > 0
    return are_finite, have_actions


class Bindable(ABC):
    """An agent of dicegym's own, which knows how `bind` and `load_agent` must treat it."""

    needs = Needs()

    def _display_name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def _bind(self, name: str, env: EnvDescription, transfer: bool) -> BoundAgent:
        """Check the agent against the env, and return it in the form that envs and matches use."""

    @abstractmethod
    def _loaded(self, name: str, env: EnvDescription, greedy: bool | None, transfer: bool) -> Self:
        """Return what `load_agent` gives the user: a copy with `greedy` and `transfer` applied."""


class Agent(Bindable):
    """The base class of agents that choose an action from an observation and an action mask."""

    other_rules: ClassVar[OtherRules] = "transfers"
    """Whether this class's agents can play under other rules. `_fit` copies it into `needs`."""
    greedy = True
    """Whether it plays its most likely action, or samples."""
    greedy_choices: tuple[bool, ...] = (True, False)
    """The values of `greedy` that it supports."""
    masked = True
    """Whether the agent obeys the action mask. An agent that was trained without masks does not."""
    thread_safe = False
    """Whether several threads may ask for its `action_weights` at once."""
    _own_seed: int | None = None
    _rng: np.random.Generator | None = None
    _calls = 0

    def seed(self, seed: int | None) -> None:
        """Seed the agent's choices. In an env or a match, they also depend on each game's seed."""
        self._own_seed = None if seed is None else checks.integer("seed", seed, 0)
        self._rng = np.random.default_rng(self._own_seed)

    def act(self, observation: Observation, mask: ArrayLike) -> Any:
        """Choose actions.

        Args:
            observation: One observation, or a batch along the first axis.
            mask: The legal actions, in the same form.

        Returns:
            An action, or an array of actions.
        """
        observations, masks, single = self._checked(observation, mask)
        self._rng = self._rng or np.random.default_rng()
        actions = self.sample(observations, masks, self._rng.random(len(masks)))
        return int(actions[0]) if single else actions

    def probabilities(self, observation: Observation, mask: ArrayLike) -> Array:
        """Give the distribution that `act` draws from.

        Args:
            observation: One observation, or a batch along the first axis.
            mask: The legal actions, in the same form.

        Returns:
            Probabilities, shaped like the mask.
        """
        observations, masks, single = self._checked(observation, mask)
        weights = self.action_weights(observations, masks).astype(np.float64)
        weights /= weights.sum(1, keepdims=True)
        return weights[0] if single else weights

    def act_in_games(self, observations: Array, masks: Array, places: Places) -> Array:
        """Choose actions for an env or a match, whose arrays need no checks."""
        return self.sample(observations, masks, mixed_with_seed(places.noise(), self._own_seed))

    def sample(self, observations: Array, masks: Array, noise: Array) -> Array:
        """Sample from `action_weights`. `noise` has one uniform number in [0, 1) for each row."""
        actions = np.empty(len(masks), np.int64)
        _sample(self.action_weights(observations, masks), noise, actions)
        return actions

    def action_weights(self, observations: Array, masks: Array) -> Array:
        """Give unnormalized action probabilities. Only the sizes of the arrays are checked."""
        self._check_sizes(observations, masks)
        return self._weights(observations, masks)

    @abstractmethod
    def _weights(self, observations: Array, masks: Array) -> Array:
        """Return unnormalized action probabilities, shaped like `masks`."""

    def _fit(self, game: Game) -> None:
        """Set the agent's game and its `needs`.

        The agent reads raw observations. It also accepts full ones, which start with the raw
        fields.
        """
        self._game = game.variation(0)
        sizes = game.size("full"), game.size("raw")
        self.needs = Needs(
            self._game.provenance(), "raw", sizes, game.num_actions, self.other_rules
        )

    def _adapted_to(self, game: Game | None) -> Self:
        """Return a version of this agent for the rules of `game`. By default, it is unchanged."""
        return self

    def _should_adapt_to(self, game: Game) -> bool:
        own = self._game
        is_same_game = (own.spec, own.num_players) == (game.spec, game.num_players)
        return is_same_game and self.other_rules == "plays" and own.rules != game.rules

    def _snapshot(self) -> "Agent":
        """Return the agent to use in one match. It may assume that its weights stay fixed."""
        return self

    def _compiled_choice(self) -> Choice | None:
        """Return the compiled function that chooses this agent's moves, if there is one.

        An inherited function does not count, because a subclass may play differently. An agent with
        a seed of its own has none either.
        """
        own = vars(type(self)).get("compiled_choice")
        return own.__func__ if own and self._own_seed is None else None

    def _bind(self, name: str, env: EnvDescription, transfer: bool) -> BoundAgent:
        return BoundOwnAgent(name, self._adapted_to(env.game), env, transfer)

    def _with_needs(self, needs: Needs) -> Self:
        """Return a copy with other needs, since the user may go on using the original."""
        agent = copy.copy(self)
        agent.needs = needs
        return agent

    def _loaded(self, name: str, env: EnvDescription, greedy: bool | None, transfer: bool) -> Self:
        game, agent = env.game, self._adapted_to(env.game)
        if game and game.variations and self.other_rules == "plays":
            raise InputError(
                f"{name} follows one set of rules when you call it yourself, and this env has "
                "rule_variations: load it for each set, or make it an opponent of the env"
            )
        has_one_game = game and env.is_plain and not (env.make_env or game.variations)
        needs = replace(
            agent.needs, observed_game=game if has_one_game and self.needs.env else None
        )
        agent = agent._with_needs(needs.with_transfer() if transfer else needs)
        if greedy is not None:
            if checks.flag("greedy", greedy) not in self.greedy_choices:
                raise InputError(
                    f"greedy={greedy} has no effect on {name}, which has only one mode of play"
                )
            agent.greedy = bool(greedy)
        return agent

    def _check_sizes(self, observations: Array, masks: Array) -> None:
        sizes, num_actions = self.needs.sizes, self.needs.num_actions
        if sizes is not None and observations.shape[1] not in sizes:
            raise InputError(
                f"this agent takes observations of {' or '.join(map(str, sizes))} numbers, "
                f"not {observations.shape[1]}: do the game, num_players, features and wrappers fit?"
            )
        if num_actions not in (None, masks.shape[1]):
            raise InputError(f"this agent has {num_actions} actions, not {masks.shape[1]}")

    def _checked(self, observation: Observation, mask: ArrayLike) -> tuple[Array, Array, bool]:
        """Turn a user's arguments into batches, and tell whether they were a single row."""
        if isinstance(observation, Mapping) and "observation" in observation:
            observation = observation["observation"]
        try:
            observations = np.asarray(observation, np.float32)
            masks = np.asarray(mask, np.float32) != 0
        except (TypeError, ValueError) as error:
            raise InputError(f"observation and mask must be arrays of numbers: {error}") from None
        single = masks.ndim == 1
        if single:
            observations, masks = observations.reshape(1, -1), masks[None]
        if masks.ndim != 2 or self.needs.num_actions not in (None, masks.shape[1]):
            raise InputError(
                f"a mask must have {self.needs.num_actions} entries, alone or in rows, "
                f"not shape {np.shape(mask)}"
            )
        if observations.ndim != 2 or len(observations) != len(masks):
            raise InputError(
                f"observations of shape {observations.shape} do not go with {len(masks)} masks"
            )
        observations, masks = np.ascontiguousarray(observations), np.ascontiguousarray(masks)
        are_finite, have_actions = _are_usable(observations, masks)
        if not are_finite:
            raise InputError("an observation holds NaN or infinity")
        if not have_actions:
            raise InputError("a mask allows no action")
        # Check one row at each call. That costs little, and soon notices an env whose rules the
        # user forgot to give to `load_agent`.
        if self.needs.observed_game and len(masks):
            row, self._calls = self._calls % len(masks), self._calls + 1
            check_observation(self.needs.observed_game, observations[row], masks[row])
        return observations, masks, single


class AgentWithMemory(Agent):
    """An agent with a state for each row of the batch, so each game must keep the same row."""

    @abstractmethod
    def reset(self, where: Array) -> None:
        """Clear the memory of the rows whose games start anew."""


class BoundOwnAgent(BoundAgent):
    """An `Agent` that has been checked against an env."""

    def __init__(self, name: str, agent: Agent, env: EnvDescription, transfer: bool) -> None:
        super().__init__(name, agent)
        self._agent = agent
        self._needs = agent.needs.with_transfer() if transfer else agent.needs
        check_fit(self._needs, name, env)
        self.features, self.masked = agent.needs.features, agent.masked
        self.has_memory = self.depends_on_call_order = isinstance(agent, AgentWithMemory)
        self.compiled_choice = agent._compiled_choice()

    def act(self, observations: Array, masks: Array, places: Places) -> Array:
        return self._agent.act_in_games(observations, masks, places)

    def reset(self, where: Array) -> None:
        if isinstance(self._agent, AgentWithMemory):
            self._agent.reset(where)

    def check_rules(self, game: Game) -> None:
        check_rules(self._needs, self.name, game)

    def exact_policy(self) -> ExactPolicy:
        if self.has_memory:
            raise InputError(f"{self.name} has memory (a reset method), so it has no fixed policy")
        agent = self._agent._snapshot()
        if agent.thread_safe:
            return ExactPolicy(agent.action_weights, thread_safe=True)
        return ExactPolicy(agent.probabilities, thread_safe=False)

    def for_one_match(self) -> BoundAgent:
        seated = copy.copy(self)
        seated._agent = self._agent._snapshot()
        return seated
