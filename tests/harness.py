"""The few internal names by which tests look at a config or a suite without training it.

All else goes through public names, so a refactoring of the harness changes this file alone.
"""

import warnings

import dicegym
from dicegym.experiments.report.reading.sources import read_runs
from dicegym.experiments.suites.suite import load_suite
from dicegym.train.config.defaults import resolve
from dicegym.train.config.loading import load, presets

__all__ = ["EVALUATION_SEED", "completed", "load", "load_suite", "presets", "read_runs"]

EVALUATION_SEED = 2**61
"""As the manual states it."""


def completed(config):
    """Fill in a config's defaults, as its run would."""
    return resolve(load(config))


def suite_and_warnings(source):
    """Spell out a suite's configs by their folders, and return its warnings too."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", dicegym.ResultWarning)
        runs = load_suite(source)
    return runs, [str(each.message) for each in caught]


def restricted(config, stored):
    """`config` without the keys that were added after `stored` was written."""
    if not (isinstance(config, dict) and isinstance(stored, dict)):
        return config
    return {key: restricted(config[key], stored[key]) for key in stored if key in config}
