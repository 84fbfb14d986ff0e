"""The batch rate of each Qwixx variant beside the classic game's, and the time to the first step.

Run it on an idle machine. Rates are in processor time, from interleaved rounds on one core. With
`--baseline FOLDER`, a folder that holds another version of the package, the classic game is also
measured in that version.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import dicegym

BATCH, STEPS, ROUNDS = 4096, 100, 15
VARIANTS = ["mixx-a", "mixx-b", "connected", "bonus-a", "bonus-b"]
VARIANTS += ["sprint", "marathon", "sudden-death", "flat", "shuffled"]
FIRST_STEP = """from dicegym.envs import qwixx_v0
env = qwixx_v0.env(**{})
env.reset(seed=0)
env.step(44)"""


class Recorded:
    """A batch with random legal actions worked out ahead, so that `step` is timed alone."""

    def __init__(self, **rules):
        rng = np.random.default_rng(0)
        self.batch = dicegym.make_batch("qwixx", BATCH, copy=False, **rules)
        masks, self.actions = self.batch.reset(seed=0).masks, []
        for step in range(30 + STEPS):
            if step == 30:  # The games are out of step with each other by now.
                self.start, self.actions = self.batch.snapshot(), []
            self.actions.append((rng.random(masks.shape, np.float32) + masks).argmax(-1))
            masks = self.batch.step(self.actions[-1]).masks

    def rate(self):
        self.batch.restore(self.start)
        start = time.process_time()
        for actions in self.actions:
            self.batch.step(actions)
        return BATCH * STEPS / (time.process_time() - start)


class Baseline:
    """The classic game of another version, in a process that plays a round when it is asked."""

    def __init__(self, folder, players):
        command = [sys.executable, __file__, "--serve", "--players", str(players)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, env=with_package(folder), **pipes)
        self.rate()

    def rate(self):
        print(file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


def with_package(folder):
    return os.environ | ({"PYTHONPATH": os.path.realpath(folder)} if folder else {})


def first_step_seconds(rules, folder=None):
    """Time the first step with an empty cache of compiled code, and then with a full cache."""
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        env = with_package(folder) | {"NUMBA_CACHE_DIR": cache}
        for _ in range(4):
            before = sum(os.times()[2:4])
            command = [sys.executable, "-c", FIRST_STEP.format(rules)]
            subprocess.run(command, env=env, cwd=cache, check=True)
            seconds.append(sum(os.times()[2:4]) - before)
    return seconds[0], statistics.median(seconds[1:])


def print_rates(players, baseline):
    games = {"classic": Recorded(num_players=players)}
    if baseline:
        games["classic, in the baseline"] = Baseline(baseline, players)
    games |= {name: Recorded(num_players=players, variant=name) for name in VARIANTS}
    games["observe_rules"] = Recorded(num_players=players, observe_rules=True)
    # Interleave the variants, so that a slow spell of the machine affects them all alike.
    rounds = [{name: game.rate() for name, game in games.items()} for _ in range(ROUNDS)]
    print("| | million game steps a second | share of classic | quartiles |\n|---|---|---|---|")
    for name in games:
        rate = statistics.median(one[name] for one in rounds)
        low, share, high = statistics.quantiles(one[name] / one["classic"] for one in rounds)
        print(f"| {name} | {rate / 1e6:.2f} | {share:.2f} | {low:.2f} to {high:.2f} |")
    if baseline:
        games["classic, in the baseline"].process.communicate()


def print_start_up(baseline):
    starts = {"classic": ({}, None), "bonus-a": ({"variant": "bonus-a"}, None)}
    starts |= {"classic, in the baseline": ({}, baseline)} if baseline else {}
    print("\n| seconds to the first step | first compile | warm |\n|---|---|---|")
    for name, arguments in starts.items():
        cold, warm = first_step_seconds(*arguments)
        print(f"| {name} | {cold:.1f} | {warm:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--baseline", metavar="FOLDER")
    parser.add_argument("--rates-only", action="store_true")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    if options.serve:
        classic = Recorded(num_players=options.players)
        for _ in sys.stdin:
            print(classic.rate(), flush=True)
    else:
        if options.baseline and not os.path.isdir(f"{options.baseline}/dicegym"):  # noqa: PTH112
            parser.error(f"{options.baseline} holds no folder named dicegym")
        print_rates(options.players, options.baseline)
        if not options.rates_only:
            print_start_up(options.baseline)
