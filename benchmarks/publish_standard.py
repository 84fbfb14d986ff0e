"""Run what the published results of `standard-v1` lack, add it to them, and draw the docs' plots.

    python benchmarks/publish_standard.py [SEEDS]

Each run is added as it ends, so the script can be stopped, and go on elsewhere. It runs seed after
seed, so that every algorithm's times come from the same machines. SEEDS stops it after that many.
"""

import json
import shutil
import sys
from pathlib import Path

import dicegym
from dicegym.common.files import write_text
from dicegym.train.experiments.processes import locally
from dicegym.train.experiments.suite import load_suite, suites
from dicegym.train.report.reported_run import as_runs_json
from dicegym.train.report.sources import read_runs

SUITE = "standard-v1"
RESULTS = suites()[SUITE].with_suffix(".json")
OUT = Path("runs", f"publish-{SUITE}")
PICTURES = Path(__file__).parents[1] / "docs" / "pictures"


def name_of(run):
    return Path(run["task"], run["algorithm"], f"seed-{run['seed']}")


def solve_first(configs):
    """Once, and not in the runs whose times count."""
    dicegym.solve("qwixx", progress=True)
    for rules in next(filter(None, (c.evaluation.rule_variations for c in configs)), []):
        dicegym.solve("qwixx", progress=True, **rules)


def run_missing(seeds):
    runs = json.loads(RESULTS.read_text())["runs"] if RESULTS.exists() else []
    published = {*map(name_of, runs)}
    missing = {
        OUT / name: config
        for name, config in load_suite(SUITE).items()
        if name not in published and config.seed < seeds
    }
    solve_first(missing.values())
    for folder in filter(Path.exists, missing):  # A resumed run is not the unbroken one.
        shutil.rmtree(folder)
    for folder, failure in locally(missing, b"", None):
        if failure:
            sys.exit(f"{folder}: {failure.traceback}")
        (run,), _ = read_runs([folder])
        runs.append(run.as_json() | {"config": None})  # The suite's file has it.
        write_text(RESULTS, as_runs_json(sorted(runs, key=name_of)))
        print(folder, f"{run.curve[-1]:.3f} after {run.seconds[-1]:.0f} s", flush=True)


if __name__ == "__main__":
    run_missing(int(sys.argv[1]) if sys.argv[1:] else float("inf"))
    report = dicegym.report(SUITE, OUT / "report")
    for clock in ("steps", "games", "seconds"):
        shutil.copy(report.out / f"{clock}.png", PICTURES / f"{SUITE}-{clock}.png")
    print((report.out / "report.md").read_text())
