import json
import re

import numpy as np
import pytest

import dicegym
from tabletop import MODULES


@pytest.fixture
def record(tmp_path):
    dicegym.match("qwixx", ["heuristic", "random"], 4, record=tmp_path / "games.jsonl")
    return tmp_path / "games.jsonl"


@pytest.mark.parametrize(
    ("game", "rules"), [("qwixx", {"sheet": "mixx-b"}), ("snowman", {"max_cycles": 40})]
)
def test_a_record_gives_back_what_the_players_saw(tmp_path, game, rules):
    agents, path = ["heuristic", "random", "random"], tmp_path / "games.jsonl"
    result = dicegym.match(game, agents, 9, seed=2**63, record=path, **rules)
    games = list(dicegym.read_record(path, reward="score"))
    assert len(games) == 9
    for recorded, scores, seats in zip(games, result.scores, result.seats, strict=True):
        assert recorded.rewards.sum(0)[seats].tolist() == scores.tolist()
        assert recorded.players[seats[0]] == "heuristic"
        assert recorded.terminated != recorded.truncated
        env = MODULES[game].parallel_env(**recorded.rules, illegal="raise")
        seen, _ = env.reset(seed=recorded.seed, options={"slot": recorded.slot})
        for observations, masks, actions in zip(
            recorded.observations, recorded.masks, recorded.actions, strict=True
        ):
            assert np.array_equal(observations[1], seen["player_1"]["observation"])
            assert np.array_equal(masks[1], seen["player_1"]["action_mask"])
            seen = env.step(dict(zip(env.agents, actions, strict=True)))[0]
        assert np.array_equal(recorded.final_observations[1], seen["player_1"]["observation"])


def test_a_record_is_never_overwritten(record):
    before = record.read_bytes()
    with pytest.raises(ValueError, match="exists"):
        dicegym.match("qwixx", ["random"], 1, record=record)
    assert record.read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_record_saved_on_windows_reads_the_same(record, encoding):
    scores = [game.scores for game in dicegym.read_record(record)]
    record.write_bytes(record.read_text().replace("\n", "\r\n\r\n").encode(encoding))
    assert [game.scores for game in dicegym.read_record(record)] == scores


def test_quoted_numbers_and_capitals_read_the_same_but_names_stay_text(record):
    before = [(game.scores, game.actions.tolist()) for game in dicegym.read_record(record)]
    text = re.sub(r"(?<=[:,\[])(-?\d+|false)", r'"\1"', record.read_text().replace("random", "007"))
    record.write_text(text.upper())
    games = list(dicegym.read_record(record))
    assert [(game.scores, game.actions.tolist()) for game in games] == before
    assert "007" in games[0].players


@pytest.mark.parametrize(
    ("line", "change", "why"),
    [
        (0, {"format": 2}, "line 1.*format"),
        (0, {"env": "qwixx_v7"}, "line 1.*qwixx_v7"),
        (2, {"seed": 99}, "line 3.*(scores|is over)"),
        (2, {"actions": [[45, 0]]}, "line 3.*0 to 44"),
        (2, {"actions": [[44]]}, "line 3.*shape"),
    ],
)
def test_a_wrong_line_is_named(record, line, change, why):
    lines = record.read_text().splitlines()
    lines[line] = json.dumps(json.loads(lines[line]) | change)
    record.write_text("\n".join(lines))
    with pytest.raises(ValueError, match=why):
        list(dicegym.read_record(record))


def test_the_games_before_a_cut_off_line_are_still_read(record):
    record.write_text(record.read_text()[:-30])
    games = dicegym.read_record(record)
    assert [next(games).slot for _ in range(3)] == [0, 0, 1]
    with pytest.raises(ValueError, match="line 5: not JSON"):
        next(games)


def test_a_later_episode_of_a_slot_is_replayed_with_its_own_dice(record):
    start = {"slot": 2, "episode": 3}
    header = record.read_text().splitlines()[0]
    record.write_text(f"{header}\n{json.dumps({'seed': 1, **start, 'actions': [[44, 44]]})}\n")
    (game,) = dicegym.read_record(record)
    seen, _ = MODULES["qwixx"].parallel_env().reset(seed=1, options=start)
    assert np.array_equal(game.observations[0, 0], seen["player_0"]["observation"])


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_match_that_is_broken_off_is_recorded_as_far_as_it_came(tmp_path, error):
    class Failing:
        def __init__(self, calls):
            self.calls = calls

        def act(self, observations, masks):
            if (calls := self.calls) == 1:
                raise error
            self.calls = calls - 1
            return masks.argmax(1)

    dicegym.match("qwixx", [first := Failing(0), "random"], 20, record=tmp_path / "whole")
    with pytest.raises(error):
        dicegym.match("qwixx", [Failing(-first.calls), "random"], 20, record=tmp_path / "cut")
    whole, cut = (list(dicegym.read_record(tmp_path / name)) for name in ("whole", "cut"))
    assert 10 < sum(game.terminated for game in cut) < len(cut) == 20
    for full, part in zip(whole, cut, strict=True):
        assert len(part.actions) and (full.actions[: len(part.actions)] == part.actions).all()


@pytest.mark.parametrize("agents", [["heuristic"] * 2, ["heuristic", "genetic"] * 2])
def test_a_record_holds_no_game_twice(tmp_path, agents):
    dicegym.match("qwixx", agents, 100, record=tmp_path / "games")
    games = dicegym.read_record(tmp_path / "games")
    assert len({game.observations.tobytes() for game in games}) == 100


def test_a_record_may_have_lines_of_comment(tmp_path):
    dicegym.match("qwixx", ["random"], 2, record=(path := tmp_path / "games"))
    path.write_text("// my games\n" + path.read_text() + "  // the end\n")
    assert len(list(dicegym.read_record(path))) == 2


def test_a_long_record_yields_every_game_before_a_damaged_line(tmp_path):
    path = tmp_path / "long.jsonl"
    result = dicegym.match("qwixx", ["heuristic", "random"], 700, record=path)
    header, *lines = path.read_text().splitlines()
    path.write_text("\n".join([header, *lines, lines[0][:50]]))
    games = []
    with pytest.raises(dicegym.InputError, match="line 702: not JSON"):
        games.extend(dicegym.read_record(path))
    assert sum(len(game.actions) for game in games) > 10_000  # They do not fit into one batch.
    assert sorted(sorted(game.scores) for game in games) == sorted(np.sort(result.scores).tolist())

    path.write_text("\n".join([header, lines[-1]]))
    (alone,) = dicegym.read_record(path)
    for name in ("observations", "masks", "rewards", "final_observations"):
        assert np.array_equal(getattr(alone, name), getattr(games[-1], name))
