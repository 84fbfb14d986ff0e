"""Train the runs that a suite's published results lack, and draw the docs' pictures of it.

    python benchmarks/publish_suite.py SUITE [SEEDS]

If no run is missing, nothing is trained. Each run is added to the results as it ends, so the script
can be stopped and continued on another machine. It trains one seed of every algorithm before the
next seed, so that all algorithms' times come from the same machines. SEEDS limits the seeds.
"""

import json
import shutil
import sys
from pathlib import Path

import dicegym
from dicegym.common import checks
from dicegym.common.files import write_text
from dicegym.experiments.report.reading.reported_run import as_runs_json
from dicegym.experiments.report.reading.sources import read_runs
from dicegym.experiments.suites.suite import load_suite, suites
from dicegym.experiments.workers.processes import locally
from dicegym.train.config.defaults import resolve

# For each suite, the report's figures that the docs show.
FIGURES = {
    "standard-v0": ["steps"],
    "standard-v1": ["steps", "games", "seconds"],
    "equilibrium-v0": ["steps"],
}
PICTURES = Path(__file__).parents[1] / "docs" / "pictures"


def name_of(run):
    return Path(run["task"], run["algorithm"], f"seed-{run['seed']}")


def solve_first(configs):
    """Solve the games beforehand, so that solving does not count towards a run's time."""
    if any(config.evaluation.regret for config in configs):
        dicegym.solve("qwixx", progress=True)
    for rules in next(filter(None, (c.evaluation.rule_variations for c in configs)), []):
        dicegym.solve("qwixx", progress=True, **rules)


def run_missing(suite, seeds, out):
    results = suites()[suite].with_suffix(".json")
    runs = json.loads(results.read_text())["runs"] if results.exists() else []
    published = {*map(name_of, runs)}
    missing = {
        out / name: resolve(config)
        for name, config in load_suite(suite).items()
        if name not in published and config.seed < seeds
    }
    if not missing:
        return
    solve_first(missing.values())
    for folder in filter(Path.exists, missing):  # A resumed run differs from an unbroken run.
        shutil.rmtree(folder)
    for folder, failure in locally(missing, b"", None):
        if failure:
            sys.exit(f"{folder}: {failure.traceback}")
        (run,), _ = read_runs([folder])
        runs.append(run.as_json() | {"config": None})  # The suite's file has the config.
        write_text(results, as_runs_json(sorted(runs, key=name_of)))
        print(folder, f"{run.curve[-1]:.3f} after {run.seconds[-1]:.0f} s", flush=True)


if __name__ == "__main__":
    suite = checks.choice("the suite", sys.argv[1] if sys.argv[1:] else None, FIGURES)
    out = Path("runs", f"publish-{suite}")
    run_missing(suite, int(sys.argv[2]) if sys.argv[2:] else float("inf"), out)
    report = dicegym.report(suite, out / "report")
    for clock in FIGURES[suite]:
        shutil.copy(report.out / f"{clock}.png", PICTURES / f"{suite}-{clock}.png")
    print((report.out / "report.md").read_text())
