"""What it costs to leave the plain paths: wrappers, other opponents, positions and records.

Run it on an idle machine, with `make bench`. A figure is the median of interleaved rounds. Words on
the command line pick the rows that contain one of them.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gymnasium
from pettingzoo.utils import BaseParallelWrapper

import dicegym
from paths import BATCH, GAMES, medians, print_table, replayed, single, timed

RECORDED_GAMES = 10_000


def behind_a_wrapper(game, envs=64):
    venv = dicegym.to_sb3(lambda: BaseParallelWrapper(GAMES[game].parallel_env()), envs)
    return replayed(lambda: (venv.seed(0), venv.reset()), venv.step, venv.action_masks, envs, 40)


def against(opponents, game):
    return single(f"dicegym/{game.title()}-v0", 2000, opponents=opponents)


def match(game, env):
    return lambda: BATCH / timed(lambda: dicegym.match(env, ["heuristic"] * 2, BATCH))


def reset_at_a_position(game):
    batch = dicegym.make_batch(game, BATCH)
    batch.reset(seed=0)
    options = {"position": batch.position(0)}
    return lambda: BATCH / timed(lambda: batch.reset(seed=1, options=options))


def reset_with_seeds(game):
    envs = gymnasium.make_vec(f"dicegym/{game.title()}-v0", num_envs=BATCH)
    return lambda: BATCH / timed(lambda: envs.reset(seed=list(range(BATCH))))


def record_of(game, folder):
    if not (path := folder / f"{game}.jsonl").exists():
        dicegym.match(game, ["heuristic", "ppo"], RECORDED_GAMES, record=path)
    return path


def read(game, folder):
    path = record_of(game, folder)
    return lambda: RECORDED_GAMES / timed(lambda: sum(1 for _ in dicegym.read_record(path)))


def command(*arguments, output=None, status=0):
    def run():
        line = [sys.executable, "-m", "dicegym", *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        assert done.returncode == status, done.stderr
        if output:
            output.unlink()

    return lambda: 1 / timed(run)


def export(game, folder):
    output = folder / "steps.npz"
    return command("export", record_of(game, folder), "--npz", output, output=output)


def replay(game, folder):
    return command("replay", record_of(game, folder), "--game", RECORDED_GAMES)


def second_grade(game):
    return lambda: 1 / timed(lambda: dicegym.grade(game, "heuristic", 50))


def rows_for_both_games(folder):
    """Map each row's title to a function that makes its measurement for a game."""
    bots = {"heuristic": 0.8, "random": 0.2}
    games = f"{RECORDED_GAMES:,} games"
    return {
        "`to_sb3` behind a wrapper, µs a step": behind_a_wrapper,
        "`gymnasium.make` against `heuristic`, µs a step": partial(against, "heuristic"),
        "`gymnasium.make` against a mixture of bots, µs a step": partial(against, bots),
        "`gymnasium.make` against `ppo`, µs a step": partial(against, "ppo"),
        "`match` by the game's name, µs a game": lambda game: match(game, game),
        "`match` on a function, µs a game": lambda game: match(game, GAMES[game].parallel_env),
        "a batch's `reset` at a position, µs a game": reset_at_a_position,
        "`make_vec`'s `reset` with a list of seeds, µs a game": reset_with_seeds,
        "`read_record`, µs a game": partial(read, folder=folder),
        f"`dicegym export --npz` of {games}, seconds": partial(export, folder=folder),
        f"`dicegym replay` of the last of {games}, seconds": partial(replay, folder=folder),
    }


OTHER_ROWS = {
    "a second `grade` of 50 solitaire games, seconds": lambda: second_grade("qwixx"),
    "`dicegym benchmark --list`, seconds": lambda: command("benchmark", "standard-v1", "--list"),
    "`dicegym train` with a wrong name, seconds": lambda: command("train", "qwix", status=2),
}


def column(rows, *arguments):
    words = sys.argv[1:] or [""]
    rates = {row: make(*arguments) for row, make in rows.items() if any(w in row for w in words)}
    return {
        row: f"{(1e6 if 'µs' in row else 1) / rate:.3g}" for row, rate in medians(rates).items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print_table({game: column(rows_for_both_games(Path(temporary)), game) for game in GAMES})
    print()
    print_table({"": column(OTHER_ROWS)})
