"""A counter-based RNG: each draw is a function of (seed, slot, episode), a stream and an index.

There is no generator state, so no draw depends on how many came before it. Changing anything here
changes every game, and needs new env versions.
"""

import hashlib
import secrets
from typing import Any, TypeAlias

import numpy as np

from dicegym.common.checks import integer
from dicegym.common.jit import Array, Record, jit_inline, kernel

Bits: TypeAlias = Any
"""64 random bits, as an unsigned integer."""

_STREAMS = 64
_FIRST_AGENT_STREAM = 32  # Games use the streams below it.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def seed_bits(seed: object) -> int:
    """A user's seed as 64 bits. `None` draws one from the system."""
    if seed is None:
        return secrets.randbits(64)
    number = integer("seed", seed, 0)
    if number < 2**64:
        return number
    return int.from_bytes(hashlib.blake2b(hex(number).encode(), digest_size=8).digest())


@jit_inline
def _mix(bits: Bits) -> Bits:
    """The output function of SplitMix64 (Steele, Lea and Flood, with Stafford's constants)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit_inline
def game_key(seed: Bits, slot: int, episode: int) -> Bits:
    key = _mix(np.uint64(seed) + _GOLDEN)
    key = _mix(key + _GOLDEN * np.uint64(slot + 1))
    return _mix(key + _GOLDEN * np.uint64(episode + 1))


@jit_inline
def draw(key: Bits, stream: int, index: int) -> Bits:
    """Draw number `index` of one of a game's streams."""
    return _mix(key + _GOLDEN * np.uint64(index * _STREAMS + stream + 1))


@jit_inline
def below(bits: Bits, count: int) -> int:
    """Uniform on 0 .. count - 1, for a count under 2**16."""
    return int(np.int64(((bits >> np.uint64(16)) * np.uint64(count)) >> np.uint64(48)))


@jit_inline
def uniform(bits: Bits) -> float:
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@jit_inline
def noise_of(episode: Record, seat: int) -> float:
    """Draw the number in [0, 1) that decides the choice of a seat's agent at this step."""
    key = game_key(episode.seed, episode.slot, episode.episode)
    lap, seat = divmod(seat, _STREAMS - _FIRST_AGENT_STREAM)
    return uniform(draw(key + np.uint64(lap), _FIRST_AGENT_STREAM + seat, episode.steps))


@kernel
def agent_noise(episodes: Array, env_ids: Array, seats: Array, noise: Array) -> None:
    for i in range(len(env_ids)):
        noise[i] = noise_of(episodes[env_ids[i]], seats[i])


@kernel
def seating_lots(episodes: Array, env_ids: Array, lots: Array) -> None:
    """For each game, numbers in [0, 1) that decide who sits where. They last for its episode."""
    for i in range(len(env_ids)):
        episode = episodes[env_ids[i]]
        key = _mix(game_key(episode.seed, episode.slot, episode.episode))  # Apart from the dice.
        for index in range(lots.shape[1]):
            lots[i, index] = uniform(draw(key, 0, index))
