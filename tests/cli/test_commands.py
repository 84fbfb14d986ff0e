import io
import json
import os
import re
import shlex
import shutil
import sys
import traceback
from pathlib import Path
from unittest import mock

import pytest
import typer
from PIL import Image

import dicegym
from dicegym.cli.main import app
from dicegym.cli.printing import command_line, number
from dicegym.common.text import read_text
from dicegym.envs import qwixx_v0
from dicegym.train.config.algorithms import ALGORITHMS
from tabletop import SHORT

pytestmark = pytest.mark.filterwarnings("ignore:.*lost every game")

SHORT_RULES = " ".join(f"--rule {key}={value}" for key, value in SHORT.items())
TINY = "--set steps=512 --set num_envs=64 --set evaluation.games=10"


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ("match qwixx heuristic random --games 10 --rule sheet=mixx-a", "games truncated agents"),
        ("match Snowman random random --games 1 --rule 'topple=[0, 0.5, 1]'", "agents"),
        ("match qwixx random --games 1", "agents"),
        ("tournament qwixx heuristic genetic random --games 20", "agents win_shares"),
        (f"solve qwixx {SHORT_RULES}", "value"),
        (f"grade qwixx random --games 50 {SHORT_RULES}", "optimum regret regret_ci"),
        (f"train snowman {TINY}", "steps seconds env_seconds"),
        ("list", "envs variants agents algorithms presets"),
    ],
)
def test_commands_print_text_or_one_json_object(command, line, keys):
    code, text, _ = command(line)
    assert (code, bool(text)) == (0, True)
    assert set(keys.split()) <= json.loads(command(f"{line} --json")[1]).keys()


def test_match_prints_what_the_function_returns(command):
    printed = json.loads(command("match qwixx heuristic random --games 10 --seed 4 --json")[1])
    assert printed == dicegym.match("qwixx", ["heuristic", "random"], 10, 4).to_dict()


def test_tournament_prints_what_the_function_returns(command):
    line = "tournament qwixx heuristic ppo --games 30 --seed 4 --rule sheet=mixx-a --transfer"
    result = dicegym.tournament("qwixx", ["heuristic", "ppo"], 30, 4, transfer=True, sheet="mixx-a")
    assert json.loads(command(f"{line} --json")[1]) == result.to_dict()


def test_grade_prints_what_the_function_returns(command):
    printed = json.loads(command(f"grade qwixx random --games 10 --seed 4 {SHORT_RULES} --json")[1])
    assert printed == dicegym.grade("qwixx", "random", 10, 4, **SHORT).to_dict()


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("match chess random random", "qwixx"),
        ("match qwixx nobody random", "nobody"),
        ("match snowman random", "one agent for each seat"),
        ("match qwixx random --games 0", "games"),
        ("match qwixx random --seed -1", "seed"),
        ("match qwixx random --rule shet=mixx-a", "did you mean 'sheet'"),
        ("match qwixx random --rule seed=1", "unknown qwixx rule"),
        ("match qwixx random --rule sheet", "key=value"),
        ("match qwixx random --record no/such/folder.jsonl", str(Path("no/such/folder.jsonl"))),
        ("match qwixx random --bogus", "--bogus"),
        ("solve qwixx --rule num_players=2", "num_players=1 only"),
        ("train missing.yaml", "presets"),
        ("train qwixx --set stpes=1", "steps"),
        ("replay missing.jsonl", "missing.jsonl"),
        ("watch qwixx random --gif no/game.gif", "no folder"),
    ],
)
def test_a_users_mistake_gets_one_message_and_exit_code_2(command, tmp_path, line, why):
    code, out, err = command(line)
    assert (code, out, list(tmp_path.iterdir())) == (2, "", [])
    assert why in err


def test_training_twice_takes_a_new_folder_and_the_suggested_command_runs(command):
    for folder in (Path("runs/qwixx-seed0"), Path("runs/qwixx-seed0-2")):
        _, out, _ = command(
            f"train qwixx {TINY} --rule sheet=mixx-b --set evaluation.opponent=random"
        )
        assert f"{folder} " in out
    code, out, _ = command(out.splitlines()[-1].split(maxsplit=1)[1])
    assert (code, "Game over" in out) == (0, True)


def test_the_suggested_command_names_a_folder_that_has_an_agents_name_as_a_folder(command):
    assert f" watch qwixx .{os.sep}ppo " in command(f"train qwixx {TINY} --out ppo")[1]
    assert (
        "dicegym: ppo is both a built-in agent and a run"
        in command("match qwixx ppo random --games 2")[2]
    )


def test_a_person_plays_a_shuffled_sheet_by_its_numbers_with_hints_from_heuristic(command):
    env = qwixx_v0.parallel_env(variant="shuffled", num_players=1)
    env.reset(seed=1)
    white = sum(env.position()["dice"][:2])
    column = dicegym.random_sheet(1)[0].split().index(f"R{white}")
    line = "play qwixx --seed 1 --record game.jsonl --rule variant=shuffled"
    code, out, _ = command(line, f"hint\nr{white}\n" + "pass\n" * 12)
    assert (code, "heuristic would play" in out, "No review" in out) == (0, True, True)
    assert next(dicegym.read_record("game.jsonl")).actions[0, 0] == column


def test_the_list_has_the_variants(command):
    assert "boxed cells give free crosses" in command("list")[1]


def test_the_list_has_every_algorithm(command):
    assert json.loads(command("list --json")[1])["algorithms"] == list(ALGORITHMS)


def test_the_version_and_whole_summaries_are_shown(command):
    assert command("--version")[:2] == (0, f"dicegym {dicegym.__version__}\n")
    summaries = command("-h")[1].partition("Commands:")[2]
    assert "from below." in summaries and "..." not in summaries


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train qwixx --set learning_rate=0.1", "learning_rate (it belongs in hyperparameters)"),
        ("train qwixx --set games=10", "games (it belongs in evaluation)"),
        ("train qwixx --set num_players=3", "num_players (it belongs in rules)"),
        ("grade qwixx expert", "and this is solitaire"),
        ("match qwixx nope.npz random", "no run folder or agent file 'nope.npz'"),
        ("advise qwixx nope.json", "no position file 'nope.json'"),
        ("advise qwixx snowman.json", "no `sheets`: is it one of qwixx?"),
        ("export snowman.json --npz out.npz", "this is not a record"),
    ],
)
def test_a_newcomers_mistake_is_named(command, line, words):
    Path("snowman.json").write_text('{"players": [{}, {}]}')
    code, _, error = command(line)
    assert code == 2 and words in error


def test_a_person_plays_solitaire_with_typos_hints_and_a_review(command):
    typed = "purple 3\n\nhint\n" + "pass\n" * 2
    code, out, _ = command(f"play qwixx --seed 1 --record game.jsonl {SHORT_RULES}", typed)
    assert code == 0
    for words in (
        "'purple 3' is not a legal move",
        "optimal would play",
        ", skips ",
        "points lost",
    ):
        assert words in out
    assert next(dicegym.read_record("game.jsonl")).scores == [-5]


def test_a_game_with_company_ends_with_a_review_that_tells_luck_from_skill(command):
    code, out, _ = command("play qwixx heuristic random --seed 1", "hint\n" + "pass\n" * 40)
    assert code == 0 and "expert would play" in out and "win share lost" in out
    own, others, luck = map(float, re.findall(r"(?m)^  [a-z' ]+ +(\S+)%$", out))
    assert own < -20 and others > 0
    assert 100 / 3 + own + others + luck == pytest.approx(0, abs=0.2)


def test_the_end_of_input_leaves_a_game_cleanly_and_keeps_its_record(command):
    code, out, _ = command("play snowman --seed 1 --record game.jsonl", "r31\n")
    assert (code, "You left the game" in out) == (0, True)
    recorded = next(dicegym.read_record("game.jsonl"))
    assert recorded.actions[:2, 0].tolist() == [31, 0b101]
    assert not recorded.terminated


@pytest.mark.parametrize("game", ["qwixx", "snowman"])
def test_a_replay_shows_what_was_watched(command, game):
    watched = command(f"watch {game} heuristic random --seed 2 --record game.jsonl")[1]
    assert watched == command("replay game.jsonl")[1] + "The seed was 2.\n"


def test_a_game_is_written_as_a_gif_or_shown_in_a_window(command):
    line = "watch snowman heuristic heuristic --rule max_cycles=6"
    assert command(f"{line} --gif game.gif")[0] == command(f"{line} --window")[0] == 0
    with Image.open("game.gif") as gif:
        assert gif.n_frames == 7


@pytest.mark.filterwarnings("default:no screen was found")
def test_a_window_without_a_screen_says_so(command, monkeypatch):
    monkeypatch.setattr("pygame.display.get_driver", lambda: "offscreen")
    status, _, err = command("watch snowman heuristic heuristic --rule max_cycles=6 --window")
    assert status == 0
    assert err.count("no screen was found") == 1


def test_names_from_a_record_cannot_steer_the_terminal(command, tmp_path):
    command("watch qwixx random --record game.jsonl")
    path = tmp_path / "game.jsonl"
    path.write_text(path.read_text().replace("random", "\\u001b[2J[bold]"))
    out = command("replay game.jsonl")[1]
    assert "?[2J[bold]" in out
    assert "\x1b" not in out


def test_a_figure_that_rounds_to_zero_has_no_sign():
    assert number(-0.2, [-0.6, -0.1], 0) == "0 [-1, 0]"


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("class Bot:\n    def act(self, o, m): int('x')", ValueError),
        ("class Bot:\n    def act(self, o, m): open('no.pt')", FileNotFoundError),
        ("import dicegym\ndef Bot(): dicegym.make_batch('quixx', 1)", dicegym.InputError),
        ("import os\nos.nothing", dicegym.InputError),
    ],
)
def test_a_bug_in_a_users_own_code_keeps_its_traceback(command, tmp_path, monkeypatch, body, kind):
    (tmp_path / "buggy.py").write_text(body)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "buggy", raising=False)
    with pytest.raises(kind) as caught:
        command("match qwixx buggy:Bot")
    assert "buggy.py" in "".join(traceback.format_exception(caught.value))


def test_a_run_whose_checkpoints_are_gone_is_not_resumed_elsewhere(command, tmp_path):
    assert f"no run in runs{os.sep}qwixx-seed0 to resume" in command("train qwixx --resume")[2]
    command(f"train qwixx {TINY} --out mine")
    shutil.rmtree(tmp_path / "mine/checkpoints")
    before = (tmp_path / "mine/config.yaml").read_text()
    for further in ("", "--set steps=1e5"):
        code, _, err = command(f"train mine/config.yaml --resume {further}")
        assert (code, "checkpoints is gone" in err) == (2, True)
    assert not (tmp_path / "runs").exists()
    assert (tmp_path / "mine/config.yaml").read_text() == before


def test_only_a_command_that_has_transfer_advises_it(command):
    assert "--transfer" in command("match qwixx ppo random --rule sheet=mixx-a")[2]
    command(f"train qwixx {TINY} --out mine")
    err = command("evaluate mine --opponent ppo --rule sheet=mixx-a")[2]
    assert "ppo does not fit" in err and "--transfer" not in err


def test_the_classic_variant_replaces_the_sheets_that_a_run_varied(command):
    sheets = "--set 'rule_variations=[{sheet: mixx-a}, {sheet: mixx-b}]'"
    command(f"train qwixx {TINY} {sheets} --set evaluation.opponent=random --out mine")
    as_trained, by_variant, by_sheet = (
        json.loads(command(f"evaluate mine --games 50 --json {rule}")[1])["runs"][0]["mean_score"]
        for rule in ("", "--rule variant=classic", "--rule sheet=classic")
    )
    assert as_trained != by_variant == by_sheet


@pytest.mark.parametrize(
    "line",
    ["snowman random --games 10000", "snowman random --seed 0", "qwixx random --upper-bound"],
)
def test_an_option_of_the_other_games_grade_is_refused(command, line):
    code, _, err = command(f"grade {line}")
    assert (code, "leave out" in err) == (2, True)


def test_the_list_begins_with_the_starter_presets_and_keeps_the_others_behind_a_flag(command):
    short, whole = command("list")[1], command("list --all")[1]
    assert short.index("qwixx-solo") < short.index("heuristic ") and "--all" in short
    every = json.loads(command("list --json")[1])["presets"]
    assert all(f"\n{name} " in whole for name in every)
    hidden = [name for name in every if f"\n{name} " not in short]
    assert {name.split("-")[0] for name in hidden} == {"ippo", "ppo", "magnet", "tuned"}


def test_the_examples_in_the_commands_help_parse():
    commands = typer.main.get_command(app).commands
    helps = "\n".join(each.help for each in commands.values())
    examples = re.findall(r"Example: dicegym (\w+) (.*)", helps)
    assert len(examples) >= 16
    for name, arguments in examples:
        commands[name].make_context(name, shlex.split(arguments))


def test_output_that_the_pipes_encoding_lacks_is_escaped(command, monkeypatch):
    command("watch qwixx random --record game.jsonl")
    file = Path("game.jsonl")
    file.write_bytes(file.read_bytes().replace(b"random", "\N{SNOWMAN}".encode()))
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert command("replay game.jsonl")[0] == 0
    assert b"\\u2603" in pipe.buffer.getvalue()


@pytest.mark.parametrize(
    ("platform", "quoted"),
    [("linux", r"dicegym report 'my runs\a'"), ("win32", r'dicegym report "my runs\a"')],
)
def test_a_suggested_command_is_quoted_for_the_systems_shell(monkeypatch, platform, quoted):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", platform)
        assert command_line("dicegym", "report", r"my runs\a") == quoted


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("train {}", "{game: qwixx, steps: 512, num_envs: 32, evaluation: {games: 2, times: 1}}"),
        ("tune {} --set algorithm=ipo", "game: qwixx"),
        ("benchmark {} --only 9", "{tasks: {a: {game: qwixx}}, algorithms: {ppo: {}}}"),
    ],
)
def test_a_config_is_read_once_so_that_it_can_come_from_a_pipe(command, monkeypatch, line, text):
    Path("mine.yaml").write_text(text)
    monkeypatch.setattr("dicegym.common.yaml.read_text", spy := mock.Mock(wraps=read_text))
    command(line.format("mine.yaml"))
    assert [call.args[0].name for call in spy.call_args_list].count("mine.yaml") == 1
