"""What all built-in agents have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np

from dicegym.common import checks
from dicegym.common.bitsets import mask_bits
from dicegym.common.errors import InputError
from dicegym.common.jit import Array, as_int, kernel
from dicegym.envs.core.dispatch import Places
from dicegym.envs.core.game import Game
from dicegym.envs.core.kernels import rules_of
from dicegym.envs.core.lottery import mixed_with_seed
from dicegym.envs.core.provenance import Provenance
from dicegym.envs.core.scripted import SCRATCH, Choice, choose_at_random
from .other_rules import check_observation

SELF = "self"
"""Among a learner's opponents: its own policy."""
OtherRules = Literal["plays", "transfers", "refuses"]


def one_hot(actions: Array, masks: Array) -> Array:
    """The weights of an agent that is sure to play `actions`."""
    weights: Array = np.arange(masks.shape[1]) == np.reshape(actions, (-1, 1))
    return weights


@kernel
def _sample(weights: Array, noise: Array, actions: Array) -> None:
    for i in range(len(weights)):
        total = 0.0
        for weight in weights[i]:
            total += weight
        left = noise[i] * total
        actions[i] = 0
        for action in range(weights.shape[1]):
            if weights[i, action] > 0 and left >= 0:
                actions[i] = action
                left -= weights[i, action]


class Agent(ABC):
    """Plays from an observation and a mask, and remembers nothing."""

    features: str | None = None
    """Which of the game's own observations it needs, or `None` for what the learner sees."""
    made_for: Provenance | None = None
    """The env that it was trained or loaded for. `fit.check_fit` holds it to that."""
    other_rules: OtherRules = "transfers"
    """Whether it plays other rules freely, with `transfer=True`, or not at all."""
    transferred = False
    """Whether it was loaded with `transfer=True`, which then holds wherever it plays."""
    loaded_for: Game | None = None
    """The game that `act` and `probabilities` hold their observations to."""
    wrapper_names: Sequence[str] = ()
    """Its wrappers as its config named them, for messages."""
    verb = "loaded"
    greedy = True
    """Whether it plays its likeliest action."""
    greedy_choices: tuple[bool, ...] = (True, False)
    """The values of `greedy` that it can play by."""
    masked = True
    """Whether it keeps to the mask. One that was trained without masks does not."""
    thread_safe = False
    """Whether several threads may ask for its `action_weights` at once."""
    sizes: Collection[int] | None = None
    num_actions: int | None = None
    _rng: np.random.Generator | None = None
    own_seed: int | None = None
    _calls = 0

    def seed(self, seed: int | None) -> None:
        """Seed the agent's choices. In an env or a match, they also depend on each game's seed."""
        self.own_seed = None if seed is None else checks.integer("seed", seed, 0)
        self._rng = np.random.default_rng(self.own_seed)

    def act(self, observation: Any, mask: Any) -> Any:
        """Choose actions.

        Args:
            observation: One, or a batch along the first axis.
            mask: The legal actions, likewise.

        Returns:
            An action, or an array of them.
        """
        observations, masks, single = self._checked(observation, mask)
        self._rng = self._rng or np.random.default_rng()
        actions = self.sample(observations, masks, self._rng.random(len(masks)))
        return int(actions[0]) if single else actions

    def probabilities(self, observation: Any, mask: Any) -> Array:
        """Give the distribution that `act` draws from.

        Args:
            observation: One, or a batch along the first axis.
            mask: The legal actions, likewise.

        Returns:
            Probabilities, shaped like the mask.
        """
        observations, masks, single = self._checked(observation, mask)
        weights = self.action_weights(observations, masks).astype(np.float64)
        weights /= weights.sum(1, keepdims=True)
        return weights[0] if single else weights

    def act_in_games(self, observations: Array, masks: Array, places: Places) -> Array:
        """Choose actions for an env or a match, whose arrays need no checks."""
        return self.sample(observations, masks, mixed_with_seed(places.noise(), self.own_seed))

    def sample(self, observations: Array, masks: Array, noise: Array) -> Array:
        """Draw from `action_weights`, with each choice decided by a number in [0, 1)."""
        actions = np.empty(len(masks), np.int64)
        _sample(self.action_weights(observations, masks), noise, actions)
        return actions

    def action_weights(self, observations: Array, masks: Array) -> Array:
        """Give `probabilities` up to a factor for each row, without checking the arrays."""
        self._check_sizes(observations, masks)
        return self._weights(observations, masks)

    def _check_sizes(self, observations: Array, masks: Array) -> None:
        if self.sizes is not None and observations.shape[1] not in self.sizes:
            raise InputError(
                f"this agent takes observations of {' or '.join(map(str, self.sizes))} numbers, "
                f"not {observations.shape[1]}: do the game, num_players, features and wrappers fit?"
            )
        if self.num_actions not in (None, masks.shape[1]):
            raise InputError(f"this agent has {self.num_actions} actions, not {masks.shape[1]}")

    @abstractmethod
    def _weights(self, observations: Array, masks: Array) -> Array:
        """Unnormalized action probabilities, shaped like `masks`."""

    def _fit(self, game: Game) -> None:
        """Take the game's own observations: raw ones, or full ones, which start with them."""
        self._game = game.variation(0)
        self.made_for = self._game.provenance()
        self.features = "raw"
        self.sizes = (game.size("full"), game.size("raw"))
        self.num_actions = game.num_actions

    def _checked(self, observation: Any, mask: Any) -> tuple[Array, Array, bool]:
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
        if masks.ndim != 2 or self.num_actions not in (None, masks.shape[1]):
            raise InputError(
                f"a mask must have {self.num_actions} entries, alone or in rows, "
                f"not shape {np.shape(mask)}"
            )
        if observations.ndim != 2 or len(observations) != len(masks):
            raise InputError(
                f"observations of shape {observations.shape} do not go with {len(masks)} masks"
            )
        if not np.isfinite(observations).all():
            raise InputError("an observation holds NaN or infinity")
        if not masks.any(1).all():
            raise InputError("a mask allows no action")
        observations, masks = np.ascontiguousarray(observations), np.ascontiguousarray(masks)
        if self.loaded_for and len(masks):  # One row a call costs little, and soon finds it.
            row, self._calls = self._calls % len(masks), self._calls + 1
            check_observation(self.loaded_for, observations[row], masks[row])
        return observations, masks, single


@cache
def _choice_kernel(
    choose: Choice, decode: Callable[..., None], legal_actions: Callable[..., int]
) -> Callable[..., None]:
    @kernel
    def choose_all(
        observations: Array,
        masks: Array,
        rules_array: Array,
        env_ids: Array,
        scratch: Array,
        actions: Array,
    ) -> None:
        state, seat = scratch[SCRATCH], as_int(0)
        for i in range(len(masks)):
            rules = rules_of(rules_array, env_ids[i])
            decode(observations[i], rules, state)
            # An action that the rules forbid could write past the end of a row.
            allowed = mask_bits(masks[i]) & legal_actions(state, rules, seat)
            actions[i] = choose(state, rules, seat, allowed, scratch)

    return choose_all


class Scripted(Agent):
    """Plays by `compiled_choice`, on the state itself or on the one that an observation shows."""

    scripted = thread_safe = True
    greedy_choices = (True,)
    other_rules: OtherRules = "plays"
    compiled_choice: ClassVar[Callable[..., int]]
    decode: ClassVar[Callable[..., None]]

    def __init__(self, game: Game) -> None:
        self._fit(game)

    def fitted_to(self, game: Game) -> "Scripted":
        """Return this bot, or a new one of its kind if `game` has other rules."""
        own = self._game
        same_table = (own.spec, own.num_players) == (game.spec, game.num_players)
        needs_another = same_table and self.other_rules == "plays" and own.rules != game.rules
        return type(self)(game) if needs_another else self

    def act_in_games(self, observations: Array, masks: Array, places: Places) -> Array:
        return self._run_kernel(observations, masks, places.backend.rules_array, places.env_ids)

    def _run_kernel(
        self, observations: Array, masks: Array, rules_array: Array, env_ids: Array
    ) -> Array:
        kind, game, actions = type(self), self._game, np.empty(len(masks), np.int64)
        choose_all = _choice_kernel(kind.compiled_choice, kind.decode, game.kernels.legal_actions)
        scratch = np.zeros(SCRATCH + 1, game.state_dtype)
        choose_all(observations, masks, rules_array, env_ids, scratch, actions)
        # A mask may be narrower than the rules', and forbid the move that a bot falls back on.
        forbidden = np.flatnonzero(~masks[np.arange(len(masks)), actions])
        actions[forbidden] = masks[forbidden].argmax(1)
        return actions

    def _weights(self, observations: Array, masks: Array) -> Array:
        env_ids = np.arange(len(masks))
        return one_hot(
            self._run_kernel(observations, masks, self._game.rules_array, env_ids), masks
        )


class Random(Agent):
    """Uniform over the mask."""

    scripted = thread_safe = True
    greedy, greedy_choices = False, (False,)
    compiled_choice = staticmethod(choose_at_random)

    def __init__(self, game: Game | None) -> None:
        self.num_actions = game.num_actions if game else None

    def _weights(self, observations: Array, masks: Array) -> Array:
        return masks


def finite(scores: Array) -> Array:
    """A network that has diverged would otherwise play action 0 for ever."""
    if not np.isfinite(scores).all():
        raise InputError("the agent's network gives NaN or infinity: its training has diverged")
    return scores
