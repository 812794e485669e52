"""Every figure of several studies, as laid out: its labels are apart, whole and have units."""

import itertools
import re

import matplotlib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Annotation, Text

from reports import comparison, plotting
from reports.blocks import plots_in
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
    return plots_in(filter(None, sections))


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


def check(plot, draw=plotting.draw_figure):
    with plotting.report_style():
        figure = draw(plot)
        figure.draw_without_rendering()
        boxes = [
            (
                text.get_text(),
                (Text if isinstance(text, Annotation) else type(text)).get_window_extent(text),
            )
            for text in visible_texts(figure)
        ]
    for text, box in boxes:
        assert all(figure.bbox.padded(1).contains(*at) for at in (box.min, box.max)), (
            plot.name,
            text,
        )
    for (first, one), (second, other) in itertools.combinations(boxes, 2):
        assert not one.padded(-1).overlaps(other.padded(-1)), (plot.name, first, second)
    (axes,) = figure.axes
    # An interaction's axes are parameters, and its title has the unit.
    if not plot.name.startswith("interaction"):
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
    for plot in plots:
        check(plot, plotting.draw_column_figure)


def test_names_stay_text_in_a_figure_whatever_the_users_settings(tmp_path):
    study = findings(imported(tmp_path, hostile_runs()))
    (plot,) = (p for p in plots_of(build(study) for build in SECTIONS) if p.name == "effects")
    with matplotlib.rc_context({"text.usetex": True}):
        files = plotting.render(plot).files
    assert all(
        text in files["svg"].decode() for text in (r">$\frac{1$ &amp; &lt;b&gt;<", ">=SUM(A1)<")
    )
    assert files["png"].startswith(b"\x89PNG")
    assert files["pdf"].startswith(b"%PDF") and b"/Type3" not in files["pdf"]


def test_labels_are_moved_apart_and_shortened_in_the_middle():
    assert plotting.spread_apart([0, 1, 50, 99, 100], 10, 0, 100) == [0, 10, 50, 90, 100]
    assert plotting.shorten("residual-net-large", 10) == "resid…arge"
    assert plotting.shorten("small", 10) == "small"


@given(st.lists(st.text("ab", max_size=30), max_size=8), st.integers(8, 20))
def test_texts_that_differ_get_short_labels_that_differ(middles, length):
    texts = [f"a long start {middle} and a long end" for middle in middles]
    labels = plotting.shorten_apart(texts, length)
    assert len(set(labels)) == len(set(texts)) and all(len(label) <= length for label in labels)
