"""A mixture has one member for each whole game and seat, wherever it plays."""

import gymnasium
import numpy as np
import pytest
import torch

import dicegym
from tabletop import MODULES, PASS, SMALL


class Passes:
    def act(self, observations, masks):
        return np.full(len(masks), PASS)


@pytest.fixture
def mixture():
    return dicegym.Mixture({Passes(): 1, "heuristic": 3, "random": 0})


def test_in_a_match_each_seat_draws_its_member_for_a_whole_game(mixture):
    scores = dicegym.match("qwixx", [mixture, mixture, "heuristic"], 3000).scores
    passed = scores[:, :2] < 0
    assert set(scores[:, :2][passed]) <= {-15, -20}  # None of them ever made a cross.
    assert passed.mean() == pytest.approx(0.25, abs=0.03)
    assert passed.all(1).mean() == pytest.approx(1 / 16, abs=0.02)


def test_a_mixture_of_one_plays_as_its_member_does():
    mixed, plain = (
        dicegym.match("snowman", [agent, "heuristic"], 100).scores
        for agent in (dicegym.Mixture({"ppo": 1}), "ppo")
    )
    assert np.array_equal(mixed, plain)


def test_a_gymnasium_learners_last_info_names_whom_it_played(mixture):
    env, met = gymnasium.make("dicegym/Qwixx-v0", opponents=mixture), set()
    for seed in range(16):
        env.reset(seed=seed)
        while not (step := env.step(PASS))[2]:
            assert "opponents" not in step[4]
        crosses = step[0][env.unwrapped.observation_layout["crosses"]].sum()
        met.add((*step[4]["opponents"], bool(crosses)))
    assert met == {("Passes", False), ("heuristic", True)}


def test_a_vector_env_and_sb3_name_them_too_and_weights_are_the_same_mixture(mixture):
    weights = dict(zip(mixture.members, mixture.weights, strict=True))
    envs = gymnasium.make_vec("dicegym/Qwixx-v0", 32, opponents=mixture)
    venv = dicegym.to_sb3(MODULES["qwixx"].parallel_env, 32, weights, seed=0)
    envs.reset(seed=0)
    venv.reset()
    theirs, ours = {}, {}
    for _ in range(16):
        infos = envs.step(np.full(32, PASS))[4]
        for game in np.flatnonzero(infos.get("_opponents", [])):
            (member,) = infos["opponents"][game]
            ours.setdefault(game, (envs.opponent_names[0][member],))
        for game, info in enumerate(venv.step(np.full(32, PASS))[3]):
            if "opponents" in info:
                theirs.setdefault(game, info["opponents"])
    assert len(ours) == 32 and ours == theirs
    assert set(ours.values()) == {("Passes",), ("heuristic",)}


def test_in_a_loop_of_ones_own_a_row_keeps_its_member_until_it_is_reset(mixture):
    agent = dicegym.load_agent(mixture, "qwixx", seed=0)
    env = MODULES["qwixx"].parallel_env()
    position = {"sheets": [{}, {}], "dice": [1] * 6}
    seen = env.reset(options={"position": position})[0]["player_0"]
    rows = [np.tile(seen[key], (400, 1)) for key in ("observation", "action_mask")]
    with pytest.raises(dicegym.InputError, match="reset"):
        agent.act(*rows)
    agent.reset(np.ones(400, bool))
    before = agent.act(*rows)
    assert (before == PASS).mean() == pytest.approx(0.25, abs=0.08)
    agent.reset(np.arange(400) < 200)
    changed = agent.act(*rows) != before
    assert changed[:200].any() and not changed[200:].any()


def test_mistakes_are_refused_with_their_cause():
    both = dicegym.Mixture({"heuristic": 1, "random": 1})
    talker = dicegym.Mixture({dicegym.TextAgent(str, "qwixx"): 1})
    for call, words in [
        (lambda: dicegym.Mixture(["ppo"]), "mapping"),
        (lambda: dicegym.Mixture({"ppo": -1, "ippo": 2}), "weights"),
        (lambda: dicegym.Mixture({}), "weights"),
        (lambda: dicegym.grade("snowman", both, **SMALL), "whom it is playing.*exploit"),
        (lambda: dicegym.match("qwixx", [talker, "random"], 2), "TextAgent"),
        (lambda: dicegym.match("snowman", [dicegym.Mixture({"expert": 1}), both], 2), "expert"),
    ]:
        with pytest.raises(dicegym.InputError, match=words):
            call()


@pytest.mark.parametrize("spelled", [dict, dicegym.Mixture])
def test_a_result_names_a_mixtures_members(spelled):
    rivals = spelled({"heuristic": 0.75, "genetic": 0.25})
    result = dicegym.compare("qwixx", "heuristic", "genetic", games=400, against=rivals)
    assert result.against == ["Mixture(heuristic: 0.75, genetic: 0.25)"]


def test_rounding_noise_in_the_weights_counts_as_zero():
    noisy = dicegym.Mixture({"heuristic": np.float64(1.0), "random": np.float64(-3.3e-16)})
    mixed, plain = (dicegym.match("qwixx", [a], 50).scores for a in (noisy, "heuristic"))
    assert np.array_equal(mixed, plain)
    with pytest.raises(dicegym.InputError, match="weights"):
        dicegym.Mixture({"heuristic": 1.0, "random": -1e-4})


def test_a_vector_envs_infos_convert_to_torch_when_its_opponents_are_a_mixture(mixture):
    envs = gymnasium.make_vec("dicegym/Qwixx-v0", 8, opponents=mixture)
    envs.reset(seed=0)
    while "opponents" not in (infos := envs.step(np.full(8, PASS))[4]):
        pass
    tensors = {key: torch.from_dlpack(value) for key, value in infos.items()}  # As NumpyToTorch.
    assert tensors["opponents"].shape == (8, 1) and tensors["opponents"].dtype == torch.int64
