import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import dicegym
from dicegym.common.yaml import as_yaml
from harness import completed, load

CLEAN = "game: qwixx\nsteps: 1000000\nhyperparameters:\n  learning_rate: 0.0003\n"


def read(tmp_path, text, encoding="utf-8", name="my run é.yml"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return load(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(": ", ":\xa0").replace("1000000", "1000000.00"), "utf-8"),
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
        (
            '// Mine.\n{\n// The "game.\n"game": "qwixx", // Or: snowman\n"steps": 1e6,\n'
            '"hyperparameters": {"learning_rate": 3e-4}}',
            "utf-8",
        ),
    ],
)
def test_a_config_as_people_save_it_reads_the_same(tmp_path, text, encoding):
    name = "my run.json" if "{" in text else "my run.txt"
    assert read(tmp_path, text, encoding, name) == read(tmp_path, CLEAN)


def test_slashes_in_a_json_string_are_no_comment(tmp_path):
    text = '{"game": "qwixx", "labels": {"task": "a // b"}}'
    assert read(tmp_path, text, name="run.json").labels.task == "a // b"


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (CLEAN + "steps: 5\n", "line 5: steps is given twice"),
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


@pytest.mark.parametrize("word", ["0.003", "no", "1e6", "007", "1,5", "null"])
def test_a_fields_type_decides_whether_a_word_is_a_number(tmp_path, word):
    config = read(tmp_path, f"game: qwixx\nseed: '7'\nlabels: {{algorithm: '{word}'}}")
    assert (config.seed, config.labels.algorithm) == (7, word)


def test_values_without_a_type_of_ours_are_read_by_their_spelling(tmp_path):
    words = "{a: 1e6, b: no, c: '0.5', d: 010, e: 2024-01-31, f: 0x10, g: [1.0, on], h: ~}"
    values = read(tmp_path, f"game: qwixx\nhyperparameters: {words}").hyperparameters
    assert (
        repr([*values.values()])
        == "[1000000, False, 0.5, '010', '2024-01-31', '0x10', [1, 'on'], None]"
    )


def test_merges_fill_in_what_a_mapping_leaves_open_and_hide_no_duplicate(tmp_path):
    text = "game: qwixx\nrules:\n  <<: {a: 1, b: 1}\n  <<: [{b: 2, c: 2}, {c: 3, D: 3}]\n  d: 4\n"
    assert read(tmp_path, text).rules == {"a": 1, "b": 2, "c": 2, "d": 4}
    with pytest.raises(dicegym.InputError, match="line 6: d is given twice"):
        read(tmp_path, text + "  d: 5")


WORDS = st.text(max_size=6) | st.sampled_from(
    ["0.003", "No", "NULL", " a", "1,5", "1_0", "<<", "on", "~", "```", "1e3", "\xa0", "=", "1:30"]
)
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(WORDS, VALUES)
def test_what_is_written_reads_back_the_same(tmp_path_factory, label, value):
    wrappers = [{"name": "a:b", "arguments": {"Key": value}}]
    config = load({"game": "qwixx", "labels": {"task": label}, "wrappers": wrappers})
    text = as_yaml(config.model_dump(mode="json"))
    assert read(tmp_path_factory.getbasetemp(), text) == config
    assert yaml.safe_load(text) == config.model_dump()


def test_a_run_with_a_label_like_a_number_resumes(tmp_path):
    config = {"game": "qwixx", "steps": 64, "num_envs": 2, "labels": {"algorithm": "0.003"}}
    dicegym.train.run(config | {"evaluation": {"games": 2, "times": 1}}, tmp_path)
    assert dicegym.train.run(tmp_path, tmp_path, resume=True)["labels"]["algorithm"] == "0.003"


def test_completing_a_config_changes_nothing_in_place_and_leaves_nothing_open():
    config = load({"game": "Qwixx", "rules": {"reward": "margin"}})
    before, whole = config.model_dump(), completed(config)
    assert config.model_dump() == before
    assert completed(whole).stated() == whole.stated()
    assert (whole.game, whole.opponents, whole.reward_scale) == ("qwixx", "heuristic", 0.05)
    assert (whole.network.architecture, whole.network.widths) == ("qwixx-rows", [32, 64])
    assert (whole.hyperparameters["gamma"], whole.rules["sheet"]) == (1, "classic")
    with pytest.raises(ValueError, match="frozen"):
        whole.evaluation.games = 1


def test_a_character_that_json_escapes_in_two_halves_reads_as_one(tmp_path):
    (file := tmp_path / "a.json").write_text(
        '{"game": "qwixx", "labels": {"task": "\\ud83c\\udfb2"}}'
    )
    assert load(file).labels.task == "\N{GAME DIE}"
