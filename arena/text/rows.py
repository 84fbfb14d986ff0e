"""A dataset of single decisions: collecting its rows from games, and scoring replies to them.

A row holds its own rules and rewards. So scoring needs no solver, and a reply is always scored
under the rules that its prompt states, even if rows of several variants are mixed.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypedDict

import numpy as np

from dicegym.agents.text.decision import Decision, Prompter
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.envs.seating.dispatch import PolicyDispatcher
from dicegym.envs.stepping.engine import Engine
from .inputs import checked_decisions, text_of
from .rewards import MoveRewards, no_move_cost

FORMAT = 1
_SCORED_COLUMNS = ("format", "game", "rules", "observation", "mask", "rewards")
_MOST_GAMES_AT_ONCE = 1024
_MANY_DECISIONS = 50
"""A high guess of a player's decisions in a game, so that few games are played in vain."""


class Row(TypedDict):
    """One decision of a text dataset, as plain data.

    Attributes:
        prompt: The rules, the position and the legal moves, as `TextAgent` sends them.
        moves: The legal moves as the prompt lists them, in the order of their actions.
        rewards: The reward of each of `moves`.
        observation: The position as numbers, with full features.
        mask: 1 for each legal action, and otherwise 0.
        episode: The number of the game that the row is from, counted from 0 within its seed.
        game: The game's name.
        rules: `num_players` and the rules that differ from the defaults, as a JSON string.
        format: The version of this layout.
    """

    prompt: str
    moves: list[str]
    rewards: list[float]
    observation: list[float]
    mask: list[int]
    episode: int
    game: str
    rules: str
    format: int


def make_rows(
    prompter: Prompter, reward_moves: MoveRewards, agent: BoundAgent, size: int, seed: int
) -> list[Row]:
    """Return the first `size` decisions of the seed's games, with `agent` in every seat."""
    game, rows = prompter.game, list[Row]()
    # A string has the same type under all rules, so Arrow can hold rows of different variants.
    rules = json.dumps({"num_players": game.num_players, **game.changed_rules()})
    for episodes, observations, masks in _play(game, agent, size, seed):
        rewards, flags = reward_moves(observations, masks), masks.astype(np.int8)
        for i, observation in enumerate(observations):
            state, legal = prompter.narrator.decode(observation)[0], masks[i].nonzero()[0]
            decision = Decision(prompter, state, legal.tolist())
            row = Row(
                prompt=decision.prompt(),
                moves=list(decision.moves),
                rewards=rewards[i, legal].tolist(),
                observation=observation.tolist(),
                mask=flags[i].tolist(),
                episode=episodes.item(i),
                game=game.spec.id,
                rules=rules,
                format=FORMAT,
            )
            rows.append(row)
    return rows


def _play(game: Game, agent: BoundAgent, size: int, seed: int) -> Iterator[list[Array]]:
    """Play batches of games, and yield their decisions until there are `size` of them."""
    agent, guess = agent.for_one_match(), _MANY_DECISIONS * game.num_players
    batch_size = min(math.ceil(size / guess), agent.most_games_at_once, _MOST_GAMES_AT_ONCE)
    engine = Engine(EnvConfig.of(game), batch_size)
    dispatcher = PolicyDispatcher(engine, [agent], np.zeros((batch_size, game.num_players), int))
    dispatcher.seed(seed)
    played = found = 0
    while found < size:
        needed = math.ceil((size - found) / (found / played if found else guess))
        env_ids = engine.all_env_ids[:needed]
        engine.reset(seed, slots=played + engine.all_env_ids)
        games, *seen = (part[: size - found] for part in _decisions(engine, dispatcher, env_ids))
        if len(games):
            yield [played + games, *seen]
        played, found = played + len(env_ids), found + len(games)


def _decisions(engine: Engine, dispatcher: PolicyDispatcher, live: Array) -> list[Array]:
    """Play new games to their end. Return each choice's env id, observation and mask, by game."""
    out, steps = engine.out, []
    actions = np.zeros((engine.num_games, engine.num_players), np.int64)
    dispatcher.reseat(live, np.zeros_like(actions[live]))  # A mixture draws its members anew.
    dispatcher.restart(engine.all_env_ids)
    while len(live):
        games, seats = np.nonzero(out.masks[live].sum(2) > 1)
        env_ids = live[games]
        steps.append((env_ids, out.observations[env_ids, seats], out.masks[env_ids, seats]))
        dispatcher.compute_actions(actions, live)
        engine.step(actions, live)
        live = live[~(out.terminated[live] | out.truncated[live])]
    columns = [np.concatenate(column) for column in zip(*steps, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return [column[order] for column in columns]


def score_replies(replies: object, columns: Mapping[str, object]) -> list[float]:
    """Return the reward of each reply, given the columns of the rows that they answer."""
    texts = [text_of(reply) for reply in _column("completions", replies)]
    if missing := [name for name in _SCORED_COLUMNS if name not in columns]:
        raise InputError(
            f"reward needs the columns of the dataset's rows as keywords, and {missing[0]!r} is "
            "missing. With TRL, keep all columns, and leave remove_unused_columns off"
        )
    formats, games, rules, observations, masks, rewards = (
        _column(f"the column {name!r}", columns[name], len(texts)) for name in _SCORED_COLUMNS
    )
    rows_of: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for i, version in enumerate(formats):
        if checks.integer("a row's format", version, 1) > FORMAT:
            raise InputError(f"these rows have format {version}, which needs a newer dicegym")
        rows_of[str(games[i]), str(rules[i])].append(i)
    scores = [0.0] * len(texts)
    for key, rows in rows_of.items():
        prompter = _prompter_of(*key)
        seen = [observations[i] for i in rows], [masks[i] for i in rows]
        for i, decision in zip(rows, checked_decisions(prompter, *seen), strict=True):
            listed, action = _checked_rewards(rewards[i], decision), decision.read(texts[i])
            if isinstance(action, int):
                scores[i] = listed[decision.legal.index(action)]
            else:
                scores[i] = min(listed) - no_move_cost(prompter.game)
    return scores


def _column(name: str, values: object, length: int | None = None) -> Sequence[object]:
    """Accept a list, or any other sequence such as an array or a column of `datasets`."""
    if isinstance(values, str | Mapping) or not hasattr(values, "__iter__"):
        raise invalid_value(name, values, "a list with an entry for each row")
    listed = list(values)
    if length not in (None, len(listed)):
        raise InputError(f"{name} has {len(listed)} entries, but there are {length} completions")
    return listed


@lru_cache(maxsize=1024)
def _prompter_of(game: str, rules: str) -> Prompter:
    try:
        keywords = json.loads(rules)
    except (ValueError, RecursionError):
        raise invalid_value("a row's rules", rules, "a JSON object in a string") from None
    with located("a row's game and rules"):
        return Prompter(make_game(game, **checks.mapping("the rules", keywords)))


def _checked_rewards(rewards: object, decision: Decision) -> list[float]:
    array = checks.numbers("a row's rewards", rewards)
    listed: list[float] = array.astype(float).tolist()
    if array.shape != (len(decision.legal),) or not math.isfinite(sum(listed)):
        raise invalid_value("a row's rewards", rewards, "a finite number for each legal move")
    return listed
