"""One decision in words: the prompt that asks for a move, and the move that a reply names."""

from collections.abc import Sequence
from functools import cached_property, partial

from dicegym.common.compiled.jit import Record
from dicegym.envs.core.game import Game
from dicegym.envs.core.words import narrator_of
from .counts import QUOTED, Problem
from .replies import named_actions

_REQUEST = 'Choose one of the legal moves. End your reply with "Move:" and the name of that move.'
_FAULTS: dict[Problem, str] = {
    "illegal": "That move is not legal.",
    "unreadable": "It names no single move.",
}


class Prompter:
    """What all prompts of one game have in common."""

    def __init__(self, game: Game) -> None:
        self.game, self.narrator = game, narrator_of(game)
        self.rules = self.narrator.rules()


class Decision:
    """A position with its legal moves. `state` comes from the narrator's `decode`."""

    def __init__(self, prompter: Prompter, state: Record, legal: Sequence[int]) -> None:
        self._prompter, self._state, self.legal = prompter, state, legal
        self.moves = {prompter.game.describe_action(state, 0, action): action for action in legal}
        """Maps each line of the prompt's list of moves to its action."""

    @cached_property
    def _situation(self) -> str:
        position = self._prompter.narrator.position(self._state)
        moves = "\n".join(f"- {line}" for line in self.moves)
        return f"{self._prompter.rules}\n\n{position}\n\nLegal moves:\n{moves}"

    def prompt(self) -> str:
        return f"{self._situation}\n\n{_REQUEST}"

    def retry_prompt(self, bad_reply: str, problem: Problem) -> str:
        quote = " ".join(bad_reply.split())[-QUOTED:]
        complaint = f'Your last reply ended with "{quote}". {_FAULTS[problem]}'
        return f"{self._situation}\n\n{complaint}\n{_REQUEST}"

    def read(self, reply: str) -> int | Problem:
        """Return the legal action that the reply names, or else what is wrong with the reply."""
        if reply.startswith(self._prompter.rules):  # Some generators repeat the prompt.
            reply = reply.removeprefix(self.prompt())
        find = partial(self._prompter.narrator.mentions, self._state)
        named = named_actions(reply, self.moves, find)
        if len(fitting := named.intersection(self.legal)) == 1:
            return fitting.pop()
        return "illegal" if named and not fitting else "unreadable"

    def name_of(self, action: int) -> str:
        return self._prompter.game.action_names_in(self._state)[action]
