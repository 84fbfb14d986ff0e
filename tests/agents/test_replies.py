"""Replies as language models write them."""

import pytest

import dicegym
from tabletop import WHOLE, player, qwixx_at, sheet, snowman_at

# Legal: red 7, yellow 7, green 7, blue 7 and pass.
SEVEN = {"sheets": [sheet()], "dice": [3, 4, 1, 2, 5, 6]}
BUILDER = player(["bottom"], ["middle", "wild", "snowball", "arrow"])
PUSHER = player(WHOLE, ["snowball", "arrow"])


def reading(reply, game, env, **rules):
    """The move that the reply is read as, or what is wrong with it."""
    agent = dicegym.TextAgent(lambda prompt: reply, game, retries=0, **rules)
    seen = env.observe("player_0")
    agent.act(seen["observation"], seen["action_mask"])
    (exchange,) = agent.transcript
    return exchange.move or exchange.problem


def misread(expected, replies, game, env, **rules):
    readings = {reply: reading(reply, game, env, **rules) for reply in replies}
    return {reply: read for reply, read in readings.items() if read != expected}


QWIXX = {
    "red 7": [
        *("red 7", "RED 7.", "Red-7", "red7", "R7", "'red 7'", "7 red", "- red 7, skips 5"),
        *("**Move:** `red 7`", "**Move**: _Red 7_", "Move:\n\nred 7", "My final move: red 7"),
        *("Move: [red 7]", "move: \uff52ed\u00a0\uff17", "```text\nred 7\n```", "> Move: red 7"),
        *("Move: red 7 skips 5", "Final answer: R7", "\\boxed{red 7}", "Move: ~~pass~~ red 7"),
        "Yellow 7 skips five cells, and pass risks a penalty.\r\n\r\nMove: red 7",
        "Move: red 7\n\nYellow 7 would be just as good, and pass is worse.",
        "Move: red 7\n\nIn the color phase I will cross blue 9 instead.",
        "Move: red 7 (white 3 + white 4), because it is early",
        "Move: pass\nHmm, actually that risks a penalty.\nMove: red 7",
        "Move: pass scores 0\nMove: blue 7 scores 1\nFinal answer: red 7",
        "White phase move: pass\nColor phase move: red 8\n\nMove: red 7",
        "<think>Move: pass? Or blue 7.</think>\nred 7",
        "Perhaps Move: pass. No.</think>\nMove: red 7",
        "analysisWe could take Move: pass. But no.assistantfinalMove: red 7",
        "Either <move>blue 7</move>, or rather <answer>Red 7</answer>",
        "Blue 7 is no better. The final answer is $\\boxed{\\text{red 7}}$",
        '{"reasoning": "pass is weak, and so is blue 7", "move": "red 7"}',
        '```json\n{\n  "move": "red 7",\n  "reason": "better than pass"\n}\n```',
    ],
    "pass": ["pass", "PASS", "Move: pass, takes a penalty", "Red 7 skips five. Move: pass"],
    "illegal": ["red 8", "Move: red 12", "Move: red 1", "Move: red 70", "Move: row 2 red 7"],
    "unreadable": [
        *("", " \n", "7", "3", "red", "I like turtles.", "Move: purple 7", "compass", "Move:"),
        *("red 7 or yellow 7", "Move: red 7 or 8", "Move: red 7/blue 7", "red 7, pass"),
        *("Move: red 7 (or maybe pass)", "Move: red 7 and yellow 7", "Move: red 7 or red 8"),
        *("Not red 7.", "I would not pass.", "Red 7 is bad.", "Should I play red 7?"),
        *("I'll go with red 7!", "Red 7 is the best move.", "### Red 7\nToo costly. I wait."),
        *("Move: not red 7", "Move: red 7?", "Move: red 7, because yellow 7 skips more"),
        "I choose red 7.\nMove: none",
        "Move: red 7\nMove: skip",
        "Move: pass\nColor phase move: red 7",
        'I will cross yellow 7.\n```json\n{"move": "purple 7"}\n```',
        "Legal moves:\n- red 7, skips 5\n- pass",
        "Answer: Red 7 skips five cells, so pass.",
        *("<think>Move: red 7. But then", "analysisMove: red 7. But then"),
        "Step by step: the white sum is 7, and crossing red 7 skips",
        *("Move: anything but pass", "Everything except red 7", "Move: red 7; yellow 7"),
        "Move: red 7 for the white phase and yellow 7 for the color phase",
        "Move: red 7, but I prefer pass",
    ],
}


@pytest.mark.parametrize("expected", QWIXX)
def test_qwixx_replies(expected):
    assert misread(expected, QWIXX[expected], "qwixx", qwixx_at(**SEVEN), num_players=1) == {}


SNOWMAN = {
    "reroll 1 3": [
        *("reroll 1 3", "Re-roll dice 3 and 1", "Move: reroll 1,3", "reroll 13"),
        *("reroll 1 3 (middle, snowball)", "reroll 1 (middle) and 3 (snowball)"),
        *("reroll 1:middle 3:snowball", "Move: reroll [1, 3]", "Reroll die 1 and die 3."),
    ],
    "reroll 1 2 3 4": ["Reroll all.", "Move: reroll all my loose dice"],
    "build": ["Build", "Move: build (keeping the wild)"],
    "build with wild": [
        "build with wild",
        "build with 2:wild",
        "Move: Build (wild)",
    ],
    "wait": ["wait", "Move: wait, because nothing fits"],
    "flick +1": ["flick", "Flick +1, at seat 1", "Move: flick a snowball at seat 1"],
    "illegal": ["push 1", "push", "reroll 5", "reroll 1 7", "fetch", "flick +2"],
    "unreadable": [
        *("reroll", "reroll 2 dice", "reroll two arrows", "reroll 1 or 3", "reroll 1-3"),
        *("reroll 1 to 3", "reroll all but 2", "reroll all spent dice", "reroll the arrow"),
        *("Wait, let me think", "build or reroll 1", "build with die 2", "reroll 3; 4"),
        *("reroll 3 as well as 4", "reroll 3 (the snowball) and 4"),
    ],
}


@pytest.mark.parametrize("expected", SNOWMAN)
def test_snowman_replies(expected):
    assert misread(expected, SNOWMAN[expected], "snowman", snowman_at(BUILDER, PUSHER)) == {}


def test_a_push_needs_its_speed():
    env = snowman_at(PUSHER, BUILDER)
    replies = ["Push at speed 2.", "push 2, topples 12% of the time", "I push.\nMove: Push 2"]
    assert misread("push 2", replies, "snowman", env) == {}
    assert misread("unreadable", ["push", "push 1 or 2"], "snowman", env) == {}


def test_a_cell_that_two_rows_have_needs_its_row():
    rows = [" ".join(f"{color}{number}" for number in range(2, 13)) for color in "RRGB"]
    env, rules = qwixx_at(**SEVEN, sheet=rows), {"num_players": 1, "sheet": rows}
    assert reading("red 7", "qwixx", env, **rules) == "unreadable"
    assert reading("green 7", "qwixx", env, **rules) == "row 3 green 7"
    replies = ["Row 2: red 7", "red 7 in row 2", "Move: red 7 (row 2)"]
    assert misread("row 2 red 7", replies, "qwixx", env, **rules) == {}
