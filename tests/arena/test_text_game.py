"""`make_text_game`: prompts, replies, datasets and their rewards."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import dicegym
from dicegym import InputError, make_text_game
from dicegym.envs.qwixx.variants.catalog import VARIANTS
from tabletop import DATA, PASS, SHORT, cross, qwixx_at, sheet

SOLITAIRE = {"num_players": 1, **SHORT}
SEVEN = qwixx_at([sheet()], [3, 4, 1, 2, 5, 6]).observe("player_0")
"""Red 7, yellow 7, green 7, blue 7 and pass are legal."""


@pytest.fixture(scope="module")
def text():
    return make_text_game("qwixx", **SOLITAIRE)


def columns_of(rows):
    return {key: [row[key] for row in rows] for key in rows[0]}


def first_moves(rows):
    return [f"Move: {row['moves'][0]}" for row in rows]


def last_listed(prompt):
    return f"Move: {prompt.rpartition('- ')[2].splitlines()[0]}"


@pytest.mark.parametrize(
    ("game", "rules"),
    [
        *(("qwixx", {"variant": variant, "num_players": 3}) for variant in ["classic", *VARIANTS]),
        ("qwixx", {"num_players": 1, "observe_rules": True}),
        ("snowman", {"num_players": 4, "max_cycles": 30}),
        ("snowman", {"observe_rules": True}),
    ],
)
@pytest.mark.parametrize("features", ["full", "raw"])
def test_prompt_and_read_agree_with_the_agent_under_all_rules(game, rules, features):
    text, agent = make_text_game(game, **rules), dicegym.TextAgent(last_listed, game, **rules)
    batch = dicegym.make_batch(game, 1, features=features, **rules)
    step, bot = batch.reset(seed=0), dicegym.load_agent("heuristic", game, **rules)
    for _ in range(70):
        observation, mask = step.observations[0, -1], step.masks[0, -1]
        prompt = text.prompt(observation, mask)
        assert text.read(last_listed(prompt), observation, mask) == agent.act(observation, mask)
        assert mask.sum() == 1 or prompt == agent.transcript[-1].prompt
        step = batch.step(bot.act(step.observations[0], step.masks[0])[None])
    assert len(agent.transcript) > 10


def test_read_gives_a_legal_action_or_none():
    text, seen = make_text_game("qwixx", num_players=1), (SEVEN, SEVEN["action_mask"])
    assert text.read("**Move:** Red 7", *seen) == cross("red", 7)
    assert text.read(f"{text.prompt(*seen)} pass", *seen) == PASS
    bad = ["", "Move: red 8", "Move: red 7 or pass", text.prompt(*seen), "\0\ud800"]
    assert [text.read(reply, *seen) for reply in bad] == [None] * len(bad)
    assert text.read("red 7", SEVEN, np.arange(45) == PASS) is None


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ({"role": "assistant", "content": "pass"}, PASS),
        ([{"role": "assistant", "content": [{"type": "text", "text": "pass"}]}], PASS),
        (
            [{"role": "assistant", "content": "red 7"}, {"role": "assistant", "content": "pass"}],
            PASS,
        ),
        ([{"role": "assistant", "content": "Hmm."}, {"role": "tool", "content": "pass"}], None),
        ([{"role": "assistant", "content": None, "tool_calls": []}], None),
        ([], None),
    ],
)
def test_of_chat_messages_the_assistants_last_is_read(reply, action):
    assert make_text_game("qwixx", num_players=1).read(reply, SEVEN, SEVEN["action_mask"]) == action


@pytest.mark.parametrize(
    ("observation", "mask", "cause"),
    [
        (SEVEN["observation"][:-1], SEVEN["action_mask"], "must have 47 or 23 numbers"),
        (SEVEN["observation"][None], SEVEN["action_mask"], r"not the shape \(1, 47\)"),
        (SEVEN["observation"] * np.nan, SEVEN["action_mask"], "NaN"),
        (SEVEN["observation"] * 9 - 1, SEVEN["action_mask"], "changed by a wrapper"),
        ("red 7", SEVEN["action_mask"], "array of numbers"),
        (SEVEN, SEVEN["action_mask"][1:], "must have 45 entries"),
        (SEVEN, np.zeros(45), "allows no action"),
        (SEVEN, np.ones(45), r"action 0 \(red 2\), which is illegal"),
    ],
)
def test_there_is_no_prompt_for_what_the_game_cannot_show(observation, mask, cause):
    with pytest.raises(InputError, match=cause):
        make_text_game("qwixx", num_players=1).prompt(observation, mask)


def test_an_observation_of_other_rules_is_noticed():
    seen = qwixx_at([sheet(1)], [3, 4, 1, 2, 5, 6], penalty_points=9).observe("player_0")
    with pytest.raises(InputError, match="other rules"):
        make_text_game("qwixx", num_players=1).prompt(seen, seen["action_mask"])


@pytest.mark.parametrize("players", [1, 2, 3, 4, 5])
def test_a_moves_reward_is_minus_its_regret_and_no_move_gets_less_than_any(players):
    rules = SOLITAIRE if players == 1 else {"num_players": players}
    text = make_text_game("qwixx", **rules)
    rows = json.loads(json.dumps(text.dataset(150, seed=3)))
    seen = np.float32([r["observation"] for r in rows]), np.bool_([r["mask"] for r in rows])
    if players == 1:
        values = dicegym.solve("qwixx", **rules).q_values(*seen)
    else:
        values = dicegym.load_agent("expert", "qwixx", **rules).action_values(*seen)
    assert len(rows) == 150
    for row, row_values in zip(rows, values, strict=True):
        assert row["prompt"] == text.prompt(row["observation"], row["mask"])
        replies = [f"Move: {move}" for move in row["moves"]] + ["I give up.", "Move: red 13"]
        *legal, unreadable, illegal = text.reward(replies, **columns_of([row] * len(replies)))
        expected = row_values[np.bool_(row["mask"])] - np.nanmax(row_values)
        assert legal == row["rewards"] == pytest.approx(expected, abs=1e-5)
        assert len(legal) > 1 and max(legal) == 0
        assert unreadable == illegal == min(legal) - (1 if players == 1 else 0.01)


def test_a_seed_fixes_the_rows_whatever_their_number(text):
    rows = text.dataset(700, seed=5, agent="random")
    assert rows == json.loads(json.dumps(rows))
    for size in (1, 51, 700):
        assert make_text_game("qwixx", **SOLITAIRE).dataset(size, 5, agent="random") == rows[:size]
    episodes = [row["episode"] for row in rows]
    assert episodes == sorted(episodes) and {*episodes} == {*range(episodes[-1] + 1)}


def test_other_seeds_give_other_games(text):
    train, test = ({row["prompt"] for row in text.dataset(1000, seed)} for seed in (0, 1))
    assert min(len(train), len(test)) > 990
    assert len(train & test) <= 3  # Two games can open with the same roll.


def test_the_rows_are_the_decisions_of_the_agents_games(text):
    agent = dicegym.TextAgent(last_listed, "qwixx", **SOLITAIRE)
    rows = text.dataset(60, seed=2, agent=agent)
    asked = sorted(agent.transcript, key=lambda exchange: exchange.game)
    assert [(r["episode"], r["prompt"]) for r in rows] == [(e.game, e.prompt) for e in asked[:60]]
    assert len(asked) <= 62  # A model's replies are costly, so no game is played in vain.


def test_reward_is_called_as_trl_calls_it_and_needs_no_solver(text, monkeypatch):
    rows = text.dataset(40)
    monkeypatch.setattr("dicegym.solvers.cache.cached", None)
    stored = pickle.dumps(text.reward)
    assert len(stored) < 20_000
    reward, columns = pickle.loads(stored), columns_of(rows)
    rewards = reward(
        prompts=[[{"role": "user", "content": prompt}] for prompt in columns.pop("prompt")],
        completions=[[{"role": "assistant", "content": reply}] for reply in first_moves(rows)],
        completion_ids=[[0]] * 40,
        trainer_state=SimpleNamespace(),
        log_metric=print,
        **columns,
    )
    assert reward.__name__ == "reward"
    assert rewards == [row["rewards"][0] for row in rows]
    assert {type(each) for each in rewards} == {float}


def test_columns_may_be_arrays_or_empty(text):
    rows = text.dataset(9)
    arrays = {
        k: np.array(v, object if k in ("moves", "rewards") else None)
        for k, v in columns_of(rows).items()
    }
    assert text.reward(np.array(first_moves(rows)), **arrays) == [r["rewards"][0] for r in rows]
    assert text.reward([], **dict.fromkeys(rows[0], ())) == []


def test_stored_rows_of_mixed_rules_are_each_scored_under_their_own(text):
    rows = [*map(json.loads, (DATA / "text-rows-1.jsonl").read_text("utf-8").splitlines())]
    assert len({row["rules"] for row in rows}) == 3
    # Without the remarks, a move is found by its name, which depends on the sheet.
    names = [row["moves"][0].partition(",")[0].upper() + " because" for row in rows]
    scores = text.reward([f"Move: {name} I like it" for name in names], **columns_of(rows))
    assert scores == [row["rewards"][0] for row in rows]
    costs = [1 if json.loads(row["rules"])["num_players"] == 1 else 0.01 for row in rows]
    worst = [min(row["rewards"]) - cost for row, cost in zip(rows, costs, strict=True)]
    assert text.reward([""] * len(rows), **columns_of(rows)) == worst


def test_prompts_stay_as_they_were_stored():
    for row in map(json.loads, (DATA / "text-rows-1.jsonl").read_text("utf-8").splitlines()):
        text = make_text_game(row["game"], **json.loads(row["rules"]))
        assert text.prompt(row["observation"], row["mask"]) == row["prompt"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"completions": "pass"}, "completions must be a list"),
        ({"completions": [None]}, "a reply must be a str or a list of chat messages"),
        ({"completions": [[{"content": 7}]]}, "a message's content"),
        ({"completions": ["pass", "pass"]}, "has 1 entries, but there are 2 completions"),
        ({"mask": ...}, "'mask' is missing"),
        ({"format": 1}, "'format' must be a list"),
        ({"format": [2]}, "needs a newer dicegym"),
        ({"format": [None]}, "a row's format"),
        ({"game": ["chess"]}, "a row's game and rules"),
        ({"rules": ["{"]}, "a row's rules must be a JSON object"),
        ({"rules": ['{"num_players": 2}']}, "do the game, num_players"),
        ({"observation": [None]}, "array of numbers"),
        ({"rewards": [[0.0]]}, "a finite number for each legal move"),
        ({"rewards": [0.0]}, "a finite number for each legal move"),
    ],
)
def test_damaged_columns_are_named(text, changes, cause):
    given = {"completions": ["pass"], **columns_of(text.dataset(1)), **changes}
    with pytest.raises(InputError, match=cause):
        text.reward(**{key: value for key, value in given.items() if value is not ...})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"size": 0}, "size"), ({"size": 5, "seed": None}, "seed"), ({"size": 5, "agent": "x"}, "x")],
)
def test_a_datasets_arguments_are_checked(text, arguments, cause):
    with pytest.raises(InputError, match=cause):
        text.dataset(**arguments)


@pytest.mark.parametrize(
    ("game", "rules", "cause"),
    [
        ("snowman", {}, "its good play is a mixed strategy"),
        ("qwixx", {"num_players": 1, "variant": "shuffled"}, "no rewards .* too large to solve"),
        ("qwixx", {"variant": "flat"}, "no rewards .* expert knows the default rules only"),
    ],
)
def test_a_game_without_rewards_is_refused_with_the_reason(game, rules, cause):
    text = make_text_game(game, **rules)
    for use in (lambda: text.dataset(1), text.make_env):
        with pytest.raises(InputError, match=cause):
            use()


def test_snowman_has_no_reward_function():
    with pytest.raises(InputError, match="mixed strategy"):
        make_text_game("snowman").reward(["wait"])
