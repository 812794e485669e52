"""Trains a game's recipe, and measures it against an outside engine or the release's networks.

    python -m benchmarks.strength hive "nokamute uhp"    three seeds of ten minutes
    python -m benchmarks.strength hive-hour "nokamute uhp"
    python -m benchmarks.strength minichess              or checkers

The studies are kept in `out/strength`, so a second call only plays the games again.
"""

import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

import explore
from benchmarks.comparison import SPACES, restart_as_worker
from benchmarks.release import BRIEF, extract_release, sweep
from engines.arena import play_match
from engines.events import GameCounts, distinct_games
from engines.games import spec_of
from engines.player_specs import PlayerSpec
from explore.api.match import find_player
from measure.elo import elo_of
from measure.intervals import wilson_interval

_FOLDER = Path("out/strength")
_FULL_HIVE = {"threefold_repetition": True}  # as nokamute has it
_OPENING_PLIES = 4  # enough that games seldom repeat
_HOUR = {"name": "hive-hour", "budget": "64m", "evaluate.checkpoints": 7, "repeats": 1}


def hive(command: str) -> Iterator[str]:
    """Yields the score of each seed of `hive-strong` against the engine `command`."""
    for trial in _train("hive-strong", {}):
        players = f"trial:{trial},time=20ms", f"uhp:depth=4,command={command}"
        yield _hive_match("hive-strong", *players, 200)


def hive_hour(command: str) -> Iterator[str]:
    """Yields what more training and more search gain, and scores against the engine `command`."""
    _train("hive-strong", _HOUR)
    for earlier, later in itertools.pairwise(range(1, 8)):
        yield _hive_match("hive-hour", f"trial:0@{later}", f"trial:0@{earlier}", 400)
    for fewer, games in (10, 200), (100, 60), (1000, 20):
        players = (f"trial:0,simulations={count}" for count in (10 * fewer, fewer))
        yield _hive_match("hive-hour", next(players), next(players), games)
    yield _hive_match("hive-hour", "trial:0,time=20ms", f"uhp:depth=4,command={command}", 100)
    yield _hive_match("hive-hour", "trial:0,time=1s", f"uhp:time=1,command={command}", 10)


def against_release(game: str) -> Iterator[str]:
    """Yields the score of the recipe for `game` against the release's, after five minutes each."""
    name, old_name, old_db = f"{game}-strong", f"{game}-fast", _FOLDER / f"release-{game}.db"
    sweep(extract_release(_FOLDER / "release"), old_name, old_db, BRIEF | {"repeats": 1})
    _train(name, {"repeats": 1})
    ours = _player(game, _FOLDER / "studies.db", name, "trial:0")
    theirs = _player(game, old_db, old_name, "trial:0")
    yield f"{name} against the release's {old_name}: {_result(game, {}, ours, theirs, 1000)}"


def _train(name: str, overrides: Mapping[str, object]) -> range:
    """Runs whatever is missing of a shipped space, and returns its trials."""
    space = explore.load_space(SPACES / f"{name}.yaml", overrides)
    found = explore.run(space, db=_FOLDER / "studies.db", out=_FOLDER, rating=0, report=False)
    if found["complete"] < space.runs:
        sys.exit(f"Study {space.name} is not complete.")
    return range(space.runs)


def _player(game: str, db: Path, study: str, text: str) -> PlayerSpec:
    return find_player(text, game, db, study, _FOLDER).player_spec


def _hive_match(study: str, first: str, second: str, games: int) -> str:
    ours, theirs = (
        _player("hive", _FOLDER / "studies.db", study, each) for each in (first, second)
    )
    return f"{first} against {second}: {_result('hive', _FULL_HIVE, ours, theirs, games)}"


def _result(
    game: str, rules: Mapping[str, bool], player: PlayerSpec, opponent: PlayerSpec, games: int
) -> str:
    """Plays a match, and returns its counts, its score with an interval, and the lead in Elo."""
    rng, played = np.random.default_rng(0), spec_of(game).game(rules)
    sides = play_match(played, player, opponent, games=games, opening_plies=_OPENING_PLIES, rng=rng)
    counts, distinct = GameCounts.of(*sides), distinct_games(sides)
    low, high = wilson_interval(counts.score * distinct, distinct)
    elo = (
        elo_of(counts.score) if 0 < counts.score < 1 else math.copysign(math.inf, counts.score - 1)
    )
    score = f"{counts.score:.1%} ({100 * low:.1f} to {100 * high:.1f})"
    return f"+{counts.wins} ={counts.draws} −{counts.losses}, {score}, {elo:+.0f} Elo"


if __name__ == "__main__":
    restart_as_worker()
    _FOLDER.mkdir(parents=True, exist_ok=True)
    match sys.argv[1:]:
        case ["hive", command]:
            lines = hive(command)
        case ["hive-hour", command]:
            lines = hive_hour(command)
        case ["minichess" | "checkers" as game]:
            lines = against_release(game)
        case _:
            sys.exit(__doc__)
    for line in lines:
        print(line, flush=True)
