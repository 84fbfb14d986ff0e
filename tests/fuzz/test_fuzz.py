"""Damaged input is read or refused with a ValueError, and never anything else.

NUMBA_BOUNDSCHECK=1 pytest tests/fuzz
"""

import contextlib
import copy
import json
import shutil

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dicegym
from dicegym.arena.reporting.run_results import read_runs
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.engine import Engine
from dicegym.train.experiments.suite import load_suite
from dicegym.train.runs.config import load
from tabletop import DATA, MODULES, ROOT

STORED = DATA / "format-1"
seeded = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
SCALARS = (
    st.sampled_from([None, True, "wild", "color", ""])
    | st.integers(-2, 13)
    | st.integers()
    | st.floats()
    | st.text(max_size=4)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=6) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=6,
)


def with_one_part_replaced(data, whole):
    if not isinstance(whole, dict | list) or not whole or data.draw(st.integers(0, 5)) == 5:
        return data.draw(VALUES)
    changed = copy.copy(whole)
    key = data.draw(st.sampled_from(list(whole) if isinstance(whole, dict) else range(len(whole))))
    changed[key] = with_one_part_replaced(data, whole[key])
    return changed


def test_bounds_are_checked():
    engine = Engine(EnvConfig.from_kwargs("qwixx", {}), 1)
    with pytest.raises(IndexError):
        engine.write_observations(np.array([1]))


@pytest.mark.parametrize("game", MODULES)
@seeded
@given(st.data())
def test_positions_and_rules(game, data):
    position = json.loads((STORED / f"{game}-position.json").read_text())
    start = {"rules": MODULES[game].env().rules, "options": {"position": position, "slot": 1}}
    key = data.draw(st.sampled_from(list(start)))
    start[key] = with_one_part_replaced(data, start[key])
    try:
        env = MODULES[game].parallel_env(
            **start["rules"] if isinstance(start["rules"], dict) else {}
        )
        seen, _ = env.reset(options=start["options"])
    except ValueError:
        return
    seen = env.step({agent: seen[agent]["action_mask"].argmax() for agent in env.agents})[0]
    assert all(env.observation_space(agent).contains(seen[agent]) for agent in seen)


@seeded
@given(st.data())
def test_configs(tmp_path, data):
    text = (STORED / "run" / "config.yaml").read_text()
    if data.draw(st.booleans()):
        text = json.dumps(with_one_part_replaced(data, load(STORED / "run").model_dump()))
    cut = data.draw(st.integers(0, len(text)))
    (tmp_path / "c.yaml").write_text(
        text[:cut] + data.draw(st.text(max_size=3)) + text[cut:], "utf-8"
    )
    with contextlib.suppress(ValueError):
        assert load(tmp_path / "c.yaml").steps > 0


@seeded
@given(st.data())
def test_suites(tmp_path, data):
    suite = yaml.safe_load((STORED / "suite.yaml").read_text())
    changed = with_one_part_replaced(data, suite)
    if isinstance(changed, dict) and isinstance(changed.get("seeds"), int):
        changed["seeds"] = min(changed["seeds"], 2)
    (tmp_path / "s.yaml").write_text(json.dumps(changed))
    with contextlib.suppress(ValueError):
        assert load_suite(tmp_path / "s.yaml")


@pytest.mark.parametrize("stored", ["runs.json", "run/run.json"])
@seeded
@given(st.data())
def test_results(tmp_path, stored, data):
    whole = json.loads((STORED / stored).read_text()) | {"status": "finished"}
    (tmp_path / "run.json").write_text(json.dumps(with_one_part_replaced(data, whole)))
    shutil.copy(STORED / "run" / "metrics.csv", tmp_path)
    with contextlib.suppress(ValueError):
        assert all(np.isfinite(run.curve).all() for run in read_runs([tmp_path])[0])


@pytest.mark.parametrize("game", MODULES)
@seeded
@given(st.data())
def test_actions_move_every_game_or_none(game, data):
    batch = dicegym.make_batch(game, 2, illegal="raise")
    legal = batch.reset(seed=0).masks.argmax(2).tolist()
    before = batch.state()
    try:
        batch.step(with_one_part_replaced(data, legal))
    except ValueError:
        assert np.array_equal(batch.state(), before)
    else:
        assert (batch.state() != before).any(1).all()


@pytest.mark.parametrize("game", MODULES)
@seeded
@given(st.data())
def test_records(tmp_path, game, data):
    lines = [json.loads(line) for line in (STORED / f"{game}-2.jsonl").read_text().splitlines()[:2]]
    number = data.draw(st.integers(0, 1))
    lines[number] = with_one_part_replaced(data, lines[number])
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with contextlib.suppress(ValueError):
        assert len(list(dicegym.read_record(tmp_path / "r.jsonl"))) == 1


@seeded
@given(st.data())
def test_agent_files(tmp_path, data):
    name = data.draw(st.sampled_from(["ppo-2.npz", "expert.npz"]))
    contents = dict(np.load(ROOT / "agents" / "qwixx" / "weights" / name))
    if data.draw(st.booleans()):
        layer = data.draw(st.sampled_from(sorted(contents.keys() - {"metadata"})))
        contents[layer] = np.ones(data.draw(st.lists(st.integers(0, 40), max_size=3)), np.float32)
    contents["metadata"] = json.dumps(
        with_one_part_replaced(data, json.loads(str(contents["metadata"])))
    )
    np.savez(tmp_path / "a.npz", **contents)
    if data.draw(st.booleans()):
        packed = bytearray((tmp_path / "a.npz").read_bytes())
        packed[data.draw(st.integers(-1500, 200))] = data.draw(st.integers(0, 255))
        (tmp_path / "a.npz").write_bytes(packed)
    with contextlib.suppress(ValueError):
        assert dicegym.match("qwixx", [tmp_path / "a.npz", "random"], 2).games == 2


@pytest.mark.parametrize(
    ("game", "name"),
    [("qwixx", "heuristic"), ("qwixx", "genetic"), ("qwixx", "expert"), ("snowman", "heuristic")],
)
def test_agents_obey_the_mask_on_observations_that_no_game_has(game, name):
    rng = np.random.default_rng(0)
    step = dicegym.make_batch(game, 3000).reset(seed=0)
    seen = rng.choice([-1e30, -1, 0, 0.3, 0.6, 0.9, 1, 1e30], step.observations[:, 0].shape)
    masks = rng.random(step.masks[:, 0].shape) < 0.5
    masks[:, -1] = True
    assert masks[np.arange(3000), dicegym.load_agent(name, game).act(seen, masks)].all()
