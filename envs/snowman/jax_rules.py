"""The rules of Snowman Dice in JAX. Tests check that they agree with `rules.py`."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dicegym.common.compiled.jit import Record
from dicegym.envs.functional.rules import (
    Digits,
    JaxRules,
    Scalar,
    digit,
    faces_of,
    pack,
    pick,
    select_tree,
)
from . import rules as r
from .draws import CHANCE_COLUMNS
from .game import Snowman

_ALL_SPENT = r.DICE << (4 * r.SPENT)


class Player(NamedTuple):
    loose: Array
    """Four bits for each face: how many of the loose dice show that face."""
    height: Array
    wilds: Array
    """One bit for each level of the snowman, which is set if a wild stands in for that level."""
    progress: Array
    fetching: Array

    @classmethod
    def ruined(cls) -> "Player":
        """Return a player with no snowman and only spent dice, as at the start of a round."""
        zero = jnp.int32(0)
        return cls(jnp.int32(_ALL_SPENT), zero, zero, zero, jnp.bool_(False))

    def has(self, face: Scalar) -> Array:
        return digit(self.loose, face, 4) > 0

    def faces(self) -> list[Array]:
        """List the faces of the loose dice in sorted order, padded with `NUM_FACES`."""
        # Digit f of the product is a running total: the number of dice that show face f or lower.
        totals = self.loose * 0x1111111
        # The die at sorted place p shows face k if exactly k of those totals are at most p. So each
        # total adds 1 to the digits of all places from its own value on.
        shifted = [0x11111 << (4 * digit(totals, face, 4)) for face in range(r.NUM_FACES)]
        faces = sum(shifted[1:], shifted[0])
        return [digit(faces, place, 4) for place in range(r.DICE)]


class Board(NamedTuple):
    players: tuple[Player, ...]
    scores: tuple[Array, ...]


def _one(face: Scalar) -> Scalar:
    """Return what one die with this face adds to `Player.loose`."""
    return 1 << (4 * face)


def _is_push(action: Array) -> Array:
    return (action >= r.PUSH) & (action < r.FLICK)


class SnowmanInJax(JaxRules[Board]):
    def __init__(self, game: Snowman) -> None:
        super().__init__(game)
        self.chance_shape = self.players, CHANCE_COLUMNS

    def start(self, key: Array) -> Board:
        return Board((Player.ruined(),) * self.players, (jnp.int32(0),) * self.players)

    def board_of(self, record: Record) -> Board:
        players = [
            Player(
                pack(record["loose"][seat, : r.NUM_FACES], 4),
                jnp.int32(record["height"][seat]),
                jnp.int32(record["wilds"][seat]),
                jnp.int32(record["progress"][seat]),
                jnp.bool_(record["fetching"][seat]),
            )
            for seat in range(self.players)
        ]
        return Board(tuple(players), tuple(map(jnp.int32, record["score"][: self.players])))

    def sample_chance(self, key: Array) -> Array:
        bits = jax.random.bits(key, (3, self.players), jnp.uint32)
        uniforms = (bits[1:] >> 8).astype(jnp.float32) * 2.0**-24
        return jnp.stack([*faces_of(bits[0], r.DICE), *uniforms], axis=1, dtype=jnp.float32)

    def play(self, board: Board, actions: Sequence[Array], chance: Array) -> Board:
        """Play one step: flicks, then the actions of players who were not hit, then scoring."""
        rules, players = self.rules, []
        for seat, (player, action) in enumerate(zip(board.players, actions, strict=True)):
            hit = jnp.where(_is_push(action), rules["hit_moving"], rules["hit_standing"])
            is_hit = jnp.bool_(False)
            for offset in range(1, self.players):
                thrower = (seat - offset) % self.players
                is_hit |= (actions[thrower] == r.FLICK + offset - 1) & (chance[thrower, 5] < hit)
            flicks = (action >= r.FLICK) & (action < r.FETCH)
            player = player._replace(
                loose=player.loose + flicks * (_one(r.SPENT) - _one(r.SNOWBALL)),
                fetching=player.fetching | (flicks & (chance[seat, 6] < rules["flick_off"])),
            )
            ruined = Player.ruined()._replace(fetching=player.fetching)
            players.append(select_tree(is_hit, ruined, self._act(player, action, chance[seat])))
        gains = [(p.progress >= rules["distance"]) * (1 + jnp.int32(p.wilds == 0)) for p in players]
        return Board(
            tuple(select_tree(sum(gains) > 0, Player.ruined(), player) for player in players),
            tuple(score + gain for score, gain in zip(board.scores, gains, strict=True)),
        )

    def _act(self, player: Player, action: Array, chance: Array) -> Player:
        """Carry out any action but a flick. `chance` is this player's row of random outcomes."""
        rules, (*thrown, success, off_table) = self.rules, chance
        loose, height, wilds, progress, fetching = player

        # The action number of a reroll is a bit set of the chosen dice, in their sorted order.
        picked = action * (action <= r.REROLL_ALL)
        dropped = (off_table < rules["throw_off"]) * (picked & -picked)
        for place, face in enumerate(player.faces()):
            new = jnp.where(digit(dropped, place), r.SPENT, jnp.int32(thrown[place]))
            loose += digit(picked, place) * (_one(new) - _one(face))

        with_wild = action == r.BUILD_WILD
        builds, unstacks = with_wild | (action == r.BUILD), action == r.UNSTACK
        loose += unstacks * _one(r.SPENT) - builds * _one(jnp.where(with_wild, r.WILD, height))
        new_height = height + builds - unstacks
        wilds = (wilds | jnp.int32(with_wild) << height) & ((1 << new_height) - 1)
        progress = ~unstacks * progress + _is_push(action) * (action - r.PUSH + 1)
        fetching = (dropped > 0) | (fetching & ~((action == r.FETCH) & (success < rules["fetch"])))

        fumbles = builds & (height > 0) & (success < rules["fumble"])
        topples = _is_push(action) & (success < pick(rules["topple"], action - r.PUSH))
        after = Player(loose, new_height, wilds, progress, fetching)
        return select_tree(fumbles | topples, Player.ruined(), after)

    def winners(self, board: Board) -> list[Array]:
        return [score >= self.rules["points_to_win"] for score in board.scores]

    def _seats_from(self, seat: int) -> list[int]:
        """List all seats in their order of play, starting with this one."""
        return [(seat + offset) % self.players for offset in range(self.players)]

    def legal(self, board: Board, seat: int) -> list[Digits]:
        own, *others = (board.players[each] for each in self._seats_from(seat))
        is_whole, all_spent = own.height == r.WHOLE, own.loose == _ALL_SPENT
        is_free = ~own.fetching & ~all_spent
        # One bit for each of the actions 0 to 31: waiting, and rerolling each subset of the loose
        # dice. The sign bit is the reroll of all five dice.
        rerolls = jnp.where(own.height == 0, -1, (1 << (1 << (r.DICE - own.height))) - 1)
        rerolls = is_free * rerolls | jnp.int32(all_spent & ~own.fetching) << r.REROLL_ALL
        flicks = [own.has(r.SNOWBALL) & (other.height >= 2) for other in others]
        moves: list[Scalar] = [
            *(~is_whole & own.has(face) for face in (own.height, r.WILD)),
            *[is_whole & own.has(r.ARROW)] * r.SPEEDS,
            *flicks,
            *[False] * (r.MAX_PLAYERS - self.players),
        ]
        rest = [*(is_free & move for move in moves), own.fetching, is_free & (own.height > 0)]
        return [Digits(rerolls, 32), *map(Digits, rest)]

    def observe(self, board: Board, seat: int, derived: bool) -> list[Digits]:
        rules, players = self.rules, [board.players[each] for each in self._seats_from(seat)]
        scores = [board.scores[each] for each in self._seats_from(seat)]
        fields = [
            *(Digits(digit(1 << face, 0, r.NUM_FACES), r.NUM_FACES) for face in players[0].faces()),
            *(Digits((1 << each.height) - 1, r.WHOLE) for each in players),
            *(Digits(each.wilds & -each.wilds, r.WHOLE) for each in players),
            *(Digits(each.loose, r.NUM_FACES, 4, r.DICE) for each in players),
            *(Digits(each.progress, 1, 10, rules["distance"]) for each in players),
            *(Digits(score, 1, 10, rules["points_to_win"] + 1) for score in scores),
            *(Digits(each.fetching) for each in players),
        ]
        if derived:
            for each, score in zip(players, scores, strict=True):
                builds = (each.height < r.WHOLE) & (each.has(each.height) | each.has(r.WILD))
                would_win = score + 1 + (each.wilds == 0) >= rules["points_to_win"]
                fields += map(Digits, (builds, each.has(r.ARROW), each.has(r.SNOWBALL), would_win))
        return fields
