"""The compiled stand-in of a policy, held to torch."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import dicegym
from dicegym.train import NetworkPolicy
from dicegym.train.compiled.compiling import TorchActorCritic, compile_policy
from dicegym.train.compiled.ppo_loss import LossSettings
from dicegym.train.sb3.muon import Muon
from tabletop import MODULES, random_actions

ARCHITECTURES = {"qwixx": "qwixx-rows", "snowman": "snowman-dice"}


def policy_and_inputs(game="qwixx", widths=(8, 8), games=35, rules=None, **policy_kwargs):
    make_env = partial(MODULES[game].parallel_env, **rules or {})
    venv = dicegym.to_sb3(make_env, games, seed=0, learners="all")
    torch.manual_seed(0)
    policy = NetworkPolicy(
        venv.observation_space,
        venv.action_space,
        lambda _: 0.1,
        architecture=ARCHITECTURES[game],
        layout=make_env().observation_layout,
        widths=widths,
        **policy_kwargs,
    )
    for parameter in policy.parameters():  # A new policy is too near uniform to show a mistake.
        parameter.data += 0.2 * torch.randn_like(parameter)
    rng, seen = np.random.default_rng(0), venv.reset()
    for _ in range(12):
        seen = venv.step(random_actions(rng, venv.action_masks()))[0]
    return policy, torch.tensor(seen), torch.tensor(venv.action_masks())


@pytest.mark.parametrize(
    ("game", "widths", "games", "rules"),
    [
        ("qwixx", (32, 64), 100, {}),
        ("qwixx", (5,), 1, {"num_players": 1}),
        ("qwixx", (7, 9, 6), 13, {"num_players": 5}),
        ("qwixx", (6, 3), 32, {"variant": "shuffled", "observe_rules": True}),
        ("qwixx", (6, 3), 33, {"variant": "bonus-b"}),
        ("qwixx", (6, 3), 9, {"variant": "connected", "observe_rules": True}),
        ("snowman", (4,), 9, {"observe_rules": True}),
        ("snowman", (17, 10), 43, {"num_players": 3}),
    ],
)
def test_it_gives_torchs_results_and_gradients(game, widths, games, rules):
    policy, seen, masks = policy_and_inputs(game, widths, games, rules)
    compiled = compile_policy(policy)
    actions, values, log_probs = compiled.sample(seen, masks)
    weights, results = torch.randn(3 + masks.shape[1], len(seen)), []
    by_torch = [x.flatten() for x in policy.evaluate_actions(seen, actions, masks)]
    by_torch.append(policy.get_distribution(seen, masks).distribution.logits)
    for *columns, every_action in (by_torch, compiled.evaluate(seen, masks, actions, True)):
        policy.zero_grad()
        outputs = torch.cat([torch.stack(columns), every_action.T * masks.T])
        (weights * outputs).sum().backward()
        results.append([outputs, *(parameter.grad for parameter in policy.parameters())])
    for expected, found in zip(*results, strict=True):
        torch.testing.assert_close(
            found, expected, rtol=1e-3, atol=1e-4 * expected.abs().max().item() + 1e-5
        )
    assert torch.equal(torch.stack([values, log_probs]), results[1][0][:2])
    assert torch.equal(compiled.all_log_probs(seen, masks), every_action)


@pytest.mark.parametrize("output", ["values", "all_log_probs"])
def test_a_loss_may_use_one_output_alone_and_illegal_actions_get_no_gradient(output):
    policy, seen, masks = policy_and_inputs()
    compiled, plain, actions = (
        compile_policy(policy),
        TorchActorCritic(policy),
        masks.int().argmax(1),
    )
    by_torch = plain.evaluate(seen, masks, actions, True)
    by_torch = by_torch._replace(all_log_probs=plain.all_log_probs(seen, masks))
    expected, found = (
        torch.autograd.grad(
            getattr(each, output).sum(), [*policy.parameters()], materialize_grads=True
        )
        for each in (by_torch, compiled.evaluate(seen, masks, actions, True))
    )
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_it_draws_legal_actions_as_often_as_the_policy_says():
    policy, seen, masks = policy_and_inputs("snowman")
    row = masks.sum(1).argmax()
    seen, masks = seen[row].expand(20_000, -1), masks[row].expand(20_000, -1)
    shares = compile_policy(policy).sample(seen, masks)[0].bincount(minlength=42) / 20_000
    probs = policy.get_distribution(seen[:1], masks[:1]).distribution.probs[0]
    torch.testing.assert_close(shares, probs, rtol=0, atol=0.012)
    assert not shares[~masks[0]].any()


def test_weights_that_are_not_finite_show_in_its_results():
    policy, seen, masks = policy_and_inputs()
    policy.mlp_extractor.ops.layers["rows"].bias.data[0] = torch.nan
    actions, values, _ = compile_policy(policy).sample(seen, masks)
    assert values.isnan().all()
    assert masks[torch.arange(len(masks)), actions].all()


def test_inputs_of_another_shape_are_refused():
    policy, seen, masks = policy_and_inputs()
    with pytest.raises(ValueError, match="do not fit"):
        compile_policy(policy).sample(seen[:, 1:], masks)


@pytest.mark.parametrize(
    "change",
    [
        lambda policy: policy.value_net.register_forward_hook(lambda *_: None),
        lambda policy: setattr(policy, "value_net", nn.Sequential(policy.value_net, nn.Tanh())),
        lambda policy: setattr(policy, "action_net", nn.Linear(45, 45)),
        lambda policy: setattr(policy, "activation_fn", nn.Tanh),
        lambda policy: policy.double(),
        lambda policy: policy.value_net.register_full_backward_pre_hook(lambda *_: None),
        lambda policy: setattr(policy, "extract_features", lambda seen: seen / 2),
        lambda policy: setattr(policy, "mlp_extractor", nn.Identity()),
    ],
)
def test_a_policy_that_was_changed_is_left_to_torch(change):
    policy = policy_and_inputs()[0]
    change(policy)
    assert compile_policy(policy) is None


def loss_as_in_sb3(settings, values, log_probs, entropies, targets):
    old_log_probs, old_values, advantages, returns = targets.T
    clip, value_clip, vf_coef, ent_coef = settings
    ratios = (log_probs - old_log_probs).exp()
    policy_loss = -torch.min(advantages * ratios, advantages * ratios.clamp(1 - clip, 1 + clip))
    values = old_values + (values.flatten() - old_values).clamp(-value_clip, value_clip)
    value_loss = (values - returns) ** 2
    loss = policy_loss + vf_coef * value_loss - ent_coef * entropies
    divergence, is_clipped = ratios - 1 - ratios.log(), (ratios - 1).abs() > clip
    return torch.stack([loss, policy_loss, value_loss, -entropies, divergence, is_clipped]).mean(1)


@pytest.mark.parametrize(("game", "value_clip"), [("qwixx", np.inf), ("snowman", 0.3)])
def test_every_way_to_ppos_loss_gives_the_textbook_loss_and_gradients(game, value_clip):
    policy, seen, masks = policy_and_inputs(game, (33, 8), games=290)  # More than one shard.
    compiled, settings = compile_policy(policy), LossSettings(0.2, value_clip, 0.7, 0.1)
    actions, values, log_probs = compiled.sample(seen, masks)
    noise = torch.randn(4, len(seen))
    targets = torch.stack([log_probs + noise[0] / 4, values + noise[1] / 2, *noise[2:]], 1)
    expected = loss_as_in_sb3(settings, *policy.evaluate_actions(seen, actions, masks), targets)
    expected_grads = torch.autograd.grad(3 * expected[0], [*policy.parameters()])
    assert 0.2 < expected[-1] < 0.8
    for loss, statistics in (
        compiled.ppo_loss(settings, seen, masks, actions, targets),
        compiled.evaluate(seen, masks, actions, False).ppo_loss(settings, targets),
        TorchActorCritic(policy).ppo_loss(settings, seen, masks, actions, targets),
    ):
        assert [*statistics, loss.item()] == pytest.approx(expected[[*range(6), 0]].tolist(), 1e-4)
        grads = torch.autograd.grad(3 * loss, [*policy.parameters()])
        torch.testing.assert_close(grads, expected_grads, rtol=1e-3, atol=1e-4)


def test_the_softmax_is_precise_for_logits_that_are_far_apart():
    policy, seen, masks = policy_and_inputs("snowman")
    policy.mlp_extractor.ops.layers["out"].bias.data += torch.linspace(-150, 150, 42)
    compiled = compile_policy(policy).all_log_probs(seen, masks)
    expected = TorchActorCritic(policy).all_log_probs(seen, masks)
    torch.testing.assert_close(compiled, expected, rtol=1e-5, atol=1e-4)


def test_it_follows_parameters_whose_memory_is_replaced():
    policy, seen, masks = policy_and_inputs()
    compiled = compile_policy(policy)
    before = compiled.sample(seen, masks)[1]
    policy.value_net.bias.data = policy.value_net.bias.data + 1
    torch.testing.assert_close(compiled.sample(seen, masks)[1], before + 1)


@pytest.mark.parametrize("shape", [(2, 3), (11, 32), (96, 66), (33, 65), (128, 128)])
def test_muon_takes_the_same_step_compiled_and_in_torch(shape):
    torch.manual_seed(0)
    grad, steps = torch.randn(shape), []
    for dtype, scale in ((torch.float32, torch.nan), (torch.float32, 1), (torch.float64, 1)):
        weights = nn.Parameter(torch.zeros(shape, dtype=dtype))  # Only float32 is compiled.
        weights.grad = scale * grad.to(dtype)
        Muon([weights], lr=1.0).step()
        steps.append(weights.detach().float())
    assert steps[0].isnan().all()  # That leaves nothing behind for the next step.
    torch.testing.assert_close(steps[1], steps[2], rtol=0, atol=1e-4)
