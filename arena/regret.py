"""Regret in a solved solitaire game: the expected points that each decision gives away."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from dicegym.agents.text_agent import ReplyCounts
from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.engine import Engine
from dicegym.envs.core.game import Game
from .intervals import Interval, mean_interval
from .match import MatchResult, play_match, score_range
from .mistakes import Blunder, Mistakes


@dataclass(frozen=True)
class RegretGrade:
    """An agent against perfect play, in points a game. Intervals are at 95%.

    Attributes:
        agent: Its name.
        num_players: The number of players.
        rules: The rules that it was graded under.
        games: How many it played.
        optimum: The mean score of perfect play.
        regret: The expected points that its decisions gave away.
        regret_ci: Its interval.
        mean_score: The mean of its final scores.
        mean_score_ci: Its interval.
        by_kind: The regret, split by the kind of mistake.
        blunders: Its costliest decisions, the worst first.
        warnings: Those of this grade.
        replies: A `TextAgent`'s counts.
    """

    agent: str
    num_players: int
    rules: dict[str, Any]
    games: int
    optimum: float
    regret: float
    regret_ci: Interval
    mean_score: float
    mean_score_ci: Interval
    by_kind: dict[str, float]
    blunders: list[Blunder]
    warnings: list[str] = field(default_factory=list)
    replies: ReplyCounts | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class GameChangedError(InputError):
    """The solution is not that of the games that were played."""


def regret_on_variations(
    config: EnvConfig, solve: Callable[[Game], Any], agent: Any, games: int, seed: int
) -> tuple[float, dict[str, tuple[float, Interval]]]:
    """Grade the games that `play_match` would play, each against its own rules' optimum.

    The sets of rules are played one after the other, so that one solution is in memory at a time.
    The intervals hold for these variations, not for others.

    Returns:
        The mean optimum, and the mean and interval of `regret` and of `share_of_optimum`. That is
        the optimum less the regret, over the optimum: the expected score as a share.
    """
    slots_of: dict[str, list[int]] = {}
    for slot in range(games):
        slots_of.setdefault(config.game.variation(slot).rules_key, []).append(slot)
    optima, regrets = np.zeros((2, games))
    for slots in slots_of.values():
        game = config.game.variation(slots[0])
        grade, _, regrets[slots] = play_and_grade(
            replace(config, game=game), solve(game), agent, "", slots, seed
        )
        optima[slots] = grade.optimum
    lowest, _ = score_range(config.game)
    samples = {"regret": (regrets, (0, optima.max() - lowest))}
    if optima.min() > 0:
        samples["share_of_optimum"] = 1 - regrets / optima, (min(lowest / optima.min(), 0), 1)
    else:
        warn("there is no share_of_optimum, as the optimum of some variation is not above 0")
    return float(optima.mean()), {
        name: (float(values.mean()), mean_interval(values, possible))
        for name, (values, possible) in samples.items()
    }


def play_and_grade(
    config: EnvConfig,
    solution: Any,
    agent: Any,
    name: str,
    sorted_slots: Sequence[int],
    seed: int,
    progress: bool = False,
    make_env: Callable[[], Any] | None = None,
    allow_illegal: bool = False,
) -> tuple[RegretGrade, MatchResult, Array]:
    """Play a game in each of the seed's slots. Return the grade, the match and the regrets."""
    games, slots = len(sorted_slots), np.array(sorted_slots)
    by_game, mistakes = np.zeros(games), Mistakes(config.game)
    plain, started = Engine(config, 1), set[int]()

    def check_start(engine: Engine, slot: int) -> None:
        plain.reset(seed, {"slot": slot})
        if slot in started or plain.position(0) != engine.position(0):
            raise GameChangedError("the wrappers change how a game starts")
        started.add(slot)

    def check_ends(backend: Any, policy_map: Array) -> None:
        if not all(each.out.terminated[0] for each in backend.engines[: len(policy_map)]):
            raise GameChangedError("the wrappers end games early")
        if len(started) < min(games, backend.num_games):
            raise GameChangedError("the wrappers change how a game starts")

    def add_up(engine: Engine, env_ids: Array, actions: Array) -> None:
        states = engine.states.take(env_ids)
        if make_env and states["steps"][0] == 0:
            check_start(engine, int(states["slot"][0]))
        seen = engine.out.observations[env_ids, 0], engine.out.masks[env_ids, 0]
        values = solution.evaluate(engine.game, *seen)
        costs = mistakes.add(engine, env_ids, np.zeros_like(env_ids), actions, values)
        by_game[np.searchsorted(slots, states["slot"])] += costs

    hooks = add_up, check_ends if make_env else None
    match = play_match(
        config,
        [agent],
        [name],
        games,
        seed,
        progress,
        *hooks,
        make_env,
        slots,
        allow_illegal=allow_illegal,
    )
    result = match.agents[0]
    grade = RegretGrade(
        agent=name,
        num_players=1,
        rules=config.game.rules,
        games=games,
        optimum=solution.value,
        regret=float(by_game.mean()),
        regret_ci=mean_interval(by_game, (0, solution.value - config.game.score_range()[0])),
        mean_score=result.mean_score,
        mean_score_ci=result.mean_score_ci,
        by_kind=mistakes.by_kind(games),
        blunders=mistakes.blunders,
        replies=result.replies,
    )
    return grade, match, by_game
