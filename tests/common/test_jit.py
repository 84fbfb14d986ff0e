import ast
import importlib.util
import os
import re
import shutil
import sys
from unittest import mock

import numba
import pytest

from dicegym.common import waiting
from dicegym.common.compiled import jit
from tabletop import ROOT, run_python

HELPER = """
from dicegym.common.compiled.jit import jit_inline

@jit_inline
def number():
    return {}
"""
KERNEL = """
from dicegym.agents import same_layer
from dicegym.envs import lower_layer
from dicegym.common.compiled.jit import kernel

@kernel
def total():
    return same_layer.number() + lower_layer.number()
"""
RUN = "from dicegym.agents.qwixx.probe import total; print(total(), len(total.stats.cache_hits))"


@pytest.mark.slow
def test_a_cached_kernel_is_compiled_anew_when_a_helper_in_another_folder_changes(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "docs", "tests", "*.npz", "__pycache__")
    package = shutil.copytree(ROOT, tmp_path / "dicegym", ignore=ignored)
    (package / "agents/qwixx/probe.py").write_text(KERNEL)

    def total_and_cache_hits(same_layer, lower_layer):
        (package / "agents/same_layer.py").write_text(HELPER.format(same_layer))
        (package / "envs/lower_layer.py").write_text(HELPER.format(lower_layer))
        result = run_python("-B", "-c", RUN, env=os.environ | {"PYTHONPATH": str(tmp_path)})
        assert result.returncode == 0, result.stderr
        return [int(word) for word in result.stdout.split()]

    assert total_and_cache_hits(1, 10) == [11, 0]
    assert total_and_cache_hits(1, 10) == [11, 1]
    assert total_and_cache_hits(2, 10) == [12, 0]
    assert total_and_cache_hits(2, 20) == [22, 0]


PROBE = """
from dicegym.common.compiled.jit import kernel

@kernel
def double(number):
    return 2 * number
"""


@pytest.fixture
def compiled_and_cache_hits(tmp_path, monkeypatch):
    """Calls a kernel from `tmp_path` as a new process would."""
    (probe := tmp_path / "probe.py").write_text(PROBE)

    def call():
        spec = importlib.util.spec_from_file_location("probe", probe)
        module = importlib.util.module_from_spec(spec)
        # Restoring all of sys.modules would drop what Numba imports at its first compilation.
        monkeypatch.setitem(sys.modules, "probe", module)
        spec.loader.exec_module(module)
        return module.double(21), len(module.double.stats.cache_hits)

    with mock.patch.object(numba.config, "CACHE_DIR", ""):
        yield call


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("contents", [b"", b"\x80\x05half a pickle"])
def test_a_damaged_cache_file_is_replaced(tmp_path, compiled_and_cache_hits, pattern, contents):
    compiled_and_cache_hits()
    next(tmp_path.rglob(pattern)).write_bytes(contents)
    assert compiled_and_cache_hits() == (42, 0)
    assert compiled_and_cache_hits() == (42, 1)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_an_unwritable_cache_file_only_costs_time(tmp_path, compiled_and_cache_hits, pattern):
    compiled_and_cache_hits()
    (file := next(tmp_path.rglob(pattern))).unlink()
    file.mkdir()  # Unlike permissions, this stops root too.
    assert compiled_and_cache_hits() == (42, 0)


def test_compiling_is_announced_and_loading_from_the_cache_is_not(
    compiled_and_cache_hits, monkeypatch, caplog
):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0)
    for expected in (["compiling"], []):
        caplog.clear()
        monkeypatch.setattr(jit, "COMPILING", waiting.WaitNotice("compiling"))
        compiled_and_cache_hits()
        assert caplog.messages == expected


def test_each_processor_and_each_signature_has_cache_files_of_its_own(tmp_path):
    """Numba numbers the files of one index without a lock, so processes could mix them up."""
    (tmp_path / "probe.py").write_text(PROBE)
    own = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    code = f"import sys; sys.path.append({str(tmp_path)!r}); from probe import double as f; "
    for processor, calls in (({}, "f(1), f(1.5)"), ({"NUMBA_CPU_NAME": "generic"}, "f(1)")):
        result = run_python("-c", code + calls, env=own | processor)
        assert result.returncode == 0, result.stderr
    indices = [path.stem for path in tmp_path.rglob("*.nbi")]
    assert len(indices) == 3
    assert {path.name for path in tmp_path.rglob("*.nbc")} == {f"{n}.1.nbc" for n in indices}


def test_with_the_compiler_switched_off_a_game_names_the_switch():
    command = "-m", "dicegym", "match", "qwixx", "expert", "heuristic"
    result = run_python(*command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    (line,) = result.stderr.splitlines()
    assert result.returncode and "unset NUMBA_DISABLE_JIT" in line


def test_every_constant_that_a_kernel_reads_is_in_a_module_that_its_digest_covers():
    """Otherwise an edit of that constant would leave old machine code in the cache."""
    paths = [path for layer in jit.LAYERS for path in (ROOT / layer).rglob("*.py")]
    sources = [path.read_text("utf-8") for path in paths]
    covered, others = set(), set()
    for text in sources:
        assigned = re.findall(r"(?m)^([A-Z][A-Z_0-9, ]*)(?::.*)? = ", text)
        names = {name for line in assigned for name in line.split(", ")}
        (covered if jit.affects_kernels(text.encode()) else others).update(names)
    read = {
        node.id
        for text in sources
        for function in ast.walk(ast.parse(text))
        if isinstance(function, ast.FunctionDef)
        and re.search("jit_|kernel|in_variants", str([*map(ast.unparse, function.decorator_list)]))
        for node in ast.walk(function)
        if isinstance(node, ast.Name)
    }
    assert len(read & covered) > 20
    assert sorted(read & others - covered) == []
