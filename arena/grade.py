"""Solving the games, and measuring an agent's distance from perfect play."""

import heapq
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from dicegym.agents.loading import name_of, resolve
from dicegym.agents.qwixx.optimal import Optimal
from dicegym.agents.snowman.tabular import best_response
from dicegym.common import checks
from dicegym.common.jit import Array
from dicegym.envs.core.config import EnvConfig, game_class
from dicegym.envs.core.dispatch import own_features
from dicegym.envs.core.engine import Engine
from dicegym.envs.core.game import Game
from dicegym.envs.qwixx.rules import COLOR, PASS
from dicegym.solvers.qwixx.solution import QwixxSolution
from dicegym.solvers.snowman.solution import SnowmanSolution

from .intervals import Interval, mean_interval
from .match import MAX_GAMES, play_match

BLUNDERS_KEPT = 5
MISTAKES = (
    "white: crossed the wrong cell",
    "white: passed, but should cross",
    "white: crossed, but should pass",
    "color: crossed the wrong cell",
    "color: passed, but should cross",
    "color: crossed, but should pass",
    "color: took a penalty, but should cross",
    "color: crossed, but should take a penalty",
)


@dataclass(frozen=True)
class Blunder:
    cost: float
    played: str
    best: str
    position: dict[str, Any]


@dataclass(frozen=True)
class QwixxGrade:
    """Figures are points a game. `by_kind` splits the regret by the kind of mistake."""

    agent: str
    games: int
    optimum: float
    regret: float
    regret_ci: Interval
    mean_score: float
    mean_score_ci: Interval
    by_kind: dict[str, float]
    blunders: list[Blunder]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class SnowmanGrade:
    """`exploitability` is what `best_response`, an agent, earns against the graded one."""

    agent: str
    exploitability: float
    residual: float
    best_response: Any = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "best_response"}


def solved_game(name: str, rules: dict[str, Any]) -> Game:
    kind = game_class(name)
    players = 1 if kind.name == "qwixx" else 2
    if rules.get("num_players", players) != players:
        raise ValueError(
            f"{kind.name} is solved for num_players={players} only, not {rules['num_players']}"
        )
    return kind(**{**rules, "num_players": players})


def solve(game: str, *, progress: bool = False, **rules: Any) -> QwixxSolution | SnowmanSolution:
    """Solve solitaire Qwixx or two-player Snowman, or read the solution from the cache.

    The cache is the folder `DICEGYM_CACHE`, or else the user's cache folder.
    """
    solved = solved_game(game, rules)
    return (QwixxSolution if solved.name == "qwixx" else SnowmanSolution)(solved, progress)


def grade(
    game: str,
    agent: Any,
    games: int = 10_000,
    seed: int = 0,
    *,
    features: str = "full",
    transfer: bool = False,
    progress: bool = False,
    **rules: Any,
) -> QwixxGrade | SnowmanGrade:
    """An agent's regret in solitaire Qwixx, or its exploitability in two-player Snowman.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agent: In any form that `load_agent` takes. For Snowman it needs `probabilities`.
        games: How many games of Qwixx to play. Snowman's grade is computed, not sampled.
        seed: Decides those games' dice.
        features: What an agent of your own is shown.
        transfer: Accept an agent that was trained with other rules.
        progress: Show a progress bar on stderr.
        rules: The game's rules.
    """
    solved = solved_game(game, rules)
    env_config = EnvConfig.from_kwargs(game, {**solved.rules, "features": features})
    checks.integer("games", games, 1, MAX_GAMES)
    checks.integer("seed", seed, 0)
    player = resolve(agent, solved, transfer=transfer)
    if solved.name == "qwixx":
        optimal = player if isinstance(player, Optimal) else Optimal(solved)
        return grade_solitaire(env_config, optimal, player, name_of(agent), games, seed, progress)
    if not callable(getattr(player, "probabilities", None)):
        raise ValueError(
            f"{name_of(agent)} has no probabilities(observation, mask), and a best response "
            "needs its exact chances in every state, which act() only samples"
        )
    if hasattr(player, "reset"):
        raise ValueError(f"{name_of(agent)} has memory (a reset method), so it has no fixed policy")
    shown = own_features(player) or env_config.features
    value, residual, reply = best_response(solved, player.probabilities, shown, progress)
    return SnowmanGrade(name_of(agent), value, residual, reply)


class _Regrets:
    """Watches a match, and adds up the expected points that each decision gave away."""

    def __init__(self, optimal: Optimal, games: int) -> None:
        self._optimal = optimal
        self.by_game = np.zeros(games)
        self.by_kind = np.zeros(len(MISTAKES))
        self.blunders: list[Blunder] = []

    def __call__(self, engine: Engine, env_ids: Array, actions: Array) -> None:
        masks = engine.out.masks[env_ids, 0]
        values = self._optimal.action_values(engine.out.observations[env_ids, 0], masks)
        each = np.arange(len(env_ids))
        played = np.where(masks[each, actions[env_ids, 0]], actions[env_ids, 0], PASS)
        best = values.argmax(1)
        costs = values[each, best] - values[each, played]
        color = engine.states["phase"][env_ids] == COLOR
        unmarked = color & (engine.states["active_marked"][env_ids] == 0)
        kind = np.where(played == PASS, 1, np.where(best == PASS, 2, 0))
        np.add.at(self.by_kind, kind + 3 * color + 2 * (unmarked & (kind > 0)), costs)
        self.by_game[engine.states["slot"][env_ids]] += costs
        names = engine.game.action_names
        self.blunders += [
            Blunder(float(costs[i]), names[played[i]], names[best[i]], engine.position(env_ids[i]))
            for i in np.argsort(costs)[-BLUNDERS_KEPT:]
            if costs[i] > 0
        ]
        self.blunders = heapq.nlargest(BLUNDERS_KEPT, self.blunders, key=lambda b: b.cost)


def grade_solitaire(
    env_config: EnvConfig,
    optimal: Optimal,
    player: Any,
    name: str,
    games: int,
    seed: int,
    progress: bool,
) -> QwixxGrade:
    regrets = _Regrets(optimal, games)
    played = play_match(env_config, [player], [name], games, seed, progress, regrets).agents[0]
    optimum = optimal.solution.value
    worst = optimum - env_config.game.score_range()[0]
    return QwixxGrade(
        agent=name,
        games=games,
        optimum=optimum,
        regret=float(regrets.by_game.mean()),
        regret_ci=mean_interval(regrets.by_game, (0, worst)),
        mean_score=played.mean_score,
        mean_score_ci=played.mean_score_ci,
        by_kind=dict(zip(MISTAKES, (regrets.by_kind / games).tolist(), strict=True)),
        blunders=regrets.blunders,
    )


def review(
    solution: QwixxSolution, decisions: list[tuple[dict[str, Any], int]]
) -> list[tuple[int, Blunder]]:
    """What each step of one game cost, with its turn, counted from 1."""
    names = solved_game("qwixx", solution.rules).action_names
    moves = []
    for step, (position, action) in enumerate(decisions):
        values = solution.action_values(position)
        best = int(np.nanargmax(values))
        cost = float(values[best] - values[action])
        moves.append((step // 2 + 1, Blunder(cost, names[action], names[best], position)))
    return moves
