"""Sections on what training changes: learning curves, habits, features and regaining strength."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from measure.text import join_words, pluralize
from measure.units import format_energy, format_number
from reports import answer, blocks, plotting
from reports.blocks import PageSection, Plot, Plots, ReportTable
from reports.data import with_intervals
from reports.effects import ALL_TRIALS
from reports.findings import Findings
from reports.learning import FROM_NOTHING
from reports.sections import pareto

_MAX_CURVE_PLOTS, _MAX_REGAINING_PLOTS = 6, 4


def curves_section(findings: Findings) -> PageSection | None:
    """Returns a learning curve for each value of each axis, if trials have several checkpoints."""
    rows = findings.pooled.points.dropna(subset="checkpoint")
    if rows.stage.nunique() < 2 or findings.designs.empty:
        return None
    cost = next((c for c in ("train_seconds", "node_hours") if rows[c].notna().all()), None)
    if (curves := findings.effects.curves(rows, cost or "checkpoint")).empty:
        return None
    names, plots = list(dict.fromkeys(curves.axis)), []
    for number, name in enumerate(names[:_MAX_CURVE_PLOTS], 1):
        caption = f"Learning curves by {name}." if name else f"Learning curves of {ALL_TRIALS}."
        draw = partial(_draw_curves, findings, curves, name, cost)
        plots.append(Plot(f"curves-{number}", caption, draw, 3.5))
    text = (
        "Each curve is the model's mean over all designs, with the other axes held level. The "
        "bands are 95% intervals."
    )
    if undrawn := names[_MAX_CURVE_PLOTS:]:
        text += f" Only the table has {join_words(undrawn)}."
    study, strengths = findings.study, curves.assign(strength=curves["mean"])
    columns = [
        blocks.text_column("Axis", curves.axis),
        blocks.text_column("Value", curves.value),
        blocks.number_column("Checkpoint", curves.checkpoint, str),
        *blocks.strength_columns(study.metric_heading, strengths, study.format_strength),
    ]
    data = curves.rename(columns={"x": cost}) if cost else curves.drop(columns="x")
    table = ReportTable("curves", "The curves' points.", data, columns, is_folded=True)
    return PageSection("Learning curves", [text, Plots(plots), table])


def _draw_curves(
    findings: Findings, curves: pd.DataFrame, name: str, cost: str | None, axes: Axes
) -> None:
    """Draws the curves of one axis. If it has more values than colours, those that end best."""
    # All the axes' panels get the same limits.
    axes.update_datalim([(curves.x.min(), curves.low.min()), (curves.x.max(), curves.high.max())])
    curves, legend = curves[curves.axis == name], {}
    ends = findings.study.sign * curves.groupby("value", sort=False)["mean"].last()
    values = ends.index[ends.index.isin(ends.nlargest(len(plotting.SERIES)).index)]
    for value, style in zip(values, plotting.SERIES, strict=False):
        line = curves[curves.value == value]
        legend[value] = plotting.draw_curve(axes, line.x, line["mean"], line.low, line.high, style)
    pareto.draw_untrained(findings, axes, legend)
    if cost:
        plotting.set_cost_axis(axes, cost, curves.x, log=False)
    else:
        axes.set_xlabel("Checkpoint (number)")
    plotting.set_strength_axis(axes, findings.study)
    selection = f" (the best {len(values)})" if len(values) < len(ends) else ""
    plotting.label_panel(axes, f"{name or 'Learning curve'}{selection}", legend)


def habits_section(findings: Findings) -> PageSection | None:
    """Returns what the draft's networks place early as they train, as in the ArlaZero poster."""
    if (habits := findings.habits).empty:
        return None
    text = (
        "How often the networks chose each kind of character in their first three placements, in "
        "the games of their evaluations. The dashed line is how often a random player would have, "
        "from the same hands. The bands are 95% intervals over the trials."
    )
    plots = [
        Plot(f"habits-{number}", f"{name.capitalize()}.", partial(_draw_habit, name, rows), 3.5)
        for number, (name, rows) in enumerate(habits.groupby("habit"), 1)
    ]
    columns = [
        blocks.text_column("Habit", habits.habit),
        blocks.text_column("Of", habits.group),
        blocks.number_column("Checkpoint", habits.checkpoint, str),
        blocks.count_column("Trials", habits.trials),
        *blocks.estimate_columns("Share", habits, "share"),
        blocks.number_column("By chance", habits.by_chance, blocks.format_percent),
    ]
    table = ReportTable("habits", "The curves' points.", habits, columns, is_folded=True)
    return PageSection("What is placed early", [text, Plots(plots), table])


def _draw_habit(name: str, rows: pd.DataFrame, axes: Axes) -> None:
    legend = {}
    for (group, line), style in zip(rows.groupby("group"), plotting.SERIES, strict=False):
        shares = line.share, line.share_low, line.share_high
        legend[group] = plotting.draw_curve(axes, line.train_seconds, *shares, style)
    chance = rows.groupby("checkpoint")[["train_seconds", "by_chance"]].mean().to_numpy()
    [legend["by chance"]] = axes.plot(*chance.T, "--", color=plotting.INK, linewidth=1)
    plotting.set_cost_axis(axes, "train_seconds", rows.train_seconds, log=False)
    plotting.set_rate_axis(axes, "Share of early placements (%)")
    plotting.label_panel(axes, name.capitalize(), legend)


def features_section(findings: Findings) -> PageSection | None:
    """Returns how the draft's relevance head weighs each feature, as in the ArlaZero poster."""
    if (features := findings.features).empty:
        return None
    text = (
        "A feature's effect is what one standard deviation more of it adds to a move's logit, on "
        "positions from the last evaluation, with the other features and the board held as they "
        "are. Features that go together, such as grade and attack, share the credit as training "
        "happened to split it. Its weight is the root mean square of its weights in the head's "
        "first layer, which has no sign."
    )
    trials, height = int(features.trials.max()), 1.2 + 0.17 * len(features)
    intervals = ", with 95% intervals" if trials > 1 else ""
    caption = f"Each feature, by the mean of {pluralize(trials, 'trial')}{intervals}."
    plots = [
        Plot(f"feature-{name}s", caption, partial(_draw_features, features, name, label), height)
        for name, label in [
            ("effect", "Effect on a move (logits for one SD)"),
            ("weight", "First-layer weights (root mean square)"),
        ]
    ]
    signed = partial(blocks.format_signed, places=3)
    weights = features.weight_low, features.weight_high
    columns = [
        blocks.text_column("Feature", features.feature),
        blocks.number_column("Effect", features.effect, signed),
        blocks.interval_column(features.effect_low, features.effect_high, signed, ""),
        blocks.number_column("Weight", features.weight),
        blocks.interval_column(*weights, "{:.3f}".format, "", "Its 95% interval"),
    ]
    table = ReportTable("features", "The figures' points.", features, columns, is_folded=True)
    return PageSection("What the relevance head weighs", [text, Plots(plots), table])


def _draw_features(features: pd.DataFrame, name: str, label: str, axes: Axes) -> None:
    ys = range(len(features))
    axes.axvline(0, color=plotting.GREY, linewidth=0.8)
    axes.hlines(ys, features[f"{name}_low"], features[f"{name}_high"], color=plotting.BLUE)
    axes.plot(features[name], ys, "o", color=plotting.BLUE, markersize=4)
    axes.set_yticks(ys, features.feature)
    axes.set(ylim=(len(features) - 0.4, -0.6), xlabel=label)
    axes.grid()
    plotting.label_panel(axes, f"Each feature's {name}", {})


def regaining_section(findings: Findings) -> PageSection | None:
    """Returns training on from an old checkpoint beside training from nothing, if any did so."""
    if (starts := findings.regaining.table).empty:
        return None
    text = (
        "Each of these designs starts from another trial's checkpoint. Its old strength is what "
        "that checkpoint scores under its own rules, and the curves are under this study's. The "
        "costs here are of new training alone, while the fronts and the Elo line add what the "
        "checkpoint had cost. A cost is read off between checkpoints, and its 95% interval holds "
        "the costs at which the curve cannot be told from the old strength. All seeds meet the "
        "same openings, and it leaves out some of the luck of those. A change of rules may also "
        "change what any player can score."
    )
    if starts.seeds.min() == 1:
        text += " With one seed, an interval covers only the luck of the games, and is too narrow."
    if not (starts.start == FROM_NOTHING).any():
        text += " To compare them with training from nothing, add `none` to the axis init_from."
    plots, drawn = [], list(starts.groupby("design"))[:_MAX_REGAINING_PLOTS]
    for number, (design, rows) in enumerate(drawn, 1):
        caption = f"{findings.label(design)}. The bands are 95% intervals."
        draw = partial(_draw_regaining, findings, rows)
        plots.append(Plot(f"regaining-{number}", caption, draw, 3.5))
    columns = [
        blocks.design_column(map(findings.label, starts.design)),
        blocks.text_column("From", starts.start),
        blocks.count_column("Seeds", starts.seeds),
    ]
    for heading, name in [("Old", "old"), ("At once", "first"), ("At the end", "last")]:
        rates = starts[with_intervals(name)].to_numpy()
        cells = [f"{rate:.1%} ({100 * low:.1f} to {100 * high:.1f})" for rate, low, high in rates]
        columns.append(blocks.number_column(heading, starts[name])._replace(cells=cells))
    for heading, cost, formatter in [
        ("Node-hours to regain", "node_hours", format_number),
        ("Energy to regain", "energy_mwh", format_energy),
    ]:
        cells = [answer.format_regaining_cost(row, cost, formatter) for _, row in starts.iterrows()]
        columns.append(blocks.number_column(heading, starts[cost])._replace(cells=cells))
    caption = "Strengths and costs, with their 95% intervals."
    table = ReportTable("regaining", caption, findings.to_export(starts), columns)
    return PageSection("Regaining the old strength", [text, Plots(plots), table])


def _draw_regaining(findings: Findings, rows: pd.DataFrame, axes: Axes) -> None:
    first, labels, legend = rows.iloc[0], ["from the checkpoint", "from nothing"], {}
    for trials, label, style in zip(rows.trials, labels, plotting.SERIES, strict=False):
        costs, curve = findings.regaining.curve(trials)
        means, lows, highs = curve.clipped()
        legend[label] = plotting.draw_curve(axes, costs, means, lows, highs, style)
    axes.axhspan(first.old_low, first.old_high, color=plotting.GREY, alpha=0.13, linewidth=0)
    legend["old strength"] = axes.axhline(first.old, color=plotting.INK, linestyle="--", lw=1)
    plotting.set_cost_axis(axes, "train_node_hours", rows.trained_node_hours, log=False)
    plotting.set_strength_axis(axes, findings.study)
    plotting.label_panel(axes, findings.label(first.design), legend)
