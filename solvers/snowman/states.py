"""Numbers all states of one Snowman player, and tabulates where each action leads.

An *afterstate* is a probability distribution over a player's next states. Many actions share an
afterstate, such as all rerolls that keep the same faces. Actions with exactly the same effect are
merged into one *option*.

Once it is known who is hit by a snowball, the two players' next states are independent. So one
array of expected values over pairs of afterstates serves every pair of actions.
"""

import itertools
from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.bitsets import lowest
from dicegym.common.compiled.jit import Array, Record, jit_inline
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import Game
from dicegym.envs.snowman import rules as r
from dicegym.envs.stepping.engine import Engine
from . import transitions
from .transitions import Distribution, Player

MAX_OPTIONS = 36
OPTION = np.dtype(
    [
        ("after", "u4"),  # The afterstate if no snowball hits the player.
        ("after_hit", "u4"),  # The afterstate if a snowball hits.
        ("hit_prob", "f4"),  # The probability that a flick at this player hits.
        ("action", "u1"),  # The lowest action that has this effect.
        ("flicks", "?"),
        ("waits", "?"),
    ],
    align=True,
)


class Moves(NamedTuple):
    """One player's options and afterstates, as arrays that kernels can read.

    The afterstates form a sparse matrix. Afterstate k leads to the states `targets[i]` with the
    probabilities `probs[i]`, for i from `starts[k]` up to `starts[k + 1]`.
    """

    options: Array
    """The `OPTION` records of each state. If they are legal, waiting is first and flicking is last.
    """
    counts: Array
    """Each state's number of options: if the opponent's stack is too low to hit, and if it is not.
    """
    can_be_hit: Array
    """For each state, 1 if its stack is high enough to be hit, and otherwise 0."""
    starts: Array
    targets: Array
    probs: Array


def count_states(distance: int) -> int:
    """Return the number of one player's states without listing them."""
    return 1596 + 140 * distance


@jit_inline
def state_key(state: Record, seat: int) -> int:
    """Return an integer that identifies a seat's state, for looking up its number.

    Only the lowest wild is included, because wilds above it do not affect the game.
    """
    key = state.progress[seat] * 4 + state.height[seat]
    key = (key * 4 + lowest(state.wilds[seat] | (1 << r.WHOLE))) * 2 + state.fetching[seat]
    return int((key << (4 * r.DICE)) | (r.loose_faces(state, seat) & 0xFFFFF))


def _all_players(distance: int) -> list[Player]:
    """List all states of one player, sorted by the height of the stack and then by progress."""
    return [
        Player(height, wilds, loose, progress, fetching)
        for height in range(r.WHOLE + 1)
        for progress in range(distance if height == r.WHOLE else 1)
        for wilds in (0, *(1 << level for level in range(height)))
        for loose in itertools.combinations_with_replacement(range(r.NUM_FACES), r.DICE - height)
        for fetching in (False, True)[: 1 + (r.SPENT in loose)]
    ]


class PlayerStates:
    """All states of one player, numbered from 0 to `count - 1`, and their `moves`.

    The two extra numbers `count` and `count + 1` stand for reaching the Pole with a snowman that is
    worth 1 point and 2 points. `start` is the number of the state in which every round starts.
    """

    def __init__(self, game: Game) -> None:
        self.game = game
        self.players = _all_players(game.rules["distance"])
        self.count = len(self.players)
        self._numbers = {player: number for number, player in enumerate(self.players)}
        self.start = self._numbers[transitions.RUINED]
        self._afterstates: dict[Distribution, int] = {}
        self._entries: list[list[tuple[int, float]]] = []

        # Get the legal actions from the env's own rules. Game i has state i in seat 0, facing a
        # snowman that can be hit.
        self.engine = Engine(EnvConfig.of(game), self.count, all_features=True)
        self.engine.reset(seed=0)
        transitions.seat_players(self.engine.states, 0, self.players)
        transitions.seat_players(self.engine.states, 1, self.players[-1:])
        self.engine.sync_outputs(self.engine.all_env_ids)
        masks = self.engine.out.masks[:, 0]
        self.observations = self.engine.out.observations[:, 0].copy()
        options = np.zeros((self.count, MAX_OPTIONS), OPTION)
        self.option_of = np.zeros(masks.shape, np.int64)
        """For each state and action, the index of its option. Illegal actions get option 0."""
        counts = [self._fill(state, masks[state], options[state]) for state in range(self.count)]
        targets, probs = zip(*itertools.chain(*self._entries), strict=True)
        self.moves = Moves(
            options,
            np.column_stack([np.array(counts) - masks[:, r.FLICK], counts]),
            np.array([player.height >= 2 for player in self.players]).astype(np.int64),
            np.cumsum([0, *map(len, self._entries)]),
            np.array(targets, np.uint32),
            np.array(probs, np.float32),
        )

    def number(self, player: Player) -> int:
        """Return the number of a player's state, which may be an arrival at the Pole."""
        if points := transitions.points_for(player, self.game.rules):
            return self.count + points - 1
        if player not in self._numbers:
            player = player._replace(wilds=player.wilds & -player.wilds)
        return self._numbers[player]

    def stages(self) -> list[tuple[Array, Array]]:
        """Group the states by height plus progress, starting with those nearest to the Pole.

        Return each group's states, and the afterstates that their options lead to.
        """
        reached = np.array([player.height + player.progress for player in self.players])
        groups = [np.flatnonzero(reached == stage) for stage in np.unique(reached)[::-1]]
        options = self.moves.options
        return [(g, np.union1d(options["after"][g], options["after_hit"][g])) for g in groups]

    def _fill(self, state: int, mask: Array, options: Array) -> int:
        """Write a state's distinct options into `options`, and return their number."""
        player, rules = self.players[state], self.game.rules
        seen: dict[tuple[int, int, float, bool, bool], int] = {}
        for action in sorted(np.flatnonzero(mask).tolist(), key=r.is_flick):
            after = self._afterstate(transitions.unless_hit(player, action, rules))
            after_hit = self._afterstate(transitions.if_hit(player, action, rules))
            hit_prob = transitions.hit_prob(action, rules)
            effect = after, after_hit, hit_prob, r.is_flick(action), action == r.WAIT
            if effect not in seen:
                options[len(seen)] = (*effect[:3], action, *effect[3:])
                seen[effect] = len(seen)
            self.option_of[state, action] = seen[effect]
        return len(seen)

    def _afterstate(self, distribution: Distribution) -> int:
        """Return the number of an afterstate, adding it to the list if it is new."""
        number = self._afterstates.setdefault(distribution, len(self._entries))
        if number == len(self._entries):
            self._entries.append([(self.number(player), probs) for player, probs in distribution])
        return number
