import numpy as np
import pytest
from matrix_game import EQUILIBRIUM, exploitability, last_policies

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.train import IPPO, MMD
from harness import completed, load


@pytest.mark.slow
def test_it_settles_near_a_mixed_equilibrium_where_plain_self_play_cycles():
    assert exploitability(EQUILIBRIUM[None]) == 0
    plain = last_policies(IPPO, 0, ent_coef=0)
    assert exploitability(plain).mean() > 0.3
    favorites = (plain / EQUILIBRIUM).argmax(1)
    assert {*np.diff(favorites) % 3} == {0, 1}  # Each gives way to the one that beats it.
    magnetic = last_policies(MMD, 0, ent_coef=0.5, final_ent_share=0.2)
    assert exploitability(magnetic).mean() < 0.08
    assert magnetic.mean(0) == pytest.approx(EQUILIBRIUM, abs=0.08)


def test_the_kl_penalty_shortens_an_update_and_survives_a_checkpoint(tmp_path):
    moved = []
    for kl_coef in (0, 20):
        venv = dicegym.to_sb3(qwixx_v0.parallel_env, 8, learners="all")
        model = MMD("MlpPolicy", venv, kl_coef=kl_coef, n_epochs=10, clip_range=9, seed=0).learn(1)
        moved.append(model.logger.name_to_value["train/approx_kl"])
    assert moved[1] < moved[0] / 2
    model.save(tmp_path / "model")
    assert MMD.load(tmp_path / "model").kl_coef == 20
    with pytest.raises(dicegym.InputError, match="kl_coef"):
        MMD("MlpPolicy", venv, kl_coef=-1)


def test_its_self_play_has_no_past_selves_unless_they_are_asked_for():
    def past_share(*settings):
        return completed(
            load({"game": "snowman", "algorithm": "MMD"}, settings)
        ).self_play.past_share

    assert past_share() == past_share("self_play.pool_size=3") == 0
    assert past_share("self_play.past_share=0.25") == past_share("algorithm=ippo") == 0.25
