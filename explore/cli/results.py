"""The commands that show what a study holds, or bring one in."""

import sys
from typing import Annotated

import typer

import explore
from explore.cli.options import STRATEGY_NAMES, Db, Json, Out, StudyName, option, print_result
from explore.cli.output import print_import, print_replay, print_report, print_status
from explore.errors import InputError
from explore.store.location import DEFAULT_DB, DEFAULT_OUT
from measure.text import write_csv

app = typer.Typer()


@app.command()
def report(
    studies: Annotated[
        list[str] | None, typer.Argument(metavar="STUDY", help="The study, or those to compare.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Puts the studies side by side: --compare A B.")
    ] = False,
    target: Annotated[str, option("--target", "RATE", "The strength that is wanted.")] = "0.9",
    target_elo: Annotated[
        float | None, option("--target-elo", "ELO", "Also forecasts the cost of this rating.")
    ] = None,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Gives the answer, and writes a page, its figures and its tables. Works during a run."""
    names = [*filter(None, [study]), *(studies or [])]
    if compare != (len(names) > 1):
        raise InputError("name one study, or two or more as in: report --compare A B")
    result = explore.report(
        db=db,
        study=None if compare else next(iter(names), None),
        out=out,
        target=target,
        target_elo=target_elo,
        compare=names if compare else (),
    )
    print_result(result, as_json, print_report)


@app.command()
def status(db: Db = DEFAULT_DB, study: StudyName = None, as_json: Json = False) -> None:
    """Shows each study's progress and spend. Works during a run."""
    print_result(explore.status(db=db, study=study), as_json, print_status)


@app.command()
def export(
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help="trials, checkpoints, matches, ledger, iterations, meters, attempts, probes, "
            "origins or readings.",
        ),
    ],
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    as_json: Json = False,
) -> None:
    """Prints one of a study's tables as CSV."""
    from measure.results import to_records

    frame = explore.export(table, db=db, study=study)
    print_result(
        to_records(frame),
        as_json,
        lambda rows: write_csv(sys.stdout, frame.columns, map(dict.values, rows)),
    )


@app.command()
def replay(
    strategy: Annotated[str, option("--strategy", "NAME", STRATEGY_NAMES)] = "thrifty",
    spend: Annotated[str, option("--spend", "SHARE", "Of the study's cost: 0.15 or 15%.")] = "15%",
    seeds: Annotated[int, option("--seeds", "N", "Replays, each with other luck.")] = 50,
    hold_out: Annotated[
        bool, typer.Option("--hold-out", help="Judges each pick by a seed that was kept hidden.")
    ] = False,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    as_json: Json = False,
) -> None:
    """Runs a strategy against a finished study's checkpoints, with no training."""
    rows = explore.replay(strategy, spend=spend, seeds=seeds, hold_out=hold_out, db=db, study=study)
    print_result(rows, as_json, print_replay)


@app.command("import")
def import_csv(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A CSV file with a row for each run.")
    ],
    columns: Annotated[
        list[str] | None,
        option("--column", "THEIRS=OURS", "Renames a column, or with nothing after = drops it."),
    ] = None,
    db: Db = DEFAULT_DB,
    study: Annotated[str | None, option("--study", "NAME", "Default: the file's name.")] = None,
    as_json: Json = False,
) -> None:
    """Makes a study of runs that were made elsewhere."""
    parts = [column.rpartition("=") for column in columns or []]
    if lone := [new for old, _, new in parts if not old]:
        raise InputError(f"--column {lone[0]}: write THEIRS=OURS, as in --column Won=wins")
    renames = {old: new for old, _, new in parts}
    print_result(
        explore.import_csv(file, study=study, columns=renames, db=db), as_json, print_import
    )
