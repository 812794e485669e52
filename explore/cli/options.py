"""The flags that several commands share, and how a command shows its result."""

import json
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import explore
from explore.errors import InputError
from explore.strategies import STRATEGIES
from explore.units import parse_duration, parse_flag

if TYPE_CHECKING:
    from explore.space.space import Space

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_GAME_FORMS = "hive, minichess, checkers, voronoi, draft, path/to/game.py or openspiel:NAME."


def option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


SpaceFile = Annotated[
    str, typer.Argument(metavar="SPACE", help="A space file, or a shipped one: hive.")
]
GameName = Annotated[str, typer.Argument(metavar="GAME", help=_GAME_FORMS)]
Db = Annotated[
    str, option("--db", "PATH_OR_URL", "An SQLite file, or postgresql://USER@HOST/NAME.")
]
StudyName = Annotated[str | None, option("--study", "NAME", "The study.")]
Out = Annotated[str, option("--out", "DIR", "Holds a folder for each study: report, weights.")]
Json = Annotated[bool, typer.Option("--json", help="Prints one JSON value.")]
Workers = Annotated[
    int | None, option("--workers", "N", "Trials at once. Default: one a core or GPU.")
]
Budget = Annotated[str | None, option("--budget", "TIME", "Replaces the budget, as in 20s.")]
STRATEGY_NAMES = f"{', '.join(STRATEGIES)}."
StrategyName = Annotated[str | None, option("--strategy", "NAME", STRATEGY_NAMES)]
Overrides = Annotated[
    list[str] | None,
    option("--set", "KEY=VALUE", "Sets a parameter, or a dotted key such as evaluate.games."),
]
NodeFile = Annotated[str | None, option("--node", "FILE", "A node profile: power, PUE, prices.")]
ClusterFile = Annotated[
    str | None, option("--cluster", "FILE", "A cluster profile: runs the workers on Dask.")
]
Rules = Annotated[list[str] | None, option("--set", "RULE=VALUE", "Sets a rule of the game.")]
Seed = Annotated[int, option("--seed", "N", "Seeds the openings and random moves.")]
MaxTime = Annotated[str | None, option("--max-time", "TIME", "Caps this call: 5m.")]
MaxNodeHours = Annotated[float | None, option("--max-node-hours", "X", "Caps the study.")]
MaxEnergy = Annotated[str | None, option("--max-energy", "ENERGY", "Caps the study: 2kWh.")]
MaxMoney = Annotated[
    float | None, option("--max-money", "X", "Caps the study, at the node's prices.")
]
MixNodes = Annotated[
    bool, typer.Option("--mix-nodes", help="Goes on with a study on another kind of node.")
]


def counting_from_now(max_time: str | None) -> Callable[[], float | None]:
    """What is left of `--max-time` when asked, so that slow imports count against it."""
    called, seconds = time.monotonic(), parse_flag("--max-time", max_time, parse_duration)
    return lambda: seconds and max(1e-3, seconds - (time.monotonic() - called))


def pairs(settings: list[str] | None) -> dict[str, str]:
    parts = [setting.partition("=") for setting in settings or []]
    if lone := [key for key, equals, _ in parts if not equals]:
        raise InputError("\n".join(f"--set {key}: write KEY=VALUE" for key in lone))
    return {key.strip(): value for key, _, value in parts}


def load(
    path: str,
    study: str | None,
    budget: str | None,
    overrides: list[str] | None,
    strategy: str | None = None,
) -> "Space":
    name = study and json.dumps(study, ensure_ascii=False)
    flags = {"name": name, "budget": budget, "strategy": strategy}
    given = {key: value for key, value in flags.items() if value is not None}
    return explore.load_space(path, given | pairs(overrides))


def print_result(result: Any, as_json: bool, print_plainly: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        print_plainly(result)
