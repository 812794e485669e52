"""The commands that play games outside any study."""

from typing import Annotated

import typer

import explore
from explore.cli.options import (
    Db,
    GameName,
    Json,
    Out,
    Rules,
    Seed,
    StudyName,
    option,
    pairs,
    print_result,
)
from explore.cli.output import print_check, print_komi, print_match, print_tournament
from explore.store.location import DEFAULT_DB, DEFAULT_OUT

app = typer.Typer()
_AGENT_FORMS = "random, greedy, uct:simulations=500, minimax:depth=2, trial:7 or trial:7@0."


@app.command()
def play(
    game: Annotated[
        str | None, typer.Argument(metavar="GAME", help="Default: the study's.")
    ] = None,
    agents: Annotated[
        list[str] | None,
        option("--agent", "A", f"One to play, or two to watch: {_AGENT_FORMS}"),
    ] = None,
    port: Annotated[int, option("--port", "N", "Default: any free one.")] = 0,
    rules: Rules = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
) -> None:
    """Serves a page on this machine, where you play any agent or trained trial."""
    explore.play(
        game, agents or (), rules=pairs(rules), seed=seed, port=port, db=db, study=study, out=out
    )


@app.command()
def check(game: GameName, as_json: Json = False) -> None:
    """Holds a game to the contract, and says which rule it breaks."""
    print_result(explore.check(game), as_json, print_check)


@app.command()
def match(
    game: GameName,
    first: Annotated[str, typer.Argument(metavar="A", help=_AGENT_FORMS)],
    second: Annotated[str, typer.Argument(metavar="B", help="Its opponent.")],
    games: Annotated[int, option("--games", "N", "How many games.")] = 100,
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
        rules=pairs(rules),
        seed=seed,
        db=db,
        study=study,
        out=out,
    )
    print_result(result, as_json, print_match)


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
    games: Annotated[int, option("--games", "N", "How many games each pair plays.")] = 100,
    rules: Rules = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Plays a round robin, and rates the agents in Elo above random."""
    result = explore.tournament(
        game, agents or (), games=games, rules=pairs(rules), seed=seed, db=db, study=study, out=out
    )
    print_result(result, as_json, print_tournament)


@app.command()
def komi(
    game: Annotated[str, typer.Argument(metavar="GAME", help="One that has a komi: voronoi.")],
    first: Annotated[str, typer.Argument(metavar="A", help=f"Moves first: {_AGENT_FORMS}")],
    second: Annotated[str | None, typer.Argument(metavar="B", help="Default: A.")] = None,
    games: Annotated[int, option("--games", "N", "How many games in all.")] = 400,
    rules: Rules = None,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    study: StudyName = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Finds the komi at which A, moving first, scores half against B."""
    result = explore.komi(
        game, first, second, games=games, rules=pairs(rules), seed=seed, db=db, study=study, out=out
    )
    print_result(result, as_json, print_komi)


@app.command()
def uhp(
    agent: Annotated[str, option("--agent", "A", _AGENT_FORMS)],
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
        str | None, option("--positions", "FILE", "One position a line. Default: the start.")
    ] = None,
    rules: Rules = None,
    as_json: Json = False,
) -> None:
    """Counts the move sequences of a given length, with no ply limit."""
    counts = explore.perft(game, depth, positions=positions, rules=pairs(rules))
    print_result(counts, as_json, lambda counts: print(*counts, sep="\n"))
