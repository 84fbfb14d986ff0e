"""A batch of games that are stepped together, with plain NumPy arrays and no RL framework."""

from collections.abc import Mapping
from typing import Any, Unpack

from numpy.typing import ArrayLike

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.kwargs import AnyKwargs, RuleVariations
from dicegym.envs.stepping.engine import MAX_GAMES, Engine
from dicegym.envs.stepping.outputs import Step
from dicegym.envs.stepping.snapshots import Snapshot
from dicegym.envs.stepping.start_states import StartStates
from .base import BatchAdapter


class Batch(BatchAdapter):
    """`num_games` games of one kind. Make it with `make_batch`."""

    num_players: int

    def __init__(
        self, config: EnvConfig, num_games: int, copy: bool, autoreset: bool, threads: int = 1
    ) -> None:
        self.num_games = checks.integer("num_games", num_games, 1, MAX_GAMES)
        self.num_actions = config.game.num_actions
        self._copy = checks.flag("copy", copy)
        self._autoreset = checks.flag("autoreset", autoreset)
        self._engine = Engine(config, self.num_games, threads=threads)

    def reset(
        self,
        seed: int | None = None,
        where: ArrayLike | None = None,
        options: Mapping[str, object] | None = None,
    ) -> Step:
        """Start new games.

        Args:
            seed: A game's dice are decided by a seed, a slot and an episode number. With a seed,
                game `i` starts episode 0 of slot `i`. Without one, it starts its next episode.
            where: A boolean for each game: whether to start it. By default all games start.
            options: `position`, `episode` and `slot`, as for an env. `slot` is the first game's
                slot, and the other games count up from it.

        Returns:
            The first observations and masks.
        """
        env_ids = None if where is None else checks.selected_indices("where", where, self.num_games)
        with self._engine.lock:
            self._fresh_outputs()
            self._engine.reset(seed, options, env_ids)
            if env_ids is not None:
                self._engine.sync_outputs(self._engine.all_env_ids)
            return self._result()

    def step(self, actions: ArrayLike) -> Step:
        """Play one step of every game.

        Args:
            actions: Integers, shaped (games, players).

        Returns:
            The new observations and masks, with the rewards and the other results of the step.

        Raises:
            InputError: An action is outside the space, or illegal under `illegal="raise"`.
        """
        engine = self._engine
        engine.require_started("step")
        shape = (self.num_games, engine.num_players)
        checked = checks.action_array("actions", actions, shape, self.num_actions)
        with engine.lock:
            engine.check_legal(checked, engine.all_env_ids)
            self._fresh_outputs()
            engine.step(checked, engine.all_env_ids, self._autoreset)
            return self._result()

    def state(self) -> Array:
        """Return each game's global state: float32, (games, features), seats in a fixed order."""
        return self._engine.state()

    def position(self, index: int) -> dict[str, Any]:
        """Describe one game.

        Args:
            index: The game's index in the batch.

        Returns:
            Its position, as plain JSON data.
        """
        return self._engine.position(index)

    def snapshot(self) -> Snapshot:
        """Return all games as they stand, RNG state included, for `restore`."""
        return self._engine.snapshot()

    def restore(self, snapshot: Snapshot, seed: int | None = None) -> Step:
        """Go back to a snapshot.

        Args:
            snapshot: A snapshot of this batch, or of a single env, to copy into every game.
            seed: Reseeds the games, so that each rolls different dice from here on.

        Returns:
            The observations and masks, as from `reset`.
        """
        with self._engine.lock:
            self._fresh_outputs()
            self._engine.restore(snapshot, seed)
            return self._result()

    def _fresh_outputs(self) -> None:
        if self._copy:
            self._engine.out = self._engine.new_outputs()

    def _result(self) -> Step:
        out = self._engine.out
        return out if self._autoreset else out._replace(final_observations=out.observations)


def make_batch(
    game: str,
    num_games: int,
    *,
    copy: bool = True,
    autoreset: bool = True,
    rule_variations: RuleVariations | None = None,
    start_states: StartStates | None = None,
    threads: int = 1,
    **kwargs: Unpack[AnyKwargs],
) -> Batch:
    """Make many games that step together, at compiled speed.

    Args:
        game: `"qwixx"` or `"snowman"`.
        num_games: How many games are in play at once.
        copy: With `False`, each step overwrites the arrays that the previous step returned.
        autoreset: Whether a game that ends restarts in the same step. Otherwise it waits,
            unchanged and with no rewards, for `reset(where=...)`.
        rule_variations: Rules that differ between the games, on top of `kwargs`. Give a list of
            mappings, of which game `i` gets entry `i % len(list)`. Or give a function that
            returns the mapping for game `i`, or that function's import path.
        start_states: A simulator's states, or a list of positions. Each episode starts from one of
            them, sampled with the game's own seed, instead of from the game's opening.
        threads: How many threads share each step. Any number gives the same games.
        **kwargs: The envs' keywords: `num_players`, the rules, `reward`, `illegal`, `features`.

    Returns:
        The batch. Call its `reset` before the first step.

    Raises:
        InputError: A keyword is unknown, or its value is out of range. Or the variations'
            spaces differ, or there are more of them than games. Or a start state is invalid,
            finished, or has other rules.
    """
    count = checks.integer("num_games", num_games, 1, MAX_GAMES)
    own = "copy", "autoreset", "rule_variations", "start_states", "threads"
    config = EnvConfig.from_kwargs(
        game, kwargs, *own, rule_variations=rule_variations, num_games=count
    )
    if "mask_in" in kwargs:
        raise InputError("a batch has no mask_in: its masks are always in step.masks")
    batch = Batch(config, num_games, copy, autoreset, threads)
    batch.render_mode = config.render_mode  # The setter refuses any mode but None.
    batch.set_start_states(start_states)
    return batch
