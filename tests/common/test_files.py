import contextlib
from pathlib import Path
from unittest import mock

import pytest

from dicegym.common.files import atomically, write_bytes, write_text


def test_a_write_that_fails_leaves_the_old_file_and_no_temporary_file(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(OSError, match="full"), atomically(tmp_path / "file") as temporary:
        temporary.write_text("half")
        raise OSError("the disk is full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("refusals", "contents"), [(2, b"new"), (1000, b"old")])
def test_a_file_that_windows_holds_open_for_a_moment_is_still_replaced(
    tmp_path, monkeypatch, refusals, contents
):
    (file := tmp_path / "run.json").write_bytes(b"old")
    answers = [PermissionError(13, "in use")] * refusals + [mock.DEFAULT]
    replace = mock.Mock(wraps=Path.replace, side_effect=answers)
    monkeypatch.setattr(Path, "replace", lambda *paths: replace(*paths))
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with pytest.raises(PermissionError) if contents == b"old" else contextlib.nullcontext():
        write_bytes(file, b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [contents]
