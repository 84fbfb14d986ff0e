import pytest

from dicegym.experiments.suites import training
from dicegym.experiments.workers.attempt import attempt


@pytest.fixture
def runs_in_this_process(monkeypatch):
    """Train a benchmark's runs without worker processes, which is much quicker."""

    def locally(runs, script, jobs):
        return ((folder, attempt(config, folder)) for folder, config in runs.items())

    monkeypatch.setattr(training, "locally", locally)
