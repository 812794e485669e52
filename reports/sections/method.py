"""How the figures were obtained, and how to obtain them again."""

from collections.abc import Iterator

import pandas as pd

from measure.text import format_value, join_words
from reports import blocks
from reports.blocks import Attachment, Block, Code, ReportTable, Section, Text
from reports.data import SPACE_FILE, StudyData
from reports.findings import Findings

_PARTS = {"cpu": "the processor", "ram": "the memory", "gpu": "the GPUs"}
_WAYS = {"measured": "was read from a hardware counter", "estimated": "is an estimate"}


def section(findings: Findings) -> Section:
    study = findings.study
    return Section("Method", [Text(_energy(study)), *_nodes(study), _terms(study), *_again(study)])


def _nodes(study: StudyData) -> Iterator[ReportTable]:
    if study.meters.empty:
        return
    hours = study.meters.groupby(["hardware", "versions"], sort=False).wall_seconds.sum() / 3600
    columns = [
        blocks.texts("Hardware", hours.index.get_level_values("hardware")),
        blocks.numbers("Hours", hours),
        blocks.texts("Versions", hours.index.get_level_values("versions")),
    ]
    caption = (
        "Where it ran. A node-hour is all of one such machine for an hour, unless a profile gave "
        "the node another size."
    )
    if len(study.status["node_kinds"]) > 1:
        caption += " These nodes are unlike, so their costs do not compare."
    yield ReportTable("meters", caption, study.meters, columns)


def _terms(study: StudyData) -> ReportTable:
    settings = {**study.settings, **study.fixed}
    frame = pd.DataFrame({"setting": list(settings), "value": map(written, settings.values())})
    columns = [blocks.texts("Setting", frame.setting), blocks.texts("Value", frame.value)]
    return ReportTable(
        "terms", "What all its trials have in common.", frame, columns, is_folded=True
    )


def _again(study: StudyData) -> list[Block]:
    commands, space_file = Code("\n".join(study.source.commands)), study.source.space_file
    if space_file is None:
        text = (
            f"The runs were made elsewhere, and are taken to be against {study.opponent}. This "
            "imported them:"
        )
        return [Text(text), commands]
    text = f"To reproduce the study, save the file below as {SPACE_FILE} and run this."
    if study.source.files:
        text += f" It also needs {join_words(study.source.files)}, so publish that with this page."
    if "budget.time" in study.settings:
        text += (
            " A time budget buys more training on a faster machine, so there the results will "
            "differ."
        )
    return [Text(text), commands, Code(space_file), Attachment(SPACE_FILE, space_file)]


def written(value: object) -> str:
    return ", ".join(map(format_value, value)) if isinstance(value, list) else format_value(value)


def _energy(study: StudyData) -> str:
    ledger, meters = study.ledger, study.meters
    if ledger.energy_mwh.isna().all():
        why = "the file did not give it" if study.is_imported else "no meter has been read"
        return f"Energy is unknown: {why}."
    has_gaps = ledger.energy_mwh.isna().any()
    gap = " Some of it is unknown, and no total counts that as zero." if has_gaps else ""
    if study.is_imported:
        named = join_words(sorted(ledger.energy_method.dropna().unique()))
        said = f"which calls it {named}" if named else "which does not say how it was obtained"
        return f"Energy is as the file gave it, {said}.{gap}"
    parts = {
        words: [name for part, name in _PARTS.items() if (meters[f"{part}_method"] == way).any()]
        for way, words in _WAYS.items()
    }
    text = " ".join(
        f"The energy of {join_words(names)} {words}." for words, names in parts.items() if names
    )
    if set.intersection(*map(set, parts.values())):
        text += " That differs from call to call, as the table's file shows."
    if (meters.cpu_method == "estimated").any():
        text += (
            " An estimate comes from a profile's stated power or else from CodeCarbon's guess, "
            "and is nearly time × a constant."
        )
    pues = join_words([f"{pue:g}" for pue in sorted(meters.pue.unique())], "or")
    cooling = (
        "Cooling is not counted." if pues == "1" else f"Cooling is counted by a PUE of {pues}."
    )
    return (
        f"{text} One meter on the host is shared out by reserved cores and CPU time. {cooling}{gap}"
    )
