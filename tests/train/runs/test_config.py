import json

import pytest

from dicegym.train.runs.config import load

CLEAN = "game: qwixx\nsteps: 1000000\nhyperparameters:\n  learning_rate: 0.0003\n"


def read(tmp_path, text, encoding="utf-8", name="my run é.yml"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return load(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (f"```yaml\n{CLEAN}```".replace(": ", ":\xa0").replace("1000000", "1000000.0"), "utf-8"),
        (CLEAN.replace("\n", "\r\n\r\n"), "utf-16"),
        (CLEAN + "# é\n", "cp1252"),
        (CLEAN.replace("1000000", "1e6").replace("0.0003", "3e-4"), "utf-8"),
        (CLEAN.replace("1000000", "1_000_000").replace("0.0003", "'0.0003'"), "utf-8"),
        (CLEAN.replace("steps", "Steps").replace("learning_rate", "LEARNING_RATE"), "utf-8"),
        (
            json.dumps(
                {"game": "qwixx", "steps": 10**6, "hyperparameters": {"learning_rate": 3e-4}},
                indent="\t",
            ),
            "utf-8",
        ),
    ],
)
def test_a_config_as_people_save_it_reads_the_same(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (CLEAN + "steps: 5\n", "line 5: found duplicate key .steps"),
        (CLEAN.replace("0.0003", "0,0003"), "line 4.*comma"),
        (CLEAN.replace("  ", "\t"), "line 4.*tab"),
        (CLEAN.replace("1000000", "1.000"), "line 2.*steps.*integer"),
        (CLEAN + "network: {widht: [3]}", "line 5.*network.widht.*did you mean 'widths'"),
        (CLEAN + "seed: !!python/object/apply:os.getpid []", "line 5.*tag"),
        (CLEAN + "rules: &loop {a: *loop}", "aliases"),
        (CLEAN + "rules: " + "[" * 5000, "nests"),
        ("steps: 5", "game is missing"),
        ("", "mapping"),
    ],
)
def test_an_ambiguous_config_is_refused_with_its_place(tmp_path, text, why):
    with pytest.raises(ValueError, match=f"my run é.yml.*{why}"):
        read(tmp_path, text)


def test_settings_reach_into_sections_and_keep_their_other_keys():
    config = load("qwixx", ["hyperparameters.gamma=0.9", "rules.sheet=mixx-a", "steps=1e3"])
    assert config.hyperparameters == load("qwixx").hyperparameters | {"gamma": 0.9}
    assert (config.rules, config.steps) == ({"sheet": "mixx-a"}, 1000)


def test_a_misspelt_preset_gets_a_suggestion():
    with pytest.raises(ValueError, match="did you mean 'qwixx-solo'"):
        load("qwix-solo")
