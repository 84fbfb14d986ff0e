"""A run's work is never lost and never faked, and its files say what ran."""

import json
import re
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from pettingzoo.utils import BaseParallelWrapper
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.train.runs.runner import run_config
from dicegym.train.runs.sb3_trainer import SB3Trainer
from dicegym.train.sb3.masked_dqn import MaskableDQN
from harness import completed, load
from tabletop import DATA, SHORT, cli_json

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*cut off",
    "ignore:.*does not pass on reset",
    "ignore:.*has no regret",
    "ignore:.*may not see",
    "ignore:.*resumed at step",
    "ignore:.*rules of .* vary",
    "ignore:.*trained further",
    "ignore:.*writes no agent file",
)

TINY = {"game": "qwixx", "steps": 1024, "num_envs": 16, "evaluation": {"games": 20, "times": 2}}


def summary(folder):
    return json.loads((folder / "run.json").read_text())


def weights(folder):
    arrays = np.load(folder / "agent.npz")
    return np.concatenate([arrays[name].ravel() for name in arrays if name != "metadata"])


def stop_half_way(config, folder, number=signal.SIGINT):
    def watch(steps, _):
        if steps:
            signal.raise_signal(number)

    with pytest.raises((KeyboardInterrupt, SystemExit)) as stopped:
        run_config(completed(load(config)), folder, watch=watch)
    return stopped.value


def test_a_last_minibatch_of_one_trains(tmp_path):
    config = TINY | {"num_envs": 205, "hyperparameters": {"n_steps": 5}}
    assert dicegym.train.run(config, tmp_path)["status"] == "finished"
    assert np.isfinite(weights(tmp_path)).all()


def test_weights_that_are_not_finite_replace_no_agent_and_finish_no_run(tmp_path, monkeypatch):
    def spoil_the_second_rollout(trainer):
        if trainer.model.num_timesteps > 512:
            good.append(weights(tmp_path))
            next(trainer.model.policy.parameters()).data.fill_(np.nan)

    good = []
    monkeypatch.setattr(SB3Trainer, "_on_rollout_end", spoil_the_second_rollout)
    with pytest.raises(dicegym.InputError, match=r"diverged.*keeps the agent of step 512"):
        dicegym.train.run(TINY, tmp_path)
    assert (summary(tmp_path)["status"], summary(tmp_path)["steps"]) == ("failed", 512)
    assert np.array_equal(weights(tmp_path), good[0])
    assert max(tmp_path.glob("checkpoints/*")).stem.endswith("0512")


def test_sigterm_saves_as_ctrl_c_does(tmp_path, request):
    earlier = signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Ray's test leaves Ray's handler.
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, earlier))
    assert stop_half_way(TINY, tmp_path, signal.SIGTERM).code == 143
    assert (summary(tmp_path)["status"], summary(tmp_path)["steps"]) == ("interrupted", 512)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    result = dicegym.train.run(TINY, tmp_path, resume=True)
    assert result["status"] == "finished"
    assert "resumed at step 512" in result["warnings"][0]


def test_a_run_whose_checkpoints_are_gone_is_not_started_again(tmp_path):
    stop_half_way(TINY, tmp_path)
    shutil.rmtree(tmp_path / "checkpoints")
    before = weights(tmp_path)
    with pytest.raises(dicegym.InputError, match="checkpoints is gone"):
        dicegym.train.run(TINY, tmp_path, resume=True)
    assert np.array_equal(weights(tmp_path), before)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("\nsteps: ", "\nsteps: 9 # ", "steps"),
        ("opponent: heuristic", "opponent: random", "evaluation.opponent"),
        ("num_players: 2", "num_players: 3", "rules.num_players"),
    ],
)
def test_an_edit_of_the_runs_own_config_is_refused_by_key(tmp_path, released, old, new, key):
    if released:
        shutil.copytree(DATA / "format-1" / "run", tmp_path, dirs_exist_ok=True)
    else:
        stop_half_way(TINY, tmp_path)
    (file := tmp_path / "config.yaml").write_text(file.read_text().replace(old, new))
    with pytest.raises(dicegym.InputError, match=f"was edited: the run has {key}: "):
        dicegym.train.run(file, tmp_path, resume=True)


def test_a_run_in_a_folder_with_a_presets_name_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stop_half_way(TINY, Path("qwixx"))
    assert cli_json("train", "qwixx/config.yaml", "--out", "qwixx", "--resume")["steps"] < 2000


def test_a_resumed_dqn_refills_its_buffer_before_it_learns(tmp_path, monkeypatch):
    config = TINY | {"algorithm": "maskable-dqn", "hyperparameters": {"learning_starts": 160}}
    stop_half_way(config, tmp_path)
    sizes = []
    monkeypatch.setattr(MaskableDQN, "train", lambda m, **_: sizes.append(m.replay_buffer.size()))
    result = dicegym.train.run(config, tmp_path, resume=True)
    assert sizes[0] * 16 == 176
    assert "replay buffer" in result["warnings"][0]


def test_an_exploitability_that_would_be_refused_at_the_end_is_refused_at_the_start(tmp_path):
    config = {"game": "snowman", "rules": {"distance": 30}, "evaluation": {"exploitability": True}}
    with pytest.raises(dicegym.InputError, match=r"evaluation.exploitability.*too large"):
        dicegym.train.run(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_goes_on_while_a_spreadsheet_holds_its_metrics(tmp_path, monkeypatch):
    def replace(source, target):
        if target.name == "metrics.csv" and target.exists():
            raise PermissionError(13, "in use")
        return plain(source, target)

    plain = Path.replace
    monkeypatch.setattr(Path, "replace", replace)
    result = dicegym.train.run(TINY, tmp_path)
    assert (result["status"], "metrics-latest.csv" in result["warnings"][0]) == ("finished", True)
    assert len((tmp_path / "metrics-latest.csv").read_text().splitlines()) == 4


@pytest.mark.filterwarnings("ignore:.*illegal")
def test_a_run_says_that_no_file_can_hold_its_agent(tmp_path):
    change = {"algorithm": "sb3_contrib:RecurrentPPO", "hyperparameters": {"n_steps": 2}}
    result = dicegym.train.run(TINY | change | {"steps": 32}, tmp_path)
    assert re.search("no agent file.*checkpoints/ has the model", " ".join(result["warnings"]))


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (
            {"algorithm": "maskable-dqn", "hyperparameters": {"learning_starts": 2000}},
            "ends before",
        ),
        ({"algorithm": "maskable-dqn", "critic_warmup": 5}, "has no critic"),
        ({"self_play": {"pool_size": 3}}, 'no opponent "self"'),
        ({"opponents": "self", "self_play": {"snapshot_every": 3}}, "below refresh_every"),
        ({"rules": {"num_players": 1, **SHORT}, "opponents": "self"}, "solitaire has no opponent"),
        ({"algorithm": "stable_baselines3:A2C", "learning_rate_schedule": "linear"}, "a number"),
    ],
)
def test_a_key_that_can_have_no_effect_is_refused(tmp_path, change, why):
    with pytest.raises(dicegym.InputError, match=f"can have no effect: .*{why}"):
        dicegym.train.run(TINY | change, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_plain_run_has_no_warning(tmp_path):
    assert dicegym.train.run(TINY | {"opponents": "self"}, tmp_path)["warnings"] == []


@pytest.mark.filterwarnings("ignore:.*illegal")
def test_the_config_of_an_imported_class_has_the_gamma_and_schedule_that_ran(tmp_path):
    dicegym.train.run(TINY | {"algorithm": "stable_baselines3:A2C", "steps": 64}, tmp_path)
    stored = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert (stored["hyperparameters"], stored["learning_rate_schedule"]) == (
        {"gamma": 0.99},
        "constant",
    )


def test_a_functions_config_leaves_out_what_it_is_not_told(tmp_path, own):
    config = own(lambda task, seed, steps, report: report("random", steps))
    with pytest.raises(dicegym.InputError, match="network can have no effect"):
        dicegym.train.run(config | {"network": {"widths": [2]}}, tmp_path)
    dicegym.train.run(config, tmp_path)
    assert "network" not in (tmp_path / "config.yaml").read_text()


def test_a_function_that_seats_no_policy_does_not_pass_for_self_play(tmp_path, own):
    def train(task, seed, steps, report):
        (venv := task.make_venv(2)).reset()
        venv.step(venv.action_masks().argmax(1))

    with pytest.raises(dicegym.InputError, match=r"no policy was seated.*task\.self_play"):
        dicegym.train.run(own(train) | {"opponents": "self"}, tmp_path)


def test_each_env_that_a_function_makes_has_dice_of_its_own(tmp_path, own):
    def train(task, seed, steps, report):
        firsts.extend(task.make_venv(4).reset() for _ in range(2))
        report("random", steps)

    firsts = []
    dicegym.train.run(own(train), tmp_path)
    assert not (firsts[0] == firsts[1]).all(1).any()


@pytest.mark.parametrize("rules", [{"num_players": 1, **SHORT}, {"num_players": 3}])
@pytest.mark.parametrize("wrapper", ["Passing", "Reversed"])
@pytest.mark.slow
def test_a_wrapper_changes_neither_the_evaluations_games_nor_its_measures(
    tmp_path, own, rules, wrapper
):
    config = own(lambda task, seed, steps, report: report("heuristic", steps))
    config |= {"rules": rules, "evaluation": {"games": 300 if wrapper == "Passing" else 9}}
    plain = dicegym.train.run(config, tmp_path / "plain")["evaluation"]
    wrapped = config | {"wrappers": [f"wrappers_for_tests:{wrapper}"]}
    assert dicegym.train.run(wrapped, tmp_path / "wrapped")["evaluation"] == plain
    assert ("regret" in plain) == (rules["num_players"] == 1)


def test_numpy_numbers_and_whole_floats_in_a_config_are_plain_ones(tmp_path):
    spelt = TINY | {"seed": np.int64(3), "steps": 1e3, "rules": {"marks_to_lock": np.int8(4)}}
    spelt["hyperparameters"] = {"n_steps": np.int64(8), "gamma": np.float32(0.5)}
    plain = TINY | {"seed": 3, "steps": 1000, "rules": {"marks_to_lock": 4}}
    plain["hyperparameters"] = {"n_steps": 8, "gamma": 0.5}
    assert load(spelt).model_dump_json() == load(plain).model_dump_json()
    assert dicegym.train.run(spelt, tmp_path)["seed"] == 3


def test_a_run_trains_under_torchs_newer_precision_setting_and_leaves_it(tmp_path):
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        assert dicegym.train.run(TINY, tmp_path)["status"] == "finished"
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = before


def test_sb3_contribs_evaluate_policy_takes_a_maskable_dqn():
    venv = dicegym.to_sb3(lambda: qwixx_v0.parallel_env(illegal="raise"), 2, seed=0)
    assert -1 <= evaluate_policy(MaskableDQN("MlpPolicy", venv, buffer_size=8), venv, 2)[0] <= 1


def test_a_game_that_always_truncates_is_scored_by_its_returns(tmp_path):
    config = {"game": "pettingzoo.classic.rps_v2:parallel_env", "opponents": "random"}
    evaluation = dicegym.train.run(TINY | config, tmp_path)["evaluation"]
    assert 0 < evaluation["win_rate"] < evaluation["win_share"] < 1


def test_a_function_whose_rules_vary_is_not_graded_by_its_first(tmp_path):
    result = dicegym.train.run(TINY | {"game": "wrappers_for_tests:varied_solitaire"}, tmp_path)
    assert "regret" not in result["evaluation"]
    assert "vary" in result["warnings"][0]


class Normalizing(MaskablePPO):
    def __init__(self, policy, env, **kwargs):
        super().__init__(policy, VecNormalize(env), n_steps=16, **kwargs)
        Normalizing.last = self


def test_a_class_that_normalizes_by_itself_is_evaluated_and_saved_with_its_statistics(tmp_path):
    result = dicegym.train.run(TINY | {"algorithm": Normalizing, "steps": 256}, tmp_path)
    for agent in (Normalizing.last, tmp_path):
        played = dicegym.match("qwixx", [agent, "heuristic"], 20, 2**61).agents[0]
        assert played.mean_score == result["evaluation"]["mean_score"]


def test_a_resumed_run_keeps_its_normalization(tmp_path):
    config = TINY | {"algorithm": Normalizing, "steps": 256}
    dicegym.train.run(config, tmp_path)
    before = Normalizing.last.env.obs_rms.count
    result = dicegym.train.run(config | {"steps": 512}, tmp_path, resume=True)
    assert Normalizing.last.env.obs_rms.count == pytest.approx(2 * before, abs=0.01)
    assert "VecNormalize" not in str(result["warnings"])


def test_a_model_that_may_have_lost_its_normalization_says_so(tmp_path):
    def venv():
        return dicegym.to_sb3(qwixx_v0.parallel_env, 4)

    model = MaskablePPO("MlpPolicy", VecNormalize(venv()), n_steps=16).learn(64)
    model.save(file := tmp_path / "model.zip")
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("dicegym/Qwixx-v0"))
    (behind := MaskablePPO("MlpPolicy", env)).save(other := tmp_path / "other.zip")
    reloaded = [MaskablePPO.load(file, env) for env in (venv(), VecNormalize(venv()))]
    for agent in (behind, MaskablePPO.load(other)):
        with pytest.raises(dicegym.InputError, match="needs the wrappers"):
            dicegym.match("qwixx", [agent, "random"], 2)
    for agent in (model.policy, *reloaded):
        assert "may not see" in dicegym.match("qwixx", [agent, "random"], 2).warnings[0]
    for agent in (model, MaskablePPO.load(file, model.env)):
        assert not dicegym.match("qwixx", [agent, "random"], 2).warnings


def test_a_mapping_on_the_command_line_is_merged_and_a_key_given_twice_refused():
    assert load("qwixx-solo", ["rules={sheet: mixx-a}"]).rules == {
        "num_players": 1,
        "sheet": "mixx-a",
    }
    assert load("tictactoe", ["opponents={self: 1}"]).opponents == {"self": 1}
    for settings in (["seed=4", "Seed=3"], ["rules.sheet=mixx-a", "rules={sheet: mixx-b}"]):
        with pytest.raises(dicegym.InputError, match="is given twice"):
            load("qwixx", settings)


def evaluated(own, folder, agent, games=40, **config):
    config = own(lambda task, seed, steps, report: report(agent, steps)) | config
    result = dicegym.train.run(config | {"evaluation": {"games": games}}, folder)
    return result["evaluation"], " ".join(result["warnings"])


@pytest.mark.slow
def test_a_wrapper_that_drops_resets_options_does_not_make_all_games_one(tmp_path, own):
    wrappers = ["wrappers_for_tests:DropsOptions"]
    figures, warnings = evaluated(own, tmp_path, "genetic", 200, wrappers=wrappers)
    low, high = figures["mean_score_ci"]
    assert low < dicegym.match("qwixx", ["genetic", "heuristic"]).agents[0].mean_score < high
    assert (high - low > 3, "reset's options" in warnings) == (True, True)


@pytest.mark.parametrize("name", ["Passing", "DropsOptions", "Handicap", "OneStep"])
@pytest.mark.slow
def test_regret_is_given_only_behind_wrappers_that_leave_the_game_alone(tmp_path, own, name):
    rules = {"num_players": 1, **SHORT, "penalties_to_end": 2}
    wrappers = [f"wrappers_for_tests:{name}"]
    figures, warnings = evaluated(own, tmp_path, "heuristic", rules=rules, wrappers=wrappers)
    assert ("regret" in figures, "optimum" in figures) == (name == "Passing",) * 2
    assert ("no regret" in warnings) == (name != "Passing")


def test_games_that_were_cut_off_are_named_by_a_run_and_a_tournament(tmp_path, own):
    rules = {"max_cycles": 3}
    _, warnings = evaluated(own, tmp_path, "random", game="snowman", rules=rules)
    assert "100.0% of the evaluation's games were cut off" in warnings
    result = dicegym.tournament("snowman", ["random", "heuristic"], 10, **rules)
    assert "ties: 100.0% of random v heuristic" in result.warnings[0]


def test_the_interval_of_a_regret_holds_its_estimate():
    passing = SimpleNamespace(act=lambda observations, masks: np.full(len(masks), 44))
    for seed in range(4):
        result = dicegym.grade("qwixx", passing, 50, seed, **SHORT)
        assert result.regret_ci[0] <= result.regret <= result.regret_ci[1]


def test_a_run_whose_wrapper_changes_the_game_is_a_task_of_its_own(tmp_path, own):
    config = own(lambda task, seed, steps, report: report("heuristic", steps))
    for name in ("Passing", "LateStart", "OneStep"):
        labels = {"task": "duel", "algorithm": name}
        wrappers = [f"{__name__ if name == 'LateStart' else 'wrappers_for_tests'}:{name}"]
        dicegym.train.run(config | {"wrappers": wrappers, "labels": labels}, tmp_path / name)
    with pytest.warns(dicegym.ResultWarning, match="not ranked|left out of the ranking|cut off"):
        result = dicegym.report(tmp_path)
    assert {row["algorithm"]: row["task"] for row in result.rows} == {
        "Passing": "duel",
        "LateStart": "duel changed by LateStart",
        "OneStep": "duel changed by OneStep",
    }
    assert ([row["algorithm"] for row in result.overall], result.differences) == (["Passing"], [])


class LateStart(BaseParallelWrapper):
    def reset(self, seed=None, options=None):
        position = {"sheets": [{"rows": [[2, 3], [], [], []], "penalties": 3}] * 2}
        return self.env.reset(seed, (options or {}) | {"position": position})


def test_the_steps_of_a_rollout_that_a_signal_cuts_short_do_not_count(tmp_path):
    class Interrupt(BaseCallback):
        def _on_step(self):
            if self.n_calls == 20:  # The second rollout has begun.
                signal.raise_signal(signal.SIGINT)
            return True

    with pytest.raises(KeyboardInterrupt):
        dicegym.train.run(TINY, tmp_path, callback=Interrupt())
    assert summary(tmp_path)["steps"] == 16 * TINY["num_envs"]
