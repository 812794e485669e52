import shutil
import subprocess
import sys

import numba
import pytest

from engines.compiled import address_of
from tests.helpers import ROOT

CALLER = """
from engines.compiled import kernel
from engines.inner import answer

@kernel
def ask():
    return answer()
"""
ASK = "from engines.outer import ask; print(ask(), sum(ask.stats.cache_hits.values()))"


def test_kernels_are_cached_until_a_helper_in_another_file_changes(tmp_path):
    package = tmp_path / "engines"
    package.mkdir()
    for name in ("__init__.py", "compiled.py"):
        shutil.copy(ROOT / "engines" / name, package)
    (package / "outer.py").write_text(CALLER)

    def ask(answer):
        helper = f"from engines.compiled import helper\n@helper\ndef answer(): return {answer}\n"
        (package / "inner.py").write_text(helper)
        return subprocess.check_output([sys.executable, "-c", ASK], cwd=tmp_path, text=True).split()

    assert [ask(1), ask(1), ask(22)] == [["1", "0"], ["1", "1"], ["22", "0"]]


def test_a_kernel_that_returns_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match="returns float64, not int64"):
        address_of(numba.njit(lambda: 0.5), numba.int64())
