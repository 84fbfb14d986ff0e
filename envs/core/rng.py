"""A counter-based RNG: each draw is a function of (seed, slot, episode), a stream and an index.

There is no generator state, so no draw depends on how many came before it. Changing anything here
changes every game, and needs new env versions.
"""

import hashlib
import secrets
from typing import Any, TypeAlias

import numpy as np

from dicegym.common.checks import integer
from dicegym.common.compiled.jit import Array, Record, jit_inline, kernel

Bits: TypeAlias = Any
"""64 random bits, as an unsigned integer."""

_STREAMS = 64
_FIRST_AGENT_STREAM = 32  # The rules of a game use the streams below this one.
# The streams of `_set_up_draw`. It hashes the key again, so they do not overlap the other streams.
_SEATING, _START_STATE = range(2)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def seed_bits(seed: object) -> int:
    """Convert a user's seed to 64 bits. For `None`, draw a seed from the operating system."""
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
    """Hash a seed, a slot and an episode into the key from which the episode's draws are made.

    The slot is the game's index among all games of that seed. See `stepping/numbering.py`.
    """
    key = _mix(np.uint64(seed) + _GOLDEN)
    key = _mix(key + _GOLDEN * np.uint64(slot + 1))
    return _mix(key + _GOLDEN * np.uint64(episode + 1))


@jit_inline
def draw(key: Bits, stream: int, index: int) -> Bits:
    """Return the random bits at position `index` in one of an episode's streams."""
    return _mix(key + _GOLDEN * np.uint64(index * _STREAMS + stream + 1))


@jit_inline
def below(bits: Bits, count: int) -> int:
    """Convert random bits to a uniform integer from 0 to `count` - 1, for `count` < 2**16."""
    return int(np.int64(((bits >> np.uint64(16)) * np.uint64(count)) >> np.uint64(48)))


@jit_inline
def uniform(bits: Bits) -> float:
    """Convert random bits to a uniform number in [0, 1)."""
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@jit_inline
def noise_of(episode: Record, seat: int) -> float:
    """Draw the number in [0, 1) with which a seat's agent samples its action at this step."""
    key = game_key(episode.seed, episode.slot, episode.episode)
    # A third-party env can have more seats than there are streams. Each further group of seats
    # gets another key.
    group, seat = divmod(seat, _STREAMS - _FIRST_AGENT_STREAM)
    return uniform(draw(key + np.uint64(group), _FIRST_AGENT_STREAM + seat, episode.steps))


@kernel
def agent_noise(episodes: Array, env_ids: Array, seats: Array, noise: Array) -> None:
    """Fill `noise` with `noise_of` for each pair of an env id and a seat."""
    for i in range(len(env_ids)):
        noise[i] = noise_of(episodes[env_ids[i]], seats[i])


@jit_inline
def _set_up_draw(key: Bits, stream: int, index: int) -> float:
    """Draw a number in [0, 1) that is fixed for the whole episode and independent of its dice."""
    return uniform(draw(_mix(key), stream, index))


@jit_inline
def start_state_index(key: Bits, count: int) -> int:
    """Draw which of `count` start states the episode with this key starts from."""
    return int(_set_up_draw(key, _START_STATE, 0) * count)


@kernel
def seating_lots(episodes: Array, env_ids: Array, lots: Array) -> None:
    """Fill a row of `lots` for each game with random numbers, used to assign agents to seats."""
    for i in range(len(env_ids)):
        episode = episodes[env_ids[i]]
        key = game_key(episode.seed, episode.slot, episode.episode)
        for index in range(lots.shape[1]):
            lots[i, index] = _set_up_draw(key, _SEATING, index)
