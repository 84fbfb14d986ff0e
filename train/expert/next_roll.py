"""The roller's win probability in two-player Qwixx, as the mean over all 46,656 coming rolls.

In each roll the other player crosses first, which changes the value only where the two white
choices have no saddle point.
"""

from functools import partial

import numpy as np

from dicegym.agents.qwixx.expert.outcomes import CHOICES
from dicegym.agents.qwixx.expert.value_network import ValueNetwork, sigmoid
from dicegym.common.bitsets import lowest
from dicegym.common.jit import Array, Record, jit_inline, kernel
from dicegym.envs.core.game import Game
from dicegym.envs.qwixx.rules import PASS
from dicegym.envs.qwixx.sheets import ROWS
from .pruning import pruned_outcomes

_GAMES_AT_A_TIME = 128
_WORK = np.dtype(
    [
        ("best", "f4", (CHOICES, PASS + 1)),  # For the other's choice and a color action.
        ("faces", "i8", ROWS),  # For each colored die: how many kinds of face it has,
        ("ways", "i8", (ROWS, 8)),  # how many faces are of each kind,
        ("worth", "f4", (ROWS, 8, CHOICES)),  # and the roller's best with that kind.
    ],
    align=True,
)


def expected_win_probs(
    game: Game, network: ValueNetwork, states: Array, slack: float = 0.2
) -> Array:
    """The dice of `states` are ignored. With this `slack`, an eighth of the outcomes are
    evaluated, and the result is off by about 0.001."""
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
    """What each colored die can be worth after each reply. Faces of no use count as one."""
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
    """The other player takes the reply after which the roller's best is least."""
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
