"""Any PettingZoo game in matches and tournaments."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.classic.tictactoe import tictactoe

import dicegym
from dicegym import ResultWarning
from dicegym.envs import qwixx_v0
from dicegym.envs.backends import endless_games
from harness import EVALUATION_SEED

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*leave a seat empty",
    "ignore:.*lost every game",
    "ignore:.*the games repeat",
    "ignore:.*the same on every seed",
)

TICTACTOE = "pettingzoo.classic.tictactoe.tictactoe:env"
CONNECT_FOUR = "pettingzoo.classic.connect_four_v3:env"
TINY = {"steps": 128, "num_envs": 4, "evaluation": {"games": 40, "times": 1}}


class Bids(ParallelEnv):
    """Each player is paid half its bid, and the first `edge` more. Then time is up."""

    metadata = {"name": "bids"}  # noqa: RUF012
    render_mode = None

    def __init__(self, seats=2, edge=0.0, rounds=1, absent=0):
        self.possible_agents = [f"p{seat}" for seat in range(seats)]
        self.edge, self.rounds, self.starters = edge, rounds, seats - absent

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.played = self.possible_agents[: self.starters], 0
        return {a: np.zeros(1) for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        agents, self.played = self.agents, self.played + 1
        rewards = {a: actions[a] / 2 + self.edge * (a == "p0") for a in agents}
        over = self.played == self.rounds
        self.agents = [] if over else agents
        seen, infos = {a: np.zeros(1) for a in agents}, {a: {} for a in agents}
        return seen, rewards, dict.fromkeys(agents, False), dict.fromkeys(agents, over), infos


class Always:
    def __init__(self, action):
        self.action = action

    def act(self, observations, masks):
        return np.full(len(masks), self.action)


class Leftmost:
    def act(self, observations, masks):
        return masks.argmax(1)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folders = {game: tmp_path_factory.mktemp("run") for game in (TICTACTOE, CONNECT_FOUR)}
    return {g: (f, dicegym.train.run(TINY | {"game": g}, f)) for g, f in folders.items()}


@pytest.mark.parametrize("game", [TICTACTOE, CONNECT_FOUR])
def test_a_run_scores_in_a_match_what_its_evaluation_says(runs, game):
    folder, summary = runs[game]
    for agent in (folder, dicegym.load_agent(folder, game)):
        result = dicegym.match(game, [agent, "random"], 40, EVALUATION_SEED)
        assert (result.game, result.warnings) == (game, [])
        for key in ("win_share", "win_share_ci", "mean_score", "mean_score_ci"):
            assert getattr(result.agents[0], key) == summary["evaluation"][key]


def test_an_agent_of_another_game_is_refused(runs):
    folder = runs[TICTACTOE][0]
    with pytest.raises(dicegym.InputError, match=r"trained on .*tictactoe.*not .*connect_four"):
        dicegym.match(CONNECT_FOUR, [folder, "random"], 2)
    with pytest.raises(dicegym.InputError, match="9 actions"):
        dicegym.load_agent(folder, CONNECT_FOUR, transfer=True)
    with pytest.raises(dicegym.InputError, match="on qwixx_v0"):
        dicegym.tournament(tictactoe.env, [dicegym.load_agent("ppo", "qwixx"), "random"], 2)


def test_an_agent_of_other_keywords_needs_transfer(tmp_path):
    game = f"{__name__}:Bids"
    dicegym.train.run(TINY | {"game": game, "rules": {"rounds": 2}}, tmp_path)
    with pytest.raises(dicegym.InputError, match="rounds=2, not 3"):
        dicegym.load_agent(tmp_path, game, rounds=3)
    assert dicegym.match(game, [tmp_path, "random"], 2, rounds=3, transfer=True).games == 2


def test_seats_rotate_and_the_highest_return_wins_even_when_time_is_up():
    result = dicegym.match(Bids, {"low": Always(1), "high": Always(2)}, 4, edge=0.75)
    assert [agent.name for agent in result.agents] == ["low", "high"]
    assert result.scores.tolist() == [[1.25, 1], [0.5, 1.75]] * 2
    assert result.win_shares.tolist() == [[1, 0], [0, 1]] * 2
    assert (result.truncated, result.rules) == (4, {"edge": 0.75})


def test_a_game_that_repeats_counts_once():
    with pytest.warns(ResultWarning, match="repeat"):
        many = dicegym.match(tictactoe.env, [Leftmost(), Leftmost()], 100)
    assert many.distinct_seeds == 1
    once = dicegym.match(tictactoe.env, [Leftmost(), Leftmost()], 2).agents[0]
    assert many.agents[0].win_share_ci == pytest.approx(once.win_share_ci)
    assert many.agents[0].mean_score_ci == [-1, 1]
    json.dumps(many.to_dict(), allow_nan=False)


def test_a_tournament_claims_no_more_for_repeated_games():
    few, many = (dicegym.tournament(Bids, [Always(2), Always(0)], n).agents[0] for n in (2, 400))
    assert many.rating == pytest.approx(few.rating)
    assert many.rating_ci[0] < 0


def test_an_agent_is_not_scored_in_games_that_it_had_no_part_in():
    result = dicegym.match(Bids, [Always(2), Always(1), Always(0)], 6, seats=3, absent=1)
    assert (result.agents[0].win_share, result.agents[0].mean_score) == (1, 1)
    assert any("seat empty" in warning for warning in result.warnings)


def test_a_game_with_no_end_is_cut_off(monkeypatch):
    monkeypatch.setattr(endless_games, "MOST_CYCLES", 5)
    with pytest.warns(ResultWarning, match="cut off"):
        assert dicegym.match(Bids, [Always(2), Always(0)], 2, rounds=-1).agents[0].wins == 2


def test_a_function_that_makes_one_of_our_games_plays_the_same_games():
    agents = ["heuristic", "ppo"]
    by_function = dicegym.match(qwixx_v0.env, agents, 6)
    assert by_function.agents == dicegym.match("qwixx", agents, 6).agents


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"record": "games.jsonl"}, "record"),
        ({"seats": 3}, "3 seats"),
        ({"saets": 3}, "saets"),
        ({"wrappers": {"nobody": []}}, "nobody"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(arguments, cause):
    with pytest.raises(dicegym.InputError, match=cause):
        dicegym.match(Bids, ["random", "random"], 2, **arguments)
