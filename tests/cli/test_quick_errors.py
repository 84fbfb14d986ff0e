"""Listing a suite, and the usual mistakes on the command line, do not wait for torch."""

import subprocess
import sys

PROGRAM = """
import shlex, sys
from dicegym.cli.main import main

for line in sys.argv[1:]:
    sys.argv = ["dicegym", *shlex.split(line)]
    try:
        main()
    except SystemExit as end:
        print("status", end.code, "torch" in sys.modules)
"""
MISTAKES = [
    "train qwix",
    "train qwixx --set stpes=5",
    "train qwixx --set algorithm=ipo",
    "train qwixx --rule num_players=9",
    "train qwixx snowman --json",
    "train qwixx --set opponents=nobody",
    "train qwixx --set evaluation.opponent=nobody",
    "train qwixx --out ..",
    "train qwixx --resume",
    "tune qwix",
    "tune qwixx --set algorithm=ipo",
    "tune qwixx --set steps=-1",
    "benchmark standart-v1",
    "benchmark quick --only 99",
    "benchmark quick --jobs 0",
    "benchmark quick --jobs 2 --ray",
    "evaluate nowhere",
    "exploit qwixx nobody",
    "match qwixx nobody random",
    "grade qwixx nobody",
    "report nowhere",
]


def test_they_end_without_importing_torch(tmp_path):
    command = [sys.executable, "-c", PROGRAM, "benchmark quick --list", *MISTAKES]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    statuses = [line for line in done.stdout.splitlines() if line.startswith("status")]
    assert statuses == ["status 0 False", *["status 2 False"] * len(MISTAKES)]
    assert "not started" in done.stdout
    assert done.stderr.count("dicegym: ") == len(MISTAKES)
    assert not any(tmp_path.iterdir())
