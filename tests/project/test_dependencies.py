"""The ranges in pyproject.toml, and the versions that are tested at either end of them."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tabletop import ROOT, run_python

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = [listed for extra, listed in PROJECT["optional-dependencies"].items() if extra != "dev"]
ALLOWED = {
    requirement.name: requirement.specifier
    for listed in (PROJECT["dependencies"], *EXTRAS)
    for requirement in map(Requirement, listed)
    if not requirement.marker  # A marker only raises a lower bound on another system.
}


def pins(text):
    pairs = (line.split("==") for line in text.splitlines() if not line.startswith("#"))
    return {canonicalize_name(name): Version(version) for name, version in pairs}


TESTED = pins((ROOT / "constraints.txt").read_text("utf-8"))


def test_the_oldest_environment_gets_exactly_the_lower_bounds():
    lowest = {
        name: Version(next(bound.version for bound in bounds if bound.operator == ">="))
        for name, bounds in ALLOWED.items()
    }
    assert pins(run_python(ROOT / "examples/compat/lower_bounds.py").stdout) == lowest


def test_every_dependency_is_pinned_within_its_range():
    assert [name for name, bounds in ALLOWED.items() if TESTED[name] not in bounds] == []


def test_no_numba_beyond_the_tested_one_is_allowed():
    assert f"{TESTED['numba'].major}.{TESTED['numba'].minor + 1}" not in ALLOWED["numba"]


@pytest.mark.parametrize(
    ("name", "version"), [("threadpoolctl", "3.4"), ("ray", "2.51"), ("optuna", "4.2")]
)
def test_a_version_that_fails_in_silence_is_not_allowed(name, version):
    assert version not in ALLOWED[name]
