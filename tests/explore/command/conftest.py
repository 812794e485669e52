import textwrap

import pytest

import explore

PREAMBLE = """\
import json, os, signal, subprocess, sys, time
from pathlib import Path
def result(wins, **more):
    print(json.dumps({"wins": wins, "draws": 0, "losses": 100 - wins, **more}))
def orphan(code="import time; time.sleep(600)"):
    child = subprocess.Popen([sys.executable, "-c", code], start_new_session=True)
    print(child.pid, file=open("children", "a"))
    return child
"""


@pytest.fixture
def sweep(tmp_path, load):
    """Runs a program with the given words after its name."""

    def sweep(code, words="", more="", **options):
        (tmp_path / "train.py").write_text(PREAMBLE + textwrap.dedent(code))
        budget = "" if "budget" in more else "budget: 60s"
        space = load(f"agent: command\ncommand: [python, train.py, {words}]\n{budget}\n{more}")
        options = {"report": False, "quiet": True, "workers": 1} | options
        return explore.run(space, db=tmp_path / "studies.db", out=tmp_path / "out", **options)

    return sweep
