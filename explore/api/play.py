"""Lays a table for each game, and opens the page's port."""

import contextlib
import socket
import sys
from collections.abc import Mapping, Sequence
from functools import partial

from engines.games import GAMES, spec_of
from engines.player_specs import RANDOM, baseline_name
from engines.settings import Setting
from explore.api.match import find_player
from explore.errors import InputError, requires_extra
from explore.space.document import parse_argument
from explore.space.games import parse_game, parse_rules
from explore.space.models import STUDY_SETTINGS
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath, may_exist
from explore.store.matches import MatchStore
from explore.store.study import RecordedStudy
from explore.web.server import GameService

_PORT = Setting(0, "", low=0, high=65535)
_LEADERS = 5


def play(
    game: str | None = None,
    agents: Sequence[str] = (),
    *,
    rules: Mapping[str, object] | None = None,
    seed: int = 0,
    port: int = 0,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
) -> None:
    """Prints the address of a page to play on, and serves it until it is interrupted.

    You play the one agent, or watch the two. With none, you play the study's best trial.
    """
    with requires_extra("play", "The page"):
        from explore.web.server import LOOPBACK, serve
    if len(agents) > 2:
        raise InputError("--agent: name one to play against, or two to watch")
    seed, port = (
        parse_argument("--seed", seed, STUDY_SETTINGS["seed"]),
        parse_argument("--port", port, _PORT),
    )
    found = _study(db, study, named := parse_game(game) if game else None)
    first = named or (parse_game(found.game) if found else next(iter(GAMES)))

    def table(each: str) -> GameService:
        own = found if found and found.game == each else None
        best = MatchStore(Database(db), own).leaders(_LEADERS) if own else []
        trials = [f"trial:{next(iter(design))}" for design in best]
        given = (rules or {}) if each == first else {}
        chosen = parse_rules(each, given, own.evaluation.rules if own else None)
        find = partial(find_player, game=each, db=db, study=own.name if own else study, out=out)
        baselines = dict.fromkeys(
            [baseline_name(spec_of(each).baseline("uct")), *spec_of(each).default_opponents]
        )
        return GameService(each, chosen, [*trials, *baselines, RANDOM], find)

    tables = {str(each): table(each) for each in dict.fromkeys([first, *GAMES])}
    seats = [tables[first].entrant(agent).name for agent in agents]
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"--port {port}: {error.strerror}; leave it out for a free one") from None
    with listener, contextlib.suppress(KeyboardInterrupt):
        print(f"http://{LOOPBACK}:{listener.getsockname()[1]}/", flush=True)
        print("Open that in a browser. Ctrl-C stops it.", file=sys.stderr)
        serve(listener, tables, {"game": first, "seats": seats, "seed": seed})


def _study(db: StrPath, name: str | None, game: str | None) -> RecordedStudy | None:
    """Unless it is named, it is the only one whose trials can play the game."""
    if name is not None:
        return Database(db).playable_study(name)
    studies = Database(db).studies().values() if may_exist(db) else ()
    fitting = [each for each in studies if each.is_playable and game in (None, each.game)]
    return fitting[0] if len(fitting) == 1 else None
