"""The package's shape: its layers, its names and its docs."""

import ast
import inspect
import re
import tomllib

import pytest

import dicegym
from dicegym.envs.core.game import make_game
from dicegym.envs.core.registry import GAMES
from dicegym.train.runs.config import Config
from tabletop import ROOT, run_python

LAYERS = ["common", "envs", "solvers", "agents", "arena", "train", "cli"]
SOURCES = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]


def imports_of(path):
    package = ["dicegym", *path.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += node.module.split(".") if node.module else []
            yield from ([*base, alias.name] for alias in node.names)


def test_imports_go_one_way_and_only_training_needs_torch():
    assert len(SOURCES) > 50
    for path in SOURCES:
        layer = path.relative_to(ROOT).parts[0]
        for name in imports_of(path):
            if (
                name[0] == "dicegym"
                and path.name not in ("qwixx.py", "snowman.py")
                and layer != "cli"
            ):
                assert name[1] in LAYERS[: LAYERS.index(layer) + 1], (path, name)
            assert layer == "train" or name[0] not in ("torch", "stable_baselines3", "sb3_contrib")


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(["dicegym", *path.parent.relative_to(ROOT).parts])
        for path in [*SOURCES, *ROOT.glob("configs/**/*.yaml"), *ROOT.glob("agents/**/*.npz")]
    }
    assert set(listed) == found | {"dicegym"}


def test_importing_loads_nothing_heavy_and_an_unused_render_mode_costs_nothing():
    code = """
import sys, dicegym
assert not {"torch", "stable_baselines3", "pygame", "numba"} & set(sys.modules)
import gymnasium
env = gymnasium.make("dicegym/Qwixx-v0", render_mode="rgb_array")
env.reset()
env.step(44)
assert not {"torch", "pygame"} & set(sys.modules)
"""
    result = run_python("-c", code)
    assert result.returncode == 0, result.stderr


def test_the_public_names_and_their_arguments_are_kept():
    public = [getattr(dicegym, name) for name in dicegym.__all__]
    functions = [*filter(callable, public), dicegym.train.run, dicegym.train.SelfPlay]
    assert {f.__name__: " ".join(inspect.signature(f).parameters) for f in functions} == {
        "afterstates": "position seat rules",
        "grade": "game agent games seed features transfer progress rules",
        "load_agent": "agent game seed greedy transfer rules",
        "make_batch": "game num_games copy autoreset kwargs",
        "match": "game agents games seed transfer record progress kwargs",
        "read_record": "path reward features",
        "solve": "game progress rules",
        "to_sb3": "make_env num_envs opponents seed engine skip_forced",
        "tournament": "game agents games seed transfer progress kwargs",
        "transitions": "position actions rules",
        "run": "config out resume progress",
        "SelfPlay": "refresh_every snapshot_every pool_size past_share opponents",
    }


@pytest.mark.parametrize("name", GAMES)
def test_a_games_page_has_its_layout_and_rules(name):
    page, game = (ROOT / "docs" / f"{name}.md").read_text("utf-8"), make_game(name)
    for field, place in zip(game.fields, game.layout("full").values(), strict=True):
        kind = " (derived)" if field.derived else ""
        assert f"| `{field.name}`{kind} | {place.start}:{place.stop} | {field.meaning} |" in page
    assert all(f"`{rule}`" in page for rule in game.rules)


def test_the_training_page_has_every_key():
    page = (ROOT / "docs" / "training.md").read_text("utf-8")
    assert [key for key in Config.model_fields if f"`{key}`" not in page] == []


def test_the_docs_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)
