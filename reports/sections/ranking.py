"""Sections on the designs' results: their ranking, their speeds, and the best one's games."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from measure.results import to_rows
from measure.text import format_list, format_value, join_words
from measure.units import format_number
from reports import answer, blocks, plotting
from reports.blocks import Block, PageSection, Plot, Plots, ReportTable, TableColumn
from reports.data import with_intervals
from reports.findings import Findings

_MAX_DESIGNS_DRAWN = 10


def ranking_section(findings: Findings) -> PageSection | None:
    """Returns the designs in order of strength, unless a league ranks them."""
    study, designs = findings.study, findings.designs
    if designs.empty or findings.league:
        return None
    data, label = findings.to_export(designs), findings.ranking_label
    if findings.playoff:
        scores = designs[with_intervals("playoff_score")].set_axis(
            ["strength", "low", "high"], axis=1
        )
        designs = designs.assign(**scores)
    top, drawn = designs.head(blocks.MAX_TABLE_ROWS), designs.head(_MAX_DESIGNS_DRAWN)
    text = (
        f"Designs are ranked by the {label} that a new seed is expected to have. That comes from "
        "one model of all the results, which shares evidence between like designs and discounts "
        "luck. Those that may be best form a set that holds the truly best design 95 times in 100, "
        "however many were tried."
    )
    caption, key = f"The best {len(drawn)} of {len(designs):,} designs, with 95% intervals.", []
    if study.axes:
        caption += f" Each is named by its {join_words(list(study.axes))}."
        key = [["Named by:", *study.axes]]
    draw = partial(_draw_ranking, findings, drawn)
    plot = Plot("ranking", caption, draw, 1.5 + 0.38 * len(drawn), key)
    columns = [
        blocks.count_column("Rank", range(1, len(top) + 1)),
        *blocks.strength_columns(
            f"Expected ({'in the play-off' if findings.playoff else 'by the model'})",
            top,
            study.format_strength,
        ),
        blocks.number_column(
            f"{study.metric_heading} (observed)", top.observed, study.format_strength
        ),
        *blocks.parameter_columns(findings.pooled.parameters.iloc[top.index]),
        blocks.flag_column("May be best", top.may_be_best, "no"),
        blocks.number_column("Chance of being best", top.chance_best, blocks.format_chance),
        blocks.number_column("Retested", top.fresh, blocks.format_percent, ""),
        blocks.number_column("Untrained", top.untrained, study.format_strength, ""),
        blocks.count_column("Seeds", top.seeds),
        blocks.count_column("In the finals", top.finals_seeds.where(top.finals_seeds > 0), ""),
        blocks.count_column("Failed or pruned", top.lost_seeds.where(top.lost_seeds > 0), ""),
        blocks.number_column("Node-hours (mean trial)", top.node_hours),
        blocks.text_column("Trials", top.trials.map(format_list)),
    ]
    caption = blocks.designs_caption(len(designs))
    if top.fresh.notna().any():
        caption += " Retested is the same networks' result on new openings, as both colours."
    table = ReportTable("ranking", caption, data, columns, has_filter=len(top) > len(drawn))
    return PageSection("Ranking", [text, *answer.variance_warnings(findings), Plots([plot]), table])


def _draw_ranking(findings: Findings, designs: pd.DataFrame, axes: Axes) -> None:
    designs, legend = designs.assign(y=range(len(designs))), {}
    observed = "observed at the budget" if findings.standings.has_horizon else "observed"
    for rows, label, colour, marker in [
        (designs[designs.may_be_best], "may be best", plotting.BLUE, "o"),
        (designs[~designs.may_be_best], "is not", plotting.GREY, "s"),
    ]:
        if len(rows):
            axes.hlines(rows.y, rows.low, rows.high, colour, linewidth=1.5)
            [legend[label]] = axes.plot(rows.strength, rows.y, marker, color=colour, clip_on=False)
    for rates, label, colour, marker in [
        (designs.observed, observed, plotting.RED, "D"),
        (designs.untrained, "untrained", plotting.INK, "x"),
    ]:
        if rates.notna().any() and not findings.playoff:
            [legend[label]] = axes.plot(rates, designs.y, marker, c=colour, ms=4.5, clip_on=False)
    names = (
        ", ".join(format_value(value) for value in values if value is not None) or "the only design"
        for values in to_rows(findings.pooled.parameters.iloc[designs.index])
    )
    for y, name in enumerate(plotting.shorten_apart(names, plotting.letters_across(axes) - 2)):
        axes.text(
            0, y - 0.2, f"{y + 1}. {name}", size="small", transform=axes.get_yaxis_transform()
        )
    if findings.study.is_rate:
        axes.set_xlim(*np.clip(axes.get_xlim(), 0, 1))
    axes.set(ylim=(len(designs) - 0.5, -0.8), yticks=[])
    label = "Play-off score (%)" if findings.playoff else plotting.strength_label(findings.study)
    axes.set_xlabel(label)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    plotting.use_strength_ticks(axes.xaxis, findings.study)
    plotting.label_panel(axes, "The best designs", legend)


def finals_section(findings: Findings) -> PageSection | None:
    """Returns the seeds of the finals, if there were any."""
    results, standings = findings.study.results, findings.standings
    if results.finals.empty:
        return None
    rows = results.trials[results.trials.trial.isin(results.finals.index)]
    rows = rows.drop(columns="repeat").assign(finals_stage=rows.trial.map(results.finals))
    multiples = pd.Series([2 ** results.long_seeds.get(n, 0) for n in rows.trial], rows.index)
    rows = rows.assign(budget_multiple=multiples)
    text = (
        "In the race, new seeds went to the leader and its chief rivals, and count in the ranking. "
        "The confirmation seeds that end the study are held out, and give the headline."
    )
    columns = [
        blocks.number_column("Trial", rows.trial, str),
        blocks.text_column("Stage", rows.finals_stage),
        blocks.count_column("Times the budget", multiples.where(multiples > 1), ""),
        blocks.flag_column("Held out", rows.trial.isin(standings.held_out)),
        blocks.text_column("State", rows.state),
        blocks.number_column(
            findings.study.metric_heading, rows[results.metric], findings.study.format_strength
        ),
        *blocks.parameter_columns(rows[list(results.axes)]),
    ]
    table = ReportTable("finals", "Each seed's result.", rows, columns, is_folded=True)
    return PageSection("Finals", [text, table])


def throughput_section(findings: Findings) -> PageSection | None:
    """Returns how fast each design simulates games, if the study's players simulate any."""
    study, designs = findings.study, findings.designs
    if "games_per_second" not in designs:
        return None
    designs = designs.dropna(subset="games_per_second")
    designs = designs.sort_values("games_per_second", ascending=False)
    top = designs.head(blocks.MAX_TABLE_ROWS)
    speeds = findings.pooled.speeds.games_per_second.agg(["min", "max"]).reindex(top.index)
    slowest, fastest = (speeds[end].where(top.seeds > 1) for end in ("min", "max"))
    columns = [
        *blocks.parameter_columns(findings.pooled.parameters.iloc[top.index]),
        blocks.number_column("Games a second", top.games_per_second, _format_speed),
        blocks.interval_column(slowest, fastest, _format_speed, "", "Slowest to fastest seed"),
        blocks.number_column("Joules a game", top.joules_per_game),
        blocks.number_column("Ms a move", 1000 * top.think_seconds_per_move),
        *blocks.strength_columns(study.metric_heading, top, study.format_strength),
    ]
    text = (
        "A game here is one simulated game, from the position at hand to its end. The time and "
        "the energy are those of the player's own thinking, on one worker. A batch is filled from "
        "the decisions of one evaluation, so with few simulated games it stays below its size."
    )
    paragraph = " ".join([text, *answer.energy_warnings(study)])
    caption = "Strength against simulated games a second, with 95% intervals."
    plot = Plot("throughput", caption, partial(_draw_throughput, findings, designs))
    table = ReportTable("throughput", "The fastest first.", findings.to_export(designs), columns)
    return PageSection("Simulated games", [paragraph, Plots([plot]), table])


def _format_speed(speed: float) -> str:
    """Returns a speed to three significant figures, since a timing is good for no more."""
    return blocks.format_whole(float(f"{speed:.3g}")) if speed >= 100 else format_number(speed)


def _draw_throughput(findings: Findings, designs: pd.DataFrame, axes: Axes) -> None:
    """Draws strength against speed, coloured by the first axis that has few enough values."""
    values, legend = findings.pooled.parameters.iloc[designs.index], {}
    axis = next((a for a in values if 1 < values[a].nunique() <= len(plotting.SERIES)), None)
    labels = [f"{axis}={format_value(value)}" for value in values[axis]] if axis else "design"
    groups = designs.assign(label=labels).groupby("label")
    for (label, rows), (colour, marker) in zip(groups, plotting.SERIES, strict=False):
        axes.vlines(rows.games_per_second, rows.low, rows.high, colour, linewidth=1, alpha=0.5)
        [legend[label]] = axes.plot(rows.games_per_second, rows.strength, marker, c=colour, ms=4.5)
    plotting.set_cost_axis(axes, "games_per_second", designs.games_per_second)
    plotting.set_strength_axis(axes, findings.study)
    plotting.label_panel(axes, "Strength against speed", legend)


def by_side_section(findings: Findings) -> PageSection | None:
    """Returns the best design's games as each colour, and under rules new to it."""
    study, games, transfer = findings.study, findings.by_side, findings.transfer
    if games.empty:
        return None
    setting, stage = study.transfer_setting, ", at its last checkpoint" if study.learns else ""
    text = (
        f"These are the games of {findings.label(findings.designs.index[0])}{stage}. "
        f"{study.sides[0]} moves first. The intervals cover the luck of the games, and not that of "
        "the seeds. `explore rate` plays more, and any pairing that the run had no time for."
    )
    rules = f", on the {setting} {study.settings[f'evaluate.rules.{setting}']}" if setting else ""
    caption = f"Against each opponent, as each colour{rules}."
    if not games.is_fresh.all():
        caption += " The evaluation's games chose this design, and so flatter it."
    if games.is_fresh.any():
        caption += (
            " Later games pool the retest with the ladder, so they differ from the ranking's."
        )
    kinds = games.is_fresh.map({True: "later", False: "evaluation"})
    columns = [*_by_side_columns(games), blocks.text_column("Games", kinds)]
    content: list[Block] = [text, ReportTable("by-side", caption, games, columns)]
    if setting and len(transfer):
        values = blocks.text_column(setting.capitalize(), transfer[setting])
        caption = f"On another {setting}{', which it was not trained on' if study.learns else ''}."
        columns = [values, *_by_side_columns(transfer)]
        content.append(ReportTable("transfer", caption, transfer, columns))
    elif setting:
        content.append(f"It has played on no other {setting} yet.")
    return PageSection("The best design by colour", content)


def _by_side_columns(rows: pd.DataFrame) -> list[TableColumn]:
    return [
        blocks.text_column("Opponent", rows.opponent),
        blocks.text_column("Colour", rows.side),
        *blocks.outcome_columns(rows),
        *blocks.estimate_columns("Win rate", rows, "win_rate"),
        blocks.number_column("Score", rows.score, blocks.format_percent),
        blocks.count_column("Seeds", rows.seeds),
    ]
