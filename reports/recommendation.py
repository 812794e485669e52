"""Words the recommendation: which design to build, what to expect of it, and what is still open."""

import math
from collections.abc import Iterator

import pandas as pd

from measure import finals
from measure.effects import FREE_POINTS
from measure.standings import MARGIN_LEVEL, Estimate
from measure.text import join_words, pluralize
from measure.units import format_node_time, format_number
from reports.blocks import Statement, format_chance
from reports.data import StudyData
from reports.extrapolation import obstacle
from reports.findings import Findings
from reports.pooling import SeedSpread

_MAX_FINALS_SHARE = 0.8  # that `--rating` takes
_MAX_RIVALS_NAMED = 3


def format_estimate(study: StudyData, estimate: Estimate) -> str:
    """Returns a strength in `study` with its interval."""
    value, low, high = map(study.format_strength, estimate)
    return f"{value} (95% interval {low} to {high})"


def format_expected(study: StudyData, estimate: Estimate) -> str:
    """Returns the metric of `study`, an `estimate` of it and any opponent, to follow "a"."""
    metric = study.metric_label if study.is_rate else f"mean {study.metric_label}"
    return f"{metric} of {format_estimate(study, estimate)}{study.against}"


def best_design(findings: Findings) -> Statement:
    """Returns the statement of which design to build."""
    if findings.study.is_imported and findings.study.checkpoints.empty:
        text = "None: the runs were imported with no result to rank by."
        return Statement("Best design", f"{text} `import --metric NAME --direction` gives one.")
    if (designs := findings.designs).empty:
        return Statement("Best design", "None yet: no trial has finished its budget with a result.")
    text = (
        f"{findings.label(designs.index[0])}." if findings.study.axes else "The study's only one."
    )
    if lost := designs.lost_seeds.iloc[0]:
        text += f" It lost {pluralize(lost, 'seed')} to failure or pruning."
    return Statement("Best design", text)


def missed_horizon(findings: Findings) -> Iterator[Statement]:
    """Yields why the designs are ranked at their budget, if `objective.at` asks for more."""
    if (asked := findings.study.results.horizon) > findings.standings.horizon:
        text = (
            f"The designs are ranked at their budget, and not at {format_number(asked)} times it."
        )
        yield Statement("No learning curve", f"{text} {obstacle(findings.pooled)}")


def expectation(findings: Findings) -> Statement:
    """Returns the statement of how strong a new seed of the pick will be. There must be a pick."""
    study, standings, best = findings.study, findings.standings, findings.designs.iloc[0]
    source = "by the model of all results."
    if math.log2(standings.horizon) > standings.doublings[-1]:
        source = "as the model of all results extrapolates."
    if standings.confirmed(standings.pick):
        seeds = pluralize(len(standings.held_out_rows(standings.pick)), "new seed")
        modelled = standings.expected(standings.pick, standings.objective_stage).value
        source = (
            f"from {seeds} that played no part in choosing it. The model, which leaves them out, "
            f"expects {study.format_strength(modelled)}."
        )
    text = f"A {format_expected(study, standings.headline)}{findings.horizon_phrase}, {source}"
    if pd.notna(best.untrained):
        text += f" Untrained, it had {study.format_strength(best.untrained)}."
    return Statement("Expect", text)


def certainty(findings: Findings) -> Statement:
    """Returns the statement of how near the pick is to the best design."""
    standings, best = findings.standings, findings.designs.iloc[0]
    best_tried = f"the best of the {len(standings.tried):,} designs tried"
    if findings.playoff:
        best_tried += ", by the play-off"
    if len(standings.tried) == 1:
        text = "There is no other design to compare it with."
    elif findings.is_sure:
        text = "It beats every other design that was tried, with 95% probability."
    elif not standings.margin:
        text = f"It is {best_tried}, with at least {MARGIN_LEVEL:.0%} probability."
    else:
        study = findings.study
        margin = math.ceil(1000 * standings.margin) / 1000 if study.is_rate else standings.margin
        text = (
            f"It is within {study.format_gap(margin)} of {best_tried}, "
            f"with at least {MARGIN_LEVEL:.0%} probability. Its chance of being that design is "
            f"{format_chance(best.chance_best)}."
        )
    if (likeliest := int(standings.chances.argmax())) not in standings.order:
        text += f" The likeliest to be best has no complete trial: {findings.label(likeliest)}."
    if findings.pooled.seed_spread is SeedSpread.UNKNOWN:
        text += f" The spread between seeds is unknown, and is {assumed_spread(findings.study)}."
    return Statement("How sure", text)


def assumed_spread(study: StudyData) -> str:
    """Returns what is assumed of the spread between seeds, where `study` does not show it."""
    if study.is_rate:
        return "taken to be as in our own studies"
    return "guessed from how far the results differ"


def ceiling(findings: Findings) -> Iterator[Statement]:
    """Yields what ranks the designs, if that is a play-off, or that the objective cannot."""
    study, standings = findings.study, findings.standings
    cause = f"The leaders win nearly every game{study.against}"
    if findings.playoff:
        score = format_estimate(study, standings.expected(standings.pick, -1))
        text = (
            f"ranked by their score against {join_words(findings.playoff)}. The pick's is {score}."
        )
        yield Statement(
            "Play-off",
            f"{cause}, so they are {text}" if standings.is_saturated else f"Designs are {text}",
        )
    elif standings.is_saturated:
        fix = "`explore rate --all --opponent minimax:depth=2` ranks them against a stronger one"
        if study.is_imported or study.is_self_reported or standings.has_horizon:
            fix = stronger_objective(study)
        yield Statement("Ceiling", f"{cause}, which cannot tell them apart. {fix}.")


def stronger_objective(study: StudyData) -> str:
    """Returns the advice for leaders that saturate the objective, where no play-off can help."""
    if study.is_imported or study.is_self_reported:
        return "Test them against a stronger opponent"
    return "A new study with a stronger objective.opponent would separate them"


def effect_sentences(findings: Findings) -> Iterator[str]:
    """Yields which axes matter, which interact and which are free, if any axis has an effect."""
    if not (effects := findings.effects).by_axis:
        return
    study = findings.study
    significant = [
        f"{row['axis']} ({row['best']} leads {row['worst']} by {study.format_gap(row['effect'])})"
        for row in effects.axis_rows()
        if row["matters"]
    ]
    yield (
        f"{join_words(significant)}."
        if significant
        else "No single axis stands out from the noise."
    )
    if pairs := [" with ".join(axes) for axes, effect in effects.by_pair.items() if effect.matters]:
        yield f"Choose together: {'; '.join(pairs)}."
    if free := effects.free_axes:
        gap = study.format_gap(FREE_POINTS * findings.standings.scale.point).replace(".0 ", " ")
        yield f"Free to choose, to within {gap}: {join_words(free)}."


def cheapest(findings: Findings) -> Iterator[Statement]:
    """Yields the least training that is expected to reach the target, if there is a target."""
    if (target := findings.goals.target) is not None:
        wanted = findings.study.format_target(target)
        yield Statement(f"Cheapest to reach {wanted}", _cheapest_text(findings, target, wanted))


def _cheapest_text(findings: Findings, target: float, wanted: str) -> str:
    study, likely = findings.study, findings.cheapest("strength")
    if likely.empty:
        best = study.format_strength(
            study.sign * (study.sign * findings.pooled.points.strength).max()
        )
        text = f"None within the budget, where the model's best is {best}."
        if findings.extrapolation:
            text += f" `extrapolate --target {wanted}` prices more training."
        return text
    if pd.isna(likely.node_hours.iloc[0]):
        return f"Unknown: {wanted} is reached, but at a cost that is unknown."
    row = likely.iloc[0]
    stage = f" at checkpoint {row.checkpoint}" if study.learns and pd.notna(row.checkpoint) else ""
    verdict = (
        "It does so" if study.sign * (row.assured - target) >= 0 else "It is not shown to do so"
    )
    return (
        f"{findings.label(row.design)}{stage}: {study.format_strength(row.strength)} for "
        f"{format_node_time(row.node_hours)}. {verdict} with 95% probability."
    )


def next_step(findings: Findings) -> Iterator[Statement]:
    """Yields what would settle whatever is open, and its price, or else how to go further."""
    study, standings, status = findings.study, findings.standings, findings.study.status
    runs_left, commands = status["runs"] - status["complete"] - status["failed"], study.commands
    can_race = study.has_finals and len(standings.order) > 1
    can_race = can_race and (standings.has_playoff or not standings.is_saturated)
    if commands and runs_left > 0 and not study.is_adaptive:
        whole = (study.full_space or {}).get("node_hours")
        hours = whole and whole - status["node_hours"] + status["finals_node_hours"]
        text = f"`{commands.run}` goes on, with {pluralize(runs_left, 'run')} left"
        yield Statement("To settle it", f"{text}{_price(hours)}.")
    elif can_race and (seeds := finals.seeds_to_settle(standings)):
        text = (
            _more_finals(findings, commands.run, seeds) if commands else _more_runs(findings, seeds)
        )
        yield Statement("To settle it", text)
    elif commands and study.learns:
        yield Statement("Next", f"`{commands.train}` trains it for longer.")


def _more_runs(findings: Findings, seeds: int) -> str:
    """Returns which `seeds` to add to an imported study."""
    designs = findings.designs[findings.designs.may_be_best].head(_MAX_RIVALS_NAMED)
    price, trials = _price(seeds * designs.node_hours.iloc[0]), [str(t[0]) for t in designs.trials]
    whose = f"the design of trial {trials[0]}"
    if len(trials) > 1:
        whose = f"the leaders (first those of trials {join_words(trials)})"
    if (likeliest := int(findings.standings.chances.argmax())) not in findings.standings.order:
        whose = f"{findings.label(likeliest)} and of {whose}"
    more = pluralize(seeds, "more seed")
    purpose = ", to confirm its strength" if findings.is_sure else ""
    return f"Train about {more} of {whose}{price}, and import them with the rest{purpose}."


def _more_finals(findings: Findings, command: str, seeds: int) -> str:
    """Returns how `command` can give the finals so many more `seeds`, or as many as it can."""
    study, standings = findings.study, findings.standings
    own, spent = study.trials.node_hours.sum(), study.status["finals_node_hours"]
    needed = seeds * findings.designs.node_hours.iloc[0] * 2**standings.max_doublings
    more = pluralize(seeds, "more seed")
    if finals.has_failed(standings)[standings.pick]:
        command += " --retry-failed"
    share = math.ceil(100 * (spent + needed) / (own + spent + needed)) / 100
    if share <= _MAX_FINALS_SHARE:
        return f"`{command} --rating {share:.0%}` gives the finals about {more}{_price(needed)}."
    text = f"That may take {more}{_price(needed)}."
    if (allowed := own * _MAX_FINALS_SHARE / (1 - _MAX_FINALS_SHARE) - spent) > own:
        text += f" `{command} --rating {_MAX_FINALS_SHARE:.0%}` narrows it{_price(allowed)}."
    return text


def _price(node_hours: float | None) -> str:
    is_known = node_hours is not None and node_hours > 0
    return f", for an estimated {format_node_time(node_hours or 0)}" if is_known else ""
