"""Declares each command's flags, and passes them to the function of that name in `explore.api`."""

import json
import logging
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import explore
from explore.cli import output
from explore.errors import InputError, SweepError
from explore.shipped import SHIPPED_KINDS, shipped_files
from explore.store.location import DEFAULT_DB, DEFAULT_OUT
from explore.strategies import STRATEGIES
from explore.units import parse_duration, parse_flag
from measure.text import write_csv
from measure.units import PERSON_YEAR

if TYPE_CHECKING:
    from explore.space.space import Space

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="Explores the design space of a self-play game engine, and accounts for the cost.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text)


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


def _switch(flag: str, text: str) -> Any:
    return typer.Option(flag, help=text)


_GAMES = "hive, minichess, checkers, voronoi, draft, path/to/game.py or openspiel:NAME."
_AGENTS = "random, greedy, uct:simulations=500, minimax:depth=2, best, trial:7 or trial:7@0."
_STRATEGIES = ", ".join(STRATEGIES)
_TABLES = (
    "trials, finals, checkpoints, matches, ledger, iterations, meters, attempts, probes, origins "
    "or readings; or model."
)

# The arguments and flags that several commands share.
SpaceFile = Annotated[str, _argument("SPACE", "A space file, or a shipped one: hive.")]
GameName = Annotated[str, _argument("GAME", _GAMES)]
OptionalGame = Annotated[str | None, _argument("GAME", "Default: the study's.")]
Db = Annotated[
    str, _option("--db", "PATH_OR_URL", "An SQLite file, or postgresql://USER@HOST/NAME.")
]
StudyName = Annotated[str | None, _option("--study", "NAME", "Default: the only study.")]
SpaceName = Annotated[str | None, _option("--study", "NAME", "Default: the space's name.")]
Out = Annotated[str, _option("--out", "DIR", "Holds a folder for each study: report, weights.")]
Json = Annotated[bool, _switch("--json", "Prints one JSON value.")]
Workers = Annotated[
    int | None, _option("--workers", "N", "Jobs at once. Default: one a core or GPU.")
]
Budget = Annotated[str | None, _option("--budget", "TIME", "Replaces the whole budget: 20s.")]
Overrides = Annotated[
    list[str] | None,
    _option("--set", "KEY=VALUE", "Sets a parameter, or a key such as evaluate.games, in YAML."),
]
NodeFile = Annotated[
    str | None,
    _option("--node", "FILE", "A node profile: power, PUE, prices. Default: a study's last."),
]
PricingNode = Annotated[
    str | None, _option("--node", "FILE", "Prices the study by this profile, storing nothing.")
]
ClusterFile = Annotated[
    str | None, _option("--cluster", "FILE", "A cluster profile: runs the workers on Dask.")
]
Rules = Annotated[list[str] | None, _option("--set", "RULE=VALUE", "Sets a rule of the game.")]
Seed = Annotated[int, _option("--seed", "N", "Seeds the openings and random moves.")]
MaxTime = Annotated[str | None, _option("--max-time", "TIME", "Caps this call's work: 5m.")]
MaxNodeHours = Annotated[float | None, _option("--max-node-hours", "X", "Caps the whole study.")]
MaxEnergy = Annotated[str | None, _option("--max-energy", "ENERGY", "Caps the whole study: 2kWh.")]
MaxMoney = Annotated[
    float | None, _option("--max-money", "X", "Caps the whole study, at the node's prices.")
]
MixNodes = Annotated[bool, _switch("--mix-nodes", "Goes on with a study on another kind of node.")]
MixScoring = Annotated[
    bool, _switch("--mix-scoring", "Adds to results that an earlier version scored.")
]


def _log_to_stderr(is_verbose: bool) -> bool:
    if is_verbose:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        (logger := logging.getLogger("explore")).setLevel(logging.DEBUG)
        logger.handlers = [handler]
    return is_verbose


Verbose = Annotated[
    bool,
    typer.Option("--verbose", callback=_log_to_stderr, help="Logs each job, with any traceback."),
]


@app.command()
def init(
    name: Annotated[str | None, _argument("NAME", "Such as hive. Default: lists them.")] = None,
    folder: Annotated[str, _argument("FOLDER", "Where the copy goes.")] = ".",
    sweep: Annotated[
        str | None, _option("--from", "FILE", "Makes the space NAME of a W&B or Hydra sweep file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Copies a shipped space, profile or example for you to edit, or converts a sweep file."""
    if sweep:
        _print(explore.init_from(sweep, name=name, folder=folder), as_json, output.print_converted)
    elif name is None:
        names = {kind: list(shipped_files(kind)) for kind in SHIPPED_KINDS}
        _print(names, as_json, output.print_shipped)
    else:
        _print(explore.init(name, folder=folder), as_json, output.print_lines)


@app.command()
def schema() -> None:
    """Prints a JSON Schema of space files, for editors.

    The schema knows only the usual spelling of each key and value, so `plan` accepts more.
    """
    from explore.space.models import space_schema

    print(json.dumps(space_schema(), indent=1))


@app.command()
def plan(
    space: SpaceFile,
    workers: Workers = None,
    budget: Budget = None,
    overrides: Overrides = None,
    node: NodeFile = None,
    db: Db = DEFAULT_DB,
    study: SpaceName = None,
    as_json: Json = False,
) -> None:
    """Checks a space file, counts it and estimates its time. Starts nothing."""
    loaded = _load_space(space, overrides, name=study, budget=budget)
    _print(explore.plan(loaded, db=db, workers=workers, node=node), as_json, output.print_plan)


@app.command()
def run(
    space: SpaceFile,
    workers: Workers = None,
    budget: Budget = None,
    overrides: Overrides = None,
    strategy: Annotated[
        str | None, _option("--strategy", "NAME", f"{_STRATEGIES}. Default: the file's.")
    ] = None,
    max_trials: Annotated[int | None, _option("--max-trials", "N", "Caps the whole study.")] = None,
    max_time: MaxTime = None,
    max_node_hours: MaxNodeHours = None,
    max_energy: MaxEnergy = None,
    max_money: MaxMoney = None,
    node: NodeFile = None,
    cluster: ClusterFile = None,
    mix_nodes: MixNodes = False,
    mix_scoring: MixScoring = False,
    verbose: Verbose = False,
    accept_edits: Annotated[
        bool, _switch("--accept-edits", "Says that edits to your code change no result.")
    ] = False,
    retry_failed: Annotated[
        bool, _switch("--retry-failed", "Runs the study's failed trials again.")
    ] = False,
    hang_limit: Annotated[
        str | None, _option("--hang-limit", "TIME", "Fails a trial silent this long. Default: 10m.")
    ] = None,
    memory_limit: Annotated[
        str | None, _option("--memory-limit", "SIZE", "Fails a trial whose worker passes it: 4GB.")
    ] = None,
    snapshot_every: Annotated[
        str | None, _option("--snapshot-every", "TIME", "Of training. Default: 5s, rising to 1m.")
    ] = None,
    extend_budget: Annotated[
        str | None, _option("--extend-budget", "TIME", "Trains the study's trials on to this: 1m.")
    ] = None,
    rating: Annotated[
        str, _option("--rating", "SHARE", "Of the cost, for the finals. 0 plays no fresh games.")
    ] = "20%",
    track: Annotated[
        list[str] | None,
        _option("--track", "NAME[=PLACE]", "Streams results and costs: tensorboard or mlflow."),
    ] = None,
    no_report: Annotated[bool, _switch("--no-report", "Writes no page at the end.")] = False,
    smoke: Annotated[
        bool, _switch("--smoke", "Tries each design briefly, in a temporary study.")
    ] = False,
    db: Db = DEFAULT_DB,
    study: SpaceName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Runs or resumes a space, then gives the answer and writes the report.

    The exit status is 1 if trials failed and none is complete, if the sweep stopped because its
    first trials all failed or a command's file changed, or if any trial failed under --smoke.
    """
    time_left = _countdown(max_time)
    # A bad space fails here, before the slow imports.
    loaded = _load_space(space, overrides, name=study, budget=budget, strategy=strategy)
    result = explore.run(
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
        mix_scoring=mix_scoring,
        accept_edits=accept_edits,
        retry_failed=retry_failed,
        hang_limit=hang_limit,
        memory_limit=memory_limit,
        snapshot_every=snapshot_every,
        extend_budget=extend_budget,
        rating=rating,
        track=track or (),
        report=not no_report,
        smoke=smoke,
    )
    _end_run(result, as_json)


def _end_run(result: dict[str, Any], as_json: bool) -> None:
    """Prints the `result` of a sweep, and raises for any exit status but 0."""
    _print(result, as_json, output.print_run)
    smoke = result["smoke"]
    if result["stopped_by"] == "interrupted":
        raise typer.Exit(EXIT_INTERRUPTED)
    if result["stopped_by"] == "edited":
        raise typer.Exit(EXIT_FAILED)
    if result["failed"] and (smoke or not result["complete"] or result["stopped_by"] == "failures"):
        raise SweepError(f"trials failed, the first with: {result['failures'][0]['failure']}")


@app.command()
def train(
    budget: Annotated[str, _option("--budget", "TIME", "Of further training: 1h.")],
    best: Annotated[
        bool, _switch("--best", "Trains the design that the study recommends.")
    ] = False,
    name: Annotated[
        str | None, _option("--name", "NAME", "Of the new study. Default: STUDY-best.")
    ] = None,
    max_time: MaxTime = None,
    node: NodeFile = None,
    cluster: ClusterFile = None,
    actors: Annotated[
        int | None,
        _option("--actors", "N", "Self-play processes. Default on a cluster: as many as help."),
    ] = None,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Takes a study's recommended design further, from its best weights, as a new study."""
    if not best:
        raise InputError("give --best; any other design is trained with `run` and --set")
    time_left = _countdown(max_time)
    result = explore.train(
        budget,
        db=db,
        study=study,
        name=name,
        out=out,
        max_time=time_left(),
        node=node,
        actors=actors,
        cluster=cluster,
    )
    _end_run(result, as_json)


@app.command()
def rate(
    rounds: Annotated[int, _option("--rounds", "N", "Each gives every leader the same games.")] = 1,
    leaders: Annotated[int, _option("--leaders", "N", "How many of the best designs play.")] = 5,
    opponents: Annotated[
        list[str] | None, _option("--opponent", "A", "Adds one to the ladder: minimax:depth=3.")
    ] = None,
    all_designs: Annotated[
        bool, _switch("--all", "Ranks every design against the --opponent instead.")
    ] = False,
    workers: Workers = None,
    max_time: MaxTime = None,
    max_node_hours: MaxNodeHours = None,
    max_energy: MaxEnergy = None,
    max_money: MaxMoney = None,
    cluster: ClusterFile = None,
    mix_nodes: MixNodes = False,
    mix_scoring: MixScoring = False,
    verbose: Verbose = False,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Plays more confirmation and ladder games for a study's leaders, charged to its ledger."""
    time_left = _countdown(max_time)
    result = explore.rate(
        db=db,
        study=study,
        out=out,
        rounds=rounds,
        leaders=leaders,
        opponents=opponents or (),
        all_designs=all_designs,
        workers=workers,
        max_time=time_left(),
        max_node_hours=max_node_hours,
        max_energy=max_energy,
        max_money=max_money,
        cluster=cluster,
        mix_nodes=mix_nodes,
        mix_scoring=mix_scoring,
    )
    _print(result, as_json, output.print_rate)
    if result["stopped_by"] == "interrupted":
        raise typer.Exit(EXIT_INTERRUPTED)


@app.command()
def forecast(
    space: Annotated[
        str | None, _argument("SPACE", "A space file. Default: an imported study's own values.")
    ] = None,
    budget: Budget = None,
    overrides: Overrides = None,
    probe: Annotated[
        str | None, _option("--probe", "TIME", "First times chosen designs for this long: 2m.")
    ] = None,
    workers: Workers = None,
    cluster: ClusterFile = None,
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
    if space is None:
        from explore.api.forecast import imported_space

        given = {} if budget is None else {"budget": budget}
        loaded = imported_space(db, study, given | _pairs(overrides))
        study = loaded.name
    else:
        loaded = _load_space(space, overrides, budget=budget)
    result = explore.forecast(
        loaded,
        db=db,
        study=study,
        probe=probe,
        workers=workers,
        cluster=cluster,
        node=node,
        nodes=nodes,
        person_year=person_year,
    )
    _print(result, as_json, output.print_forecast)


@app.command()
def doctor(node: NodeFile = None, as_json: Json = False) -> None:
    """Says what is measured on this machine, what is guessed, and how to get real counters."""
    _print(explore.doctor(node=node), as_json, output.print_doctor)


@app.command(context_settings={"allow_interspersed_args": False})
def meter(
    command: Annotated[list[str], _argument("COMMAND", "The program and its arguments, after --.")],
    cores: Annotated[int, _option("--cores", "N", "Cores that it reserves, at least.")] = 1,
    node: NodeFile = None,
    db: Db = DEFAULT_DB,
    study: Annotated[str | None, _option("--study", "NAME", "Charges this study for it.")] = None,
    as_json: Json = False,
) -> None:
    """Runs a program, and gives its node-hours and energy on stderr. The exit status is its own."""
    from explore.api.meter import run_program

    with explore.meter(cores=cores, node=node, db=db, study=study) as cost:
        status = run_program(command)
    print(json.dumps(cost.as_dict()) if as_json else cost, file=sys.stderr)
    raise typer.Exit(status)


@app.command()
def report(
    studies: Annotated[
        list[str] | None, _argument("STUDY", "The study, or those to compare.")
    ] = None,
    compare: Annotated[
        bool, _switch("--compare", "Puts the studies side by side: --compare A B.")
    ] = False,
    target: Annotated[
        str | None,
        _option("--target", "X", "The strength that is wanted. Default for a rate: 90%."),
    ] = None,
    target_elo: Annotated[
        float | None, _option("--target-elo", "ELO", "Also forecasts the cost of this rating.")
    ] = None,
    node: PricingNode = None,
    watch: Annotated[
        bool, _switch("--watch", "Keeps the page fresh until the sweep ends.")
    ] = False,
    latex: Annotated[
        bool, _switch("--latex", "Also writes booktabs tables, and figures at column width.")
    ] = False,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Gives the answer, and writes a page, its figures and its tables. Works during a run."""
    names = [*filter(None, [study]), *(studies or [])]
    if compare != (len(names) > 1):
        raise InputError("name one study, or two or more as in: report --compare A B")
    _log_to_stderr(watch)
    result = explore.report(
        db=db,
        study=None if compare else next(iter(names), None),
        out=out,
        target=target,
        target_elo=target_elo,
        compare=names if compare else (),
        node=node,
        watch=watch,
        latex=latex,
    )
    _print(result, as_json, output.print_report)


@app.command()
def extrapolate(
    to: Annotated[
        str | None,
        _option(
            "--to", "LENGTH", "Each design's training: 8x or 4h. Default: objective.at, or 8x."
        ),
    ] = None,
    target: Annotated[
        str | None, _option("--target", "X", "Also finds the cheapest way to this strength.")
    ] = None,
    node: PricingNode = None,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    as_json: Json = False,
) -> None:
    """Forecasts which design wins with more training, and what a strength would cost."""
    result = explore.extrapolate(to, target=target, db=db, study=study, node=node)
    _print(result, as_json, output.print_extrapolation)


@app.command()
def status(
    db: Db = DEFAULT_DB,
    study: Annotated[str | None, _option("--study", "NAME", "Default: every study.")] = None,
    as_json: Json = False,
) -> None:
    """Shows each study's progress and spend. Works during a run."""
    _print(explore.status(db=db, study=study), as_json, output.print_status)


@app.command()
def export(
    table: Annotated[str, _argument("TABLE", _TABLES)],
    agent: Annotated[
        str | None, _option("--agent", "A", "The model: trial:7 or trial:7@0. Default: best.")
    ] = None,
    onnx: Annotated[str | None, _option("--onnx", "FILE", "Where the model is written.")] = None,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Prints one of a study's tables as CSV, or writes a trained model as ONNX.

    An unknown value is empty, and text that a spreadsheet would run as a formula gets a leading
    apostrophe. In Python, `export model` is `export_model`.
    """
    if table.strip().lower() == "model":
        if not onnx:
            raise InputError("export model: give the file to write, as in --onnx best.onnx")
        result = explore.export_model(agent or "best", onnx=onnx, db=db, study=study, out=out)
        _print(result, as_json, output.print_model)
        return
    if agent or onnx:
        raise InputError("--agent and --onnx are for `explore export model`")
    from measure.results import to_records  # pandas is slow to import

    frame = explore.export(table, db=db, study=study)
    rows = to_records(frame)
    _print(rows, as_json, lambda _: write_csv(sys.stdout, frame.columns, map(dict.values, rows)))


@app.command()
def replay(
    strategy: Annotated[str, _option("--strategy", "NAME", f"{_STRATEGIES}.")] = "thrifty",
    spend: Annotated[str, _option("--spend", "SHARE", "Of the study's cost: 0.15 or 15%.")] = "15%",
    seeds: Annotated[int, _option("--seeds", "N", "Replays, each with its own seed.")] = 50,
    hold_out: Annotated[
        bool, _switch("--hold-out", "Judges each pick by a seed that was kept hidden.")
    ] = False,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    as_json: Json = False,
) -> None:
    """Runs a strategy against a finished study's checkpoints, with no training."""
    rows = explore.replay(strategy, spend=spend, seeds=seeds, hold_out=hold_out, db=db, study=study)
    _print(rows, as_json, output.print_replay)


@app.command("import")
def import_csv(
    file: Annotated[
        str, _argument("FILE", "A CSV or .xlsx file, an Optuna database, or Ray Tune's folder.")
    ],
    columns: Annotated[
        list[str] | None,
        _option(
            "--column", "THEIRS=OURS", "OURS is a name, parameter, metric, or nothing to drop it."
        ),
    ] = None,
    metric: Annotated[
        str | None, _option("--metric", "NAME", "The column that ranks designs.")
    ] = None,
    direction: Annotated[
        str | None, _option("--direction", "WAY", "maximize or minimize. Default: by the name.")
    ] = None,
    games: Annotated[int | None, _option("--games", "N", "Behind each rate of the table.")] = None,
    opponent: Annotated[
        str | None, _option("--opponent", "NAME", "Whom the results are against, or whose to read.")
    ] = None,
    source: Annotated[
        str | None, _option("--source", "NAME", "The worksheet or Optuna study, of several.")
    ] = None,
    node_cores: Annotated[
        int | None, _option("--node-cores", "N", "Charges sacct's jobs their share of such a node.")
    ] = None,
    encoding: Annotated[
        str | None, _option("--encoding", "NAME", "Default: UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    db: Db = DEFAULT_DB,
    study: Annotated[str | None, _option("--study", "NAME", "Default: the file's name.")] = None,
    as_json: Json = False,
) -> None:
    """Makes a study of runs that were made elsewhere."""
    parts = [column.rpartition("=") for column in columns or []]
    if malformed := [new for old, _, new in parts if not old]:
        raise InputError(f"--column {malformed[0]}: write THEIRS=OURS, as in --column Won=wins")
    renames = {old: new for old, _, new in parts}
    result = explore.import_csv(
        file,
        study=study,
        columns=renames,
        encoding=encoding,
        source=source,
        metric=metric,
        direction=direction,
        opponent=opponent,
        games=games,
        node_cores=node_cores,
        db=db,
    )
    _print(result, as_json, output.print_import)


@app.command()
def play(
    game: OptionalGame = None,
    agents: Annotated[
        list[str] | None, _option("--agent", "A", f"One to play, or two to watch: {_AGENTS}")
    ] = None,
    port: Annotated[int, _option("--port", "N", "0 takes any free one.")] = 0,
    rules: Rules = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
) -> None:
    """Serves a page on this machine, where you play any agent or trained trial."""
    explore.play(
        game, agents or (), rules=_pairs(rules), seed=seed, port=port, db=db, study=study, out=out
    )


@app.command()
def check(
    game: GameName,
    network: Annotated[
        str | None, _option("--network", "FILE:FUNCTION", "Also tries your own network on it.")
    ] = None,
    parameters: Annotated[
        list[str] | None, _option("--set", "KEY=VALUE", "Sets a parameter of that network.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Holds a game and a network to their contracts, and says which rule they break."""
    result = explore.check(game, network=network, parameters=_pairs(parameters))
    _print(result, as_json, output.print_check)


@app.command()
def match(
    game: GameName,
    first: Annotated[str, _argument("A", _AGENTS)],
    second: Annotated[str, _argument("B", "Its opponent.")],
    games: Annotated[int, _option("--games", "N", "How many games.")] = 100,
    rules: Rules = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Plays two agents against each other, on alternating sides.

    It uses one thread, unless OMP_NUM_THREADS is set.
    """
    given = _pairs(rules)
    result = explore.match(
        game, first, second, games=games, rules=given, seed=seed, db=db, study=study, out=out
    )
    _print(result, as_json, output.print_match)


@app.command()
def tournament(
    game: OptionalGame = None,
    agents: Annotated[
        list[str] | None,
        _argument("AGENT", f"Each like {_AGENTS} Default: the study's best, and some baselines."),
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
    _print(result, as_json, output.print_tournament)


@app.command()
def komi(
    game: Annotated[str, _argument("GAME", "One that has a komi: voronoi.")],
    first: Annotated[str, _argument("A", f"Moves first: {_AGENTS}")],
    second: Annotated[str | None, _argument("B", "Default: A.")] = None,
    games: Annotated[int, _option("--games", "N", "How many games in all, from 40.")] = 400,
    rules: Rules = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Finds the komi at which A, moving first, scores half against B."""
    given = _pairs(rules)
    result = explore.komi(
        game, first, second, games=games, rules=given, seed=seed, db=db, study=study, out=out
    )
    _print(result, as_json, output.print_komi)


@app.command()
def uhp(
    agent: Annotated[str, _option("--agent", "A", _AGENTS)],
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
    depth: Annotated[int, _argument("DEPTH", "In plies.")],
    positions: Annotated[
        str | None, _option("--positions", "FILE", "One position a line. Default: the start.")
    ] = None,
    rules: Rules = None,
    as_json: Json = False,
) -> None:
    """Counts the move sequences of a given length, with no ply limit."""
    counts = explore.perft(game, depth, positions=positions, rules=_pairs(rules))
    _print(counts, as_json, output.print_lines)


def _print(result: Any, as_json: bool, print_text: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        print_text(result)


def _pairs(settings: list[str] | None) -> dict[str, str]:
    """Parses the `KEY=VALUE` of each `--set`."""
    parts = [setting.partition("=") for setting in settings or []]
    if malformed := [key for key, equals, _ in parts if not equals]:
        raise InputError("\n".join(f"--set {key}: write KEY=VALUE" for key in malformed))
    return {key.strip(): value for key, _, value in parts}


def _load_space(path: str, overrides: list[str] | None, **flags: str | None) -> "Space":
    """Loads a space with each `--set`, and with the `flags` that stand for keys of its file."""
    if flags.get("name"):
        flags["name"] = json.dumps(flags["name"], ensure_ascii=False)  # an override is YAML
    given = {key: value for key, value in flags.items() if value is not None}
    return explore.load_space(path, given | _pairs(overrides))


def _countdown(max_time: str | None) -> Callable[[], float | None]:
    """Returns a function that gives the seconds left of `--max-time`.

    Python looks up `explore.run` before it works out the arguments of the call, so the slow imports
    count against the time.
    """
    started, seconds = time.monotonic(), parse_flag("--max-time", max_time, parse_duration)
    return lambda: seconds and max(1e-3, seconds - (time.monotonic() - started))
