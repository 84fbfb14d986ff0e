"""What these examples share: a game that can be learned within minutes, and a final test."""

import sys
from types import SimpleNamespace

import dicegym
from dicegym.envs import qwixx_v0, snowman_v0

GAME = sys.argv[1] if len(sys.argv) > 1 else "qwixx"
MODULE, ENV_ID, RULES = {
    "qwixx": (qwixx_v0, "dicegym/Qwixx-v0", {}),
    "snowman": (
        snowman_v0,
        "dicegym/Snowman-v0",
        {"distance": 1, "points_to_win": 1, "max_cycles": 100},
    ),
}[GAME]


def must_beat_random(act):
    """`act` maps a batch of observations and masks to actions. An illegal one raises."""
    players = [SimpleNamespace(act=act), "random"]
    result = dicegym.match(GAME, players, 1000, seed=10**6, illegal="raise", **RULES).agents[0]
    print(f"{GAME}: a win share of {result.win_share:.1%} against random")
    if result.win_share < 0.8:
        sys.exit("That is too little.")
