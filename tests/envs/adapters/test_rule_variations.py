"""Batches whose games differ in their rules."""

import pickle

import gymnasium
import numpy as np
import pytest

import dicegym
from dicegym import InputError
from dicegym.envs import qwixx_v0, snowman_v0
from tabletop import GYMNASIUM, SHORT, SMALL, random_actions, sheet

VARIATIONS = {
    "qwixx": [{}, {"sheet": "mixx-b", "marks_to_lock": 2}, {"penalty_points": 40}],
    "snowman": [SMALL, {"max_cycles": 20}, {"distance": 1, "fumble": 0.5}],
}
SHEETS = [{"sheet": "classic"}, {"sheet": "mixx-b"}]


def distance_of(index):
    return {"distance": index + 1}


@pytest.mark.parametrize("observe_rules", [False, True])
@pytest.mark.parametrize("game", VARIATIONS)
def test_each_game_equals_the_same_slot_of_a_plain_batch(game, observe_rules):
    keywords = {"num_players": 3, "reward": "score", "observe_rules": observe_rules}
    varied = dicegym.make_batch(game, 7, rule_variations=VARIATIONS[game], **keywords)
    plains = [dicegym.make_batch(game, 7, **keywords, **rules) for rules in VARIATIONS[game]]
    step, rng = varied.reset(seed=3), np.random.default_rng(0)
    steps = [batch.reset(seed=3) for batch in plains]
    for tick in range(80):
        actions = np.stack([random_actions(rng, each.masks) for each in steps])
        steps = [batch.step(own) for batch, own in zip(plains, actions, strict=True)]
        varied = pickle.loads(pickle.dumps(varied)) if tick == 40 else varied
        step = varied.step(actions[np.arange(7) % 3, np.arange(7)])
        for i in range(7):
            assert all(np.array_equal(a[i], b[i]) for a, b in zip(step, steps[i % 3], strict=True))
    for i in range(7):
        assert varied.position(i) == plains[i % 3].position(i)
        assert varied.rules_of(i) == plains[i % 3].rules


@pytest.mark.parametrize("game", VARIATIONS)
def test_a_vector_env_its_opponents_text_and_bounds_follow_each_games_rules(game):
    def course(**keywords):
        envs = gymnasium.make_vec(GYMNASIUM[game], 3, render_mode="ansi", **keywords)
        infos, seen = envs.reset(seed=0)[1], []
        for _ in range(60):
            observations, *_, infos = envs.step(infos["action_mask"].argmax(1))
            assert observations in envs.observation_space
            seen.append(observations)
        return np.array(seen), envs.render(), envs.single_observation_space.low

    seen, texts, low = course(rule_variations=VARIATIONS[game])
    plains = [course(**rules) for rules in VARIATIONS[game]]
    for i, (plain_seen, plain_texts, _) in enumerate(plains):
        assert np.array_equal(seen[:, i], plain_seen[:, i])
        assert texts[i] == plain_texts[i]
    assert np.array_equal(low, np.min([plain[2] for plain in plains], axis=0))


@pytest.mark.parametrize("function", [distance_of, f"{__name__}:distance_of"])
def test_a_function_gives_each_game_its_rules(function):
    batch = dicegym.make_batch("snowman", 5, rule_variations=function, distance=9, fetch=1)
    assert [batch.rules_of(i)["distance"] for i in range(5)] == [1, 2, 3, 4, 5]
    assert batch.rules["fetch"] == 1
    assert "distance" not in batch.rules


def test_actions_are_named_by_each_games_sheet():
    batch = dicegym.make_batch("qwixx", 4, rule_variations=SHEETS, illegal="raise", num_players=1)
    assert [batch.action_name(0, i) for i in range(4)] == ["red 2", "red 10"] * 2
    assert [batch.action_from_name("red 2", i) for i in range(2)] == [0, 2]
    assert batch.action_name(44) == "pass"
    with pytest.raises(InputError, match="differs between the games"):
        batch.action_name(0)
    batch.reset(seed=0)
    with pytest.raises(InputError, match=r"\(red 11\) is illegal for seat 0 of game 1"):
        batch.step([[44], [10], [44], [44]])


def test_a_position_is_read_by_each_games_sheet():
    batch = dicegym.make_batch("qwixx", 2, rule_variations=SHEETS, num_players=1)
    step = batch.reset(options={"position": {"sheets": [sheet(red=[2])]}})
    assert (step.observations[:, 0, 0] * 11).round().tolist() == [1, 3]
    with pytest.raises(InputError, match=r"game 0.*mixx-b"):
        batch.reset(options={"position": batch.position(1)})


def test_a_snapshot_fits_only_where_every_game_has_its_rules():
    batch, swapped = (
        dicegym.make_batch("qwixx", 4, rule_variations=s) for s in (SHEETS, SHEETS[::-1])
    )
    first, snapshot, env = batch.reset(seed=0), batch.snapshot(), qwixx_v0.env()
    batch.step(first.masks.argmax(2))
    assert np.array_equal(batch.restore(snapshot).observations, first.observations)
    env.reset(seed=0)
    plain = dicegym.make_batch("qwixx", 4)
    for target, other in ((swapped, snapshot), (plain, snapshot), (batch, env.snapshot())):
        with pytest.raises(InputError, match="other rules than game"):
            target.restore(other)


def test_setting_the_time_limit_keeps_the_variations():
    batch = dicegym.make_batch("snowman", 3, rule_variations=VARIATIONS["snowman"])
    with pytest.raises(InputError, match="max_cycles differs"):
        _ = batch.max_cycles
    batch.max_cycles = 1
    assert batch.step(batch.reset(seed=0).masks.argmax(2)).truncated.all()
    assert [batch.rules_of(i)["distance"] for i in range(3)] == [2, 6, 1]


@pytest.mark.parametrize(
    ("variations", "message"),
    [
        ([{}, {"num_players": 3, "fetch": 1}], r"variations\[1\].*has num_players=3, not 2\."),
        ([{}, {"observe_rules": True}], "observe_rules=True, not False"),
        ([{}, {"features": "raw"}], "features is not a rule"),
        ([{}, {"distanse": 2}], r"variations\[1\].*did you mean"),
        ([{"distance": 0}], r"variations\[0\].*distance"),
        ([{}] * 4, "4 entries, and 3 games"),
        ([], "one or more mappings"),
        ({"distance": 2}, "one or more mappings"),
        (lambda index: index, r"variations\[0\] must be a mapping"),
    ],
)
def test_variations_that_cannot_be_played_are_refused_by_name(variations, message):
    with pytest.raises(InputError, match=f"(?i){message}"):
        dicegym.make_batch("snowman", 3, rule_variations=variations)


def test_variants_share_a_batch_if_they_share_their_observations():
    batch = dicegym.make_batch(
        "qwixx", 2, rule_variations=[{"variant": "sprint"}, {"variant": "flat"}]
    )
    assert [batch.rules_of(i)["locks_to_end"] for i in range(2)] == [1, 2]
    batch = dicegym.make_batch(
        "qwixx", 2, variant="sprint", rule_variations=[{}, {"variant": "flat"}]
    )
    assert [batch.rules_of(i)["locks_to_end"] for i in range(2)] == [1, 2]
    with pytest.raises(InputError, match="variant='bonus-a', not 'classic'"):
        dicegym.make_batch("qwixx", 2, rule_variations=[{}, {"variant": "bonus-a"}])


@pytest.mark.parametrize("opponent", ["genetic", "expert", "ppo"])
def test_an_opponent_must_fit_every_variation(opponent):
    with pytest.raises(InputError, match=r"mixx-b as in rule_variations\[1\]"):
        gymnasium.make_vec(GYMNASIUM["qwixx"], 2, opponents=opponent, rule_variations=SHEETS)


@pytest.mark.slow
def test_optimal_plays_by_each_games_solution():
    def course(**keywords):
        envs = gymnasium.make_vec(GYMNASIUM["qwixx"], 8, opponents="optimal", **SHORT, **keywords)
        envs.reset(seed=0)
        return np.array([envs.step(envs.action_masks().argmax(1))[0] for _ in range(40)])

    variations = [{}, {"penalty_points": 500}]
    varied = course(rule_variations=variations)
    for i, rules in enumerate(variations):
        assert np.array_equal(varied[:, i::2], course(**rules)[:, i::2])
    with pytest.raises(InputError, match="6 at most"):
        course(rule_variations=lambda index: {"penalty_points": index})


def test_snowman_shows_its_rules_at_the_end_of_the_raw_observation():
    plain, env = (snowman_v0.env(distance=4, fetch=1, observe_rules=o) for o in (False, True))
    for each in (plain, env):
        each.reset(seed=0)
    rules = [1 / 4, 1 / 3, 0.01, 0.12, 0.35, 0.02, 0.35, 0.25, 0.25, 0.02, 1]
    assert env.state() == pytest.approx([*plain.state(), *rules])
