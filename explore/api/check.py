"""`check`: holds a game to the contract, and times it."""

import sys
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from engines.games import spec_of
from engines.games.checks import CONTRACT_CHECKS
from engines.games.external.loader import GameContractError, wrap_game_errors
from engines.games.external.manifest import ExternalGameSpec
from engines.games.external.validation import validate_game
from engines.games.game import Game
from engines.games.game import perft as counting_perft
from engines.games.notation import NotationError
from engines.players import random_player
from engines.settings import Setting
from explore.errors import InputError
from explore.space.document import ErrorCollector, SourceLocation, parse_argument, read_text
from explore.space.games import parse_game, parse_rules
from explore.store.location import StrPath

_SURVEYED_PLIES, _TRIES, _TIMED_GAMES = 10_000, 10, 200


def check(game: str) -> dict[str, Any]:
    """Returns what `check --json` prints, or raises InputError with the rule that was broken."""
    name = parse_game(game)
    spec, rng = spec_of(name), np.random.default_rng(0)
    try:
        with redirect_stdout(sys.stderr):
            if isinstance(spec, ExternalGameSpec):
                validate_game(spec.functions, _SURVEYED_PLIES)
            played = spec.game(parse_rules(name, {}))
            for rule, holds in CONTRACT_CHECKS.items():
                with wrap_game_errors(f"trying whether {rule}"):
                    if not all(holds(spec, played, rng) for _ in range(_TRIES)):
                        raise GameContractError(f"it is not so that {rule}")
            found = _random_games(played, rng)
    except GameContractError as error:
        raise InputError(f"{game}: {error}") from None
    return {"game": name, "is_compiled": spec.is_compiled, "sides": list(spec.sides), **found}


def _random_games(game: Game, rng: np.random.Generator) -> dict[str, Any]:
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


# `perft`: counts move sequences, to check a move generator.

MAX_POSITIONS_BYTES = 16 * 1024 * 1024
_DEPTH = Setting(1, "", low=0, high=64)


def perft(
    game: str,
    depth: int,
    *,
    positions: StrPath | None = None,
    rules: Mapping[str, object] | None = None,
) -> list[int]:
    """Counts move sequences from the start, or from each position in a file, with no ply limit."""
    game = parse_game(game)
    depth = parse_argument("DEPTH", depth, _DEPTH)
    lines = None if positions is None else _position_lines(Path(positions))
    endless = spec_of(game).game(parse_rules(game, rules or {})).endless()
    states = list(endless.start(1, np.random.default_rng(0))) if lines is None else []
    errors = ErrorCollector()
    for place, line in lines or []:
        try:
            states.append(endless.notation.parse_position(endless, line))
        except NotationError as error:
            errors.add(place, str(error))
    errors.raise_if_any()
    return [counting_perft(endless, state, depth) for state in states]


def _position_lines(path: Path) -> list[tuple[SourceLocation, str]]:
    lines = enumerate(map(str.strip, read_text(path, MAX_POSITIONS_BYTES).split("\n")), 1)
    found = [
        (SourceLocation(str(path), n), line)
        for n, line in lines
        if line and not line.startswith("#")
    ]
    if not found:
        raise InputError(f"{path}: it holds no position; write one on each line")
    return found
