"""`TextAgent`, with scripted functions in the place of a language model."""

import itertools
import json
import pickle
import re
import runpy
import sys
import threading
import time
from unittest import mock

import gymnasium
import numpy as np
import pytest

import dicegym
from dicegym import InputError, TextAgent
from dicegym.agents.text.counts import ReplyCounts
from dicegym.envs import qwixx_v0
from dicegym.envs.qwixx.variants.catalog import VARIANTS
from dicegym.envs.seating.bound_agent import BoundAgent
from tabletop import ROOT, SHORT, SMALL, WHOLE, player, qwixx_at, sheet, snowman_at

pytestmark = pytest.mark.filterwarnings("ignore:.*(replies were|is illegal for|lost every game)")


def moves(prompt):
    return re.findall(r"(?m)^- (.*)", prompt)


def first_move(prompt):
    return f"There are {len(moves(prompt))} moves.\n\n**Move:** {moves(prompt)[0].upper()}"


def middle_move(prompt):
    return f"Move: {moves(prompt)[len(moves(prompt)) // 2]}"


class Middle:
    def act(self, observations, masks):
        return np.array([np.flatnonzero(mask)[mask.sum() // 2] for mask in masks])


def prompt_in(env, game, seat=0):
    agent, seen = TextAgent(first_move, game, **env.rules), env.observe(f"player_{seat}")
    agent.act(seen["observation"], seen["action_mask"])
    return agent.transcript[0].prompt


@pytest.mark.parametrize(
    ("game", "rules"),
    [
        *(("qwixx", {"variant": variant, "num_players": 3}) for variant in ["classic", *VARIANTS]),
        ("qwixx", {"num_players": 1, "observe_rules": True}),
        ("snowman", {"num_players": 4, "max_cycles": 60}),
    ],
)
def test_it_plays_the_move_that_the_model_names(game, rules):
    rivals = ["heuristic"] * (rules["num_players"] - 1)
    agent = TextAgent(middle_move, game, num_players=rules["num_players"])
    by_text, direct = (dicegym.match(game, [a, *rivals], 3, **rules) for a in (agent, Middle()))
    assert np.array_equal(by_text.scores, direct.scores)
    asked = len(agent.transcript)
    assert by_text.agents[0].replies == ReplyCounts(asked, 0, 0, asked, 0) != ReplyCounts.of([])
    assert by_text.warnings == []


def test_the_prompt_shows_the_position_from_the_agents_seat():
    sheets = [sheet(red=[2, 3, 4, 5, 6, 12]), sheet(1, yellow=[3, 5], blue=[9])]
    prompt = prompt_in(qwixx_at(sheets, [3, 4, 1, 2, 5, 6]), "qwixx", seat=1)
    assert "You: score -1, 1 penalty\n  red: 0 crosses, closed\n" in prompt
    assert "  yellow: 2 crosses, cells left: 6 7 8 9 10 11 12\n" in prompt
    assert "Seat 1: score 28, 0 penalties\n  red: 7 crosses, closed\n" in prompt
    assert "Seat 1 rolled: white 3, white 4, yellow 2, green 5, blue 6.\n" in prompt
    assert moves(prompt) == ["yellow 7, skips 1", "green 7, skips 5", "blue 7, skips 1", "pass"]


def test_the_prompt_shows_a_snowmans_stack_and_dice():
    pusher = player(["bottom", "wild", "head"], ["snowball", "arrow"], progress=4, points=2)
    prompt = prompt_in(snowman_at(player(WHOLE[:2], fetching=True), pusher), "snowman", seat=1)
    assert "You: 2 points\n  stack: 3 of 3 dice, with a wild, pushed 4 of 6\n" in prompt
    assert "  loose dice: 1:snowball 2:arrow\nSeat 1: 0 points, fetching a die\n" in prompt
    assert "flick +1, at seat 1" in moves(prompt)


@pytest.mark.parametrize(
    ("variant", "crosses", "shown"),
    [
        (
            "connected",
            {"blue": [12]},
            ["steps crossed: 1", "red: 0 crosses, cells left: 2 3 4 [5]"],
        ),
        ("bonus-a", {"red": [3, 4]}, ["track left: yellow green blue", "cells left: 5 [6] 7"]),
        ("bonus-b", {"red": [6]}, ["crossed: red 6d\n", "cells left: 7 8c 9", "(d) 13 points"]),
        ("mixx-a", {"red": [10]}, ["row 1: 1 cross, cells left: red 11, red 12\n"]),
    ],
)
def test_the_prompt_shows_a_variants_sheet(variant, crosses, shown):
    env = qwixx_at([sheet(), sheet(**crosses)], [3, 4, 1, 2, 5, 6], variant=variant)
    own = prompt_in(env, "qwixx", seat=1).partition("Seat 1: ")[0]
    assert [text for text in shown if text not in own] == []


HOUSE_RULES = {
    "qwixx": {
        "marks_to_lock": (3, "needs 3 crosses"),
        "locks_to_end": (1, "ends at 1 closed row,"),
        "penalties_to_end": (2, "has 2 penalties"),
        "penalty_points": (9, "costs 9 points"),
        "row_points": ([*range(13)], "scores 0, 1, 2, 3, 4,"),
    },
    "snowman": {
        "distance": (4, "a distance of 4."),
        "points_to_win": (1, "first to 1 point wins"),
        "max_cycles": (9, "after 9 ticks"),
        "topple": ([0.005, 0.2, 0.3], "0.5%, 20% or 30%"),
        "fumble": (0.07, "third die ruins you with a chance of 7%"),
        "hit_standing": (0.41, "else of 41%"),
        "hit_moving": (0.42, "42% if the rival pushes"),
        "flick_off": (0.43, "43%, the die falls"),
        "throw_off": (0.04, "4%, one falls"),
        "fetch": (0.45, "45% a tick"),
    },
}


@pytest.mark.parametrize("game", HOUSE_RULES)
def test_the_prompt_states_every_rule_of_the_match(game):
    agent, house = TextAgent(first_move, game), HOUSE_RULES[game]
    result = dicegym.match(game, [agent, "random"], 2, **{k: v for k, (v, _) in house.items()})
    assert {*result.rules} - {*house} <= {"num_players", "observe_rules", "sheet", "variant"}
    assert [text for _, text in house.values() if text not in agent.transcript[0].prompt] == []


def test_each_game_of_a_batch_states_its_own_rules():
    agent = TextAgent(first_move, "qwixx")
    variations = [{"penalty_points": 1}, {"penalty_points": 2}]
    envs = gymnasium.make_vec("dicegym/Qwixx-v0", 2, opponents=agent, rule_variations=variations)
    envs.reset(seed=0)
    envs.step(np.array([44, 44]))
    assert {re.search(r"costs (\d)", each.prompt)[1] for each in agent.transcript} == {"1", "2"}


def test_a_bad_reply_is_asked_again_with_the_reason():
    replies = iter(["Hmm.", "Move: red 8", "red 7"])
    agent = TextAgent(lambda prompt: next(replies), "qwixx", num_players=1)
    env = qwixx_at([sheet()], [3, 4, 1, 2, 5, 6])
    seen = env.observe("player_0")
    assert env.action_name(agent.act(seen["observation"], seen["action_mask"])) == "red 7"
    first, second, third = agent.transcript
    assert [each.problem for each in agent.transcript] == ["unreadable", "illegal", None]
    assert '"Hmm.". It names no single move.' in second.prompt
    assert '"Move: red 8". That move is not legal.' in third.prompt
    assert moves(first.prompt) == moves(third.prompt)


def test_a_model_that_repeats_its_prompt_is_read_from_there_on():
    agent = TextAgent(lambda prompt: f"{prompt} pass", "qwixx", num_players=1)
    assert dicegym.match("qwixx", [agent], 1).agents[0].replies.failed == 0


@pytest.mark.parametrize(("game", "rules"), [("qwixx", {}), ("snowman", {"max_cycles": 5})])
def test_a_match_counts_the_decisions_that_got_no_legal_move_as_illegal(game, rules):
    numbers = itertools.count()
    agent = TextAgent(lambda prompt: first_move(prompt) * (next(numbers) % 5 > 0), game, retries=0)
    result = dicegym.match(game, {"mute": agent, "bot": "random"}, 4, **rules)
    failed, total = result.agents[0].illegal, len(agent.transcript)
    assert failed == -(-total // 5)
    assert result.agents[0].replies == ReplyCounts(total, failed, 0, total, failed)
    assert f"mute against bot: {result.agents[0].replies}" in result.warnings
    mute, bot = json.loads(json.dumps(result.to_dict()))["agents"]
    assert (mute["replies"]["failed"], bot["replies"]) == (failed, None)


@pytest.mark.parametrize(
    ("games", "workers", "most_calls"), [(1000, 1, 60), (1000, 4, 600), (1, 1, 24)]
)
def test_a_model_whose_decisions_mostly_fail_is_stopped_and_gets_no_score(
    games, workers, most_calls
):
    agent = TextAgent(
        lambda prompt: time.sleep(0.001) or "", "qwixx", num_players=1, max_workers=workers
    )
    with pytest.raises(InputError, match="gets no score"):
        dicegym.match("qwixx", [agent], games)
    assert 0 < len(agent.transcript) <= most_calls


def test_a_model_is_not_called_until_the_number_of_games_is_given():
    duel, alone = (TextAgent(first_move, "qwixx", num_players=n) for n in (2, 1))
    for play in (dicegym.match, dicegym.tournament):
        with pytest.raises(InputError, match="give the number of games"):
            play("qwixx", [duel, "random"])
    with pytest.raises(InputError, match="give the number of games"):
        dicegym.grade("qwixx", alone)
    assert duel.transcript == alone.transcript == []


def test_counts_are_those_of_one_seat_in_one_match():
    agent = TextAgent(first_move, "qwixx")
    results = [dicegym.match("qwixx", [agent, agent], 2, seed) for seed in (0, 1)]
    totals = [each.replies.total for result in results for each in result.agents]
    assert min(totals) > 0
    assert sum(totals) == len(agent.transcript)


def test_a_tournament_adds_up_each_agents_tables():
    agent = TextAgent(lambda p: first_move(p) if "last reply" in p else "red 1", "qwixx")
    result = dicegym.tournament("qwixx", [agent, "random", "heuristic"], 2)
    half = len(agent.transcript) // 2
    assert [each.replies for each in result.agents] == [
        ReplyCounts(2 * half, 0, half, half, 0),
        None,
        None,
    ]
    assert sum("replies were" in warning for warning in result.warnings) == 2


def test_it_plays_and_is_counted_in_a_wrapped_env():
    agent = TextAgent(first_move, "qwixx")
    result = dicegym.match(qwixx_v0.env, [agent, "random"], 2)
    assert result.agents[0].replies.total == len(agent.transcript) > 0


def test_grade_gives_a_models_regret_and_worst_moves():
    agent = TextAgent(middle_move, "qwixx", num_players=1)
    by_text, direct = (dicegym.grade("qwixx", each, 5, **SHORT) for each in (agent, Middle()))
    assert (by_text.regret, by_text.blunders) == (direct.regret, direct.blunders)
    assert by_text.to_dict()["replies"]["total"] == len(agent.transcript)
    assert direct.to_dict()["replies"] is None


def test_exploitability_is_refused_before_any_prompt():
    agent = TextAgent(first_move, "snowman", **SMALL)
    with pytest.raises(InputError, match="exact policy in every state"):
        dicegym.grade("snowman", agent, **SMALL)
    assert agent.transcript == []


def test_a_batchs_games_are_asked_at_once_and_keep_their_order():
    everyone = threading.Barrier(4, timeout=20)

    def patient(prompt):
        everyone.wait()
        return middle_move(prompt)

    step = dicegym.make_batch("qwixx", 4, num_players=1, marks_to_lock=0).reset(seed=0)
    rules = {"num_players": 1, "marks_to_lock": 0}
    serial = TextAgent(middle_move, "qwixx", **rules)
    threaded = TextAgent(patient, "qwixx", max_workers=4, **rules)
    actions = [each.act(step.observations[:, 0], step.masks[:, 0]) for each in (serial, threaded)]
    assert np.array_equal(*actions)
    assert threaded.transcript == serial.transcript


def hesitant(prompt):
    """Needs a second prompt whenever it has an odd number of moves."""
    return "Hmm." if len(moves(prompt)) % 2 and "last reply" not in prompt else middle_move(prompt)


@pytest.mark.parametrize("max_workers", [1, 3])
@pytest.mark.parametrize(("game", "rules"), [("qwixx", {}), ("snowman", {"max_cycles": 20})])
def test_a_model_that_takes_lists_has_the_same_dialogues_in_fewer_calls(game, rules, max_workers):
    model = mock.Mock(side_effect=lambda prompts: [hesitant(prompt) for prompt in prompts])
    single = TextAgent(hesitant, game)
    batched = TextAgent(model, game, batch_size=4, max_workers=max_workers)
    results = [dicegym.match(game, [each, "heuristic"], 10, **rules) for each in (single, batched)]
    assert np.array_equal(results[0].scores, results[1].scores)
    assert results[0].agents[0].replies == results[1].agents[0].replies
    assert [(e, vars(e)) for e in batched.transcript] == [(e, vars(e)) for e in single.transcript]
    sizes = [len(call.args[0]) for call in model.call_args_list]
    assert set(sizes) == {1, 2, 3, 4} and sum(sizes) == len(single.transcript)


def test_a_failing_model_that_takes_lists_is_stopped_before_it_is_asked_about_every_game():
    agent = TextAgent(lambda prompts: [""] * len(prompts), "qwixx", num_players=1, batch_size=16)
    with pytest.raises(InputError, match="gets no score"):
        dicegym.match("qwixx", [agent], 1000)
    assert len(agent.transcript) == 2 * 16 * 3


def quitting(prompt):
    """Passes to the end once it has 5 points or a penalty, so its last prompt gives its score."""
    return first_move(prompt) if re.search(r"You: score [0-4], 0 pen", prompt) else "pass"


@pytest.mark.parametrize("env", ["qwixx", qwixx_v0.env])
def test_the_transcript_says_which_game_of_a_match_each_exchange_is_from(env, monkeypatch):
    monkeypatch.setattr(BoundAgent, "most_games_at_once", 4)  # The match takes three batches.
    agent, text = TextAgent(quitting, "qwixx"), dicegym.make_text_game("qwixx")
    result, name_of = dicegym.match(env, [agent, "heuristic"], 10), qwixx_v0.env().action_name
    for exchange in agent.transcript:
        seen = exchange.observation, exchange.mask
        assert text.prompt(*seen) == exchange.prompt
        assert name_of(text.read(exchange.reply, *seen)) == exchange.move
    assert {(each.game, each.seat) for each in agent.transcript} == {(g, g % 2) for g in range(10)}
    last_prompts = {each.game: each.prompt for each in agent.transcript}
    for game, final_scores in enumerate(result.scores):
        score, penalties = re.search(r"You: score (-?\d+), (\d)", last_prompts[game]).groups()
        assert final_scores[0] == int(score) - 5 * (4 - int(penalties))


def test_the_transcript_numbers_the_games_of_an_env():
    agent = TextAgent(first_move, "qwixx")
    envs = gymnasium.make_vec("dicegym/Qwixx-v0", 2, opponents=agent)
    envs.reset(seed=0)
    envs.step(np.array([44, 44]))
    envs.reset()
    envs.step(np.array([44, 44]))
    assert [*dict.fromkeys(each.game for each in agent.transcript)] == [0, 1, 2, 3]


def test_an_exchange_is_a_tuple_of_five_whose_attributes_can_be_stored():
    agent = TextAgent(first_move, "qwixx", num_players=1)
    seen = qwixx_at([sheet()], [3, 4, 1, 2, 5, 6]).observe("player_0")
    agent.act(seen, seen["action_mask"])
    (exchange,) = pickle.loads(pickle.dumps(agent.transcript))
    _, _, attempt, move, problem = exchange
    assert (attempt, move, problem) == (0, "red 7", None)
    assert json.loads(json.dumps(vars(exchange))) == {
        "observation": seen["observation"].tolist(),
        "mask": seen["action_mask"].tolist(),
        "game": None,
        "seat": None,
    }


def test_an_error_of_the_model_is_passed_on_and_loses_no_reply():
    model = mock.Mock(side_effect=["pass", "pass", TimeoutError])
    agent = TextAgent(model, "qwixx", num_players=1)
    with pytest.raises(TimeoutError):
        dicegym.match("qwixx", [agent], 10)
    assert [each.move for each in agent.transcript] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("model", "keywords", "cause"),
    [
        ("a-model's-name", {}, "model must be a function"),
        (first_move, {"retries": -1}, "retries"),
        (first_move, {"max_workers": 0}, "max_workers"),
        (first_move, {"retry": 1}, "unknown qwixx rule"),
        (first_move, {"num_players": 3}, "made for num_players=3, not 2"),
        (lambda prompt: None, {}, "what the model returns must be a str, not None"),
        (first_move, {"batch_size": 0}, "batch_size"),
        (lambda prompts: ["pass"], {"batch_size": 8}, "must be a list of 2 str"),
        (lambda prompts: "ab", {"batch_size": 8}, "must be a list of 2 str"),
    ],
)
def test_mistakes_are_named(model, keywords, cause):
    with pytest.raises(InputError, match=cause):
        dicegym.match("qwixx", [TextAgent(model, "qwixx", **keywords), "random"], 2)


def test_the_example_reports_regret_and_replies(monkeypatch, capsys):
    transformers = mock.MagicMock()
    tokenizer = transformers.AutoTokenizer.from_pretrained.return_value
    tokenizer.apply_chat_template.return_value = {"input_ids": np.zeros((1, 3))}
    tokenizer.decode.return_value = "Move: pass"
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    monkeypatch.setattr("sys.argv", ["language_model.py", "2"])
    grade = dicegym.grade
    monkeypatch.setattr(dicegym, "grade", lambda *a, **k: grade(*a, **k, **SHORT), raising=False)
    runpy.run_path(str(ROOT / "examples/language_model.py"))
    assert re.match(r"Regret: \d.*\n0 of \d+ .*\n.* lost by pass", capsys.readouterr().out)
