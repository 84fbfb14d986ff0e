"""Turning a config's `start_states` into states that a training env can start from."""

import numpy as np

from dicegym.arena.records.record_file import read_record
from dicegym.common.errors import InputError, located
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import make_game
from dicegym.envs.search.states import States
from dicegym.envs.stepping.engine import Engine
from dicegym.envs.stepping.start_states import StartStates
from dicegym.train.config.config import Config


def start_states_of(config: Config) -> StartStates | None:
    """Return the config's start states.

    These are either the positions that it lists, or every state in the file of recorded games that
    it names.
    """
    if not isinstance(config.start_states, str):
        return config.start_states
    with located("start_states"):
        try:
            return _states_in_record(config.start_states)
        except OSError as error:
            raise InputError(f"cannot read {config.start_states}: {error.strerror}") from None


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
