"""Damaged input is read or refused with an InputError, and never anything else.

NUMBA_BOUNDSCHECK=1 pytest tests/fuzz
"""

import copy
import io
import json
import shutil

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dicegym
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.stepping.engine import Engine
from harness import load, load_suite, read_runs
from tabletop import DATA, MODULES, ROOT

STORED = DATA / "format-1"
FAIR_SHARE = 0.02
"""Of damaged examples, at least this share is still valid and must be accepted."""
seeded = settings(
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


def unless_refused(read):
    """Make `read` return whether it got through without an InputError."""

    def accepts(example):
        try:
            read(example)
        except dicegym.InputError:
            return False
        return True

    return accepts


def fuzz(accepts, whole, damaged=None, examples=150):
    """Try damaged copies of `whole`. Refusing everything is no way to pass."""
    assert accepts(whole)
    accepted = []

    @settings(seeded, max_examples=examples)
    @given(st.data())
    def attempt(data):
        accepted.append(accepts(damaged(data) if damaged else with_one_part_replaced(data, whole)))

    attempt()
    assert FAIR_SHARE <= np.mean(accepted) < 1


def test_bounds_are_checked():
    engine = Engine(EnvConfig.from_kwargs("qwixx", {}), 1)
    with pytest.raises(IndexError):
        engine.write_observations(np.array([1]))


@pytest.mark.filterwarnings("ignore:the reset option")
@pytest.mark.parametrize("game", MODULES)
def test_positions_and_rules(game):
    position = json.loads((STORED / f"{game}-position.json").read_text())
    start = {"rules": MODULES[game].env().rules, "options": {"position": position, "slot": 1}}

    def damaged(data):
        key = data.draw(st.sampled_from(list(start)))
        return start | {key: with_one_part_replaced(data, start[key])}

    def accepts(start):
        rules = start["rules"] if isinstance(start["rules"], dict) else {}
        try:
            env = MODULES[game].parallel_env(**rules)
            seen, _ = env.reset(options=start["options"])
        except dicegym.InputError:
            return False
        seen = env.step({agent: seen[agent]["action_mask"].argmax() for agent in env.agents})[0]
        assert all(env.observation_space(agent).contains(seen[agent]) for agent in seen)
        return True

    fuzz(accepts, start, damaged)


def test_configs(tmp_path):
    stored = (STORED / "run" / "config.yaml").read_text()

    def damaged(data):
        text = stored
        if data.draw(st.booleans()):
            text = json.dumps(with_one_part_replaced(data, load(STORED / "run").model_dump()))
        cut = data.draw(st.integers(0, len(text)))
        return text[:cut] + data.draw(st.text(max_size=3)) + text[cut:]

    @unless_refused
    def accepts(text):
        (tmp_path / "c.yaml").write_text(text, "utf-8")
        assert load(tmp_path / "c.yaml").steps > 0

    fuzz(accepts, stored, damaged)


def test_suites(tmp_path):
    @unless_refused
    def accepts(suite):
        if isinstance(suite, dict) and isinstance(suite.get("seeds"), int):
            suite = suite | {"seeds": min(suite["seeds"], 2)}
        (tmp_path / "s.yaml").write_text(json.dumps(suite))
        assert load_suite(tmp_path / "s.yaml")

    fuzz(accepts, yaml.safe_load((STORED / "suite.yaml").read_text()))


@pytest.mark.filterwarnings("ignore::dicegym.ResultWarning")  # Damage may deserve a notice.
@pytest.mark.parametrize("stored", ["runs.json", "run/run.json"])
def test_results(tmp_path, stored):
    shutil.copy(STORED / "run" / "metrics.csv", tmp_path)

    @unless_refused
    def accepts(results):
        (tmp_path / "run.json").write_text(json.dumps(results))
        assert all(np.isfinite(run.curve).all() for run in read_runs([tmp_path])[0])

    fuzz(accepts, json.loads((STORED / stored).read_text()) | {"status": "finished"})


@pytest.mark.parametrize("game", MODULES)
def test_actions_move_every_game_or_none(game):
    batch = dicegym.make_batch(game, 2, illegal="raise")

    def masks_at_the_first_choice():
        step = batch.reset(seed=0)
        return batch.step(step.masks.argmax(2)).masks if game == "snowman" else step.masks

    masks = masks_at_the_first_choice()

    def damaged(data):
        """Damage hardly ever leaves legal actions, so some examples are spared."""
        legal = [
            [data.draw(st.sampled_from(np.flatnonzero(mask).tolist())) for mask in seats]
            for seats in masks
        ]
        return with_one_part_replaced(data, legal) if data.draw(st.integers(0, 3)) else legal

    def accepts(actions):
        masks_at_the_first_choice()
        before = [batch.position(row) for row in range(2)]
        try:
            batch.step(actions)
        except dicegym.InputError:
            assert [batch.position(row) for row in range(2)] == before
            return False
        assert all(batch.position(row) != before[row] for row in range(2))
        return True

    fuzz(accepts, masks.argmax(2).tolist(), damaged)


@pytest.mark.parametrize("game", MODULES)
def test_records(tmp_path, game):
    lines = [json.loads(line) for line in (STORED / f"{game}-2.jsonl").read_text().splitlines()[:2]]

    def damaged(data):
        changed, number = list(lines), data.draw(st.integers(0, 1))
        changed[number] = with_one_part_replaced(data, lines[number])
        return changed

    @unless_refused
    def accepts(lines):
        (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, lines)))
        assert len(list(dicegym.read_record(tmp_path / "r.jsonl"))) == 1

    fuzz(accepts, lines, damaged)


@pytest.mark.parametrize("name", ["ppo-2.npz", "expert.npz"])
def test_agent_files(tmp_path, name):
    stored = ROOT / "agents" / "qwixx" / "weights" / name

    def damaged(data):
        contents = dict(np.load(stored))
        if data.draw(st.booleans()):
            layer = data.draw(st.sampled_from(sorted(contents.keys() - {"metadata"})))
            shape = data.draw(st.lists(st.integers(0, 40), max_size=3))
            contents[layer] = np.ones(shape, np.float32)
        if data.draw(st.booleans()):
            metadata = with_one_part_replaced(data, json.loads(str(contents["metadata"])))
            contents["metadata"] = json.dumps(metadata)
        np.savez(file := io.BytesIO(), **contents)
        packed = bytearray(file.getvalue())
        if data.draw(st.booleans()):
            packed[data.draw(st.integers(-1500, 200))] = data.draw(st.integers(0, 255))
        return packed

    @unless_refused
    def accepts(packed):
        (tmp_path / "a.npz").write_bytes(packed)
        assert dicegym.match("qwixx", [tmp_path / "a.npz", "random"], 2).games == 2

    fuzz(accepts, stored.read_bytes(), damaged, examples=75)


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
