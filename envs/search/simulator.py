"""A game's rules as pure functions of any number of states, for search."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.recycling import Recycler
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.text import interpret
from dicegym.envs.adapters.base import Adapter
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.decoding import check_decoded
from dicegym.envs.core.game import FEATURES, Game, make_game
from dicegym.envs.core.kernels import PLAYING, REWARDS
from dicegym.envs.core.positions import Position, read_position, rules_of_position
from dicegym.envs.kwargs import AnyKwargs
from dicegym.envs.stepping.engine import MAX_GAMES
from .chance import NO_CHANCE, chance_of
from .outcomes import list_chance, merge_equal_states
from .states import States, new_records, record_at, set_position, without_seeds

_MOST_BYTES_RECYCLED = 2**26


class Simulator:
    """Holds a game's rules, and no games. Make it with `make_simulator`.

    Every method takes any number of states, and changes none. Threads may share a simulator.
    """

    def __init__(self, config: EnvConfig) -> None:
        self._game = game = config.game
        self.num_players, self.num_actions = game.num_players, game.num_actions
        self.observation_layout = game.layout(config.features)
        """The slice of the observation vector that each field takes."""
        self._chance = chance_of(game)
        self._size, self._reward_kind = game.size(config.features), REWARDS.index(config.reward)
        self._memory = Recycler(_MOST_BYTES_RECYCLED)

    def initial(self, count: int, *, rng: np.random.Generator) -> States:
        """Start new games.

        Args:
            count: How many.
            rng: Draws whatever is random at the start, for each game anew.

        Returns:
            Their first states.
        """
        records = new_records(
            self._game, checks.integer("count", count, 0, MAX_GAMES), _checked(rng)
        )
        return without_seeds(self._game, records)

    def from_observations(self, observations: ArrayLike) -> States:
        """Make the states that observations show. The observer gets seat 0.

        Args:
            observations: Shaped (n, features), raw or full.

        Returns:
            The states. In Snowman, their step count is 0. In Qwixx, `position` cannot describe
            them, because an observation does not show which cells are crossed.

        Raises:
            InputError: A row is not an observation that these rules can produce.
        """
        game, given = self._game, checks.numbers("observations", observations)
        sizes = [game.size(kind) for kind in FEATURES]
        if given.ndim == 3:
            raise InputError("observations must be those of one seat: take observations[:, seat]")
        if given.ndim != 2 or given.shape[1] not in sizes:
            raise InputError(
                f"observations must have the shape (n, {sizes[0]}) or (n, {sizes[1]}), not "
                f"{given.shape}: do the game, num_players, variant and wrappers fit?"
            )
        given = np.array(given, np.float32, order="C")
        records, possible = np.zeros(len(given), game.state_dtype), np.empty(len(given), bool)
        self._chance.kernels.decode(given, game.rules_array, records, possible)
        check_decoded(game, given, records, possible, "this game")
        return States(game, records)

    def from_positions(self, positions: Sequence[Position]) -> States:
        """Make the states that positions describe.

        Args:
            positions: Each as from `position`, or a file that holds one. A Qwixx position
                without `dice` gives a state whose dice are not rolled yet. See `roll`.

        Returns:
            The states.

        Raises:
            InputError: A position is invalid under these rules, or its game is over.
        """
        listed = checks.items("positions", positions)
        records = new_records(self._game, len(listed))
        for row, given in enumerate(listed):
            with located(f"positions[{row}]"):
                set_position(self._game, records[row], read_position(given))
        return without_seeds(self._game, records)

    def from_env(self, env: object) -> States:
        """Take the states of an env's games as they stand, each player in their own seat.

        Args:
            env: One of our envs, wrapped or not, or a batch or vector env. The choices that an
                AEC env has collected for the coming step stay hidden.

        Returns:
            A state for each of its games.

        Raises:
            InputError: The env is not one of dicegym's, or has other rules than the simulator.
        """
        inner = getattr(env, "unwrapped", env)
        if not isinstance(inner, Adapter):
            raise invalid_value("env", env, "one of dicegym's envs or batches")
        engine = inner._engine
        engine.require_started("from_env")
        for row, game in enumerate(engine.game.variations or [engine.game]):
            self._check_rules(game, f"game {row} of the env has")
        with engine.lock:
            return without_seeds(self._game, engine.states.take(engine.all_env_ids))

    def position(self, states: States, index: int) -> dict[str, Any]:
        """Describe one state.

        Args:
            states: Any states.
            index: Which of them.

        Returns:
            Its position, as plain JSON data.

        Raises:
            InputError: It is a Qwixx state that was made from an observation, which does not show
                the crossed cells.
        """
        records = self._records(states)
        return self._game.position(records[checks.integer("index", index, 0, len(records) - 1)])

    def concatenate(self, parts: Sequence[States]) -> States:
        """Join states.

        Args:
            parts: A list of states.

        Returns:
            All of them, in order.
        """
        records = [self._records(part).view(np.uint8) for part in checks.items("parts", parts)]
        joined = np.concatenate([np.empty(0, np.uint8), *records])
        return States(self._game, joined.view(self._game.state_dtype))

    def observe(self, states: States) -> tuple[Array, Array]:
        """Return every seat's observation and mask. Dice that are not rolled yet show as 0.

        Args:
            states: Any states.

        Returns:
            Observations shaped (n, players, features), and masks shaped (n, players, actions).
        """
        records, game = self._records(states), self._game
        shape = len(records), game.num_players
        observations = self._memory.array("observations", (*shape, self._size), np.float32)
        masks = self._memory.array("masks", (*shape, game.num_actions), bool)
        rows = np.arange(len(records), dtype=np.int64)
        game.kernels.write_observations(records, game.rules_array, rows, observations, masks, False)
        return observations, masks

    def step(
        self,
        states: States,
        actions: ArrayLike,
        *,
        rng: np.random.Generator | None = None,
        chance: ArrayLike | None = None,
    ) -> tuple[States, Array]:
        """Play one step, as the Parallel env does. A finished game is unchanged, with reward 0.

        Args:
            states: States whose dice have been rolled. See `roll`.
            actions: Integers, shaped (n, players).
            rng: Samples the chance, independently for each state.
            chance: Instead of `rng`, a row for each state. In Qwixx a row is the six dice of the
                next roll, from 1 to 6. In Snowman it is shaped (players, 7): five faces from 0 to
                5, then numbers in [0, 1) for success and for a die leaving the table.

        Returns:
            The next states, and rewards shaped (n, players).

        Raises:
            InputError: An action is illegal, or a number in `chance` is out of range.
        """
        records = self._ready_to_move(states)
        played = self._checked_actions(actions, len(records))
        given = self._given_chance(len(records), rng, chance)
        if isinstance(given, np.random.Generator):
            given = given.integers(2**64, size=len(records), dtype=np.uint64)
        return self._transition(records, np.arange(len(records)), played, given)

    def roll(
        self,
        states: States,
        *,
        rng: np.random.Generator | None = None,
        chance: ArrayLike | None = None,
    ) -> States:
        """Roll the dice in the states that wait for a roll. The other states stay as they are.

        Args:
            states: Any states.
            rng: As for `step`.
            chance: As for `step`.

        Returns:
            States in which the players can move.
        """
        records = self._records(states)
        given = self._given_chance(len(records), rng, chance)
        if not self._chance.rolls_first:
            return states
        rolled = records.take(np.arange(len(records)))
        self._chance.roll(rolled, np.flatnonzero(self._chance.unrolled(records)), given)
        return States(self._game, rolled)

    def afterstates(self, states: States, seat: ArrayLike) -> tuple[Array, Array, States]:
        """In Qwixx, play each legal action of one seat while the others pass, but do not roll.

        Args:
            states: States whose dice have been rolled. A finished game has no afterstates.
            seat: One seat for all states, or one for each.

        Returns:
            `(parents, actions, afterstates)`: for each afterstate, the row of its parent in
            `states`, the seat's action, and the state. They are sorted by parent, then by action.

        Raises:
            InputError: The game is Snowman, whose actions have no certain result.
        """
        game, records = self._game, self._ready_to_move(states)
        if not self._chance.rolls_first:
            raise InputError(
                f"{game.spec.id} has no afterstates, as its moves need luck to succeed"
            )
        if np.ndim(seat):
            seats = checks.action_array("seat", seat, (len(records),), game.num_players)
        else:
            seats = np.full(len(records), checks.integer("seat", seat, 0, game.num_players - 1))
        list_moves, none = self._chance.kernels.list_moves, np.empty(0, np.int64)
        count = list_moves(records, game.rules_array, seats, none, none)
        parents, moves = np.empty((2, count), np.int64)
        list_moves(records, game.rules_array, seats, parents, moves)
        actions = np.full((count, game.num_players), game.idle_action)
        actions[np.arange(count), seats[parents]] = moves
        return parents, moves, self._transition(records, parents, actions, self._blank(count))[0]

    def outcomes(self, states: States, actions: ArrayLike) -> tuple[Array, Array, States, Array]:
        """Enumerate all random outcomes of one step, with their exact probabilities.

        Outcomes that are the same state are listed once. So are two Qwixx rolls that differ only
        in the order of the white dice, or in a die that has left the game.

        Args:
            states: As for `step`.
            actions: As for `step`.

        Returns:
            For each outcome, the row of its parent in `states`, in ascending order; its
            probability; the next state; and the rewards, shaped (outcomes, players).

        Raises:
            InputError: An action is illegal, or the list would take more than 2 GiB to build.
        """
        records = self._ready_to_move(states)
        rows, played = np.arange(len(records)), self._checked_actions(actions, len(records))
        trial, rewards = self._transition(records, rows, played, self._blank(len(rows)))
        if not len(records):
            return rows, np.empty(0), trial, rewards
        kinds = self._chance.kinds(records, played, trial._records)
        kinds[records["status"] != PLAYING] = NO_CHANCE
        parents, chance, probabilities = list_chance(self._chance, kinds)
        after, rewards = self._transition(records, parents, played[parents], chance)
        if not self._chance.decorations:
            return parents, probabilities, after, rewards
        kept, groups = merge_equal_states(after._records, parents, self._chance.decorations)
        return parents[kept], np.bincount(groups, probabilities), after[kept], rewards[kept]

    def _transition(
        self, records: Array, parents: Array, actions: Array, chance: Array
    ) -> tuple[States, Array]:
        """Play one step from each of `records[parents]`. Returns the next states and rewards."""
        game = self._game
        after = self._memory.array("states", (len(parents),), game.state_dtype)
        rewards = np.empty(actions.shape)
        row, seat = self._chance.kernels.transition(
            records, game.rules_array, parents, actions, chance, self._reward_kind, after, rewards
        )
        if row >= 0:
            mask = self.observe(States(game, records)[row])[1][0, seat]
            action = actions[row, seat]
            raise InputError(
                f"action {action} ({game.action_names[action]}) is illegal for seat {seat} of "
                f"states[{row}]: the mask allows {np.flatnonzero(mask).tolist()}"
            )
        return States(game, after), rewards

    def _blank(self, count: int) -> Array:
        return self._chance.blank[None].repeat(count, axis=0)

    def _check_rules(self, game: Game, whose: str) -> None:
        own = self._game
        if game.spec != own.spec:
            raise InputError(f"{whose} the game {game.spec.id}, and the simulator {own.spec.id}")
        if unlike := {
            name: value for name, value in game.rules.items() if value != own.rules[name]
        }:
            raise InputError(f"{whose} other rules than the simulator: {unlike}")

    def _records(self, states: States) -> Array:
        if not isinstance(states, States):
            raise invalid_value("states", states, "what a simulator returned")
        if states._game is not self._game:
            self._check_rules(states._game, "the states have")
        return states._records

    def _ready_to_move(self, states: States) -> Array:
        records = self._records(states)
        if self._chance.rolls_first and (unrolled := self._chance.unrolled(records)).any():
            raise InputError(f"states[{unrolled.argmax()}] stands before a roll: call roll first")
        return records

    def _checked_actions(self, actions: ArrayLike, count: int) -> Array:
        return checks.action_array("actions", actions, (count, self.num_players), self.num_actions)

    def _given_chance(
        self, count: int, rng: object, chance: ArrayLike | None
    ) -> Array | np.random.Generator:
        if (rng is None) == (chance is None):
            raise InputError("give either rng, to sample the dice, or chance, to set them")
        if chance is None:
            return _checked(rng)
        given, blank = checks.numbers("chance", chance), self._chance.blank
        if given.shape != (shape := (count, *blank.shape)):
            raise InputError(f"chance must have the shape {shape}, not {given.shape}")
        self._chance.check(given)
        return np.array(given, blank.dtype, order="C")


def _checked(rng: object) -> np.random.Generator:
    if not isinstance(rng, np.random.Generator):
        raise invalid_value("rng", rng, "a NumPy Generator, such as np.random.default_rng(0)")
    return rng


@dataclass(frozen=True)
class _Keywords:
    """Keywords as a cache key.

    Keys are compared by the keywords' `repr`, because lists cannot be hashed and `True == 1`.
    """

    text: str
    values: dict[str, Any] = field(compare=False)


@functools.lru_cache(4)
def _simulator_for(name: str, rules: _Keywords) -> Simulator:
    return Simulator(EnvConfig.of(make_game(name, **rules.values)))


def simulator_at(
    name: str, position: dict[str, Any], rules: Mapping[str, Any]
) -> tuple[Simulator, States]:
    """Return a simulator and the state of `position`. `rules` override the position's own rules."""
    keywords = interpret(rules_of_position(name, position, rules))
    simulator = _simulator_for(name, _Keywords(repr(keywords), keywords))
    return simulator, without_seeds(simulator._game, record_at(simulator._game, position))


def make_simulator(game: str, **kwargs: Unpack[AnyKwargs]) -> Simulator:
    """Make a simulator for search, which steps any states and can enumerate their outcomes.

    Args:
        game: `"qwixx"` or `"snowman"`.
        **kwargs: The envs' keywords `num_players`, `reward` and `features`, and the rules.

    Returns:
        The simulator.

    Raises:
        InputError: A keyword is unknown or has no effect here, or its value is out of range.
    """
    return Simulator(EnvConfig.for_states(game, kwargs, "a simulator"))
