"""The exact distribution of a Snowman player's next state after each action.

This is the solver's own copy of the rules. Unlike the env's rules, it works on probabilities and on
one player at a time.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from dicegym.common.compiled.jit import Array
from dicegym.envs.snowman import rules as r
from dicegym.envs.snowman.chance import throws

Rules = Mapping[str, Any]


class Player(NamedTuple):
    """The state of one player, without the points. The fields mean the same as in `rules.STATE`."""

    height: int
    wilds: int
    loose: tuple[int, ...]
    """The faces of the loose dice, sorted."""
    progress: int = 0
    fetching: bool = False

    def holding(self, faces: Iterable[int]) -> "Player":
        """Return this state with other loose dice."""
        return Player(self.height, self.wilds, tuple(sorted(faces)), self.progress, self.fetching)

    def without(self, face: int) -> list[int]:
        """Return the loose faces with one die of this face removed."""
        faces = list(self.loose)
        faces.remove(face)
        return faces


RUINED = Player(0, 0, (r.SPENT,) * r.DICE)
_RUINED_AND_FETCHING = RUINED._replace(fetching=True)
Distribution = tuple[tuple[Player, float], ...]
"""The possible next states of a player, each with its probability."""


def seat_players(states: Array, seat: int, players: Sequence[Player]) -> None:
    """Write `players[i]` into a seat of the env state `states[i]`, or a single player into all."""
    states["height"][:, seat] = [player.height for player in players]
    states["wilds"][:, seat] = [player.wilds for player in players]
    states["progress"][:, seat] = [player.progress for player in players]
    states["fetching"][:, seat] = [player.fetching for player in players]
    faces = range(states["loose"].shape[2])
    states["loose"][:, seat] = [[player.loose.count(face) for face in faces] for player in players]


def _either(prob: float, this: Player, otherwise: Player) -> Distribution:
    """Return the distribution that gives `this` with probability `prob`, and else `otherwise`."""
    return tuple((p, probs) for p, probs in ((this, prob), (otherwise, 1 - prob)) if probs > 0)


@cache
def _reroll(kept: Player, dice: int, throw_off: float) -> Distribution:
    """Return the distribution after throwing `dice` dice. `kept` holds the dice that stay."""
    stay = [
        (kept.holding(kept.loose + faces), (1 - throw_off) * p) for faces, p in throws(dice).items()
    ]
    drop = [
        (kept.holding((*kept.loose, *faces, r.SPENT))._replace(fetching=True), throw_off * p)
        for faces, p in throws(dice - 1).items()
    ]
    return tuple((player, probs) for player, probs in stay + drop if probs > 0)


def unless_hit(player: Player, action: int, rules: Rules) -> Distribution:
    """Return the distribution of a player's next state if no snowball hits the player."""
    if r.WAIT < action <= r.REROLL_ALL:
        kept = [face for place, face in enumerate(player.loose) if not (action >> place) & 1]
        return _reroll(player.holding(kept), action.bit_count(), rules["throw_off"])
    if action in (r.BUILD, r.BUILD_WILD):
        wild = action == r.BUILD_WILD
        built = player.holding(player.without(r.WILD if wild else player.height))._replace(
            height=player.height + 1,
            wilds=player.wilds | (wild << player.height),
        )
        return _either(rules["fumble"] if player.height else 0, RUINED, built)
    if r.is_push(action):
        pushed = player._replace(progress=player.progress + action - r.PUSH + 1)
        return _either(rules["topple"][action - r.PUSH], RUINED, pushed)
    if r.is_flick(action):
        spent = player.holding([*player.without(r.SNOWBALL), r.SPENT])
        return _either(rules["flick_off"], spent._replace(fetching=True), spent)
    if action == r.FETCH:
        return _either(rules["fetch"], player._replace(fetching=False), player)
    if action == r.UNSTACK:
        height = player.height - 1
        below = player.wilds & ((1 << height) - 1)
        player = player.holding([*player.loose, r.SPENT])._replace(
            height=height, wilds=below, progress=0
        )
    return ((player, 1.0),)


def if_hit(player: Player, action: int, rules: Rules) -> Distribution:
    """Return the distribution of a player's next state if a snowball hits the player.

    The player is ruined. Only a flick is still carried out, and may leave the player fetching.
    """
    fetching = rules["flick_off"] if r.is_flick(action) else float(player.fetching)
    return _either(fetching, _RUINED_AND_FETCHING, RUINED)


def hit_prob(action: int, rules: Rules) -> float:
    """Return the probability that one flick hits a player who chose `action`."""
    return float(rules["hit_moving" if r.is_push(action) else "hit_standing"])


def points_for(player: Player, rules: Rules) -> int:
    """Return the points that a player scores in this state, which is 0 before the Pole."""
    return 0 if player.progress < rules["distance"] else 1 if player.wilds else 2


def read_player(states: Array, seat: int) -> Player:
    """Return the state of a seat in the first of an env's states."""
    counts = states["loose"][0, seat].tolist()
    loose = tuple(face for face, count in enumerate(counts) for _ in range(count))
    height, wilds, progress, fetching = (
        states[field].item(0, seat) for field in ("height", "wilds", "progress", "fetching")
    )
    return Player(height, wilds, loose, progress, bool(fetching))


def next_players(players: list[Player], actions: list[int], rules: Rules) -> Iterator[Distribution]:
    """Yield each player's distribution of next states, given the actions of all players.

    Each flick has its own random draws, so these distributions are independent.
    """
    targets = [r.flick_target(a, s, len(players)) for s, a in enumerate(actions) if r.is_flick(a)]
    for seat, (player, action) in enumerate(zip(players, actions, strict=True)):
        spared = (1 - hit_prob(action, rules)) ** targets.count(seat)
        distribution: defaultdict[Player, float] = defaultdict(float)
        for branch, weight in ((unless_hit, spared), (if_hit, 1 - spared)):
            for after, probs in branch(player, action, rules) if weight else ():
                distribution[after] += weight * probs
        yield tuple(distribution.items())
