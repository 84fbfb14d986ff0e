"""Positions and players for the tests, in the words of the games."""

import contextlib
import hashlib
import importlib
import io
import json
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import dicegym
import toy_games  # noqa: F401 (They register themselves.)
from dicegym.envs import qwixx_v0, snowman_v0
from dicegym.envs.core.game import make_game
from dicegym.envs.core.registry import GAMES

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
MODULES = {"qwixx": qwixx_v0, "snowman": snowman_v0}
GYMNASIUM = {"qwixx": "dicegym/Qwixx-v0", "snowman": "dicegym/Snowman-v0"}
PLAYER_COUNTS = [("qwixx", n) for n in range(1, 6)] + [("snowman", n) for n in range(2, 5)]


def _takes(game, num_players):
    with contextlib.suppress(dicegym.InputError):
        return make_game(game, num_players=num_players)


# What the contract tests run on: every registered game, the toy ones too.
ALL_MODULES = {game: importlib.import_module(spec.module) for game, spec in GAMES.items()}
ALL_GYMNASIUM = {game: next(iter(spec.gymnasium_ids)) for game, spec in GAMES.items()}
ALL_PLAYER_COUNTS = [(game, n) for game in GAMES for n in range(1, 9) if _takes(game, n)]
SMALL = {"distance": 2, "points_to_win": 1}
"""The small game of Snowman."""
SHORT = {"locks_to_end": 1, "penalties_to_end": 1, "marks_to_lock": 3}
"""A game of Qwixx that is solved in a second or two."""

COLORS = ("red", "yellow", "green", "blue")
PASS = 44
WAIT, REROLL_ALL, BUILD, BUILD_WILD, FETCH, UNSTACK = 0, 31, 32, 33, 40, 41
PUSH_1, PUSH_2, PUSH_3, FLICK_1, FLICK_2, FLICK_3 = range(34, 40)
WHOLE = ["bottom", "middle", "head"]
SURE = {"fumble": 0, "topple": [0, 0, 0], "flick_off": 0, "throw_off": 0}
"""Snowman's rules with a steady hand."""


def sheet(penalties=0, **rows):
    return {"rows": [list(rows.get(color, [])) for color in COLORS], "penalties": penalties}


def cross(color, number):
    row = COLORS.index(color)
    return 11 * row + (number - 2 if row < 2 else 12 - number)


def qwixx_at(sheets, dice, active=0, phase="white", active_marked=False, rolls=None, **keywords):
    env = qwixx_v0.parallel_env(**{"num_players": len(sheets), "illegal": "raise", **keywords})
    position = {"sheets": sheets, "dice": dice, "active": active, "phase": phase}
    position["active_marked"] = active_marked
    env.reset(seed=0, options={"position": position, "rolls": rolls})
    return env


def player(stack=(), loose=(), progress=0, points=0, fetching=False):
    """Dice that are not named are spent."""
    loose = [*loose, *["spent"] * (5 - len(stack) - len(loose))]
    return {
        "stack": list(stack),
        "loose": loose,
        "progress": progress,
        "points": points,
        "fetching": fetching,
    }


def snowman_at(*players, tick=0, seed=0, **keywords):
    env = snowman_v0.parallel_env(**{"num_players": len(players), "illegal": "raise", **keywords})
    env.reset(seed=seed, options={"position": {"players": list(players), "tick": tick}})
    return env


def play(env, *actions):
    """One step. Returns the rewards and the infos, as lists."""
    _, rewards, _, _, infos = env.step(dict(zip(env.possible_agents, actions, strict=True)))
    return list(rewards.values()), list(infos.values())


def legal(env, seat=0):
    return set(np.flatnonzero(env.observe(f"player_{seat}")["action_mask"]).tolist())


def field(env, name, seat=0):
    return env.observe(f"player_{seat}")["observation"][env.observation_layout[name]]


def scores(env):
    return np.rint(field(env, "scores") * 100).astype(int).tolist()


def random_actions(rng, masks):
    return (rng.random(masks.shape) + masks).argmax(-1)


def fixed_choice(mask, step, seat=0):
    """A legal action that depends on the step and the seat alone. It likes the later ones."""
    options = np.flatnonzero(mask)[-4:]
    return int(options[(step * 7 + step // 3 + seat) % len(options)])


def run_python(*arguments, **keywords):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=280, **keywords)


def cli_json(*arguments):
    """Run `dicegym ARGUMENTS --json` in this process, and return the object that it prints."""
    with (
        mock.patch("sys.argv", ["dicegym", *map(str, arguments), "--json"]),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        try:
            runpy.run_module("dicegym", run_name="__main__")
        except SystemExit as stop:
            assert not stop.code, f"the command's exit code is {stop.code}"
    return json.loads(printed.getvalue())


def digest(*arrays):
    joined = b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)
    return hashlib.sha256(joined).hexdigest()[:16]


def snowman_chance_of(batch):
    """The chance that a batch of Snowman is about to draw, as the simulator takes it."""
    states = batch._engine.states
    streams = 4 * np.arange(batch.num_players)[:, None] + np.arange(3)
    numbers = (64 * states["steps"][:, None, None] + streams + 1).astype(np.uint64)
    bits = states["key"][:, None, None] + np.uint64(0x9E3779B97F4A7C15) * numbers
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    digits = ((bits[..., :1] >> np.uint64(16)) * np.uint64(6**5) >> np.uint64(48)).astype(int)
    uniforms = (bits[..., 1:] >> np.uint64(11)) * 2.0**-53
    return np.concatenate([digits // 6 ** np.arange(5) % 6, uniforms], axis=2)
