"""`komi`: finds the komi at which a pairing is even. Nothing is recorded."""

import itertools
import sys
from collections.abc import Mapping
from typing import Any

from engines.games import GAMES, spec_of
from engines.settings import Setting, declared
from engines.words import identifier
from explore.arguments import checked, checked_game, find_entrant
from explore.errors import InputError
from explore.playing import Table
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, Location
from measure.intervals import wilson
from measure.threshold import Threshold

_GAMES = Setting(400, "", low=40, high=1_000_000)
_ROUNDS = 30
_CHECKED_SHARE = 0.25  # of the games


def komi(
    game: str,
    first: str,
    second: str | None = None,
    *,
    games: int = 400,
    rules: Mapping[str, object] | None = None,
    seed: int = 0,
    db: Location = DEFAULT_DB,
    study: str | None = None,
    out: Location = DEFAULT_OUT,
    quiet: bool = False,
) -> dict[str, Any]:
    """Returns what `komi --json` prints. `first` moves first, against `second` or else itself.

    Agents and rules are as for `match`. Players aim at the komi, so it cannot be read off one set
    of games: each round is played where the earlier ones point, and the last checks the answer.
    """
    game = checked_game(game)
    if (name := spec_of(game).komi_setting) is None:
        known = ", ".join(each for each, spec in GAMES.items() if spec.komi_setting)
        raise InputError(f"{game} has no komi; use {known}")
    if name in map(identifier, rules or {}):
        raise InputError(f"--set {name}: that is what this command finds; leave it out")
    entrants = [find_entrant(agent, game, db, study, out) for agent in (first, second or first)]
    table = Table(game, entrants, checked("--games", games, _GAMES), rules, seed)
    declaration = declared(spec_of(game).rule_settings)[name]
    assert declaration.low is not None and declaration.high is not None
    threshold = Threshold(declaration.low, declaration.high)
    to_check = round(_CHECKED_SHARE * table.games)
    ends = [(table.games - to_check) * number // _ROUNDS for number in range(_ROUNDS + 1)]
    for start, end in itertools.pairwise(ends):
        tried = threshold.next_try()
        tally = table.play_first(entrants, end - start, {name: tried})
        threshold.add(tried, tally.wins + tally.draws / 2, tally.losses + tally.draws / 2)
        if not quiet:
            print("{} {:+.4f}: +{} ={} -{}".format(name, tried, *tally), file=sys.stderr)
    found = threshold.quantile(0.5)
    tally = table.play_first(entrants, to_check, {name: found})
    low, high = wilson(tally.wins, tally.games)
    return {
        "agent": entrants[0].name,
        "opponent": entrants[1].name,
        "rules": {**table.rules, name: found},
        "games": table.games,
        "komi": found,
        "komi_low": threshold.quantile(0.025),
        "komi_high": threshold.quantile(0.975),
        "check": {**tally._asdict(), "win_rate_low": float(low), "win_rate_high": float(high)},
    }
