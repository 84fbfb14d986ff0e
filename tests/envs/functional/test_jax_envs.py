"""The rules in JAX, held to the compiled ones, and the shapes on top of them."""

import jax
import numpy as np
import pytest

import dicegym
from tabletop import (
    FLICK_1,
    MODULES,
    PASS,
    PLAYER_COUNTS,
    PUSH_2,
    SMALL,
    WHOLE,
    cross,
    player,
    random_actions,
    run_python,
    sheet,
)

GAMES = 2048
DICE = [3, 4, 1, 6, 2, 5]
FIVE = [2, 3, 4, 5, 6]
HOUSE_RULES = [
    (
        "qwixx",
        {"sheet": "mixx-a", "marks_to_lock": 1, "locks_to_end": 3, "reward": "margin"}
        | {"penalty_points": 9, "penalties_to_end": 3, "row_points": list(range(2, 15))},
    ),
    (
        "snowman",
        {"distance": 1, "points_to_win": 2, "max_cycles": 30, "throw_off": 0.2, "fumble": 0.1},
    ),
]
MORE_HOUSE_RULES = [
    ("qwixx", {"sheet": dicegym.random_sheet(1), "marks_to_lock": 0, "features": "raw"}),
    ("qwixx", {"sheet": "mixx-b", "variant": "sprint", "num_players": 3, "reward": "score"}),
    ("snowman", {"num_players": 3, "distance": 2, "max_cycles": 90, "reward": "margin"}),
]


def keys(seed, count=GAMES):
    return jax.random.split(jax.random.key(seed), count)


def starts(game, env, simulator, rng):
    """The same new games in JAX and in the simulator."""
    states = jax.jit(jax.vmap(env.init))(keys(0))
    if game == "snowman":
        return states, simulator.initial(GAMES, rng=rng)
    seen, at = np.asarray(states.observations[:, 0]), env.observation_layout
    rollers, dice = seen[:, at["active"]].argmax(1), np.rint(6 * seen[:, at["dice"]]).astype(int)
    positions = [
        {"sheets": [{}] * env.num_players, "active": roller, "dice": roll}
        for roller, roll in zip(rollers.tolist(), dice.tolist(), strict=True)
    ]
    return states, simulator.from_positions(positions)


def play_side_by_side(game, keywords, steps):
    """Assert that all of `steps` agree, and count how the games ended."""
    env, simulator = dicegym.make_jax(game, **keywords), dicegym.make_simulator(game, **keywords)
    rules = {key: value for key, value in keywords.items() if key not in ("reward", "features")}
    heuristic, rng = dicegym.load_agent("heuristic", game, **rules), np.random.default_rng(0)
    ours, theirs = first, their_first = starts(game, env, simulator, rng)
    transition, sample = jax.jit(jax.vmap(env.transition)), jax.jit(jax.vmap(env.sample_chance))
    restart = jax.jit(jax.vmap(lambda over, old, new: jax.lax.cond(over, lambda: new, lambda: old)))
    counts = dict.fromkeys(["wins", "shared wins", "truncations", "locks"], 0)
    carelessness = np.linspace(0, 1, GAMES)[:, None] ** 4
    observations, masks = simulator.observe(theirs)
    for number in range(-(-steps // GAMES)):
        flat = (array.reshape(-1, array.shape[2]) for array in (observations, masks))
        careful = heuristic.act(*flat).reshape(GAMES, -1)
        is_careless = rng.random(careful.shape) < carelessness
        actions = np.where(is_careless, random_actions(rng, masks), careful)
        chance = np.asarray(sample(keys(number + 1)))
        ours = transition(ours, actions, chance)
        theirs, rewards = simulator.step(theirs, actions, chance=chance)
        observations, masks = simulator.observe(theirs)
        for name, expected in {"observations": observations, "rewards": rewards}.items():
            assert np.abs(np.asarray(getattr(ours, name)) - expected).max() < 1e-6, name
        assert np.abs(np.asarray(ours.win_shares) - theirs.win_shares).max() < 1e-6
        assert np.array_equal(ours.masks, masks) and not np.any(ours.illegal)
        for name in ("scores", "terminated", "truncated"):
            assert np.array_equal(getattr(ours, name), getattr(theirs, name)), name
        counts["wins"] += (theirs.win_shares == 1).sum()
        counts["shared wins"] += (theirs.win_shares == 0.5).sum()
        counts["truncations"] += theirs.truncated.sum()
        if game == "qwixx":
            counts["locks"] += observations[:, 0, env.observation_layout["closed"]].any(1).sum()
        if number % 8 == 7:  # Until then, finished games are stepped too.
            over = theirs.terminated | theirs.truncated
            ours = restart(over, ours, first)
            theirs = simulator.concatenate([theirs, their_first])[np.arange(GAMES) + GAMES * over]
            observations, masks = simulator.observe(theirs)
    return counts


@pytest.mark.parametrize(("game", "keywords"), HOUSE_RULES)
def test_the_same_chance_and_actions_give_the_simulators_game(game, keywords):
    counts = play_side_by_side(game, keywords, 120_000)
    assert counts["wins"] and counts["shared wins"]
    assert counts["locks" if game == "qwixx" else "truncations"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "keywords"),
    [
        *(("qwixx", {"num_players": n}) for game, n in PLAYER_COUNTS if game == "qwixx"),
        *(("snowman", {"num_players": n, "max_cycles": 120}) for n in (2, 3, 4)),
        *MORE_HOUSE_RULES,
    ],
)
def test_a_million_steps_agree_at_every_table(game, keywords):
    counts = play_side_by_side(game, keywords, 1_250_000)
    assert counts["wins"] and (counts["shared wins"] or keywords.get("num_players") == 1)
    assert counts["locks" if game == "qwixx" else "truncations"]


@pytest.mark.parametrize(
    ("game", "position", "actions"),
    [
        ("qwixx", {"sheets": [sheet(red=[*FIVE, 12])], "dice": DICE, "phase": "color"}, [PASS]),
        (
            "snowman",
            {"players": [player(WHOLE, ["arrow"]), player(WHOLE[:1]), player([], ["snowball"])]},
            [PUSH_2, 7, FLICK_1],
        ),
    ],
)
def test_sampled_chance_has_the_simulators_probabilities(game, position, actions):
    env, simulator = (
        make(game, num_players=len(actions)) for make in (dicegym.make_jax, dicegym.make_simulator)
    )
    states, size = simulator.from_positions([position]), 400_000
    _, probabilities, after, _ = simulator.outcomes(states, [actions])
    chance = np.array(jax.jit(jax.vmap(env.sample_chance))(keys(0, size)))
    if game == "qwixx":  # The list has the white dice in one order.
        chance[:, :2].sort(1)
    sampled, _ = simulator.step(states[[0] * size], [actions] * size, chance=chance)
    seen = np.concatenate([simulator.observe(each)[0][:, 0] for each in (after, sampled)])
    _, kinds = np.unique(seen.view(f"V{seen[0].nbytes}"), return_inverse=True)
    listed, drawn = np.split(kinds.ravel(), [len(after)])
    expected = size * np.bincount(listed, probabilities)
    assert kinds.max() + 1 == len(expected)
    chi_square = ((np.bincount(drawn, None, len(expected)) - expected) ** 2 / expected).sum()
    assert abs(chi_square - len(expected)) < 5 * (2 * len(expected)) ** 0.5


@pytest.fixture(scope="module")
def qwixx():
    env = dicegym.make_jax("qwixx")
    return env, jax.jit(env.step)


def test_two_players_lock_the_same_row_on_one_white_sum(qwixx):
    env, step = qwixx
    state = env.from_position({"sheets": [sheet(red=FIVE)] * 2, "dice": [6, 6, 1, 1, 1, 1]})
    state = step(state, np.array([cross("red", 12)] * 2), jax.random.key(0))
    assert state.scores.tolist() == [28, 28]


@pytest.mark.parametrize("action", [cross("red", 2), -1, 45])
def test_an_illegal_action_counts_as_a_pass_and_is_marked(qwixx, action):
    env, step = qwixx
    state = env.from_position({"sheets": [{}, {}], "dice": DICE})
    state = step(state, np.array([action, cross("red", 7)]), jax.random.key(0))
    assert state.illegal.tolist() == [True, False] and state.scores.tolist() == [0, 1]


def test_mistakes_are_refused_with_their_cause(qwixx):
    env, key = qwixx[0], jax.random.key(0)
    state = env.from_position({"sheets": [{}, {}], "dice": DICE})
    for call, words in [
        *(
            (lambda name=name: dicegym.make_jax("qwixx", variant=name), name)
            for name in ("connected", "bonus-a", "bonus-b", "shuffled")
        ),
        (lambda: dicegym.make_jax("snowman", observe_rules=True), "observe_rules"),
        (lambda: dicegym.make_jax("qwixx", illegal="raise"), "no effect"),
        (lambda: dicegym.make_jax("qwixx", api="gymnax"), "jaxmarl"),
        (lambda: env.transition(state, np.full((8, 2), PASS), DICE), "vmap"),
        (lambda: env.transition(state, np.full(2, 44.0), DICE), "integers"),
        (lambda: env.transition(state, np.full(2, PASS), DICE[1:]), "shape"),
        (lambda: env.step(key, state, np.full(2, PASS)), "in that order"),
        (lambda: env.from_position({"sheets": [{}, {}]}), "with dice"),
        (lambda: dicegym.make_jax("qwixx", api="pgx").step(key, PASS), "needs a key"),
    ]:
        with pytest.raises(dicegym.InputError, match=words):
            call()
    assert not jax.config.jax_enable_x64


def test_the_package_and_its_agents_leave_jax_alone():
    code = "import sys, dicegym; dicegym.make_jax, dicegym.JaxAgent; "
    code += "dicegym.load_agent('ippo', 'qwixx'); print('jax' in sys.modules)"
    assert run_python("-c", code).stdout == "False\n"


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_a_game_that_the_caller_ends_stays_ended(qwixx, flag):
    env, step = qwixx
    state = env.from_position({"sheets": [{}, {}], "dice": DICE})._replace(**{flag: np.True_})
    for _ in range(2):
        state = step(state, np.array([cross("red", 7)] * 2), jax.random.key(0))
        assert getattr(state, flag) and not (state.scores.any() or state.rewards.any())


def test_the_pgx_shape_follows_each_field_that_replace_accepts():
    env = dicegym.make_jax("qwixx", api="pgx", num_players=1, reward="score")
    step, key = jax.jit(env.step), jax.random.key(0)
    state = jax.jit(env.init)(key)
    action = int(state.legal_action_mask.argmax())
    assert step(state, action, key).rewards == 1
    for flag in ("terminated", "truncated"):
        ended = step(state.replace(**{flag: True}), action, key)
        assert getattr(ended, flag) and ended.rewards == 0 and ended._step_count == 0
        assert np.array_equal(ended.observation, state.observation)
        assert step(ended.replace(**{flag: False}), action, key).rewards == 1  # As in auto_reset.
    narrowed = state.replace(legal_action_mask=state.legal_action_mask.at[action].set(False))
    assert step(narrowed, action, key).illegal and step(narrowed, action, key).rewards == 0
    with pytest.raises(dicegym.InputError, match="current_player"):
        state.replace(current_player=0)


def test_the_jaxmarl_shape_has_the_spaces_and_the_state_of_its_base_class():
    env, key = dicegym.make_jax("snowman", api="jaxmarl", **SMALL), jax.random.key(0)
    observations, state = jax.jit(env.reset)(key)
    assert observations["world_state"].shape == (env.num_agents, env.world_state_size())
    actions = {agent: env.action_space(agent).sample(key) for agent in env.agents}
    for agent in env.agents:
        assert env.observation_space(agent) is env.observation_spaces[agent]
        assert env.observation_space(agent).contains(observations[agent])
        assert env.action_space(agent).contains(actions[agent])
    step = jax.jit(env.step)
    _, after, _, dones, _ = step(key, state, actions)
    assert after.step == 1 and not (after.done or dones["__all__"])
    for changes in ({"done": True}, {"step": env.max_steps}):
        _, restarted, _, dones, infos = step(key, after.replace(**changes), actions)
        assert dones["__all__"] and infos["truncated"].all() and restarted.step == 0
    with pytest.raises(dicegym.InputError, match="scores"):
        state.replace(scores=0)


@pytest.mark.slow
def test_the_jaxmarl_shape_restarts_a_game_that_has_ended():
    env = dicegym.make_jax("qwixx", api="jaxmarl", penalties_to_end=1)
    observations, state = env.reset(key := jax.random.key(0))
    assert observations["player_1"].shape == env.observation_space("player_1").shape
    passes, step = dict.fromkeys(env.agents, PASS), jax.jit(env.step)
    _, state, _, dones, _ = step(key, state, passes)
    assert not dones["__all__"]
    _, state, rewards, dones, infos = step(key, state, passes)
    assert dones["__all__"] and sorted(map(float, rewards.values())) == [-1, 1]
    assert sorted(infos["score"].tolist()) == [-5, 0] and state.scores.tolist() == [0, 0]
    assert env.get_avail_actions(state)["player_0"].sum() > 1


@pytest.mark.slow
def test_the_pgx_shape_asks_the_players_as_the_aec_env_does_and_hides_their_choices():
    env, rng = dicegym.make_jax("qwixx", api="pgx", num_players=3), np.random.default_rng(0)
    state, step = env.init(jax.random.key(0)), jax.jit(env.step)
    dice = np.rint(6 * np.asarray(state.observation[env.env.observation_layout["dice"]]))
    position = {"sheets": [{}] * 3, "dice": dice.tolist(), "active": int(state.current_player)}
    aec = MODULES["qwixx"].env(num_players=3)
    aec.reset(options={"position": position})
    for number in range(4):  # All three choose for the white sum, and then the roller.
        seen = aec.last()[0]
        assert aec.agent_selection == f"player_{state.current_player}"
        assert np.allclose(state.observation, seen["observation"])
        assert np.array_equal(state.legal_action_mask, seen["action_mask"])
        aec.step(action := int(random_actions(rng, seen["action_mask"])))
        state = step(state, action, jax.random.key(number))
    assert aec.agent_selection == f"player_{state.current_player}"
