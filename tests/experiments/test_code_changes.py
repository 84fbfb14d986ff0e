"""A benchmark notices the edits that can change its results, and no others."""

import importlib
import json
import shutil
import subprocess
import sys

import pytest

import dicegym
from tabletop import DATA, cli_json

pytestmark = [
    pytest.mark.usefixtures("runs_in_this_process"),
    pytest.mark.filterwarnings("ignore:.*writes no agent file", "ignore:.*came before a change"),
]

COMMON = {"steps": 64, "num_envs": 8, "evaluation": {"games": 4, "times": 1}}
FILES = {
    "edited.py": '''"""My method."""
import edited_kit
from math import floor as rounded
from edited_kit.tools import register

RATE = 1
SPARE = 1
TABLE = {}
TABLE["size"] = 1

@register
def plugin(): return 1

class Unrelated:
    size = 1

def train(task, seed, steps, report):
    """Report an agent."""
    from edited_late import late
    report("random", steps, x=rounded(RATE + edited_kit.helper() + late() + TABLE["size"]))

if __name__ == "__main__":
    print(1)
''',
    "edited_kit/__init__.py": "from .tools import *\nfrom math import *\nfrom .more import *\n",
    "edited_kit/more.py": "from . import *\n",
    "edited_kit/tools.py": "def helper(): return 1\ndef spare(): return 1\nregister = str\n",
    "edited_late.py": "def late(): return 1\n",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "edited_kit").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith(("edited", "stored_methods"))]:
        del sys.modules[name]


def benchmark(seeds=1, common=COMMON, **options):
    suite = {"seeds": seeds, "common": common, "tasks": {"duel": {"game": "qwixx"}}}
    suite["algorithms"] = {"mine": {"algorithm": "edited:train"}}
    return dicegym.benchmark(suite, "out", **options)


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))
    importlib.invalidate_caches()


def record(folder):
    return json.loads((folder / "run.json").read_text())


def test_edits_that_cannot_change_a_result_are_ignored(tmp_path):
    benchmark()
    for name, old, new in [
        ("edited.py", "My method.", "Our method."),
        ("edited.py", '"""Report an agent."""', "# A remark."),
        ("edited.py", "SPARE = 1", "SPARE = 2\nimport json\nclass Added(dict): pass"),
        ("edited.py", "    size = 1", "    size = 2"),
        ("edited.py", "print(1)", "print(2)"),
        ("edited_kit/tools.py", "spare(): return 1", "spare(): return 2"),
    ]:
        edit(tmp_path / name, old, new)
        assert benchmark().ran == 0


def test_edits_to_what_the_algorithm_uses_are_noticed(tmp_path):
    benchmark()
    for name, old, new in [
        ("edited.py", '"random"', '"heuristic"'),
        ("edited.py", "RATE = 1", "RATE = 2"),
        ("edited.py", '["size"] = 1', '["size"] = 2'),
        ("edited.py", "import floor", "import ceil"),
        ("edited.py", "plugin(): return 1", "plugin(): return 2"),
        ("edited_kit/tools.py", "helper(): return 1", "helper(): return 2"),
        ("edited_late.py", "return 1", "return 2"),
    ]:
        edit(tmp_path / name, old, new)
        with pytest.raises(dicegym.InputError, match=r"edited:train changed .* --accept-changes"):
            benchmark()
        (tmp_path / name).write_text(FILES[name])
    assert benchmark().ran == 0


def test_an_accepted_change_goes_on_and_marks_the_earlier_seeds(tmp_path):
    benchmark()
    seeds, before = tmp_path / "out/duel/mine", record(tmp_path / "out/duel/mine/seed-0")
    edit(tmp_path / "edited.py", "RATE = 1", "RATE = 2")
    assert benchmark(2, accept_changes=True).ran == 1
    assert benchmark(3).ran == 1
    first, *later = (record(seeds / f"seed-{seed}") for seed in range(3))
    assert first == before | {"accepted_digests": later[0]["digests"]}
    assert [run["accepted_digests"] for run in later] == [{}, {}]
    assert not list(tmp_path.rglob("code.json"))
    (said,) = (each for each in dicegym.report("out").warnings if "came before" in each)
    assert said.startswith("Seed 0 of mine on duel") and "edited:train" in said
    edit(tmp_path / "edited.py", "RATE = 2", "RATE = 3")
    with pytest.raises(dicegym.InputError, match="edited:train changed"):
        benchmark(3)


def test_seeds_are_added_to_results_of_unknown_code_only_if_that_is_accepted(tmp_path):
    benchmark()
    folder = tmp_path / "out/duel/mine/seed-0"
    (folder / "run.json").write_text(json.dumps(record(folder) | {"digests": {}}))
    assert benchmark().ran == 0
    with pytest.raises(dicegym.InputError, match="do not record which version of edited:train"):
        benchmark(2)
    assert benchmark(2, accept_changes=True).ran == 1
    assert list(record(folder)["accepted_digests"]) == ["edited:train"]


def test_another_opponent_in_the_evaluation_cannot_be_accepted(tmp_path):
    shutil.copy(DATA / "format-2/run/agent.npz", "rival.npz")
    common = COMMON | {"evaluation": COMMON["evaluation"] | {"opponent": "rival.npz"}}
    benchmark(common=common)
    shutil.copy(DATA / "format-2/run/history/step-000000000000.npz", "rival.npz")
    with pytest.raises(dicegym.InputError, match="measured against another agent"):
        benchmark(2, common, accept_changes=True)


def test_old_digests_are_upgraded_and_a_new_subclass_gets_todays_defaults(tmp_path, monkeypatch):
    folder = shutil.copytree(DATA / "format-2/finished-suite", tmp_path / "stored")
    monkeypatch.syspath_prepend(folder)
    command = "benchmark", folder / "suite.yaml", "--out", folder / "out"
    edit(folder / "suite.yaml", "format: 2\n", "")
    assert cli_json(*command)["ran"] == 0
    edit(folder / "stored_methods.py", "without training", "at once")
    edit(
        folder / "suite.yaml",
        "  function:",
        '  added: {algorithm: "stored_methods:Same"}\n  function:',
    )
    assert cli_json(*command)["ran"] == 2
    ippo, added = (record(folder / "out/duel" / name / "seed-0") for name in ("ippo", "added"))
    for key in ("hyperparameters", "shaping", "learning_rate_schedule"):
        assert added["config"][key] == ippo["config"][key]
    edit(folder / "stored_methods.py", '"heuristic"', '"random"')
    assert cli_json(*command, "--accept-changes")["ran"] == 0
    assert record(folder / "out/duel/function/seed-0")["accepted_digests"]
    assert not record(folder / "out/duel/subclass/seed-0").get("accepted_digests")


def test_a_digest_that_only_an_old_code_json_has_is_understood(tmp_path, monkeypatch):
    folder = shutil.copytree(DATA / "format-2/finished-suite", tmp_path / "stored")
    monkeypatch.syspath_prepend(folder)
    for run in folder.glob("out/duel/function/seed-*"):
        (run / "run.json").write_text(json.dumps(record(run) | {"digests": {}}))
    edit(folder / "stored_methods.py", '"heuristic"', '"random"')
    edit(folder / "suite.yaml", "  subclass:", "  # subclass:")
    with pytest.raises(dicegym.InputError, match="always_heuristic changed"):
        dicegym.benchmark(folder / "suite.yaml", folder / "out")
    edit(folder / "stored_methods.py", '"random"', '"heuristic"')
    edit(folder / "suite.yaml", "# subclass:", "subclass:")
    edit(folder / "suite.yaml", "seeds: 2", "seeds: 3")
    assert dicegym.benchmark(folder / "suite.yaml", folder / "out", only=8).ran == 1


@pytest.mark.filterwarnings("ignore:.*resumed at step")
def test_a_stopped_run_resumes_under_other_code_only_if_that_is_accepted(tmp_path):
    (module := tmp_path / "edited_class.py").write_text("""
import pathlib, signal, dicegym
class Mine(dicegym.train.IPPO):
    pull = 1
    def after_update(self):
        if not pathlib.Path("stopped").exists():
            pathlib.Path("stopped").touch()
            signal.raise_signal(signal.SIGINT)
""")
    suite = {"seeds": 1, "common": COMMON | {"steps": 2000}, "tasks": {"duel": {"game": "qwixx"}}}
    suite["algorithms"] = {"mine": {"algorithm": "edited_class:Mine", "network": {"widths": [4]}}}
    suite["common"] |= {"network": {"architecture": "mlp"}}
    with pytest.raises(KeyboardInterrupt):
        dicegym.benchmark(suite, "out")
    before = record(run := tmp_path / "out/duel/mine/seed-0")
    edit(module, "pull = 1", "pull = 2")
    with pytest.raises(dicegym.InputError, match="edited_class:Mine changed"):
        dicegym.benchmark(suite, "out")
    assert dicegym.benchmark(suite, "out", accept_changes=True).finished == 1
    assert record(run)["digests"] == before["digests"]
    assert list(record(run)["accepted_digests"]) == ["edited_class:Mine"]


@pytest.mark.slow
def test_a_scripts_code_and_variables_count_but_not_its_docstrings(tmp_path):
    (script := tmp_path / "script.py").write_text(f'''
import dataclasses, dicegym

@dataclasses.dataclass
class Choice:
    """A choice."""
    agent: str = "random"
    others: list = dataclasses.field(default_factory=lambda: [1])

def learn(task, seed, steps, report):
    """Learn."""
    report(Choice().agent, steps)

suite = dict(seeds=1, common={COMMON}, tasks=dict(duel=dict(game="qwixx")))
try:
    print(dicegym.benchmark(suite | dict(algorithms=dict(a=dict(algorithm=learn))), "out").ran)
except dicegym.InputError as error:
    print(error)
''')

    def output():
        return subprocess.run([sys.executable, script], capture_output=True, text=True).stdout

    assert output() == "1\n"
    edit(script, '    """Learn."""\n', "")
    edit(script, '"""A choice."""', '"""A choice\n    of agent."""')
    assert output() == "0\n"
    edit(script, '"random"', '"heuristic"')
    assert "__main__:learn changed" in output()


@pytest.mark.slow
def test_a_scripts_parsed_arguments_and_tensors_count_where_they_are_used(tmp_path):
    (script := tmp_path / "script.py").write_text(f"""
import argparse, dicegym, torch

args = argparse.Namespace(agent="random", verbose=1)
WEIGHTS = torch.ones(2)

def learn(task, seed, steps, report):
    report(args.agent, steps, total=WEIGHTS.sum())

suite = dict(seeds=1, common={COMMON}, tasks=dict(duel=dict(game="qwixx")))
try:
    print(dicegym.benchmark(suite | dict(algorithms=dict(a=dict(algorithm=learn))), "out").ran)
except dicegym.InputError as error:
    print(error)
""")

    def output_after(old, new):
        edit(script, old, new)
        return subprocess.run([sys.executable, script], capture_output=True, text=True).stdout

    assert output_after("verbose=1", "verbose=2") == "1\n"
    assert output_after("verbose=2", "verbose=3") == "0\n"
    assert "__main__:learn changed" in output_after('"random"', '"heuristic"')
    edit(script, '"heuristic"', '"random"')
    assert "__main__:learn changed" in output_after("ones", "zeros")
