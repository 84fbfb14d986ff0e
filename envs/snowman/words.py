"""Describes Snowman Dice in English for `TextAgent`, and finds the moves named in a model's reply.

The strings here are part of the prompts. Changing them changes how language models play.
"""

import re
from collections.abc import Iterator

import numpy as np

from dicegym.common.compiled.jit import Array, Record, kernel
from dicegym.envs.core.game import Game
from dicegym.envs.core.words import NO_SUCH_ACTION, Mention, Narrator, counted, seat_name
from . import rules as r
from .observation import decode_observation
from .position import loose_of

_FACE = "|".join(r.FACES)
_PLACE = rf"\d+(?::\ ?(?:{_FACE})|\ ?\((?:{_FACE}|[, ])+\))?"
"""Matches the number of a loose die, with or without its face: "2", "2:head" or "2 (head)"."""
_MOVE = re.compile(
    rf"""\b(?:
      (?P<reroll>re-?roll)(?:
          (?P<all>\ all(?:\ (?:[1-5]|of|my|the|loose|dice))*(?=[ .!]*$|\ to\ |,?\ because))
        | (?:[ :]+(?:the|loose|dice|die|numbers?))*[ :]*
          (?P<places>(?>{_PLACE}(?:[ ,&]*(?:and\ )?(?:die\ )?{_PLACE})*))
          (?!\ (?:dice|die|of|loose|{_FACE}))  # "reroll 2 dice" does not say which.
        | \b)
    | (?P<wild>build(?:[ ,(:-]+(?:with|using|use|a|the|my|next|piece|die|\d|{_FACE}))*?
        [ ,(:-]+wild\b\)? | wild(?:\ die)?\ to\ build\b)
    | (?P<push>push)(?:(?:\ (?:at|by|with|speed))*[ :+]*(?P<speed>\d\d?))?\b
    | (?P<flick>flick)(?:(?:\ (?:a|the|snowball|at|seat))*[ :+]*(?P<target>\d\d?)
        (?:[ ,(]+at\ seat\ (?P=target))?)?\b
    | (?P<plain>build|fetch|unstack|wait(?!,\ (?!because|since)))\b)""",
    re.VERBOSE,
)
"""Matches the usual ways to write a move. The named groups identify the move."""

_RULES = """\
You are one of {num_players} players in the dice game Snowman Dice. \
The first to {points_to_win} wins.
Each player has five dice, whose faces are bottom, middle, head, wild, snowball and arrow. \
A spent die shows nothing until it is rerolled.
Stack a bottom, a middle and a head, in that order, and push this snowman a distance of \
{distance}. That scores 2 points, or 1 with a wild in the stack, and all players start anew with \
five spent dice.
A ruined player loses the stack and the distance pushed, and has five spent dice. \
Such a player must reroll all five.
In each tick all players choose one move at the same time. Flicks are resolved first.
wait: does nothing.
reroll: throws the loose dice with the numbers that you name. With a chance of {throw_off}, one \
falls off the table.
build: stacks the next piece, if it is loose. build with wild: stacks a wild in its place. \
Stacking a second or third die ruins you with a chance of {fumble}.
push: needs a whole snowman and a loose arrow, which you keep. It moves the snowman by 1, 2 or 3, \
but ruins you with a chance of {topple[0]}, {topple[1]} or {topple[2]}.
flick: spends a loose snowball on a rival who has stacked two dice or more. It hits with a chance \
of {hit_moving} if the rival pushes in this tick, and else of {hit_standing}. A hit ruins the \
rival, and cancels any move but a flick. With a chance of {flick_off}, the die falls off the table.
unstack: takes off your top die, which is then spent, and loses the distance pushed.
A die that fell is spent, and its owner can only try to fetch it, with a chance of {fetch} a tick.
The game is a tie if nobody has won after {max_cycles}."""


@kernel
def _decode(observation: Array, rules: Record, state: Record) -> None:
    decode_observation(observation, rules, state)


def _percent(probability: float) -> str:
    return f"{100 * probability:g}%"


def _one_of(first: int, count: int, number: str | None) -> set[int]:
    """Return the action with this 1-based number, among `count` actions that start at `first`.

    If the text gave no number, the move could mean any of those actions, so return them all.
    """
    if number is None:
        return set(range(first, first + count))
    return {first + int(number) - 1 if 1 <= int(number) <= count else NO_SUCH_ACTION}


class SnowmanNarrator(Narrator):
    """Puts the rules and positions of Snowman Dice into words. `Narrator` describes each method."""

    def __init__(self, game: Game) -> None:
        self._game = game

    def decode(self, observation: Array) -> Array:
        states = np.zeros(1, self._game.state_dtype)
        states["last_action"] = -1
        _decode(observation, self._game.rules_record, states[0])
        return states

    def rules(self) -> str:
        rules = self._game.rules
        in_words = {
            **{name: _percent(rules[name]) for name in r.PROBABILITIES},
            "topple": [*map(_percent, rules["topple"])],
            "points_to_win": counted(rules["points_to_win"], "point"),
            "max_cycles": counted(rules["max_cycles"], "tick"),
        }
        return _RULES.format_map(rules | in_words)

    def position(self, state: Record) -> str:
        lines = []
        for seat in range(self._game.num_players):
            height, pushed = state["height"][seat], state["progress"][seat]
            stack = f"{height} of {r.WHOLE} dice" + ", with a wild" * bool(state["wilds"][seat])
            loose = [f"{place}:{face}" for place, face in enumerate(loose_of(state, seat), 1)]
            lines += [
                f"{seat_name(seat)}: {counted(state['score'][seat], 'point')}"
                + ", fetching a die" * bool(state["fetching"][seat]),
                f"  stack: {stack}, pushed {pushed} of {self._game.rules['distance']}",
                f"  loose dice: {' '.join(loose)}",
            ]
        return "\n".join(lines)

    def mentions(self, state: Record, text: str) -> Iterator[Mention]:
        for found in _MOVE.finditer(text):
            yield Mention(*found.span(), self._actions(state, found))

    def _actions(self, state: Record, found: re.Match[str]) -> set[int]:
        """Return the actions that a match of `_MOVE` could mean."""
        if found["all"]:
            return {(1 << len(loose_of(state, 0))) - 1}
        if found["places"]:
            places = {int(digit) - 1 for digit in re.findall(r"\d", found["places"])}
            exist = places <= {*range(r.DICE)}
            return {sum(1 << place for place in places) if exist else NO_SUCH_ACTION}
        if found["reroll"]:
            return _one_of(r.WAIT + 1, r.REROLL_ALL, None)
        if found["push"]:
            return _one_of(r.PUSH, r.SPEEDS, found["speed"])
        if found["flick"]:
            return _one_of(r.FLICK, r.MAX_PLAYERS - 1, found["target"])
        return {r.BUILD_WILD if found["wild"] else self._game.action_from_name(found["plain"])}
