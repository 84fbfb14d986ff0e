"""`match`: agents against each other, one in each seat."""

import os
from dataclasses import replace
from typing import Unpack

from dicegym.arena.records.record_file import Recorder
from dicegym.common.errors import InputError
from dicegym.common.notices import keeps_warnings
from dicegym.envs.adapters.description import GameSource, is_a_function
from .entrants import Agents, Wrappers, bind_entrants, env_with_seats, identities, named
from .plan import MatchKwargs, MatchPlan
from .play import play_match
from .results import MatchResult, warn_of_weak_intervals


@keeps_warnings
def match(
    game: GameSource,
    agents: Agents,
    games: int | None = None,
    seed: int = 0,
    *,
    transfer: bool = False,
    record: str | os.PathLike[str] | None = None,
    progress: bool = False,
    wrappers: Wrappers | None = None,
    **kwargs: Unpack[MatchKwargs],
) -> MatchResult:
    """Play agents against each other, with the same dice rolls in every rotation of the seats.

    A seed gives many independent streams of dice rolls, called slots. With n agents, game `i` is
    episode 0 of slot `i // n`. A record must not hold a game twice, so with `record`, a rotation
    that seats the same agents as an earlier rotation plays the slot's next episode.

    If `game` is a function that makes identical, unwrapped envs of one of our games, they are
    played as one batch, with the same results. An AEC env is still stepped one game at a time for
    an agent of your own. If the function's rules differ from call to call, every agent is checked
    against every set of rules.

    In a third-party game, a game in which an agent never appears is left out of that agent's
    figures. If an agent's score never varies there, its interval assumes that no score lies outside
    those seen in the match. Both cases give a warning.

    A third-party game is cut off after 10,000 cycles. Once that has happened, a game that a player
    has left is cut off after 100 more cycles.

    Args:
        game: `"qwixx"` or `"snowman"`; or a function that makes a PettingZoo env, or its
            import path.
        agents: One for each seat, in any form that `load_agent` takes: a list, or a mapping from
            names to agents.
        games: Rounded up to a multiple of the number of agents. The default is 10,000, but with a
            `TextAgent` it must be given.
        seed: Decides the dice, and the choices of built-in agents.
        transfer: Accept agents that were trained with other rules.
        record: A new file to write every game to, for `read_record` and `dicegym replay`.
        progress: Show a progress bar on stderr.
        wrappers: Maps an agent's name to the wrappers that it plays behind, as for `load_agent`.
        **kwargs: The game's rules; `features`, for your own agents; `illegal="warn"`, to play an
            illegal action as a pass. If `game` is a function, its keywords.

    Returns:
        Each agent's wins and scores with 95% intervals, and arrays with a row for each game.

    Raises:
        InputError: An agent does not fit the game or chooses an illegal action, or `record`
            exists already.
    """
    entrants = named(agents, wrappers)
    if record is not None and is_a_function(game):
        raise InputError("record needs one of dicegym's games by name, not a function's env")
    env = env_with_seats(game, len(entrants), kwargs)
    bound = bind_entrants(entrants, env, kwargs, transfer)
    plan = MatchPlan.of(bound, games, seed, progress, kwargs)
    if record is None:
        result = play_match(env, bound, plan)
    else:
        with Recorder(record, env.own_config.game, plan.seed) as recorder:
            plan = replace(plan, identities=identities(entrants))
            result = play_match(env, bound, plan, [recorder])
    warn_of_weak_intervals(result)
    return result
