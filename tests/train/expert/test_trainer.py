import numpy as np
import pytest
import torch
import typer

import dicegym
from dicegym.agents.qwixx.expert.agent import SHIPPED
from dicegym.agents.qwixx.expert.table_network import TableNetwork
from dicegym.agents.qwixx.expert.value_network import ValueNetwork, sigmoid
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays
from dicegym.train.expert import trainer
from dicegym.train.expert.model import Model
from dicegym.train.expert.self_play import SelfPlayGames
from dicegym.train.expert.table_model import TableModel
from dicegym.train.expert.table_self_play import TableGames


@pytest.fixture(autouse=True)
def with_subnormal_numbers_again():
    yield
    torch.set_flush_denormal(False)  # The trainer expects a process of its own.


def weights_in(path):
    return read_arrays(path, MAX_AGENT_BYTES)[1]


def error_in_self_play(network):
    play, expert = SelfPlayGames(16, 0), ValueNetwork(weights_in(SHIPPED))
    inputs, win_probs = map(
        np.concatenate, zip(*(play.pairs(expert) for _ in range(25)), strict=True)
    )
    return np.abs(sigmoid(network.log_odds(np.concatenate(inputs))) - win_probs.ravel()).mean()


def test_the_torch_model_has_the_networks_values_and_their_gradients():
    weights = weights_in(SHIPPED)
    model, play, rng = Model(), SelfPlayGames(32, 0), np.random.default_rng(0)
    model.ops.layers.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
    network = ValueNetwork(weights)
    inputs = np.concatenate([play.turn(network)[0] for _ in range(20)])
    log_odds = model(inputs)
    assert log_odds.detach().numpy() == pytest.approx(network.log_odds(inputs), abs=1e-3)
    log_odds.mean().backward()
    for name in ("own", "twin", "others", "penalties", "leads"):
        key, gradient = f"{name}.weight", model.ops.layers[name].weight.grad.numpy()
        nudge = 2e-4 * np.sign(gradient) * rng.random(gradient.shape, np.float32)
        up, down = (ValueNetwork(weights | {key: weights[key] + n}) for n in (nudge, -nudge))
        rise = (up.log_odds(inputs) - down.log_odds(inputs)).mean() / 2
        assert rise == pytest.approx((gradient * nudge).sum(), rel=0.02)


def test_expert_is_close_to_its_own_targets():
    assert error_in_self_play(ValueNetwork(weights_in(SHIPPED))) < 0.005


@pytest.mark.slow
def test_the_trainer_learns_resumes_and_its_file_plays(tmp_path, monkeypatch):
    # Learning from its own targets takes minutes, so it gets expert's.
    expert = ValueNetwork(weights_in(SHIPPED))
    small = trainer.FOR_TWO._replace(games=64, steps=10, batch=64, make_network=lambda _: expert)
    for name, value in {"FOR_TWO": small, "WARM_UP_TURNS": 30, "LEARNING_RATE": 1e-2}.items():
        monkeypatch.setattr(trainer, name, value)
    path, errors = tmp_path / "expert.npz", []
    for rounds in (1, 30, 31):
        trainer.train(path, rounds)
        errors.append(error_in_self_play(ValueNetwork(weights_in(path))))
    assert errors[0] > 0.15
    assert max(errors[1:]) < 0.06
    assert read_arrays(path, MAX_AGENT_BYTES)[0]["training"]["rounds"] == 31
    assert dicegym.match("qwixx", [path, "random"], 200).agents[0].win_rate > 0.9


@pytest.mark.slow
def test_the_torch_model_for_tables_has_the_networks_values_and_their_gradients():
    weights, model = weights_in(SHIPPED.with_name("expert-tables.npz")), TableModel()
    play, network = TableGames(30, 0), TableNetwork.of(weights)
    model.ops.layers.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
    inputs, targets = map(
        np.concatenate, zip(*(play.pairs(network) for _ in range(20)), strict=True)
    )
    loss, errors = model.loss(inputs, torch.from_numpy(targets))
    assert errors.mean(1).abs().mean() < 0.01  # The compiled network made the targets.
    loss.backward()
    for name in ("own", "partner", "color", "player", "table", "own_seat", "table_seat", "lead"):
        weight, losses = model.ops.layers[name].weight, []
        nudge = 3e-4 * weight.grad.sign()
        with torch.no_grad():
            for step in (nudge, -2 * nudge, nudge):
                weight += step
                losses.append(model.loss(inputs, torch.from_numpy(targets))[0].item())
        assert (losses[0] - losses[1]) / 2 == pytest.approx(
            float((weight.grad * nudge).sum()), rel=0.1
        )


@pytest.mark.slow
def test_resuming_keeps_what_was_learnt_and_the_file_plays(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "FOR_TABLES", trainer.FOR_TABLES._replace(games=150, batch=256))
    monkeypatch.setattr(trainer, "MOST_ROUNDS_KEPT", 12)
    (path := tmp_path / "tables.npz").write_bytes(SHIPPED.with_stem("expert-tables").read_bytes())
    done = read_arrays(path, MAX_AGENT_BYTES)[0]["training"]["rounds"]
    monkeypatch.setattr(trainer, "LEARNING_RATE", 3e-4 * done)  # As if it were far from the end.
    trainer.train(path, done + 1, tables=True)
    assert read_arrays(path, MAX_AGENT_BYTES)[0]["training"]["rounds"] == done + 1
    assert dicegym.grade("qwixx", path, 200, num_players=4).share_lost < 0.02


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("expert.npz", "rounds already"),
        ("ppo-2.npz", "this trainer did not write it"),
        ("../heuristic.py", "damaged"),
    ],
)
def test_a_file_that_cannot_be_trained_on_is_left_alone(tmp_path, name, why):
    (path := tmp_path / "agent.npz").write_bytes(before := (SHIPPED.parent / name).read_bytes())
    with pytest.raises(typer.BadParameter, match=why):
        trainer.train(path, 1)
    assert path.read_bytes() == before
