"""A league: every design's Elo against the cost of a move, and the cross table."""

import itertools
from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from measure.league import MAX_FINALISTS
from measure.ranking import pareto_front
from measure.text import format_value, pluralize
from reports import blocks, plotting
from reports.blocks import (
    Block,
    Column,
    Plot,
    Plots,
    ReportTable,
    Section,
    Text,
    chance,
    signed,
    whole,
)
from reports.findings import Findings
from reports.league import League

_LISTED = 300
_PLOTS = {
    "think_seconds_per_move": ("league", "thinking time"),
    "joules_per_move": ("league-energy", "energy"),
}
_MARKERS = "os^DvPX*<>ph1d"
_NOTABLE_MISFIT = 1.2


def section(findings: Findings) -> Section | None:
    if (league := findings.league) is None:
        return None
    plots = [
        Plot(
            name,
            f"Elo against a move's {words}, with 95% intervals. The steps are the front.",
            partial(_draw, findings, league, cost),
            inches_high=5.4,
        )
        for cost, (name, words) in _PLOTS.items()
        if (league.table[cost] > 0).any()
    ]
    content: list[Block] = [*map(Text, _words(findings, league)), Plots(plots)]
    if 1 < len(league.champions) <= MAX_FINALISTS:
        content.append(_champions(findings, league))
    if len(league.cross_table):
        content.append(_cross_table(findings, league))
    return Section("The league", [*content, _ranking(findings, league), _pairings(league)])


def _words(findings: Findings, league: League) -> Iterator[str]:
    yield (
        f"Designs are ranked by Elo, with {league.anchor} at 0. All their games count: those of "
        "the evaluation, and those against each other. A design's seeds are pooled, and the "
        "intervals cover the luck of the games."
    )
    if league.shortfall:
        yield league.shortfall
    if league.misfit > _NOTABLE_MISFIT:
        yield (
            "One scale does not tell the whole story: some pairings go against it. Results stray "
            f"from the ratings {league.misfit**0.5:.1f} times as far as luck would take them, and "
            "the intervals are wider by as much."
        )
    if findings.study.learns:
        yield "A move's cost leaves out training, which the next fronts count."
    if findings.study.status["energy_method"] != "measured":
        yield "Energy is not wholly read from a counter here, so joules follow from the time."


def _strength_and_cost(rows: pd.DataFrame) -> list[Column]:
    return [
        blocks.numbers("Elo", rows.elo, whole),
        blocks.ranges("95% interval", rows.elo_low, rows.elo_high, whole),
        blocks.numbers("Ms a move", 1000 * rows.think_seconds_per_move),
        blocks.numbers("Joules a move", rows.joules_per_move),
    ]


def _champions(findings: Findings, league: League) -> ReportTable:
    rows, axis = league.champions, league.families.name
    base, others = format_value(league.families[rows.is_base.idxmax()]), rows.where(~rows.is_base)
    columns = [
        blocks.texts(str(axis), league.families[rows.index]),
        *_strength_and_cost(rows),
        blocks.numbers(f"Elo over {base}", others.lead, signed, ""),
        blocks.ranges("Its interval", others.lead_low, others.lead_high, signed, ""),
        blocks.numbers(f"Cost as a multiple of {base}'s", others.cost_ratio, missing=""),
        blocks.texts("Design", map(findings.label, rows.index)),
    ]
    caption = (
        f"What each {axis} buys: its best design beside the best with {base}. The best of many is "
        "flattered."
    )
    return ReportTable("league-best", caption, findings.to_export(rows), columns)


def _cross_table(findings: Findings, league: League) -> ReportTable:
    rows, games = league.finalists, league.cross_table
    scores = games.pivot(index="player", columns="opponent", values="score")
    scores = scores.reindex(index=rows.name, columns=rows.name)
    numbers = range(1, len(rows) + 1)
    families = league.families[rows.index]
    columns = [
        blocks.numbers("No.", numbers, str),
        blocks.texts(str(families.name or ""), families),
        *(
            blocks.numbers(str(number), 100 * scores[name], whole, "–")
            for number, name in zip(numbers, rows.name, strict=True)
        ),
        blocks.texts("Design", map(findings.label, rows.index)),
    ]
    fewest = int(games.games.min())
    caption = (
        "The cross table: each row's score against each column, in percent, with colours by "
        f"turns. A score is from at least {pluralize(fewest, 'game')}, which leave an even one "
        f"±{98 / fewest**0.5:.0f} points. The finalists were chosen by their evaluations, for each "
        f"{families.name} if there was room."
    )
    return ReportTable(
        "cross-table", caption, scores.rename_axis(index="player").reset_index(), columns
    )


def _ranking(findings: Findings, league: League) -> ReportTable:
    table, top = league.table, league.table.head(_LISTED)
    columns = [
        blocks.numbers("Rank", range(1, len(top) + 1), whole),
        *_strength_and_cost(top),
        *blocks.parameters(findings.pools.parameters.iloc[top.index]),
        blocks.texts("On the front", top.on_front.map({True: "yes", False: ""})),
        blocks.numbers("Chance on front", top.chance_on_front, chance),
        blocks.numbers("Chance of being best", top.chance_best, chance),
        blocks.texts("Rests on a sweep", top.rests_on_sweep.map({True: "yes", False: ""})),
        blocks.numbers("Games", top.games, whole),
        blocks.texts("Agent", top.name),
    ]
    caption = (
        f"The first {_LISTED} designs; the file has all."
        if len(table) > _LISTED
        else "All designs."
    )
    return ReportTable("league", caption, findings.to_export(table), columns, has_filter=True)


def _pairings(league: League) -> ReportTable:
    rows = league.pairings.head(3 * _LISTED)
    columns = [
        blocks.texts("Agent", rows.player),
        blocks.texts("Opponent", rows.opponent),
        blocks.numbers("Won", rows.wins, whole),
        blocks.numbers("Drawn", rows.draws, whole),
        blocks.numbers("Lost", rows.losses, whole),
        blocks.ranges(
            "Win rate, 95% interval", rows.win_rate_low, rows.win_rate_high, blocks.percent
        ),
    ]
    caption = "The pairings." + " The file has all." * (len(rows) < len(league.pairings))
    return ReportTable("league-pairings", caption, league.pairings, columns, True, is_folded=True)


def _draw(findings: Findings, league: League, cost: str, axes: Axes) -> None:
    table = league.table[league.table[cost] > 0]
    families = league.families[table.index].map(
        lambda each: "design" if pd.isna(each) else format_value(each)
    )
    if families.nunique() > len(_MARKERS):
        families[:] = "design"
    colours = itertools.cycle(colour for colour, _ in plotting.SERIES)
    groups, handles = table.groupby(families, sort=False), []
    for (_, rows), colour, marker in zip(groups, colours, _MARKERS, strict=False):
        axes.vlines(rows[cost], rows.elo_low, rows.elo_high, colour, linewidth=0.8, alpha=0.35)
        handles += axes.plot(rows[cost], rows.elo, marker, color=colour, markersize=4.5)
    best = table.iloc[pareto_front(table[cost].to_numpy(), table.elo.to_numpy())].sort_values(cost)
    axes.step(best[cost], best.elo, where="post", color=plotting.GREY, linewidth=1, zorder=1)
    plotting.cost_axis(axes, cost, table[cost])
    axes.set_ylabel(f"Rating (Elo above {plotting.shortened(league.anchor, 20)})")
    axes.grid()
    plotting.title(axes, f"Elo against {_PLOTS[cost][1]}")
    plotting.legend(axes, handles, list(families.unique()))
