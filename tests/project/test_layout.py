"""The package's shape: its layers, and docs that match it."""

import ast
import graphlib
import re
import tomllib

import pytest

from dicegym.arena.matches.plan import MATCH_OPTIONS, MatchPlan
from dicegym.common.compiled import jit
from dicegym.envs.core.config import OPTIONS
from dicegym.envs.core.game import make_game
from dicegym.train.config.config import EvaluationSettings, config_fields
from dicegym.train.results.measures import MEASURES
from tabletop import MODULES, ROOT, run_python

LAYERS = ["common", "envs", "solvers", "agents", "arena", "train", "experiments", "cli"]
SOURCES = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
EXAMPLE_SCRIPTS = [ROOT / "train" / f"{game}.py" for game in MODULES]


def imports_of(path):
    package = ["dicegym", *path.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += node.module.split(".") if node.module else []
            yield from ([*base, alias.name] for alias in node.names)


def module_name(path):
    return ".".join(["dicegym", *path.relative_to(ROOT).with_suffix("").parts])


def test_imports_go_one_way_and_only_training_needs_torch():
    assert {path.name for path in ROOT.iterdir() if (path / "__init__.py").exists()} == {*LAYERS}
    assert tuple(LAYERS) == jit.LAYERS
    for path in SOURCES:
        layer = path.relative_to(ROOT).parts[0]
        uses_the_public_api = layer == "cli" or path in EXAMPLE_SCRIPTS
        for name in imports_of(path):
            if name[0] == "dicegym" and not uses_the_public_api:
                assert name[1] in LAYERS[: LAYERS.index(layer) + 1], (path, name)
            assert layer == "train" or name[0] not in ("torch", "stable_baselines3", "sb3_contrib")


def test_no_modules_import_each_other_even_for_their_types():
    modules = {module_name(path): path for path in [*SOURCES, *ROOT.glob("*.py")]}
    graph = {
        module: {".".join(name[:n]) for name in imports_of(path) for n in (-1, None)} & {*modules}
        for module, path in modules.items()
    }
    assert "dicegym.envs.core.kernels" in graph["dicegym.envs.stepping.engine"]
    graphlib.TopologicalSorter(graph).prepare()  # It raises on a cycle.


def code_of(node):
    """A module's names and strings, without its docstrings and what only type checkers read."""
    for child in ast.iter_child_nodes(node):
        is_docstring = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        heads = [*getattr(child, "decorator_list", []), getattr(child, "test", ast.Pass())]
        if is_docstring or {"overload", "TYPE_CHECKING"} & {*map(ast.unparse, heads)}:
            continue
        if not (isinstance(child, ast.ImportFrom) and child.module == "dicegym.envs.kwargs"):
            yield from (value for _, value in ast.iter_fields(child) if isinstance(value, str))
            yield from code_of(child)


def test_no_shared_code_names_a_game():
    own = re.compile(r"qwixx|snowman|train/expert|^envs/(kwargs|__init__)\.py")
    shared = [path for path in SOURCES if not own.search(path.relative_to(ROOT).as_posix())]
    assert len(shared) > 80
    for path in [*shared, ROOT / "registration.py"]:
        words = " ".join(code_of(ast.parse(path.read_text("utf-8"))))
        assert not re.search("qwixx|snowman", words, re.IGNORECASE), path


def test_the_tests_mirror_the_sources_folders():
    folders = {path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/**/test_*.py")}
    others = {folder.as_posix() for folder in folders if not (ROOT / folder).is_dir()}
    assert others == {"fuzz", "project", "stress", "toy_games"}


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"][
        "packages"
    ]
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


@pytest.mark.parametrize("name", MODULES)
def test_a_games_page_has_its_layout_and_rules(name):
    page, game = (ROOT / f"docs/games/{name}.md").read_text("utf-8"), make_game(name)
    for field, place in zip(game.fields, game.layout("full").values(), strict=True):
        kind = " (derived)" if field.derived else ""
        assert f"| `{field.name}`{kind} | {place.start}:{place.stop} | {field.meaning} |" in page
    assert all(f"`{rule}`" in page for rule in game.rules)


def test_the_config_page_has_every_key():
    page = (ROOT / "docs/reference/config.md").read_text("utf-8")
    names = [
        key.rpartition(".")[2] for key, _ in config_fields() if not key.startswith("self_play.")
    ]
    assert [name for name in names if f"`{name}" not in page] == []


def test_the_page_of_the_run_folder_has_every_measure():
    page = (ROOT / "docs/reference/run-folder.md").read_text("utf-8")
    assert [name for name in MEASURES if f"`{name}`" not in page] == []


def test_the_docs_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)


def test_the_main_path_has_one_way_into_each_side_feature():
    """Third-party envs, agents behind their own wrappers, and language models are leaves."""
    leaves = "envs/external", "agents/wrapped", "agents/text", "arena/text"
    imported = {leaf: set() for leaf in leaves}
    for path in SOURCES:
        for name in imports_of(path):
            leaf = "/".join(name[1:3])
            # arena/text is the upper half of the leaf agents/text, and nothing may import it.
            own = [leaf, "arena/text"] if leaf == "agents/text" else [leaf]
            if leaf in imported and not any(path.is_relative_to(ROOT / each) for each in own):
                imported[leaf].add(name[-1])
    assert imported == {
        "envs/external": {
            "ExternalBackend",
            "ExternalGames",
            "ExternalAllSeatsView",
            "ExternalView",
        },
        "agents/wrapped": {"behind_wrappers"},
        "agents/text": {"ReplyCounts"},  # It is the type of a field in the results.
        "arena/text": set(),
    }


def test_each_match_option_is_in_the_plan_and_reaches_a_runs_evaluation():
    """An evaluation passes its options on by their names, from its own section or from `rules`."""
    for option in MATCH_OPTIONS:
        assert option in MatchPlan.__dataclass_fields__
        assert (option in EvaluationSettings.model_fields) != (option in OPTIONS)
