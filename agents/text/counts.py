"""What a language model was asked, and how often its replies named a legal move."""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Literal, NamedTuple

from dicegym.common.errors import InputError

QUOTED = 200
"""The most characters of a reply that a prompt or a message repeats."""
Problem = Literal["unreadable", "illegal"]


class _Words(NamedTuple):
    prompt: str
    reply: str
    attempt: int
    move: str | None
    problem: Problem | None


class Exchange(_Words):
    """One prompt and its reply, as the named tuple `(prompt, reply, attempt, move, problem)`.

    `attempt` is 0 for the first prompt of a decision, and `move` is the legal move that the reply
    named, if any. The attributes below say where the exchange took place. They are no part of the
    tuple, and `vars` gives them as a dict.

    Attributes:
        observation: The position as numbers. In an env or a match, these are the raw features.
        mask: 1 for each legal action, and otherwise 0.
        game: The number of the game. In a match, it is the game's row of `scores`. In an env, it is
            `episode * num_envs + env_index`. It is `None` if you called `act` yourself.
        seat: The agent's seat in that game, or `None` if you called `act` yourself.
    """

    observation: list[float]
    mask: list[int]
    game: int | None
    seat: int | None


@dataclass(frozen=True)
class ReplyCounts:
    """How often a model's replies named a legal move.

    Attributes:
        total: All replies, including the replies to retries.
        unreadable: Replies that did not name exactly one move.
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

    def __add__(self, other: "ReplyCounts") -> "ReplyCounts":
        return ReplyCounts(*map(operator.add, astuple(self), astuple(other)))

    def __str__(self) -> str:
        return (
            f"{self.unreadable:,} of {self.total:,} replies were unreadable and {self.illegal:,} "
            f"illegal; {self.failed:,} of {self.decisions:,} decisions got no legal move"
        )


def no_score(exchanges: Sequence[Exchange]) -> InputError:
    """Make the error for a model whose decisions mostly fail."""
    last = next(exchange for exchange in reversed(exchanges) if exchange.problem)
    return InputError(
        f"the model gets no score, as most of its decisions failed: {ReplyCounts.of(exchanges)}. "
        f"Its last bad reply ended with {last.reply[-QUOTED:]!r}, and `transcript` has them all"
    )
