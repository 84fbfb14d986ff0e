from pathlib import Path

import dicegym
from harness import load_suite, read_runs

RUNS = load_suite("equilibrium-v0").values()
STEPS = {"snowman-small": 20_000_000, "snowman-full": 50_000_000}


def test_the_published_runs_are_the_whole_suite_at_its_full_budget():
    runs, warnings = read_runs([Path("equilibrium-v0")])
    wanted = sorted((c.labels.task, c.labels.algorithm, c.seed) for c in RUNS)
    assert sorted((run.task, run.algorithm, run.seed) for run in runs) == wanted
    assert (len(runs), warnings) == (30, [])
    for run in runs:
        assert 0 <= run.steps[-1] - STEPS[run.task] < 50_000


def test_the_algorithms_of_a_task_share_their_network_and_their_rollouts():
    shapes = set()
    for config in RUNS:
        rollouts = (config.hyperparameters[key] for key in ("n_steps", "n_epochs", "batch_size"))
        shapes.add(
            (config.labels.task, config.network.model_dump_json(), config.num_envs, *rollouts)
        )
    assert len(shapes) == len(STEPS)


def test_its_report_has_an_exploitability_curve_for_every_run(tmp_path):
    rows = dicegym.report("equilibrium-v0", tmp_path).curves
    curves = {}
    for row in rows:
        if row["measure"] == "exploitability":
            curves.setdefault((row["task"], row["algorithm"], row["seed"]), []).append(row["value"])
    assert len(curves) == 30
    for (task, *_), values in curves.items():
        assert len(values) == (6 if task == "snowman-small" else 3)
        assert values[0] > 0.99 and 0 < values[-1] < values[0]
