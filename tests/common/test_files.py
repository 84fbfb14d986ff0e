import os

import pytest

from dicegym.common.files import atomically, write_text


def test_a_write_that_fails_leaves_the_old_file_and_no_temporary_file(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(OSError, match="full"), atomically(tmp_path / "file") as temporary:
        temporary.write_text("half")
        raise OSError("the disk is full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_only_our_own_old_temporary_files_are_cleared_away(tmp_path):
    orphan, in_use, foreign = ".a.0123abcd.partial", ".b.0123abcd.partial", ".download.partial"
    for name in (orphan, in_use, foreign):
        (tmp_path / name).touch()
    for name in (orphan, foreign):
        os.utime(tmp_path / name, (0, 0))
    write_text(tmp_path / "file", "")
    assert {path.name for path in tmp_path.iterdir()} == {in_use, foreign, "file"}
