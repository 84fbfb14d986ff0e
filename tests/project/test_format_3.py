"""A run that version 0.4.0 stored, with a config of format 3 and a method's state, keeps opening.

A failure here calls for a migration, never for new files in tests/data.
"""

import csv
import shutil
import sys

import numpy as np
import pytest
import yaml

import dicegym
from harness import restricted
from tabletop import DATA


@pytest.mark.filterwarnings("ignore:.*resumed at step", "ignore:.*was trained further")
def test_a_stored_method_trains_further_with_its_copy_and_its_state(tmp_path, monkeypatch, request):
    folder = shutil.copytree(DATA / "format-3", tmp_path / "stored")
    monkeypatch.syspath_prepend(folder)
    request.addfinalizer(lambda: sys.modules.pop("stored_method", None))
    run = folder / "run"

    def stored():
        *_, row = csv.DictReader((run / "metrics.csv").read_text().splitlines())
        return float(row["updates"]), np.load(run / "agents/anchor.npz")["out.weight"]

    updates, anchor = stored()
    config = yaml.safe_load((run / "config.yaml").read_text())
    result = dicegym.train.run(config | {"steps": 400}, run, resume=True)
    assert restricted(result["config"], config) == config | {"steps": 400}
    assert stored()[0] > updates and np.array_equal(stored()[1], anchor)
    assert not [*run.glob("backup-*")]
