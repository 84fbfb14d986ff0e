"""A JAX env in the shape of pgx's `Env`, with one player at a time. It needs no pgx."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from dicegym.common.errors import InputError
from .env import JaxEnv, JaxState
from .rules import choose


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PgxState:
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
    """Those made so far for the coming step of the game. No observation shows them."""
    _chosen: Array
    """How many they are."""
    _env_id: str = dataclasses.field(metadata={"static": True})

    @property
    def env_id(self) -> str:
        return self._env_id

    @property
    def illegal(self) -> Array:
        """For each player, whether the mask forbade their choice in the game's last step."""
        return self._game.illegal

    def replace(self, **changes: Any) -> "PgxState":
        return dataclasses.replace(self, **changes)


class PgxEnv:
    """Asks the players in the order of the AEC env, and plays a step once all have chosen."""

    def __init__(self, env: JaxEnv) -> None:
        self.env, spec = env, env._config.game.spec
        self.id, self.version = spec.name, f"v{spec.version}"
        self.num_players, self.num_actions = env.num_players, env.num_actions
        self.observation_shape = (env.observation_size,)

    def init(self, key: Array) -> PgxState:
        game = self.env.init(key)
        return self._state(game, game.rewards, self._no_choices(), jnp.int32(0), jnp.int32(0))

    def step(self, state: PgxState, action: Array, key: Array | None = None) -> PgxState:
        if key is None:
            raise InputError(f"{self.id} rolls dice, so its step needs a key")
        choices = state._choices.at[state.current_player].set(jnp.int32(action))
        is_last = state._chosen + 1 == self.env._rules.asked(state._game.board)[1]
        played = self.env.step(state._game, choices, key)
        resolved = played, played.rewards, self._no_choices(), jnp.int32(0)
        waiting = state._game, jnp.zeros_like(played.rewards), choices, state._chosen + 1
        steps = state._step_count + ~(state.terminated | state.truncated)
        game, rewards, choices, chosen = choose(is_last, resolved, waiting)
        return self._state(game, rewards, choices, chosen, steps)

    def observe(self, state: PgxState, player_id: Array | None = None) -> Array:
        return state._game.observations[state.current_player if player_id is None else player_id]

    def _no_choices(self) -> Array:
        return jnp.full(self.num_players, self.env._config.game.idle_action, jnp.int32)

    def _state(
        self, game: JaxState, rewards: Array, choices: Array, chosen: Array, steps: Array
    ) -> PgxState:
        is_over = game.terminated | game.truncated
        chosen = ~is_over * chosen
        player = (self.env._rules.asked(game.board)[0] + chosen) % self.num_players
        seen, mask = game.observations[player], game.masks[player] | is_over
        ends = game.terminated, game.truncated
        return PgxState(player, seen, rewards, *ends, mask, steps, game, choices, chosen, self.id)
