"""Turning a config's `start_states` into states that a training env can start from."""

import numpy as np

from dicegym.arena.records.record_file import read_record
from dicegym.common.errors import InputError, located
from dicegym.common.imports import import_object
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import GAMES
from dicegym.envs.search.states import States, new_records
from dicegym.envs.stepping.engine import Engine
from dicegym.envs.stepping.start_states import StartStates
from dicegym.train.config.config import SCATTERED, Config

_SCATTERED_STATES = 200_000
_OPENING_SHARE = 0.25
"""The share of the scattered start states that are the game's real opening."""


def start_states_of(config: Config, game: Game | None) -> StartStates | None:
    """Return the config's start states, for training in `game`.

    These are the positions that it lists, every state in the file of recorded games that it names,
    or scattered states.
    """
    if config.start_states == SCATTERED:
        return _scattered_states(game, config.seed)
    if not isinstance(config.start_states, str):
        return config.start_states
    with located("start_states"):
        try:
            return _states_in_record(config.start_states)
        except OSError as error:
            raise InputError(f"cannot read {config.start_states}: {error.strerror}") from None


def _scattered_states(game: Game | None, seed: int) -> list[States]:
    """Draw random states for each of the game's sets of rules."""
    if not (game and game.spec.scatter):
        games = " and ".join(name for name, spec in GAMES.items() if spec.scatter)
        raise InputError(f"start_states: {SCATTERED} works only in {games}: give positions instead")
    rng, rule_sets, pools = np.random.default_rng(seed), game.rule_sets, []
    for rule_set in rule_sets:
        records = new_records(rule_set, max(_SCATTERED_STATES // len(rule_sets), 100))
        openings = round(_OPENING_SHARE * len(records))
        import_object(game.spec.scatter)(rule_set, records[openings:], rng)
        pools.append(States(rule_set, records))
    return pools


def _states_in_record(path: str) -> States:
    """Replay a record, and collect the state before each of its steps."""
    engine, states = None, []
    for game in read_record(path):
        engine = engine or Engine(EnvConfig.of(make_game(game.game, **game.rules)), 1)
        engine.reset(game.seed, {"slot": game.slot, "episode": game.episode})
        for actions in game.actions:
            states.append(engine.states.tobytes())
            engine.step(actions[None], engine.all_env_ids)
    if engine is None or not states:
        raise InputError(f"the record {path} has no moves")
    return States(engine.game, np.frombuffer(b"".join(states), engine.states.dtype))
