"""The fit of the axes' effects, as rows and in words."""

from collections.abc import Iterator
from typing import Any

from measure.anova import Effect
from measure.text import join_words
from reports.findings import Findings


def by_size(findings: Findings) -> dict[str, Effect]:
    """The axes whose effects can be separated: those that matter first, and then the largest."""
    found = findings.effects.axes.items() if findings.effects else ()
    known = [(name, effect) for name, effect in found if effect]
    return dict(sorted(known, key=lambda entry: (not entry[1].matters, -entry[1].span[0])))


def axis_rows(findings: Findings) -> list[dict[str, Any]]:
    """`effect` is the best value's lead over the worst. `matters` is None if untestable."""
    rows = []
    for name, effect in by_size(findings).items():
        (size, radius), labels = effect.span, findings.levels[name].labels
        rows.append(
            {
                "axis": name,
                "best": labels[effect.shifts.argmax()],
                "worst": labels[effect.shifts.argmin()],
            }
            | {"effect": size, "effect_low": size - radius, "effect_high": size + radius}
            | _verdict(effect)
        )
    return rows


def pair_rows(findings: Findings) -> list[dict[str, Any]]:
    """`effect` is the furthest that a pair of values departs from the sum of their effects."""
    rows = []
    for name, effect in findings.effects.pairs.items() if findings.effects else ():
        cell, radius = effect.furthest
        values = [
            findings.levels[a].labels[code]
            for a, code in zip(name, effect.cells[cell], strict=True)
        ]
        size = float(effect.shifts[cell])
        rows.append(
            {"axes": list(name), "values": values}
            | {"effect": size, "effect_low": size - radius, "effect_high": size + radius}
            | _verdict(effect)
        )
    return rows


def _verdict(effect: Effect) -> dict[str, Any]:
    if not effect.freedom:
        return {"p_value": None, "matters": None}
    return {"p_value": effect.p_value, "matters": effect.matters}


def in_words(findings: Findings) -> Iterator[str]:
    if (found := findings.effects) is None or not by_size(findings):
        return
    mattering = [
        f"{row['axis']} ({row['best']} leads {row['worst']} by {100 * row['effect']:.1f} points)"
        for row in axis_rows(findings)
        if row["matters"]
    ]
    if not found.fit.freedom:
        yield "There are too few results to tell an axis's effect from the luck of the seeds."
    elif mattering:
        yield (
            f"The {'axes that matter are' if mattering[1:] else 'axis that matters is'} "
            f"{join_words(mattering)}."
        )
    else:
        yield "No axis has an effect that stands out from the noise."
    if pairs := [" with ".join(name) for name, each in found.pairs.items() if each.matters]:
        yield f"These interact, so their values should be chosen together: {'; '.join(pairs)}."
