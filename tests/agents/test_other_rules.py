"""In the user's own loop, only the observations can show that an agent has the wrong rules."""

import gymnasium
import numpy as np
import pytest

import dicegym
from dicegym.envs import qwixx_v0, snowman_v0
from dicegym.envs.qwixx.variants.catalog import VARIANTS
from tabletop import SMALL


def play(agent, games=3, noise=0.0, game=qwixx_v0, **keywords):
    """The README's loop."""
    env, steps = game.parallel_env(**keywords), 0
    for seed in range(games):
        seen, _ = env.reset(seed=seed)
        while env.agents:
            actions = {
                name: agent.act(each["observation"] + noise, each["action_mask"])
                for name, each in seen.items()
            }
            seen, steps = env.step(actions)[0], steps + 1
    return steps


@pytest.mark.parametrize("name", ["heuristic", "ppo"])
@pytest.mark.parametrize("rules", [{"variant": "mixx-a"}, {"sheet": "mixx-b"}, {"variant": "flat"}])
def test_a_forgotten_rule_is_refused(name, rules):
    with pytest.raises(dicegym.InputError, match="load the agent with the env's rules"):
        play(dicegym.load_agent(name, "qwixx", num_players=1), num_players=1, **rules)
    transferred = dicegym.load_agent(name, "qwixx", num_players=1, transfer=True)
    assert play(transferred, num_players=1, **rules)


def test_a_model_is_not_told_of_another_sheet():
    with pytest.raises(dicegym.InputError, match="the env's rules"):
        play(dicegym.TextAgent(lambda prompt: "pass", "qwixx"), sheet="mixx-b")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("table", [{"num_players": 1}, {"num_players": 3, "observe_rules": True}])
def test_the_right_rules_are_never_refused(variant, table):
    rules = {"variant": variant, **table}
    assert play(dicegym.load_agent("heuristic", "qwixx", **rules), games=10, **rules)


def test_noise_is_the_users_own_choice():
    assert play(dicegym.load_agent("ppo", "qwixx"), noise=0.01)


def test_a_bot_that_is_loaded_again_takes_the_new_rules():
    bot = dicegym.load_agent("heuristic", "qwixx")
    again, fresh = (dicegym.load_agent(a, "qwixx", sheet="mixx-b") for a in (bot, "heuristic"))
    assert play(again, sheet="mixx-b") == play(fresh, sheet="mixx-b")


class Forwarding:
    def __init__(self, name):
        self.probabilities = dicegym.load_agent(name, "snowman", **SMALL).probabilities

    def act(self, observations, masks):
        return np.argmax(self.probabilities(observations, masks), 1)


def test_a_grade_is_of_the_policy_that_act_plays():
    with pytest.raises(dicegym.InputError, match="does not draw from its probabilities"):
        dicegym.grade("snowman", Forwarding("equilibrium"), **SMALL)


def test_two_objects_of_one_class_are_told_apart():
    one, other = (dicegym.load_agent(name, "qwixx") for name in ("ppo", "ippo"))
    for agents, names in [([one, other], ["Network", "Network 2"]), ([one, one], ["Network"] * 2)]:
        assert [each.name for each in dicegym.match("qwixx", agents, 2).agents] == names


@pytest.mark.parametrize("rules", [SMALL, {"distance": 5}, {"points_to_win": 2}])
def test_a_forgotten_rule_of_snowman_is_refused_once_it_shows(rules):
    with pytest.raises(dicegym.InputError, match="the env's rules"):
        play(dicegym.load_agent("heuristic", "snowman"), game=snowman_v0, **rules)


@pytest.mark.parametrize("rules", [{}, SMALL, {"num_players": 4, "observe_rules": True}])
def test_the_right_rules_of_snowman_are_never_refused(rules):
    assert play(dicegym.load_agent("heuristic", "snowman", **rules), 5, game=snowman_v0, **rules)


@pytest.mark.parametrize(
    "make_env",
    [
        qwixx_v0.env,
        qwixx_v0.parallel_env,
        lambda **rules: gymnasium.make("dicegym/Qwixx-v0", **rules),
        lambda **rules: gymnasium.make_vec("dicegym/Qwixx-v0", 2, **rules),
        lambda **rules: dicegym.make_batch("qwixx", 2, **rules),
    ],
)
def test_an_agent_that_is_loaded_for_the_env_itself_can_forget_no_rule(make_env):
    assert play(dicegym.load_agent("ppo", make_env(num_players=3)), 1, num_players=3)
    with pytest.raises(dicegym.InputError, match="locks_to_end=2, not 1"):
        dicegym.load_agent("ppo", make_env(locks_to_end=1))
