"""The quick ways to step give the same games as the general ones."""

import copy
import gc
import multiprocessing
import pickle
import sys

import gymnasium
import numpy as np
import pytest

import dicegym
from tabletop import GYMNASIUM, MODULES, digest, random_actions


def asked_one_by_one(name, game, rules):
    """A subclass may play otherwise, so it is never run inside the kernel."""
    bot = dicegym.load_agent(name, game, **rules)
    bot.__class__ = type("Asked", (type(bot),), {})
    return bot


def vector_digest(game, steps=70, num_envs=24, **keywords):
    envs = gymnasium.make_vec(GYMNASIUM[game], num_envs=num_envs, **keywords)
    rng, seen = np.random.default_rng(1), [envs.reset(seed=3)[0]]
    for _ in range(steps):
        actions = random_actions(rng, envs.action_masks())
        actions[0] = rng.integers(envs.single_action_space.n)
        *arrays, infos = envs.step(actions)
        final = infos.pop("final_info", {})
        lasts = [last for last in infos.pop("final_obs", []) if last is not None]
        seen += [*arrays, *infos.values(), *final.values(), *lasts]
    return digest(*seen)


@pytest.mark.filterwarnings("ignore:.*is illegal")
@pytest.mark.parametrize(
    ("game", "bot", "rules", "options"),
    [
        ("qwixx", "heuristic", {}, {}),
        ("qwixx", "heuristic", {"num_players": 5}, {"reward": "margin", "skip_forced": False}),
        ("qwixx", "heuristic", {"num_players": 3, "variant": "connected"}, {"reward": "score"}),
        ("qwixx", "heuristic", {"variant": "bonus-b"}, {"autoreset_mode": "SameStep"}),
        ("qwixx", "genetic", {"num_players": 4}, {"features": "raw"}),
        ("qwixx", "random", {"num_players": 3}, {"max_episode_steps": 9}),
        ("snowman", "heuristic", {"num_players": 4, "max_cycles": 30}, {"reward": "score"}),
        ("snowman", "heuristic", {"distance": 2}, {"autoreset_mode": "SameStep"}),
        ("snowman", "random", {"num_players": 3, "max_cycles": 20}, {}),
    ],
)
def test_a_bot_inside_the_kernel_plays_as_it_does_from_observations(game, bot, rules, options):
    asked = asked_one_by_one(bot, game, rules)
    digests = [vector_digest(game, opponents=each, **rules, **options) for each in (bot, asked)]
    assert digests[0] == digests[1]


@pytest.mark.filterwarnings("ignore:.*is illegal")
@pytest.mark.parametrize(
    ("game", "bots", "rules"),
    [
        ("qwixx", ["heuristic", "genetic", "random"], {"num_players": 4}),
        ("snowman", ["random", "heuristic"], {"num_players": 3, "max_cycles": 20}),
    ],
)
def test_several_bots_inside_the_kernel_play_as_they_do_from_observations(game, bots, rules):
    asked = [asked_one_by_one(bot, game, rules) for bot in bots]
    for seat in (list, lambda each: dicegym.Mixture(dict.fromkeys(each, 1))):
        digests = [vector_digest(game, opponents=seat(each), **rules) for each in (bots, asked)]
        assert digests[0] == digests[1]


@pytest.mark.parametrize(
    ("rules", "position"),
    [
        ({}, {"sheets": [{"rows": [[2, 3], [], [12], []]}, {"penalties": 1}]}),
        ({}, {"sheets": [{}, {}], "dice": [1, 2, 3, 4, 5, 6], "active": 1}),
        ({"variant": "shuffled"}, {"sheets": [{"penalties": 2}, {}]}),
        ({"variant": "shuffled"}, {"sheets": [{}, {}], "sheet": list(dicegym.random_sheet(1))}),
        ({"variant": "bonus-a"}, {"sheets": [{"rows": [[2], [], [], []]}, {}]}),
    ],
)
def test_a_batch_at_a_position_holds_the_games_of_single_envs_there(rules, position):
    variations = [rules | {"penalty_points": points} for points in (5, 7)]
    batch = dicegym.make_batch("qwixx", 6, rule_variations=variations)
    first = batch.reset(seed=4, options={"position": position})
    second = batch.step(first.masks.argmax(-1))
    for i in range(6):
        one = dicegym.make_batch("qwixx", 1, **variations[i % 2])
        own = one.reset(seed=4, options={"position": position, "slot": i})
        assert np.array_equal(own.observations[0], first.observations[i])
        assert np.array_equal(own.masks[0], first.masks[i])
        later = one.step(own.masks.argmax(-1))
        assert np.array_equal(later.observations[0], second.observations[i])
        assert one.position(0) == batch.position(i)


@pytest.mark.parametrize("options", [{}, {"slot": 5, "episode": 2}])
@pytest.mark.parametrize("game", MODULES)
def test_a_list_of_seeds_gives_the_games_of_single_envs_with_those_seeds(game, options):
    seeds, bots = [7, 2**70, 7, 0], {"heuristic": 1, "random": 1}
    envs = gymnasium.make_vec(GYMNASIUM[game], num_envs=4, opponents=bots)
    observations, _ = envs.reset(seed=seeds, options=options)
    for seed, seen in zip(seeds, observations, strict=True):
        single = gymnasium.make(GYMNASIUM[game], opponents=bots)
        assert np.array_equal(single.reset(seed=seed, options=options)[0], seen)


@pytest.mark.parametrize("game", MODULES)
def test_a_single_env_and_its_copies_play_the_same_episodes_on_either_path(game):
    def episodes(env, remake):
        rng, (_, info) = np.random.default_rng(0), env.reset(seed=5)
        env, seen = remake(env), []
        for _ in range(200):
            observation, *rest, info = env.step(random_actions(rng, info["action_mask"]))
            seen.append((observation.tolist(), *rest, info.get("score"), info.get("win_share")))
            if any(rest[1:]):
                observation, info = env.reset()
                seen.append(observation.tolist())
        return seen

    slow = gymnasium.make(GYMNASIUM[game], opponents=asked_one_by_one("heuristic", game, {}))
    expected = episodes(slow, lambda env: env)
    for remake in (lambda env: env, copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))):
        assert episodes(gymnasium.make(GYMNASIUM[game]), remake) == expected


def test_an_opponent_that_follows_a_bot_sees_the_game_as_it_stands():
    def steps(first):
        venv = dicegym.to_sb3(MODULES["qwixx"].parallel_env, 16, first, seed=1)
        rng, seen = np.random.default_rng(0), [venv.reset()]
        for step in range(30):
            if step == 15:
                venv.set_opponents("ppo")
            seen += venv.step(random_actions(rng, venv.action_masks()))[:3]
        return digest(*seen)

    assert steps("heuristic") == steps(asked_one_by_one("heuristic", "qwixx", {}))


def batch_digest(game, threads):
    batch, rng = dicegym.make_batch(game, 1700, threads=threads), np.random.default_rng(0)
    step, seen = batch.reset(seed=2), []
    for _ in range(25):
        step = batch.step(random_actions(rng, step.masks))
        seen.append(digest(*step[:-1], step.final_observations[step.terminated]))
    return seen


@pytest.mark.filterwarnings("ignore:.*is illegal")
@pytest.mark.parametrize("game", MODULES)
def test_any_number_of_threads_gives_the_same_games(game):
    assert batch_digest(game, 1) == batch_digest(game, 2) == batch_digest(game, 7)
    assert vector_digest(game, 20, 1700) == vector_digest(game, 20, 1700, threads=3)


@pytest.mark.skipif(sys.platform != "linux", reason="Forking is safe only on Linux.")
def test_a_forked_process_starts_threads_of_its_own():
    expected = batch_digest("qwixx", 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(batch_digest, ("qwixx", 2)).get(60) == expected


@pytest.mark.parametrize("threads", [0, 257, 1.5, True])
def test_a_senseless_number_of_threads_is_refused(threads):
    with pytest.raises(dicegym.InputError, match="threads must be"):
        dicegym.make_batch("qwixx", 4, threads=threads)


def test_a_steps_memory_is_used_again_only_once_no_view_of_it_is_left():
    batch = dicegym.make_batch("qwixx", 2048)
    step = batch.reset(seed=0)
    view = step.observations[5:, 0].T[:3]
    expected, addresses = view.copy(), set()
    for _ in range(12):
        step = batch.step(step.masks.argmax(2))
        addresses.add(step.observations.ctypes.data)
    gc.collect()
    assert np.array_equal(view, expected)
    assert len(addresses) == 2


@pytest.mark.parametrize(("game", "players"), [("qwixx", 2), ("qwixx", 5), ("snowman", 3)])
@pytest.mark.parametrize("name", ["ppo", "ippo"])
def test_a_compiled_network_has_the_logits_of_its_numpy_form(game, players, name):
    batch, rng = dicegym.make_batch(game, 70, num_players=players), np.random.default_rng(0)
    step = batch.reset(seed=0)
    for _ in range(9):
        step = batch.step(random_actions(rng, step.masks))
    agent = dicegym.load_agent(name, game, num_players=players, greedy=False)
    observations, masks = step.observations[:, 0], step.masks[:, 0]
    logits = agent._numpy_scores(observations.astype(np.float64))
    assert agent.logits(observations, masks) == pytest.approx(logits, abs=2e-4)
    weights = np.exp(logits - logits.max()) * masks
    expected = weights / weights.sum(1, keepdims=True)
    assert agent.probabilities(observations, masks) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("games", [2000, 40_000])
def test_threads_refuse_the_first_illegal_action_before_any_game_moves(games):
    batch = dicegym.make_batch("qwixx", games, threads=2, illegal="raise")
    masks, before = batch.reset(seed=0).masks, batch.state()
    actions = masks.argmax(2)
    actions[-7:, 1] = masks[-7:, 1].argmin(1)
    with pytest.raises(dicegym.InputError, match=f"seat 1 of game {games - 7}"):
        batch.step(actions)
    assert np.array_equal(batch.state(), before)


@pytest.mark.parametrize("game", MODULES)
@pytest.mark.parametrize("name", ["ppo", "ippo"])
def test_a_greedy_network_plays_the_lowest_of_its_best_actions_in_float64(game, name):
    batch, rng = dicegym.make_batch(game, 200), np.random.default_rng(0)
    agent, step = dicegym.load_agent(name, game, greedy=True), batch.reset(seed=0)
    for _ in range(20):
        observations, masks = step.observations[:, 0], step.masks[:, 0]
        logits = np.where(masks, agent._numpy_scores(observations.astype(np.float64)), -np.inf)
        is_best = logits >= logits.max(1, keepdims=True) - 1e-9
        assert np.array_equal(agent.act(observations, masks), is_best.argmax(1))
        step = batch.step(random_actions(rng, step.masks))
