"""Positions as people and their tools save them."""

import json
import re

import pytest
import yaml

import dicegym
from tabletop import DATA, MODULES


def stored(game):
    return (DATA / "format-1" / f"{game}-position.json").read_text()


def opened(game, position):
    env = MODULES[game].env()
    env.reset(seed=0, options={"position": position})
    return env.position()


def respelt(text):
    """In capitals, and with every number and flag in quotes."""
    return re.sub(r"(\d+|true|false)", r'"\1"', text).upper()


@pytest.mark.parametrize("game", MODULES)
def test_capitals_quoted_numbers_and_whole_floats_give_the_same_position(game):
    clean = json.loads(stored(game))
    assert opened(game, json.loads(respelt(stored(game)))) == clean
    assert opened(game, json.loads(stored(game), parse_int=float)) == clean


@pytest.mark.parametrize("game", MODULES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_opens_as_its_data_does(game, encoding, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))  # Windows reads this one.
    clean = json.loads(stored(game))
    texts = {"my é.json": respelt(json.dumps(clean, indent="\t")), "my é.yml": yaml.dump(clean)}
    for name, text in (texts | {"é.txt": json.dumps(clean, indent=2)}).items():
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n\r\n").encode(encoding))
        assert opened(game, f"~/{name}") == opened(game, tmp_path / name) == clean


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('{"sheets": [{}, {}],\n"Sheets": []}', "line 2: sheets is given twice"),
        ('{"sheets": [{}, {"penalties": "1,5"}]}', "line 1: 1,5 has a comma"),
        ('{"sheets": [{}, {"penalty": 1}]}', r"sheets\[1\].*did you mean 'penalties'"),
        ('{"sheets": [{}, {}], "dice": [1, 2, 3, 4, 5, 7]}', r"dice\[5\].*1 to 6"),
        ("", "mapping"),
    ],
)
def test_a_wrong_file_is_named_with_the_place_and_the_cause(tmp_path, text, why):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(ValueError, match=rf"p\.json.*{why}"):
        opened("qwixx", tmp_path / "p.json")


def test_a_key_in_two_spellings_is_refused():
    with pytest.raises(ValueError, match="active is given twice"):
        opened("qwixx", {"sheets": [{}, {}], "active": 0, "Active": 1})


def test_each_call_of_afterstates_goes_by_its_own_rules():
    position = {"sheets": [{"rows": [[2], [], [], []]}], "dice": [6, 6, 1, 1, 1, 1]}
    locks_red = 10
    assert locks_red in dicegym.afterstates(position, marks_to_lock=1)
    assert locks_red not in dicegym.afterstates(position, marks_to_lock=2)
    with pytest.raises(dicegym.InputError, match="marks_to_lock"):
        dicegym.afterstates(position, marks_to_lock=True)


def test_afterstates_and_transitions_take_any_spelling_too():
    clean, other = (json.loads(t) for t in (stored("qwixx"), respelt(stored("qwixx"))))
    assert dicegym.afterstates(other) == dicegym.afterstates(clean)
    position = {"Players": [{"Loose": ["Wild"] * 5, "Points": "1"}] * 2}
    assert dicegym.transitions(position, [0, 0])[0][1]["players"][0]["points"] == 1
