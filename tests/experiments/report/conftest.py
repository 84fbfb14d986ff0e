"""Runs that are written by hand, and their report."""

import json
import warnings

import pytest

from dicegym import ResultWarning, report
from dicegym.experiments.report.figures import paper, plots


@pytest.fixture
def write_run(tmp_path):
    """Writes a run below `runs/`. `config` is laid over a duel's, and `None` is an outside run."""

    def write(task, algorithm, seed, share, config=(), steps=1000, metrics=None, **summary):
        folder = tmp_path / "runs" / task / algorithm / f"seed-{seed}"
        folder.mkdir(parents=True)
        labels = {"task": task, "algorithm": algorithm}
        stored = {"format": 1, "status": "finished", "seed": seed, "labels": labels}
        stored["evaluation"] = {"opponent": "heuristic"}
        if config is not None:
            duel = {"format": 1, "game": "qwixx", "opponents": "heuristic", "steps": steps}
            stored["config"] = duel | {"seed": seed, "labels": labels} | dict(config)
        (folder / "run.json").write_text(json.dumps(stored | summary))
        rows = metrics or f"steps,seconds,win_share\n0,0,0\n{steps},9,{share}\n"
        (folder / "metrics.csv").write_bytes(rows.encode())
        return folder

    return write


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(plots, "draw_all", lambda *_: {})


@pytest.fixture
def drawn(tmp_path, monkeypatch):
    """Reports `runs/`, and returns the result and matplotlib's figures by their names."""
    figures, finish = {}, paper.finish

    def keep(figure, *arguments):
        image = finish(figure, *arguments)
        figures[image["png"]] = figure
        return image

    def run():
        result = report(tmp_path / "runs")
        return result, {png.stem: figures[png.read_bytes()] for png in result.out.glob("*.png")}

    monkeypatch.setattr(paper, "FORMATS", ["png"])
    monkeypatch.setattr(paper, "finish", keep)
    return run


@pytest.fixture
def reported(tmp_path, no_plots):
    """Reports `runs/` into `report/`, and adds `scores.json` to the result. It draws no plots."""

    def run(*others, runs=tmp_path / "runs"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ResultWarning)
            result = report([runs, *others], tmp_path / "report")
        assert {str(each.message) for each in caught} == set(result.warnings)
        return json.loads((tmp_path / "report" / "scores.json").read_text()) | result.to_dict()

    return run
