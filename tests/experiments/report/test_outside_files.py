"""Files from spreadsheets and other programs read as clean ones do, or name their fault."""

import json

import pytest

import dicegym
from dicegym import InputError

SEMICOLONS, COMMAS = "steps;seconds;win_share\n0;0;0\n", "steps,seconds,win_share\n0,0,0\n"


@pytest.mark.parametrize(
    "metrics",
    [
        SEMICOLONS + "2000000;7,5;0,37",
        SEMICOLONS + "2.000.000;1.234,5;0,37",
        SEMICOLONS + "2\N{NARROW NO-BREAK SPACE}000\N{NARROW NO-BREAK SPACE}000;7;0,37",
        SEMICOLONS + "2'000'000;7.125;0.37",
        SEMICOLONS + "2,00E+06;7;37,0%",
        COMMAS + '"2,000,000",7.125,0.37',
        COMMAS + '2000000,7,"0,37"',
        COMMAS + "2e6, 7, 37%\n,,\n",
        "My run, second try; seed 0\n\n" + COMMAS + "2000000,7,0.37",
        "sep=;\n" + SEMICOLONS + "2000000;7;0.37",
        '\ufeff"Steps"\t"Seconds"\t"Win_Share"\r\n2000000\t7\t0.37\r\n',
    ],
)
def test_metrics_read_the_same_in_any_spelling(write_run, reported, metrics):
    write_run("x", "a", 0, 0, config=None, metrics=metrics)
    result = reported()
    assert result["table"][1] == ["x", "a", "1", "2000000", "win share against heuristic", "0.370"]
    assert result["warnings"] == []


@pytest.mark.parametrize(
    ("metrics", "why"),
    [
        (COMMAS + "1000,7,37", "lies between 0 and 1, and 37"),
        (SEMICOLONS + "300.000;7;1", "line 3 .* may be 300 or 300000"),
        (COMMAS + "300.000,7,0.37", "line 3 .* may be 300 or 300000"),
        (COMMAS + '"300,000",7,0.37', "line 3 .* may be 300000 or 300"),
        (SEMICOLONS + "1000;1,250;1", "line 3 .* may be 1250 or 1.25"),
        (SEMICOLONS + "1000;7.5;0,37", "line 3 .* same decimal mark"),
        (SEMICOLONS + "1000;1.250;1", "may be 1.25 or 1250"),
        ("steps,seconds,win_share\n0,0,", "win_share of metrics.csv is empty"),
        (COMMAS + "1000,7,inf", "win_share in line 3"),
        (COMMAS + "1000,7,0,37", "line 3, saw 4"),
        ("steps,seconds\n0,0", "column win_share"),
        ("timesteps,seconds,win_share\n0,0,0", "columns steps, seconds, win_share"),
    ],
)
def test_metrics_that_are_wrong_or_ambiguous_are_named(write_run, reported, metrics, why):
    write_run("x", "a", 0, 0, config=None, metrics=metrics)
    with pytest.raises(InputError, match=why):
        reported()


def test_rows_that_hold_only_another_loggers_metrics_are_skipped(write_run, reported):
    metrics = "steps,seconds,win_share,loss\n0,0,0,\n500,,,0.7\n1000,9,0.4,\n1010,10,,0.2\n"
    write_run("x", "a", 0, 0, config=None, metrics=metrics)
    assert reported()["scores"] == {"a": [[0.4]]}


@pytest.mark.parametrize("blank", ["NaN", "nan", "NA", "#N/A", "null"])
def test_cells_that_say_nan_in_rows_without_an_evaluation_are_missing(write_run, reported, blank):
    rows = ["0,0,0,1,_", "500,_,_,_,0.7", "1000,9,0.4,0.25,_", "1010,10,_,_,0.2", "_,_,_,_,_"]
    text = "\n".join(["steps,seconds,win_share,exploitability,loss", *rows]).replace("_,", "?,")
    file = write_run("x", "a", 0, 0, metrics=text.replace(",_", ",?").replace("?", blank))
    record = json.loads((file := file / "run.json").read_text())
    file.write_text(json.dumps(record | {"metrics": ["loss"]}))
    result = reported()
    assert (result["scores"], result["warnings"]) == ({"a": [[0.4]]}, [])
    assert result["seed_rows"][0]["metrics/loss"] == 0.2


@pytest.mark.parametrize(
    ("metrics", "seconds"),
    [
        ("steps,seconds,win_share\n0,,0\n1000,,0.4", None),
        ("steps,seconds,win_share\n0,,0\n1000,9,0.4", 9),
        ("steps,seconds,win_share\n0,1,0\n1000,NaN,0.4", None),
        ("steps,win_share\n0,0\n1000,0.4", None),
    ],
)
def test_times_may_be_missing(write_run, tmp_path, metrics, seconds):
    write_run("x", "a", 0, 0, metrics=metrics)
    (row,) = dicegym.report(tmp_path / "runs").to_dict()["seed_rows"]
    assert (row["value"], row["seconds"]) == (0.4, seconds)


def test_the_keys_and_the_status_may_be_in_any_case(write_run, reported):
    (write_run("x", "a", 0, 0.37) / "run.json").write_text(
        '{"format": 1, "Status": "FINISHED ", "Labels": {"Task": "x ", "Algorithm": "a"}, '
        '"Evaluation": {"Opponent": "random", "Exploitability": "0.25", "optimum": null}}'
    )
    result = reported()
    assert (result["tasks"], result["scores"]) == (["x"], {"a": [[0.75]]})


def test_an_exploitability_in_percent_is_refused(write_run, reported):
    write_run("x", "a", 0, 0.5, evaluation={"opponent": "random", "exploitability": 25})
    with pytest.raises(InputError, match="exploitability lies between 0 and 1"):
        reported()
