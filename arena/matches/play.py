"""Playing a match: a fixed list of episode seeds, each in every rotation of the seats."""

import contextlib
import itertools
from collections.abc import Sequence

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.progress import progress_bar
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.backends.match_games import MatchGames
from dicegym.envs.backends.open_envs import Follows, match_games, open_envs
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.envs.seating.dispatch import PolicyDispatcher
from dicegym.envs.stepping.engine import Engine
from .observers import MatchBatch, Observer
from .plan import MatchPlan
from .results import MatchResult, Outcomes, summarize

_MOST_ENVS = 256
"""The most envs that a match asks a user's env function for."""


def play_match(
    env: EnvDescription,
    agents: Sequence[BoundAgent],
    plan: MatchPlan,
    observers: Sequence[Observer] = (),
) -> MatchResult:
    """Play the plan's games, a batch at a time, with one agent for each seat."""
    agents = [agent.for_one_match() for agent in agents]
    if plan.allows_illegal:
        agents = [agent.ignoring_masks() for agent in agents]
    seats, episodes = len(agents), plan.episodes(len(agents))
    seating = seat_assignments(episodes, seats).reshape(-1, seats)
    slots = np.arange(episodes) if plan.slots is None else plan.slots
    names, outcomes = [agent.name for agent in agents], []
    with (
        contextlib.closing(_open_games(env, agents, episodes)) as games,
        progress_bar("match", len(seating), plan.progress) as advance,
    ):
        _let_observers_watch(games, observers)
        size = games.backend.num_games
        dispatcher = PolicyDispatcher(games.backend, agents, seating[:size])
        dispatcher.seed(plan.seed)
        for start in range(0, len(seating), size):
            # The last batch may have more envs than games. The spare envs start, but never step.
            in_play = slots.take((start + np.arange(size)) // seats, mode="clip")
            part = seating[start : start + size]
            batch = MatchBatch(games.engines, in_play[: len(part)], part, names)
            games.start(plan.seed, in_play, _episode_numbers(plan, part, size))
            outcomes.append(_play_batch(games, dispatcher, batch, observers))
            advance(start + len(part))
    return summarize(env, games, agents, plan.seed, seating, Outcomes.joined(outcomes))


def seat_assignments(episodes: int, players: int) -> Array:
    """Return the agent in each seat, shaped (episodes, rotations, seats).

    With three or more players, the agents' seating order changes from episode to episode.
    """
    orders = np.array([(0, *rest) for rest in itertools.permutations(range(1, players))])
    rotations = np.stack([np.roll(orders, shift, axis=1) for shift in range(players)], axis=1)
    seating: Array = rotations[np.arange(episodes) % len(orders)]
    return seating


def _open_games(env: EnvDescription, agents: Sequence[BoundAgent], episodes: int) -> MatchGames:
    """Make a batch of games whose size is a multiple of the number of seat rotations."""
    seats, most = len(agents), min(agent.most_games_at_once for agent in agents)

    def size_within(limit: int) -> int:
        return min(episodes, max(limit // seats, 1)) * seats

    if not env.make_env:
        return match_games(Engine(env.own_config, size_within(most), all_features=True))
    follows: Follows = "turns" if any(a.depends_on_call_order for a in agents) else "choices"
    backend = open_envs(env.make_env, size_within(min(most, _MOST_ENVS)), follows).backend
    if isinstance(backend, Engine) and follows == "choices":  # No agent can tell the batch's size.
        backend = Engine(backend.config, size_within(most), all_features=True)
    games = match_games(backend)
    if games.game:  # These envs may have other rules than the one that the agents were bound to.
        for agent in agents:
            agent.check_rules(games.game)
    return games


def _let_observers_watch(games: MatchGames, observers: Sequence[Observer]) -> None:
    def before_step(engine: Engine, env_ids: Array, actions: Array) -> None:
        for observer in observers:
            observer.before_step(engine, env_ids, actions)

    for engine in games.engines:
        engine.watch(before_step if observers else None)


def _episode_numbers(plan: MatchPlan, seating: Array, size: int) -> Array | None:
    """Count for each game how many earlier rotations of its slot seat the same agents."""
    if plan.identities is None:
        return None
    seats = seating.shape[1]
    seated = np.array(plan.identities)[seating].reshape(-1, seats, seats)
    counts = [(seated[:, :r] == seated[:, r, None]).all(2).sum(1) for r in range(seats)]
    return np.resize(np.stack(counts, axis=1).ravel(), size)


def _play_batch(
    games: MatchGames,
    dispatcher: PolicyDispatcher,
    batch: MatchBatch,
    observers: Sequence[Observer],
) -> Outcomes:
    """Play games that have just been started to their end."""
    backend, out = games.backend, games.backend.out
    env_ids = live = backend.all_env_ids[: len(batch.seating)]
    actions = np.zeros((backend.num_games, backend.num_players), np.int64)
    illegal = np.zeros_like(actions)
    for observer in observers:
        observer.after_start(batch)
    dispatcher.reseat(env_ids, batch.seating)
    try:
        dispatcher.restart(backend.all_env_ids)
        while len(live):
            dispatcher.compute_actions(actions, live)
            for observer in observers:
                observer.after_choices(backend, live, actions)
            games.step(actions, live)
            if out.illegal.any():
                illegal[live] += out.illegal[live]
            live = live[~(out.terminated[live] | out.truncated[live])]
    except BaseException:
        for observer in observers:
            observer.after_error(batch)
        raise
    for observer in observers:
        observer.after_batch(batch)
    scores, shares = games.finish(env_ids, batch.seating)
    return Outcomes(scores, shares, illegal[env_ids], out.truncated[env_ids])
