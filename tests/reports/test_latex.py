"""`report --latex`, as pdfLaTeX sets it in a two-column article."""

import re
import subprocess
from pathlib import Path

import pytest

import explore
from reports.latex import escape
from tests.made_up import hostile_runs, imported


@pytest.mark.slow
@pytest.mark.parametrize("study", ["tiny", "\\input{x} 100% #1"])
def test_it_compiles_and_fits_its_columns(pdflatex, swept_copy, study):
    if study != "tiny":
        imported(swept_copy, hostile_runs(), study)
    page = explore.report(db=swept_copy / "studies.db", study=study, out=swept_copy, latex=True)
    folder = Path(page["report"]).with_name("latex")
    words = [pdflatex, "-halt-on-error", "-interaction=nonstopmode", "main.tex"]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert study != "tiny" or not re.search("Overfull|too large", done.stdout)
    assert "\\toprule" in (folder / "table-ranking.tex").read_text()
    box = re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", (folder / "figure-pareto.pdf").read_bytes())
    assert float(box[1]) / 72 == pytest.approx(3.3)


def test_text_stays_text():
    assert escape("a_b--c 50% é 棋") == r"a\_b-{}-c 50\% é {[U+68CB]}"
    assert escape("[\\x]") == r"{[}\textbackslash{}x{]}"
