"""Lays a table for each game, and opens the page's port."""

import contextlib
import socket
import sys
from collections.abc import Mapping, Sequence
from functools import partial

from engines.contenders import RANDOM, name_of
from engines.games import GAMES, spec_of
from engines.settings import Setting
from explore.arguments import checked, checked_game, checked_rules, find_entrant
from explore.errors import InputError
from explore.extras import needing
from explore.parlour.table import Table
from explore.space.reader import STUDY_SETTINGS
from explore.store.database import Database, Study
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, Location, may_exist
from explore.store.scorebook import Scorebook

_PORT = Setting(0, "", low=0, high=65535)
_LEADERS = 5


def play(
    game: str | None = None,
    agents: Sequence[str] = (),
    *,
    rules: Mapping[str, object] | None = None,
    seed: int = 0,
    port: int = 0,
    db: Location = DEFAULT_DB,
    study: str | None = None,
    out: Location = DEFAULT_OUT,
) -> None:
    """Prints the address of a page to play on, and serves it until it is interrupted.

    You play the one agent, or watch the two. With none, you play the study's best trial.
    """
    with needing("play", "The page"):
        from explore.parlour.server import LOOPBACK, serve
    if len(agents) > 2:
        raise InputError("--agent: name one to play against, or two to watch")
    seed, port = checked("--seed", seed, STUDY_SETTINGS["seed"]), checked("--port", port, _PORT)
    found = _study(db, study, named := checked_game(game) if game else None)
    first = named or (checked_game(found.game) if found else next(iter(GAMES)))

    def table(each: str) -> Table:
        own = found if found and found.game == each else None
        best = Scorebook(Database(db), own).leaders(_LEADERS) if own else []
        trials = [f"trial:{next(iter(design))}" for design in best]
        given = (rules or {}) if each == first else {}
        chosen = checked_rules(each, given, own.evaluation.rules if own else None)
        find = partial(find_entrant, game=each, db=db, study=own.name if own else study, out=out)
        classics = dict.fromkeys([name_of(spec_of(each).classic("uct")), *spec_of(each).rungs])
        return Table(each, chosen, [*trials, *classics, RANDOM], find)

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


def _study(db: Location, name: str | None, game: str | None) -> Study | None:
    """Unless it is named, it is the only one whose trials can play the game."""
    if name is not None:
        return Database(db).playable_study(name)
    studies = Database(db).studies().values() if may_exist(db) else ()
    fitting = [each for each in studies if each.is_playable and game in (None, each.game)]
    return fitting[0] if len(fitting) == 1 else None
