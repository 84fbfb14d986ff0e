"""A language model as an agent."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self, Unpack

import numpy as np

from dicegym.agents.base import Agent, BoundOwnAgent, one_hot
from dicegym.agents.fit import OtherRules
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import invalid_value
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.words import narrator_of
from dicegym.envs.kwargs import AnyRules
from dicegym.envs.seating.bound_agent import BoundAgent, ExactPolicy
from dicegym.envs.stepping.backend import Places
from .counts import QUOTED, Exchange, Problem, ReplyCounts, no_score
from .replies import named_actions

_REQUEST = 'Choose one of the legal moves. End your reply with "Move:" and the name of that move.'
_TRIAL_DECISIONS = 20
"""A model makes at least this many decisions before its failures can stop a match."""


class _MostlyFailingError(Exception):
    """Raised in one game of a batch, so that the model is not asked about the other games."""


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

    other_rules: ClassVar[OtherRules] = "plays"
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
        self.transcript: list[Exchange] = []
        self._in_match: list[Exchange] | None = None
        """A match copies the agent for each seat. In such a copy, this lists its exchanges."""
        self._decisions = Counter[str]()

    def _fit(self, game: Game) -> None:
        super()._fit(game)
        self.needs = replace(self.needs, verb="made", observed_game=self._game)

    def _adapted_to(self, game: Game | None) -> Self:
        """Return the agent, or a copy with the same transcript if `game` has other rules."""
        if not (game and self._should_adapt_to(game)):
            return self
        adapted = copy.copy(self)
        adapted._fit(game)
        return adapted

    def _bind(self, name: str, env: EnvDescription, transfer: bool) -> BoundAgent:
        return _BoundTextAgent(name, self._adapted_to(env.game), env, transfer)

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
        finally:  # Replies cost time and money, so keep them all even if one game raises.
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
            answer = reply.removeprefix(prompt)  # Some generators repeat the prompt.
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
            quote = " ".join(answer.split())[-QUOTED:]
            prompt = f'{situation}\n\nYour last reply ended with "{quote}". {fault}\n{_REQUEST}'
        self._decisions["failed"] += 1
        counts = self._decisions
        if counts.total() >= _TRIAL_DECISIONS and counts["failed"] > counts["played"]:
            raise _MostlyFailingError
        return int(mask.argmin())  # An illegal action, so that envs and results count it as one.


class _BoundTextAgent(BoundOwnAgent):
    """Counts the replies of each seat in each match."""

    _agent: TextAgent
    expense = "calls a language model for every decision"

    def exact_policy(self) -> ExactPolicy:
        return BoundAgent.exact_policy(self)

    def for_one_match(self) -> BoundAgent:
        """Return a copy with a log of its own. It still adds to the original's transcript."""
        seated, agent = copy.copy(self), copy.copy(self._agent)
        agent._in_match, agent._decisions = [], Counter()
        seated.source = seated._agent = agent
        return seated

    def tally(self, rivals: Sequence[str]) -> ReplyCounts:
        """Count the replies. Warn of any bad one, and refuse a model that mostly failed."""
        log = self._agent._in_match or []
        counts = ReplyCounts.of(log)
        if 2 * counts.failed > counts.decisions:
            raise no_score(log)
        if counts.unreadable or counts.illegal:
            against = f" against {', '.join(rivals)}" if rivals else ""
            warn(f"{self.name}{against}: {counts}")
        return counts
