import pytest

from dicegym.train.experiments import benchmark
from dicegym.train.experiments.attempt import attempt


@pytest.fixture
def runs_in_this_process(monkeypatch):
    """Train a benchmark's runs without worker processes, which is much quicker."""

    def locally(runs, script, jobs):
        return ((folder, attempt(config, folder)) for folder, config in runs.items())

    monkeypatch.setattr(benchmark, "locally", locally)
