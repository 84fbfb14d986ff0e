"""A game as pure functions, with all seats moving at once."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from dicegym.common.errors import InputError
from dicegym.common.imports import import_object
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.positions import Position
from dicegym.envs.search.simulator import Simulator
from .rules import AnyBoard, JaxRules, barrier, select_tree, unpack

_MOST_STEPS = 2**31 - 2  # One more step still fits into an int32.


class JaxState(NamedTuple):
    """One game's state and the results of its last step. It holds no future dice."""

    observations: Array
    """float32 (players, features)."""
    masks: Array
    """bool (players, actions): the legal actions."""
    rewards: Array
    """float32 (players,)."""
    scores: Array
    """int32 (players,): the points so far."""
    win_shares: Array
    """float32 (players,): 1/k for each of the k winners of a game that has ended, else 0."""
    illegal: Array
    """bool (players,): whether the mask forbade the action, which then counted as a no-op."""
    terminated: Array
    """bool: the game has ended by its rules."""
    truncated: Array
    """bool: the game has reached `max_cycles`."""
    steps: Array
    """int32: the number of steps played so far."""
    board: AnyBoard
    """The game's internal state. Its form may change between versions."""


class JaxEnv:
    """Every method is a pure function of one game: use `jax.vmap` for many. See `make_jax`."""

    def __init__(self, config: EnvConfig) -> None:
        self._config, game = config, config.game
        if game.jax_rules is None:
            raise InputError(f"{game.spec.id} has no rules in JAX")
        if game.rules.get("observe_rules"):
            raise InputError("observe_rules is not available in JAX")
        self._rules: JaxRules[AnyBoard] = import_object(game.jax_rules)(game)
        self._max_cycles = min(game.rules.get("max_cycles", _MOST_STEPS), _MOST_STEPS)
        self.num_players, self.num_actions = game.num_players, game.num_actions
        self.observation_size = game.size(config.features)
        self.observation_layout = game.layout(config.features)
        """The slice of the observation vector that each field takes."""

    def init(self, key: Array) -> JaxState:
        """Start a game.

        Args:
            key: Draws whatever is random at the start.

        Returns:
            The game's first state.
        """
        return self._state_of(self._rules.start(key), jnp.int32(0))

    def from_position(self, position: Position) -> JaxState:
        """Start from a position. Call it outside `jit`.

        Args:
            position: A position from an env's `position()`, or a file that holds one.

        Returns:
            The state of that position.

        Raises:
            InputError: The position is invalid or finished, or is a Qwixx position without dice.
        """
        simulator = Simulator(self._config)
        (record,) = records = simulator.from_positions([position])._records
        if simulator._chance.rolls_first and simulator._chance.unrolled(records)[0]:
            raise InputError("a JAX env needs a position with dice")
        return self._state_of(self._rules.board_of(record), jnp.int32(record["steps"]))

    def sample_chance(self, key: Array) -> Array:
        """Draw one step's randomness.

        Args:
            key: The random key to draw from.

        Returns:
            The random outcomes, in the form of one state's `chance` in `Simulator.step`.
        """
        return self._rules.sample_chance(key)

    def step(self, state: JaxState, actions: Array, key: Array) -> JaxState:
        """Play one step. A finished game stays as it is, with rewards of 0.

        Args:
            state: Any state of this env.
            actions: Integers, shaped (players,). An illegal action counts as a pass or a wait.
            key: Draws the dice.

        Returns:
            The next state.
        """
        if not isinstance(state, JaxState):
            raise InputError("step takes (state, actions, key), in that order")
        return self.transition(state, actions, self.sample_chance(key))

    def transition(self, state: JaxState, actions: Array, chance: Array) -> JaxState:
        """Play one step with given random outcomes.

        Args:
            state: As for `step`.
            actions: As for `step`.
            chance: A result of `sample_chance`. Its values cannot be checked under `jit`.

        Returns:
            The next state.

        Raises:
            InputError: The actions or the chance have the wrong shape or type.
        """
        actions, chance = jnp.asarray(actions), jnp.asarray(chance)
        if actions.shape != (self.num_players,) or not jnp.issubdtype(actions.dtype, jnp.integer):
            raise InputError(
                f"actions must be integers of shape ({self.num_players},), not {actions.dtype} of "
                f"shape {actions.shape}: for many games, use jax.vmap"
            )
        if chance.shape != (shape := self._rules.chance_shape):
            raise InputError(f"chance must have the shape {shape}, not {chance.shape}")
        actions, playing = actions.astype(jnp.int32), ~(state.terminated | state.truncated)
        in_space = (actions >= 0) & (actions < self.num_actions)
        legal = in_space & jnp.take_along_axis(state.masks, actions[:, None], 1, mode="clip")[:, 0]
        played = jnp.where(legal, actions, self._config.game.idle_action)
        board = select_tree(playing, self._rules.play(state.board, [*played], chance), state.board)
        after = self._state_of(barrier(board), state.steps + playing)
        rewards = jnp.where(playing, self._rewards(state, after), 0.0).astype(jnp.float32)
        return after._replace(
            rewards=rewards,
            illegal=playing & ~legal,
            # A finished game keeps its flags, even if it was the caller who set them.
            terminated=after.terminated | state.terminated,
            truncated=jnp.where(playing, after.truncated, state.truncated),
        )

    def _rewards(self, before: JaxState, after: JaxState) -> Array:
        players, gains = self.num_players, after.scores - before.scores
        if self._config.reward == "win":
            return after.terminated * (players * after.win_shares - 1) / (players - 1)
        if self._config.reward == "margin":
            return gains - (gains.sum() - gains) / (players - 1)
        return gains

    def _state_of(self, board: AnyBoard, steps: Array) -> JaxState:
        rules, seats = self._rules, range(self.num_players)
        winners, derived = rules.winners(board), self._config.features == "full"
        count = jnp.asarray(sum(jnp.int32(has_won) for has_won in winners))
        return JaxState(
            observations=unpack([rules.observe(board, seat, derived) for seat in seats]),
            masks=unpack([rules.legal(board, seat) for seat in seats]) > 0,
            rewards=jnp.zeros(self.num_players, jnp.float32),
            scores=jnp.stack(board.scores),
            win_shares=jnp.stack(winners) / jnp.maximum(count, 1).astype(jnp.float32),
            illegal=jnp.zeros(self.num_players, bool),
            terminated=count > 0,
            truncated=(count == 0) & (steps >= self._max_cycles),
            steps=steps,
            board=board,
        )
