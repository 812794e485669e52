"""Writes a report's tables and figures for a paper, each as a float that `\\input` takes."""

import re
import textwrap
from collections.abc import Mapping, Sequence

from reports.blocks import Plot, ReportTable, TableColumn
from reports.plotting import RenderedPlot, shorten_apart

_FOLDER = "latex"
_MAX_ROWS, _MAX_CELL_LETTERS = 25, 70
_MAX_COLUMN_LETTERS = 55  # a table that is wider spans both columns
_HEADING_LETTERS = 12  # after which a heading wraps

_COMMANDS = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    # These would join the command before them, or the next letter.
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", "-": "-{}"},
    **{"−": "$-$", "±": r"$\pm$", "×": r"$\times$", "…": r"\dots{}", "–": "--"},
}
# What pdfLaTeX cannot set in its standard fonts: all but ASCII and most of Latin-1's letters.
_UNKNOWN_LETTER = re.compile(r"[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")


def latex_files(
    title: str,
    plots: Sequence[Plot],
    rendered: Mapping[str, RenderedPlot],
    tables: Sequence[ReportTable],
) -> dict[str, bytes]:
    """Returns the files by their paths, with `main.tex`, a two-column article of them all."""
    floats = {f"figure-{plot.name}": _figure(plot) for plot in plots}
    floats |= {f"table-{table.name}": _table(table) for table in tables if table.shown()[0]}
    files = {f"{name}.tex": text.encode() for name, text in floats.items()}
    files |= {f"figure-{name}.pdf": each.column_pdf or b"" for name, each in rendered.items()}
    files["main.tex"] = _article(title, list(floats)).encode()
    return {f"{_FOLDER}/{name}": data for name, data in files.items()}


def escape(text: str) -> str:
    """Returns LaTeX that shows `text`. A letter that pdfLaTeX lacks is shown as its code point."""

    def command(letter: str) -> str:
        if letter not in _COMMANDS and _UNKNOWN_LETTER.match(letter):
            return f"{{[U+{ord(letter):04X}]}}"
        return _COMMANDS.get(letter, letter)

    return re.sub(r"-\{\}(?!-)", "-", "".join(map(command, text)))


def _figure(plot: Plot) -> str:
    return (
        "\\begin{figure}[tbp]\n\\centering\n"
        f"\\includegraphics[width=\\columnwidth]{{figure-{plot.name}.pdf}}\n"
        f"\\caption{{{escape(plot.caption)}}}\n"
        f"\\label{{fig:{plot.name}}}\n\\end{{figure}}\n"
    )


def _table(table: ReportTable) -> str:
    """Returns a booktabs table, which is shrunk if it is wider than its page."""
    columns, caption = table.shown(_MAX_ROWS)
    cells = [shorten_apart(column.cells, _MAX_CELL_LETTERS) for column in columns]
    headings = [
        textwrap.wrap(each.heading, _HEADING_LETTERS, break_long_words=False) for each in columns
    ]
    letters = sum(2 + max(map(len, [*a, *b])) for a, b in zip(headings, cells, strict=True))
    kind = "table*" if letters > _MAX_COLUMN_LETTERS else "table"
    header = map(_heading, columns, headings)
    lines = [
        f"\\begin{{{kind}}}[tp]",
        r"\centering\small",
        f"\\caption{{{escape(caption)}}}",
        f"\\label{{tab:{table.name}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{{''.join(map(_alignment, columns))}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(map(escape, row)) + r" \\" for row in zip(*cells, strict=True)),
        r"\bottomrule",
        r"\end{tabular}}",
        f"\\end{{{kind}}}",
    ]
    return "\n".join([*lines, ""])


def _alignment(column: TableColumn) -> str:
    return "l" if column.numbers is None else "r"


def _heading(column: TableColumn, lines: list[str]) -> str:
    text = r" \\ ".join(map(escape, lines))
    if len(lines) < 2:
        return text
    return f"\\begin{{tabular}}[b]{{@{{}}{_alignment(column)}@{{}}}}{text}\\end{{tabular}}"


def _article(title: str, floats: Sequence[str]) -> str:
    lines = [
        r"\documentclass[twocolumn]{article}",
        r"\usepackage[margin=0.85in]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\extrafloats{100}",
        r"\begin{document}",
        f"\\twocolumn[\\section*{{{escape(title)}}}]",
        *(f"\\input{{{name}}}" for name in floats),
        r"\end{document}",
    ]
    return "\n".join([*lines, ""])
