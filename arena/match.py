"""Matches: a fixed list of episode seeds, each played in every rotation of the seats."""

import contextlib
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Unpack

import numpy as np

from dicegym.agents.loading import bind, with_own_log
from dicegym.agents.text_agent import ReplyCounts
from dicegym.common import checks
from dicegym.common.errors import InputError, located
from dicegym.common.jit import Array
from dicegym.common.notices import keeps_warnings, note, warn
from dicegym.common.progress import progress_bar
from dicegym.envs.adapters.description import EnvDescription, GameSource, is_a_function
from dicegym.envs.adapters.pettingzoo_backend import PettingZooBackend
from dicegym.envs.core.config import EnvConfig, Watcher
from dicegym.envs.core.dispatch import Policy, PolicyDispatcher
from dicegym.envs.core.engine import Engine
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import find_spec
from dicegym.envs.kwargs import AnyKwargs
from .entrants import Agents, Wrappers, first_of_its_kind, games_or_default, load_players, named
from .intervals import Interval, mean_interval, rate_interval
from .other_games import Referee, score_interval, warn_of_weak_intervals
from .records import Recorder
from .reply_counts import count_replies

MAX_GAMES = 20_000_000
BATCH, WRAPPED_BATCH = 4096, 256
Backend = Engine | PettingZooBackend


@dataclass(frozen=True)
class AgentResult:
    """One agent's part of a match. Intervals are at 95%, over the episode seeds.

    Attributes:
        name: The agent's name.
        wins: Games that it won alone.
        ties: Games whose win it shared.
        losses: The other games.
        win_rate: `wins` as a share of the games.
        win_rate_ci: Its interval.
        win_share: `win_rate`, with a k-th of each win that k agents share.
        win_share_ci: Its interval.
        mean_score: The mean of its final scores.
        mean_score_ci: Its interval.
        illegal: How many of its actions the mask forbade.
        replies: A `TextAgent`'s counts.
    """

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
    replies: ReplyCounts | None = None


@dataclass(frozen=True)
class MatchResult:
    """A match. Arrays are shaped (games, agents): with n agents, row i has episode seed i // n.

    Attributes:
        game: The game's name.
        rules: The rules that it was played by.
        seed: The seed of the dice.
        games: How many were played.
        truncated: How many were cut off, each a tie for all.
        agents: Each one's figures, in the order given.
        scores: The final scores. NaN where an agent took no part in a game that is not ours.
        win_shares: 1 for a sole win, and 1/k for each of k joint winners. NaN likewise.
        seats: Where each agent sat.
        warnings: Those of this match.
        distinct_seeds: In a game that is not ours, how many episode seeds led to other games than
            the rest.
    """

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
    distinct_seeds: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Everything but the arrays, as plain JSON data."""
        summary = {k: v for k, v in vars(self).items() if not isinstance(v, np.ndarray)}
        return {**summary, "agents": [asdict(agent) for agent in self.agents]}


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
    **kwargs: Unpack[AnyKwargs],
) -> MatchResult:
    """Play agents against each other, on the same dice in every rotation of the seats.

    With n agents, game `i` is episode 0 of slot `i // n` of the seed. A record holds no game
    twice: there, a rotation that seats the same agents as an earlier one plays the next episode.

    Args:
        game: `"qwixx"` or `"snowman"`; or a function that makes a PettingZoo env, or its
            import path.
        agents: One for each seat, in any form that `load_agent` takes: a list, or a mapping
            from names.
        games: Rounded up to a multiple of the number of agents. The default is 10,000, but with a
            `TextAgent` it must be given.
        seed: Decides the dice, and the choices of built-in agents.
        transfer: Accept agents that were trained with other rules.
        record: A new file to write every game to, for `read_record` and `dicegym replay`.
        progress: Show a progress bar on stderr.
        wrappers: By an agent's name, those that it plays behind, as for `load_agent`.
        **kwargs: The game's rules; `features`, for your own agents; `illegal="warn"`, to play an
            illegal action as a pass. If `game` is a function, its keywords.

    Returns:
        Each agent's wins and scores with 95% intervals, and arrays with a row for each game.

    Raises:
        InputError: An agent does not fit the game or chooses an illegal action, or `record`
            exists already.
    """
    entrants = named(agents, wrappers)
    if not is_a_function(game):
        env = EnvDescription.of_config(config_for_agents(game, entrants, kwargs))
    elif record is not None:
        raise InputError("record needs one of dicegym's games by name, not a function's env")
    elif (env := EnvDescription.of_function(game, kwargs)).num_players != len(entrants):
        seats = f"{env.name} has {env.num_players} seats"
        raise InputError(f"give one agent for each seat: {seats}, and {len(entrants)} are given")
    players, names = load_players(entrants, env, kwargs, transfer)
    games = checks.integer("games", games_or_default(games, players), 1, MAX_GAMES)
    with contextlib.ExitStack() as stack:
        recorder = None
        if record is not None and env.game:
            seed = checks.integer("seed", seed, 0)
            recorder = stack.enter_context(Recorder(record, env.game, seed))
        result = play_match(
            *(env.config, players, names, games, seed, progress),
            make_env=env.make_env,
            recorder=recorder,
            kinds=first_of_its_kind(entrants),
            allow_illegal=allows_illegal(kwargs),
        )
    if result.distinct_seeds:
        warn_of_weak_intervals(result.scores, result.distinct_seeds)
    return replace(result, game=env.name, rules=result.rules or env.rules or {})


def allows_illegal(keywords: Mapping[str, Any]) -> bool:
    """The envs' default is `"warn"` too, but only for the sake of the libraries' checkers."""
    return str(keywords.get("illegal")).lower() == "warn"


def config_for_agents(game: Any, agents: Sequence[Any], kwargs: Mapping[str, Any]) -> EnvConfig:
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


def _earlier_repeats(kinds: Array) -> Array:
    """How many of its slot's earlier rotations seat the same agents as each game.

    `kinds` tells the agents apart, and is shaped like `seat_assignments`.
    """
    rotations = range(kinds.shape[1])
    counts = [(kinds[:, :r] == kinds[:, r, None]).all(2).sum(1) for r in rotations]
    return np.stack(counts, axis=1).ravel()


def play_out(
    engine: Backend, dispatcher: PolicyDispatcher, env_ids: Array, referee: Referee | None = None
) -> Array:
    """Play the games in `env_ids` to their end. Returns each seat's count of illegal actions."""
    actions = np.zeros((engine.num_games, engine.num_players), np.int64)
    illegal = np.zeros_like(actions)
    dispatcher.reset_states(engine.all_env_ids)
    while len(env_ids):
        dispatcher.compute_actions(actions, env_ids)
        engine.check_legal(actions, env_ids)
        (referee or engine).step(actions, env_ids)
        if engine.out.illegal.any():
            illegal[env_ids] += engine.out.illegal[env_ids]
        env_ids = env_ids[~(engine.out.terminated[env_ids] | engine.out.truncated[env_ids])]
    return illegal


def play_match(
    config: EnvConfig | None,
    players: Sequence[Policy],
    names: Sequence[str],
    games: int,
    seed: int,
    progress: bool = False,
    watcher: Watcher | None = None,
    after_batch: Callable[[Any, Array], None] | None = None,
    make_env: Callable[[], Any] | None = None,
    slots: Array | None = None,
    *,
    recorder: Recorder | None = None,
    kinds: Sequence[int] | None = None,
    allow_illegal: bool = False,
) -> MatchResult:
    """`after_batch` gets the engine and the policy map of the games that it has just ended.

    With `make_env`, the same games are played through the wrappers of the envs that it makes.
    `config` is `None` if their game is not ours. `slots` has each episode seed's slot, by default
    0, 1, 2... If the rules vary, slot `i` has variation `i` in all rotations of the seats. For the
    `recorder`, players with the same number in `kinds` are the same agent.
    """
    seats = len(players)
    players, logs = zip(*map(with_own_log, players), strict=True)
    episodes = -(-checks.integer("games", games, 1, MAX_GAMES) // seats)
    seed = checks.integer("seed", seed, 0)
    policy_map = seat_assignments(episodes, seats).reshape(-1, seats)
    slots = np.arange(episodes) if slots is None else slots
    one_by_one = make_env or any(hasattr(player, "own_view") for player in players)
    size = min(episodes, max((WRAPPED_BATCH if one_by_one else BATCH) // seats, 1)) * seats
    engine: Backend
    referee = None
    if make_env:
        engine = PettingZooBackend(make_env(), make_env, size)
        referee = None if config else Referee(engine)
        first = config.game.rules_key if config else None
        for each in {
            e.game.rules_key: e for e in engine.engines if e.game.rules_key != first
        }.values():
            with located("the function gives several sets of rules"):
                for player in players:
                    bind(player, EnvDescription.of_env(engine.envs[engine.engines.index(each)], ""))
    else:
        assert config is not None
        engine = Engine(config, size, all_features=True)
    engine.watch(watcher or recorder)
    scores = np.zeros(policy_map.shape, engine.out.scores.dtype)
    illegal = np.zeros(policy_map.shape, np.int64)
    shares = np.zeros(policy_map.shape)
    truncated = np.zeros(len(policy_map), bool)
    dispatcher = PolicyDispatcher(
        engine, players, policy_map[: engine.num_games], allow_illegal=allow_illegal
    )
    kind_of = np.arange(seats) if kinds is None else np.array(kinds)
    dispatcher.seed(seed)
    with progress_bar("match", len(policy_map), progress) as advance:
        for start in range(0, len(policy_map), engine.num_games):
            part = slice(start, start + engine.num_games)
            env_ids = engine.all_env_ids[: len(policy_map[part])]
            in_play = slots.take((start + engine.all_env_ids) // seats, mode="clip")
            if config and config.game.variations:
                assert isinstance(engine, Engine)
                variations = [config.game.variation(slot) for slot in in_play.tolist()]
                engine.configure(replace(config, game=Game.in_turn(variations)))
            if recorder and isinstance(engine, Engine):
                repeats = _earlier_repeats(kind_of[policy_map[part]].reshape(-1, seats, seats))
                engine.reset(seed, slots=in_play, episodes=np.resize(repeats, engine.num_games))
            else:
                engine.reset(seed, slots=in_play)
            dispatcher.reseat(env_ids, policy_map[part])
            try:
                illegal[part] = play_out(engine, dispatcher, env_ids, referee)[env_ids]
            finally:  # Games that are broken off are recorded as far as they came.
                if recorder and isinstance(engine, Engine):
                    recorder.write_games(engine, np.array(names)[policy_map[part]].tolist())
            scores[part], shares[part] = engine.out.scores[env_ids], engine.out.win_shares[env_ids]
            truncated[part] = engine.out.truncated[env_ids]
            if referee:
                absent = referee.end_batch(env_ids, policy_map[part])
                scores[part][absent] = shares[part][absent] = np.nan
            if after_batch is not None:
                after_batch(engine, policy_map[part])
            advance(part.stop)
    for env in engine.envs if isinstance(engine, PettingZooBackend) else ():
        env.close()
    seat_of = np.argsort(policy_map, axis=1)
    by_agent = (np.take_along_axis(values, seat_of, 1) for values in (scores, shares, illegal))
    game, distinct = config.game if config else None, referee.distinct() if referee else None
    if game and isinstance(engine, PettingZooBackend):
        game = Game.in_turn([each.game for each in engine.engines])
    result = summarize(game, distinct, names, seed, seat_of, truncated, *by_agent)
    counted = zip(result.agents, count_replies(logs, names), strict=True)
    return replace(result, agents=[replace(agent, replies=counts) for agent, counts in counted])


def summarize(
    game: Game | None,
    distinct: int | None,
    names: Sequence[str],
    seed: int,
    seats: Array,
    truncated: Array,
    scores: Array,
    shares: Array,
    illegal: Array,
) -> MatchResult:
    if game:  # Other games are scored as they stand.
        shares[truncated] = 1 / len(names)
    agents = [
        _agent_result(name, game, distinct, scores, shares[:, i], i, int(illegal[:, i].sum()))
        for i, name in enumerate(names)
    ]
    for agent in [agent for agent in agents if agent.illegal]:
        fate = "played as the idle one" if game else "left to the env"
        (note if game else warn)(
            f"{agent.name or 'an agent'} chose illegal actions, which were {fate}"
        )
    title, rules = (game.spec.id, game.shared_rules()) if game else ("", {})
    cut = truncated.sum()
    return MatchResult(
        title, rules, seed, len(scores), int(cut), agents, scores, shares, seats, [], distinct
    )


def warn_of_cut_off_games(result: MatchResult) -> None:
    """Warn for a caller whose own result has no place for `truncated`."""
    if result.truncated:
        names = " v ".join(agent.name for agent in result.agents)
        share = result.truncated / result.games
        warn(f"games that were cut off count as ties: {share:.1%} of {names}")


def score_range(game: Game) -> tuple[int, int]:
    """The lowest and the highest score under any of the game's variations."""
    lows, highs = zip(*(each.score_range() for each in game.rule_sets), strict=True)
    return min(lows), max(highs)


def _agent_result(
    name: str,
    game: Game | None,
    distinct: int | None,
    scores: Array,
    share: Array,
    column: int,
    illegal: int,
) -> AgentResult:
    played = ~np.isnan(share).reshape(-1, scores.shape[1])
    if not played.any():
        raise InputError(f"{name or 'an agent'} took part in no game")

    def by_episode(values: Array) -> Array:
        totals = np.where(played, values.reshape(played.shape), 0).sum(1)
        means: Array = totals[played.any(1)] / played.sum(1)[played.any(1)]
        return means

    def mean(values: Array) -> float:
        return float((values if played.all() else by_episode(values)).mean())

    score = scores[:, column]
    return AgentResult(
        name=name,
        wins=int((share == 1).sum()),
        ties=int(((share > 0) & (share < 1)).sum()),
        losses=int((share == 0).sum()),
        win_rate=mean(share == 1),
        win_rate_ci=rate_interval(by_episode(share == 1), distinct),
        win_share=mean(share),
        win_share_ci=rate_interval(by_episode(share), distinct),
        mean_score=mean(score),
        mean_score_ci=mean_interval(by_episode(score), score_range(game))
        if game
        else score_interval(by_episode(score), scores, distinct),
        illegal=illegal,
    )
