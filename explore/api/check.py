"""`check` and `perft`: the commands that test a game's rules, and a user's network."""

import json
import sys
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from engines.games import spec_of
from engines.games.checks import check_contract
from engines.games.display import NotationError
from engines.games.external import (
    ACTION_ENCODING,
    BOARD,
    ExternalGameSpec,
    all_variants,
    validate_variant,
)
from engines.games.game import Game
from engines.games.game import perft as count_sequences
from engines.nets import NETWORK, NetworkSettings
from engines.players import random_player
from engines.settings import Setting, Value, Values, declared_settings, settings_from
from engines.user_code import ContractError
from explore.errors import InputError
from explore.space.document import ErrorCollector, SourceLocation, read_text
from explore.space.games import parse_game, parse_rules
from explore.space.networks import architecture_jobs
from explore.space.reader import parse_space
from explore.store.location import StrPath
from explore.units import parse_argument

_VALIDATION_PLIES, _TIMED_GAMES = 10_000, 200
_MIN_VARIANT_PLIES = 2000
_MAX_POSITIONS_BYTES = 16 * 1024 * 1024
_DEPTH = Setting(1, "", low=0, high=64)


def check(
    game: str, *, network: str | None = None, parameters: Mapping[str, object] | None = None
) -> dict[str, Any]:
    """Holds a game and a network to the contracts that the engines rely on, and times the game.

    Each of a game's boards, action encodings, symmetries and own parameters is tried. A game or a
    network that breaks its contract raises `InputError`, with the rule that it broke.

    Args:
        game: A built-in game's name, `path/to/game.py` or `openspiel:NAME`.
        network: Your own network, as in `mynet.py:build`, whose shapes and gradients are tried.
        parameters: Changes to the defaults that it is built with, such as `board` or `depth`.

    Returns:
        `game`, `is_compiled` and the names of the `sides`; the values of each of its `choices`, and
        its number of `symmetries`, the identity included; and of its random `games`, each side's
        `wins`, the `draws`, `mean_plies` and `moves_per_second`. `network` is null, or has its
        `name`, and the most `weights` and `flops` for a position.
    """
    name = parse_game(game)
    spec, rng = spec_of(name), np.random.default_rng(0)
    if parameters and not network:
        raise InputError("--set: it chooses what --network is built with, so give that too")
    sizes = network and _check_network(str(game), network, parameters or {})
    try:
        with redirect_stdout(sys.stderr):  # a user's game may print
            if isinstance(spec, ExternalGameSpec):
                _check_variants(spec)
            check_contract(spec, engine := spec.game(parse_rules(name, {})), rng)
            results = _time_random_games(engine, rng)
    except ContractError as error:
        raise InputError(f"{game}: {error}") from None
    declared = declared_settings(spec.encoding_settings, spec.rule_settings)
    return {
        "game": name,
        "is_compiled": spec.is_compiled,
        "sides": list(spec.sides),
        "choices": {key: values for key, each in declared.items() if (values := _listed(each))},
        "symmetries": engine.symmetries,
        **results,
        "network": sizes or None,
    }


def _listed(declaration: Setting) -> list[Value]:
    """Returns the values of a setting, or none if it is a range."""
    if isinstance(declaration.default, bool):
        return [False, True]
    return [*declaration.choices, *declaration.numbers]


def _check_variants(spec: ExternalGameSpec) -> None:
    """Validates each variant of a user's game at length, and compiles all its parts."""
    variants, declared = all_variants(spec.source), declared_settings(spec.encoding_settings)
    parts: list[Values] = [
        {name: value}
        for name in declared.keys() & {BOARD, ACTION_ENCODING}
        for value in declared[name].choices
    ]
    for variant in variants:
        plies = max(_MIN_VARIANT_PLIES, _VALIDATION_PLIES // len(variants))
        validate_variant(spec.source, variant, plies)
        spec.game(dict(variant))
        for part in parts or [{}]:
            spec.encoding({**dict(variant), **part})


def _check_network(game: str, network: str, parameters: Mapping[str, object]) -> dict[str, Any]:
    """Reads a space that has `network`, which tries it, and returns its name and size."""
    named = {"game": json.dumps(game), NETWORK: json.dumps(network)}
    try:
        space = parse_space("budget: 1s", Path("check"), {**parameters, **named})
    except InputError as error:
        raise InputError(str(error).replace("--set network: network:", "--network")) from None
    spec, jobs = space.game_spec, architecture_jobs(space)
    sizes = [
        settings_from(NetworkSettings, job.parameters).size(spec.shape(job.parameters))
        for job in jobs
    ]
    weights, flops = max(each.weights for each in sizes), max(each.flops for each in sizes)
    return {"name": space.grid.fixed[NETWORK], "weights": weights, "flops": flops}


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
