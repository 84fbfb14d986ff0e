"""The figures' formats and legibility, and the LaTeX table."""

from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.text import Text

import dicegym
from dicegym.experiments.report.figures import paper

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*font lacks", "ignore:.*is not ranked", "ignore:.*seeds a task"
)

NAMES = ["_mine", "[a] $x^$ 5% & #1", r"\input{x}~", "λ=0.9 naïve", "*<b>--"]


@pytest.fixture
def write_names(write_run):
    """A run of each of `NAMES`, on a task with such a name."""
    for place, name in enumerate(NAMES):
        write_run("x", str(place), 0, place / 10, labels={"task": "[t_1]", "algorithm": name})


def test_every_plot_has_three_formats_in_which_names_stay_text(write_names, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "pdf.fonttype": 3}):
        before = dict(matplotlib.rcParams.copy())
        out = dicegym.report(tmp_path / "runs").out
        assert dict(matplotlib.rcParams.copy()) == before
    assert {path.name for path in out.glob("*.png")} == {"steps.png", "seconds.png"}
    for png in out.glob("*.png"):
        pdf, svg = png.with_suffix(".pdf").read_bytes(), ElementTree.parse(png.with_suffix(".svg"))
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
        assert svg.getroot().get("width") == "237.6pt"
        assert {text.text for text in svg.iterfind(".//{*}text")} >= set(NAMES)


def test_long_names_stay_within_the_column_at_7_points(write_run, drawn):
    for task in ("x", "y", "qwixx 2p sheet=mixx-a penalty_points=3 max_penalties=2"):
        for algorithm in ("a", "an algorithm " * 7 + "W" * 40):
            write_run(task, algorithm, 0, 0.5)
    for figure in drawn()[1].values():
        box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert 0 <= box.x0 < box.x1 <= width == 3.3
        assert 0 <= box.y0 < box.y1 <= height
        assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7


def test_many_algorithms_look_different_even_without_color():
    assert len({(look["linestyle"], look["marker"]) for look in map(paper.look, range(45))}) == 45


def test_letters_that_the_font_lacks_are_named(write_run, drawn):
    write_run("x", "骰", 0, 0.5)
    assert "font lacks 骰" in drawn()[0].warnings[0]


def test_the_table_has_tasks_by_algorithms_in_the_given_order(write_run, no_plots, tmp_path):
    write_run("x", "a", 0, 0.2)
    write_run("x", "b", 0, 0.4)
    write_run("y", "b", 0, 0.5)
    write_run("y", "b", 1, 0.52)
    result = dicegym.report(tmp_path / "runs", tasks=["y", "x"], algorithms=["b", "a"])
    table = (result.out / "tasks.tex").read_text("utf-8")
    rows = [
        line
        for line in table.replace("\\addlinespace ", "").splitlines()
        if line.startswith(("task", "x", "y"))
    ]
    assert rows == [r"task & b & a \\", r"y & $0.510$ & -- \\", r"x & $0.400$ & $0.200$ \\"]
    assert "$[0.383, 0.637]$ $n$ = 2" in table
    assert "% Warning: a is not ranked" in table


def test_latex_takes_no_name_for_a_command(write_names, no_plots, tmp_path):
    table = (dicegym.report(tmp_path / "runs").out / "tasks.tex").read_text("utf-8")
    heading = next(line for line in table.splitlines() if line.startswith("task &"))
    assert heading.removesuffix(r" \\").split(" & ")[1:] == [
        r"\_mine",
        r"{[}a{]} \$x\textasciicircum{}\$ 5\% \& \#1",
        r"\textbackslash{}input\{x\}\textasciitilde{}",
        r"\ensuremath{\lambda}=0.9 naïve",
        r"{*}\textless{}b\textgreater{}-{}-",
    ]
    assert "\n{[}t\\_1{]} & " in table
