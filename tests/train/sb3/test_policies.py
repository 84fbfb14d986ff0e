"""Subclasses and arguments of the policies and the optimizer take effect."""

import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.train import IPPO, NetworkPolicy

SHAPE = {
    "architecture": "qwixx-rows",
    "layout": qwixx_v0.env().observation_layout,
    "widths": [4, 4],
}


def model_of(policy, algorithm=IPPO, **policy_kwargs):
    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 4)
    return algorithm(policy, venv, n_steps=4, batch_size=16, policy_kwargs=policy_kwargs, seed=0)


def test_a_subclass_may_build_its_own_extractor():
    class Wider(NetworkPolicy):
        def _build_mlp_extractor(self):
            self.widths = [6, 7]
            super()._build_mlp_extractor()

    assert model_of(Wider, **SHAPE).learn(1).policy.value_net.in_features == 7


def test_a_subclass_may_have_its_own_distribution():
    class Uniform(MaskableCategoricalDistribution):
        def proba_distribution(self, action_logits):
            return super().proba_distribution(action_logits * 0)

    class Own(NetworkPolicy):
        def _build(self, lr_schedule):
            self.action_dist = Uniform(45)
            super()._build(lr_schedule)

    model = model_of(Own, **SHAPE)
    probs = model.policy.get_distribution(torch.tensor(model.env.reset())).distribution.probs
    assert probs.min() == probs.max()


def test_network_policy_follows_ortho_init_and_does_not_pass_over_net_arch_in_silence(tmp_path):
    for ortho_init in (True, False):
        policy = model_of(NetworkPolicy, ortho_init=ortho_init, **SHAPE).policy
        assert policy.actor_weights()["rows.bias"].any() != ortho_init
    policy.save(tmp_path / "policy")
    assert NetworkPolicy.load(tmp_path / "policy").widths == [4, 4]
    with pytest.warns(dicegym.ResultWarning, match="widths in place of net_arch"):
        model_of(NetworkPolicy, net_arch=[256], **SHAPE)


def test_new_masks_replace_the_old_ones_as_in_sb3_contrib():
    ours, theirs = model_of("MlpPolicy"), model_of("MlpPolicy", MaskablePPO)
    seen, actions = torch.tensor(ours.env.reset()), torch.full((4,), 3)
    pair = [model.policy.get_distribution(seen) for model in (ours, theirs)]
    for legal in (None, 5, 9, None):
        for distribution in pair:
            distribution.apply_masking(legal and (torch.arange(45) < legal).expand(4, -1))
        torch.testing.assert_close(*(distribution.log_prob(actions) for distribution in pair))


def test_a_users_own_muon_gets_its_state_back(tmp_path):
    class OwnMuon(torch.optim.Adam):
        def __init__(self, params, lr):
            super().__init__([{"params": params, "ns_steps": 5}], lr)

    model = model_of("MlpPolicy", optimizer_class=OwnMuon).learn(1)
    model.save(tmp_path / "model")
    states = (
        m.policy.optimizer.state_dict()["state"] for m in (model, IPPO.load(tmp_path / "model"))
    )
    torch.testing.assert_close(*states)


def test_every_gradient_can_still_be_read_after_an_update():
    assert all(p.grad is not None for p in model_of("MlpPolicy").learn(1).policy.parameters())
