"""The built-in agents, and the default network, in the variants of Qwixx."""

import numpy as np
import pytest

import dicegym
from dicegym.agents.neural.architectures import NumpyOps
from dicegym.agents.qwixx.network_inputs import input_encoders
from dicegym.envs.core.game import make_game
from tabletop import random_actions

WITH_NEW_RULES = ["connected", "bonus-a", "bonus-b", "shuffled"]


class ClassicMinded:
    """The heuristic as it would play the classic sheet."""

    def __init__(self):
        self.bot = dicegym.load_agent("heuristic", "qwixx", transfer=True)

    def act(self, observation, mask):
        return self.bot.act(observation[..., : min(self.bot.needs.sizes)], mask)


@pytest.mark.parametrize("variant", WITH_NEW_RULES[:3])
def test_the_heuristic_beats_one_that_ignores_the_variant(variant):
    result = dicegym.match("qwixx", ["heuristic", ClassicMinded()], 2000, variant=variant)
    assert result.agents[0].win_share_ci[0] > 0.53


def test_the_heuristic_plays_a_dealt_sheet_as_it_plays_the_same_printed_one():
    for seed in range(5):
        dealt, printed = (
            dicegym.match("qwixx", ["heuristic"], 1, seed, sheet=sheet).scores
            for sheet in ("shuffled", dicegym.random_sheet(seed))
        )
        assert np.array_equal(dealt, printed)


@pytest.mark.parametrize("variant", WITH_NEW_RULES)
def test_a_heuristic_that_was_loaded_for_the_classic_game_plays_by_the_variant(variant):
    by_object, by_name = (
        dicegym.match("qwixx", [agent, "random"], 50, variant=variant).scores
        for agent in (dicegym.load_agent("heuristic", "qwixx"), "heuristic")
    )
    assert np.array_equal(by_object, by_name)


@pytest.mark.parametrize("variant", [*WITH_NEW_RULES, "sprint"])
@pytest.mark.parametrize("name", ["genetic", "expert", "ppo"])
def test_agents_of_the_classic_game_refuse_a_variant(name, variant):
    for agent in (name, dicegym.load_agent(name, "qwixx")):
        with pytest.raises(
            dicegym.InputError, match=r"default rules only|was (trained|loaded) with"
        ):
            dicegym.match("qwixx", [agent, "random"], 2, variant=variant)


def test_transfer_holds_only_where_the_observation_has_the_same_fields():
    assert dicegym.match("qwixx", ["ppo", "random"], 2, variant="flat", transfer=True).games == 2
    with pytest.raises(dicegym.InputError, match="not connected, and observes other fields"):
        dicegym.match("qwixx", ["ppo", "random"], 2, variant="connected", transfer=True)


@pytest.mark.parametrize("name", ["heuristic", "genetic", "expert"])
def test_observed_rules_do_not_change_how_a_bot_plays(name):
    plain, observed = (
        dicegym.match("qwixx", [name, "heuristic"], 20, observe_rules=on).scores
        for on in (False, True)
    )
    assert np.array_equal(plain, observed)


@pytest.mark.parametrize("variant", WITH_NEW_RULES)
def test_the_heuristic_plays_legally_whatever_it_is_shown(variant):
    bot, rng = dicegym.load_agent("heuristic", "qwixx", variant=variant), np.random.default_rng(0)
    masks = rng.random((3000, 45)) < 0.5
    actions = bot.act(rng.uniform(-0.3, 1.3, (3000, min(bot.needs.sizes))), masks)
    assert masks[np.arange(3000), actions].all()


def test_shuffled_is_not_solved_as_the_classic_sheet():
    with pytest.raises(dicegym.InputError, match="shuffled"):
        dicegym.solve("qwixx", variant="shuffled")


@pytest.mark.parametrize("variant", WITH_NEW_RULES)
def test_the_networks_inputs_respond_to_every_field_that_a_variant_adds(variant):
    batch = dicegym.make_batch("qwixx", 200, variant=variant, observe_rules=True)
    step, rng = batch.reset(seed=0), np.random.default_rng(0)
    for _ in range(6):
        step = batch.step(random_actions(rng, step.masks))
    layout = {name: (place.start, place.stop) for name, place in batch.observation_layout.items()}
    encoders, ops = input_encoders(layout), NumpyOps({}, "relu")

    def inputs(x):
        return np.hstack([encode(ops, x).reshape(len(x), -1) for encode in encoders])

    seen = step.observations[:, 0]
    assert inputs(seen).min() == 0
    assert inputs(seen).max() == 1
    for name in layout.keys() - make_game("qwixx").layout("full").keys():
        for place in range(*layout[name]):
            changed = seen.copy()
            changed[:, place] = np.where(seen[:, place] > 0.4, 0.25, 0.5)
            assert not np.array_equal(inputs(changed), inputs(seen)), (name, place)


def test_a_run_is_evaluated_under_a_variant_that_is_shorthand(tmp_path):
    extra = {"sprint": {"rules": {"variant": "sprint"}}, "mixed": {"rules": {"variant": "mixx-b"}}}
    config = {"game": "qwixx", "rules": {"variant": "shuffled", "observe_rules": True}}
    config |= {"steps": 64, "num_envs": 8, "evaluation": {"games": 4, "times": 1, "extra": extra}}
    dicegym.train.run(config, tmp_path / "run")
    assert "sprint/win_share" in (tmp_path / "run" / "metrics.csv").read_text()
    result = dicegym.match("qwixx", [tmp_path / "run", "random"], 2, **config["rules"])
    assert result.games == 2
