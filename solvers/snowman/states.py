"""One player's states, numbered, and where each of their actions leads.

An *afterstate* is a distribution over a player's next states. Many actions share one: all rerolls
that keep the same dice, for instance. Given the hits, the two players' moves are independent, so
one array of values over pairs of afterstates serves every pair of actions.
"""

import itertools
from typing import NamedTuple

import numpy as np

from dicegym.common.bitsets import lowest
from dicegym.common.jit import Array, Record, jit_inline
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.engine import Engine
from dicegym.envs.core.game import Game
from dicegym.envs.snowman import rules as r
from . import transitions
from .transitions import Distribution, Player

MAX_OPTIONS = 36
OPTION = np.dtype(
    [
        ("after", "u4"),
        ("after_hit", "u4"),
        ("hit_prob", "f4"),
        ("action", "u1"),
        ("flicks", "?"),
        ("waits", "?"),
    ],
    align=True,
)


class Moves(NamedTuple):
    """What the solvers' kernels read. Afterstate k is entries `starts[k]` to `starts[k + 1]`."""

    options: Array
    """For each state, its distinct actions. Waiting comes first, and flicking last."""
    counts: Array
    """Each state's options: against a stack too low to hit, and against a higher one."""
    can_be_hit: Array
    starts: Array
    targets: Array
    probs: Array


def count_states(distance: int) -> int:
    return 1596 + 140 * distance


@jit_inline
def state_key(state: Record, seat: int) -> int:
    """A number for a player's state. Wilds above the lowest change nothing."""
    key = state.progress[seat] * 4 + state.height[seat]
    key = (key * 4 + lowest(state.wilds[seat] | (1 << r.WHOLE))) * 2 + state.fetching[seat]
    return int((key << (4 * r.DICE)) | (r.loose_faces(state, seat) & 0xFFFFF))


def _all_players(distance: int) -> list[Player]:
    """Sorted by how far they have come."""
    return [
        Player(height, wilds, loose, progress, fetching)
        for height in range(r.WHOLE + 1)
        for progress in range(distance if height == r.WHOLE else 1)
        for wilds in (0, *(1 << level for level in range(height)))
        for loose in itertools.combinations_with_replacement(range(r.NUM_FACES), r.DICE - height)
        for fetching in (False, True)[: 1 + (r.SPENT in loose)]
    ]


class States:
    """States `count` and `count + 1` stand for arriving at the Pole with 1 and with 2 points."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.players = _all_players(game.rules["distance"])
        self.count = len(self.players)
        self._numbers = {player: number for number, player in enumerate(self.players)}
        self.start = self._numbers[transitions.RUINED]
        self._afterstates: dict[Distribution, int] = {}
        self._entries: list[list[tuple[int, float]]] = []

        # The masks against a snowman that can be hit come from the env's own rules.
        self.engine = Engine(EnvConfig.of(game), self.count, all_features=True)
        self.engine.reset(seed=0)
        transitions.seat_players(self.engine.states, 0, self.players)
        transitions.seat_players(self.engine.states, 1, self.players[-1:])
        self.engine.sync_outputs(self.engine.all_env_ids)
        masks = self.engine.out.masks[:, 0]
        self.observations = self.engine.out.observations[:, 0].copy()
        options = np.zeros((self.count, MAX_OPTIONS), OPTION)
        self.option_of = np.zeros(masks.shape, np.int64)
        """For each state and action, the option that it amounts to. Illegal ones: the first."""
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
        if points := transitions.points_for(player, self.game.rules):
            return self.count + points - 1
        if player not in self._numbers:
            player = player._replace(wilds=player.wilds & -player.wilds)
        return self._numbers[player]

    def stages(self) -> list[tuple[Array, Array]]:
        """The states in groups, from the Pole backwards, each with the afterstates that it uses."""
        reached = np.array([player.height + player.progress for player in self.players])
        groups = [np.flatnonzero(reached == stage) for stage in np.unique(reached)[::-1]]
        options = self.moves.options
        return [(g, np.union1d(options["after"][g], options["after_hit"][g])) for g in groups]

    def _fill(self, state: int, mask: Array, options: Array) -> int:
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
        number = self._afterstates.setdefault(distribution, len(self._entries))
        if number == len(self._entries):
            self._entries.append([(self.number(player), probs) for player, probs in distribution])
        return number
