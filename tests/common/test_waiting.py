import threading
import time

import pytest

from dicegym.common import waiting


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a test sets `clock[0]`. The notices stay quiet for an hour."""
    now = [0.0]
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 3600)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def test_quick_work_is_not_mentioned_and_leaves_no_thread(clock, caplog):
    threads = set(threading.enumerate())
    with waiting.WaitNotice("busy").timing():
        clock[0] += 10
    assert caplog.messages == []
    assert set(threading.enumerate()) <= threads


def test_short_waits_add_up_and_are_mentioned_once(clock, caplog):
    notice, counts = waiting.WaitNotice("busy"), []
    for _ in range(5):
        with notice.timing(), notice.timing():  # A kernel may compile another kernel.
            clock[0] += 1300
        clock[0] += 10_000  # The time between two blocks does not count.
        counts.append(len(caplog.messages))
    assert counts == [0, 0, 1, 1, 1]


def test_a_muted_notice_says_nothing(clock, caplog):
    (notice := waiting.WaitNotice("busy")).mute()
    with notice.timing():
        clock[0] += 10_000
    assert caplog.messages == []


def test_the_message_comes_while_the_work_is_still_going_on(monkeypatch):
    said = threading.Event()
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(waiting.logger, "warning", lambda _: said.set())
    with waiting.WaitNotice("busy").timing():
        assert said.wait(60)
