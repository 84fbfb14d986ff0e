"""A new method as a subclass of `IPPO`: its hooks, its policy copies and its state."""

import copy
import pickle
from collections import deque

import numpy as np
import pytest
import torch
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.train import IPPO, NetworkPolicy

SHAPE = {
    "architecture": "qwixx-rows",
    "layout": qwixx_v0.env().observation_layout,
    "widths": [8, 8],
}
both_paths = pytest.mark.parametrize("policy", [NetworkPolicy, "MlpPolicy"])


class Anchored(IPPO):
    def __init__(self, *args, pull=0.1, **kwargs):
        self.pull = pull
        super().__init__(*args, **kwargs)

    def extra_loss(self, batch):
        anchor = self.policy_copy("anchor").log_probs(batch.observations, batch.masks)
        divergence = (batch.log_probs.exp() * (batch.log_probs - anchor)).sum(1).mean()
        self.logger.record("metrics/divergence", divergence.item())
        return self.pull * divergence

    def extra_agents(self):
        return {"anchor": self.policy_copy("anchor")}


class Averaged(Anchored):
    def after_update(self):
        pairs = zip(self.policy_copy("anchor").parameters(), self.policy.parameters(), strict=True)
        for average, current in pairs:
            average.lerp_(current, 0.5)


def new_venv():
    return dicegym.to_sb3(qwixx_v0.parallel_env, 8, learners="all")


def build(algorithm, policy=NetworkPolicy, venv=None, seed=0, **kwargs):
    shape = SHAPE if policy is NetworkPolicy else {"net_arch": [8]}
    sizes = {"n_steps": 8, "batch_size": 32} | kwargs
    return algorithm(policy, venv or new_venv(), policy_kwargs=shape, seed=seed, **sizes)


def weights(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


def plain_log_probs(policy, observations, masks):
    return policy.get_distribution(observations, masks).distribution.logits


def scores(agent):
    return dicegym.match("qwixx", [agent, "random"], 20).scores


@both_paths
def test_a_penalty_toward_a_frozen_copy_keeps_the_policy_near_it(policy):
    divergences = []
    for pull in (0, 50):
        model = build(Anchored, policy, pull=pull)
        start = weights(model.policy)
        divergences.append(model.learn(600).logger.name_to_value["metrics/divergence"])
        assert weights(model.policy_copy("anchor")).equal(start)
    assert 0 < divergences[1] < divergences[0] / 4


@both_paths
def test_a_loss_on_the_whole_distribution_has_the_gradients_of_plain_torch(policy):
    checked = []

    class Check(IPPO):
        def extra_loss(self, batch):
            anchor = self.policy_copy("first").log_probs(batch.observations, batch.masks)
            plain = plain_log_probs(self.policy, batch.observations, batch.masks)
            values = self.policy.predict_values(batch.observations).flatten()
            results = []
            for log_probs, value in ((batch.log_probs, batch.values), (plain, values)):
                loss = (log_probs.exp() * (log_probs - anchor)).sum() + value.square().sum()
                loss = loss - (log_probs * batch.masks).sum()
                parameters = [*self.policy.parameters()]
                results.append([loss, *torch.autograd.grad(loss, parameters, retain_graph=True)])
            torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)
            assert batch.log_probs.isfinite().all()
            assert not batch.log_probs.exp()[~batch.masks].any()
            taken = batch.log_probs.gather(1, batch.actions[:, None])[:, 0]
            torch.testing.assert_close(taken - batch.old_log_probs, batch.log_ratios)
            assert batch.advantages.shape == batch.returns.shape == batch.values.shape
            checked.append(batch)
            return 0.0

    build(Check, policy).learn(300)
    assert len(checked) > 4


def test_the_policy_and_its_copy_stay_compiled_under_such_a_loss(monkeypatch):
    model = build(Averaged)
    monkeypatch.setattr(nn.functional, "linear", None)  # Any layer that ran in torch would fail.
    assert model.learn(200).logger.name_to_value["metrics/divergence"] > 0


@both_paths
def test_hooks_that_add_nothing_leave_the_weights_as_ippo_trains_them(policy):
    plain, hooked = (build(*kind).learn(300) for kind in ((IPPO, policy), (Idle, policy)))
    assert weights(plain.policy).equal(weights(hooked.policy))
    assert hooked.progress == sorted(hooked.progress, reverse=True)
    assert (len(hooked.progress), hooked.progress[-1]) == (hooked._n_updates, 0)
    assert plain.extra_agents() == {}


class Idle(IPPO):
    progress = ()

    def extra_loss(self, batch):
        self.policy_copy("unused").log_probs(batch.observations, batch.masks)
        return super().extra_loss(batch)

    def after_update(self):
        self.progress = [*self.progress, self.progress_remaining]


@both_paths
def test_a_copy_computes_and_plays_with_its_current_weights(policy, tmp_path):
    model = build(Averaged, policy)
    anchor = model.policy_copy("anchor")
    agent = dicegym.load_agent(anchor, "qwixx")
    seen, masks = torch.tensor(model.env.reset()), torch.tensor(model.env.action_masks())
    first_log_probs, first_scores = anchor.log_probs(seen, masks), scores(agent)
    model.learn(300)
    assert not any(each.requires_grad for each in anchor.parameters())
    assert not torch.allclose(anchor.log_probs(seen, masks), first_log_probs)
    expected = plain_log_probs(anchor, seen, masks)
    torch.testing.assert_close(anchor.log_probs(seen.numpy(), masks.numpy().astype("i1")), expected)

    anchor.load_state_dict(model.policy.state_dict())
    dicegym.save_agent(anchor, tmp_path / "anchor.npz", "qwixx")
    assert np.array_equal(scores(agent), scores(model))
    assert np.array_equal(scores(tmp_path / "anchor.npz"), scores(model))
    assert not np.array_equal(first_scores, scores(model))


def test_a_copy_is_graded_as_its_policy_is():
    venv = dicegym.to_sb3(lambda: qwixx_v0.parallel_env(num_players=1), 2)
    model = build(IPPO, "MlpPolicy", venv)
    grades = [dicegym.grade("qwixx", each, games=4) for each in (model, model.policy_copy("a"))]
    assert grades[0].regret == grades[1].regret


def test_a_copy_plays_behind_the_models_vec_normalize():
    model = build(IPPO, "MlpPolicy", VecNormalize(new_venv())).learn(300)
    assert np.array_equal(scores(model.policy_copy("last")), scores(model))


def test_a_copy_can_be_pickled_and_copied():
    anchor = build(Averaged).learn(100).policy_copy("anchor")
    for other in (copy.deepcopy(anchor), pickle.loads(pickle.dumps(anchor))):
        assert (type(other), weights(other).equal(weights(anchor))) == (type(anchor), True)


class Stateful(Averaged):
    """Has each kind of state: a head that learns with the policy, a multiplier with an optimizer
    of its own, a changing coefficient, data that changes in place, and copies in attributes."""

    def __init__(self, *args, decay=0.9, **kwargs):
        self.decay, self.settings = decay, [decay]
        self.counts, self.recent, self.pool = np.zeros(45), deque(maxlen=2), {}
        self.multiplier = nn.Parameter(torch.zeros(()))
        self.multiplier_optimizer = torch.optim.Adam([self.multiplier], 0.1)
        super().__init__(*args, **kwargs)

    def after_setup(self):
        self.projection = torch.randn(3)
        self.head = nn.Linear(self.observation_space.shape[0], 2)
        self.policy.optimizer.add_param_group({"params": self.head.parameters()})

    def extra_loss(self, batch):
        self.last_batch, self.mean_return = batch, batch.returns.mean()
        error = (self.head(batch.observations) - batch.returns[:, None]).square().mean()
        return super().extra_loss(batch) + error + self.multiplier

    def after_update(self):
        super().after_update()
        self.multiplier_optimizer.step()
        self.multiplier_optimizer.zero_grad()
        self.pull *= np.float64(self.decay)
        self.anchor = self.policy_copy("anchor")
        self.counts[self.last_batch.actions] += 1
        self.recent.append((self.num_timesteps, self.mean_return))
        self.pool[len(self.pool)] = self.policy_copy(f"snapshot {len(self.pool)}")

    def state(self):
        modules = self.policy, self.anchor, self.head, *self.pool.values()
        optimizers = self.policy.optimizer, self.multiplier_optimizer
        return copy.deepcopy(
            [
                *map(weights, modules),
                *(optimizer.state_dict()["state"] for optimizer in optimizers),
                *(self.multiplier.detach(), self.mean_return, float(self.pull)),
                *(self.projection, self.counts, [*self.recent], self.recent.maxlen),
            ]
        )


@both_paths
@pytest.mark.parametrize("way", ["load", "set_parameters"])
def test_a_methods_state_is_restored_and_goes_on_learning(policy, way, tmp_path):
    model = build(Stateful, policy).learn(200)
    for _ in range(2):  # A restored model must save all of it again.
        model.save(path := tmp_path / "model.zip")
        saved = model.state()
        if way == "load":
            model = Stateful.load(path, new_venv())
        else:
            model = build(Stateful, policy, seed=1, decay=0.5)
            model.set_parameters(path)
        torch.testing.assert_close(model.state(), saved, rtol=0, atol=0)
    assert model.anchor is model.policy_copy("anchor")
    assert model.pool[1] is model.policy_copy("snapshot 1")
    assert model.decay == model.settings[0] == (0.9 if way == "load" else 0.5)
    head, multiplier = weights(model.head), model.multiplier.item()
    model.learn(100)
    assert not weights(model.head).equal(head)
    assert model.multiplier.item() < multiplier


def test_the_base_class_loads_a_methods_file_with_its_copies(tmp_path):
    (model := build(Averaged).learn(200)).save(tmp_path / "model")
    copies = (each.policy_copy("anchor") for each in (model, IPPO.load(tmp_path / "model")))
    assert torch.equal(*map(weights, copies))
    assert not weights(model.policy_copy("anchor")).equal(weights(model.policy))


def test_a_copy_that_a_file_lacks_follows_the_policy_unless_it_has_weights_of_its_own(tmp_path):
    (plain := build(IPPO).learn(100)).save(tmp_path / "plain")
    model = build(Anchored, seed=1)
    anchor, teacher = model.policy_copy("anchor"), model.policy_copy("teacher")
    teacher.load_state_dict((other := build(IPPO, seed=2).policy).state_dict())
    model.set_parameters(tmp_path / "plain")
    assert weights(anchor).equal(weights(plain.policy))
    assert weights(teacher).equal(weights(other))


def test_a_copy_that_is_asked_for_too_early_names_the_hook_to_use(tmp_path):
    class Early(IPPO):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.policy_copy("anchor")

    build(Early).save(tmp_path / "model")
    with pytest.raises(dicegym.InputError, match="call it in after_setup"):
        Early.load(tmp_path / "model")


def test_a_module_that_cannot_be_restored_is_named(tmp_path):
    class Late(IPPO):
        def after_update(self):
            self.head = nn.Linear(1, 1)

    (model := build(Late).learn(1)).save(tmp_path / "model")
    assert weights(Late.load(tmp_path / "model").head).equal(weights(model.head))
    with pytest.warns(dicegym.ResultWarning, match="head was not restored.*after_setup"):
        build(Late).set_parameters(tmp_path / "model")


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda batch: None, "result of extra_loss"), (lambda batch: batch.values, "one number")],
)
def test_a_loss_that_is_not_one_number_is_refused(loss, message):
    method = type("Method", (IPPO,), {"extra_loss": staticmethod(loss)})
    with pytest.raises(dicegym.InputError, match=message):
        build(method).learn(1)


def test_a_model_without_shaping_has_no_potential():
    model, seen = build(IPPO), np.ones((3, 2, 5))
    assert model.potential(seen).tolist() == model.potential(torch.tensor(seen)).tolist()
    assert np.array_equal(model.potential(seen), np.zeros((3, 2)))
