"""OpenSpiel's policies as agents."""

import runpy
from types import SimpleNamespace

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy, rl_agent_policy
from open_spiel.python.pytorch import dqn, nfsp

import dicegym
from dicegym import InputError
from dicegym.openspiel import to_agent
from tabletop import ROOT, SMALL


def decisions(game, player, count=30):
    """States of random play in which `player` is to move."""
    rng, state, found = np.random.default_rng(0), game.new_initial_state(), []
    while len(found) < count and not state.is_terminal():
        if state.is_simultaneous_node() or state.current_player() == player:
            found.append(state)
        state = state.child(rng.choice(state.legal_actions()))
    return found


def assert_same_policy(agent, theirs, game, player):
    states = decisions(game, player)
    size = agent.needs.sizes[0]  # The turn-based game puts more in front.
    observations = [state.observation_tensor(player)[-size:] for state in states]
    masks = [state.legal_actions_mask(player) for state in states]
    expected = np.zeros(np.shape(masks))
    for row, state in zip(expected, states, strict=True):
        probs = theirs.action_probabilities(state, player)
        row[list(probs)] = list(probs.values())
    assert agent.probabilities(observations, masks) == pytest.approx(expected, abs=1e-6)


def learner(kind, game, player):
    sizes = game.observation_tensor_size(), game.num_distinct_actions()
    return nfsp.NFSP(player, *sizes, [16], 10, 0.0) if kind == "nfsp" else dqn.DQN(player, *sizes)


@pytest.mark.parametrize("load", [pyspiel.load_game, pyspiel.load_game_as_turn_based])
@pytest.mark.parametrize("kind", ["nfsp", "dqn"])
@pytest.mark.slow
def test_a_network_gives_in_batches_what_openspiel_gives_state_by_state(kind, load):
    game = load("dicegym_snowman(features=raw,distance=2)")
    theirs = learner(kind, game, 1)
    one_by_one = rl_agent_policy.RLAgentPolicy(game, theirs, 1, use_observation=False)
    assert_same_policy(to_agent(policy=theirs, game=game), one_by_one, game, 1)


@pytest.mark.parametrize("load", [pyspiel.load_game, pyspiel.load_game_as_turn_based])
@pytest.mark.parametrize("name", ["dicegym_qwixx(variant=bonus-a)", "dicegym_snowman(players=3)"])
def test_a_policy_is_shown_the_state_that_it_would_see_in_openspiel(name, load):
    class Hashing(policy.Policy):
        def action_probabilities(self, state, player_id=None):
            legal = state.legal_actions(player_id)
            seen = state.observation_string(player_id), *state.observation_tensor(player_id)
            return {legal[hash(seen) % len(legal)]: 1.0}

    game = load(name)
    assert_same_policy(to_agent(Hashing(game, [0, 1]), game), Hashing(game, [0, 1]), game, 0)


@pytest.mark.parametrize(
    "uniform", [policy.UniformRandomPolicy, lambda game: pyspiel.UniformPolicy()]
)
def test_openspiels_uniform_policies_play_as_random_does(uniform):
    game = pyspiel.load_game("dicegym_qwixx")
    agents = to_agent(uniform(game), game), "random"
    theirs, ours = (dicegym.match("qwixx", [agent, "heuristic"], 6).scores for agent in agents)
    assert np.array_equal(theirs, ours)


def test_a_policy_can_look_ahead():
    class Greedy(policy.Policy):
        def action_probabilities(self, state, player_id=None):
            def points(action):
                after = policy.child(state, [action])
                while after.is_chance_node():
                    after.apply_action(1)
                return after.rewards()[0]

            return {max(state.legal_actions(0), key=points): 1.0}

    game = pyspiel.load_game("dicegym_qwixx(players=1,reward=score)")
    env = dicegym.envs.qwixx_v0.parallel_env(num_players=1)
    position = {"sheets": [{"rows": [[2], [], [12, 11], []]}], "dice": [3, 4, 1, 1, 1, 1]}
    seen = env.reset(options={"position": position})[0]["player_0"]
    action = to_agent(Greedy(game, [0]), game).act(seen["observation"], seen["action_mask"])
    assert env.action_name(action) == "green 7"


def test_mistakes_are_named():
    game = pyspiel.load_game("dicegym_snowman", SMALL)
    agent = learner("dqn", game, 1)
    recalls = SimpleNamespace(action_probabilities=lambda s, p: s.information_state_string(p))
    illegal = SimpleNamespace(action_probabilities=lambda state, player: {40: 1.0})
    for theirs, made_for, rules, cause in [
        (agent, "dicegym_snowman", SMALL, "what pyspiel.load_game returns"),
        (agent, pyspiel.load_game("kuhn_poker"), SMALL, "one of dicegym's"),
        (agent, pyspiel.load_game("dicegym_qwixx"), SMALL, "takes 75 numbers, and this game"),
        (agent, game, {}, "made with distance=2, not 6"),
        ([agent], game, SMALL, "policy must be a PyTorch NFSP or DQN, or a Policy"),
        (rl_agent_policy.RLAgentPolicy(game, agent, 1, True), game, SMALL, "cover player 0"),
        (recalls, game, SMALL, "the whole history"),
        (illegal, game, SMALL, "must add up to 1"),
    ]:
        with pytest.raises(InputError, match=cause):
            dicegym.match("snowman", [to_agent(theirs, made_for), "random"], 2, **rules)


@pytest.mark.slow
def test_the_nfsp_example_trains_and_hands_its_agent_to_the_grader(monkeypatch, capsys):
    """The best response itself would take a minute, so this stops at the first that it asks."""

    def respond(game, request):
        batch = dicegym.make_batch("snowman", 2000, features=request.features, **game.rules)
        step = batch.reset(seed=0)
        return (
            request.weights(step.observations[:, 0], step.masks[:, 0]).sum(1).mean(),
            0,
            None,
            None,
            None,
        )

    match = dicegym.match
    monkeypatch.setattr("dicegym.agents.snowman.tabular.best_response", respond)
    monkeypatch.setattr(dicegym, "match", lambda *a, **k: match(*a, games=20, **k), raising=False)
    monkeypatch.setattr("sys.argv", ["openspiel_nfsp.py", "0.5"])
    runpy.run_path(str(ROOT / "examples/openspiel_nfsp.py"))
    assert capsys.readouterr().out.endswith("Exploitability: 1.000\n")
