"""A JAX env with the interface of pgx, where one player moves at a time. It works without pgx."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from dicegym.common.errors import InputError
from .env import JaxEnv, JaxState
from .interop import check_replaceable, import_if_installed, like
from .rules import select_tree

_OUTPUTS = ("rewards", "observation")
_REPLACEABLE = ("terminated", "truncated", "legal_action_mask", "_step_count", *_OUTPUTS)
_NO_ACTION = -1  # It is outside the action space, so the game treats it as illegal.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PgxState:
    """One game. The public fields mean what they mean in `pgx.State`."""

    current_player: Array
    observation: Array
    rewards: Array
    terminated: Array
    truncated: Array
    legal_action_mask: Array
    """All true in a finished game, as in pgx."""
    _step_count: Array
    _game: JaxState
    _choices: Array
    """The actions chosen so far for the game's next simultaneous step. No player observes them."""
    _num_chosen: Array
    """How many players have chosen their action for that step."""
    _env_id: str = dataclasses.field(metadata={"static": True})

    @property
    def env_id(self) -> str:
        return self._env_id

    @property
    def illegal(self) -> Array:
        """For each player, whether the mask forbade their choice in the game's last step."""
        return self._game.illegal

    def replace(self, **changes: ArrayLike) -> "PgxState":
        """Return a copy with other values in some fields, as pgx's wrappers do.

        Setting `terminated` or `truncated` ends the game, and an action that `legal_action_mask`
        forbids counts as illegal. `rewards` and `observation` are outputs, which the next step
        writes again. `_step_count` is the count that the next step adds to.

        Raises:
            InputError: Another field is given. The game would ignore a change to that field.
        """
        check_replaceable(changes, _REPLACEABLE)
        fields = dict(vars(self))
        for name, value in changes.items():
            # A wrapper may give an output another shape or type.
            fields[name] = value if name in _OUTPUTS else like(fields[name], value)
        return PgxState(**fields)


def _register_with_flax() -> None:
    """Let `flax.serialization` store a state, as it can store pgx's own states."""
    if (serialization := import_if_installed("flax.serialization")) is None:
        return

    def arrays_of(state: PgxState) -> dict[str, object]:
        return {name: value for name, value in vars(state).items() if name != "_env_id"}

    def restore(target: PgxState, stored: dict[str, object]) -> PgxState:
        arrays = serialization.from_state_dict(arrays_of(target), stored)
        return PgxState(**jax.tree.map(jnp.asarray, arrays), _env_id=target.env_id)

    serialization.register_serialization_state(
        PgxState, lambda state: serialization.to_state_dict(arrays_of(state)), restore
    )


_register_with_flax()


class PgxEnv:
    """Asks the players in the order of the AEC env, and plays a step once all have chosen."""

    def __init__(self, env: JaxEnv) -> None:
        self.env, self._config = env, env._config
        spec = self._config.game.spec
        self.id, self.version = spec.name, f"v{spec.version}"
        self.num_players, self.num_actions = env.num_players, env.num_actions
        self.observation_shape = (env.observation_size,)

    def init(self, key: Array) -> PgxState:
        return self._state(self.env.init(key), self._no_choices(), jnp.int32(0), jnp.int32(0))

    def step(self, state: PgxState, action: ArrayLike, key: Array | None = None) -> PgxState:
        """Take the current player's action. A finished game stays as it is, with rewards of 0."""
        if key is None:
            raise InputError(f"{self.id} rolls dice, so its step needs a key")
        game, action = state._game, jnp.int32(action)
        is_legal = jnp.take(state.legal_action_mask, action, mode="clip")
        choice = jnp.where(is_legal, action, _NO_ACTION)
        choices = jnp.asarray(state._choices).at[state.current_player].set(choice)
        _, num_choosers = self.env._rules.choosers(game.board)
        no_rewards = jnp.zeros_like(game.rewards)
        played = self.env.step(game, choices, key), self._no_choices(), jnp.int32(0)
        waiting = game._replace(rewards=no_rewards), choices, state._num_chosen + 1
        after = self._state(
            *select_tree(state._num_chosen + 1 == num_choosers, played, waiting),
            state._step_count + 1,
        )
        # The state's own flags count too, since a wrapper such as a time limit may have set them.
        finished = dataclasses.replace(
            state,
            observation=self.observe(state),
            rewards=no_rewards,
            terminated=state.terminated | game.terminated,
            truncated=state.truncated | game.truncated,
            legal_action_mask=jnp.ones_like(after.legal_action_mask),
        )
        return select_tree(finished.terminated | finished.truncated, finished, after)

    def observe(self, state: PgxState, player_id: Array | None = None) -> Array:
        return state._game.observations[state.current_player if player_id is None else player_id]

    def _no_choices(self) -> Array:
        return jnp.full(self.num_players, self._config.game.idle_action, jnp.int32)

    def _state(self, game: JaxState, choices: Array, num_chosen: Array, steps: Array) -> PgxState:
        first_chooser, _ = self.env._rules.choosers(game.board)
        player = jnp.int32((first_chooser + num_chosen) % self.num_players)
        return PgxState(
            current_player=player,
            observation=game.observations[player],
            rewards=game.rewards,
            terminated=game.terminated,
            truncated=game.truncated,
            legal_action_mask=game.masks[player] | game.terminated | game.truncated,
            _step_count=steps,
            _game=game,
            _choices=choices,
            _num_chosen=num_chosen,
            _env_id=self.id,
        )
