"""Every figure of several studies, as laid out: its labels are apart, whole and have units."""

import itertools
import re

import matplotlib
import pytest
from matplotlib.text import Annotation, Text

from reports import comparison, plotting
from reports.blocks import Plots
from reports.sections import SECTIONS
from tests.made_up import HOSTILE, findings, hostile_runs, imported, learner, runs


def crowded():
    axes = {"a_long_name_for_an_axis_of_words": [f"a rather long value {n}" for n in range(9)]}
    axes |= {"learning_rate": [10 ** (-n / 5) for n in range(7)]}

    def strength(design, checkpoint):
        name, rate = design.values()
        return 0.2 + checkpoint * (0.02 * int(name[-1]) * (1 + rate))

    frame = runs(strength, axes=axes, seeds=2, spread=0.01, checkpoints=range(3))
    return frame.assign(node_hours=frame.node_hours * 10 ** (frame.index // 42 - 6.0))


def plots_of(sections):
    blocks = (block for section in sections if section for block in section.blocks)
    return [plot for block in blocks if isinstance(block, Plots) for plot in block.plots]


def visible_texts(figure):
    (axes,) = figure.axes
    unseen = {
        label
        for axis in (axes.xaxis, axes.yaxis)
        for tick in [*axis.get_major_ticks(), *axis.majorTicks, *axis.minorTicks]
        for label in (tick.label1, tick.label2)
    } - {tick.label1 for axis in (axes.xaxis, axes.yaxis) for tick in axis._update_ticks()}
    texts = (text for text in figure.findobj(Text) if text.get_visible() and text.get_text())
    return [text for text in dict.fromkeys(texts) if text not in unseen]


def check(plot):
    with plotting.styled():
        figure = plotting.laid_out(plot)
        figure.draw_without_rendering()
        boxes = [
            (
                text.get_text(),
                (Text if isinstance(text, Annotation) else type(text)).get_window_extent(text),
            )
            for text in visible_texts(figure)
        ]
    for text, box in boxes:
        assert figure.bbox.padded(1).contains(*box.min) and figure.bbox.padded(1).contains(
            *box.max
        ), (plot.name, text)
    for (first, one), (second, other) in itertools.combinations(boxes, 2):
        assert not one.padded(-1).overlaps(other.padded(-1)), (plot.name, first, second)
    (axes,) = figure.axes
    if not plot.name.startswith(
        "interaction"
    ):  # its axes are the parameters, and its title has the unit
        labels = [axes.get_xlabel(), *filter(None, [axes.get_ylabel()])]
        assert all(re.search(r"\(.+\)$", label) for label in labels), labels


@pytest.mark.parametrize(
    "make", [lambda: runs(learner, checkpoints=range(4)), hostile_runs, crowded]
)
def test_the_figures_of_an_imported_study(tmp_path, make):
    study = findings(imported(tmp_path, make(), HOSTILE[1]))
    plots = plots_of(build(study) for build in SECTIONS)
    assert {"ranking", "pareto", "effects", "interaction-1", "curves-1", "elo"} <= {
        p.name for p in plots
    }
    for plot in plots:
        check(plot)


def test_the_figures_of_a_sweep_and_of_a_comparison(swept_copy):
    db = imported(swept_copy, hostile_runs(), HOSTILE[3])
    ours, theirs = findings(db, "tiny"), findings(db, HOSTILE[3])
    plots = plots_of(build(ours) for build in SECTIONS)
    assert {"pareto-energy", "pareto-thinking", "phases", "policy-loss"} <= {p.name for p in plots}
    for plot in [*plots, *plots_of(comparison.sections([ours, theirs]))]:
        check(plot)


def test_names_stay_text_in_a_figure_whatever_the_users_settings(tmp_path):
    study = findings(imported(tmp_path, hostile_runs()))
    (plot,) = (p for p in plots_of(build(study) for build in SECTIONS) if p.name == "effects")
    with matplotlib.rc_context({"text.usetex": True}):
        files = plotting.render(plot)
    assert all(
        text in files["svg"].decode() for text in (r">$\frac{1$ &amp; &lt;b&gt;<", ">=SUM(A1)<")
    )
    assert files["png"].startswith(b"\x89PNG")
    assert files["pdf"].startswith(b"%PDF") and b"/Type3" not in files["pdf"]
