"""A run evaluates and saves several agents, and keeps what a method logs."""

import csv

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.running_mean_std import RunningMeanStd

import dicegym
from tabletop import SMALL

TINY = {"game": "qwixx", "steps": 400, "num_envs": 4, "evaluation": {"games": 4, "times": 2}}
pytestmark = pytest.mark.filterwarnings("ignore:.*resumed at step", "ignore:.*trained further")


class Anchored(dicegym.train.IPPO):
    def __init__(self, *args, pull=0.1, **kwargs):
        self.pull = pull
        super().__init__(*args, **kwargs)

    def extra_loss(self, batch):
        anchor = self.policy_copy("anchor").log_probs(batch.observations, batch.masks)
        divergence = (batch.log_probs.exp() * (batch.log_probs - anchor)).sum(1).mean()
        self.logger.record("metrics/divergence", divergence.item())
        self.logger.record("metrics/remark", "only TensorBoard shows text")
        return self.pull * divergence

    def extra_agents(self):
        return {"anchor": self.policy_copy("anchor")}


def rows_of(folder):
    return list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))


def same_weights(one, other):
    one, other = np.load(one), np.load(other)
    return all(np.array_equal(one[key], other[key]) for key in one if key != "metadata")


def test_a_methods_copy_gets_curves_and_a_file_and_survives_a_resume(tmp_path):
    config = TINY | {"algorithm": Anchored}
    dicegym.train.run(config, tmp_path)
    result = dicegym.train.run(config | {"steps": 800}, tmp_path, resume=True)
    assert (result["extra_agents"], result["metrics"]) == (["anchor"], ["divergence"])
    first, *later = rows_of(tmp_path)
    assert {row["anchor/mean_score"] for row in later} == {first["mean_score"]}
    assert all(float(row["divergence"]) >= -1e-6 for row in later)
    anchor = tmp_path / "agents/anchor.npz"
    assert same_weights(anchor, tmp_path / "history/step-000000000000.npz")
    assert not same_weights(anchor, tmp_path / "agent.npz")
    assert dicegym.match("qwixx", [anchor, tmp_path], 2).games == 2
    assert not [*tmp_path.glob("backup-*")]
    measures = {row["measure"] for row in dicegym.report(tmp_path).curves}
    assert {"divergence", "anchor/win_share"} <= measures


@pytest.mark.filterwarnings("ignore:.*writes no agent file")
@pytest.mark.parametrize("when", [True, pytest.param("every", marks=pytest.mark.slow)])
def test_a_functions_extra_agent_gets_every_measure_of_the_run(own, tmp_path, when):
    def train(task, seed, steps, report):
        report("random", steps, extra_agents={"bot": "heuristic"})

    evaluation = {"games": 4, "exploitability": when, "extra": {"easy": {"opponent": "random"}}}
    config = own(train) | {
        "game": "snowman",
        "rules": SMALL | {"distance": 1},
        "evaluation": evaluation,
    }
    result = dicegym.train.run(config, tmp_path)["evaluation"]
    assert 0 < result["extra"]["bot"]["exploitability"] < result["exploitability"]
    (row,) = rows_of(tmp_path)
    assert {"easy/win_share", "bot/win_share", "bot/easy/win_share"} <= row.keys()
    assert ("bot/exploitability" in row) == (when == "every")


@pytest.mark.parametrize("names", [["../up"], ["=1+1"], [""], ["easy"], ["a", "A"]])
def test_an_extra_agent_needs_a_name_of_its_own_that_a_file_can_have(own, tmp_path, names):
    def train(task, seed, steps, report):
        report("random", steps, extra_agents=dict.fromkeys(names, "random"))

    evaluation = {"games": 2, "extra": {"easy": {"opponent": "random"}}}
    with pytest.raises(dicegym.InputError, match="extra agent"):
        dicegym.train.run(own(train) | {"evaluation": evaluation}, tmp_path)


@pytest.mark.filterwarnings("ignore:.*writes no agent file")
def test_the_potential_is_what_shaping_has_added_to_a_functions_rewards(own, tmp_path):
    def train(task, seed, steps, report):
        venv = task.make_venv(8, learners="all")
        first, paid = venv.reset(), 0
        for _ in range(10):
            last, rewards, dones, _ = venv.step(venv.action_masks().argmax(1))
            assert not dones.any()
            paid += rewards
        assert paid.any()
        np.testing.assert_allclose(paid, task.potential(last) - task.potential(first), atol=1e-5)
        assert 0 < task.steps_taken() < 10 * venv.num_envs
        report("random", task.steps_taken())

    assert dicegym.train.run(own(train) | {"opponents": "self"}, tmp_path)["status"] == "finished"


@pytest.mark.parametrize("algorithm", ["ippo", "maskable-ppo"])
def test_a_runs_model_knows_its_potential(tmp_path, algorithm):
    class Look(BaseCallback):
        def _on_step(self):
            seen.append(self.model.potential(torch.as_tensor(self.locals["new_obs"])))
            return True

    seen = []
    dicegym.train.run(TINY | {"algorithm": algorithm}, tmp_path, callback=Look())
    assert torch.cat(seen).abs().max() > 0


class Tally:
    pass


class Ensemble(dicegym.train.IPPO):
    def after_setup(self):
        self.heads = {"all": [torch.nn.Linear(1, 1)]}
        torch.nn.init.zeros_(self.heads["all"][0].bias)
        self.statistics, self.updates, self.tally = RunningMeanStd(epsilon=0), 0, Tally()

    def after_update(self):
        self.updates += 1
        self.heads["all"][0].bias.data += 1
        self.statistics.update(np.ones(1))
        assert self.heads["all"][0].bias.item() == self.statistics.count == self.updates


def test_a_resume_keeps_modules_in_collections_and_names_what_it_cannot_keep(tmp_path):
    config = TINY | {"algorithm": Ensemble}
    dicegym.train.run(config, tmp_path)
    result = dicegym.train.run(config | {"steps": 800}, tmp_path, resume=True)
    assert "without the state of its attribute tally, its games" in " ".join(result["warnings"])
    loaded = Ensemble.load(max(tmp_path.glob("checkpoints/*")))
    assert loaded.heads["all"][0].bias.item() == loaded.statistics.count == loaded.updates > 4


def test_an_extra_agent_that_is_no_longer_reported_keeps_only_its_history(own, tmp_path):
    def train(task, seed, steps, report):
        agent = dicegym.load_agent("ppo", "qwixx")
        report(agent, 0, extra_agents={"early": agent})
        report(agent, steps)

    dicegym.train.run(own(train), tmp_path)
    assert [path.name for path in tmp_path.glob("agents/**/*.npz")] == ["step-000000000000.npz"]
