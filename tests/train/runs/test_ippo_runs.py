"""`ippo` in the runner, and the starter presets that use it."""

import json
import zipfile
from pathlib import Path

import pytest

import dicegym
from dicegym import ResultWarning
from dicegym.train.runs.runner import check_config
from harness import EVALUATION_SEED, completed, load
from tabletop import PLAYER_COUNTS, cli_json, run_python

TINY = ["steps=600", "num_envs=8", "evaluation.games=10", "evaluation.times=2"]
TINY += ["evaluation.regret=false"]
FLAGS = [word for setting in TINY for word in ("--set", setting)]


@pytest.mark.filterwarnings("ignore:.*cut off")
@pytest.mark.parametrize(("game", "players"), PLAYER_COUNTS)
def test_it_trains_an_agent_file_for_every_table(tmp_path, game, players):
    rules = {"num_players": players, "illegal": "raise"}
    result = dicegym.train.run(
        load({"game": game, "algorithm": "ippo", "rules": rules}, TINY), tmp_path
    )
    assert result["status"] == "finished"
    assert result["config"]["opponents"] == ("self" if players > 1 else "heuristic")
    assert dicegym.match(game, [tmp_path] + ["heuristic"] * (players - 1), players).games == players


@pytest.mark.slow
def test_it_learns_an_aec_game_of_someone_else(tmp_path):
    settings = ["algorithm=ippo", "steps=12000", "num_envs=32", "evaluation.games=200"]
    settings += ["evaluation.times=1", "hyperparameters.batch_size=256"]
    assert dicegym.train.run(load("tictactoe", settings), tmp_path)["evaluation"]["win_share"] > 0.7


@pytest.mark.slow
def test_shaping_gets_snowman_going_from_wins_alone(tmp_path):
    settings = ["steps=400_000", "num_envs=256", "network.widths=[32, 32]", "evaluation.times=1"]
    settings += ["evaluation.games=40", "evaluation.opponent=random", "rules.max_cycles=400"]
    result = dicegym.train.run(load("snowman", settings), tmp_path)
    assert result["config"]["rules"]["reward"] == "win"
    assert result["evaluation"]["win_rate"] > 0.8


@pytest.mark.filterwarnings("ignore:.*no agent file")
def test_a_functions_venv_is_shaped_and_a_games_rewards_keep_their_sum(own, tmp_path):
    rewards = []

    def train(task, seed, steps, report):
        venv = task.make_venv(1)
        venv.reset()
        rewards.append([])
        done = False
        while not done:
            _, (reward,), (done,), _ = venv.step(venv.action_masks().argmax(1))
            rewards[-1].append(reward)
        task.make_batch(1)
        report("random", task.steps_taken())

    config = own(train) | {"rules": {"num_players": 2, "reward": "win"}}
    dicegym.train.run(config | {"shaping": 0}, tmp_path / "plain")
    dicegym.train.run(config, tmp_path / "shaped")
    plain, shaped = rewards
    assert (any(plain[:-1]), any(shaped[:-1])) == (False, True)
    assert sum(shaped) == pytest.approx(sum(plain), abs=0.1)  # Less the first potential.


def test_a_run_resumes_with_its_pool(tmp_path):
    pool = ["self_play={refresh_every: 100, snapshot_every: 200}", "opponents={self: 3, random: 1}"]
    config = load({"game": "qwixx", "algorithm": "ippo"}, TINY + pool)
    first = dicegym.train.run(config, tmp_path)

    def pool_size():
        with zipfile.ZipFile(max(tmp_path.glob("checkpoints/*.zip"))) as checkpoint:
            return sum(name.startswith("pool/") for name in checkpoint.namelist())

    before = pool_size()
    with pytest.warns(ResultWarning):
        second = dicegym.train.run(config.with_settings({"steps": 1200}), tmp_path, resume=True)
    assert (first["steps"] < 1200 <= second["steps"], second["resumes"]) == (True, 1)
    assert 1 < before < pool_size()


def test_a_preset_does_not_resume_a_run_of_another_algorithm(tmp_path):
    dicegym.train.run(load("qwixx-maskable-ppo", TINY), tmp_path)
    with pytest.raises(dicegym.InputError, match=r"give .*config.yaml as the config"):
        dicegym.train.run(load("qwixx", TINY), tmp_path, resume=True)


@pytest.mark.parametrize("preset", ["qwixx", "qwixx-solo", "snowman"])
def test_the_starter_presets_take_the_settings_that_their_maskable_ppo_twins_take(preset):
    for setting in (
        *("algorithm=ppo", "algorithm=maskable-a2c", "algorithm=maskable-ppo", "init_from=ppo"),
        *("opponents=random", "engine=pettingzoo", "wrappers=[wrappers_for_tests:Reversed]"),
        *("rules.features=raw", "rules.reward=score", "network.activation=tanh"),
        *(f"hyperparameters.{key}=0.1" for key in ("clip_range_vf", "target_kl", "vf_coef")),
        *(
            "hyperparameters.stats_window_size=5",
            "self_play.pool_size=3",
            "matmul_precision=medium",
        ),
    ):
        for name in (preset, f"{preset}-maskable-ppo"):
            assert check_config(completed(load(name, [*TINY, setting]))).steps == 600


def test_a_pool_that_gets_no_seat_is_refused(tmp_path):
    with pytest.raises(dicegym.InputError, match="self_play can have no effect: its past_share"):
        dicegym.train.run(load("qwixx", [*TINY, "self_play.pool_size=3"]), tmp_path)


@pytest.mark.slow
def test_several_configs_train_side_by_side_to_the_same_figures(tmp_path):
    arguments = ["-m", "dicegym", "train", "qwixx", "qwixx", "--jobs", "2", *FLAGS]
    run_python(*arguments, cwd=tmp_path)
    alone = cli_json("train", "qwixx", "--out", tmp_path / "alone", *FLAGS)
    for folder in ("qwixx-seed0", "qwixx-seed0-2"):
        result = json.loads(Path(tmp_path, "runs", folder, "run.json").read_text())
        assert (result["status"], result["evaluation"]) == ("finished", alone["evaluation"])


@pytest.mark.slow
def test_a_mistake_in_a_later_config_is_found_before_any_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bad.yaml").write_text("{game: qwixx, rules: {num_playres: 3}}")
    result = run_python("-m", "dicegym", "train", "qwixx", "bad.yaml", "--jobs", "1", *FLAGS)
    assert "bad.yaml: " in result.stderr
    assert not Path("runs").exists()


def test_a_variant_replaces_those_of_a_runs_variations_and_of_its_config_file(tmp_path):
    extra = "evaluation.extra={plain: {rules: {variant: classic}}}"
    config = {"game": "qwixx", "algorithm": "ippo", "rules": {"num_players": 1}}
    varied = config | {"rule_variations": [{"variant": "sudden-death"}, {"variant": "flat"}]}
    result = dicegym.train.run(load(varied, [*TINY, extra]), tmp_path / "varied")
    agent = dicegym.load_agent(tmp_path / "varied", "qwixx", num_players=1, transfer=True)
    classic = dicegym.match("qwixx", [agent], 10, EVALUATION_SEED, transfer=True).agents[0]
    assert result["evaluation"]["extra"]["plain"]["mean_score"] == classic.mean_score

    dicegym.train.run(load(config, [*TINY, "rules.variant=flat"]), tmp_path / "flat")
    for variant in ("classic", "sprint"):
        rules = check_config(completed(load(tmp_path / "flat", [f"rules.variant={variant}"]))).rules
        assert (
            rules
            == check_config(completed(load(config, [*TINY, f"rules.variant={variant}"]))).rules
        )
