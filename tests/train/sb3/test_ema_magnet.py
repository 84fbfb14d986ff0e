import inspect
import re

import pytest
import torch
from matrix_game import EQUILIBRIUM, MatrixGame, exploitability, last_policies

import dicegym
from dicegym.envs import snowman_v0
from dicegym.train import IPPO, EMAMagnet


def weights_of(policy):
    return torch.nn.utils.parameters_to_vector(policy.parameters()).detach().clone()


def snowman_model(kind=EMAMagnet, **settings):
    venv = dicegym.to_sb3(snowman_v0.parallel_env, 8, learners="all")
    return kind("MlpPolicy", venv, n_steps=8, seed=0, **settings)


@pytest.mark.slow
def test_it_settles_at_a_mixed_equilibrium_without_an_entropy_bonus():
    policies = last_policies(EMAMagnet, 0, ent_coef=0, kl_coef=1, magnet_rate=0.03)
    assert exploitability(policies).mean() < 0.08
    assert policies.mean(0) == pytest.approx(EQUILIBRIUM, abs=0.08)


def test_the_barrier_brings_back_a_dropped_move_and_the_entropy_does_not():
    def paper_after_training(**settings):
        venv = dicegym.to_sb3(MatrixGame, 4, learners="all")
        linear = {"net_arch": [], "optimizer_class": torch.optim.SGD}
        model = EMAMagnet(
            "MlpPolicy", venv, learning_rate=2, n_steps=8, policy_kwargs=linear, seed=0, **settings
        )
        model.policy.action_net.bias.data = torch.tensor([0.0, -15, -15])  # It always plays rock.
        model.learn(4000)
        return model.policy.get_distribution(torch.ones(1, 1)).distribution.probs[0, 1].item()

    assert paper_after_training(barrier_coef=0, ent_coef=0.5) < 1e-4
    assert paper_after_training(barrier_coef=0.5, ent_coef=0) > 0.05


def test_the_magnet_moves_its_share_of_the_way_after_each_rollout():
    model = snowman_model(magnet_rate=0.25)
    first = weights_of(model.policy)
    model.learn(1)
    assert not torch.equal(weights_of(model.policy), first)
    expected = 0.75 * first + 0.25 * weights_of(model.policy)
    torch.testing.assert_close(weights_of(model.policy_copy("magnet")), expected)


def test_the_kl_penalty_holds_the_policy_near_a_magnet_that_stands_still():
    free, held = (
        snowman_model(kl_coef=kl_coef, magnet_rate=0).learn(1500).logger.name_to_value
        for kl_coef in (0, 20)
    )
    assert 0 < held["metrics/magnet_kl"] < free["metrics/magnet_kl"] / 3


def test_without_its_two_terms_it_trains_the_weights_of_ippo():
    entropy = {"ent_coef": 0.02, "final_ent_share": 0.5}
    plain = snowman_model(IPPO, **entropy).learn(300)
    bare = snowman_model(kl_coef=0, barrier_coef=0, **entropy).learn(300)
    torch.testing.assert_close(weights_of(bare.policy), weights_of(plain.policy))


def test_its_settings_and_its_magnet_survive_a_checkpoint(tmp_path):
    model = snowman_model(kl_coef=2, magnet_rate=0.3, barrier_coef=0.4).learn(200)
    model.save(tmp_path / "model")
    loaded = EMAMagnet.load(tmp_path / "model")
    assert (loaded.kl_coef, loaded.magnet_rate, loaded.barrier_coef) == (2, 0.3, 0.4)
    magnet = weights_of(loaded.policy_copy("magnet"))
    assert torch.equal(magnet, weights_of(model.policy_copy("magnet")))
    assert not torch.equal(magnet, weights_of(loaded.policy))


@pytest.mark.parametrize(
    ("key", "value"), [("kl_coef", -1), ("barrier_coef", float("nan")), ("magnet_rate", 1.5)]
)
def test_a_value_out_of_range_is_refused_by_name(key, value):
    with pytest.raises(dicegym.InputError, match=key):
        snowman_model(**{key: value})


def test_it_uses_no_private_name_of_its_base():
    assert not re.search(r"\._[a-z]", inspect.getsource(EMAMagnet))
