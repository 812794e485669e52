"""`check` and `perft`: the commands that test a game's rules."""

import sys
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from engines.games import spec_of
from engines.games.checks import CONTRACT_CHECKS
from engines.games.display import NotationError
from engines.games.external import ExternalGameSpec, GameContractError, wrap_game_errors
from engines.games.external.validation import validate_game
from engines.games.game import Game
from engines.games.game import perft as count_sequences
from engines.players import random_player
from engines.settings import Setting
from explore.errors import InputError
from explore.space.document import ErrorCollector, SourceLocation, read_text
from explore.space.games import parse_game, parse_rules
from explore.store.location import StrPath
from explore.units import parse_argument

_VALIDATION_PLIES, _TRIES_PER_CHECK, _TIMED_GAMES = 10_000, 10, 200
_MAX_POSITIONS_BYTES = 16 * 1024 * 1024
_DEPTH = Setting(1, "", low=0, high=64)


def check(game: str) -> dict[str, Any]:
    """Holds a game to the contract that the engines rely on, and times random games of it.

    A game that breaks the contract raises `InputError`, with the rule that it broke.

    Args:
        game: A built-in game's name, `path/to/game.py` or `openspiel:NAME`.

    Returns:
        `game`, `is_compiled` and the names of the `sides`; and of its random `games`, each side's
        `wins`, the `draws`, `mean_plies` and `moves_per_second`.
    """
    name = parse_game(game)
    spec, rng = spec_of(name), np.random.default_rng(0)
    try:
        with redirect_stdout(sys.stderr):  # a user's game may print
            if isinstance(spec, ExternalGameSpec):
                validate_game(spec.functions, _VALIDATION_PLIES)
            engine = spec.game(parse_rules(name, {}))
            for rule, holds in CONTRACT_CHECKS.items():
                with wrap_game_errors(f"trying whether {rule}"):
                    if not all(holds(spec, engine, rng) for _ in range(_TRIES_PER_CHECK)):
                        raise GameContractError(f"it is not so that {rule}")
            results = _time_random_games(engine, rng)
    except GameContractError as error:
        raise InputError(f"{game}: {error}") from None
    return {"game": name, "is_compiled": spec.is_compiled, "sides": list(spec.sides), **results}


def _time_random_games(game: Game, rng: np.random.Generator) -> dict[str, Any]:
    states, choose = game.start(_TIMED_GAMES, rng), random_player(game, rng)
    started, moves = time.perf_counter(), 0
    while (live := np.isnan(outcomes := game.status(states)[1])).any():
        states[live] = game.play(states[live], choose(states[live]))
        moves += int(live.sum())
    return {
        "games": _TIMED_GAMES,
        "wins": [int((outcomes > 0).sum()), int((outcomes < 0).sum())],
        "draws": int((outcomes == 0).sum()),
        "mean_plies": moves / _TIMED_GAMES,
        "moves_per_second": moves / (time.perf_counter() - started),
    }


def perft(
    game: str,
    depth: int,
    *,
    positions: StrPath | None = None,
    rules: Mapping[str, object] | None = None,
) -> list[int]:
    """Counts the move sequences of a given length, with no ply limit or draw rule.

    A multi-jump is one move. Every malformed or impossible position is named in one `InputError`,
    with its line and its fault.

    Args:
        game: A built-in game's name, `path/to/game.py` or `openspiel:NAME`.
        depth: The length of the sequences, in plies.
        positions: A file of up to 16 MiB, with a position on each line in the game's notation.
            Blank lines and lines that start with `#` are skipped. By default, the start is counted.
        rules: Changes to the game's default rules.

    Returns:
        A count for each position.
    """
    game = parse_game(game)
    depth = parse_argument("DEPTH", depth, _DEPTH)
    lines = [] if positions is None else _position_lines(Path(positions))
    engine = spec_of(game).game(parse_rules(game, rules or {})).endless()
    states = [] if lines else list(engine.start(1, np.random.default_rng(0)))
    errors = ErrorCollector()
    for location, line in lines:
        try:
            states.append(engine.notation.parse_position(engine, line))
        except NotationError as error:
            errors.add(location, str(error))
    errors.raise_if_any()
    return [count_sequences(engine, state, depth) for state in states]


def _position_lines(path: Path) -> list[tuple[SourceLocation, str]]:
    lines = map(str.strip, read_text(path, _MAX_POSITIONS_BYTES).split("\n"))
    positions = [
        (SourceLocation(str(path), number), line)
        for number, line in enumerate(lines, 1)
        if line and not line.startswith("#")
    ]
    if not positions:
        raise InputError(f"{path}: it holds no position; write one on each line")
    return positions
