"""Agents cross between JAX and dicegym, both ways."""

import copy
import itertools
import json

import gymnasium
import jax
import numpy as np
import pytest

import dicegym
from tabletop import random_actions


def seen_in_play(game):
    batch, rng = dicegym.make_batch(game, 64), np.random.default_rng(0)
    step = batch.reset(seed=0)
    for _ in range(9):
        step = batch.step(random_actions(rng, step.masks))
    return step.observations, step.masks


def random_layers(*sizes):
    rng = np.random.default_rng(0)
    shapes = itertools.pairwise(sizes)
    return [(rng.normal(size=shape) / 4, rng.normal(size=shape[1])) for shape in shapes]


@pytest.mark.parametrize("game", ["qwixx", "snowman"])
def test_a_shipped_network_gives_the_same_logits_under_jit(game):
    agent, (observations, masks) = dicegym.load_agent("ippo", game), seen_in_play(game)
    logits = np.asarray(jax.jit(agent.jax_policy())(observations, masks))
    expected = agent.logits(observations[:, 1], masks[:, 1])
    assert logits[:, 1][masks[:, 1]] == pytest.approx(expected[masks[:, 1]], abs=1e-3)
    assert (logits[~masks] < -1e30).all()


def test_a_jax_policy_plays_as_its_saved_arrays_do_and_compiles_for_few_sizes(tmp_path):
    (first, first_bias), (last, last_bias) = layers = random_layers(58, 16, 45)
    sizes = []

    def policy(observations, masks):
        sizes.append(len(masks))
        return jax.numpy.tanh(observations @ first + first_bias) @ last + last_bias

    dicegym.save_agent(layers, file := tmp_path / "mine.npz", "qwixx", activation="tanh")
    live, saved = (
        dicegym.match("qwixx", [agent, "heuristic"], 600).scores
        for agent in (dicegym.JaxAgent(policy, "qwixx"), file)
    )
    assert np.array_equal(live, saved) and len(sizes) <= 3


@pytest.fixture
def compilations():
    """A list that grows by one for each program that XLA compiles."""
    events = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    return events


def in_a_loop(weights, x):
    return jax.lax.fori_loop(0, 2, lambda _, total: total + x @ weights, 0 * (x @ weights))


@pytest.mark.parametrize(
    "forward",
    [
        lambda weights, x: jax.nn.relu(x @ weights),
        jax.jit(lambda weights, x: x @ weights),
        in_a_loop,
        lambda weights, x: jax.jit(lambda weights, x: x @ weights)(weights, x),
    ],
)
def test_an_agent_plays_the_current_weights_without_compiling_again(forward, compilations):
    first, second = (random_layers(58, 45)[0][0].astype(np.float32) * sign for sign in (1, -1))
    weights, (observations, masks) = first.copy(), (x[:, 0] for x in seen_in_play("qwixx"))
    expected = [np.asarray(forward(each, observations)) for each in (first, second)]
    second_on_device = jax.device_put(second)

    def policy(observations, masks):
        return forward(weights, observations)

    agent = dicegym.JaxAgent(policy, "qwixx")
    assert agent.logits(observations, masks) == pytest.approx(expected[0], abs=1e-4)
    copy.deepcopy(agent).logits(observations, masks)  # All snapshots share one program.
    snapshot, compiled = copy.deepcopy(agent), len(compilations)
    weights[:] = second
    assert agent.logits(observations, masks) == pytest.approx(expected[1], abs=1e-4)
    for each in (agent, dicegym.JaxAgent(policy, "qwixx")):
        weights = first
        assert each.logits(observations, masks) == pytest.approx(expected[0], abs=1e-4)
        weights = second_on_device
        assert each.logits(observations, masks) == pytest.approx(expected[1], abs=1e-4)
    assert snapshot.logits(observations, masks) == pytest.approx(expected[0], abs=1e-4)
    assert len(compilations) == compiled > 0


def test_a_policy_that_calls_a_jitted_function_is_not_traced_again():
    apply, traced = jax.jit(lambda weights, x: x @ weights), []
    weights, one = np.eye(58, 45, dtype=np.float32), [x[0, 0] for x in seen_in_play("qwixx")]

    def policy(observations, masks):
        traced.append(isinstance(observations, jax.core.Tracer))
        return apply(weights, observations)

    agent = dicegym.JaxAgent(policy, "qwixx")
    agent.act(*one)
    traced.clear()
    weights = -weights
    assert agent.logits(*one) == pytest.approx(-one[0][:45])
    assert traced == [False]


def test_matches_and_envs_meet_the_current_policy():
    sign = 1.0  # The last action is the pass.
    agent = dicegym.JaxAgent(lambda _, masks: masks * sign * jax.numpy.arange(45), "qwixx")
    env = gymnasium.make("dicegym/Qwixx-v0", opponents=agent)

    def has_crossed():
        observation, done = env.reset(seed=0)[0], False
        while not done:
            observation, _, done, _, _ = env.step(44)
        mean_score = dicegym.match("qwixx", [agent, "heuristic"], 4).agents[0].mean_score
        return observation[env.unwrapped.observation_layout["crosses"]].any(), mean_score > -20

    assert has_crossed() == (False, False)
    sign = -1.0
    assert has_crossed() == (True, True)


def test_mistakes_are_refused_and_nothing_is_written(tmp_path):
    layers, file = random_layers(58, 16, 45), tmp_path / "mine.npz"
    agent = dicegym.JaxAgent(lambda observations, masks: masks * 1.0, "qwixx")
    too_few = dicegym.JaxAgent(lambda observations, masks: masks[:, 1:] * 1.0, "qwixx")
    one = [array[0, 0] for array in seen_in_play("qwixx")]

    def save(network, **keywords):
        return lambda: dicegym.save_agent(network, file, "qwixx", **keywords)

    for call, words in [
        (save(layers), "activation"),
        (save([(w.T, b) for w, b in layers], activation="relu"), r"layer 0 .* \(58, n\)"),
        (save(layers[:1], activation="relu"), "45 actions"),
        (save([(layers[0][0] * np.nan, layers[0][1])], activation="relu"), "NaN"),
        (save(agent), "as arrays"),
        (lambda: dicegym.JaxAgent(lambda o, m: (m, o), "qwixx").act(*one), "only logits"),
        (
            lambda: dicegym.load_agent("ppo", "qwixx", num_players=3).jax_policy()(*one),
            "num_players",
        ),
        (lambda: dicegym.JaxAgent(len, "snowman"), "greedy"),
        (lambda: dicegym.JaxAgent("ippo", "qwixx"), "a function"),
        (lambda: dicegym.match("qwixx", [agent, "random"], 2, sheet="mixx-a"), "transfer"),
        (lambda: dicegym.match("qwixx", [too_few, "random"], 2), "shape"),
    ]:
        with pytest.raises(dicegym.InputError, match=words):
            call()
    assert not file.exists()


@pytest.mark.filterwarnings("ignore:.*own count")
@pytest.mark.filterwarnings("ignore:.*writes no agent file")
def test_a_run_gives_its_function_the_tasks_jax_env_and_says_who_counted(own, tmp_path):
    def train(task, seed, steps, report):
        assert task.make_jax().num_players == task.make_jax(api="pgx").num_players == 3
        policy = lambda observations, masks: masks * 1.0  # noqa: E731
        report(dicegym.JaxAgent(policy, "qwixx", num_players=3), steps)

    dicegym.train.run(own(train) | {"rules": {"num_players": 3}}, tmp_path / "run")
    warnings = json.loads((tmp_path / "run/run.json").read_bytes())["warnings"]
    assert any("algorithm's own count" in warning for warning in warnings)
