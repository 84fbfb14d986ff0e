"""The code blocks of the README and the manual."""

import functools
import re
import shlex
import sys
import tomllib
from types import ModuleType
from unittest import mock

import gymnasium
import pytest
import typer
import yaml

import dicegym
from dicegym.cli.main import app
from harness import load, load_suite
from tabletop import MODULES, ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*writes no agent file")

PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
TINY = ["steps=1024", "num_envs=32", "evaluation.games=20", "evaluation.times=1"]
NEEDS_ITS_COMMANDS = {"offline"}
SMALLER = {
    r"\.learn\([\d_]+": ".learn(1000",
    r'"steps": (600|300|2_000)_000': '"steps": 8000, "evaluation": {"games": 20, "times": 1}',
    r'"seeds": 3': '"seeds": 2',
    r"trials=\d+": "trials=1",
    r'tune\(("[\w-]+")': r"tune(tiny(\1)",
    r"^dicegym train .*": r"\g<0> --set " + " --set ".join(TINY),
    r"--games \d+": "--games 10",
    r"^dicegym grade .*": r"\g<0> --games 100",
}


def read(page):
    return PAGES[page].read_text("utf-8")


def blocks(page, *languages):
    """Each block's language and text, in the page's order."""
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", read(page))
    return [(language, text) for language, text in found if language in languages]


def smaller(code):
    for pattern, replacement in SMALLER.items():
        code = re.sub(pattern, replacement, code, flags=re.MULTILINE)
    return code


def commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def outputs_of_python(page):
    """The text blocks that directly follow a block of Python."""
    return re.findall(r"(?ms)^```python\n(?:(?!^```).)*^```\n\n```text\n(.*?)^```$", read(page))


def form_of(output):
    """An output without its figures and progress lines, which change with a run's size."""
    output = re.sub(r"(?m)^\[in progress\].*\n", "", output)
    return " ".join(re.sub(r"-?\d[\d.,]*", "N", output).split())


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a block as a reader would: in a folder and a Python session that the blocks share."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.setitem(sys.modules, "__main__", session := ModuleType("__main__"))
    session.tiny = functools.partial(load, settings=TINY)

    def run(language, text):
        if language == "python":
            exec(smaller(text), vars(session))
            return
        for program, *arguments in commands(smaller(text)):
            assert program == "dicegym"
            with mock.patch("builtins.input", side_effect=["hint", "1", "quit"]):
                assert not app(arguments, standalone_mode=False)

    yield run
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") and p != "tutorial"])
@pytest.mark.slow
def test_a_pages_python_runs_and_prints_what_it_shows(page, run, capsys):
    languages = ("sh", "python") if page in NEEDS_ITS_COMMANDS else ("python",)
    for block in blocks(page, *languages):
        run(*block)
    printed = form_of(capsys.readouterr().out)
    assert [shown for shown in outputs_of_python(page) if form_of(shown) not in printed] == []


def test_the_tutorial_leads_to_a_graded_agent_and_prints_what_it_shows(run, capsys):
    (_, install), *steps = blocks("tutorial", "sh", "python")
    *_, (*pip, constraints, package) = commands(install)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert pip == ["pip", "install", "-c"] and (ROOT / constraints).is_file()
    assert {*package.strip(".[]").split(",")} <= project["optional-dependencies"].keys()

    for block in steps:
        run(*block)
    printed = capsys.readouterr().out
    random, careful, trained, compared = (text for _, text in blocks("tutorial", "text"))
    assert random in printed and careful in printed
    for shown in (trained.split("\n\n")[0], compared):  # The agent here has trained for less.
        assert form_of(shown) in form_of(printed)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "yaml")])
def test_a_pages_commands_parse_and_its_yaml_loads(page, tmp_path):
    known = typer.main.get_command(app).commands
    for _, text in blocks(page, "sh"):
        for words in commands(text):
            if "dicegym" in words:
                name, *arguments = words[words.index("dicegym") + 1 :]
                known[name].make_context(name, arguments)
    for _, text in blocks(page, "yaml"):
        (file := tmp_path / "block.yaml").write_text(text, "utf-8")
        if "sheets" in (data := yaml.safe_load(text)):
            env = MODULES["qwixx"].env(num_players=len(data["sheets"]))
            env.reset(options={"position": file})
        else:
            (load_suite if "algorithms" in data else load)(file)


@pytest.mark.parametrize("game", MODULES)
def test_a_games_page_has_its_spaces_and_a_position_that_opens(game):
    page, env = read(game), MODULES[game].parallel_env()
    box = env.observation_space("player_0")["observation"]
    assert f"| Action space | `{env.action_space('player_0')}`" in page
    assert f"| Observation shape | `{box.shape}`" in page
    assert f"| Observation values | [{box.low.min():g}, {box.high.max():g}]" in page
    assert f"| State shape | `{env.state_space.shape}`" in page
    ids = [name for name in gymnasium.registry if name.lower().startswith(f"dicegym/{game}")]
    assert ids and all(f"`{name}`" in page for name in ids)
    ((_, text),) = blocks(game, "json")
    env.reset(options={"position": yaml.safe_load(text)})
    assert env.position() == yaml.safe_load(text)


def test_every_example_is_listed():
    listed = re.findall(r"\(\.\./\.\./examples/(\w+\.py)\)", read("examples"))
    assert sorted(listed) == sorted(path.name for path in ROOT.glob("examples/*.py"))


def test_the_citation_is_of_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    assert citation["version"] == dicegym.__version__


def test_no_two_pages_have_the_same_name():
    """The tests above find a page by its name, and would skip one of the two."""
    assert len(PAGES) == 1 + len([*ROOT.glob("docs/**/*.md")])


def test_no_page_has_the_name_of_one_that_sphinx_writes_over_it():
    assert not PAGES.keys() & {"search", "genindex", "py-modindex"}
