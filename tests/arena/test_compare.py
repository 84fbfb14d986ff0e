"""Comparing two agents, and a population."""

import itertools

import numpy as np
import pytest

import dicegym
from tabletop import SHORT, cli_json


class Careless:
    """Plays as `heuristic`, but now and then at random."""

    def __init__(self, rate):
        self.rate, self.heuristic = rate, dicegym.load_agent("heuristic", "qwixx")

    def seed(self, number):
        self.rng = np.random.default_rng(number)

    def act(self, observations, masks):
        at_random = (self.rng.random(masks.shape) + masks).argmax(1)
        errs = self.rng.random(len(masks)) < self.rate
        return np.where(errs, at_random, self.heuristic.act(observations, masks))


def test_the_difference_is_that_of_two_matches_with_a_narrower_interval():
    result = dicegym.compare("qwixx", "ippo", "ppo", 3000, against="heuristic", num_players=3)
    alone = [
        dicegym.match("qwixx", [name, "heuristic", "heuristic"], 3000).agents[0]
        for name in result.agents
    ]
    assert result.difference == pytest.approx(alone[0].win_share - alone[1].win_share)
    assert np.ptp(result.difference_ci) < np.hypot(*(np.ptp(a.win_share_ci) for a in alone))


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.001, 0.02])
def test_the_interval_covers_the_true_difference_in_95_percent_of_trials(rate):
    def compared(games, seed):
        return dicegym.compare("qwixx", "heuristic", Careless(rate), games, seed)

    truth = compared(60_000, 1000).difference
    intervals = np.array([compared(200, seed).difference_ci for seed in range(150)])
    assert ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() > 0.91


@pytest.mark.slow
def test_the_games_needed_show_the_gain_in_four_trials_of_five():
    def compared(games, seed):
        return dicegym.compare("qwixx", "heuristic", Careless(0.01), games, seed)

    pilot = compared(40_000, 1000)
    games = pilot.games_needed(pilot.difference)
    assert (
        0.68 < np.mean([compared(games, seed).difference_ci[0] > 0 for seed in range(100)]) < 0.92
    )
    assert pilot.games_needed(1e-5) == pytest.approx(100 * pilot.games_needed(1e-4), rel=0.01)


def test_in_solitaire_it_is_the_difference_of_the_regrets():
    result = dicegym.compare("qwixx", "heuristic", "random", 200, num_players=1, **SHORT)
    first, second = (dicegym.grade("qwixx", name, 200, **SHORT).regret for name in result.agents)
    assert result.measure == "expected_score"
    assert result.difference == pytest.approx(second - first)


def test_the_command_gives_the_same_and_the_games_needed():
    result = dicegym.compare("snowman", "heuristic", "ppo", 100, against="ippo")
    printed = cli_json("compare", "snowman", "heuristic", "ppo", "--against=ippo", "--games=100")
    assert printed == result.to_dict() | {
        "gain": 0.01,
        "games_needed": result.games_needed(0.01),
    } | {"rules": printed["rules"]}


def test_a_payoff_table_has_every_line_up_in_every_order():
    agents = ["heuristic", "random", "ppo"]
    payoffs = dicegym.payoff_table("qwixx", agents, 90, num_players=3).payoffs
    assert payoffs.shape == (3, 3, 3, 3) and payoffs.sum(0) == pytest.approx(1)
    for order in itertools.permutations(range(3)):
        assert np.array_equal(payoffs[list(order)].transpose(0, *(1 + np.array(order))), payoffs)
    match = dicegym.match("qwixx", ["heuristic", "heuristic", "ppo"], 90)
    assert payoffs[2, 0, 0, 2] == pytest.approx(match.agents[2].win_share)
    assert payoffs[0, 1, 1, 1] == 1 / 3


def test_mistakes_are_refused_with_their_cause():
    many = {f"bot {number}": "random" for number in range(9)}
    result = dicegym.compare("qwixx", "random", "heuristic", 4)
    for call, words in [
        (lambda: dicegym.compare("qwixx", "ppo", "ippo", against="ppo", num_players=1), "rivals"),
        (
            lambda: dicegym.compare("qwixx", "ppo", "ippo", against=["ppo"] * 2, num_players=4),
            "other seat",
        ),
        (lambda: result.games_needed(0), "other than 0"),
        (lambda: result.games_needed(1), "such as 0.01"),
        (lambda: dicegym.payoff_table("qwixx", many, num_players=5), "1,287 line-ups"),
        (lambda: dicegym.payoff_table("qwixx", ["ppo"], num_players=1), "num_players"),
    ]:
        with pytest.raises(dicegym.InputError, match=words):
            call()
