"""Matches: a fixed list of episode seeds, each played in every rotation of the seats."""

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Unpack

import numpy as np

from dicegym.agents.loading import name_of, resolve
from dicegym.common import checks
from dicegym.common.errors import InputError, located
from dicegym.common.jit import Array
from dicegym.common.notices import keeps_warnings, note, warn
from dicegym.common.progress import progress_bar
from dicegym.envs.adapters.pettingzoo_backend import PettingZooBackend
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.dispatch import Policy, PolicyDispatcher
from dicegym.envs.core.engine import Engine, Watcher
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import find_spec
from dicegym.envs.kwargs import AnyKwargs
from .intervals import Interval, mean_interval, rate_interval
from .records import Recorder

MAX_GAMES = 20_000_000
BATCH, WRAPPED_BATCH = 4096, 256
Backend = Engine | PettingZooBackend


@dataclass(frozen=True)
class AgentResult:
    """One agent's part of a match. `wins` are outright. Intervals are at 95%, over seeds."""

    name: str
    wins: int
    ties: int
    losses: int
    win_rate: float
    win_rate_ci: Interval
    win_share: float
    win_share_ci: Interval
    mean_score: float
    mean_score_ci: Interval
    illegal: int


@dataclass(frozen=True)
class MatchResult:
    """Arrays are shaped (games, agents). With n agents, row i has episode seed i // n."""

    game: str
    rules: dict[str, Any]
    seed: int
    games: int
    truncated: int
    agents: list[AgentResult]
    scores: Array = field(repr=False)
    win_shares: Array = field(repr=False)
    seats: Array = field(repr=False)
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the arrays, as plain JSON data."""
        summary = {k: v for k, v in vars(self).items() if not isinstance(v, np.ndarray)}
        return {**summary, "agents": [asdict(agent) for agent in self.agents]}


@keeps_warnings
def match(
    game: str,
    agents: Sequence[Any],
    games: int = 10_000,
    seed: int = 0,
    *,
    transfer: bool = False,
    record: str | os.PathLike[str] | None = None,
    progress: bool = False,
    **kwargs: Unpack[AnyKwargs],
) -> MatchResult:
    """Play agents against each other, on the same dice in every rotation of the seats.

    With n agents, game `i` is episode 0 of slot `i // n` of the seed.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agents: One for each seat, in any form that `load_agent` takes.
        games: Rounded up to a multiple of the number of agents.
        seed: Decides the dice, and the choices of built-in agents.
        transfer: Accept agents that were trained with other rules.
        record: A new file to write every game to, for `read_record` and `dicegym replay`.
        progress: Show a progress bar on stderr.
        **kwargs: The game's rules; `features`, for your own agents; `illegal`.

    Returns:
        Each agent's wins and scores with 95% intervals, and arrays with a row for each game.

    Raises:
        InputError: An agent does not fit the game, or `record` exists already.
    """
    config = config_for_agents(game, agents, kwargs)
    players, names = load_players(agents, config, kwargs, transfer)
    if record is None:
        return play_match(config, players, names, games, seed, progress)
    checks.integer("games", games, 1, MAX_GAMES)  # Before a file is made.
    with Recorder(record, config.game, checks.integer("seed", seed, 0)) as recorder:

        def write(engine: Engine, policy_map: Array) -> None:
            recorder.write_games(engine, np.array(names)[policy_map].tolist())

        return play_match(config, players, names, games, seed, progress, recorder, write)


def load_players(
    agents: Sequence[Any], config: EnvConfig, kwargs: Mapping[str, Any], transfer: bool
) -> tuple[list[Policy], list[str]]:
    """The agents of a match, and their names."""
    for key in [key for key in ("reward", "mask_in", "render_mode") if key in kwargs]:
        warn(f"{key} has no effect on a match, which counts wins and scores")
    players = [resolve(agent, config.game, transfer=transfer) for agent in agents]
    return players, [name_of(agent) for agent in agents]


def config_for_agents(game: str, agents: Sequence[Any], kwargs: Mapping[str, Any]) -> EnvConfig:
    """The game with a seat for each agent."""
    find_spec(game)
    count = len(checks.items("agents, one for each seat,", agents))
    if kwargs.get("num_players", count) != count:
        raise InputError(f"num_players is {kwargs['num_players']}, but {count} agents are given")
    with located("give one agent for each seat"):
        make_game(game, num_players=count)
    return EnvConfig.from_kwargs(game, {**kwargs, "num_players": count})


def seat_assignments(episodes: int, players: int) -> Array:
    """Who sits where, shaped (episodes, rotations, seats). The seating order varies by episode."""
    orders = np.array([(0, *rest) for rest in itertools.permutations(range(1, players))])
    rotations = np.stack([np.roll(orders, shift, axis=1) for shift in range(players)], axis=1)
    policy_map: Array = rotations[np.arange(episodes) % len(orders)]
    return policy_map


def play_out(engine: Backend, dispatcher: PolicyDispatcher, env_ids: Array) -> Array:
    """Play the games in `env_ids` to their end. Returns each seat's count of illegal actions."""
    actions = np.zeros((engine.num_games, engine.num_players), np.int64)
    illegal = np.zeros_like(actions)
    dispatcher.reset_states(engine.all_env_ids)
    while len(env_ids):
        dispatcher.compute_actions(actions, env_ids)
        engine.check_legal(actions, env_ids)
        engine.step(actions, env_ids)
        if engine.out.illegal.any():
            illegal[env_ids] += engine.out.illegal[env_ids]
        env_ids = env_ids[~(engine.out.terminated[env_ids] | engine.out.truncated[env_ids])]
    return illegal


def play_match(
    config: EnvConfig,
    players: Sequence[Policy],
    names: Sequence[str],
    games: int,
    seed: int,
    progress: bool = False,
    watcher: Watcher | None = None,
    after_batch: Callable[[Any, Array], None] | None = None,
    make_env: Callable[[], Any] | None = None,
) -> MatchResult:
    """`after_batch` gets the engine and the policy map of the games that it has just ended.

    With `make_env`, the same games are played through the wrappers of the envs that it makes.
    """
    seats = len(players)
    episodes = -(-checks.integer("games", games, 1, MAX_GAMES) // seats)
    seed = checks.integer("seed", seed, 0)
    policy_map = seat_assignments(episodes, seats).reshape(-1, seats)
    size = min(episodes, (WRAPPED_BATCH if make_env else BATCH) // seats) * seats
    engine: Backend = (
        PettingZooBackend(make_env(), make_env, size)
        if make_env
        else Engine(config, size, all_features=True)
    )
    engine.watch(watcher)
    scores, illegal = np.zeros((2, *policy_map.shape), np.int64)
    shares = np.zeros(policy_map.shape)
    truncated = np.zeros(len(policy_map), bool)
    dispatcher = PolicyDispatcher(engine, players, policy_map[: engine.num_games])
    dispatcher.seed(seed)
    with progress_bar("match", len(policy_map), progress) as advance:
        for start in range(0, len(policy_map), engine.num_games):
            part = slice(start, start + engine.num_games)
            env_ids = engine.all_env_ids[: len(policy_map[part])]
            engine.reset(seed, slots=(start + engine.all_env_ids) // seats)
            dispatcher.reseat(env_ids, policy_map[part])
            illegal[part] = play_out(engine, dispatcher, env_ids)[env_ids]
            scores[part], shares[part] = engine.out.scores[env_ids], engine.out.win_shares[env_ids]
            truncated[part] = engine.out.truncated[env_ids]
            if after_batch is not None:
                after_batch(engine, policy_map[part])
            advance(part.stop)
    seat_of = np.argsort(policy_map, axis=1)
    by_agent = (np.take_along_axis(values, seat_of, 1) for values in (scores, shares, illegal))
    return summarize(config.game, names, seed, seat_of, truncated, *by_agent)


def summarize(
    game: Game,
    names: Sequence[str],
    seed: int,
    seats: Array,
    truncated: Array,
    scores: Array,
    shares: Array,
    illegal: Array,
) -> MatchResult:
    shares[truncated] = 1 / len(names)

    def by_episode(values: Array) -> Array:
        means: Array = values.reshape(-1, len(names)).mean(1)
        return means

    agents = [
        AgentResult(
            name=name,
            wins=int((share == 1).sum()),
            ties=int(((share > 0) & (share < 1)).sum()),
            losses=int((share == 0).sum()),
            win_rate=float((share == 1).mean()),
            win_rate_ci=rate_interval(by_episode(share == 1)),
            win_share=float(share.mean()),
            win_share_ci=rate_interval(by_episode(share)),
            mean_score=float(score.mean()),
            mean_score_ci=mean_interval(by_episode(score), game.score_range()),
            illegal=int(illegal_actions.sum()),
        )
        for name, share, score, illegal_actions in zip(
            names, shares.T, scores.T, illegal.T, strict=True
        )
    ]
    for agent in [agent for agent in agents if agent.illegal]:
        note(f"{agent.name or 'an agent'} chose illegal actions, which were played as the idle one")
    count = int(truncated.sum())
    return MatchResult(
        game.spec.id, game.rules, seed, len(scores), count, agents, scores, shares, seats
    )
