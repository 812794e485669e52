"""`match`, `tournament` and `uhp`: games outside any sweep. Nothing here is recorded."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from engines.arena import openings, play_match
from engines.arrays import States
from engines.contenders import RANDOM, Random
from engines.events import Result, Tally
from engines.games import spec_of
from engines.games.game import Game
from engines.players import Player
from engines.protocol import Evaluation
from engines.settings import Values, declared
from engines.stopwatch import no_pulse
from explore.arguments import Entrant, checked, checked_game, checked_rules, find_entrant
from explore.errors import InputError
from explore.space.reader import STUDY_SETTINGS
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, Location, may_exist
from measure.intervals import wilson

MAX_ENTRANTS = 64
_ANCHOR = Entrant(RANDOM, Random(), None)
_LEADERS = 3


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

    An agent is written as in `random`, `uct:simulations=500`, `minimax:depth=2`, `trial:7` (its
    last checkpoint), `trial:7@0` or `trial:7,simulations=100`. Rules that are not given are the
    study's evaluation rules if a trial plays, and else the game's defaults.
    """
    game = checked_game(game)
    entrants = [find_entrant(agent, game, db, study, out) for agent in (first, second)]
    table = Table(game, entrants, games, rules, seed)
    sides = table.play(*entrants)
    tally = Tally.of(*sides)
    low, high = wilson(tally.wins, tally.games)
    return {
        "agent": entrants[0].name,
        "opponent": entrants[1].name,
        "rules": table.rules,
        "games": tally.games,
        **tally._asdict(),
        "win_rate": tally.wins / tally.games,
        "win_rate_low": float(low),
        "win_rate_high": float(high),
        "score": tally.score,
        "by_side": [Tally.of(side)._asdict() for side in sides],
    }


def tournament(
    game: str | None = None,
    agents: Sequence[str] = (),
    *,
    games: int = 100,
    rules: Mapping[str, object] | None = None,
    seed: int = 0,
    db: Location = DEFAULT_DB,
    study: str | None = None,
    out: Location = DEFAULT_OUT,
    quiet: bool = False,
) -> dict[str, Any]:
    """Plays a match between each pair, and returns what `tournament --json` prints.

    Agents and rules are as for `match`. The random agent always takes part, and is rated 0. With
    no agents named, the study's best trials meet a few classic opponents.
    """
    from measure.elo import Pairing, fit_elo  # SciPy is slow to import

    trials: list[int] = []
    if not agents and (study or not game or may_exist(db)):
        from explore.studies import leaders  # and so is pandas

        studied, trials = leaders(db, study, _LEADERS)
        game = game or studied
    game = checked_game(game)
    agents = agents or [*(f"trial:{trial}" for trial in trials), *spec_of(game).rungs]
    if len(agents) > MAX_ENTRANTS:
        raise InputError(f"{len(agents)} agents are too many; the limit is {MAX_ENTRANTS}")
    found = [find_entrant(agent, game, db, study, out) for agent in agents]
    entrants = list({entrant.name: entrant for entrant in [*found, _ANCHOR]}.values())
    if len(entrants) < 2:
        raise InputError("random has nobody to play; add an agent such as minimax:depth=2")
    table, pairings = Table(game, entrants, games, rules, seed), []
    for first, second in itertools.combinations(entrants, 2):
        tally = Tally.of(*table.play(first, second))
        pairings.append(Pairing(first.name, second.name, *tally))
        if not quiet:
            counts = "+{} ={} -{}".format(*tally)
            print(f"{first.name} against {second.name}: {counts}", file=sys.stderr)
    ratings = fit_elo(pairings, _ANCHOR.name).best_first()
    return {
        "rules": table.rules,
        "games": table.games,
        "ratings": [
            {"agent": name, "elo": elo, "elo_low": low, "elo_high": high, "rests_on_sweep": swept}
            for name, (elo, low, high, swept) in ratings.items()
        ],
        "matches": [
            {"agent": agent, "opponent": opponent, **dict(zip(Tally._fields, counts, strict=True))}
            for agent, opponent, *counts in pairings
        ],
    }


def uhp(
    agent: str,
    *,
    seed: int = 0,
    db: Location = DEFAULT_DB,
    study: str | None = None,
    out: Location = DEFAULT_OUT,
) -> None:
    """Speaks the Universal Hive Protocol on stdin and stdout, until stdin ends or says `exit`."""
    from engines.games.hive.uhp import Engine

    rng = np.random.default_rng(checked("--seed", seed, STUDY_SETTINGS["seed"]))
    entrant = find_entrant(agent, "hive", db, study, out)
    engine = Engine(f"az-explore v{version('az-explore')}", entrant.contender, rng)
    engine.serve(sys.stdin.buffer, sys.stdout)


class Table:
    """The terms that some entrants meet on. Each match has openings of its own."""

    def __init__(
        self,
        game: str,
        entrants: Sequence[Entrant],
        games: int,
        rules: Mapping[str, object] | None,
        seed: int,
    ) -> None:
        usual = Evaluation(opening_plies=spec_of(game).opening_plies)
        terms = next((each.evaluation for each in entrants if each.evaluation), usual)
        self.games = checked("--games", games, declared(Evaluation)["games"])
        self.rules = checked_rules(game, rules or {}, terms.rules)
        self._rng = np.random.default_rng(checked("--seed", seed, STUDY_SETTINGS["seed"]))
        self._spec, self._opening_plies = spec_of(game), terms.opening_plies

    def play(self, first: Entrant, second: Entrant) -> tuple[Result, Result]:
        return play_match(*self._seated([first, second], self.games, {}))

    def play_first(self, entrants: Sequence[Entrant], games: int, rules: Values) -> Tally:
        """With the first on side 0 in every game, and these rules changed."""
        return Tally.of(*play_match(*self._seated(entrants, games, rules), alternate=False))

    def _seated(
        self, entrants: Sequence[Entrant], games: int, rules: Values
    ) -> tuple[Game, States, Player, Player]:
        game, rng = self._spec.game({**self.rules, **rules}), self._rng
        # A stream of its own, or these would be the openings on which the study chose its best.
        starts = openings(game, games, self._opening_plies, rng.spawn(1)[0])
        first, second = (each.contender.player(game, rng, no_pulse) for each in entrants)
        return game, starts, first, second
