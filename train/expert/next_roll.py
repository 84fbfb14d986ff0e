"""Computes the two-player training target: the roller's win probability before the roll.

That is the mean, over all 46,656 rolls, of the value of the best outcome of the turn. To avoid
solving a matrix game for each roll, the other player is assumed to cross first, and the roller to
respond. This changes the value only for rolls whose matrix game has no saddle point.

The other player's white action is called the *reply*.
"""

from functools import partial

import numpy as np

from dicegym.agents.qwixx.expert.outcomes import CHOICES
from dicegym.agents.qwixx.expert.value_network import ValueNetwork, sigmoid
from dicegym.common.compiled.bitsets import lowest
from dicegym.common.compiled.jit import Array, Record, jit_inline, kernel
from dicegym.envs.core.game import Game
from dicegym.envs.qwixx.rules import PASS
from dicegym.envs.qwixx.sheets import ROWS
from .pruning import pruned_outcomes

_GAMES_AT_A_TIME = 128
_WORK = np.dtype(
    [
        # Indexed by reply and color action: the roller's value with the best white action.
        ("best", "f4", (CHOICES, PASS + 1)),
        # Indexed by colored die: the number of groups of faces. All faces that never beat passing
        # form one group, and every other face is a group of its own.
        ("faces", "i8", ROWS),
        ("ways", "i8", (ROWS, 8)),  # By colored die and group: the number of faces.
        # By colored die, group and reply: the roller's best value using that die.
        ("worth", "f4", (ROWS, 8, CHOICES)),
    ],
    align=True,
)


def expected_win_probs(
    game: Game, network: ValueNetwork, states: Array, slack: float = 0.2
) -> Array:
    """Return the roller's win probability in each state, averaged over all rolls.

    The dice in `states` are ignored. `slack` controls the pruning (see `pruned_outcomes`). With the
    default, an eighth of the outcomes are evaluated, and the result is off by about 0.001.
    """
    win_probs, work = np.empty(len(states), np.float32), np.zeros(1, _WORK)
    for start in range(0, len(states), _GAMES_AT_A_TIME):
        rows = slice(start, start + _GAMES_AT_A_TIME)
        outcomes, ends = pruned_outcomes(game, network, states[rows], slack)
        _average(
            game.rules_record,
            work,
            outcomes,
            sigmoid(network.evaluate(outcomes)),
            ends,
            win_probs[rows],
        )
    return win_probs


@jit_inline
def _list_faces(rules: Record, work: Record, replies: int, white: int, other: int) -> None:
    """Fill in `faces`, `ways` and `worth` for the two white dice `white` and `other`.

    Faces that never beat passing are merged into group 0, which shortens the loop over all rolls.
    """
    for row in range(ROWS):
        count = work.ways[row, 0] = 0
        for reply in range(replies):
            work.worth[row, 0, reply] = work.best[reply, PASS]
        for face in range(1, 7):
            one = lowest(rules.cells_of_color[row] & rules.cells_of_number[white + face])
            two = lowest(rules.cells_of_color[row] & rules.cells_of_number[other + face])
            useful = False
            for reply in range(replies):
                best = work.best[reply]
                work.worth[row, count + 1, reply] = max(best[PASS], best[one], best[two])
                useful |= max(best[one], best[two]) > best[PASS]
            work.ways[row, count + 1] = 1
            work.ways[row, 0] += not useful
            count += useful
        work.faces[row] = count + 1


@jit_inline
def _mean_over_colors(work: Record, replies: int) -> float:
    """Return the roller's mean value over all rolls of the colored dice.

    For each roll, the other player picks the reply that makes the roller's best value lowest.
    """
    worth, ways, total = work.worth, work.ways, 0.0
    for red in range(work.faces[0]):
        for yellow in range(work.faces[1]):
            for green in range(work.faces[2]):
                for blue in range(work.faces[3]):
                    least = np.float32(1)
                    for reply in range(replies):
                        rising = max(worth[0, red, reply], worth[1, yellow, reply])
                        falling = max(worth[2, green, reply], worth[3, blue, reply])
                        least = min(least, max(rising, falling))
                    total += least * (
                        ways[0, red] * ways[1, yellow] * ways[2, green] * ways[3, blue]
                    )
    return total / 6**4


@partial(kernel, fastmath=True)
def _average(
    rules: Record, works: Array, outcomes: Array, values: Array, ends: Array, win_probs: Array
) -> None:
    """Average each state's outcome values over the white dice and the colored dice."""
    work, i = works[0], 0
    for state in range(len(win_probs)):
        total = 0.0
        for white_sum in range(2, 13):
            replies = 0
            while i < ends[state] and outcomes[i].white_sum == white_sum:
                if replies == 0 or outcomes[i].others_white != outcomes[i - 1].others_white:
                    work.best[replies] = 0
                    replies += 1
                best = work.best[replies - 1]
                best[outcomes[i].color] = max(best[outcomes[i].color], values[i])
                i += 1
            for white in range(max(white_sum - 6, 1), white_sum // 2 + 1):
                _list_faces(rules, work, replies, white, white_sum - white)
                total += (1 if 2 * white == white_sum else 2) * _mean_over_colors(work, replies)
        win_probs[state] = total / 36
