"""A language model as an agent."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self, Unpack

import numpy as np

from dicegym.agents.base import Agent, BoundOwnAgent, one_hot
from dicegym.agents.fit import OtherRules
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import invalid_value
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.kwargs import AnyRules
from dicegym.envs.seating.bound_agent import BoundAgent, ExactPolicy
from dicegym.envs.stepping.backend import Places
from .counts import Exchange, ReplyCounts, no_score
from .decision import Decision, Prompter

_TRIAL_DECISIONS = 20
"""A model makes at least this many decisions before its failures can stop a match."""


class _MostlyFailingError(Exception):
    """Raised in one game of a batch, so that the model is not asked about the other games."""


class _Origin(NamedTuple):
    """The game that an observation is from."""

    game: Game
    number: int | None = None
    seat: int | None = None


class _Dialogue:
    """The exchanges about one decision, and the next prompt."""

    def __init__(self, observation: Array, mask: Array, origin: _Origin) -> None:
        prompter = Prompter(origin.game)
        state = prompter.narrator.decode(observation)[0]
        self._decision = Decision(prompter, state, np.flatnonzero(mask).tolist())
        self._observation, self._mask, self._origin = observation, mask, origin
        self.prompt, self.exchanges = self._decision.prompt(), list[Exchange]()
        self.action = int(mask.argmin())
        """Until a reply names a legal move, this is illegal, so that results count the failure."""

    def add(self, reply: str) -> None:
        answer = reply.removeprefix(self.prompt)  # Some generators repeat the prompt.
        found, attempt = self._decision.read(answer), len(self.exchanges)
        if isinstance(found, int):
            exchange = Exchange(self.prompt, reply, attempt, self._decision.name_of(found), None)
            self.action = found
        else:
            exchange = Exchange(self.prompt, reply, attempt, None, found)
            self.prompt = self._decision.retry_prompt(answer, found)
        exchange.observation = self._observation.tolist()
        exchange.mask = self._mask.astype(int).tolist()
        _, exchange.game, exchange.seat = self._origin
        self.exchanges.append(exchange)


class TextAgent(Agent):
    """Plays by asking a language model, or any other function from a prompt to a reply.

    Each prompt stands alone. It has the rules of the game that is being played, the position and
    the legal moves. `transcript` lists every prompt with its reply, as an `Exchange`.

    Args:
        model: A function from a prompt to a reply, both `str`. With `batch_size`, a function from a
            list of prompts to a list of replies.
        game: `"qwixx"` or `"snowman"`.
        retries: How often to ask again after an unreadable or illegal reply. After that the agent
            plays an illegal action, which counts as passing or waiting.
        max_workers: How many calls of `model` may run at once, each on a thread.
        batch_size: The most prompts in one call of `model`. They come from different games or
            seats, so a call may get fewer.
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
        model: Callable[[str], str] | Callable[[list[str]], Sequence[str]],
        game: str,
        *,
        retries: int = 2,
        max_workers: int = 1,
        batch_size: int | None = None,
        **rules: Unpack[AnyRules],
    ) -> None:
        if not callable(model):
            raise invalid_value("model", model, "a function from a prompt to a reply")
        self._model: Callable[..., object] = model
        self._retries = checks.integer("retries", retries, 0)
        self._max_workers = checks.integer("max_workers", max_workers, 1)
        self._batch_size = (
            None if batch_size is None else checks.integer("batch_size", batch_size, 1)
        )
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
        backend, env_ids, seats = places
        if self._in_match is None:
            numbers = backend.episodes[env_ids] * backend.num_games + env_ids
        else:  # A match plays each slot once in every rotation of the seats.
            numbers = backend.slots[env_ids] * backend.num_players + env_ids % backend.num_players
        origins = [*map(_Origin, places.games(), numbers.tolist(), seats.tolist())]
        return self._ask_the_model(observations, masks, origins)

    def _weights(self, observations: Array, masks: Array) -> Array:
        origins = [_Origin(self._game)] * len(masks)
        return one_hot(self._ask_the_model(observations, masks, origins), masks)

    def _ask_the_model(self, observations: Array, masks: Array, origins: list[_Origin]) -> Array:
        self._check_sizes(observations, masks)
        actions: Array = masks.argmax(1)  # This is already right for the forced moves.
        rows = np.flatnonzero(masks.sum(1) > 1).tolist()
        dialogues = [_Dialogue(observations[i], masks[i], origins[i]) for i in rows]
        size = self._batch_size or 1
        batches = [dialogues[start : start + size] for start in range(0, len(dialogues), size)]
        so_far = self.transcript if self._in_match is None else self._in_match
        try:
            if self._max_workers == 1:
                for batch in batches:
                    self._decide(batch)
            else:
                with ThreadPoolExecutor(self._max_workers) as pool:
                    list(pool.map(self._decide, batches))
        except _MostlyFailingError:
            raise no_score([*so_far, *_exchanges_of(dialogues)]) from None
        finally:  # Replies cost time and money, so keep them all even if one game raises.
            self.transcript += _exchanges_of(dialogues)
            if self._in_match is not None:
                self._in_match += _exchanges_of(dialogues)
        actions[rows] = [dialogue.action for dialogue in dialogues]
        return actions

    def _decide(self, batch: list[_Dialogue]) -> None:
        """Ask about a batch of decisions, and again about those that got no legal move."""
        unsolved = batch
        for _ in range(1 + self._retries):
            replies = self._replies_to([dialogue.prompt for dialogue in unsolved])
            for dialogue, reply in zip(unsolved, replies, strict=True):
                dialogue.add(reply)
            if not (unsolved := [each for each in unsolved if each.exchanges[-1].problem]):
                break
        counts = self._decisions
        counts["played"] += len(batch) - len(unsolved)
        counts["failed"] += len(unsolved)
        if unsolved and counts.total() >= _TRIAL_DECISIONS and counts["failed"] > counts["played"]:
            raise _MostlyFailingError

    def _replies_to(self, prompts: list[str]) -> list[str]:
        if self._batch_size is None:
            if not isinstance(reply := self._model(prompts[0]), str):
                raise invalid_value("what the model returns", reply, "a str")
            return [reply]
        count, replies = len(prompts), self._model(prompts)
        if checks.is_list(replies) and [isinstance(r, str) for r in replies] == [True] * count:
            return list(replies)
        raise invalid_value("what the model returns", replies, f"a list of {count} str")


def _exchanges_of(dialogues: list[_Dialogue]) -> list[Exchange]:
    return [exchange for dialogue in dialogues for exchange in dialogue.exchanges]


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
