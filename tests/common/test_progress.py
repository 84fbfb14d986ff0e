"""In a log file, a line of progress cannot be taken for a result."""

import contextlib
import io
import re
import threading

import pytest

import dicegym
from dicegym.common import progress


class Log(io.StringIO):
    """A stream that is no terminal, and that a test can wait on."""

    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def flush(self):
        with self.changed:
            self.changed.notify_all()

    def wait_for(self, text):
        with self.changed:
            assert self.changed.wait_for(lambda: text in self.getvalue(), 60)


@pytest.fixture(autouse=True)
def without_forced_colors(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


def test_lines_say_that_they_are_progress_and_come_while_the_work_is_stuck(monkeypatch):
    monkeypatch.setattr(progress, "_SHORTEST_PAUSE", 0.01)
    with contextlib.redirect_stderr(log := Log()), progress.progress_bar("job", 1000) as advance:
        advance(999, "a note")
        log.wait_for("(a note)\n")
    assert re.search(r"job: 99% done after \d+ s \(a note\)", log.getvalue())
    assert all(line.startswith("[in progress] job: ") for line in log.getvalue().splitlines())


def test_quick_work_prints_nothing(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SHORTEST_PAUSE", 60)
    with progress.progress_bar("job", 10) as advance:
        advance(10)
    assert capsys.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore:.*lost every game")
@pytest.mark.parametrize("times", [1, 2])
def test_a_runs_progress_names_the_step_of_its_figure_and_skips_the_untrained_agent(
    tmp_path, monkeypatch, times
):
    shown = []
    bar = contextlib.nullcontext(lambda steps, note: shown.append((steps, note)))
    monkeypatch.setattr("dicegym.train.runs.runner.progress_bar", lambda *_: bar)
    evaluation = {"games": 10, "times": times}
    config = {"game": "qwixx", "steps": 2048, "num_envs": 32, "evaluation": evaluation}
    dicegym.train.run(config, tmp_path, progress=True)
    assert {steps for steps, _ in shown} == {0, 512, 1024, 1536, 2048}
    for steps, note in shown:
        evaluated = steps - steps % (2048 // times)
        assert note.startswith(f"at step {evaluated:,}: win share") if evaluated else not note
