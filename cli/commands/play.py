"""The `play` command."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated

import numpy as np
from typer import Argument, Option

import dicegym
from dicegym.cli.options import AGENT_HELP, FreshSeed, GameName, Record, Rules, Transfer, read_rules
from dicegym.cli.printing import print_table, say
from dicegym.common.errors import InputError
from dicegym.envs.core.registry import find_spec
from .watch import fresh_seed

if TYPE_CHECKING:
    from dicegym.arena.grades.review import Review
    from dicegym.arena.records.session import GameSession
    from dicegym.envs.seating.bound_agent import BoundAgent

YOU = 0
_WORTH_A_MENTION, _SHARE_WORTH_A_MENTION = 0.05, 0.005
"""A review lists the moves that cost at least this much, in points or in win share."""
Decision = tuple[Mapping[str, object], Mapping[str, object], int]
"""One of the player's decisions: the game's clock (such as the turn), position and action."""


def play(
    game: GameName,
    agents: Annotated[
        list[str] | None, Argument(metavar="AGENT", help=f"Your opponents. {AGENT_HELP}")
    ] = None,
    seed: FreshSeed = None,
    rule: Rules = None,
    hint: Annotated[
        str | None,
        Option(
            metavar="AGENT",
            help="The agent that gives hints.  [default: optimal or expert, else heuristic]",
        ),
    ] = None,
    record: Record = None,
    transfer: Transfer = False,
) -> None:
    """Play a game yourself, in the terminal.

    If you name no opponents, you play Qwixx alone, or Snowman against the agent heuristic. A game
    of Qwixx ends with a review of your moves.

    Example: dicegym play qwixx expert
    """
    from dicegym.agents.binding import bind
    from dicegym.arena.grades.review import Review
    from dicegym.arena.matches.entrants import env_with_seats
    from dicegym.arena.records.session import GameSession
    from dicegym.envs.core.game import make_game

    spec, rules = find_spec(game), read_rules(game, rule, "features")
    if not agents:
        size = rules.get("num_players", spec.solver.num_players if spec.solver else 2)
        agents = [spec.default_opponent] * (make_game(game, num_players=size).num_players - 1)
    names = ["you", *agents]
    env = env_with_seats(game, len(names), rules)
    players = [None, *(bind(agent, env, transfer=transfer) for agent in agents)]
    adviser = bind(hint, env, transfer=transfer) if hint else None
    session = GameSession(env.own_config, players, names, fresh_seed(seed))
    review = _start_review(session) if agents and spec.estimator else None
    advisers = [spec.solver.agent] if spec.solver and not agents else []
    advisers = (
        [spec.estimator] if isinstance(review, Review) else [*advisers, spec.default_opponent]
    )
    person = _Person(session, adviser, advisers, partial(bind, env=env, transfer=transfer))
    say(f"Seed {session.seed}. Type a move or its number, 'hint' or 'quit'.")
    try:
        with session.recording(record):
            while not session.over:
                for line in session.step(person.choose()):
                    say(line)
    except (EOFError, KeyboardInterrupt):
        say("\nYou left the game." + (f" The moves so far are in {record}." if record else ""))
        return
    say(f"\n{session.text()}\n")
    if not agents:
        _print_review(session, person.decisions)
    elif isinstance(review, Review):
        _print_estimates(review, spec.estimator, len(names))
    elif review:
        say(f"No review: {review}")


def _start_review(session: "GameSession") -> "Review | InputError":
    from dicegym.arena.grades.review import Review

    try:
        return Review(session.engine, YOU)
    except InputError as error:
        return error


def _print_estimates(review: "Review", judge: str, players: int) -> None:
    costly = [move for move in review.moves if move.cost >= _SHARE_WORTH_A_MENTION]
    rows = [(*move.clock.values(), move.played, move.best, f"{move.cost:.1%}") for move in costly]
    if rows:
        print_table([*costly[0].clock, "you played", "best", "win share lost"], rows)
    say(f"\nYour win share began at {1 / players:.0%}, and ended at {review.result:.0%}.")
    say(f"By the estimates of {judge}, the change came from:")
    say(f"  your moves         {-review.lost:+z7.1%}")
    say(f"  the others' moves  {review.gifts:+z7.1%}")
    say(f"  luck               {review.luck:+z7.1%}")


class _Person:
    """The player at the keyboard.

    Without an `adviser`, hints come from the first of `candidates` that can play these rules. That
    agent is loaded only at the first hint, since it may have to solve the game.
    """

    def __init__(
        self,
        session: "GameSession",
        adviser: "BoundAgent | None",
        candidates: list[str],
        load: Callable[[str], "BoundAgent"],
    ) -> None:
        self.decisions: list[Decision] = []
        self._session = session
        self._adviser, self._candidates, self._load = adviser, candidates, load

    def choose(self) -> int:
        session = self._session
        options = session.options(YOU)
        action = next(iter(options))
        if len(options) > 1:
            say(f"\n{session.text()}\n")
            action = self._ask(options)
        clock = session.game.clock(session.engine.states[0])
        self.decisions.append((clock, session.engine.position(0), action))
        return action

    def _ask(self, options: dict[int, str]) -> int:
        all_names = self._session.game.action_names_in(self._session.engine.states[0])
        names = {action: all_names[action] for action in options}
        verb = self._session.game.subset_verb
        menu = [action for action in options if names[action].split()[0] != verb]
        for number, action in enumerate(menu, 1):
            say(f"  {number}) {options[action]}")
        if len(menu) < len(options):
            say(f"  or {verb} dice by their numbers, as in '{verb} 1 2' or '{verb!s:.1}12'")
        while True:
            typed = input("> ").strip().lower()
            if typed in ("q", "quit", "exit"):
                raise EOFError
            if typed in ("h", "hint", "?"):
                self._give_hint(options)
                continue
            if typed in map(str, range(1, len(menu) + 1)):
                return menu[int(typed) - 1]
            matches = _matching(typed, names, verb)
            if len(matches) == 1:
                return matches[0]
            either = " or ".join(names[action] for action in matches[:4])
            problem = f"could mean {either}" if matches else "is not a legal move here"
            say(f"{typed!r} {problem}. Type a move or its number, 'hint' or 'quit'.")

    def _give_hint(self, options: dict[int, str]) -> None:
        while self._candidates and not self._adviser:
            name = self._candidates.pop(0)
            try:
                self._adviser = self._load(name)
            except InputError as error:
                say(f"No hint from {name}: {error}")
        if self._adviser:
            action = self._session.advice(self._adviser, YOU)
            say(f"{self._adviser.name} would play: {options.get(action, 'an illegal move')}")


def _matching(typed: str, names: dict[int, str], verb: str | None) -> list[int]:
    """List the actions that a short form may mean: 'r7' for 'red 7', 'r31' for 'reroll 1 3'."""
    words = re.findall(r"[a-z]+|[0-9]+", typed)
    readings = [words]
    if words and verb and verb.startswith(words[0]):
        readings.append([verb, *sorted("".join(words[1:]))])

    def fits(reading: list[str], name: str) -> bool:
        parts = re.findall(r"[a-z]+|[0-9]+", name)
        return len(parts) == len(reading) and all(
            part == word or (word.isalpha() and part.startswith(word))
            for part, word in zip(parts, reading, strict=True)
        )

    return [a for a, name in names.items() if any(fits(reading, name) for reading in readings)]


def _print_review(session: "GameSession", decisions: list[Decision]) -> None:
    try:
        solution = dicegym.solve(session.game.spec.id, progress=True, **session.game.rules)
    except InputError as error:
        say(f"No review: {error}")
        return
    names, rows, lost = session.game.action_names, [], 0.0
    for clock, position, action in decisions:
        values = solution.action_values(position)
        best = int(np.nanargmax(values))
        lost += (cost := values[best] - values[action])
        if cost >= _WORTH_A_MENTION:
            rows.append((*clock.values(), names[action], names[best], f"{cost:.1f}"))
    if rows:
        print_table([*clock, "you played", "best", "points lost"], rows)
    say(f"\nYour moves cost {lost:z.1f} points. Perfect play averages {solution.value:.1f}.")
