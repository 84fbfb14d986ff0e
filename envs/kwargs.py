"""The types of the envs' keyword arguments, for editors and type checkers.

A test checks that these classes agree with the keywords that the games really take.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

RENDER_MODES = ("ansi", "rgb_array", "human")
RuleVariations = Sequence[Mapping[str, object]] | Callable[[int], Mapping[str, object]] | str


class EnvOptions(TypedDict, total=False):
    reward: str
    illegal: str
    mask_in: str
    features: str
    render_mode: str | None


class Players(TypedDict, total=False):
    num_players: int


class _Qwixx(TypedDict, total=False):
    sheet: str | Sequence[str]
    marks_to_lock: int
    locks_to_end: int
    penalties_to_end: int
    penalty_points: int
    row_points: Sequence[int]
    variant: str
    observe_rules: bool


class _Snowman(TypedDict, total=False):
    distance: int
    points_to_win: int
    max_cycles: int
    topple: Sequence[float]
    fumble: float
    hit_standing: float
    hit_moving: float
    flick_off: float
    throw_off: float
    fetch: float
    observe_rules: bool


class QwixxRules(_Qwixx, Players): ...


class SnowmanRules(_Snowman, Players): ...


class QwixxKwargs(_Qwixx, EnvOptions): ...


class SnowmanKwargs(_Snowman, EnvOptions): ...


class AnyRules(QwixxRules, SnowmanRules): ...


class AnyKwargs(AnyRules, EnvOptions): ...
