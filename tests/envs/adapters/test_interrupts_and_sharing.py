"""Ctrl-C, threads, and memory that the caller shares with the package."""

import pickle
import signal
import sys
from types import MappingProxyType

import gymnasium
import numpy as np
import pytest
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

import dicegym
from dicegym.envs import qwixx_v0
from tabletop import PASS, SHORT, SMALL, random_actions, run_python

needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It has no timers.")


@pytest.fixture
def interrupt_after():
    """Gives a function that makes Ctrl-C's exception arrive after some seconds."""
    old = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, old)


def test_no_python_code_runs_when_an_array_is_freed():
    """Python would discard a Ctrl-C that arrived during such code."""
    batch, simulator = dicegym.make_batch("qwixx", 4096), dicegym.make_simulator("qwixx")
    results = [batch.reset(seed=0), simulator.observe(simulator.from_env(batch))]
    batch.step(np.full((4096, 2), PASS))  # Now the batch holds none of the arrays.
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    results.clear()
    sys.setprofile(None)
    assert calls == []


def test_memory_is_reused_only_when_no_view_of_it_is_left():
    batch, passes = dicegym.make_batch("qwixx", 4096), np.full((4096, 2), PASS)
    row = batch.reset(seed=0).observations[5, 1]
    kept = row.copy()
    addresses = {batch.step(passes).observations.ctypes.data for _ in range(12)}
    assert len(addresses) == 2
    assert np.array_equal(row, kept)


@needs_timers
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_after_ctrl_c_all_games_have_stepped_or_none(threads, interrupt_after):
    games, rng = 1536, np.random.default_rng(0)
    batch = dicegym.make_batch("snowman", games, threads=threads, max_cycles=10**9)
    idle = {"players": [{"loose": ["head"] * 5}] * 2}
    batch.reset(seed=0, options={"position": idle})
    waits = np.zeros((games, 2), np.int64)
    batch.step(waits)

    def ticks():
        return {batch.position(i)["tick"] for i in range(0, games, 256)}

    for _ in range(300):
        with pytest.raises(KeyboardInterrupt):
            interrupt_after(rng.uniform(1e-5, 1e-3))
            for _ in range(10_000):
                batch.step(waits)
        assert len(ticks()) == 1
    (tick,) = ticks()
    batch.step(waits)
    assert tick > 1 and ticks() == {tick + 1}


OUTLIVES = """
import threading, dicegym

def work():
    threading.main_thread().join()
    for batch in (used_before, dicegym.make_batch("qwixx", 2048, threads=3)):
        print(len(batch.step(batch.reset(seed=0).masks.argmax(2)).rewards))

used_before = dicegym.make_batch("qwixx", 2048, threads=2)
used_before.step(used_before.reset(seed=0).masks.argmax(2))
threading.Thread(target=work).start()
"""


def test_a_batch_steps_on_a_thread_that_outlives_the_main_one():
    result = run_python("-c", OUTLIVES)
    errors = [line for line in result.stderr.splitlines() if "is compiling" not in line]
    assert (result.stdout.split(), errors) == (["2048", "2048"], [])


def read_only_copy(value):
    """Copy as joblib and Ray do, with arrays in read-only memory. Also returns that memory."""
    buffers = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    memory = [bytearray(buffer.raw()) for buffer in buffers]
    views = [memoryview(block).toreadonly() for block in memory]
    return pickle.loads(pickled, buffers=views), memory


@pytest.mark.parametrize("game", ["qwixx", "snowman"])
def test_no_call_of_a_simulator_writes_into_its_arguments(game):
    """Compiled code writes even into read-only states, which crashes if they are memory-mapped."""
    simulator, rng = dicegym.make_simulator(game), np.random.default_rng(0)
    start = simulator.initial(2, rng=rng)
    for _ in range(3):
        start, _ = simulator.step(start, random_actions(rng, simulator.observe(start)[1]), rng=rng)
    observations, masks = simulator.observe(simulator.concatenate([start]))
    chance = np.ones((2, 6), np.int8) if game == "qwixx" else np.zeros((2, 2, 7))
    given = start, observations[:, 0].copy(), masks.argmax(2), chance
    (states, seen, actions, chance), memory = read_only_copy(given)
    before = list(map(bytes, memory))
    assert not seen.flags.writeable

    assert np.array_equal(simulator.observe(states)[0], observations)
    simulator.from_observations(seen)
    simulator.step(states, actions, chance=chance)
    simulator.roll(states, chance=chance)
    simulator.outcomes(states, actions)
    simulator.position(simulator.concatenate([states, states]), 0)
    if game == "qwixx":
        simulator.afterstates(states, 0)
    dicegym.make_batch(game, 2, start_states=states).reset()
    assert memory == before


def test_a_batch_that_was_unpickled_into_read_only_memory_plays_on():
    original = dicegym.make_batch("qwixx", 8, copy=False)
    actions = original.reset(seed=0).masks.argmax(2)
    (batch, snapshot), memory = read_only_copy((original, original.snapshot()))
    before, expected = list(map(bytes, memory)), original.step(actions).observations
    for _ in range(2):
        assert np.array_equal(batch.step(actions).observations, expected)
        batch.restore(snapshot)
    assert memory == before


def play_first_actions(env):
    """Reset any kind of env, take the first legal action a few times, and return the results."""
    if isinstance(env, ParallelEnv):
        infos = env.reset(seed=0)[1]
        for _ in range(5):
            *_, infos = env.step({a: infos[a]["action_mask"].argmax() for a in env.agents})
        return env.position()
    if isinstance(env, gymnasium.Env):
        info = env.reset(seed=0)[1]
        for _ in range(3):
            *results, info = env.step(info["action_mask"].argmax())
        return results
    if isinstance(env, gymnasium.vector.VectorEnv):
        env.reset(seed=0)
    else:
        env.seed(0)
        env.reset()
    return [env.step(env.action_masks().argmax(1))[:2] for _ in range(30)]


def wrapped_qwixx():
    return BaseParallelWrapper(qwixx_v0.parallel_env())


@pytest.mark.parametrize(
    "make_env",
    [
        qwixx_v0.parallel_env,
        lambda: gymnasium.make("dicegym/Qwixx-v0"),
        lambda: gymnasium.make("dicegym/Qwixx-v0", opponents="ppo"),
        lambda: gymnasium.make_vec("dicegym/Qwixx-v0", 4),
        lambda: dicegym.to_sb3(qwixx_v0.parallel_env, 4),
        lambda: dicegym.to_sb3(wrapped_qwixx, 2),
    ],
)
def test_an_env_that_was_unpickled_into_read_only_memory_plays_on(make_env):
    expected = play_first_actions(original := make_env())
    env, memory = read_only_copy(original)
    before = list(map(bytes, memory))
    np.testing.assert_equal(play_first_actions(env), expected)
    assert memory == before


def read_only_decisions(game, **rules):
    """Seat 0's observations and masks after a few steps, as from `read_only_copy`."""
    batch, rng = dicegym.make_batch(game, 8, **rules), np.random.default_rng(0)
    step = batch.reset(seed=0)
    for _ in range(4):
        step = batch.step(random_actions(rng, step.masks))
    return read_only_copy((step.observations[:, 0].copy(), step.masks[:, 0].copy()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "name", "rules"),
    [
        *(("qwixx", name, {}) for name in ("random", "heuristic", "genetic", "ippo", "expert")),
        ("qwixx", "expert", {"num_players": 3}),
        ("qwixx", "optimal", {"num_players": 1, **SHORT}),
        ("snowman", "heuristic", {}),
        ("snowman", "ppo", {}),
        ("snowman", "equilibrium", SMALL),
    ],
)
def test_agents_and_solutions_take_read_only_arrays(game, name, rules):
    (observations, masks), memory = read_only_decisions(game, **rules)
    before, agent = list(map(bytes, memory)), dicegym.load_agent(name, game, **rules)
    assert masks[np.arange(8), agent.act(observations, masks)].all()
    assert np.allclose(agent.probabilities(observations, masks).sum(1), 1)
    if name in ("optimal", "equilibrium"):
        solution = dicegym.solve(game, **rules)
        assert np.isfinite(solution.state_values(observations)).all()
        assert np.isfinite(solution.q_values(observations, masks)[masks]).all()
    assert memory == before


@pytest.mark.slow
def test_batches_and_vector_envs_take_read_only_actions():
    given = np.full((4, 2), PASS), np.full(4, PASS), np.ones(4, bool)
    (pairs, passes, everywhere), memory = read_only_copy(given)
    before = list(map(bytes, memory))
    batch = dicegym.make_batch("qwixx", 4)
    batch.reset(seed=0)
    batch.reset(where=everywhere)
    assert not batch.step(pairs).illegal.any()
    for opponents in ("heuristic", "ppo"):
        envs = gymnasium.make_vec("dicegym/Qwixx-v0", 4, opponents=opponents)
        envs.reset(seed=0)
        envs.reset(options=MappingProxyType({"reset_mask": everywhere}))
        assert "illegal" not in envs.step(passes)[4]
    for learners, actions in (("one", passes), ("all", pairs.ravel())):
        venv = dicegym.to_sb3(qwixx_v0.parallel_env, 4, learners=learners)
        venv.reset()
        assert len(venv.step(actions)[1]) == len(actions)
    assert memory == before
