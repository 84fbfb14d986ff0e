import pytest

from dicegym import InputError
from dicegym.common.yaml import read_yaml


@pytest.mark.parametrize("label", ["≥2", "é", "α-Rank", "한국어", "🎲", "Ã©"])  # noqa: RUF001
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read_as_it_was_written(tmp_path, label, encoding):
    (file := tmp_path / "config.yaml").write_text(f"labels: {{algorithm: {label}}}\n", encoding)
    assert read_yaml(file) == {"labels": {"algorithm": label}}


def test_windows_1252_is_read(tmp_path):
    (file := tmp_path / "config.yaml").write_text("label: café €\n", "cp1252")
    assert read_yaml(file) == {"label": "café €"}


@pytest.mark.parametrize("contents", [b"PK\x03\x04\x00\x00", "a: 1".encode("utf-16")[:-1]])
def test_what_is_not_text_is_refused(tmp_path, contents):
    (file := tmp_path / "config.yaml").write_bytes(contents)
    with pytest.raises(InputError, match=r"config\.yaml is not text"):
        read_yaml(file)
