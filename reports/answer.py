"""Words a study's findings as the answer, with which the page opens and which commands print.

A `row` here is one design or point of `Findings`: a Series, or a tuple from `itertuples`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from measure.ranking import VarianceBasis
from measure.results import is_untrained
from measure.text import format_list, format_params, join_words, pluralize
from measure.units import format_energy, format_mass, format_number
from reports.blocks import UNKNOWN, Formatter, Statement, format_chance, format_whole
from reports.data import StudyData, with_intervals
from reports.findings import Findings
from reports.learning import FROM_CHECKPOINT
from reports.ratings import League

_MAX_RIVALS_NAMED, _MAX_LEAGUE_RIVALS_NAMED = 5, 8
_MAX_REGAINING_NAMED = 4
_MAX_CPU_SHARE = 1.1  # of the reserved CPU time; a trial that used more was undercharged
_NO_RIVAL = "There is no other design to compare it with."


def answer(findings: Findings) -> list[Statement]:
    """Returns the statements of the answer that `findings` give, in order."""
    study, league = findings.study, findings.league
    if league:
        statements = [*_league_ranking(findings, league)]
    else:
        statements = [best_design(findings), *_unusable_weights(findings), *_modelled_pick(study)]
        statements += _uncertainty(findings)
    statements += _what_matters(findings)
    if len(findings.pooled.rows) and not league:
        statements.append(_cheapest(findings))
    statements += [*_mixed_scoring(study), *_self_reported(study), *_regaining(findings)]
    return [*statements, spend(study), full_space(study), *saving(study)]


def best_design(findings: Findings) -> Statement:
    """Returns the statement of which design is best by the objective, and how strong it is."""
    study, designs = findings.study, findings.designs
    if designs.empty:
        return Statement("Best design", "None yet: no trial has finished with a result.")
    best, ties = designs.iloc[0], int((designs.strength == designs.strength.iloc[0]).sum())
    text = (
        f"{findings.label(best.name) if study.axes else 'The study has one design'}. Its "
        f"{study.metric_label} against {study.opponent} is {_format_strength(best)}, from "
        f"{pluralize(best.seeds, 'seed')} and {pluralize(best.games, 'game')} "
        f"({_format_trials(best)})."
    )
    if ties == len(designs) > 1:
        text = f"None: all {ties:,} designs have the same result. The first is {text}"
    elif ties > 1:
        text += f" It ties with {pluralize(ties - 1, 'other')}."
    if pd.notna(best.untrained):
        text += f" Untrained, it had {best.untrained:.1%}."
    if lost := best.lost_seeds:
        text += f" It is flattered by leaving out {pluralize(lost, 'failed or pruned seed')}."
    return Statement("Best design", text)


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


def _modelled_pick(study: StudyData) -> Iterator[Statement]:
    """Yields the strategy's pick if it rests on a model. Any other pick is the best design."""
    if (pick := study.pick) and pick.interval and study.axes:
        low, high = pick.interval
        yield Statement(
            "The strategy's pick",
            f"{format_params(pick.design)}. The model of {study.strategy}, which learns from like "
            f"designs and discounts luck, expects a {study.metric_label} of {pick.strength:.1%} "
            f"(95% interval {low:.1%} to {high:.1%}) over all its seeds.",
        )


def _uncertainty(findings: Findings) -> Iterator[Statement]:
    """Yields how far to trust the best design, if there is one."""
    if (designs := findings.designs).empty:
        return
    if len(designs) > 1 or pd.notna(designs.iloc[0].fresh):
        yield Statement("On fresh games", " ".join(_fresh_games(findings)))
    sentences = [_confidence(findings), _seed_variance(findings), *_new_seed_warning(findings)]
    yield Statement("How sure", " ".join(sentences))
    if len(rivals := designs[1:][designs.may_be_best[1:]]):
        subject = f"{len(rivals):,} of the {len(designs) - 1:,} other designs"
        named = rivals.head(_MAX_RIVALS_NAMED).itertuples()
        lines = [f"{row.strength:.1%}: {findings.label(row.Index)}" for row in named]
        yield _rivals(subject if len(designs) > 2 else "The other design", len(rivals), lines)


def _rivals(subject: str, count: int, lines: list[str]) -> Statement:
    among = ", among them" if len(lines) < count else ""
    text = f"{subject} cannot be told apart from it{among}:"
    return Statement("Cannot be told apart", text, lines)


def _fresh_games(findings: Findings) -> Iterator[str]:
    study, designs = findings.study, findings.designs
    best, tested = designs.iloc[0], designs.dropna(subset="fresh")
    if pd.isna(best.fresh):
        flattered = f"The best of {len(designs):,} noisy results is flattered"
        yield f"{flattered}, and it has played no fresh games."
        if study.is_imported or study.is_self_reported:
            yield "Play it again before you quote it."
        else:
            yield "`explore rate` plays them."
        return

    def result(row: Any) -> str:
        return f"{row.fresh:.1%} ({row.fresh_low:.1%} to {row.fresh_high:.1%})"

    is_partial = best.fresh_seeds < best.seeds
    seeds = f", with {best.fresh_seeds} of its {best.seeds} seeds" if is_partial else ""
    games = pluralize(best.fresh_games, "new game")
    yield f"Played again{seeds}, it had {result(best)} in {games}."
    if len(designs) > 1:
        yield "The best of many noisy results is flattered, and this figure is free of lucky games."
        if study.learns:
            yield "It is for the same weights, so a lucky seed still counts in it."
    if (top := tested.loc[tested.fresh.idxmax()]).fresh > best.fresh:
        yield (
            f"Of the {len(tested)} designs that were played again, {findings.label(top.name)} did "
            f"best, with {result(top)}."
        )


def _confidence(findings: Findings) -> str:
    designs, best = findings.designs, findings.designs.iloc[0]
    if len(designs) == 1:
        return _NO_RIVAL
    if findings.is_sure:
        others = "the other design" if len(designs) == 2 else "every other design"
        return f"It beats {others}, with 95% confidence."
    if designs.may_be_best.sum() == 1:
        reason = "it has only one seed" if best.seeds == 1 else "too few designs were repeated"
        reason = "some of its seeds did not finish" if best.lost_seeds else reason
        return f"No sure winner: it leads by more than chance seems to explain, but {reason}."
    if findings.variance_basis is VarianceBasis.NONE:  # a chance from games alone would mislead
        return "No sure winner."
    return _chance_of_best(best)


def _chance_of_best(row: Any) -> str:
    return f"No sure winner. Its chance of being the best is {format_chance(row.chance_best)}."


def _seed_variance(findings: Findings) -> str:
    """Returns what is known of the variance between seeds.

    On the arcsine scale a deviation is as many points at a rate of 50%, and fewer towards the ends.
    """
    variance, _, basis = findings.pooled.seed_variance
    size = f"a standard deviation of {100 * variance**0.5:.1f} points at a rate of 50%"
    if not variance:
        size = "no more than the luck of the games explains"
    if basis is VarianceBasis.REPEATS:
        return f"The intervals include the spread between seeds, as measured on repeats: {size}."
    few = "With one seed a design" if findings.designs.seeds.max() == 1 else "With so few repeats"
    if basis is VarianceBasis.MODEL:
        return (
            f"{few}, the spread between seeds is estimated from the model of the axes' effects, "
            f"as what that leaves unexplained: {size}. The intervals include it."
        )
    return (
        f"{few}, the spread between seeds is unknown. The intervals cover only the luck of the "
        "games, and are too narrow."
    )


def _new_seed_warning(findings: Findings) -> Iterator[str]:
    best = findings.designs.iloc[0]
    if best.seeds > 1 or not findings.pooled.seed_variance.variance:
        return
    predicted = findings.effects.predicted(best.name)
    if predicted is not None and predicted < best.strength - 0.01:
        yield (
            f"The axes' effects alone predict {predicted:.1%} for this design, and with a new seed "
            "it may well fall back towards that."
        )


def variance_warnings(findings: Findings) -> Iterator[str]:
    """Yields a warning for a section that shows intervals or chances, if they leave seeds out."""
    if findings.variance_basis is VarianceBasis.NONE:
        yield "The spread between seeds is unknown here, so all of this is surer than it should be."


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
        sentences.insert(0, f"By {study.metric_label} against {study.opponent}.")
    if study.is_adaptive:
        sentences.append(
            f"Only the trials that {study.strategy} chose to complete count here, so an effect may "
            "seem smaller than it is."
        )
    yield Statement("What matters", " ".join(sentences))


def effect_sentences(findings: Findings) -> Iterator[str]:
    """Yields which axes matter and which interact, if any effect can be separated."""
    if (anova := findings.effects.anova) is None or not findings.effects.by_axis:
        return
    significant = [
        f"{row['axis']} ({row['best']} leads {row['worst']} by {100 * row['effect']:.1f} points)"
        for row in findings.effects.axis_rows()
        if row["matters"]
    ]
    if not anova.fit.dof:
        yield "There are too few results to tell an axis's effect from the luck of the seeds."
    elif significant:
        subject = "axes that matter are" if len(significant) > 1 else "axis that matters is"
        yield f"The {subject} {join_words(significant)}."
    else:
        yield "No axis has an effect that stands out from the noise."
    if pairs := [" with ".join(axes) for axes, effect in anova.pairs.items() if effect.matters]:
        yield f"These interact, so their values should be chosen together: {'; '.join(pairs)}."


def _cheapest(findings: Findings) -> Statement:
    target = f"{100 * findings.goals.target:g}%"
    topic = f"Cheapest to reach {target}"
    cheapest, surely = findings.cheapest("strength"), findings.cheapest("low")
    if cheapest.empty:
        top = findings.pooled.points.nlargest(1, "strength")
        highest = f"{top.strength.iloc[0]:.1%}{', untrained' if is_untrained(top).all() else ''}"
        return Statement(topic, f"No design has reached {target}. The highest result is {highest}.")
    if pd.isna(cheapest.node_hours.iloc[0]):
        return Statement(topic, f"Unknown: {target} was reached, but at a cost that is unknown.")
    text = _describe_point(findings, cheapest.iloc[0])
    if surely.index.equals(cheapest.index):
        return Statement(topic, text)
    text += " That may be luck, as the first of many noisy results to cross a line is flattered."
    if surely.empty:
        return Statement(topic, f"{text} No design's whole interval lies above {target}.")
    safer = _describe_point(findings, surely.iloc[0])
    return Statement(topic, f"{text} The whole interval lies above {target} for {safer}")


def _describe_point(findings: Findings, row: Any) -> str:
    stage = ""
    if findings.study.learns and pd.notna(row.checkpoint):
        is_trained = row.checkpoint != 0 or row.has_origin
        stage = f", at checkpoint {row.checkpoint}" if is_trained else ", untrained"
    text = (
        f"{findings.label(row.design)}{stage} ({_format_trials(row)}): {_format_strength(row)} for "
        f"{_format_node_hours(row.node_hours)}."
    )
    trials = findings.study.trials[(findings.pooled.design_of == row.design).to_numpy()]
    if len(trials) > row.seeds:
        text += f" That is {row.seeds} of the design's {len(trials)} trials."
    if failed := (trials.state == "failed").sum():
        text += f" {pluralize(failed, 'trial')} of this design failed."
    return text


def _self_reported(study: StudyData) -> Iterator[Statement]:
    if not study.is_self_reported:
        return
    text = (
        "The results are the trainer's own word. They are taken to be against a random player, on "
        "the same terms in every trial. The costs were metered here, and include its own testing."
    )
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
        f"The old strength is the {study.metric_label} against {study.opponent} of the checkpoint "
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


def spend(study: StudyData) -> Statement:
    """Returns the statement of what `study` has spent in time, energy, CO2 and money."""
    status, ledger = study.status, study.ledger
    if ledger.empty:
        return Statement("Spent", "Nothing yet.")

    def total(cost: str, formatter: Formatter, noun: str) -> str:
        if (known := ledger[cost].dropna()).empty:
            return f"unknown {noun}"
        return f"{'at least ' if len(known) < len(ledger) else ''}{formatter(known.sum())}"

    energy = total("energy_mwh", format_energy, "energy")
    if method := status["energy_method"]:
        energy += f" ({'partly estimated' if method == 'mixed' else method})"
    parts = [total("node_hours", _format_node_hours, "node time"), energy]
    if status["co2_kg"] is not None:
        parts.append(f"{format_mass(status['co2_kg'])} of CO2")
    if (money := status["money"]) is not None:
        parts.append(f"a cost of {format_number(money)} {status['currency'] or ''}".rstrip())
    text = join_words(parts)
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
    hours = _format_forecast(price, "node_hours", _format_node_hours)
    cost = f"{hours} and {_format_forecast(price, 'energy_mwh', format_energy)}"
    in_large_units = f"{format_number(price['node_years'])} node-years"
    if price["energy_mwh"] is not None and price["energy_mwh"] < 1:
        in_large_units += f" and {format_number(price['energy_mwh'])} MWh"
    runs = pluralize(price["runs"], "run")
    if price["is_complete"]:
        text = f"It has been run whole: {runs} for {cost}. That is {in_large_units}."
    else:
        text = (
            f"All its {runs} would cost {cost}. That is {in_large_units}, as estimated from "
            f"{pluralize(price['trials'], 'complete trial')}."
        )
    return Statement("The full space", " ".join([text, *study.caveats]))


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
    saved = f"an estimated {format_number(price['node_hours'] - spent)} node-hours"
    if (mwh := (price["energy_mwh"] or 0) - (study.status["energy_mwh"] or 0)) > 0:
        saved += f" and {format_energy(mwh)}"
    yield Statement("Saved", f"{text} It saved {saved if share < 1 else 'nothing'}.")


def _format_strength(row: Any) -> str:
    return f"{row.strength:.1%} (95% interval {row.low:.1%} to {row.high:.1%})"


def _format_trials(row: Any) -> str:
    return f"{'trials' if len(row.trials) > 1 else 'trial'} {format_list(row.trials)}"


def _format_move_cost(row: Any) -> str:
    joules = "" if pd.isna(row.joules_per_move) else f" and {format_number(row.joules_per_move)} J"
    return f"{format_number(1000 * row.think_seconds_per_move)} ms{joules} a move"


def _format_node_hours(hours: float) -> str:
    return "an unknown cost" if pd.isna(hours) else f"{format_number(hours)} node-hours"


def _format_forecast(price: Mapping[str, Any], cost: str, formatter: Formatter) -> str:
    if price[cost] is None:
        return "unknown energy"
    middle, low, high = (formatter(price[key]) for key in with_intervals(cost))
    if low == high:
        return middle
    if len({each.split()[-1] for each in (low, middle, high)}) == 1:  # all have one unit
        low, high = low.split()[0], high.split()[0]
    return f"{middle} (90% interval {low} to {high})"
