import io
import shlex

import pytest

from dicegym.cli.main import main


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs a command line in an empty folder, and returns its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(line, typed=""):
        words = shlex.shlex(line, posix=True)
        words.whitespace_split, words.commenters = True, ""
        words.escape = ""  # A path on Windows has backslashes.
        monkeypatch.setattr("sys.argv", ["dicegym", *words])
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run
