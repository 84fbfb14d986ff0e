import json

import minari
import numpy as np
import pytest

import dicegym
from dicegym.arena.records import episodes
from tabletop import DATA, PASS, SHORT

pytestmark = pytest.mark.filterwarnings(
    "always:.*have no episodes", "always:.*masks forbid", "ignore:.*illegal"
)

STORED = DATA / "format-1"
TARGETS = ["--npz steps.npz", "--minari mine/games-v0"]


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))


def read_npz(path):
    with np.load(path) as file:
        return json.loads(str(file["metadata"])), {k: file[k] for k in file if k != "metadata"}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_record(path, *games, game="qwixx", **rules):
    header = {"format": 1, "game": game, "env": f"{game}_v0", "rules": rules}
    path.write_text("".join(json.dumps(line) + "\n" for line in (header, *games)))


@pytest.mark.parametrize(
    ("game", "players", "rules", "options"),
    [
        ("qwixx", 1, {"penalties_to_end": 1}, ""),
        ("qwixx", 3, {}, "--reward score --features raw"),
        ("snowman", 2, {"max_cycles": 60}, "--reward margin"),
    ],
)
def test_the_recovered_env_plays_an_episode_again(command, game, players, rules, options):
    dicegym.match(game, ["heuristic"] * players, 6, seed=5, record="games.jsonl", **rules)
    code, out, _ = command(f"export games.jsonl --minari mine/games-v0 {options}")
    dataset = minari.load_dataset("mine/games-v0")
    assert (code, dataset.total_episodes) == (0, 6 * players)
    assert f"{6 * players} episodes with {dataset.total_steps:,} steps" in out
    env = dataset.recover_environment()
    assert env.observation_space == dataset.observation_space
    facts = list(dataset.storage.get_episode_metadata(range(6 * players)))
    assert [each["seat"] for each in facts] == [*range(players)] * 6
    for episode, known in list(zip(dataset, facts, strict=True))[::players]:
        seen, info = env.reset(seed=int(known["seed"]), options=known["options"])
        steps = [env.step(action) for action in episode.actions]
        observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        assert np.array_equal(episode.observations, [seen, *observations])
        masks = [each["action_mask"] for each in (info, *infos)]
        assert np.array_equal(episode.infos["action_mask"], masks)
        assert episode.rewards.tolist() == list(rewards)
        assert episode.terminations.tolist() == list(terminated)
        assert episode.truncations.tolist() == list(truncated)
        assert known["score"] == infos[-1]["score"]


@pytest.mark.parametrize("reward", ["win", "score"])
def test_each_agents_rewards_add_up_to_its_results_in_both_formats(command, reward):
    names = ["heuristic", "random"]
    result = dicegym.match("qwixx", names, 10, record="games.jsonl")
    for target in TARGETS:
        assert command(f"export games.jsonl {target} --reward {reward}")[0] == 0
    (metadata, steps), dataset = read_npz("steps.npz"), minari.load_dataset("mine/games-v0")
    facts = list(dataset.storage.get_episode_metadata(range(20)))
    expected = result.scores if reward == "score" else 2 * result.win_shares - 1
    for agent, name in enumerate(names):
        own = steps["players"] == metadata["players"].index(name)
        totals = np.bincount(steps["games"][own], steps["rewards"][own])
        assert totals.tolist() == expected[:, agent].tolist()
        episodes = [dataset[i] for i, each in enumerate(facts) if each["player"] == name]
        assert [episode.rewards.sum() for episode in episodes] == totals.tolist()
    for name, part in {"": slice(-1), "next_": slice(1, None)}.items():
        seen = np.concatenate([episode.observations[part] for episode in dataset])
        masks = np.concatenate([episode.infos["action_mask"][part] for episode in dataset])
        assert np.array_equal(steps[f"{name}observations"], seen)
        assert np.array_equal(steps[f"{name}masks"], masks)
    assert steps["masks"].sum(1).min() == 2


def test_the_stored_sample_is_what_its_record_gives(command):
    assert command(f"export {STORED / 'qwixx-2.jsonl'} --npz steps.npz")[0] == 0
    (metadata, steps), (stored_metadata, stored) = map(
        read_npz, ["steps.npz", STORED / "transitions.npz"]
    )
    assert (metadata["format"], metadata["kind"]) == (1, "transitions")
    assert metadata | {"rules": {}} == stored_metadata | {"rules": {}}
    assert metadata["rules"].items() >= stored_metadata["rules"].items()
    for name, array in stored.items():
        np.testing.assert_array_equal(steps[name], array, strict=True)


def test_games_that_were_left_are_truncated_and_nothing_is_dropped_in_silence(command, tmp_path):
    left_at_once, left_later = {"seed": 0, "actions": []}, {"seed": 0, "actions": [[PASS, 10]]}
    write_record(tmp_path / "games.jsonl", left_at_once, left_later)
    code, _, err = command("export games.jsonl --npz steps.npz")
    steps = read_npz("steps.npz")[1]
    assert (code, steps["games"].tolist(), steps["actions"].tolist()) == (0, [1, 1], [PASS, 10])
    assert steps["truncated"].all()
    assert not steps["terminated"].any()
    assert "left before their first step have no episodes: 1" in err
    assert "their masks forbid, which counted as a pass: 1" in err


def test_a_seat_that_never_had_a_choice_still_has_its_episode(command):
    dicegym.match("snowman", ["random"] * 2, 2, record="games.jsonl", max_cycles=1)
    assert "4 episodes with 4 steps" in command("export games.jsonl --minari brief-v0")[1]


@pytest.mark.parametrize("target", TARGETS)
def test_a_dataset_is_never_overwritten(command, tmp_path, target):
    assert command(f"export {STORED / 'qwixx-1.jsonl'} {target}")[0] == 0
    before = files_in(tmp_path)
    code, _, err = command(f"export {STORED / 'qwixx-2.jsonl'} {target}")
    assert (code, "exists already" in err, files_in(tmp_path)) == (2, True, before)


@pytest.mark.parametrize("target", TARGETS)
def test_nor_is_one_that_appears_during_the_export(command, tmp_path, monkeypatch, target):
    other = tmp_path / ("steps.npz" if "npz" in target else "datasets/mine/games-v0/data/theirs")

    def count_games(record):
        other.parent.mkdir(parents=True, exist_ok=True)
        other.write_text("theirs")
        return 1

    monkeypatch.setattr(episodes, "count_games", count_games)
    assert "exists already" in command(f"export {STORED / 'qwixx-1.jsonl'} {target}")[2]
    assert other.read_text() == "theirs"


@pytest.mark.parametrize("target", TARGETS)
def test_a_damaged_record_leaves_no_half_dataset(command, tmp_path, target):
    whole = (STORED / "qwixx-2.jsonl").read_text()
    (record := tmp_path / "games.jsonl").write_text(whole[:-30])
    code, _, err = command(f"export games.jsonl {target}")
    assert (code, "line 3: not JSON" in err, [*files_in(tmp_path)]) == (2, True, [record])
    record.write_text(whole)
    assert command(f"export games.jsonl {target}")[0] == 0


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("", "either --minari"),
        ("--npz a.npz --minari a-v0", "either --minari"),
        ("--npz no/a.npz", "no folder"),
        ("--npz a.npz --reward win", "reward in solitaire"),
        ("--npz a.npz --features ful", "did you mean 'full'"),
        ("--minari games", "games-v0"),
        ("--minari ../games-v0", "dataset id"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(command, tmp_path, options, why):
    code, _, err = command(f"export '{STORED}/qwixx-1.jsonl' {options}")
    assert (code, why in err, files_in(tmp_path)) == (2, True, {})


@pytest.mark.parametrize("games", [[], [{"seed": 0, "actions": []}]])
def test_a_record_without_steps_is_refused(command, tmp_path, games):
    write_record(tmp_path / "games.jsonl", *games)
    assert "holds no" in command("export games.jsonl --npz steps.npz")[2]


def test_score_rewards_add_up_to_the_score_where_a_game_does_not_start_at_0(command):
    row_points = [-5, *range(1, 13)]
    result = dicegym.match("qwixx", ["heuristic"], 3, record="games.jsonl", row_points=row_points)
    command("export games.jsonl --npz steps.npz")
    arrays = read_npz("steps.npz")[1]
    assert np.bincount(arrays["games"], arrays["rewards"]).tolist() == result.scores[:, 0].tolist()


def test_the_copies_in_a_stored_record_are_exported_once(command):
    _, out, err = command(f"export '{STORED}/golden/ppo-qwixx-3.jsonl' --npz steps.npz")
    assert "Wrote 3 episodes" in out and "only repeat an earlier one have no episodes: 2" in err


def test_minari_normalizes_solitaire_between_random_play_and_the_optimum(command, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", "relative/folder")
    dicegym.match("qwixx", ["heuristic"], 2, record="games.jsonl", **SHORT)
    assert command("export games.jsonl --minari games-v0")[0] == 0
    at_random = dicegym.match("qwixx", ["random"], 20_000, seed=1, **SHORT).agents[0].mean_score
    returns = np.array([at_random, dicegym.solve("qwixx", **SHORT).value])
    normalized = minari.get_normalized_score(minari.load_dataset("games-v0"), returns)
    assert normalized == pytest.approx([0, 1], abs=0.01)
