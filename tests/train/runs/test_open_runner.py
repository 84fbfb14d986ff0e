"""Callbacks, policies, trained agents and algorithms of one's own, in a run."""

import csv
import json
import sys

import numpy as np
import pytest
import torch
import yaml
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import dicegym
from harness import EVALUATION_SEED
from tabletop import SHORT, cli_json
from wrappers_for_tests import Reversed

TINY = {
    "game": "qwixx",
    "steps": 256,
    "num_envs": 8,
    "hyperparameters": {"n_steps": 8, "batch_size": 32},
    "evaluation": {"games": 20, "times": 2},
}
FROZEN = {"hyperparameters": {"n_steps": 8, "batch_size": 32, "learning_rate": 0}}
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*left out",
    "ignore:.*illegal",
    "ignore:.*a callback ended",
    "ignore:.*cannot hold this opponent pool",
    "ignore:.*plays without the wrappers",
    "ignore:.*resumed at step",
    "ignore:.*trained further",
    "ignore:.*writes no agent file",
)


class Rates(BaseCallback):
    seen = []  # noqa: RUF012

    def __init__(self, stop_at=None):
        super().__init__()
        self.stop_at = stop_at
        self.seen.clear()

    def _on_step(self):
        self.seen.append(self.model.policy.optimizer.param_groups[0]["lr"])
        return self.num_timesteps != self.stop_at


class Gated(BaseFeaturesExtractor):
    def __init__(self, space, width=16, inputs=None):
        super().__init__(space, width)
        self.layer = nn.Linear(inputs or space.shape[0], 2 * width)

    def forward(self, observations):
        return nn.functional.glu(self.layer(observations))


def halving(progress_remaining):
    return 0.001 if progress_remaining > 0.5 else 0.0005


def rows(folder):
    return list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))


def weights(agent):
    return np.concatenate([array.ravel() for _, array in sorted(agent.weights.items())])


def score_on_the_evaluations_dice(agent, opponent="heuristic", **rules):
    players = [agent, opponent]
    return dicegym.match("qwixx", players, 20, EVALUATION_SEED, **rules).agents[0].mean_score


def test_a_callback_of_the_config_runs_with_its_arguments_and_may_end_the_run(tmp_path):
    callbacks = [{"name": Rates, "arguments": {"stop_at": 80}}]
    result = dicegym.train.run(TINY | {"callbacks": callbacks}, tmp_path)
    assert (len(Rates.seen), result["steps"]) == (10, 80)
    assert "a callback ended the run at step 80" in result["warnings"]


def test_a_callback_from_python_runs_and_is_named_and_a_schedule_is_followed(tmp_path):
    config = TINY | {"hyperparameters": TINY["hyperparameters"] | {"learning_rate": halving}}
    result = dicegym.train.run(config, tmp_path, callback=Rates())
    assert (Rates.seen[0], Rates.seen[-1], len(Rates.seen)) == (0.001, 0.0005, 32)
    assert "callback Rates" in result["warnings"][0]


def test_an_extractor_of_ones_own_trains_and_leaves_an_onnx_agent_that_plays_alike(tmp_path):
    kwargs = {"features_extractor_class": Gated, "features_extractor_kwargs": {"width": 5}}
    result = dicegym.train.run(TINY | {"policy_kwargs": kwargs}, tmp_path)
    stored = yaml.safe_load((tmp_path / "config.yaml").read_text())["policy_kwargs"]
    assert stored["features_extractor_class"] == f"{__name__}:Gated"
    assert [path.name for path in tmp_path.glob("agent.*")] == ["agent.onnx"]
    assert score_on_the_evaluations_dice(tmp_path) == result["evaluation"]["mean_score"]


def test_recurrent_ppo_trains_with_its_own_policy(tmp_path):
    config = {"algorithm": "sb3_contrib:RecurrentPPO", "policy": "MlpLstmPolicy", "steps": 64}
    config |= {"policy_kwargs": {"lstm_hidden_size": 4}, "opponents": "self"}
    result = dicegym.train.run(TINY | config, tmp_path)
    assert result["status"] == "finished"
    assert "an LSTM" in " ".join(result["warnings"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"callbacks": ["no_such_module:Callback"]}, r"callbacks\[0\].*no_such_module"),
        ({"callbacks": [{"name": Rates, "arguments": {"stop": 1}}]}, r"callbacks\[0\].*'stop'"),
        ({"callbacks": ["builtins:dict"]}, r"callbacks\[0\].*an SB3 callback"),
        ({"policy": "MlpPolcy"}, "policy.*MlpPolcy"),
        (
            {"policy_kwargs": {"activation_fn": "torch.nn:Relu"}},
            "policy_kwargs.activation_fn.*Relu",
        ),
        ({"policy_kwargs": {"width": 3}}, "policy_kwargs.*'width'"),
        (
            {
                "policy_kwargs": {
                    "features_extractor_class": Gated,
                    "features_extractor_kwargs": {"inputs": 3},
                }
            },
            "policy_kwargs.*shapes",
        ),
        ({"init_from": "heuristic"}, "init_from.*no weights"),
        ({"init_from": "ppo", "network": {"widths": [3, 3]}}, "init_from.*widths"),
        ({"init_from": "ppo", "algorithm": "maskable-dqn", "hyperparameters": {}}, "qwixx-rows"),
        ({"evaluation": {"extra": {"x": {"rules": {"num_players": 3}}}}}, "extra.x.*features"),
        ({"evaluation": {"extra": {"x": {"opponent": "nobody"}}}}, "extra.x.*nobody"),
    ],
)
def test_what_is_wrong_is_refused_by_its_key_before_a_file_is_written(tmp_path, change, message):
    with pytest.raises(dicegym.InputError, match=message):
        dicegym.train.run(TINY | change, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_training_starts_from_the_shipped_agent_a_run_or_a_file(tmp_path):
    shipped = weights(dicegym.load_agent("ppo", "qwixx"))
    for number, source in enumerate(["ppo", tmp_path / "0", tmp_path / "1" / "agent.npz"]):
        dicegym.train.run(TINY | FROZEN | {"init_from": source}, out := tmp_path / str(number))
        assert np.array_equal(weights(dicegym.load_agent(out, "qwixx")), shipped)


def test_a_finished_run_trains_further_and_keeps_the_agent_of_each_evaluation(tmp_path):
    dicegym.train.run(TINY, tmp_path)
    before = rows(tmp_path)
    result = dicegym.train.run(TINY | {"steps": 512}, tmp_path, resume=True, callback=Rates())
    after = rows(tmp_path)
    assert after[: len(before)] == before
    assert [int(row["steps"]) for row in after] == [0, 128, 256, 512]
    assert (result["status"], result["config"]["steps"]) == ("finished", 512)
    assert "trained further" in " ".join(result["warnings"])
    first = result["config"]["hyperparameters"]["learning_rate"]
    assert Rates.seen[8] == pytest.approx(first * (1 - 0.99 * 320 / 512))  # As in a run of 512.
    history = sorted((tmp_path / "history").iterdir())
    assert [*map(score_on_the_evaluations_dice, history)] == [float(r["mean_score"]) for r in after]
    assert (
        cli_json("train", tmp_path / "config.yaml", "--resume", "--set", "steps=576")["steps"]
        == 576
    )
    with pytest.raises(dicegym.InputError, match="steps: 576, not 256"):
        dicegym.train.run(TINY, tmp_path, resume=True)


def test_extra_evaluations_are_those_of_a_match(tmp_path):
    extra = {"easy": {"opponent": "random"}, "short": {"rules": SHORT}}
    result = dicegym.train.run(TINY | {"evaluation": {"games": 20, "extra": extra}}, tmp_path)
    last = rows(tmp_path)[-1]
    assert float(last["easy/mean_score"]) == score_on_the_evaluations_dice(tmp_path, "random")
    short = score_on_the_evaluations_dice(tmp_path, transfer=True, **SHORT)
    assert float(last["short/mean_score"]) == short != result["evaluation"]["mean_score"]
    assert result["evaluation"]["extra"]["easy"]["opponent"] == "random"


def test_a_function_logs_metrics_gets_its_evaluation_and_leaves_its_agent(tmp_path, own):
    told = {}

    def train(task, seed, steps, report):
        step = task.make_batch(3).reset()
        net = nn.Linear(step.observations.shape[2], step.masks.shape[2])
        report(net, 1, loss=torch.tensor(0.5))
        told.update(vars(task), evaluation=report(net, steps, entropy=np.float32(2)))

    result = dicegym.train.run(own(train) | {"num_envs": 7, "reward_scale": 3}, tmp_path)
    assert (told["out"], told["num_envs"], told["reward_scale"]) == (tmp_path, 7, 3)
    assert told["evaluations"] == 10
    assert (told["evaluation"], result["warnings"]) == (result["evaluation"], [])
    assert [(row["loss"], row["entropy"]) for row in rows(tmp_path)] == [("0.5", ""), ("", "2.0")]
    (logged,) = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert (logged.step, logged.value) == (1, 0.5)
    assert score_on_the_evaluations_dice(tmp_path) == result["evaluation"]["mean_score"]


@pytest.mark.parametrize("metrics", [{"win_share": 1}, {"=1+1": 1}, {"loss": [1, 2]}])
def test_a_metric_that_would_spoil_the_table_is_refused(tmp_path, own, metrics):
    config = own(lambda task, seed, steps, report: report("random", steps, **metrics))
    with pytest.raises(dicegym.InputError, match=r"own columns|metric"):
        dicegym.train.run(config, tmp_path)


def test_a_functions_batches_have_dice_of_their_own(tmp_path, own):
    seen = []

    def train(task, seed, steps, report):
        seen.extend(task.make_batch(8).reset().observations.tobytes() for _ in range(2))
        report("random", steps)

    for number, seed in enumerate([0, 0, 1]):
        dicegym.train.run(own(train) | {"seed": seed}, tmp_path / str(number))
    assert (seen[:2] == seen[2:4], len({*seen})) == (True, 4)


def test_a_function_gets_self_play_with_a_pool(tmp_path, own):
    class Numbered:
        played = set()  # noqa: RUF012

        def act(self, observations, masks):
            self.played.add(self.number)
            return masks.argmax(1)

    def train(task, seed, steps, report):
        venv, agent = task.make_venv(16), Numbered()
        for agent.number in range(3):
            task.self_play(venv, agent, 100 * agent.number)
        Numbered.played.clear()
        agent.number = "the live one"
        venv.reset()
        venv.step(venv.action_masks().argmax(1))
        report("random", steps)

    self_play = {"refresh_every": 100, "snapshot_every": 100, "past_share": 0.5}
    dicegym.train.run(own(train) | {"opponents": "self", "self_play": self_play}, tmp_path)
    assert Numbered.played == {0, 1, 2}


def test_evaluate_makes_a_table_of_training_by_test(tmp_path):
    runs = [dicegym.train.run(TINY | {"seed": seed}, tmp_path / str(seed)) for seed in range(3)]
    summary = json.loads((file := tmp_path / "2" / "run.json").read_text())
    file.write_text(json.dumps(summary | {"status": "interrupted"}))
    same = cli_json("evaluate", tmp_path)
    scores = [run["evaluation"]["mean_score"] for run in runs[:2]]
    assert [run["mean_score"] for run in same["runs"]] == scores
    assert "2 is left out" in same["warnings"][0]

    rules = "--rule", "sheet=mixx-a", "--rule", "sheet=mixx-b"
    table = cli_json(
        "evaluate", tmp_path, *rules, "--opponent", "random", "--games", 40, "--seed", 1
    )
    assert [cell["test"] for cell in table["cells"]] == [f"sheet=mixx-{x} vs random" for x in "ab"]
    shares = [
        dicegym.match(
            "qwixx", [run["out"], "random"], 40, EVALUATION_SEED + 1, transfer=True, sheet="mixx-b"
        )
        .agents[0]
        .win_share
        for run in runs[:2]
    ]
    mean, margin = np.mean(shares), 12.706205 * np.ptp(shares) / 2
    assert table["cells"][1]["mean"] == pytest.approx(mean)
    assert table["cells"][1]["ci"] == pytest.approx(np.clip([mean - margin, mean + margin], 0, 1))


def test_evaluate_does_not_pool_unlike_runs(tmp_path, capsys):
    for seed, num_envs in enumerate([4, 8]):
        dicegym.train.run(TINY | {"seed": seed, "num_envs": num_envs}, tmp_path / str(seed))
    with pytest.raises(AssertionError, match="exit code is 2"):
        cli_json("evaluate", tmp_path)
    assert "differ in num_envs" in capsys.readouterr().err


TICTACTOE = "pettingzoo.classic.tictactoe.tictactoe:env"


def test_in_another_game_a_live_model_is_scored_as_its_file_plays(tmp_path):
    config = {"game": TICTACTOE, "opponents": "random", "policy_kwargs": {"activation_fn": nn.GELU}}
    config["evaluation"] = {"games": 60, "times": 1, "opponent": "random"}
    result = dicegym.train.run(TINY | config, tmp_path)
    stored = dicegym.match(TICTACTOE, [tmp_path, "random"], 60, EVALUATION_SEED).agents[0]
    assert stored.win_share == result["evaluation"]["win_share"]


def test_an_env_that_was_never_stepped_says_nothing_of_a_functions_agent(tmp_path, own):
    def train(task, seed, steps, report):
        idle = task.make_venv(1)
        (venv := task.make_venv(5)).reset()
        venv.step(venv.action_masks().argmin(1))
        report(nn.Linear(idle.observation_space.shape[0], 45), steps)
        unstepped.append(MaskablePPO("MlpPolicy", idle))

    unstepped = []
    result = dicegym.train.run(own(train) | {"wrappers": [Reversed]}, tmp_path)
    assert result["illegal_rate"] == 1
    with pytest.raises(dicegym.InputError, match="Reversed"):
        dicegym.load_agent(tmp_path, "qwixx")
    for agent in (tmp_path, unstepped[0]):
        played = dicegym.match("qwixx", [agent, "random"], 2, transfer=True)
        assert "Reversed" in played.warnings[0]


def test_an_earlier_agent_does_not_pass_for_a_last_one_that_no_file_holds(tmp_path, own):
    def train(task, seed, steps, report):
        report(nn.Linear(task.make_venv(1).observation_space.shape[0], 45), 0)
        report("heuristic", steps)

    dicegym.train.run(own(train), tmp_path)
    assert [path.name for path in tmp_path.rglob("*.onnx")] == ["step-000000000000.onnx"]


def test_a_models_own_seed_keeps_a_functions_env_on_training_dice(tmp_path, own):
    def train(task, seed, steps, report):
        MaskablePPO("MlpPolicy", venv := task.make_venv(8), seed=seed)
        same = dicegym.to_sb3(task.make_env, 8, "heuristic", task.dice_seed)
        assert np.array_equal(venv.reset(), same.reset())
        report("random", steps)

    assert dicegym.train.run(own(train) | {"seed": 3}, tmp_path)["status"] == "finished"


def test_starting_from_weights_that_now_play_otherwise_is_refused(tmp_path):
    dicegym.train.run(TINY | {"network": {"architecture": "mlp"}}, tmp_path / "a")
    config = TINY | {"init_from": tmp_path / "a"}
    dicegym.train.run(config | {"policy_kwargs": {"activation_fn": nn.ReLU}}, tmp_path / "b")
    with pytest.raises(dicegym.InputError, match="does not play as"):
        dicegym.train.run(config | {"policy_kwargs": {"activation_fn": nn.Sigmoid}}, tmp_path / "c")


def test_evaluate_needs_no_import_of_the_algorithm(tmp_path, own):
    def train(task, seed, steps, report):
        net = nn.Linear(task.make_venv(1).observation_space.shape[0], 45)
        report(dicegym.load_agent(net, "qwixx", greedy=False), steps)

    result = dicegym.train.run(own(train), tmp_path)
    sys.modules["own"] = None
    (run,) = cli_json("evaluate", tmp_path)["runs"]
    assert (run["algorithm"], run["mean_score"]) == (
        "own:train",
        result["evaluation"]["mean_score"],
    )


def test_a_module_that_acts_greedily_in_snowman_is_kept_as_it_played(tmp_path, own):
    class Greedy(nn.Linear):
        def act(self, observations, masks):
            return np.where(masks, self(torch.tensor(observations)).detach(), -np.inf).argmax(1)

    def train(task, seed, steps, report):
        venv = task.make_venv(1)
        report(Greedy(venv.observation_space.shape[0], int(venv.action_space.n)), steps)

    dicegym.train.run(own(train) | {"game": "snowman"}, tmp_path)
    assert dicegym.load_agent(tmp_path, "snowman").greedy


def test_a_module_with_a_layer_named_policy_is_not_taken_for_an_sb3_model(tmp_path, own):
    class Net(nn.Module):
        def __init__(self, venv):
            super().__init__()
            self.policy = nn.Linear(venv.observation_space.shape[0], int(venv.action_space.n))

        def forward(self, observations):
            return self.policy(observations)

    config = own(lambda task, seed, steps, report: report(Net(task.make_venv(1)), steps))
    dicegym.train.run(config, tmp_path)
    assert dicegym.load_agent(tmp_path, "qwixx").metadata.masked
