import os
import shutil

from tabletop import ROOT, run_python

HELPER = """
from dicegym.common.jit import jit_inline

@jit_inline
def number():
    return {}
"""
KERNEL = """
from dicegym.agents import same_layer
from dicegym.envs import lower_layer
from dicegym.common.jit import kernel

@kernel
def total():
    return same_layer.number() + lower_layer.number()
"""
RUN = "from dicegym.agents.qwixx.probe import total; print(total(), len(total.stats.cache_hits))"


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
