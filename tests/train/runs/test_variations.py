"""Training and evaluating on `rule_variations`."""

import csv

import numpy as np
import pytest
from sb3_contrib import MaskablePPO

import dicegym
from dicegym import InputError
from dicegym.envs import qwixx_v0, snowman_v0
from harness import EVALUATION_SEED, load
from tabletop import SHORT
from wrappers_for_tests import Reversed

pytestmark = pytest.mark.filterwarnings("ignore:.*writes no agent file")

SHEETS = [{"sheet": "mixx-a"}, {"sheet": "mixx-b", "penalty_points": 30}]
QUICK = {"steps": 32, "num_envs": 4, "hyperparameters": {"n_steps": 4, "batch_size": 16}}


@pytest.mark.parametrize("engine", ["auto", "pettingzoo"])
def test_each_slot_of_a_vec_env_plays_as_in_a_plain_one(engine):
    def course(make_env, **keywords):
        venv = dicegym.to_sb3(make_env, 4, seed=0, **keywords)
        venv.reset()
        seen = np.array([venv.step(venv.action_masks().argmax(1))[0] for _ in range(30)])
        return seen, venv.env_method("position"), venv.get_images(), venv.observation_space.low

    varied = course(qwixx_v0.parallel_env, rule_variations=SHEETS, engine=engine)
    for i, rules in enumerate(SHEETS):
        plain = course(lambda rules=rules: qwixx_v0.parallel_env(**rules))
        assert np.array_equal(varied[0][:, i::2], plain[0][:, i::2])
        assert varied[1][i::2] == plain[1][i::2]
        assert np.array_equal(varied[2][i], plain[2][i])
    assert np.array_equal(varied[3], plain[3])


def test_variations_are_refused_behind_wrappers_and_with_other_spaces_than_the_envs():
    with pytest.raises(InputError, match="unwrapped"):
        dicegym.to_sb3(lambda: Reversed(qwixx_v0.parallel_env()), 2, rule_variations=SHEETS)
    with pytest.raises(InputError, match="num_players=3, not 2"):
        dicegym.to_sb3(qwixx_v0.parallel_env, 2, rule_variations=[{"num_players": 3}])


@pytest.mark.filterwarnings("ignore:.*cut off")
def test_a_runs_agent_records_its_variations_and_its_network_reads_the_rules(tmp_path):
    rules = {"observe_rules": True, "max_cycles": 20}
    config = {"game": "snowman", "rules": rules, "evaluation": {"games": 4, "times": 1}}
    variations = [{"distance": 2}, {"distance": 3}]
    result = dicegym.train.run(config | QUICK | {"rule_variations": variations}, tmp_path)
    assert "rule_variations=2 listed" in result["labels"]["task"]
    agent = dicegym.load_agent(tmp_path, "snowman", distance=3, **rules)
    assert agent.metadata.architecture == "snowman-dice"
    with pytest.raises(InputError, match="2 rule variations, none of which has distance=6"):
        dicegym.load_agent(tmp_path, "snowman", **rules)
    first = [snowman_v0.parallel_env(**rules, **v).reset(seed=0)[0]["player_0"] for v in variations]
    assert not np.allclose(*(agent.logits(each, each["action_mask"]) for each in first), atol=0)
    with pytest.raises(InputError, match="rule_variations"):
        dicegym.train.run(
            load(tmp_path, ["rule_variations=[{distance: 2}]"]), tmp_path, resume=True
        )


def test_an_agent_of_shuffled_sheets_is_evaluated_on_fixed_ones(tmp_path):
    rules = {"num_players": 1, "variant": "shuffled", "observe_rules": True}
    extra = {"fixed": {"rule_variations": [{"sheet": dicegym.random_sheet(i)} for i in range(3)]}}
    evaluation = {"games": 6, "times": 1, "regret": False, "extra": extra}
    config = {"game": "qwixx", "rules": rules, "evaluation": evaluation}
    result = dicegym.train.run(config | QUICK, tmp_path)
    assert "mean_score" in result["evaluation"]["extra"]["fixed"]


def test_a_saved_model_records_its_variations(tmp_path):
    model = MaskablePPO("MlpPolicy", dicegym.to_sb3(qwixx_v0.env, 2, rule_variations=SHEETS))
    dicegym.save_agent(model, file := tmp_path / "mine.npz", "qwixx")
    for rules in SHEETS:
        dicegym.load_agent(file, "qwixx", **rules)
    with pytest.raises(InputError, match="none of which has sheet=classic"):
        dicegym.load_agent(file, "qwixx")


@pytest.fixture
def evaluation_of(own, tmp_path_factory):
    """Gives the evaluation of a run whose algorithm only reports `heuristic`."""

    def run(**config):
        config = own(lambda task, seed, steps, report: report("heuristic", steps)) | config
        return dicegym.train.run(config, tmp_path_factory.mktemp("run"))["evaluation"]

    return run


def test_an_evaluation_plays_equal_shares_with_each_deal_in_both_seats(evaluation_of):
    classic = {"sheet": "classic"}
    evaluation = {"games": 9, "extra": {"classic": {"rules": classic}}}
    figures = evaluation_of(rule_variations=SHEETS, evaluation=evaluation)

    def mean_score(*variations):
        plays = ["heuristic"] * 2
        scores = [
            dicegym.match("qwixx", plays, 12, EVALUATION_SEED, **v).scores for v in variations
        ]
        return np.mean([each[:, 0].reshape(6, 2)[i::2] for i, each in enumerate(scores)])

    assert figures["mean_score"] == pytest.approx(mean_score(*SHEETS))
    on_classic = figures["extra"]["classic"]["mean_score"]
    assert on_classic == pytest.approx(mean_score(*(v | classic for v in SHEETS)))


def test_a_run_can_be_scored_on_other_variations_than_it_trains_on(evaluation_of):
    def scored(trained_on, **evaluation):
        evaluation |= {"games": 8, "extra": {"easy": {"opponent": "random"}}}
        return evaluation_of(rule_variations=trained_on, evaluation=evaluation)

    assert scored([{"penalty_points": 1}], rule_variations=SHEETS) == scored(SHEETS)
    with pytest.raises(InputError, match=r"evaluation\.rule_variations.*num_players=3, not 2"):
        scored(None, rule_variations=[{"num_players": 3}])
    with pytest.raises(InputError, match="exploitability cannot go with"):
        scored(None, rule_variations=SHEETS, exploitability=True)


@pytest.mark.slow
def test_regret_is_measured_against_each_variations_own_optimum(own, tmp_path):
    def train(task, seed, steps, report):
        assert task.make_batch(3).rules_of(1)["penalty_points"] == 30
        with pytest.raises(InputError, match="make_venv"):
            task.make_env()
        report("heuristic", steps)

    held_out = [{}, {"row_points": [100 + n * (n + 1) // 2 for n in range(13)]}]
    extra = {"new": {"rule_variations": held_out, "regret": True}}
    config = own(train) | {"rules": {"num_players": 1, **SHORT}, "rule_variations": SHEETS}
    config["evaluation"] = {"games": 2, "regret": False, "extra": extra}
    with pytest.warns(UserWarning, match="no agent file"):
        evaluation = dicegym.train.run(config, tmp_path)["evaluation"]
    first = dicegym.grade("qwixx", "heuristic", 1, EVALUATION_SEED, **SHORT)
    both = dicegym.grade("qwixx", "heuristic", 2, EVALUATION_SEED, **SHORT, **held_out[1])
    regrets = np.array([first.regret, 2 * both.regret - first.regret])
    shares = 1 - regrets / [first.optimum, first.optimum + 400]
    assert "regret" not in evaluation
    assert evaluation["extra"]["new"]["optimum"] == pytest.approx(first.optimum + 200)
    row = next(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert float(row["new/regret"]) == pytest.approx(regrets.mean(), abs=1e-3)
    assert float(row["new/share_of_optimum"]) == pytest.approx(shares.mean(), abs=1e-4)


def test_a_variant_in_an_evaluation_replaces_that_of_the_run(evaluation_of):
    def scored(**rules):
        evaluation = {"regret": False, "extra": {"flat": {"rules": {"variant": "flat"}}}}
        return evaluation_of(rules={"num_players": 1, **rules}, evaluation=evaluation)

    flat = scored(variant="flat")["mean_score"]
    assert scored(variant="sprint")["extra"]["flat"]["mean_score"] == flat
    with pytest.raises(dicegym.InputError, match="is to replace locks_to_end=1"):
        scored(variant="sprint", marks_to_lock=3)


def test_regret_that_cannot_be_had_is_left_out_or_else_refused_if_asked_for(evaluation_of):
    variations = [{"penalty_points": points} for points in range(17)]
    with pytest.warns(UserWarning, match="no regret.*17 sets of rules"):
        assert "regret" not in evaluation_of(rules={"num_players": 1}, rule_variations=variations)
    extra = {"long": {"rules": {"penalties_to_end": 100}, "regret": True}}
    with pytest.raises(InputError, match="too large"):
        evaluation_of(rules={"num_players": 1}, evaluation={"regret": False, "extra": extra})
