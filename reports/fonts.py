"""Small copies of matplotlib's DejaVu fonts, made once in a process.

A PDF embeds the letters that it uses, and cutting them from a whole font takes longer than drawing
the figure. A letter that a copy lacks falls back to the whole font.
"""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

from fontTools import subset
from matplotlib import font_manager

SANS, MONO = (
    ["Report Sans", "DejaVu Sans", "sans-serif"],
    ["Report Mono", "DejaVu Sans Mono", "monospace"],
)
_LETTERS = "".join(map(chr, range(32, 127))) + "−…×"


@cache
def register() -> None:
    folder = Path(tempfile.mkdtemp(prefix="az-explore-fonts-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = subset.Options(hinting=False, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH", "kern"]
    for (name, whole, _), weight in [(SANS, 400), (SANS, 700), (MONO, 400)]:
        found = font_manager.findfont(font_manager.FontProperties(family=whole, weight=weight))
        path, cutter = folder / f"{name} {weight}.ttf", subset.Subsetter(options)
        with subset.load_font(found, options, dontLoadGlyphNames=True) as font:
            cutter.populate(text=_LETTERS)
            cutter.subset(font)
            font.save(path)
        entry = font_manager.FontEntry(str(path), name=name, weight=weight, size="scalable")
        font_manager.fontManager.ttflist.append(entry)
