"""`match` and `perft`: games outside any sweep. Nothing here is recorded."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from engines.arena import openings, play_match
from engines.games import GAMES
from engines.games import perft as counting
from engines.games.game import NotationError
from engines.players import FIXED_PLAYERS
from engines.protocol import Evaluation
from engines.settings import Setting, Values, declared
from explore.errors import InputError, suggestion
from explore.space.document import Checker, Node, Place
from explore.space.reader import STUDY_SETTINGS
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, Location
from explore.text import read_text
from explore.values import identifier
from measure.intervals import wilson

if TYPE_CHECKING:
    from explore.store.models import StoredModel

MAX_POSITIONS_BYTES = 16 * 1024 * 1024
_DEPTH = Setting(1, "", low=0, high=64)
_TRIAL = re.compile(r"trial\s*:\s*(\d{1,9})(?:\s*@\s*(\d{1,9}))?")


def match(
    game: str,
    first: str,
    second: str,
    *,
    games: int = 100,
    rules: Mapping[str, object] | None = None,
    seed: int = 0,
    db: Location = DEFAULT_DB,
    study: str | None = None,
    out: Location = DEFAULT_OUT,
) -> dict[str, Any]:
    """Plays two agents on alternating sides, and returns what `match --json` prints.

    An agent is `random`, `trial:7` (its last checkpoint) or `trial:7@0` (checkpoint 0). Rules that
    are not given are the study's evaluation rules if a trial plays, and else the game's defaults.
    """
    game = _checked("GAME", game, STUDY_SETTINGS["game"])
    games = _checked("--games", games, declared(Evaluation)["games"])
    seed = _checked("--seed", seed, STUDY_SETTINGS["seed"])
    models = [_stored_model(agent, game, db, study, out) for agent in (first, second)]
    terms = next((model.evaluation for model in models if model), Evaluation())
    chosen = _rules(game, {**terms.rules, **(rules or {})})
    played, rng = GAMES[game].game(chosen), np.random.default_rng(seed)
    players = [
        model.player(played) if model else FIXED_PLAYERS[identifier(agent)](played, rng)
        for agent, model in zip((first, second), models, strict=True)
    ]
    # A stream of its own, or these would be the openings on which the study chose its best.
    starts = openings(played, games, terms.opening_plies, rng.spawn(1)[0])
    sides = play_match(played, starts, *players)
    counts = [{key: getattr(side, key) for key in ("wins", "draws", "losses")} for side in sides]
    wins, draws, losses = (counts[0][key] + counts[1][key] for key in counts[0])
    low, high = wilson(wins, games)
    return {
        "agent": first,
        "opponent": second,
        "rules": chosen,
        "games": games,
        "wins": wins,
        "draws": draws,
        "losses": losses,
        "win_rate": wins / games,
        "win_rate_low": float(low),
        "win_rate_high": float(high),
        "score": (wins + draws / 2) / games,
        "by_side": counts,
    }


def perft(
    game: str,
    depth: int,
    *,
    positions: Location | None = None,
    rules: Mapping[str, object] | None = None,
) -> list[int]:
    """Counts move sequences from the start, or from each position in a file, with no ply limit."""
    game = _checked("GAME", game, STUDY_SETTINGS["game"])
    depth = _checked("DEPTH", depth, _DEPTH)
    lines = None if positions is None else _position_lines(Path(positions))
    endless = GAMES[game].game(_rules(game, rules or {})).endless()
    states = list(endless.start(1, np.random.default_rng(0))) if lines is None else []
    checker = Checker()
    for place, line in lines or []:
        try:
            states.append(endless.notation.parse_position(endless, line))
        except NotationError as error:
            checker.note(place, str(error))
    checker.finish()
    return [counting.perft(endless, state, depth) for state in states]


def _position_lines(path: Path) -> list[tuple[Place, str]]:
    lines = enumerate(map(str.strip, read_text(path, MAX_POSITIONS_BYTES).split("\n")), 1)
    found = [(Place(str(path), n), line) for n, line in lines if line and not line.startswith("#")]
    if not found:
        raise InputError(f"{path}: it holds no position; write one on each line")
    return found


def _checked(name: str, value: object, declaration: Setting) -> Any:
    checker = Checker()
    parsed = checker.setting(Node(Place(""), str(value)), name, declaration)
    checker.finish()
    return parsed


def _rules(game: str, given: Mapping[str, object]) -> Values:
    checker, known = Checker(), declared(GAMES[game].rule_settings)
    nodes = {identifier(key): Node(Place("--set"), str(value)) for key, value in given.items()}
    rules = checker.settings(checker.mapping(Node(Place(""), nodes), "the rules", known), known)
    checker.finish()
    return rules


def _stored_model(
    agent: str, game: str, db: Location, study: str | None, out: Location
) -> "StoredModel | None":
    """The checkpoint that an agent names, or None for a fixed player."""
    if identifier(agent) in FIXED_PLAYERS:
        return None
    if not (named := _TRIAL.fullmatch(agent.strip().lower())):
        fix = suggestion(agent, [*FIXED_PLAYERS, "trial:7", "trial:7@0"])
        raise InputError(f"unknown agent '{agent}'; {fix}")
    from explore.store.models import find_model  # SQLAlchemy is slow to import

    checkpoint = None if named[2] is None else int(named[2])
    model = find_model(db, study, Path(out), trial=int(named[1]), checkpoint=checkpoint)
    if model.game != game:
        raise InputError(f"{agent} plays {model.game}, not {game}")
    return model
