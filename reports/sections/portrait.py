"""The best design's results by colour, and where it was not trained."""

import pandas as pd

from reports import blocks
from reports.blocks import Block, Column, ReportTable, Section, Text, percent, whole
from reports.findings import Findings


def section(findings: Findings) -> Section | None:
    study, games, moved = findings.study, findings.by_side, findings.transfer
    if games.empty:
        return None
    setting = study.transfer_setting
    text = (
        f"These are the games of {findings.label(findings.designs.index[0])}"
        f"{', at its last checkpoint' * study.learns}. {study.sides[0]} moves first. The intervals "
        "cover the luck of the games, and not that of the seeds. `explore rate` plays more, and "
        "any pairing that the run had no time for."
    )
    kinds = games.is_fresh.map({True: "fresh", False: "evaluation"})
    where = f", on the {setting} {study.settings[f'evaluate.rules.{setting}']}" if setting else ""
    caption = f"Against each opponent, as each colour{where}."
    if not games.is_fresh.all():
        caption += " The evaluation's games chose this design, and so flatter it."
    columns = [*_columns(games), blocks.texts("Games", kinds)]
    content: list[Block] = [Text(text), ReportTable("by-side", caption, games, columns)]
    if setting and len(moved):
        columns = [blocks.texts(setting.capitalize(), moved[setting]), *_columns(moved)]
        caption = f"On another {setting}{', which it was not trained on' * study.learns}."
        content.append(ReportTable("transfer", caption, moved, columns))
    elif setting:
        content.append(Text(f"It has played on no other {setting} yet."))
    return Section("The best design by colour", content)


def _columns(rows: pd.DataFrame) -> list[Column]:
    return [
        blocks.texts("Opponent", rows.opponent),
        blocks.texts("Colour", rows.side),
        blocks.numbers("Won", rows.wins, whole),
        blocks.numbers("Drawn", rows.draws, whole),
        blocks.numbers("Lost", rows.losses, whole),
        blocks.numbers("Win rate", rows.win_rate, percent),
        blocks.ranges("95% interval", rows.win_rate_low, rows.win_rate_high, percent),
        blocks.numbers("Score", rows.score, percent),
        blocks.numbers("Seeds", rows.seeds, whole),
    ]
