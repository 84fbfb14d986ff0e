import json

import numpy as np
import pytest

import dicegym
from dicegym.agents.binding import bind
from dicegym.arena.matches.observers import Observer
from dicegym.arena.matches.plan import MatchPlan
from dicegym.arena.matches.play import play_match
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import EnvConfig
from tabletop import (
    BUILD_WILD,
    DATA,
    FLICK_1,
    PASS,
    PLAYER_COUNTS,
    PUSH_1,
    PUSH_3,
    WHOLE,
    cross,
    player,
    qwixx_at,
    sheet,
    snowman_at,
)


def choice_of(name, game, env, seat=0):
    seen = env.observe(f"player_{seat}")
    return dicegym.load_agent(name, game, **env.rules).act(seen["observation"], seen["action_mask"])


def test_genetic_plays_the_recorded_moves():
    cases = [json.loads(line) for line in (DATA / "genetic.jsonl").read_text().splitlines()]
    assert len(cases) == 213
    for case in cases:
        env = qwixx_at(**case["position"])
        played = [choice_of("genetic", "qwixx", env, seat) for seat in range(len(env.agents))]
        assert played == case["actions"], case["position"]


def test_genetic_has_the_published_figures():
    rolls = []

    class RollCounter(Observer):
        def after_batch(self, batch):
            rolls.extend(batch.engines[0].states["turn"][: len(batch.seating)] + 1)

    env = EnvDescription.of_config(EnvConfig.from_kwargs("qwixx", {}))
    result = play_match(env, [bind("genetic", env)] * 2, MatchPlan(40_000, 0), [RollCounter()])
    assert result.scores.mean() == pytest.approx(66.5, abs=0.5)
    assert result.agents[0].ties / result.games == pytest.approx(0.02, abs=0.004)
    assert np.mean(rolls) == pytest.approx(23.5, abs=0.2)
    against_random = dicegym.match("qwixx", ["genetic", "random"], 20_000).agents[0]
    assert against_random.win_rate == pytest.approx(0.998, abs=0.0015)


def test_genetic_refuses_other_rules():
    with pytest.raises(ValueError, match=r"default rules.*mixx-a"):
        dicegym.load_agent("genetic", "qwixx", sheet="mixx-a")


@pytest.mark.parametrize(
    ("game", "players", "rules"),
    [
        *((game, players, {}) for game, players in PLAYER_COUNTS if players > 1),
        ("qwixx", 2, {"sheet": "mixx-a"}),
        ("qwixx", 2, {"sheet": "mixx-b", "marks_to_lock": 3, "penalty_points": 2}),
        ("snowman", 2, {"distance": 11, "points_to_win": 2, "fumble": 0.2}),
    ],
)
def test_the_heuristic_beats_random_with_legal_moves(game, players, rules):
    agents = ["heuristic", *["random"] * (players - 1)]
    assert dicegym.match(game, agents, 600, illegal="raise", **rules).agents[0].win_rate > 0.9


@pytest.mark.parametrize(("rivals_green", "ends"), [([], True), (range(12, 2, -1), False)])
def test_the_qwixx_heuristic_ends_the_game_only_when_it_leads(rivals_green, ends):
    own = sheet(red=[2, 3, 4, 5, 6], yellow=[2, 3, 4, 5, 6, 12])
    env = qwixx_at([own, sheet(green=rivals_green, blue=[12, 11])], [6, 6, 1, 1, 1, 1], active=1)
    assert (choice_of("heuristic", "qwixx", env) == cross("red", 12)) == ends


def test_the_snowman_heuristic_flicks_weighs_wilds_and_picks_its_speed():
    def choice(*players):
        return choice_of("heuristic", "snowman", snowman_at(*players))

    slow, close = player(loose=["head"]), player(WHOLE, ["arrow"], progress=4)
    assert choice(player(loose=["snowball", "bottom"]), close) == FLICK_1
    assert choice(player(WHOLE[:2], ["wild"], points=2), slow) == BUILD_WILD
    assert choice(player(WHOLE[:2], ["wild"], points=1), slow) != BUILD_WILD
    assert choice(player(WHOLE, ["arrow"]), slow) == PUSH_1
    assert choice(player(WHOLE, ["arrow"]), close) == PUSH_3


@pytest.mark.parametrize(
    ("game", "name"),
    [("qwixx", name) for name in ("random", "heuristic", "genetic", "ppo", "ippo", "expert")]
    + [("snowman", name) for name in ("random", "heuristic", "ppo", "ippo")],
)
def test_act_follows_probabilities_and_the_mask(game, name):
    batch = dicegym.make_batch(game, 1)
    step = batch.reset(seed=2)
    step = batch.step(step.masks.argmax(2)) if game == "snowman" else step
    seen, mask = step.observations[0, 0], step.masks[0, 0].copy()
    agent = dicegym.load_agent(name, game, seed=0)
    probs = agent.probabilities(seen, mask)
    played = agent.act(np.tile(seen, (4000, 1)), np.tile(mask, (4000, 1)))
    assert np.bincount(played, minlength=len(mask)) / 4000 == pytest.approx(probs, abs=0.03)
    assert probs[mask].sum() == pytest.approx(1)
    mask[probs.argmax()] = False
    assert mask[agent.act(seen, mask)]


def test_random_is_uniform_over_the_mask():
    mask = np.isin(np.arange(45), [3, 7, PASS])
    assert dicegym.load_agent("random", "qwixx").probabilities([0], mask) == pytest.approx(mask / 3)


@pytest.mark.parametrize(
    ("seen", "mask", "why"),
    [
        (np.zeros(7), np.ones(45), "58 or 34 numbers"),
        (np.zeros(58), np.ones(42), "45 entries"),
        (np.zeros(58), np.zeros(45), "no action"),
        (np.full(58, np.nan), np.ones(45), "NaN"),
        (np.zeros((3, 58)), np.ones((2, 45)), "do not go with"),
    ],
)
def test_nonsense_is_refused(seen, mask, why):
    with pytest.raises(ValueError, match=why):
        dicegym.load_agent("heuristic", "qwixx").act(seen, mask)
