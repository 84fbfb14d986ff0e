"""`suite.json`, in which a benchmark lists all the runs of its suite before it starts any.

A report reads the list to learn which runs belong to the suite, and which of them are missing.
"""

from pathlib import Path

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.files import read_json, write_json

FORMAT = 1
LIST_FILE = "suite.json"
SPARE_LIST_FILE = "suite-runs.json"
"""The list's file name in a folder where the user already has another file called `suite.json`."""


def read_planned_runs(benchmark: Path) -> list[Path]:
    """List the folders of a benchmark's planned runs. A folder that has no list plans none.

    Raises:
        InputError: The list cannot be read.
    """
    if not (path := _list_file(benchmark)).is_file():
        return []
    runs = checks.items(f"runs in {path}", read_json(path, FORMAT).get("runs"))
    return [benchmark / str(run) for run in runs]


def write_planned_runs(benchmark: Path, folders: list[Path]) -> None:
    """List the runs' folders in the benchmark's folder, without overwriting a user's file."""
    path = _list_file(benchmark)
    contents = {"format": FORMAT, "runs": [f.relative_to(benchmark).as_posix() for f in folders]}
    try:
        stored = read_json(path, FORMAT) if path.exists() else None
    except (InputError, OSError):
        stored = {}
    if stored is not None and stored.keys() != contents.keys():
        path = benchmark / SPARE_LIST_FILE
    if stored != contents:
        write_json(path, contents)


def _list_file(benchmark: Path) -> Path:
    spare = benchmark / SPARE_LIST_FILE
    return spare if spare.exists() else benchmark / LIST_FILE
