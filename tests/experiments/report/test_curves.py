"""What the curves show, in `result.curves`, in `result.plot` and in the report's figures."""

import json

import numpy as np
import pandas
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import dicegym
from dicegym import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*is not ranked", "ignore:.*left out")


@pytest.fixture
def write(write_run):
    """Writes a run of the task x from columns. Its exploitabilities are in run.json too."""

    def write(algorithm="a", seed=0, agents=(), logged=(), status="finished", **columns):
        columns = {"steps": [0, 500, 1000], "seconds": [0, 1, 2], "win_share": [0, 0.2, 0.5]} | {
            name.replace("__", "/"): values for name, values in columns.items()
        }
        rows = [columns, *zip(*columns.values(), strict=True)]

        def final(prefix):
            last = columns.get(f"{prefix}exploitability", [None])[-1]
            return {"opponent": "heuristic", "exploitability": last}

        evaluation = final("") | {"extra": {name: final(f"{name}/") for name in agents}}
        text = "\n".join(",".join(map(str, row)) for row in rows)
        folder = write_run("x", algorithm, seed, 0, metrics=text, evaluation=evaluation)
        record = json.loads((folder / "run.json").read_text())
        record |= {"extra_agents": agents, "metrics": logged, "status": status}
        (folder / "run.json").write_text(json.dumps(record))

    return write


@pytest.fixture
def result(tmp_path, no_plots):
    return lambda source="runs": dicegym.report(tmp_path / source, tmp_path / "report")


def plotted(result, *arguments, **keywords):
    return result.plot("x", *arguments, ax=Figure().add_subplot(), **keywords)


def markers(line):
    return line.get_xydata()[line.get_markevery()]


def band(axes):
    """The lowest and the highest value of the first band at its right end."""
    points = axes.collections[0].get_paths()[0].vertices
    heights = points[points[:, 0] == points[:, 0].max(), 1]
    return [heights.min(), heights.max()]


def y_labels(axes):
    axes.figure.draw_without_rendering()
    return [tick.get_text() for tick in axes.get_yticklabels()]


def test_curves_has_a_row_for_each_measurement(write, result):
    write(games_played=[0, 20, 50], exploitability=[1, "", 0.25])
    rows = [row for row in result().curves if row["measure"] == "exploitability"]
    names = {"task": "x", "algorithm": "a", "seed": 0, "measure": "exploitability"}
    assert rows == [
        names | {"steps": 0, "games": 0, "seconds": 0, "value": 1},
        names | {"steps": 1000, "games": 50, "seconds": 2, "value": 0.25},
    ]


def test_solitaire_is_drawn_as_regret_on_a_log_scale(write_run, drawn):
    metrics = "steps,seconds,regret\n0,0,110\n500,1,20\n1000,2,4"
    write_run("x", "a", 0, 0, metrics=metrics, evaluation={"optimum": 115})
    result, figures = drawn()
    (axes,) = figures["steps"].axes
    assert (axes.get_ylabel(), axes.get_yscale()) == ("regret", "log")
    assert markers(axes.lines[0]).tolist() == [[0, 110], [500, 20], [1000, 4]]
    assert y_labels(axes) == ["2", "5", "10", "20", "50", "100"]
    assert (result.rows[0]["mean"], result.rows[0]["regret"]) == (111, 4)
    assert markers(plotted(result, "expected_score").lines[0])[-1].tolist() == [1000, 111]


def test_the_exploitability_leads_and_the_win_share_has_a_figure_of_its_own(write, drawn):
    write(exploitability=[1, 0.2, 0.1], games_played=[0, 0, 0])
    labels = {name: [axes.get_ylabel() for axes in f.axes] for name, f in drawn()[1].items()}
    assert labels == {
        "steps": ["exploitability"],
        "seconds": ["exploitability"],
        "measures": ["win share against heuristic"],
    }


@pytest.mark.parametrize(
    "values",
    [
        *([1, 0.01, 0], [1, 1e-3, 1e-9], [1, 0.1, -1e-5], [0, 0, 0], [0.7, 0.65, 0.6]),
        *([1, 0.3, 0.14], [1, 0.01, 0.0009], [0.147, 0.144, 0.1413], [0.3, 0.3, 0.3]),
    ],
)
def test_a_log_scale_shows_every_value_between_readable_ticks(write, result, values):
    write(exploitability=values)
    axes = plotted(result())
    low, high = axes.get_ylim()
    assert markers(axes.lines[0])[:, 1].tolist() == values
    assert low < min(values) and max(values) < high
    assert 3 <= len(labels := y_labels(axes)) == len(set(labels)) <= 7
    assert low <= min(axes.get_yticks()) <= max(min(values), 0)
    assert not any("e" in label or "$" in label for label in labels)


@pytest.mark.parametrize(("x", "places"), [("steps", [0, 510, 1020]), ("seconds", [0, 2, 5])])
def test_a_marker_is_the_mean_of_one_evaluation_and_three_seeds_band_is_their_range(
    write, result, x, places
):
    for seed, last in enumerate([0.02, 0.03, 0.1]):
        clocks = {"steps": [0, 500 + 10 * seed, 1000 + 20 * seed]}
        clocks["seconds"] = [0, 1 + seed, 2 + 3 * seed]
        write(seed=seed, exploitability=[1, 2 * last, last], **clocks)
    axes = plotted(result(), x=x)
    assert np.allclose(markers(axes.lines[0]), np.transpose([places, [1, 0.1, 0.05]]))
    assert band(axes) == pytest.approx([0.02, 0.1])


def test_the_band_of_ten_seeds_is_the_tables_interval(write, result):
    for seed in range(10):
        write(seed=seed, win_share=[0, 0.1, 0.4 + seed / 100])
    (row,) = (report := result()).rows
    assert band(plotted(report)) == pytest.approx([row["low"], row["high"]])


def test_an_interpolated_mean_gets_no_marker(write, result):
    write(seed=0)
    write(seed=1, steps=[0, 300, 700, 1000], seconds=[0, 1, 2, 3], win_share=[0, 0.2, 0.4, 0.7])
    (line,) = plotted(result()).lines
    assert np.allclose(line.get_xydata(), [[0, 0], [500, 0.25], [1000, 0.6]])
    assert markers(line)[:, 0].tolist() == [0, 1000]


def test_the_legend_marks_what_is_not_ranked_and_no_warning_is_in_the_picture(write, drawn):
    for seed in range(2):
        write("erratic", seed, status="failed" if seed else "finished")
        write("steady", seed)
    result, figures = drawn()
    legend = ["erratic (1 of 2 seeds, not ranked)", "steady"]
    assert [text.get_text() for text in figures["steps"].legends[0].texts] == legend
    assert [text.get_text() for text in plotted(result).get_legend().texts] == legend
    assert not any("warning" in text.get_text() for text in figures["steps"].findobj(Text))


def test_there_is_a_figure_across_tasks_only_if_there_are_several(write_run, drawn):
    for task in "xy":
        assert task == "x" or "overall" not in drawn()[1]
        write_run(task, "a", 0, 0.2)
        write_run(task, "b", 0, 0.4)
    assert "overall" in drawn()[1]


def test_extra_agents_and_logged_values_reach_the_report(write, drawn, tmp_path):
    anchor = {"anchor__win_share": [0, 0.1, 0.6], "anchor__exploitability": [1, 0.5, 0.05]}
    anchor["anchor__mean_score"] = [1, 2, 3]
    write("a", 0, ["anchor"], ["kl"], exploitability=[1, 0.2, 0.1], kl=["", 4, 2], **anchor)
    result, figures = drawn()
    measures = ["exploitability", "win share against heuristic", "mean score"]
    assert [" ".join(axes.get_ylabel().split()) for axes in figures["agents"].axes] == measures
    assert [markers(line)[-1, 1] for line in figures["agents"].axes[0].lines] == [0.1, 0.05]
    assert [text.get_text() for text in figures["agents"].findobj(Text)].count("x") == 1
    assert result.rows[0]["anchor/exploitability"] == 0.05
    assert "| a: anchor extra agent | 0.050" in (result.out / "report.md").read_text("utf-8")

    for each in (result, dicegym.report(result.out / "runs.json", tmp_path / "again")):
        values = pandas.DataFrame(each.curves).groupby("measure")["value"].agg(list)
        assert {name: values[name.replace("__", "/")] for name in anchor} == anchor
        assert markers(plotted(each, "kl").lines[0]).tolist() == [[500, 4], [1000, 2]]
        axes = each.plot("x", "anchor/exploitability", ax=plotted(each))
        assert [text.get_text() for text in axes.get_legend().texts] == ["a", "a: anchor"]


def test_a_plot_makes_its_own_figure_in_the_users_style(write, result):
    write("_mine $x^$")
    with pyplot.rc_context({"lines.linewidth": 5}):
        axes = result().plot("x")
    axes.figure.draw_without_rendering()
    pyplot.close(axes.figure)
    assert axes.lines[0].get_linewidth() == 5
    assert axes.get_legend().texts[0].get_text() == r"_mine \$x^\$"  # Drawn without backslashes.


def test_the_users_own_labels_may_hold_math(write, result):
    write()
    axes = plotted(result())
    for text in (axes.title, axes.yaxis.label, *axes.get_legend().texts):
        text.set_text(r"$\log\pi$")
        as_math = max(text.get_window_extent().size)
        text.set_parse_math(False)
        assert as_math < 0.7 * max(text.get_window_extent().size)


def test_a_plot_picks_algorithms_that_keep_their_colors(write, result):
    for algorithm in "abc":
        write(algorithm)
    every = plotted(report := result()).lines
    picked = plotted(report, algorithms=["c", "b"]).lines
    assert [(line.get_label(), line.get_color()) for line in picked] == [
        (line.get_label(), line.get_color()) for line in every[1:]
    ]


def test_a_plot_takes_a_published_task_as_a_suite_names_it(no_plots, tmp_path):
    report, axes = dicegym.report("standard-v1", tmp_path, tasks="qwixx-4p"), Figure().add_subplot()
    assert report.plot("standard-v1/qwixx-4p", ax=axes).get_title() == "qwixx-4p"
    with pytest.raises(InputError, match="unknown task: 'standard-v0/qwixx-4p'"):
        report.plot("standard-v0/qwixx-4p", ax=axes)


def test_the_line_to_a_late_first_evaluation_is_faint_beside_a_pilot(write, result):
    write("long")
    write("pilot", steps=[0, 100, 200])
    for algorithms in (None, "long"):
        gap, rest, *_ = plotted(result(), algorithms=algorithms).lines
        assert (gap.get_xdata().tolist(), rest.get_xdata().tolist()) == ([0, 500], [500, 1000])
        assert gap.get_alpha() < 0.3 and rest.get_alpha() is None
    (pilot,) = plotted(result(), algorithms="pilot").lines
    assert pilot.get_xdata().tolist() == [0, 100, 200]


def test_an_extra_agent_has_its_algorithms_color_and_stands_beside_the_baseline(write, drawn):
    write("baseline")
    write("longer", steps=[0, 500, 5000])
    write("mine", 0, ["anchor"], anchor__win_share=[0, 0.1, 0.6], anchor__win_rate=[0, 0.1, 0.5])
    (axes,) = drawn()[1]["agents"].axes
    assert [line.get_label() for line in axes.lines] == ["baseline", "mine", "mine: anchor"]
    baseline, mine, anchor = axes.lines
    assert baseline.get_color() != mine.get_color() == anchor.get_color()
    assert mine.get_linestyle() != anchor.get_linestyle()
    assert mine.get_marker() != anchor.get_marker()


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"task": "y"}, "unknown task: 'y'. Allowed: x"),
        ({"task": ["x"]}, "task must be a name"),
        ({"measure": "win share"}, "did you mean 'win_share'"),
        ({"x": "time"}, "one of 'steps', 'games', 'seconds'"),
        ({"x": "games"}, "no run of x has recorded its games"),
        ({"algorithms": ["b"]}, "unknown algorithm: 'b'. Allowed: a"),
        ({"ax": "left"}, "ax must be a matplotlib Axes"),
    ],
)
def test_a_plot_names_a_wrong_argument(write, result, arguments, why):
    write()
    with pytest.raises(InputError, match=why):
        result().plot(**{"task": "x"} | arguments)
