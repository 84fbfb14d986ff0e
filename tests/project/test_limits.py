"""What needs a process of its own: a cap on memory, bounds checks, a shared cache."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from tabletop import ROOT, SHORT, run_python

EACH_COMMAND = """
import contextlib, io, json, sys
from dicegym.cli.main import main
for line in json.loads(sys.argv[1]):
    sys.argv[1:] = line.split()
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            main()
        except SystemExit as end:
            print(json.dumps([end.code, said.getvalue()]))
"""


needs_a_memory_cap = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces it.")


def cap_memory():
    import resource  # Windows lacks this module.

    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))


def write_too_much(folder):
    for name in ("huge.yaml", "huge.jsonl"):
        with (folder / name).open("wb") as file:
            file.write(b"game")
            file.truncate(3 * 10**9)  # Sparse.
    (folder / "deep.yaml").write_text("[" * 500_000)
    (folder / "deep.jsonl").write_text("[" * 500_000)
    (folder / "long.yaml").write_text(f"[{'1, ' * 300_000}]")
    laughs = (f"k{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]" for n in range(12))
    (folder / "laughs.yaml").write_text("\n".join(["k0: &a0 ha", *laughs]))
    with (
        zipfile.ZipFile(folder / "bomb.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("weights.npy", "w") as member,
    ):
        for _ in range(257):
            member.write(bytes(2**20))
    with zipfile.ZipFile(folder / "liar.npz", "w") as archive, archive.open("w.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(member, header)
    np.savez(folder / "pickle.npz", metadata=np.array([{}], object))


@needs_a_memory_cap
@pytest.mark.slow
def test_what_is_past_a_limit_is_refused_within_two_gigabytes(tmp_path):
    write_too_much(tmp_path)
    refusals = {
        "train huge.yaml": "limit of 1,048,576 bytes",
        "train deep.yaml": "more than 20 levels",
        "train long.yaml": "over 100,000 values",
        "train laughs.yaml": "by aliases",
        "train qwixx --set num_envs=1e9": "num_envs",
        "replay huge.jsonl": "longer than",
        "replay deep.jsonl": "nests too deeply",
        "report huge.yaml": "limit of 67,108,864 bytes",
        "match qwixx bomb.npz": "unpacks to",
        "match qwixx liar.npz": "damaged",
        "match qwixx pickle.npz": "allow_pickle",
        "match qwixx random --games 1000000000": "20,000,000",
        "solve snowman --rule distance=1000": "too large to solve",
        "solve qwixx --rule penalties_to_end=100": "too large to solve",
    }
    arguments = "-c", EACH_COMMAND, json.dumps(list(refusals))
    result = run_python(*arguments, cwd=tmp_path, preexec_fn=cap_memory)
    assert result.returncode == 0, result.stderr
    answers = map(json.loads, result.stdout.splitlines())
    for why, (code, said) in zip(refusals.values(), answers, strict=True):
        assert (code, why in said) == (2, True), said


@needs_a_memory_cap
def test_a_batch_that_does_not_fit_in_memory_raises():
    code = "import dicegym; dicegym.make_batch('qwixx', 10**7)"
    result = run_python("-c", code, preexec_fn=cap_memory)
    assert "MemoryError: Unable to allocate" in result.stderr


@pytest.mark.slow
def test_fuzzing_with_bounds_checks_on():
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "1"}  # It compiles sooner.
    result = run_python("-m", "pytest", "-q", "tests/fuzz", cwd=ROOT, env=checked)
    assert result.returncode == 0, result.stdout


@pytest.mark.slow
def test_two_processes_share_one_cache(tmp_path):
    code = "import dicegym.common.waiting; dicegym.common.waiting.QUIET_SECONDS = 0; "
    code += f"print(dicegym.solve('qwixx', **{SHORT}).value)"
    shared = os.environ | {"DICEGYM_CACHE": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([sys.executable, "-c", code], env=shared, **pipes) for _ in range(2)]
    values, notices = map(set, zip(*(process.communicate() for process in both), strict=True))
    assert any("is solving qwixx" in notice for notice in notices)
    third = run_python("-c", code, env=shared)
    assert (values, third.stderr) == ({third.stdout}, "")
    assert [path.suffix for path in tmp_path.iterdir()] == [".npz"]
