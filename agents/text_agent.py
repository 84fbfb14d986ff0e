"""A language model as an agent."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, Unpack

import numpy as np

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.jit import Array
from dicegym.envs.core.dispatch import Places
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.words import narrator_of
from dicegym.envs.kwargs import AnyRules
from .base import Agent, OtherRules, one_hot
from .replies import named_actions

_REQUEST = 'Choose one of the legal moves. End your reply with "Move:" and the name of that move.'
_QUOTED = 200  # The most characters of a reply that the next prompt repeats.
_TRIAL_DECISIONS = 20  # A model gets this many before its failures can stop a match.
Problem = Literal["unreadable", "illegal"]


class _MostlyFailingError(Exception):
    """Stops a batch's other games from being asked."""


class Exchange(NamedTuple):
    """One prompt and its reply."""

    prompt: str
    reply: str
    attempt: int
    """0 for the first prompt of a decision."""
    move: str | None
    """The legal move that the reply named, if any."""
    problem: Problem | None


@dataclass(frozen=True)
class ReplyCounts:
    """How often a model's replies named a legal move.

    Attributes:
        total: All replies, those to retries included.
        unreadable: Replies in which no one move was found.
        illegal: Replies that named an illegal move.
        decisions: How often the agent had to choose.
        failed: Decisions that got no legal move in any reply.
    """

    total: int
    unreadable: int
    illegal: int
    decisions: int
    failed: int

    @classmethod
    def of(cls, exchanges: Sequence[Exchange]) -> "ReplyCounts":
        problems = Counter(exchange.problem for exchange in exchanges)
        decisions = sum(exchange.attempt == 0 for exchange in exchanges)
        failed = decisions - problems[None]
        return cls(len(exchanges), problems["unreadable"], problems["illegal"], decisions, failed)

    @classmethod
    def sum(cls, counts: Iterable["ReplyCounts"]) -> "ReplyCounts":
        return cls(*map(sum, zip(*(vars(each).values() for each in counts), strict=True)))

    def __str__(self) -> str:
        return (
            f"{self.unreadable:,} of {self.total:,} replies were unreadable and {self.illegal:,} "
            f"illegal; {self.failed:,} of {self.decisions:,} decisions got no legal move"
        )


def no_score(exchanges: Sequence[Exchange]) -> InputError:
    """The error for a model whose decisions mostly fail."""
    last = next(exchange for exchange in reversed(exchanges) if exchange.problem)
    return InputError(
        f"the model gets no score, as most of its decisions failed: {ReplyCounts.of(exchanges)}. "
        f"Its last bad reply ended with {last.reply[-_QUOTED:]!r}, and `transcript` has them all"
    )


class TextAgent(Agent):
    """Plays by asking a language model, or any other function from a prompt to a reply.

    Each prompt stands alone. It has the rules of the game that is being played, the position and
    the legal moves. `transcript` lists every prompt with its reply.

    Args:
        model: A function from a prompt to a reply, both `str`.
        game: `"qwixx"` or `"snowman"`.
        retries: How often to ask again after an unreadable or illegal reply. After that the agent
            plays an illegal action, which counts as passing or waiting.
        max_workers: How many games of a batch to ask about at once, each on a thread.
        **rules: `num_players` and the game's rules.

    Raises:
        InputError: An argument is wrong or, in play, `model` returns something other than text,
            or most decisions get no legal move.
    """

    other_rules: OtherRules = "plays"
    verb = "made"
    greedy_choices = ()
    masked = False  # A decision that fails is played as an illegal action.
    probabilities = None  # type: ignore[assignment] # A model's replies can only be sampled.

    def __init__(
        self,
        model: Callable[[str], str],
        game: str,
        *,
        retries: int = 2,
        max_workers: int = 1,
        **rules: Unpack[AnyRules],
    ) -> None:
        if not callable(model):
            raise invalid_value("model", model, "a function from a prompt to a reply")
        self._model = model
        self._retries = checks.integer("retries", retries, 0)
        self._max_workers = checks.integer("max_workers", max_workers, 1)
        self._fit(make_game(game, **rules))
        self.loaded_for = self._game
        self.transcript: list[Exchange] = []
        self._in_match: list[Exchange] | None = None
        self._decisions = Counter[str]()

    def for_a_match(self) -> tuple["TextAgent", list[Exchange]]:
        """A copy for one seat of one match, and the list that gets its exchanges there."""
        seated = copy.copy(self)
        seated._in_match, seated._decisions = [], Counter()
        return seated, seated._in_match

    def fitted_to(self, game: Game) -> "TextAgent":
        """Itself, or a copy with the same transcript for other rules of its game."""
        own = self._game
        if (own.spec, own.num_players) != (game.spec, game.num_players) or own.rules == game.rules:
            return self
        fitted = copy.copy(self)
        fitted._fit(game)
        return fitted

    def act_in_games(self, observations: Array, masks: Array, places: Places) -> Array:
        return self._ask_the_model(observations, masks, places.games())

    def _ask_the_model(self, observations: Array, masks: Array, games: Sequence[Game]) -> Array:
        self._check_sizes(observations, masks)
        logs: list[list[Exchange]] = [[] for _ in masks]
        rows = games, observations, masks, logs
        try:
            if self._max_workers == 1:
                return np.array([*map(self._decide, *rows)], np.int64)
            with ThreadPoolExecutor(self._max_workers) as pool:
                return np.array([*pool.map(self._decide, *rows)], np.int64)
        except _MostlyFailingError:
            so_far = self.transcript if self._in_match is None else self._in_match
            raise no_score([*so_far, *(exchange for log in logs for exchange in log)]) from None
        finally:  # Replies cost time and money, so an error in one game loses none of the others.
            exchanges = [exchange for log in logs for exchange in log]
            self.transcript += exchanges
            if self._in_match is not None:
                self._in_match += exchanges

    def _weights(self, observations: Array, masks: Array) -> Array:
        games = [self._game] * len(masks)
        return one_hot(self._ask_the_model(observations, masks, games), masks)

    def _decide(self, game: Game, observation: Array, mask: Array, log: list[Exchange]) -> int:
        legal: list[int] = np.flatnonzero(mask).tolist()
        if len(legal) == 1:
            return legal[0]
        narrator = narrator_of(game)
        state = narrator.decode(observation)[0]
        listed = {game.describe_action(state, 0, action): action for action in legal}
        moves = "\n".join(f"- {line}" for line in listed)
        situation = f"{narrator.rules()}\n\n{narrator.position(state)}\n\nLegal moves:\n{moves}"
        prompt = f"{situation}\n\n{_REQUEST}"
        for attempt in range(1 + self._retries):
            reply = self._model(prompt)
            if not isinstance(reply, str):
                raise invalid_value("what the model returns", reply, "a str")
            answer = reply.removeprefix(prompt)  # Text generation may give back its input too.
            named = named_actions(answer, listed, partial(narrator.mentions, state))
            if len(fitting := named.intersection(legal)) == 1:
                (action,) = fitting
                move = game.action_names_in(state)[action]
                log.append(Exchange(prompt, reply, attempt, move, None))
                self._decisions["played"] += 1
                return action
            is_illegal = named and not fitting
            problem: Problem = "illegal" if is_illegal else "unreadable"
            log.append(Exchange(prompt, reply, attempt, None, problem))
            fault = "That move is not legal." if is_illegal else "It names no single move."
            quote = " ".join(answer.split())[-_QUOTED:]
            prompt = f'{situation}\n\nYour last reply ended with "{quote}". {fault}\n{_REQUEST}'
        self._decisions["failed"] += 1
        counts = self._decisions
        if counts.total() >= _TRIAL_DECISIONS and counts["failed"] > counts["played"]:
            raise _MostlyFailingError
        return int(mask.argmin())  # An illegal action, so that envs and results count it as one.
