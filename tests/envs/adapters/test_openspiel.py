"""The games in OpenSpiel."""

import copy
import pickle
from collections import Counter

import numpy as np
import pyspiel
import pytest
from open_spiel.python import observation

import dicegym.openspiel
from dicegym import InputError
from dicegym.envs.core.rng import below, draw, game_key, uniform
from dicegym.envs.qwixx.sheets import SHEETS
from dicegym.envs.snowman.rules import FACES
from tabletop import MODULES, SMALL, run_python

CLUMSY = {"fumble": 0.2, "throw_off": 0.3, "distance": 2, "points_to_win": 2, "max_cycles": 150}


def load(game, **parameters):
    return pyspiel.load_game(f"dicegym_{game}", parameters)


def apply(state, *outcomes):
    for outcome in outcomes:
        state.apply_action(outcome)
    return state


@pytest.mark.parametrize(
    "name",
    [
        "dicegym_qwixx",
        "dicegym_qwixx(players=1,features=raw,row_points=9 8 7 6 5 4 3 2 1 0 0 0 0)",
        "dicegym_qwixx(players=5,variant=connected,reward=margin,penalties_to_end=1)",
        "dicegym_qwixx(players=3,variant=shuffled,penalties_to_end=1)",
        "dicegym_snowman(max_cycles=40)",
        "dicegym_snowman(players=4,reward=score,max_cycles=15,topple=0 0.5 1)",
        "turn_based_simultaneous_game(game=dicegym_qwixx(variant=bonus-b,reward=score))",
        "turn_based_simultaneous_game(game=dicegym_snowman(players=3,max_cycles=15))",
    ],
)
def test_openspiels_own_checks_pass(name):
    serialize = not name.startswith("turn_based")  # That form replays flat histories only.
    pyspiel.random_sim_test(pyspiel.load_game(name), 2, serialize=serialize, verbose=False)


def qwixx_outcome(state, env, seed, actions):
    """What the env rolled, read from its position."""
    position, event = env.position(), state.action_to_string(state.legal_actions()[0])
    words = event.partition(":")[0].split()
    colors = ["red", "yellow", "green", "blue"]
    if words[-1] == "roller":
        return position["active"]
    if words[-1] == "die":
        return position["dice"][["first", "second", *colors].index(words[0])]
    return int(position["sheet"][colors.index(words[0])].split()[int(words[2]) - 1][1:])


def snowman_outcome(state, env, seed, actions):
    """What the env drew in the tick that it has just played, from its random numbers."""
    names = {state.action_to_string(outcome): outcome for outcome in state.legal_actions()}
    who, event = next(iter(names)).partition(":")[0].split(" ", 1)
    seat, stream = int(who[-1]), {"throws": 0, "drops a die": 2}.get(event, 1)
    with np.errstate(over="ignore"):
        bits = draw(game_key(seed, 0, 0), 4 * seat + stream, env.position()["tick"] - 1)
        if stream:
            return int(uniform(bits) < dict(state.chance_outcomes())[1])
        digits = below(bits, 6**5)
    places = [place for place in range(5) if (actions[seat] >> place) & 1]
    thrown = len(next(iter(names)).split()) - 2  # The first of them may have been dropped.
    faces = sorted(digits // 6**place % 6 for place in places[-thrown:])
    return names[f"{who} throws: {' '.join(FACES[face] for face in faces)}"]


@pytest.mark.parametrize(
    ("game", "players", "rules"),
    [
        ("qwixx", 1, {"reward": "score"}),
        ("qwixx", 2, {"variant": "bonus-a", "reward": "margin"}),
        ("qwixx", 3, {"variant": "shuffled", "marks_to_lock": 2}),
        ("qwixx", 4, {"variant": "connected", "observe_rules": True}),
        ("snowman", 2, {}),
        ("snowman", 3, {**CLUMSY, "reward": "margin"}),
        ("snowman", 4, {**CLUMSY, "max_cycles": 20, "fetch": 1.0, "flick_off": 0.0}),
    ],
)
def test_the_same_dice_and_actions_give_the_same_game_as_the_env(game, players, rules):
    env = MODULES[game].parallel_env(num_players=players, **rules)
    bot = dicegym.load_agent("heuristic", game, **env.rules)
    outcome = {"qwixx": qwixx_outcome, "snowman": snowman_outcome}[game]
    spiel_game = load(game, players=players, **rules)
    for seed in range(2):
        state, (seen, _) = spiel_game.new_initial_state(), env.reset(seed=seed)
        rewards, total, actions = dict.fromkeys(seen, 0), np.zeros(players), []
        while True:
            while state.is_chance_node():
                state.apply_action(outcome(state, env, seed, actions))
            total += [*rewards.values()]
            assert (state.rewards(), state.returns()) == ([*rewards.values()], total.tolist())
            for seat, each in enumerate(seen.values()):
                assert state.observation_tensor(seat) == each["observation"].tolist()
            assert state.is_terminal() == (not env.agents)
            if not env.agents:
                break
            for seat, each in enumerate(seen.values()):
                assert state.legal_actions_mask(seat) == each["action_mask"].tolist()
            actions = [bot.act(each["observation"], each["action_mask"]) for each in seen.values()]
            state.apply_actions(actions)
            seen, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        assert len(state.history()) <= spiel_game.max_history_length()


def test_the_chance_nodes_of_a_tick_have_the_exact_transition_probabilities():
    state = load("snowman", **CLUMSY).new_initial_state()
    state.apply_actions([31, 31])
    apply(state, 0, int("01345", 6), 0, int("01235", 6))
    for _ in range(2):
        state.apply_actions([32, 32])
        while state.is_chance_node():
            state.apply_action(0)
    stack = ["bottom", "middle"]
    hands = ["wild", "snowball", "arrow"], ["head", "wild", "arrow"]
    position = {"players": [{"stack": stack, "loose": loose} for loose in hands]}
    env, expected, found = MODULES["snowman"].parallel_env(**CLUMSY), Counter(), Counter()
    for probability, after in dicegym.transitions(position, [37, 5], **CLUMSY):
        seen, _ = env.reset(options={"position": after})
        expected[tuple(seen["player_0"]["observation"].tolist())] += probability
    state.apply_actions([37, 5])
    paths = [(state, 1.0)]
    for node, reach in paths:
        if node.is_chance_node():
            paths += [(node.child(outcome), reach * p) for outcome, p in node.chance_outcomes()]
        else:
            found[tuple(node.observation_tensor(0))] += reach
    assert len(found) > 20
    assert dict(found) == pytest.approx(dict(expected))


def test_a_clone_goes_its_own_way_and_a_joint_action_has_a_number():
    state = apply(load("qwixx").new_initial_state(), 0, 3, 4, 1, 2, 5, 6)
    before, clone = str(state), state.clone()
    clone.apply_actions([16, 44])
    assert str(state) == before != str(clone)
    assert len(state.legal_actions()) == 25
    assert state.action_to_string(21) == "yellow 7, pass"
    assert str(state.child(21)) == str(clone)
    assert "You: score 1, 0 penalties" in clone.observation_string(0)
    assert "Seat 1: score 1, 0 penalties" in clone.observation_string(1)
    assert clone.information_state_string(0).endswith(clone.history_str())
    assert clone.information_state_string(0) != clone.information_state_string(1)
    assert state.child(21).history() == clone.history()
    state.apply_action(21)
    assert state.history() == clone.history()


def test_a_rule_that_contradicts_its_variant_is_refused_even_at_its_default():
    with pytest.raises(dicegym.InputError, match="locks_to_end=2 contradicts"):
        load("qwixx", variant="sprint", locks_to_end=2)
    assert load("qwixx", variant="sprint").get_parameters()["locks_to_end"] == 1


def test_openspiels_mcts_plays_solitaire_for_its_final_score():
    from open_spiel.python.algorithms import mcts

    game = pyspiel.load_game_as_turn_based("dicegym_qwixx", {"players": 1, "penalties_to_end": 1})
    rng, state = np.random.RandomState(0), game.new_initial_state()
    bot = mcts.MCTSBot(game, 2, 3, mcts.RandomRolloutEvaluator(1, rng), random_state=rng)
    while not state.is_terminal():
        assert state.returns() == [0]
        is_chance = state.is_chance_node()
        state.apply_action(rng.choice(state.legal_actions()) if is_chance else bot.step(state))
    assert f"You: score {state.returns()[0]:.0f}," in state.observation_string(0)


def test_games_and_states_survive_pickling_also_in_a_new_process(tmp_path):
    game = load("qwixx", players=3, variant="sprint")
    state = apply(game.new_initial_state(), 2, 3, 4)
    for duplicate in (copy.deepcopy(game), pickle.loads(pickle.dumps(game))):
        assert str(apply(duplicate.new_initial_state(), 2, 3, 4)) == str(state)
    rest = 1, 2, 5, 6
    assert str(apply(pickle.loads(pickle.dumps(state)), *rest)) == str(apply(state, *rest))
    (tmp_path / "game").write_bytes(pickle.dumps(game))
    code = "import pickle; print(pickle.load(open('game', 'rb')))"
    result = run_python("-c", code, cwd=tmp_path)
    assert (result.stdout, result.returncode) == (f"{game}\n", 0)


def test_parameters_are_the_rules_in_force():
    assert load("qwixx", variant="sprint").get_parameters()["locks_to_end"] == 1
    assert load("qwixx", sheet="/".join(SHEETS["mixx-a"])).get_parameters()["sheet"] == "mixx-a"
    own = load("qwixx", sheet="/".join(SHEETS["mixx-a"][::-1]))
    assert pyspiel.load_game(str(own)).get_parameters() == own.get_parameters()
    assert load("snowman", topple="0, 0.5, 1").get_parameters()["topple"] == "0.0 0.5 1.0"
    assert load("qwixx", players=1).get_type().utility == pyspiel.GameType.Utility.GENERAL_SUM


def test_an_observers_fields_are_the_envs():
    game = load("snowman", features="raw", **SMALL)
    layout = MODULES["snowman"].parallel_env(features="raw").observation_layout
    assert list(observation.make_observation(game).dict) == list(layout)
    private = pyspiel.IIGObservationType(public_info=False, perfect_recall=False)
    assert observation.make_observation(game, private).dict == {}


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda state: load("qwixx", players=6), "from 1 to 5"),
        (lambda state: load("qwixx", players=1, reward="win"), "reward in solitaire"),
        (lambda state: load("snowman", topple="low 0.2 0.3"), "topple must be floats"),
        (lambda state: state.apply_action(7), "7 is no outcome of the chance node 'blue die'"),
        (lambda state: state.apply_actions([44, 44]), "cannot move at a chance node"),
        (lambda state: state.child(6).apply_actions([44]), "a list of 2"),
        (lambda state: state.child(6).apply_actions([44, 99]), "player 1's action must be one of"),
        (lambda state: state.child(6).apply_action(25), "no joint action 25"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake(apply(load("qwixx").new_initial_state(), 0, 3, 4, 1, 2, 5))


def test_without_openspiel_the_import_names_the_extra():
    result = run_python("-c", "import sys; sys.modules['pyspiel'] = None; import dicegym.openspiel")
    assert 'pip install ".[openspiel]"' in result.stderr
