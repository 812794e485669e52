import shutil
import subprocess
import sys

import numba
import pytest

from engines.jit import address_of
from tests.helpers import ROOT

CALLER = """
from engines.jit import kernel
from engines.inner import answer

@kernel
def ask():
    return answer()
"""
HELPER = """
from engines.jit import helper
from engines.plain import OFFSET

@helper
def answer():
    return {} + OFFSET
"""
ASK = "from engines.outer import ask; print(ask(), sum(ask.stats.cache_hits.values()))"


@pytest.mark.slow
def test_a_kernel_is_recompiled_only_when_something_compiled_into_it_changes(tmp_path):
    package = tmp_path / "engines"
    package.mkdir()
    for name in ("__init__.py", "arrays.py", "jit.py"):
        shutil.copy(ROOT / "engines" / name, package)
    (package / "outer.py").write_text(CALLER)

    def answer_and_cache_hits(answer, plain_file):
        (package / "inner.py").write_text(HELPER.format(answer))
        (package / "plain.py").write_text(plain_file)
        python = [sys.executable, "-B", "-c", ASK]
        return subprocess.check_output(python, cwd=tmp_path, text=True).split()

    assert answer_and_cache_hits(1, "OFFSET = 0") == ["1", "0"]
    assert answer_and_cache_hits(1, "OFFSET = 0") == ["1", "1"]
    assert answer_and_cache_hits(1, "OFFSET = 0  # a comment\nUNUSED = 5") == ["1", "1"]
    assert answer_and_cache_hits(22, "OFFSET = 0") == ["22", "0"]
    assert answer_and_cache_hits(22, "OFFSET = 300") == ["322", "0"]


def test_a_kernel_that_returns_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match="returns float64, not int64"):
        address_of(numba.njit(lambda: 0.5), numba.int64())


@pytest.mark.slow
def test_a_process_with_nowhere_to_keep_compiled_code_says_so_once(tmp_path):
    shutil.copytree(ROOT / "engines", tmp_path / "engines", ignore=lambda *_: ["__pycache__"])
    for file in (tmp_path / "engines" / "__pycache__", tmp_path / "home"):
        file.touch()  # in the way of a folder, even for root
    python = [sys.executable, "-B", "-c", "import engines.rng, engines.ragged"]
    environment = {"HOME": str(tmp_path / "home")}

    def complaints(**variables):
        done = subprocess.run(
            python, cwd=tmp_path, env=environment | variables, capture_output=True, check=True
        )
        return done.stderr.count(b"nowhere to keep compiled code")

    assert complaints() == 1
    assert complaints(NUMBA_CACHE_DIR=str(tmp_path / "cache")) == 0
