"""Words a study's findings as the answer, with which the page opens and which commands print.

A `row` here is one design or point of `Findings`: a Series, or a tuple from `itertuples`.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from measure.text import format_list, join_words, pluralize
from measure.units import format_energy, format_mass, format_node_time, format_number
from reports.blocks import UNKNOWN, Formatter, Statement, format_chance, format_whole
from reports.data import StudyData, with_intervals
from reports.findings import Findings
from reports.learning import FROM_CHECKPOINT
from reports.pooling import SeedSpread
from reports.ratings import League
from reports.recommendation import (
    assumed_spread,
    best_design,
    ceiling,
    certainty,
    cheapest,
    effect_sentences,
    expectation,
    missed_horizon,
    next_step,
)

_MAX_LEAGUE_RIVALS_NAMED = 8
_MAX_REGAINING_NAMED = 4
_MAX_CPU_SHARE = 1.1  # of the reserved CPU time; a trial that used more was undercharged
_NO_RIVAL = "There is no other design to compare it with."


def answer(findings: Findings) -> list[Statement]:
    """Returns the statements of the answer that `findings` give, in order."""
    study, league = findings.study, findings.league
    has_pick = len(findings.designs) > 0 and not league
    statements = [*_league_ranking(findings, league)] if league else [best_design(findings)]
    if has_pick:
        statements += [*missed_horizon(findings), expectation(findings), certainty(findings)]
        statements += ceiling(findings)
    statements += _what_matters(findings)
    if has_pick:
        statements += [*cheapest(findings), *_unusable_weights(findings)]
    statements += [*_mixed_scoring(study), *_self_reported(study), *_regaining(findings)]
    statements += [spend(study), full_space(study), *saving(study)]
    return [*statements, *next_step(findings)] if has_pick else statements


def _unusable_weights(findings: Findings) -> Iterator[Statement]:
    """Yields which of the best design's weights are missing or changed, if any are."""
    if findings.designs.empty:
        return
    trials = findings.designs.trials.iloc[0]
    if faults := [*filter(None, map(findings.study.weights_fault, map(int, trials)))]:
        text = f"The best design's weights cannot be used, for {len(faults)} of its "
        yield Statement("Missing weights", f"{text}{pluralize(len(trials), 'trial')}:", faults)


def _mixed_scoring(study: StudyData) -> Iterator[Statement]:
    """Yields a warning if two versions of az-explore scored the study's games."""
    versions = study.matches.scoring_version
    if versions.nunique() > 1:
        trials = study.matches.trial[versions < versions.max()].unique().tolist()
        yield Statement(
            "Two versions",
            "An earlier az-explore scored some of its games, with other rules for repeated "
            "openings, draws and a trainer's lines (see CHANGELOG.md). They are pooled with newer "
            f"ones. The trials that have them: {format_list(trials)}.",
        )


def _rivals(subject: str, count: int, lines: list[str]) -> Statement:
    among = ", among them" if len(lines) < count else ""
    text = f"{subject} cannot be told apart from it{among}:"
    return Statement("Cannot be told apart", text, lines)


def _chance_of_best(row: Any) -> str:
    return f"No sure winner. Its chance of being the best is {format_chance(row.chance_best)}."


def variance_warnings(findings: Findings) -> Iterator[str]:
    """Yields a warning for a section that shows intervals or chances, if they rest on a prior."""
    if findings.pooled.seed_spread is SeedSpread.UNKNOWN:
        yield f"The spread between seeds is unknown here, and is {assumed_spread(findings.study)}."


def energy_warnings(study: StudyData) -> Iterator[str]:
    """Yields a warning for a section that shows joules, unless `study` measured all its energy."""
    if study.status["energy_method"] != "measured":
        yield "Energy is not wholly read from a counter here, so joules follow from the time."


def _league_ranking(findings: Findings, league: League) -> Iterator[Statement]:
    table = league.table
    best, rivals = table.iloc[0], table[1:][table.may_be_best[1:]]

    def lines(rows: pd.DataFrame) -> list[str]:
        return [
            f"{format_whole(row.elo)} Elo for {_format_move_cost(row)}: {findings.label(row.Index)}"
            for row in rows.itertuples()
        ]

    elo, low, high = map(format_whole, (best.elo, best.elo_low, best.elo_high))
    yield Statement(
        "Best design",
        f"{findings.label(best.name)} ({best['name']}). It is rated {elo} Elo, with "
        f"{league.anchor} at 0 (95% interval {low} to {high}), from "
        f"{pluralize(best.games, 'game')}. It takes {_format_move_cost(best)}.",
    )
    yield Statement("How sure", " ".join(_league_confidence(findings, league)))
    if len(rivals):
        subject = f"{len(rivals):,} of the {pluralize(len(table) - 1, 'other design')}"
        yield _rivals(subject, len(rivals), lines(rivals[:_MAX_LEAGUE_RIVALS_NAMED]))
    text = "Each of these is rated above all that think for less time:"
    yield Statement("Best for the cost", text, lines(table[table.on_front]))


def _league_confidence(findings: Findings, league: League) -> Iterator[str]:
    table, best = league.table, league.table.iloc[0]
    if len(table) == 1:
        yield _NO_RIVAL
    elif findings.is_sure:
        yield "It is rated above every other design, with 95% confidence."
    elif table.may_be_best.sum() > 1:
        yield _chance_of_best(best)
        yield "The best of many noisy ratings is flattered. `explore rate` plays more games."
    elif league.unplayed_warning:
        yield "No sure winner: it leads so far."
    else:
        yield "No sure winner: it leads with these weights, and another seed might not."
    if league.unplayed_warning:
        yield league.unplayed_warning
    if best.rests_on_sweep:
        yield f"Clean sweeps lie between it and {league.anchor}, so the true gap may be far larger."


def _what_matters(findings: Findings) -> Iterator[Statement]:
    study = findings.study
    if not (sentences := list(effect_sentences(findings))):
        return
    if findings.league:
        sentences.insert(0, f"By {study.metric_label}{study.against}.")
    elif findings.playoff:
        sentences.insert(0, f"By {findings.ranking_label}.")
    yield Statement("What matters", " ".join(sentences))


def _self_reported(study: StudyData) -> Iterator[Statement]:
    if not study.is_self_reported:
        return
    text = (
        "The results are the trainer's own word, and are taken to be on the same terms in every "
        "trial. The costs were metered here, and include its own testing."
    )
    if study.is_rate and not study.opponent:
        text += " The results name no opponent: `objective.opponent` gives it a name."
    if undercharged := int((study.trials.cpu_share > _MAX_CPU_SHARE).sum()):
        text += (
            f" {pluralize(undercharged, 'trial')} used more cores than were reserved, and so cost "
            "more node-hours than are shown. Raise needs.cores."
        )
    yield Statement("Self-reported", text)


def _regaining(findings: Findings) -> Iterator[Statement]:
    if (table := findings.regaining.table).empty:
        return
    study, designs = findings.study, list(table.groupby("design"))
    text = (
        f"The old strength is the {study.metric_label}{study.against} of the checkpoint "
        "that a design starts from, under that checkpoint's own rules."
    )
    if len(designs) > _MAX_REGAINING_NAMED:
        text += f" These are {_MAX_REGAINING_NAMED} of the {len(designs)} such designs."
    named = designs[:_MAX_REGAINING_NAMED]
    items = [f"{findings.label(design)}: {_describe_regaining(rows)}" for design, rows in named]
    yield Statement("Regaining the old strength", text, items)


def _describe_regaining(rows: pd.DataFrame) -> str:
    text = f"{rows.old.iloc[0]:.1%} before, and {rows['first'].iloc[0]:.1%} at once."
    for _, row in rows.iterrows():
        cost = format_regaining_cost(row, "node_hours", format_number, " node-hours")
        if pd.notna(row.trained_energy_mwh):
            cost += f", or {format_regaining_cost(row, 'energy_mwh', format_energy)}"
        text += f" From {'the checkpoint' if row.start == FROM_CHECKPOINT else 'nothing'}: {cost}."
    return text


def format_regaining_cost(row: pd.Series, cost: str, formatter: Formatter, unit: str = "") -> str:
    """Returns the `cost` in a `row` of `Regaining.table`, with its `unit` and its interval.

    A strength that was not reached costs "over" all the training that there was.
    """
    if pd.isna(trained := row[f"trained_{cost}"]):
        return UNKNOWN
    middle, low, high = (
        f"over {formatter(trained)}" if pd.isna(amount) else formatter(amount)
        for amount in row[with_intervals(cost)]
    )
    return f"{middle}{unit}" if low == high else f"{middle}{unit} ({low} to {high})"


def spent_amounts(study: StudyData) -> tuple[str, str]:
    """Returns the node time and the energy that `study` has spent, in words."""

    def total(cost: str, formatter: Formatter, noun: str) -> str:
        if (known := study.ledger[cost].dropna()).empty:
            return f"unknown {noun}"
        return f"{'at least ' if len(known) < len(study.ledger) else ''}{formatter(known.sum())}"

    energy = total("energy_mwh", format_energy, "energy")
    if method := study.status["energy_method"]:
        energy += f" ({'partly estimated' if method == 'mixed' else method})"
    return total("node_hours", format_node_hours, "node time"), energy


def spend(study: StudyData) -> Statement:
    """Returns the statement of what `study` has spent in time, energy, CO2 and money."""
    status, ledger = study.status, study.ledger
    if ledger.empty:
        return Statement("Spent", "Nothing yet.")

    parts = list(spent_amounts(study))
    if status["co2_kg"] is not None:
        parts.append(f"{format_mass(status['co2_kg'])} of CO2")
    if (money := status["money"]) is not None:
        parts.append(f"a cost of {format_number(money)} {status['currency'] or ''}".rstrip())
    text = join_words(parts)
    if hours := status["finals_node_hours"]:
        text += f", with {format_node_hours(hours)} for the finals"
    if len(shares := study.obtained_shares):
        text += (
            f". Other work held up {pluralize(len(shares), 'trial')}, to a mean of "
            f"{shares.mean():.0%} of a core. This is the time that was held, but the fronts and "
            "forecasts go by the CPU time obtained"
        )
    return Statement("Spent", f"{text[0].upper()}{text[1:]}.")


def full_space(study: StudyData) -> Statement:
    """Returns the statement of what every run of the space of `study` would cost."""
    if (price := study.full_space) is None:
        return Statement("The full space", " ".join(["Its cost is unknown.", *study.caveats]))
    hours = _format_forecast(price, "node_hours", format_node_hours)
    cost = f"{hours} and {_format_forecast(price, 'energy_mwh', format_energy)}"
    runs = pluralize(price["runs"], "run")
    if price["is_complete"]:
        text = f"It has been run whole: {runs} for {cost}."
    else:
        trials = pluralize(price["trials"], "complete trial")
        text = f"All its {runs} would cost {cost}, as estimated from {trials}."
        if study.is_imported:
            text = f"{tried_share(study)} were tried. {text}"
        if price["node_hours_low"] == price["node_hours_high"]:
            text += " That takes the other runs to cost exactly as these did."
    return Statement("The full space", " ".join([text, *study.caveats]))


def tried_share(study: StudyData) -> str:
    """Returns how many designs an imported `study` has, of all combinations of its values."""
    designs = study.trials[list(study.axes)].drop_duplicates()
    return f"{len(designs) or 1:,} of its {math.prod(map(int, designs.nunique())):,} designs"


def saving(study: StudyData) -> Iterator[Statement]:
    """Yields what the strategy of `study` saved against the full grid, if that is known."""
    price, spent = study.full_space, study.status["node_hours"]
    if not (study.is_adaptive and price and spent):
        return
    share, high, low = (spent / price[key] for key in with_intervals("node_hours"))
    text = (
        f"With {study.strategy}, the study tried {len(study.trials):,} of the grid's "
        f"{pluralize(price['runs'], 'run')}, for {share:.1%} of its forecast cost (90% interval "
        f"{low:.1%} to {high:.1%})."
    )
    saved = f"an estimated {format_node_time(price['node_hours'] - spent)}"
    if (mwh := (price["energy_mwh"] or 0) - (study.status["energy_mwh"] or 0)) > 0:
        saved += f" and {format_energy(mwh)}"
    yield Statement("Saved", f"{text} It saved {saved if share < 1 else 'nothing'}.")


def _format_move_cost(row: Any) -> str:
    joules = "" if pd.isna(row.joules_per_move) else f" and {format_number(row.joules_per_move)} J"
    return f"{format_number(1000 * row.think_seconds_per_move)} ms{joules} a move"


def format_node_hours(hours: float) -> str:
    """Returns `hours`, which may be unknown, with their unit."""
    return "an unknown cost" if pd.isna(hours) else format_node_time(hours)


def _format_forecast(price: Mapping[str, Any], cost: str, formatter: Formatter) -> str:
    if price[cost] is None:
        return "unknown energy"
    middle, low, high = (formatter(price[key]) for key in with_intervals(cost))
    if low == high:
        return middle
    if len({each.split()[-1] for each in (low, middle, high)}) == 1:  # all have one unit
        low, high = low.split()[0], high.split()[0]
    return f"{middle} (90% interval {low} to {high})"
