"""The built wheel, outside the checkout, with none of the extras."""

import json
import os
import shutil
import zipfile

import pytest

import dicegym
from harness import load
from tabletop import PLAYER_COUNTS, ROOT, run_python

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "stable_baselines3", "sb3_contrib", "pygame", "pandas"]))
import dicegym
assert "site" in dicegym.__file__, dicegym.__file__
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "source", ignore=ignored)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    built = run_python("-c", build, cwd=folder / "source")
    assert built.returncode == 0, built.stderr
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    environment = os.environ | {"PYTHONPATH": str(folder / "site")}
    return lambda code: run_python("-c", WITHOUT_EXTRAS + code, cwd=folder, env=environment)


@pytest.mark.slow
def test_each_shipped_agent_loads_without_torch_and_beats_the_rung_below(installed):
    rungs = [(game, ["ppo", *["heuristic"] * (players - 1)]) for game, players in PLAYER_COUNTS]
    rungs += [
        ("qwixx", ["expert", "ppo"]),
        ("snowman", ["magnet", "ippo", "ippo"]),
        ("qwixx", ["heuristic", "genetic"]),
        ("qwixx", ["heuristic"]),
    ]
    # At three players the margins are thin.
    sized = [(game, agents, 20_000 if len(agents) == 3 else 3000) for game, agents in rungs]
    played = f"[dicegym.match(*match, seed=1).to_dict() for match in {sized}]"
    result = installed(f"import json; print(json.dumps({played}))")
    assert result.returncode == 0, result.stderr
    matches = [match["agents"] for match in json.loads(result.stdout)]
    for upper, *lower in matches:
        assert not lower or upper["win_share_ci"][0] > 1 / (1 + len(lower)), (upper, len(lower))
    assert matches[0][0]["mean_score_ci"][0] > matches[-1][0]["mean_score_ci"][1]


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["train", "qwixx"], "train"),
        (["tune", "qwixx"], "train,tune"),
        (["watch", "qwixx", "random", "--window"], "render"),
    ],
)
def test_a_missing_extra_gets_one_line_with_the_install_command(installed, arguments, extra):
    result = installed(f"sys.argv[1:] = {arguments}; from dicegym.cli.main import main; main()")
    assert result.returncode == 2
    (line,) = (line for line in result.stderr.splitlines() if "is compiling" not in line)
    assert f'pip install ".[{extra}]"' in line


def test_help_and_a_star_import_work_without_the_extras(installed):
    result = installed("from dicegym import *; help(dicegym); help(dicegym.train); dicegym.tune")
    assert "load_agent(" in result.stdout and "Training with Stable-Baselines3" in result.stdout
    assert 'pip install ".[train]"' in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ["ppo", "ippo", "magnet"])
def test_each_shipped_agent_is_under_a_megabyte_and_names_its_preset(name):
    for game, players in PLAYER_COUNTS:
        if (name, game) == ("magnet", "qwixx"):
            continue
        path = ROOT / "agents" / game / "weights" / f"{name}-{players}.npz"
        assert path.stat().st_size < 10**6
        trained = dicegym.load_agent(path, game, num_players=players).metadata.training["config"]
        trained = load(trained).model_dump(mode="json")
        preset = load(f"{name}-{game}-{players}").model_dump(mode="json", exclude_unset=True)
        for key, value in preset.items():
            assert (
                value.items() <= trained[key].items()
                if isinstance(value, dict)
                else value == trained[key]
            )
