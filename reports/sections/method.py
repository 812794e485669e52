"""How the figures were obtained, and how to obtain them again."""

import pandas as pd

from reports import blocks
from reports.blocks import Attachment, Block, Code, Section, Table, Text
from reports.findings import Findings
from reports.study import SPACE_FILE, Study
from reports.words import listed, show

_PARTS = {"cpu": "the processor's", "ram": "the memory's", "gpu": "the GPUs'"}
_WAYS = {"measured": "was read from a hardware counter", "estimated": "is an estimate"}


def section(findings: Findings) -> Section:
    study = findings.study
    content: list[Block] = [Text(_energy(study))]
    if len(meters := study.meters):
        kinds = meters.groupby(
            ["hardware", "versions"], sort=False, as_index=False
        ).wall_seconds.sum()
        columns = [
            blocks.texts("Hardware", kinds.hardware),
            blocks.numbers("Hours", kinds.wall_seconds / 3600),
            blocks.texts("Versions", kinds.versions),
        ]
        caption = (
            "Where it ran. A node-hour is all of one such machine for an hour, unless a profile "
            "gave the node another size."
        )
        caption += " These nodes are unlike, so their costs do not compare." * (
            len(study.status["node_kinds"]) > 1
        )
        content.append(Table("meters", caption, meters, columns))
    if terms := {**study.terms, **study.fixed}:
        frame = pd.DataFrame(
            {"setting": list(terms), "value": [written(v) for v in terms.values()]}
        )
        columns = [blocks.texts("Setting", frame.setting), blocks.texts("Value", frame.value)]
        content.append(Table("terms", "What all its trials have in common.", frame, columns))

    commands = Code("\n".join(study.source.commands))
    if study.source.space_file is None:
        text = (
            "The runs were made elsewhere, and their results are taken to be against "
            f"{study.opponent}. This imported them:"
        )
        return Section("Method", [*content, Text(text), commands])
    text = (
        f"To reproduce the study, save the file below as {SPACE_FILE} and run this. A time budget "
        "buys more training on a faster machine, so there the results will differ."
    )
    space_file = study.source.space_file
    return Section(
        "Method",
        [*content, Text(text), commands, Code(space_file), Attachment(SPACE_FILE, space_file)],
    )


def written(value: object) -> str:
    return ", ".join(map(show, value)) if isinstance(value, list) else show(value)


def _energy(study: Study) -> str:
    ledger, meters = study.ledger, study.meters
    if ledger.energy_mwh.isna().all():
        why = "the file did not give it" if study.is_imported else "no meter has been read"
        return f"Energy is unknown: {why}."
    gap = " Some of it is unknown, and no total counts that as zero." * bool(
        ledger.energy_mwh.isna().any()
    )
    if study.is_imported:
        named = listed(sorted(ledger.energy_method.dropna().unique()))
        said = f"which calls it {named}" if named else "which does not say how it was obtained"
        return f"Energy is as the file gave it, {said}.{gap}"
    parts = [
        f"{words} "
        f"{' in some runs, and '.join(_WAYS[way] for way in ways)}{' in others' * (len(ways) > 1)}"
        for part, words in _PARTS.items()
        if (ways := sorted(meters[f"{part}_method"].dropna().unique()))
    ]
    text = f"Of the energy, {listed(parts)}."
    if (meters.cpu_method == "estimated").any():
        text += (
            " An estimate comes from a profile's stated power or else from CodeCarbon's guess, "
            "and is nearly time × a constant."
        )
    pues = listed([f"{pue:g}" for pue in sorted(meters.pue.unique())], "or")
    cooling = (
        "Cooling is not counted." if pues == "1" else f"Cooling is counted by a PUE of {pues}."
    )
    return (
        f"{text} One meter on the host is shared out by reserved cores and CPU time. {cooling}{gap}"
    )
