from dicegym.common.outputs import replace_outputs


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_untouched_files_are_replaced_or_removed(tmp_path):
    replace_outputs(tmp_path, {"a": b"1", "b": b"1"}, "ab")
    replace_outputs(tmp_path, {"a": b"2"}, "ab")
    assert contents(tmp_path) == {"a": b"2"}


def test_each_edit_gets_a_backup_of_its_own(tmp_path):
    replace_outputs(tmp_path, {"a": b"1", "b": b"1"}, "ab")
    (tmp_path / "b").write_bytes(b"left over")
    for edit in (b"first", b"second"):
        (tmp_path / "a").write_bytes(edit)
        replace_outputs(tmp_path, {"a": b"2"}, "ab")
    backups = {"backup-1/a": b"first", "backup-1/b": b"left over", "backup-2/a": b"second"}
    assert contents(tmp_path) == {"a": b"2"} | backups


def test_without_digests_no_file_is_lost_and_none_stays_stale(tmp_path):
    for name in ("a", "b", "same", "notes"):
        (tmp_path / name).write_bytes(b"old")
    replace_outputs(tmp_path, {"a": b"new", "same": b"old"}, "ab")
    old = dict.fromkeys(["backup-1/a", "backup-1/b", "same", "notes"], b"old")
    assert contents(tmp_path) == {"a": b"new"} | old
