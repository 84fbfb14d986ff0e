import gc
import os
import sys
from types import SimpleNamespace

import pytest

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_configure(config):
    """A test that expects a warning about a result says so, by its words."""
    config.addinivalue_line("filterwarnings", "error::dicegym.ResultWarning")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The solvers really run, and leave the user's cache alone."""
    os.environ["DICEGYM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Each training run collects garbage, which need not look through torch and Numba again."""
    gc.collect()
    gc.freeze()


def pytest_collection_modifyitems(items):
    """Ray's long test goes first. Near the end it would leave the other worker idle."""
    items.sort(key=lambda item: item.path.name != "test_ray.py")


@pytest.fixture(scope="session")
def needs_symlinks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    try:
        (folder / "link").symlink_to(folder / "nowhere")
    except OSError:
        pytest.skip("On Windows, making a symbolic link takes a privilege.")


@pytest.fixture
def own(monkeypatch):
    """Makes a function the algorithm `own:train`, and gives a config with it."""

    def config_with(train):
        monkeypatch.setitem(sys.modules, "own", SimpleNamespace(train=train, __spec__=None))
        return {"game": "qwixx", "algorithm": "own:train", "steps": 5, "evaluation": {"games": 20}}

    return config_with
