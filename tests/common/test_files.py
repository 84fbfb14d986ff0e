import pytest

from dicegym.common.files import atomically, write_text


def test_a_write_that_fails_leaves_the_old_file_and_no_temporary_file(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(OSError, match="full"), atomically(tmp_path / "file") as temporary:
        temporary.write_text("half")
        raise OSError("the disk is full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
