"""Every option that takes a count, or a list of numbers, reads the same spellings."""

import inspect
import json
from typing import get_type_hints

import pytest
import typer

from dicegym.cli.main import app

COMMANDS = typer.main.get_command(app).commands


def read(name, flag, text):
    """Parse a command with one option, and return that option's value."""
    parameters = COMMANDS[name].params
    arguments = ["x" for each in parameters if each.required]
    (option,) = (each for each in parameters if flag in each.opts)
    return COMMANDS[name].make_context(name, [*arguments, flag, text]).params[option.name]


def test_every_count_has_the_spellings_of_a_config_file():
    counts = [
        (name, option.opts[0])
        for name, each in COMMANDS.items()
        for option in each.params
        if get_type_hints(inspect.unwrap(each.callback))[option.name] in (int, int | None)
    ]
    assert len(counts) >= 20
    spellings = ["15000", "15_000", "1.5e4", "15E3", "+15000", "015000", " 15000"]
    for count in counts:
        assert {repr(read(*count, text)) for text in spellings} == {"15000"}, count


def test_a_large_seed_keeps_every_digit():
    assert read("match", "--seed", str(2**63 - 1)) == 2**63 - 1


@pytest.mark.parametrize("text", ["1.5", "1e-1", "10,000", "10.000", "1e999", "nan", "yes", ""])
def test_what_is_not_clearly_a_whole_number_is_refused(command, text):
    code, out, err = command(f"match qwixx random --games '{text}'")
    assert (code, out) == (2, "")
    assert "--games" in err and "10_000 or 1e4" in err


def test_a_count_reaches_the_match(command):
    assert json.loads(command("match qwixx random --games 1e2 --json")[1])["games"] == 100


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("2", [2]),
        ("0-3", [0, 1, 2, 3]),
        ("5-5", [5]),
        ("7,0-1", [7, 0, 1]),
        ("0 - 1, 4", [0, 1, 4]),
        ("1e1-1_2", [10, 11, 12]),
    ],
)
def test_a_list_has_numbers_and_ranges_that_include_both_ends(text, numbers):
    assert read("benchmark", "--only", text) == numbers


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("3-0", "lower end first"),
        ("0-1e12", "more than 1,000,000"),
        ("0-999", "only must be an integer from 0 to"),
        ("-1", "only must be an integer from 0 to"),
        *((text, "such as 2, 0-3") for text in ("", "0-", "1,,2", "0-1-2", "a-b", "0.5", "0..3")),
    ],
)
def test_a_wrong_list_is_refused_before_anything_is_written(command, tmp_path, text, why):
    code, _, err = command(f"benchmark quick --only '{text}'")
    assert (code, why in err, list(tmp_path.iterdir())) == (2, True, [])
