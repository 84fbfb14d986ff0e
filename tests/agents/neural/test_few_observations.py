"""A network gives the same moves for one observation as for a large batch."""

import gymnasium
import numpy as np
import pytest

import dicegym
from tabletop import random_actions, run_python


@pytest.mark.parametrize(
    ("game", "players", "name"),
    [("qwixx", 2, "ppo"), ("qwixx", 5, "ippo"), ("snowman", 2, "ppo"), ("snowman", 3, "ippo")],
)
def test_logits_have_the_same_bits_in_a_batch_of_any_size(game, players, name):
    batch, rng = dicegym.make_batch(game, 150, num_players=players), np.random.default_rng(0)
    step = batch.reset(seed=0)
    for _ in range(12):
        step = batch.step(random_actions(rng, step.masks))
    seen, masks = step.observations[:, 0], step.masks[:, 0]
    agent = dicegym.load_agent(name, game, num_players=players)
    together = agent.logits(seen, masks)
    for size in (1, 2, 9, 17):
        parts = [agent.logits(seen[i : i + size], masks[i : i + size]) for i in range(0, 150, size)]
        assert np.array_equal(np.concatenate(parts), together)


@pytest.mark.parametrize("seed", [None, 5])
@pytest.mark.parametrize("greedy", [True, False])
@pytest.mark.parametrize("game", ["qwixx", "snowman"])
def test_an_opponent_plays_one_game_as_it_plays_the_first_of_many(game, greedy, seed):
    opponent, env_id = dicegym.load_agent("ppo", game, greedy=greedy), f"dicegym/{game.title()}-v0"
    opponent.seed(seed)
    one, many = (
        gymnasium.make(env_id, opponents=opponent),
        gymnasium.make_vec(env_id, 64, opponents=opponent),
    )
    rng = np.random.default_rng(0)
    for games_seed in range(6):
        one.reset(seed=games_seed)
        many.reset(seed=games_seed)
        is_over = False
        while not is_over:
            actions = random_actions(rng, many.action_masks())
            seen, reward, terminated, truncated, _ = one.step(actions[0])
            all_seen, rewards, *_ = many.step(actions)
            assert np.array_equal(seen, all_seen[0]) and reward == rewards[0]
            is_over = terminated or truncated


@pytest.mark.parametrize("game", ["qwixx", "snowman"])
def test_an_opponent_whose_logits_overflow_is_refused_in_a_single_game(game, tmp_path):
    env_id = f"dicegym/{game.title()}-v0"
    plain = gymnasium.make(env_id)
    shapes = (*plain.observation_space.shape, 4), (4, plain.action_space.n)
    layers = [(np.full(shape, 1e30), np.ones(shape[1])) for shape in shapes]
    file = tmp_path / "huge.npz"
    dicegym.save_agent(layers, file, game, activation="relu", greedy=game == "qwixx")
    env = gymnasium.make(env_id, opponents=file)
    with pytest.raises(ValueError, match="diverged"):
        _, info = env.reset(seed=0)
        for _ in range(5):
            info = env.step(info["action_mask"].argmax())[-1]


def test_the_tiles_suit_the_processor_that_numba_compiles_for(monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_FEATURES", "+avx2,-avx512f")
    result = run_python(
        "-c", "from dicegym.agents.neural.compiled.registers import TILE; print(TILE)"
    )
    assert result.stdout.split() == ["16"], result.stderr
