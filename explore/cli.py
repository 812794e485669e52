"""The command line: a thin layer over the API. Results go to stdout, and all else to stderr."""

import io
import json
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import explore
from explore.errors import InputError, SweepError
from explore.flags import optional
from explore.printing.forecasts import print_checkup, print_forecast
from explore.printing.games import print_match, print_tournament
from explore.printing.layout import print_csv
from explore.printing.studies import print_plan, print_run, print_status
from explore.store.location import DEFAULT_DB, DEFAULT_OUT
from explore.values import parse_duration
from measure.units import PERSON_YEAR

if TYPE_CHECKING:
    from explore.space.space import Space

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="Explores the design space of a self-play game engine, and accounts for the cost.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


SpaceFile = Annotated[str, typer.Argument(metavar="SPACE", help="A space file.")]
GameName = Annotated[str, typer.Argument(metavar="GAME", help="A game, such as hive.")]
Db = Annotated[str, _option("--db", "PATH_OR_URL", "The SQLite database.")]
StudyName = Annotated[str | None, _option("--study", "NAME", "The study.")]
Out = Annotated[str, _option("--out", "DIR", "Holds a folder of plots and weights for each study.")]
Json = Annotated[bool, typer.Option("--json", help="Prints one JSON value.")]
Workers = Annotated[
    int | None, _option("--workers", "N", "Trials at once. Default: one a core or GPU.")
]
Budget = Annotated[str | None, _option("--budget", "TIME", "Replaces the budget, as in 20s.")]
Overrides = Annotated[
    list[str] | None,
    _option("--set", "KEY=VALUE", "Sets a parameter, or a dotted key such as evaluate.games."),
]
NodeFile = Annotated[str | None, _option("--node", "FILE", "A node profile: power, PUE, prices.")]
Rules = Annotated[list[str] | None, _option("--set", "RULE=VALUE", "Sets a rule of the game.")]
Seed = Annotated[int, _option("--seed", "N", "Seeds the openings and random moves.")]
_AGENT_FORMS = "random, uct:simulations=500, minimax:depth=2, trial:7 or trial:7@0."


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
    loaded = _load(space, study, budget, overrides)
    _show(explore.plan(loaded, db=db, workers=workers, node=node), as_json, print_plan)


@app.command()
def run(
    space: SpaceFile,
    workers: Workers = None,
    budget: Budget = None,
    overrides: Overrides = None,
    max_trials: Annotated[int | None, _option("--max-trials", "N", "Caps the study.")] = None,
    max_time: Annotated[str | None, _option("--max-time", "TIME", "Caps this call: 5m.")] = None,
    max_node_hours: Annotated[
        float | None, _option("--max-node-hours", "X", "Caps the study.")
    ] = None,
    max_energy: Annotated[
        str | None, _option("--max-energy", "ENERGY", "Caps the study: 2kWh.")
    ] = None,
    max_money: Annotated[
        float | None, _option("--max-money", "X", "Caps the study, at the node's prices.")
    ] = None,
    node: NodeFile = None,
    mix_nodes: Annotated[
        bool, typer.Option("--mix-nodes", help="Resumes a study on another kind of node.")
    ] = False,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Rehearses each design in a temporary study.")
    ] = False,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Runs or resumes a space, then shows its best designs, its cost and its Pareto plot."""
    called, seconds = time.monotonic(), optional("--max-time", max_time, parse_duration)
    loaded = _load(space, study, budget, overrides)  # mistakes come before the slow imports
    run_space = explore.run  # which happen here, and count against the time
    result = run_space(
        loaded,
        db=db,
        out=out,
        workers=workers,
        max_trials=max_trials,
        max_time=seconds and max(1e-3, seconds - (time.monotonic() - called)),
        max_node_hours=max_node_hours,
        max_energy=max_energy,
        max_money=max_money,
        node=node,
        mix_nodes=mix_nodes,
        smoke=smoke,
    )
    _show(result, as_json, print_run)
    if result["stopped_by"] == "interrupted":
        raise typer.Exit(INTERRUPTED)
    if result["failed"] and (smoke or not result["complete"]):
        raise SweepError(f"trials failed, the first with: {result['failures'][0]['failure']}")


@app.command()
def forecast(
    space: SpaceFile,
    budget: Budget = None,
    overrides: Overrides = None,
    probe: Annotated[
        str | None, _option("--probe", "TIME", "First times chosen designs for this long: 2m.")
    ] = None,
    workers: Annotated[int | None, _option("--workers", "N", "Probes at once.")] = None,
    node: NodeFile = None,
    nodes: Annotated[int, _option("--nodes", "N", "Nodes for the calendar time.")] = 1,
    person_year: Annotated[
        str, _option("--person-year", "ENERGY", "What one person uses in a year.")
    ] = PERSON_YEAR,
    db: Db = DEFAULT_DB,
    study: Annotated[
        str | None, _option("--study", "NAME", "Whose measurements to use. Default: all that fit.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Prices all of a space's runs in node time, energy, CO2 and money, with 90% intervals."""
    loaded = _load(space, None, budget, overrides)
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
    _show(result, as_json, print_forecast)


@app.command()
def doctor(node: NodeFile = None, as_json: Json = False) -> None:
    """Says what is measured on this machine, what is guessed, and how to get real counters."""
    _show(explore.doctor(node=node), as_json, print_checkup)


@app.command()
def status(db: Db = DEFAULT_DB, study: StudyName = None, as_json: Json = False) -> None:
    """Shows each study's progress and spend. Works during a run."""
    _show(explore.status(db=db, study=study), as_json, print_status)


@app.command()
def export(
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help="trials, checkpoints, matches, ledger, iterations, meters or probes.",
        ),
    ],
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    as_json: Json = False,
) -> None:
    """Prints one of a study's tables as CSV."""
    from explore.studies import records

    frame = explore.export(table, db=db, study=study)
    _show(records(frame), as_json, lambda rows: print_csv(list(frame.columns), rows))


@app.command()
def match(
    game: GameName,
    first: Annotated[str, typer.Argument(metavar="A", help=_AGENT_FORMS)],
    second: Annotated[str, typer.Argument(metavar="B", help="Its opponent.")],
    games: Annotated[int, _option("--games", "N", "How many games.")] = 100,
    rules: Rules = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Plays two agents against each other, on alternating sides."""
    result = explore.match(
        game,
        first,
        second,
        games=games,
        rules=_pairs(rules),
        seed=seed,
        db=db,
        study=study,
        out=out,
    )
    _show(result, as_json, print_match)


@app.command()
def tournament(
    game: Annotated[
        str | None, typer.Argument(metavar="GAME", help="Default: the study's.")
    ] = None,
    agents: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="AGENT",
            help=f"Each like {_AGENT_FORMS} Default: the study's best, and some classic opponents.",
        ),
    ] = None,
    games: Annotated[int, _option("--games", "N", "How many games each pair plays.")] = 100,
    rules: Rules = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Plays a round robin, and rates the agents in Elo above random."""
    result = explore.tournament(
        game, agents or (), games=games, rules=_pairs(rules), seed=seed, db=db, study=study, out=out
    )
    _show(result, as_json, print_tournament)


@app.command()
def uhp(
    agent: Annotated[str, _option("--agent", "A", _AGENT_FORMS)],
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
) -> None:
    """Plays Hive by the Universal Hive Protocol, on stdin and stdout."""
    explore.uhp(agent, seed=seed, db=db, study=study, out=out)


@app.command()
def perft(
    game: GameName,
    depth: Annotated[int, typer.Argument(metavar="DEPTH", help="In plies.")],
    positions: Annotated[
        str | None, _option("--positions", "FILE", "One position a line. Default: the start.")
    ] = None,
    rules: Rules = None,
    as_json: Json = False,
) -> None:
    """Counts the move sequences of a given length, with no ply limit."""
    counts = explore.perft(game, depth, positions=positions, rules=_pairs(rules))
    _show(counts, as_json, lambda counts: print(*counts, sep="\n"))


def _pairs(settings: list[str] | None) -> dict[str, str]:
    pairs = [setting.partition("=") for setting in settings or []]
    if lone := [key for key, equals, _ in pairs if not equals]:
        raise InputError("\n".join(f"--set {key}: write KEY=VALUE" for key in lone))
    return {key.strip(): value for key, _, value in pairs}


def _load(path: str, study: str | None, budget: str | None, overrides: list[str] | None) -> "Space":
    flags = {"name": study and json.dumps(study, ensure_ascii=False), "budget": budget}
    given = {key: value for key, value in flags.items() if value is not None}
    return explore.load_space(path, given | _pairs(overrides))


def _show(result: Any, as_json: bool, print_plainly: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        print_plainly(result)


def main() -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # a match may run beside a sweep, or a rival
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's may lack the letters of a name
    try:
        app(prog_name="explore")
    except (InputError, SweepError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
