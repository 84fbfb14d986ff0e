"""The best mean score in each variant of solitaire Qwixx, and what `optimal` scores in play.

    python benchmarks/optima.py [VARIANT ...]

The solver has its own copy of the rules, and the games are played by the env's. With an empty
DICEGYM_CACHE, the seconds are the processor time of solving.
"""

import sys
import time

import dicegym
from dicegym.envs.core.game import make_game
from dicegym.solvers.qwixx.table import bytes_needed

GAMES = 400_000


def row(variant):
    rules = {"num_players": 1, "variant": variant}
    start = time.process_time()
    try:
        optimal = dicegym.load_agent("optimal", "qwixx", **rules)
    except dicegym.InputError as error:
        return [str(error), "", "", ""]
    seconds = time.process_time() - start
    (result,) = dicegym.match("qwixx", [optimal], GAMES, **rules).agents
    played = f"{result.mean_score:.2f} ± {result.mean_score_ci[1] - result.mean_score:.2f}"
    size = bytes_needed(make_game("qwixx", **rules)) / 2**30
    return [f"{optimal.solution.value:.4f}", played, f"{size:.2f}", f"{seconds:.0f}"]


if __name__ == "__main__":
    print(f"| variant | optimum | `optimal` in {GAMES:,} games | GiB | seconds |")
    print("|---|---|---|---|---|")
    for variant in sys.argv[1:] or ["classic", *make_game("qwixx").variants]:
        print(f"| `{variant}` | {' | '.join(row(variant))} |", flush=True)
