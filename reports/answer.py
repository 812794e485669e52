"""The answer in words. The page opens with it, and the commands print it."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from measure.ranking import VarianceBasis
from measure.results import is_untrained
from measure.text import format_list, join_words, pluralize
from measure.units import format_energy, format_mass, format_number
from reports import league_answer, regaining_answer, thrift
from reports.blocks import Format, Statement, chance, percent
from reports.effects import in_words
from reports.findings import Findings

_RIVALS_NAMED = 5
_GREEDY = 1.1  # of the reserved CPU time


def answer(findings: Findings) -> list[Statement]:
    if league := findings.league:
        found = [*league_answer.statements(findings, league)]
    else:
        found = [best_design(findings), *thrift.modelled_pick(findings.study), *_doubts(findings)]
    if words := " ".join(in_words(findings)):
        study = findings.study
        basis = f"By {study.metric_words} against {study.opponent}. " if league else ""
        found.append(Statement("What matters", " ".join([basis + words, *findings.selection])))
    if len(findings.pools.rows) and not league:
        found.append(_cheapest(findings))
    costs = [spend(findings), full_space(findings), *thrift.saving(findings.study)]
    return [*found, *_self_reported(findings), *regaining_answer.statements(findings), *costs]


def _self_reported(findings: Findings) -> Iterator[Statement]:
    if not (study := findings.study).is_self_reported:
        return
    text = (
        "The results are the trainer's own word. They are taken to be against a random player, on "
        "the same terms in every trial. The costs were metered here, and include its own testing."
    )
    if greedy := int((study.trials.cpu_share > _GREEDY).sum()):
        text += (
            f" {pluralize(greedy, 'trial')} used more cores than were reserved, and so cost more "
            "node-hours than are shown. Raise needs.cores."
        )
    yield Statement("Self-reported", text)


def with_interval(row: Any) -> str:
    return f"{percent(row.strength)} (95% interval {percent(row.low)} to {percent(row.high)})"


def best_design(findings: Findings) -> Statement:
    study, designs = findings.study, findings.designs
    if designs.empty:
        return Statement("Best design", "None yet: no trial has finished with a result.")
    best, ties = designs.iloc[0], int((designs.strength == designs.strength.iloc[0]).sum())
    result = (
        f"{study.metric_words} against {study.opponent} is {with_interval(best)}, from "
        f"{pluralize(best.seeds, 'seed')} and {pluralize(best.games, 'game')} ({_trials(best)})."
    )
    text = (
        f"{findings.label(best.name)}. Its {result}"
        if study.axes
        else f"The study has one design. Its {result}"
    )
    if ties == len(designs) > 1:
        text = f"None: all {ties:,} designs have the same result. The first is {text}"
    elif ties > 1:
        text += f" It ties with {pluralize(ties - 1, 'other')}."
    if pd.notna(best.untrained):
        text += f" Untrained, it had {percent(best.untrained)}."
    if best.lost_seeds:
        text += f" It is flattered by leaving out {pluralize(best.lost_seeds, 'failed or pruned seed')}."
    return Statement("Best design", text)


def _doubts(findings: Findings) -> Iterator[Statement]:
    """About the best design, if there is one."""
    if (designs := findings.designs).empty:
        return
    best = designs.iloc[0]
    if len(designs) > 1 or pd.notna(best.fresh):
        yield _on_fresh_games(findings)
    sureness = [_verdict(findings), _spread(findings), *_with_a_new_seed(findings)]
    yield Statement("How sure", " ".join(sureness))
    if len(rivals := designs[1:][designs.may_be_best[1:]]):
        named = rivals.head(_RIVALS_NAMED)
        count = (
            f"{len(rivals):,} of the {len(designs) - 1:,} other designs"
            if len(designs) > 2
            else "The other design"
        )
        yield Statement(
            "Cannot be told apart",
            f"{count} cannot be told apart from it{', among them' * (len(named) < len(rivals))}:",
            [f"{percent(row.strength)}: {findings.label(row.Index)}" for row in named.itertuples()],
        )


def _on_fresh_games(findings: Findings) -> Statement:
    designs, topic = findings.designs, "On fresh games"
    best, tested = designs.iloc[0], designs.dropna(subset="fresh")
    if pd.isna(best.fresh):
        remedy = (
            "Play it again before you quote it."
            if findings.study.is_imported or findings.study.is_self_reported
            else "`explore rate` plays them."
        )
        flattered = f"The best of {len(designs):,} noisy results is flattered"
        return Statement(topic, f"{flattered}, and it has played no fresh games. {remedy}")
    is_partial = best.fresh_seeds < best.seeds
    part = f", with {best.fresh_seeds} of its {best.seeds} seeds" if is_partial else ""
    text = (
        f"Played again{part}, it had {percent(best.fresh)} ({percent(best.fresh_low)} to "
        f"{percent(best.fresh_high)}) in {pluralize(best.fresh_games, 'new game')}."
    )
    if len(designs) > 1:
        text += (
            " The best of many noisy results is flattered, and this figure is free of lucky games."
        )
        if findings.study.learns:
            text += " It is for the same weights, so a lucky seed still counts in it."
    if (top := tested.loc[tested.fresh.idxmax()]).fresh > best.fresh:
        text += (
            f" Of the {len(tested)} designs that were played again, {findings.label(top.name)} "
            f"did best, with {percent(top.fresh)} ({percent(top.fresh_low)} to "
            f"{percent(top.fresh_high)})."
        )
    return Statement(topic, text)


def _verdict(findings: Findings) -> str:
    designs, best = findings.designs, findings.designs.iloc[0]
    if len(designs) == 1:
        return "There is no other design to compare it with."
    if findings.is_sure:
        return (
            f"It beats {'the other design' if len(designs) == 2 else 'every other design'}, with "
            "95% confidence."
        )
    if designs.may_be_best.sum() == 1:
        why = "it has only one seed" if best.seeds == 1 else "too few designs were repeated"
        why = "some of its seeds did not finish" if best.lost_seeds else why
        return f"No sure winner: it leads by more than chance seems to explain, but {why}."
    if (
        findings.pools.spread.basis is VarianceBasis.NONE
    ):  # a chance from the games alone would mislead
        return "No sure winner."
    return f"No sure winner. Its chance of being the best is {chance(best.chance_best)}."


def _with_a_new_seed(findings: Findings) -> Iterator[str]:
    best = findings.designs.iloc[0]
    predicted = findings.predicted(best.name) if best.seeds == 1 else None
    if (
        findings.pools.spread.variance
        and predicted is not None
        and predicted < best.strength - 0.01
    ):
        yield (
            f"The axes' effects alone predict {percent(predicted)} for this design, and with a new "
            "seed it may well fall back towards that."
        )


def _spread(findings: Findings) -> str:
    """An angle's spread is as many points at a rate of a half, and fewer towards either end."""
    spread = findings.pools.spread
    size = f"a standard deviation of {100 * spread.variance**0.5:.1f} points at a rate of 50%"
    if not spread.variance:
        size = "no more than the luck of the games explains"
    few = "With one seed a design" if findings.designs.seeds.max() == 1 else "With so few repeats"
    return {
        VarianceBasis.REPEATS: (
            f"The intervals include the spread between seeds, as measured on repeats: {size}."
        ),
        VarianceBasis.MODEL: f"{few}, the spread between seeds is estimated from the model of the axes' "
        f"effects, as what that leaves unexplained: {size}. The intervals include it.",
        VarianceBasis.NONE: (
            f"{few}, the spread between seeds is unknown. The intervals cover only the luck "
            "of the games, and are too narrow."
        ),
    }[spread.basis]


def _cheapest(findings: Findings) -> Statement:
    target = f"{100 * findings.goals.target:g}%"
    topic = f"Cheapest to reach {target}"
    cheapest, surely = findings.cheapest("strength"), findings.cheapest("low")
    if cheapest.empty:
        top = findings.pools.points.nlargest(1, "strength")
        highest = percent(top.strength.iloc[0]) + (", untrained" if is_untrained(top).all() else "")
        return Statement(topic, f"No design has reached {target}. The highest result is {highest}.")
    if pd.isna(cheapest.node_hours.iloc[0]):
        return Statement(topic, f"Unknown: {target} was reached, but at a cost that is unknown.")
    text = _point(findings, cheapest.iloc[0])
    if surely.index.equals(cheapest.index):
        return Statement(topic, text)
    text += " That may be luck, as the first of many noisy results to cross a line is flattered."
    if surely.empty:
        return Statement(topic, f"{text} No design's whole interval lies above {target}.")
    safer = _point(findings, surely.iloc[0])
    return Statement(topic, f"{text} The whole interval lies above {target} for {safer}")


def _point(findings: Findings, point: Any) -> str:
    has_stage = findings.study.learns and pd.notna(point.checkpoint)
    stage = f", at checkpoint {point.checkpoint}" if has_stage else ""
    stage = ", untrained" if stage and point.checkpoint == 0 and not point.has_origin else stage
    text = (
        f"{findings.label(point.design)}{stage} ({_trials(point)}): {with_interval(point)} for "
        f"{_hours(point.node_hours)}."
    )
    own = findings.study.trials[(findings.pools.design_of == point.design).to_numpy()]
    if len(own) > point.seeds:
        text += f" That is {point.seeds} of the design's {len(own)} trials."
    if failed := (own.state == "failed").sum():
        text += f" {pluralize(failed, 'trial')} of this design failed."
    return text


def spend(findings: Findings) -> Statement:
    status, ledger = findings.study.status, findings.study.ledger
    if ledger.empty:
        return Statement("Spent", "Nothing yet.")
    parts = []
    for cost, write, noun in [
        ("node_hours", _hours, "node time"),
        ("energy_mwh", format_energy, "energy"),
    ]:
        known = ledger[cost].dropna()
        amount = f"{'at least ' * (len(known) < len(ledger))}{write(known.sum())}"
        parts.append(amount if len(known) else f"unknown {noun}")
    if method := status["energy_method"]:
        parts[1] += f" ({'partly estimated' if method == 'mixed' else method})"
    if status["co2_kg"] is not None:
        parts.append(f"{format_mass(status['co2_kg'])} of CO2")
    if status["money"] is not None:
        parts.append(
            f"a cost of {format_number(status['money'])} {status['currency'] or ''}".rstrip()
        )
    text = join_words(parts)
    return Statement("Spent", f"{text[0].upper()}{text[1:]}.")


def full_space(findings: Findings) -> Statement:
    study, topic = findings.study, "The full space"
    if (price := study.full_space) is None:
        return Statement(topic, " ".join(["Its cost is unknown.", *study.caveats]))
    cost = (
        f"{_figure(price, 'node_hours', _hours)} and {_figure(price, 'energy_mwh', format_energy)}"
    )
    large = [f"{format_number(price['node_years'])} node-years"]
    if price["energy_mwh"] is not None and price["energy_mwh"] < 1:
        large.append(f"{format_number(price['energy_mwh'])} MWh")
    runs = pluralize(price["runs"], "run")
    text = f"It has been run whole: {runs} for {cost}. That is {join_words(large)}."
    if not price["is_complete"]:
        text = (
            f"All its {runs} would cost {cost}. That is {join_words(large)}, as estimated from "
            f"{pluralize(price['trials'], 'complete trial')}."
        )
    return Statement(topic, " ".join([text, *study.caveats]))


def _trials(pool: Any) -> str:
    return f"trial{'s' * (len(pool.trials) > 1)} {format_list(pool.trials)}"


def _hours(hours: float | None) -> str:
    if hours is None or pd.isna(hours):
        return "an unknown cost"
    return f"{format_number(hours)} node-hours"


def _figure(price: Mapping[str, Any], key: str, write: Format) -> str:
    if price[key] is None:
        return "unknown energy"
    middle, low, high = (write(price[f"{key}{end}"]) for end in ("", "_low", "_high"))
    if low == high:
        return middle
    if len({each.split()[-1] for each in (low, middle, high)}) == 1:  # their unit
        low, high = low.split()[0], high.split()[0]
    return f"{middle} (90% interval {low} to {high})"
