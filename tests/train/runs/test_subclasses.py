"""Defaults follow an algorithm's class and its bases, so a new method starts on equal terms."""

import numpy as np
import pytest
import yaml
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

import dicegym
from dicegym.train import IPPO, MMD
from dicegym.train.masked_dqn import MaskableDQN
from harness import completed, load

TINY = {"game": "qwixx", "steps": 200, "num_envs": 4, "evaluation": {"games": 2, "times": 1}}


class SameIPPO(IPPO):
    pass


class SameMMD(MMD):
    pass


class SamePPO(MaskablePPO):
    pass


class Values(MaskableDQN):
    pass


class Pulled(IPPO):
    def __init__(self, *args, pull=0.1, n_steps=4, **kwargs):
        self.pull = pull
        super().__init__(*args, n_steps=n_steps, **kwargs)


class WithoutEntropy(IPPO):
    def __init__(self, *args, **kwargs):
        kwargs.setdefault("n_epochs", 5)
        super().__init__(*args, ent_coef=0.0, **kwargs)
        assert (self.n_epochs, self.n_steps) == (5, 16)


class Closed(IPPO):
    def __init__(self, policy, env, policy_kwargs=None, seed=None, device="cpu"):
        super().__init__(policy, env, policy_kwargs=policy_kwargs, seed=seed, device=device)


def trained(folder, **config):
    dicegym.train.run(TINY | config, folder)
    weights = {k: v for k, v in np.load(folder / "agent.npz").items() if k != "metadata"}
    return yaml.safe_load((folder / "config.yaml").read_text()), weights


@pytest.mark.filterwarnings("ignore:.*illegal")
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("ippo", SameIPPO),
        ("ippo", "dicegym.train:IPPO"),
        ("mmd", SameMMD),
        ("ema-magnet", "dicegym.train:EMAMagnet"),
        ("maskable-ppo", SamePPO),
        ("maskable-dqn", Values),
        ("ppo", PPO),
    ],
)
def test_an_empty_subclass_trains_the_same_weights_as_its_base(tmp_path, name, kind):
    config, weights = trained(tmp_path / "base", algorithm=name)
    own_config, own_weights = trained(tmp_path / "own", algorithm=kind)
    assert own_config | {"algorithm": name} == config
    assert all(np.array_equal(weights[key], own_weights[key]) for key in weights)


def test_the_defaults_in_a_subclasss_signature_win_and_are_spelled_out(tmp_path):
    ran = trained(tmp_path, algorithm=Pulled)[0]["hyperparameters"]
    assert (ran["pull"], ran["n_steps"], ran["n_epochs"]) == (0.1, 4, 2)


def test_a_value_that_a_subclass_sets_itself_is_neither_overridden_nor_misstated(tmp_path):
    ran = trained(tmp_path, algorithm=WithoutEntropy)[0]["hyperparameters"]
    assert not {"ent_coef", "n_epochs"} & ran.keys()


def test_a_subclass_that_cannot_take_its_bases_defaults_is_told_so(tmp_path):
    with pytest.raises(dicegym.InputError, match=r"Closed does not take n_steps.*\*\*kwargs"):
        trained(tmp_path, algorithm=Closed)
    assert trained(tmp_path, algorithm=Closed, inherit_defaults=False)[0]["shaping"] == 1


def test_a_misspelt_hyperparameter_of_a_subclass_is_refused(tmp_path):
    with pytest.raises(dicegym.InputError, match=r"'pul' \(did you mean 'pull'"):
        trained(tmp_path, algorithm=Pulled, hyperparameters={"pul": 1})


def test_a_preset_keeps_its_hyperparameters_for_a_subclass_of_its_algorithm():
    preset = completed("qwixx").hyperparameters
    assert completed(load("qwixx", [f"algorithm={__name__}:SameIPPO"])).hyperparameters == preset
    assert load("qwixx", [f"algorithm={__name__}:SameMMD"]).hyperparameters == {}


def test_fine_tuning_knows_the_weights_of_a_subclass_of_dqn_as_action_values(tmp_path):
    trained(tmp_path / "first", algorithm=Values)
    source = {"init_from": tmp_path / "first" / "agent.npz"}
    assert trained(tmp_path / "dqn", algorithm="maskable-dqn", **source)[1]
    with pytest.raises(dicegym.InputError, match="not those of this algorithm's policy"):
        trained(tmp_path / "ppo", algorithm="maskable-ppo", **source)


@pytest.mark.parametrize("algorithm", ["own:train", "sb3_contrib:RecurrentPPO", "ippo"])
@pytest.mark.parametrize(("reward", "shaping"), [("win", 1), ("margin", 0)])
def test_the_default_shaping_depends_on_the_task_alone(own, algorithm, reward, shaping):
    config = own(print) | {"algorithm": algorithm, "rules": {"reward": reward}}
    assert completed(config).shaping == shaping


class Detached(IPPO):
    def extra_loss(self, batch):
        return batch.log_probs.exp().square().mean().item()


class OnlyTheCopy(IPPO):
    def extra_loss(self, batch):
        return self.policy_copy("old").log_probs(batch.observations, batch.masks).exp().mean()


class Misspelt(IPPO):
    def after_updates(self):
        raise AssertionError


class Popping(IPPO):
    def __init__(self, *args, **kwargs):
        self.pull = kwargs.pop("pull")
        super().__init__(*args, **kwargs)

    def extra_loss(self, batch):
        return self.pull * batch.log_probs.exp().square().mean()


@pytest.mark.parametrize(
    ("kind", "cause"),
    [(Detached, "no gradients"), (OnlyTheCopy, "no gradients"), (Misspelt, "hook is after_update")],
)
def test_a_method_that_would_train_plain_ippo_by_mistake_is_refused(tmp_path, kind, cause):
    with pytest.raises(dicegym.InputError, match=cause):
        trained(tmp_path, algorithm=kind)


def test_a_method_may_take_a_key_from_its_kwargs_and_fine_tune_with_a_frozen_actor(tmp_path):
    settings = {"hyperparameters": {"pull": 0.1, "n_steps": 4}, "network": {"architecture": "mlp"}}
    ran, _ = trained(tmp_path, algorithm=Popping, critic_warmup=100, **settings)
    assert ran["hyperparameters"]["pull"] == 0.1
