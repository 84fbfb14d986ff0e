import gymnasium
import numpy as np
import pytest

from tabletop import (
    GYMNASIUM,
    MODULES,
    PLAYER_COUNTS,
    PUSH_3,
    SURE,
    WAIT,
    WHOLE,
    fixed_choice,
    play,
    player,
    qwixx_at,
    sheet,
    snowman_at,
)

DICE = [3, 4, 1, 1, 1, 1]


def grey(env):
    return env.render() @ [0.299, 0.587, 0.114]


@pytest.mark.parametrize(("game", "players"), PLAYER_COUNTS)
def test_frames_keep_one_size_that_video_codecs_take(game, players):
    env = gymnasium.make(GYMNASIUM[game], num_players=players, render_mode="rgb_array")
    _, info = env.reset(seed=0)
    first = env.render()
    for step in range(5):
        info = env.step(fixed_choice(info["action_mask"], step))[4]
    assert env.render().shape == first.shape
    assert not np.array_equal(env.render(), first)
    assert first.shape[0] % 16 == first.shape[1] % 16 == 0


def test_every_part_of_a_qwixx_position_shows_without_color():
    positions = [
        {},
        {"sheets": [sheet(), sheet(red=[5])]},
        {"sheets": [sheet(), sheet(yellow=[5])]},
        {"sheets": [sheet(), sheet(1)]},
        {"dice": [3, 4, 1, 1, 1, 2]},
        {"active": 1},
        {"phase": "color"},
        {"sheet": "mixx-a"},
        {"sheet": "mixx-b"},
    ]
    base = {"sheets": [sheet()] * 2, "dice": DICE, "render_mode": "rgb_array"}
    first, *others = (grey(qwixx_at(**base | change)) for change in positions)
    assert all(np.abs(first - other).max() > 100 for other in others)


def test_a_removed_die_is_not_drawn():
    locked = [sheet(red=[2, 3, 4, 5, 6, 12])]
    one, other = (qwixx_at(locked, [3, 4, red, 1, 1, 1], render_mode="rgb_array") for red in (1, 6))
    assert np.array_equal(one.render(), other.render())


def test_a_topple_shows_though_the_position_does_not_tell_of_it():
    rules = {**SURE, "topple": [1, 1, 1], "render_mode": "rgb_array"}
    toppled = snowman_at(player(WHOLE, ["arrow"]), player(loose=["head"]), **rules)
    play(toppled, PUSH_3, WAIT)
    plain = snowman_at(*toppled.position()["players"], tick=1, **rules)
    assert np.abs(grey(toppled) - grey(plain)).max() > 100


@pytest.mark.parametrize("game", MODULES)
def test_the_window_shows_each_step_by_itself(game):
    import pygame

    shown, drawn = (MODULES[game].parallel_env(render_mode=mode) for mode in ("human", "rgb_array"))
    for env in (shown, drawn):
        _, infos = env.reset(seed=0)
        env.step({agent: fixed_choice(info["action_mask"], 0) for agent, info in infos.items()})
    assert np.array_equal(
        pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), drawn.render()
    )
    shown.close()
