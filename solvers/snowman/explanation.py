"""Explains an exploitability, by playing the agent against its best response in the real env.

The agent has seat 0, and its moves are drawn from the probabilities that were graded. `mistakes`
says what a decision costs, and `ledger` adds the costs up.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.progress import progress_bar
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.stepping.engine import Engine
from dicegym.solvers.grading import BLUNDERS_KEPT, Explanation, ExploitedMove, Request, Sample
from . import transitions
from .ledger import Ledger
from .mistakes import AFTER_THE_LIMIT, KINDS, PREDICTABLE, Decisions, judge
from .solution import SnowmanSolution
from .states import MAX_OPTIONS
from .sweeps import Score
from .tiles import NEGLIGIBLE

_GAMES_AT_ONCE = 10_000
_POSITION = "my_points", "their_points", "mine", "theirs"
_NOTE = np.dtype(
    [
        *((name, "i2") for name in _POSITION),
        *((name, "u1") for name in ("kind", "played", "best", "reply")),
        *((name, "f4") for name in ("cost", "probability", "equilibrium_probability", "charge")),
    ]
)
"""The move that costs most in one position. `played`, `best` and `reply` are options."""


class Response(NamedTuple):
    """The best response, by its own points, the agent's points, its state and the agent's state."""

    actions: Array
    values: Array


class _Tick(NamedTuple):
    """One tick of some games, with a row for each game."""

    decisions: Decisions
    notes: Array
    actions: Array
    goes_on: Array
    """False if both players would wait forever."""


def _without_repeats(notes: Array) -> Array:
    """Merge the notes of each position into one, whose `charge` is their sum."""
    position = [notes[name] for name in _POSITION]
    keys = np.ravel_multi_index(position, [int(each.max(initial=0)) + 1 for each in position])
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    merged: Array = notes[first]
    merged["charge"] = np.bincount(numbers, notes["charge"])
    return merged


class _Explainer:
    """Plays batches of games, and adds up the costs of the agent's decisions."""

    def __init__(self, solution: SnowmanSolution, request: Request, response: Response) -> None:
        self._solution, self._states = solution, solution.states
        self._request, self._response = request, response
        self.totals = np.zeros(len(KINDS))
        self._notes = np.zeros(0, _NOTE)
        self._stages = np.array([each.height + each.progress for each in self._states.players])

    def play(self, seed: int, slots: Array) -> Array:
        """Play a game in each of the seed's slots, and return each game's total cost."""
        engine = Engine(EnvConfig.of(self._states.game), len(slots), all_features=True)
        engine.reset(seed, slots=slots)
        out, live = engine.out, engine.all_env_ids
        by_game, actions = np.zeros(len(slots)), np.zeros((len(slots), 2), np.int64)
        ledger, notes = Ledger(len(slots)), []
        while len(live):
            goes_on = np.zeros(len(slots), bool)
            for rows, score, mine, theirs in self._solution.games_by_score(
                engine.states.take(live)
            ):
                ids = live[rows]
                tick = self._decide(engine, ids, score, mine, theirs)
                actions[ids], goes_on[ids] = tick.actions, tick.goes_on
                by_game[ids] += tick.decisions.mean_costs
                # Points are never lost, so their sum changes with every round.
                spells = sum(score) * len(self._stages) + self._stages[theirs]
                ledger.add(ids, spells, tick.decisions)
                notes.append(tick.notes)
            live = np.flatnonzero(goes_on)
            engine.step(actions, live)
            live = live[~(out.terminated[live] | out.truncated[live])]
        cut_off = np.flatnonzero(out.truncated)
        for rows, score, mine, theirs in self._solution.games_by_score(engine.states.take(cut_off)):
            # The solved game has no time limit. Both values of the last position tell what the
            # agent would go on to lose, though not by which mistakes.
            sign, values = self._solution.signed_values(score)
            costs = sign * values[mine, theirs] + self._response.values[score[::-1]][theirs, mine]
            by_game[cut_off[rows]] += costs
            self.totals[AFTER_THE_LIMIT] += costs.sum()
        totals, shares = ledger.close()
        self.totals += totals
        for each, share in zip(notes, shares, strict=True):
            each["charge"] *= share
        kept = [each[each["charge"] > 0] for each in notes]
        self._notes = _without_repeats(np.concatenate([self._notes, *kept]))
        return by_game

    def _option_probs(self, engine: Engine, env_ids: Array, mine: Array) -> Array:
        """Ask the agent, and return its probability of each option. An illegal action waits."""
        probs, masks = np.zeros((len(mine), MAX_OPTIONS)), engine.out.masks[env_ids, 0]
        has_choice = masks.sum(1) > 1
        probs[~has_choice, 0] = 1
        if len(rows := np.flatnonzero(has_choice)):
            seen = engine.native_observations(self._request.features, env_ids[rows], 0 * rows)
            weights = np.asarray(self._request.weights(seen, masks[rows]), np.float64)
            weights = weights / weights.sum(1, keepdims=True)
            options = self._states.option_of[mine[rows]] * masks[rows]
            np.add.at(probs, (rows[:, None], options), weights * (weights > NEGLIGIBLE))
        return probs

    def _decide(
        self, engine: Engine, env_ids: Array, score: Score, mine: Array, theirs: Array
    ) -> _Tick:
        """Choose and judge both players' actions in some games that have the same score."""
        states, options = self._states, self._states.moves.options
        reply_actions = self._response.actions[score[::-1]][theirs, mine]
        replies = states.option_of[theirs, reply_actions]
        stated = self._option_probs(engine, env_ids, mine)
        # A tick in which both players wait changes nothing and costs nothing, so skip such ticks.
        both_can_wait = options["waits"][theirs, replies] & options["waits"][mine, 0]
        is_endless = both_can_wait & ~stated[:, 1:].any(1)
        probs = stated.copy()
        probs[both_can_wait & ~is_endless, 0] = 0
        probs /= probs.sum(1, keepdims=True)

        decisions = judge(self._solution, score, mine, theirs, probs, replies, is_endless)
        below = probs.cumsum(1)
        drawn = (below > engine.noise(env_ids, 0 * env_ids)[:, None] * below[:, -1:]).argmax(1)
        actions = np.column_stack([options["action"][mine, drawn], reply_actions])
        notes = self._take_notes(decisions, score, mine, theirs, stated, replies)
        return _Tick(decisions, notes, actions, ~is_endless)

    def _take_notes(
        self,
        decisions: Decisions,
        score: Score,
        mine: Array,
        theirs: Array,
        probs: Array,
        replies: Array,
    ) -> Array:
        """Describe the move with the highest charge in each position, for `blunders`."""
        played = np.arange(len(mine)), decisions.charges.argmax(1)
        kinds, others = decisions.kinds[played], decisions.equilibrium_probs.copy()
        others[played] = 0
        # In place of a predictable move, suggest the equilibrium's move that best meets the reply.
        to_mix_in = np.where(others > 0, decisions.costs, np.inf).argmin(1)
        best = np.where(kinds == PREDICTABLE, to_mix_in, others.argmax(1))
        points = [np.full(len(mine), each) for each in score]
        by_option = decisions.costs, probs, decisions.equilibrium_probs, decisions.charges
        columns = [*points, mine, theirs, kinds, played[1], best, replies]
        notes = np.rec.fromarrays([*columns, *(each[played] for each in by_option)], _NOTE)
        notes["charge"][~others.any(1)] = 0  # There is no better move to show.
        return np.asarray(notes)

    def blunders(self, games: int) -> list[ExploitedMove]:
        """Find the situations that cost most in all, and show the costliest position of each.

        A situation is a kind of mistake, together with how far each player has come in the round.
        """
        notes, stage = self._notes, self._stages
        parts = notes["kind"], stage[notes["mine"]], stage[notes["theirs"]]
        situations = np.ravel_multi_index(parts, (len(KINDS), *[stage.max() + 1] * 2))
        totals, worst = np.bincount(situations, notes["charge"]), []
        for situation in np.argsort(-totals, kind="stable")[:BLUNDERS_KEPT]:
            if len(own := notes[situations == situation]):
                worst.append(self._in_words(own[own["charge"].argmax()], totals[situation] / games))
        return sorted(worst, key=lambda blunder: -blunder.cost)

    def _in_words(self, note: np.void, situation_cost: float) -> ExploitedMove:
        game, players = self._states.game, self._states.players
        engine = Engine(EnvConfig.of(game), 1)
        engine.reset(seed=0)
        engine.states["score"][0, :2] = note["my_points"], note["their_points"]
        transitions.seat_players(engine.states, 0, [players[note["mine"]]])
        transitions.seat_players(engine.states, 1, [players[note["theirs"]]])

        def name(state: str, option: str) -> str:
            action: int = self._states.moves.options[note[state], note[option]]["action"]
            return game.action_names[action]

        return ExploitedMove(
            cost=float(note["cost"]),
            played=name("mine", "played"),
            best=name("mine", "best"),
            position=engine.position(0),
            seat=0,
            kind=KINDS[note["kind"]],
            reply=name("theirs", "reply"),
            probability=float(note["probability"]),
            equilibrium_probability=float(note["equilibrium_probability"]),
            situation_cost=float(situation_cost),
        )


def explain(
    solution: SnowmanSolution, request: Request, response: Response, sample: Sample
) -> Explanation:
    """Split what `response` earns against the requested policy by the kind of mistake."""
    explainer, by_game = _Explainer(solution, request, response), []
    with progress_bar("explain", sample.games, request.progress) as advance:
        for start in range(0, sample.games, _GAMES_AT_ONCE):
            slots = np.arange(start, min(start + _GAMES_AT_ONCE, sample.games))
            by_game.append(explainer.play(sample.seed, slots))
            advance(start + len(slots))
    by_kind = dict(zip(KINDS, (explainer.totals / sample.games).tolist(), strict=True))
    return Explanation(by_kind, np.concatenate(by_game), explainer.blunders(sample.games))
