import json

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import dicegym
from dicegym.agents.neural.architectures import NumpyOps
from tabletop import ROOT

SHIPPED = ROOT / "agents" / "qwixx" / "weights" / "ppo-2.npz"


class First:
    def act(self, observations, masks):
        return masks.argmax(1)


def altered(tmp_path, metadata=(), **arrays):
    contents = dict(np.load(SHIPPED))
    contents["metadata"] = json.dumps(json.loads(str(contents["metadata"])) | dict(metadata))
    np.savez(tmp_path / "agent.npz", **contents | arrays)
    return tmp_path


def test_a_folder_a_file_and_a_name_give_the_same_agent(tmp_path):
    forms = ["PPO", SHIPPED, str(altered(tmp_path))]
    results = [dicegym.match("qwixx", [form, "random"], 20).scores for form in forms]
    assert np.array_equal(results[0], results[1])
    assert np.array_equal(results[0], results[2])


def test_a_factory_is_imported_and_called(tmp_path, monkeypatch):
    (tmp_path / "my_bots.py").write_text(
        "class Bot:\n    def act(self, o, m): return m.argmax(1)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    by_path, by_object = (dicegym.match("qwixx", [bot], 20) for bot in ("my_bots:Bot", First()))
    assert np.array_equal(by_path.scores, by_object.scores)


@pytest.mark.parametrize(
    ("agent", "game", "rules", "why"),
    [
        ("heuristik", "qwixx", {}, "did you mean 'heuristic'"),
        ("genetic", "snowman", {}, "unknown agent"),
        ("nowhere.bots:make", "qwixx", {}, "cannot import"),
        (42, "qwixx", {}, "an agent must be"),
        (SHIPPED, "snowman", {}, "trained on qwixx_v0"),
        (SHIPPED, "qwixx", {"num_players": 3}, "num_players=2, not 3"),
        ("ppo", "qwixx", {"sheet": "mixx-a"}, "sheet=classic, not mixx-a.*transfer"),
        ("expert", "qwixx", {"num_players": 3, "marks_to_lock": 4}, "default rules"),
        ("equilibrium", "snowman", {"num_players": 3}, "num_players=2 only"),
    ],
)
def test_an_agent_that_does_not_fit_is_refused_with_the_reason(agent, game, rules, why):
    with pytest.raises(ValueError, match=why):
        dicegym.load_agent(agent, game, **rules)


def test_a_loaded_agent_is_refused_for_other_players():
    with pytest.raises(ValueError, match=r"num_players=2, not 3\. Load .* with num_players=3"):
        dicegym.match("qwixx", [dicegym.load_agent("heuristic", "qwixx")] * 3)


def test_the_time_limit_is_not_a_rule_that_an_agent_must_fit():
    assert dicegym.match("snowman", ["ppo", "random"], 10, max_cycles=50).games == 10


def test_greedy_overrides_the_files_way_of_playing():
    step = dicegym.make_batch("qwixx", 50).reset(seed=0)
    seen, masks = step.observations[:, 0], step.masks[:, 0]
    best, sampled = (
        dicegym.load_agent("ppo", "qwixx", greedy=g).probabilities(seen, masks)
        for g in (None, False)
    )
    assert set(best.ravel()) == {0, 1}
    assert sampled.max(1).min() < 0.99
    assert np.array_equal(best.argmax(1), sampled.argmax(1))


@pytest.mark.parametrize(
    ("metadata", "arrays", "why"),
    [
        ({"format": 2}, {}, "format 2"),
        ({"architecture": "magic"}, {}, "architecture"),
        ({"widths": [7, 7]}, {}, "not a usable agent"),
        ({"activation": "eval"}, {}, "activation"),
        ({}, {"rows.bias": np.array([np.nan])}, "finite"),
        ({}, {"rows.bias": np.array([print], object)}, "pickle"),
    ],
)
def test_a_broken_agent_file_is_refused(tmp_path, metadata, arrays, why):
    with pytest.raises(ValueError, match=why):
        dicegym.load_agent(altered(tmp_path, metadata, **arrays), "qwixx")


def test_a_cut_off_file_and_an_sb3_archive_are_refused(tmp_path):
    for name, why in (("half.npz", "damaged"), ("model.zip", "pickled code")):
        (tmp_path / name).write_bytes(SHIPPED.read_bytes()[:5000])
        with pytest.raises(ValueError, match=why):
            dicegym.load_agent(tmp_path / name, "qwixx")


def test_a_file_with_a_damaged_array_header_is_refused(tmp_path):
    path = altered(tmp_path) / "agent.npz"
    path.write_bytes(path.read_bytes().replace(b"(), }", b"(),  ", 1))
    with pytest.raises(ValueError, match="damaged"):
        dicegym.load_agent(path, "qwixx")


def test_a_network_multiplies_on_one_thread_and_leaves_the_callers_setting(monkeypatch):
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    def linear(*arguments):
        seen.append(min(threads()))
        return plain(*arguments)

    agent, plain, seen = dicegym.load_agent("ppo", "qwixx"), NumpyOps.linear, []
    step = dicegym.make_batch("qwixx", 4).reset(seed=0)
    monkeypatch.setattr(NumpyOps, "linear", linear)
    with threadpool_limits(2, "blas"):
        agent.act(step.observations[:, 0], step.masks[:, 0])
        assert (set(seen), min(threads())) == ({1}, 2)


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ("bare_policy:policy", r"without arguments .* act\("),
        ("bare_policy.py", "bare_policy:MyAgent"),
    ],
)
def test_a_bare_function_or_its_file_is_refused_with_what_to_write(
    tmp_path, monkeypatch, agent, said
):
    (tmp_path / "bare_policy.py").write_text("def policy(observations, masks): ...")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(dicegym.InputError, match=said):
        dicegym.load_agent(agent, "qwixx")
