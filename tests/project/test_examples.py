import re
import runpy
import warnings

import pytest

import dicegym
from tabletop import ROOT, run_python

pytestmark = pytest.mark.slow


@pytest.fixture
def printed(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(script, *arguments):
        monkeypatch.setattr("sys.argv", [script, *arguments])
        runpy.run_path(str(ROOT / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def last_number(text, pattern):
    return float(re.findall(pattern, text)[-1])


def test_the_masked_loop_plays_to_the_end(printed):
    assert "Game over" in printed("examples/masked_loop.py")


def test_stock_sb3_learns(printed):
    text = printed("examples/stock_sb3.py")
    assert last_number(text, r"after: (\S+)") > last_number(text, r"training: (\S+),") + 5


def test_rollouts_beat_the_heuristic_by_more_than_the_interval(printed):
    assert last_number(printed("examples/rollout_agent.py", "2000"), r"\[(\S+),") > 50


def test_td_on_afterstates_learns_to_score(printed):
    assert last_number(printed("examples/td_afterstates.py", "20"), r"Mean score: (\S+)") > 25


def test_ppo_in_jax_learns_for_each_seed(printed):
    shares = re.findall(r"genetic: (\S+)%", printed("examples/jax_ppo.py", "2", "150000"))
    assert len(set(shares)) == 2 and min(map(float, shares)) > 3


def test_ppo_in_jax_is_an_algorithm_whose_report_says_who_counted_its_steps(own, tmp_path):
    config = own(runpy.run_path(str(ROOT / "examples/jax_ppo.py"))["jax_ppo"])
    config |= {"opponents": "self", "steps": 20_000, "evaluation": {"games": 20, "times": 2}}
    dicegym.train.run(config, tmp_path / "run")
    assert len([*tmp_path.glob("run/history/*.npz")]) == 3
    with warnings.catch_warnings(action="ignore"):
        assert "own count" in dicegym.report([tmp_path / "run"]).page.read_text("utf-8")


def test_mctx_beats_the_policy_that_guides_it(printed):
    assert last_number(printed("examples/mctx_search.py", "200"), r"\[(\S+),") > 50


@pytest.mark.filterwarnings("ignore:.*does not prove")
def test_psro_grows_a_population(printed):
    text = printed("examples/psro.py", "2", "100000")
    assert sum(map(int, re.findall(r"(\d+)%", text.splitlines()[-1]))) == pytest.approx(100, abs=2)
    assert "round 2" in text


@pytest.mark.parametrize("game", ["qwixx", "snowman"])
def test_the_cleanrl_style_loop_beats_random(printed, game):
    assert last_number(printed("examples/cleanrl_style.py", game), r"won (\d+)%") >= 80


def test_an_agent_is_tried_on_other_sheets(printed):
    assert last_number(printed("examples/other_sheets.py"), r"mixx-b +ppo +(\S+)") > 30


def test_the_qwixx_script_learns(printed):
    assert last_number(printed("train/qwixx.py", "100000"), r"Won (\S+)% .* random") > 70


def test_the_snowman_script_runs_to_its_matches(printed):
    """Beating random takes the script's full length, which is too long for this suite."""
    assert "games against random" in printed("train/snowman.py", "1")


def test_a_torch_algorithm_is_benchmarked_reported_saved_and_rated(tmp_path):
    text = run_python(ROOT / "examples/own_torch_algorithm.py", cwd=tmp_path).stdout
    assert last_number(text, r"mine +(\S+)%") > 20
    assert last_number(text, r"maskable-ppo +(\S+)%") == 51.3
    elo = [last_number(text, rf"{name}: Elo (\S+)") for name in ("random", "mine", "ppo")]
    assert elo == sorted(elo)
    assert len([*tmp_path.glob("runs/*/*/mine/*/agent.onnx")]) == 2
    assert (tmp_path / "runs/actor-critic/report/metrics.pdf").is_file()
    assert "Warning" not in (tmp_path / "runs/actor-critic/report/tasks.tex").read_text()


def test_fine_tuning_on_another_sheet_helps(printed):
    text = printed("examples/fine_tune.py")
    assert last_number(text, r"after: (\S+)") > last_number(text, r"before: (\S+)") + 3


def test_connect_four_goes_from_training_to_a_report(printed, tmp_path):
    assert last_number(printed("examples/connect_four.py"), r"Won (\d+)%") > 60
    assert (tmp_path / "runs/connect-four/report/sweeps.pdf").is_file()


def test_the_optimal_policy_is_distilled(printed):
    assert last_number(printed("examples/distill.py", "150"), r"Regret: (\S+)") < 50


def test_critics_near_the_true_values(printed, tmp_path):
    text = printed("examples/critic_error.py", "300")
    assert last_number(text, r"Monte Carlo: (\S+)") < 15
    assert (tmp_path / "critic_error.png").is_file()


def test_a_behavior_is_cloned_from_a_minari_dataset(printed, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert last_number(printed("examples/behavior_cloning.py", "100"), r"Regret: (\S+)") < 70
