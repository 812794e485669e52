"""`check`: holds a game to the contract, and times it."""

import sys
import time
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from engines.games import spec_of
from engines.games.contract import RULES
from engines.games.foreign.faults import BrokenRule, blaming
from engines.games.foreign.passport import ForeignSpec
from engines.games.foreign.survey import survey
from engines.games.game import Game
from engines.players import random_player
from explore.arguments import checked_game, checked_rules
from explore.errors import InputError

_SURVEYED_PLIES, _TRIES, _TIMED_GAMES = 10_000, 10, 200


def check(game: str) -> dict[str, Any]:
    """Returns what `check --json` prints, or raises InputError with the rule that was broken."""
    name = checked_game(game)
    spec, rng = spec_of(name), np.random.default_rng(0)
    try:
        with redirect_stdout(sys.stderr):
            if isinstance(spec, ForeignSpec):
                survey(spec.functions, _SURVEYED_PLIES)
            played = spec.game(checked_rules(name, {}))
            for rule, holds in RULES.items():
                with blaming(f"trying whether {rule}"):
                    if not all(holds(spec, played, rng) for _ in range(_TRIES)):
                        raise BrokenRule(f"it is not so that {rule}")
            found = _random_games(played, rng)
    except BrokenRule as error:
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
