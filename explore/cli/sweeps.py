"""The commands that start, price or run a space."""

import json
from typing import Annotated

import typer

import explore
from explore.cli.options import (
    INTERRUPTED,
    Budget,
    ClusterFile,
    Db,
    Json,
    MaxEnergy,
    MaxMoney,
    MaxNodeHours,
    MaxTime,
    MixNodes,
    NodeFile,
    Out,
    Overrides,
    SpaceFile,
    StrategyName,
    StudyName,
    Workers,
    counting_from_now,
    load,
    option,
    print_result,
)
from explore.cli.output import (
    print_doctor,
    print_forecast,
    print_plan,
    print_rating,
    print_run,
    print_shipped,
)
from explore.errors import SweepError
from explore.shipped import SHIPPED_KINDS, shipped_files
from explore.store.location import DEFAULT_DB, DEFAULT_OUT
from measure.units import PERSON_YEAR

app = typer.Typer()


@app.command()
def init(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Such as hive. Default: lists them.")
    ] = None,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Default: this one.")] = ".",
    as_json: Json = False,
) -> None:
    """Copies a shipped space, profile or example, for you to edit."""
    if name is None:
        print_result(
            {kind: list(shipped_files(kind)) for kind in SHIPPED_KINDS}, as_json, print_shipped
        )
    else:
        print_result(
            explore.init(name, folder=folder), as_json, lambda paths: print(*paths, sep="\n")
        )


@app.command()
def schema() -> None:
    """Prints a JSON Schema of space files, for editors."""
    from explore.space.schema import space_schema

    print(json.dumps(space_schema(), indent=1))


@app.command()
def plan(
    space: SpaceFile,
    workers: Workers = None,
    budget: Budget = None,
    overrides: Overrides = None,
    node: NodeFile = None,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    as_json: Json = False,
) -> None:
    """Checks a space file, counts it and estimates its time. Starts nothing."""
    loaded = load(space, study, budget, overrides)
    print_result(explore.plan(loaded, db=db, workers=workers, node=node), as_json, print_plan)


@app.command()
def run(
    space: SpaceFile,
    workers: Workers = None,
    budget: Budget = None,
    overrides: Overrides = None,
    strategy: StrategyName = None,
    max_trials: Annotated[int | None, option("--max-trials", "N", "Caps the study.")] = None,
    max_time: MaxTime = None,
    max_node_hours: MaxNodeHours = None,
    max_energy: MaxEnergy = None,
    max_money: MaxMoney = None,
    node: NodeFile = None,
    cluster: ClusterFile = None,
    mix_nodes: MixNodes = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Runs the study's failed trials again.")
    ] = False,
    hang_limit: Annotated[
        str | None, option("--hang-limit", "TIME", "Fails a trial silent this long. Default: 10m.")
    ] = None,
    memory_limit: Annotated[
        str | None, option("--memory-limit", "SIZE", "Fails a trial whose worker passes it: 4GB.")
    ] = None,
    snapshot_every: Annotated[
        str | None, option("--snapshot-every", "TIME", "Of training. Default: 5s, rising to 1m.")
    ] = None,
    rating: Annotated[
        str, option("--rating", "SHARE", "Of the call, kept for the leaders' fresh games.")
    ] = "5%",
    no_report: Annotated[
        bool, typer.Option("--no-report", help="Writes no page at the end.")
    ] = False,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Rehearses each design in a temporary study.")
    ] = False,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Runs or resumes a space, then gives the answer and writes the report."""
    time_left = counting_from_now(max_time)
    loaded = load(space, study, budget, overrides, strategy)  # before the slow imports
    run_space = explore.run  # which happen here, and count against the time
    result = run_space(
        loaded,
        db=db,
        out=out,
        workers=workers,
        max_trials=max_trials,
        max_time=time_left(),
        max_node_hours=max_node_hours,
        max_energy=max_energy,
        max_money=max_money,
        node=node,
        cluster=cluster,
        mix_nodes=mix_nodes,
        retry_failed=retry_failed,
        hang_limit=hang_limit,
        memory_limit=memory_limit,
        snapshot_every=snapshot_every,
        rating=rating,
        report=not no_report,
        smoke=smoke,
    )
    print_result(result, as_json, print_run)
    if result["stopped_by"] == "interrupted":
        raise typer.Exit(INTERRUPTED)
    if result["failed"] and (smoke or not result["complete"] or result["stopped_by"] == "failures"):
        raise SweepError(f"trials failed, the first with: {result['failures'][0]['failure']}")


@app.command()
def rate(
    rounds: Annotated[int, option("--rounds", "N", "Each gives every leader the same games.")] = 1,
    leaders: Annotated[int, option("--leaders", "N", "How many of the best designs play.")] = 5,
    opponents: Annotated[
        list[str] | None, option("--opponent", "A", "Adds one to the ladder: minimax:depth=3.")
    ] = None,
    workers: Annotated[int | None, option("--workers", "N", "Matches at once.")] = None,
    max_time: MaxTime = None,
    max_node_hours: MaxNodeHours = None,
    max_energy: MaxEnergy = None,
    max_money: MaxMoney = None,
    cluster: ClusterFile = None,
    mix_nodes: MixNodes = False,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Plays more confirmation and ladder games for a study's leaders, charged to its ledger."""
    time_left, rate_study = counting_from_now(max_time), explore.rate
    result = rate_study(
        db=db,
        study=study,
        out=out,
        rounds=rounds,
        leaders=leaders,
        opponents=opponents or (),
        workers=workers,
        max_time=time_left(),
        max_node_hours=max_node_hours,
        max_energy=max_energy,
        max_money=max_money,
        cluster=cluster,
        mix_nodes=mix_nodes,
    )
    print_result(result, as_json, print_rating)
    if result["stopped_by"] == "interrupted":
        raise typer.Exit(INTERRUPTED)


@app.command()
def forecast(
    space: SpaceFile,
    budget: Budget = None,
    overrides: Overrides = None,
    probe: Annotated[
        str | None, option("--probe", "TIME", "First times chosen designs for this long: 2m.")
    ] = None,
    workers: Annotated[int | None, option("--workers", "N", "Probes at once.")] = None,
    node: NodeFile = None,
    nodes: Annotated[int, option("--nodes", "N", "Nodes for the calendar time.")] = 1,
    person_year: Annotated[
        str, option("--person-year", "ENERGY", "What one person uses in a year.")
    ] = PERSON_YEAR,
    db: Db = DEFAULT_DB,
    study: Annotated[
        str | None, option("--study", "NAME", "Whose measurements to use. Default: all that fit.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Prices all of a space's runs in node time, energy, CO2 and money, with 90% intervals."""
    loaded = load(space, None, budget, overrides)
    result = explore.forecast(
        loaded,
        db=db,
        study=study,
        probe=probe,
        workers=workers,
        node=node,
        nodes=nodes,
        person_year=person_year,
    )
    print_result(result, as_json, print_forecast)


@app.command()
def doctor(node: NodeFile = None, as_json: Json = False) -> None:
    """Says what is measured on this machine, what is guessed, and how to get real counters."""
    print_result(explore.doctor(node=node), as_json, print_doctor)
