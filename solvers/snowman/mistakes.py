"""What an agent's decisions cost against its best response, and what kinds of mistake they are.

The *cost* of a pair of moves is the equilibrium's value of the position, minus its mean value after
those two moves. The game starts at a value of 0 and ends at its result. So the costs of a game add
up to what the agent loses, but for the luck of the dice, and their mean is the exploitability.

The agent is the first player here, and the arrays have a row for each position.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.envs.snowman import rules as r
from . import against_equilibrium as joint
from .solution import SnowmanSolution
from .states import MAX_OPTIONS
from .sweeps import Score

_WAIT, _REROLL, _BUILD, _PUSH, _FLICK, _FETCH, _UNSTACK = range(7)
_TYPE_STARTS = (r.WAIT + 1, r.BUILD, r.PUSH, r.FLICK, r.FETCH, r.UNSTACK)
"""The first action of each type of move but waiting."""
_BAD_MOVES = {
    "did not flick": (None, _FLICK),
    "flicked when it should not": (_FLICK, None),
    "pushed at the wrong speed": (_PUSH, _PUSH),
    "pushed when it should not": (_PUSH, None),
    "did not push": (None, _PUSH),
    "built with the wrong die": (_BUILD, _BUILD),
    "built when it should not": (_BUILD, None),
    "did not build": (None, _BUILD),
    "unstacked when it should not": (_UNSTACK, None),
    "rerolled the wrong dice": (_REROLL, _REROLL),
    "rerolled when it should not": (_REROLL, None),
    "waited when it should not": (_WAIT, None),
}
"""The types of the played move and of the equilibrium's likeliest move. `None` fits any type, and
the first entry that fits names the mistake."""
KINDS = (
    *_BAD_MOVES,
    "played a good move too predictably",
    "lost after the time limit",
    "got back when the response set a trap",
)
PREDICTABLE, AFTER_THE_LIMIT, TRAP = range(len(_BAD_MOVES), len(KINDS))
_AS_GOOD = 1e-4  # Moves whose values are this close are equally good, within the solver's error.


class Decisions(NamedTuple):
    """The agent's decisions in some positions. All arrays but the first have option columns."""

    mean_costs: Array
    """The expected cost. It is negative where the response leaves the equilibrium to set a trap."""
    charges: Array
    """Each option's part of a positive mean cost, in proportion to its probability and its cost."""
    costs: Array
    kinds: Array
    equilibrium_probs: Array


def _kinds_of_bad_moves(played: Array, best: Array) -> Array:
    """Return the index into `KINDS` for each pair of a played action and a better one."""
    table = np.zeros((len(_TYPE_STARTS) + 1,) * 2, int)
    for kind, types in reversed(list(enumerate(_BAD_MOVES.values()))):
        table[tuple(slice(None) if each is None else each for each in types)] = kind
    kinds: Array = table[np.digitize(played, _TYPE_STARTS), np.digitize(best, _TYPE_STARTS)]
    return kinds


def judge(
    solution: SnowmanSolution,
    score: Score,
    mine: Array,
    theirs: Array,
    probs: Array,
    replies: Array,
    is_endless: Array,
) -> Decisions:
    """Judge the agent's option probabilities `probs` against the response's options `replies`.

    `mine` and `theirs` are the numbers of the two players' states. `is_endless` marks the positions
    in which both players always wait.
    """
    states, strategy, rows = solution.states, solution.arrays, np.arange(len(mine))
    sign, values = solution.signed_values(score)
    before = sign * values[mine, theirs, None]

    def costs_against(rival: Array) -> Array:
        costs: Array = before - sign * joint.option_values(states, values, mine, theirs, rival)
        return costs

    costs = costs_against(joint.sure_options(replies))
    costs[is_endless] = before[is_endless]  # Endless play is worth 0.
    mean_costs = (probs * costs).sum(1)
    weights = probs * costs.clip(0)
    scale = np.divide(mean_costs, weights.sum(1), out=np.zeros(len(mine)), where=mean_costs > 0)

    own = joint.played_options(states, strategy, score, mine, theirs)
    equilibrium_probs = np.zeros((len(mine), MAX_OPTIONS))
    equilibrium_probs[own["row"], own["option"]] = own["prob"]
    regrets = costs_against(joint.played_options(states, strategy, score[::-1], theirs, mine))
    actions = states.moves.options["action"][mine]
    kinds = _kinds_of_bad_moves(actions, actions[rows, equilibrium_probs.argmax(1), None])
    kinds[(equilibrium_probs > 0) | (regrets < _AS_GOOD)] = PREDICTABLE
    return Decisions(mean_costs, weights * scale[:, None], costs, kinds, equilibrium_probs)
