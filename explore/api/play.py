"""`play`: sets up each game for the page, and serves it on loopback."""

import contextlib
import socket
import sys
from collections.abc import Mapping, Sequence
from functools import partial

from engines.games import GAMES, is_same_game, spec_of
from engines.player_specs import RANDOM, baseline_name
from engines.settings import Setting
from explore.api.match import best_trials, find_player
from explore.errors import InputError, requires_extra
from explore.space.games import parse_game, parse_rules
from explore.space.models import STUDY_SETTINGS
from explore.space.references import NamedPlayer
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath, may_exist
from explore.store.study import RecordedStudy
from explore.units import parse_argument

_PORT = Setting(0, "", low=0, high=65535)
_SUGGESTED_TRIALS = 5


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

    It needs the extra `play`, and listens only on 127.0.0.1. Games are not recorded or charged.

    Args:
        game: The game that the page opens with. By default, the study's, or else Hive.
        agents: One agent to play against, or two to watch, written as for `match`. By default, you
            play the study's best trial, or else UCT.
        rules: Changes to that game's rules. These are the study's evaluation rules if there is a
            study, and otherwise the game's defaults.
        seed: Seeds the deal and the agents' random choices.
        port: The port. 0 takes any free one.
        db: The database in which trials are found. It need not exist.
        study: The trials' study. By default, the only one that can play the game.
        out: The folder that `run` was given, if the weights have moved.
    """
    with requires_extra("play", "The page"):
        from explore.web.games import GameService
        from explore.web.server import LOOPBACK, serve
    if len(agents) > 2:
        raise InputError("--agent: name one to play against, or two to watch")
    seed = parse_argument("--seed", seed, STUDY_SETTINGS["seed"])
    port = parse_argument("--port", port, _PORT)
    game = parse_game(game) if game else None
    stored = _find_study(db, study, game)
    game = game or (parse_game(stored.game) if stored else next(iter(GAMES)))

    def find(text: str, name: str, study: str | None, programs: Sequence[str]) -> NamedPlayer:
        player = find_player(text, name, db, study, out)
        if is_program(player, name) and player.name not in programs:  # a request starts no program
            raise InputError("an outside engine must be named when `play` is started, with --agent")
        return player

    def is_program(player: NamedPlayer, name: str) -> bool:
        return type(player.player_spec) in spec_of(name).programs.values()

    named = [
        find_player(agent, game, db, stored.name if stored else study, out) for agent in agents
    ]
    services = {}
    for name in dict.fromkeys([game, *GAMES]):
        spec, own = spec_of(name), stored if stored and is_same_game(stored.game, name) else None
        trials = best_trials(db, own.name, _SUGGESTED_TRIALS) if own else []
        baselines = dict.fromkeys([baseline_name(spec.baseline("uct")), *spec.default_opponents])
        programs = [each.name for each in named if is_program(each, name)]
        changes = rules if rules and name == game else {}
        services[str(name)] = GameService(
            name,
            parse_rules(name, changes, own.evaluation.rules if own else None),
            [*trials, *baselines, RANDOM, *programs],
            partial(find, name=name, study=own.name if own else study, programs=programs),
        )
    players = [each.name for each in named]
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"--port {port}: {error.strerror}; leave it out for a free one") from None
    with listener, contextlib.suppress(KeyboardInterrupt):
        print(f"http://{LOOPBACK}:{listener.getsockname()[1]}/", flush=True)
        print("Open that in a browser. Ctrl-C stops it.", file=sys.stderr)
        serve(listener, services, {"game": game, "players": players, "seed": seed})


def _find_study(db: StrPath, name: str | None, game: str | None) -> RecordedStudy | None:
    """Returns the named study, or else the only one whose trials can play `game`, if any."""
    if name is not None:
        return Database(db).playable_study(name)
    studies = Database(db).recorded_studies().values() if may_exist(db) else ()
    playable = (each for each in studies if each.agent.can_play)
    candidates = [each for each in playable if not game or is_same_game(each.game, game)]
    return candidates[0] if len(candidates) == 1 else None
