import gymnasium
import numpy as np
import pytest

import dicegym
from dicegym.arena.intervals import rate_interval
from dicegym.arena.matches.ratings import elo_ratings
from tabletop import SMALL

pytestmark = pytest.mark.filterwarnings("ignore:.*lost every game")


def test_games_are_rounded_up_to_rotations_and_everyone_sits_everywhere_in_varied_orders():
    result = dicegym.match("qwixx", ["heuristic", "genetic", "random"], games=10)
    assert result.games == len(result.scores) == 12
    assert (np.sort(result.seats.reshape(4, 3, 3), axis=1) == np.arange(3)[:, None]).all()
    assert len({tuple(seats) for seats in result.seats.tolist()}) == 6
    for agent, scores in zip(result.agents, result.scores.T, strict=True):
        assert agent.wins + agent.ties + agent.losses == 12
        assert agent.mean_score == scores.mean()


def test_a_match_is_a_prefix_of_a_longer_one_across_batches():
    short, long = (dicegym.match("qwixx", ["random", "heuristic"], n, seed=3) for n in (4200, 9000))
    assert np.array_equal(short.scores, long.scores[:4200])
    assert not np.array_equal(long.scores[:100], long.scores[4096:4196])


def test_any_game_of_a_match_can_be_played_again_in_an_env():
    result = dicegym.match("qwixx", ["genetic", "random"], 20, seed=3)
    env, agent = (
        gymnasium.make("dicegym/Qwixx-v0", opponents="random"),
        dicegym.load_agent("genetic", "qwixx"),
    )
    seen, info = env.reset(seed=3, options={"slot": 7})
    while "score" not in info:
        seen, _, _, _, info = env.step(agent.act(seen, info["action_mask"]))
    assert info["score"] == result.scores[2 * 7, 0]


def test_pairing_takes_the_luck_out_of_a_mirror_match():
    agent = dicegym.match("qwixx", ["genetic"] * 2, 2000).agents[0]
    assert agent.win_share == 0.5
    assert np.ptp(agent.win_share_ci) < 0.005


@pytest.mark.slow
def test_intervals_cover_the_truth_about_95_times_in_100():
    agents = ["heuristic", "genetic"]
    truth = dicegym.match("qwixx", agents, 100_000, seed=10**6).agents[0]
    results = [dicegym.match("qwixx", agents, 200, seed=seed).agents[0] for seed in range(200)]
    for name in ("win_rate", "win_share", "mean_score"):
        lows, highs = np.array([getattr(result, f"{name}_ci") for result in results]).T
        assert 0.9 <= np.mean((lows <= getattr(truth, name)) & (getattr(truth, name) <= highs)) < 1


def test_a_clean_sweep_is_not_called_certain():
    assert 0.9 < rate_interval(np.ones(100))[0] < 0.97


def test_a_truncated_game_is_a_tie_for_all():
    result = dicegym.match("snowman", ["random"] * 3, 6, max_cycles=4)
    assert (result.truncated, result.agents[0].ties) == (6, 6)
    assert result.agents[0].win_share == pytest.approx(1 / 3)


class Remembering:
    """Checks that its own crosses only ever grow, which holds if each game keeps its row."""

    crosses = None

    def reset(self, where):
        self.crosses = np.zeros(len(where)) if self.crosses is None else self.crosses * ~where

    def act(self, observations, masks):
        crosses = observations[:, 8:12].sum(1)
        assert (crosses >= self.crosses).all()
        self.crosses = crosses
        return masks.argmax(1)


def test_an_agent_with_memory_keeps_a_row_for_each_game():
    agent = Remembering()
    dicegym.match("qwixx", [agent, agent], 4200)
    assert agent.crosses.max() > 0
    envs = gymnasium.make_vec("dicegym/Qwixx-v0", 7, opponents=(agent := Remembering()))
    envs.reset(seed=0)
    for _ in range(60):
        envs.step(envs.action_masks().argmax(1))
    assert agent.crosses.shape == (7,)


@pytest.mark.parametrize(
    "answer", [None, "pass", lambda n: np.full(n, 45), lambda n: np.full(n, np.nan), 44]
)
def test_an_agent_that_returns_nonsense_is_named(answer):
    class Babbler:
        def act(self, observations, masks):
            return answer(len(masks)) if callable(answer) else answer

    with pytest.raises(ValueError, match="Babbler"):
        dicegym.match("qwixx", [Babbler()], 10)


def test_an_illegal_action_is_refused_unless_it_is_allowed_to_pass():
    class Stubborn:
        def act(self, observations, masks):
            return np.full(len(masks), 10)

    class Unmasked(Stubborn):
        masked = False

    with pytest.raises(dicegym.InputError, match="Stubborn chose action 10, which is illegal"):
        dicegym.match("qwixx", [Stubborn()], 10)
    with pytest.raises(dicegym.InputError, match="Stubborn chose action 10, which is illegal"):
        dicegym.tournament("qwixx", [Stubborn(), "random"], 10)
    for player, keywords in [(Stubborn(), {"illegal": "warn"}), (Unmasked(), {})]:
        with pytest.warns(UserWarning, match="illegal"):
            agent = dicegym.match("qwixx", [player], 10, **keywords).agents[0]
        assert (agent.mean_score, agent.illegal) == (-20, 80)


def test_ratings_recover_the_strengths_behind_a_cross_table():
    strengths = np.array([-500, -100, 200, 400])
    shares = 1 / (1 + 10 ** ((strengths - strengths[:, None]) / 400))
    assert elo_ratings(shares, 1e9) == pytest.approx(strengths, abs=0.01)


def test_a_tournament_has_the_matches_results_and_rates_an_agent_that_never_wins():
    result = dicegym.tournament(
        "snowman", ["random", "heuristic", "heuristic"], 200, seed=1, **SMALL
    )
    match = dicegym.match("snowman", ["random", "heuristic"], 200, seed=1, **SMALL)
    assert result.win_shares[0][1] == match.agents[0].win_share
    weak, strong, same = result.agents
    assert -2000 < weak.rating_ci[0] <= weak.rating_ci[1] < strong.rating_ci[0]
    assert strong.rating == pytest.approx(same.rating)
