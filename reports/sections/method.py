"""The section on how the figures were obtained, and how to obtain them again."""

from collections.abc import Iterator

import pandas as pd

from measure.text import format_value, join_words
from measure.units import SECONDS_PER_HOUR
from reports import blocks
from reports.blocks import (
    Attachment,
    Block,
    CodeBlock,
    PageSection,
    ReportTable,
    Statement,
    Statements,
)
from reports.cost_statement import cost_statement
from reports.data import SPACE_FILE, StudyData
from reports.findings import Findings

_COMPONENTS = {"cpu": "the processor", "ram": "the memory", "gpu": "the GPUs"}
_METHODS = {"measured": "was read from a hardware counter", "estimated": "is an estimate"}


def method_section(findings: Findings) -> PageSection:
    """Returns how energy was obtained, the hardware, the settings and the command to run again."""
    study = findings.study
    energy, settings = " ".join(_energy_sentences(study)), _settings_table(study)
    paper = (
        [Statements([Statement("For a paper", text)])] if (text := cost_statement(study)) else []
    )
    return PageSection("Method", [*paper, energy, *_nodes(study), settings, *_reproduce(study)])


def format_setting(value: object) -> str:
    """Returns a setting's `value` as text, with all the entries of a list."""
    return ", ".join(map(format_value, value)) if isinstance(value, list) else format_value(value)


def _energy_sentences(study: StudyData) -> Iterator[str]:
    ledger = study.ledger
    if ledger.energy_mwh.isna().all():
        reason = "the file did not give it" if study.is_imported else "no meter has been read"
        yield f"Energy is unknown: {reason}."
        return
    if not study.is_imported:
        yield from _meter_sentences(study.meters)
    elif methods := join_words(sorted(ledger.energy_method.dropna().unique())):
        yield f"Energy is as the file gave it, which calls it {methods}."
    else:
        yield "Energy is as the file gave it, which does not say how it was obtained."
    if ledger.energy_mwh.isna().any():
        yield "Some of it is unknown, and no total counts that as zero."


def _meter_sentences(meters: pd.DataFrame) -> Iterator[str]:
    named = []
    for method, verb in _METHODS.items():
        keys = [key for key in _COMPONENTS if (meters[f"{key}_method"] == method).any()]
        if names := [_COMPONENTS[key] for key in keys]:
            yield f"The energy of {join_words(names)} {verb}."
            named += names
    if len(set(named)) < len(named):
        yield "That differs from call to call, as the table's file shows."
    if (meters.cpu_method == "estimated").any():
        yield (
            "An estimate comes from a profile's stated power or else from published figures, and "
            "follows the time that was held and the CPU time that was used."
        )
    yield "One meter on the host is shared out by reserved cores and CPU time."
    pues = join_words([f"{pue:g}" for pue in sorted(meters.pue.unique())], "or")
    yield "Cooling is not counted." if pues == "1" else f"Cooling is counted by a PUE of {pues}."


def _nodes(study: StudyData) -> Iterator[ReportTable]:
    if study.meters.empty:
        return
    nodes = study.meters.groupby(["hardware", "versions"], sort=False).wall_seconds.sum()
    nodes = nodes.reset_index()
    columns = [
        blocks.text_column("Hardware", nodes.hardware),
        blocks.number_column("Hours", nodes.wall_seconds / SECONDS_PER_HOUR),
        blocks.text_column("Versions", nodes.versions),
    ]
    caption = (
        "Where it ran. A node-hour is all of one such machine for an hour, unless a profile gave "
        "the node another size."
    )
    if len(study.status["node_kinds"]) > 1:
        caption += " These nodes are unlike, so their costs do not compare."
    yield ReportTable("meters", caption, study.meters, columns)


def _settings_table(study: StudyData) -> ReportTable:
    settings = {**study.settings, **study.fixed}
    frame = pd.DataFrame({"setting": [*settings], "value": map(format_setting, settings.values())})
    columns = [blocks.text_column(name.capitalize(), cells) for name, cells in frame.items()]
    caption = "What all its trials have in common."
    return ReportTable("terms", caption, frame, columns, is_folded=True)


def _reproduce(study: StudyData) -> list[Block]:
    commands, space_file = CodeBlock("\n".join(study.source.commands)), study.source.space_file
    if space_file is None:
        return ["The runs were made elsewhere. This imported them:", commands]
    text = f"To reproduce the study, save the file below as {SPACE_FILE} and run this."
    if study.source.files:
        text += f" It also needs {join_words(study.source.files)}, so publish that with this page."
    if "budget.time" in study.settings:
        text += (
            " A time budget buys more training on a faster machine, so there the results will "
            "differ."
        )
    return [text, commands, CodeBlock(space_file), Attachment(SPACE_FILE, space_file)]
