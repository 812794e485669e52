"""Sections on Elo ratings: the ladder against the cost of training, or a league of all designs."""

import itertools
from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from measure.league import MAX_FINALISTS
from measure.ranking import pareto_front
from measure.text import format_value, pluralize
from reports import answer, blocks, plotting
from reports.blocks import Block, PageSection, Plot, Plots, ReportTable, TableColumn
from reports.findings import Findings
from reports.plotting import BLUE, GREY
from reports.ratings import Ladder, League

_MAX_CHECKPOINTS_WITH_BARS = 40  # with more, bars and joining lines would hide the points
_MAX_PAIRINGS_LISTED = 900
_NOTABLE_OVERDISPERSION = 1.2
_LADDER_COSTS = {
    "train_node_hours": "Node-hours (of training)",
    "node_hours": "Node-hours (to the checkpoint)",
}
_FAMILY_MARKERS = "os^DvPX*<>ph1d"
# By the column of a move's cost: its figure's name, and what the cost is called.
_LEAGUE_PLOTS = {
    "think_seconds_per_move": ("league", "thinking time"),
    "joules_per_move": ("league-energy", "energy"),
}


def ladder_section(findings: Findings) -> PageSection | None:
    """Returns the checkpoints' ratings, as a table and against their cost."""
    if findings.league or len((ladder := findings.ladder).table) < 2:
        return None
    content: list[Block] = [" ".join(_ladder_sentences(findings))]
    if ladder.trained.checkpoint.nunique() > 1:
        caption = "Elo against the cost of training. Dashes mark the fixed opponents."
        content.append(Plots([Plot("elo", caption, partial(_draw_ladder, ladder), 4.2)]))
    return PageSection("Elo ratings", [*content, _ladder_table(findings)])


def _ladder_sentences(findings: Findings) -> Iterator[str]:
    if (ladder := findings.ladder).is_played:
        yield (
            "A win rate stops rising near 100%, and Elo does not. These ratings are from fresh "
            f"games against fixed opponents and each other, with {ladder.anchor} at 0."
        )
        return
    yield (
        "No ladder has been played, so these ratings come from the games against "
        f"{ladder.anchor} alone, and level off where nearly all of those are won."
    )
    if not (findings.study.is_imported or findings.study.is_self_reported):
        yield "`explore rate` plays one."


def _ladder_table(findings: Findings) -> ReportTable:
    ladder, table = findings.ladder, findings.ladder.table
    designs = [design if pd.isna(design) else findings.label(design) for design in table.design]
    fitted = table.where(table.name != ladder.anchor)
    columns = [
        blocks.text_column("Player", table.name),
        blocks.number_column("Elo", table.elo, blocks.format_whole),
        blocks.interval_column(fitted.elo_low, fitted.elo_high, blocks.format_whole, "fixed"),
        blocks.flag_column("Rests on a sweep", table.rests_on_sweep),
        blocks.count_column("Games", table.games),
        blocks.number_column(_LADDER_COSTS[ladder.cost], table[ladder.cost], missing=""),
        blocks.design_column(designs),
    ]
    caption = "The ratings. trial:7@2 is trial 7 at checkpoint 2. The intervals cover the games."
    if table.rests_on_sweep.any():
        caption += " Where one rests on a clean sweep, the true gap may be far larger."
    data = table.drop(columns="design")
    return ReportTable("elo", caption, data, columns, is_folded=not ladder.is_played)


def _draw_ladder(ladder: Ladder, axes: Axes) -> None:
    cost, rows = ladder.cost, ladder.trained.sort_values(ladder.cost)
    if len(rows) <= _MAX_CHECKPOINTS_WITH_BARS:
        paths = [own[[cost, "elo"]].to_numpy() for _, own in rows.groupby("trial")]
        axes.add_collection(LineCollection(paths, color=BLUE, linewidth=0.7, alpha=0.5))
        axes.vlines(rows[cost], rows.elo_low, rows.elo_high, BLUE, linewidth=0.7, alpha=0.3)
    [dots] = axes.plot(rows[cost], rows.elo, "o", color=BLUE, markersize=4, alpha=0.7, mew=0)
    opponents = ladder.opponents[::-1]
    for elo in opponents.elo:
        axes.axhline(elo, color=GREY, linestyle="--", linewidth=0.8, zorder=1)
    plotting.set_cost_axis(axes, cost, rows[cost])
    (low, high), transform = axes.get_ylim(), axes.get_yaxis_transform()
    ys = plotting.spread_apart(opponents.elo, (high - low) / 20, low, high)
    for name, y in zip(plotting.shorten_apart(opponents.name, 19), ys, strict=True):
        axes.text(1.01, y, name, size="small", va="center", transform=transform)
    axes.set_ylabel(_rating_label(ladder.anchor))
    plotting.label_panel(axes, "Elo against training", {"trained checkpoint": dots})


def _rating_label(anchor: str) -> str:
    return f"Rating (Elo above {plotting.shorten(anchor, 20)})"


def league_section(findings: Findings) -> PageSection | None:
    """Returns every design's Elo against the cost of a move, if the study has a league."""
    if (league := findings.league) is None:
        return None
    plots = []
    for cost, (name, label) in _LEAGUE_PLOTS.items():
        if (league.table[cost] > 0).any():
            caption = f"Elo against a move's {label}, with 95% intervals. The steps are the front."
            plots.append(Plot(name, caption, partial(_draw_league, league, cost), 5.4))
    content: list[Block] = [*_league_paragraphs(findings, league), Plots(plots)]
    if 1 < len(league.best_by_family) <= MAX_FINALISTS:
        content.append(_families_table(findings, league))
    if len(league.cross_table):
        content.append(_cross_table(findings, league))
    content += [_league_table(findings, league), _pairings_table(league)]
    return PageSection("The league", content)


def _league_paragraphs(findings: Findings, league: League) -> Iterator[str]:
    yield (
        f"Designs are ranked by Elo, with {league.anchor} at 0. All their games count: those of "
        "the evaluation, and those against each other. A design's seeds are pooled, and the "
        "intervals cover the luck of the games."
    )
    if league.unplayed_warning:
        yield league.unplayed_warning
    if league.overdispersion > _NOTABLE_OVERDISPERSION:
        yield (
            "One scale does not tell the whole story: some pairings go against it. Results stray "
            f"from the ratings {league.overdispersion**0.5:.1f} times as far as luck would take "
            "them, and the intervals are wider by as much."
        )
    if findings.study.learns:
        yield "A move's cost leaves out training, which the next fronts count."
    yield from answer.energy_warnings(findings.study)


def _elo_and_cost_columns(rows: pd.DataFrame) -> list[TableColumn]:
    return [
        *blocks.estimate_columns("Elo", rows, "elo", blocks.format_whole),
        blocks.number_column("Ms a move", 1000 * rows.think_seconds_per_move),
        blocks.number_column("Joules a move", rows.joules_per_move),
    ]


def _families_table(findings: Findings, league: League) -> ReportTable:
    rows, axis = league.best_by_family, league.families.name
    base, rest = format_value(league.families[rows.is_base.idxmax()]), rows.where(~rows.is_base)
    leads = rest.lead_low, rest.lead_high
    columns = [
        blocks.text_column(str(axis), league.families[rows.index]),
        *_elo_and_cost_columns(rows),
        blocks.number_column(f"Elo over {base}", rest.lead, blocks.format_signed, ""),
        blocks.interval_column(*leads, blocks.format_signed, "", "Its interval"),
        blocks.number_column(f"Cost as a multiple of {base}'s", rest.cost_ratio, missing=""),
        blocks.design_column(map(findings.label, rows.index)),
    ]
    caption = (
        f"What each {axis} buys: its best design beside the best with {base}. The best of many is "
        "flattered."
    )
    return ReportTable("league-best", caption, findings.to_export(rows), columns)


def _cross_table(findings: Findings, league: League) -> ReportTable:
    names, games, axis = league.finalists.name, league.cross_table, league.families.name
    scores = games.pivot(index="player", columns="opponent", values="score")
    scores = scores.reindex(index=names, columns=names)
    columns = [
        blocks.number_column("No.", range(1, len(names) + 1), str),
        blocks.text_column(str(axis or ""), league.families[names.index]),
        *(
            blocks.number_column(str(number), 100 * scores[name], blocks.format_whole, "–")
            for number, name in enumerate(names, 1)
        ),
        blocks.design_column(map(findings.label, names.index)),
    ]
    fewest = int(games.games.min())
    caption = (
        "The cross table: each row's score against each column, in percent, with colours by "
        f"turns. A score is from at least {pluralize(fewest, 'game')}, which leave an even one "
        f"±{98 / fewest**0.5:.0f} points. The finalists were chosen by their evaluations, for each "
        f"{axis} if there was room."
    )
    data = scores.rename_axis(index="player").reset_index()
    return ReportTable("cross-table", caption, data, columns)


def _league_table(findings: Findings, league: League) -> ReportTable:
    top = league.table.head(blocks.MAX_TABLE_ROWS)
    columns = [
        blocks.count_column("Rank", range(1, len(top) + 1)),
        *_elo_and_cost_columns(top),
        *blocks.parameter_columns(findings.pooled.parameters.iloc[top.index]),
        blocks.flag_column("On the front", top.on_front),
        blocks.number_column("Chance on front", top.chance_on_front, blocks.format_chance),
        blocks.number_column("Chance of being best", top.chance_best, blocks.format_chance),
        blocks.flag_column("Rests on a sweep", top.rests_on_sweep),
        blocks.count_column("Games", top.games),
        blocks.text_column("Agent", top.name),
    ]
    caption, data = blocks.designs_caption(len(league.table)), findings.to_export(league.table)
    return ReportTable("league", caption, data, columns, has_filter=True)


def _pairings_table(league: League) -> ReportTable:
    data, top = league.pairings, league.pairings.head(_MAX_PAIRINGS_LISTED)
    win_rates = top.win_rate_low, top.win_rate_high
    columns = [
        blocks.text_column("Agent", top.player),
        blocks.text_column("Opponent", top.opponent),
        *blocks.outcome_columns(top),
        blocks.interval_column(*win_rates, heading="Win rate, 95% interval"),
    ]
    caption = "The pairings. The file has all." if len(top) < len(data) else "The pairings."
    return ReportTable("league-pairings", caption, data, columns, has_filter=True, is_folded=True)


def _draw_league(league: League, cost: str, axes: Axes) -> None:
    table, legend = league.table[league.table[cost] > 0], {}
    labels = league.families[table.index].map(lambda v: "design" if pd.isna(v) else format_value(v))
    if labels.nunique() > len(_FAMILY_MARKERS):
        labels[:] = "design"
    families = table.groupby(labels, sort=False)
    colours = itertools.cycle(colour for colour, _ in plotting.SERIES)
    for (label, rows), colour, marker in zip(families, colours, _FAMILY_MARKERS, strict=False):
        axes.vlines(rows[cost], rows.elo_low, rows.elo_high, colour, linewidth=0.8, alpha=0.35)
        [legend[label]] = axes.plot(rows[cost], rows.elo, marker, color=colour, markersize=4.5)
    front = table.iloc[pareto_front(table[cost], table.elo)]
    axes.step(front[cost], front.elo, where="post", color=GREY, linewidth=1, zorder=1)
    plotting.set_cost_axis(axes, cost, table[cost])
    axes.set_ylabel(_rating_label(league.anchor))
    axes.grid()
    plotting.label_panel(axes, f"Elo against {_LEAGUE_PLOTS[cost][1]}", legend)
