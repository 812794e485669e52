"""`match`, `tournament` and `uhp`: games outside any sweep. Nothing here is recorded."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from engines.arena import play_games, random_openings
from engines.arrays import States
from engines.events import GameCounts, SideResult
from engines.games import GAMES, spec_of
from engines.games.game import Game
from engines.jobs import Evaluation
from engines.player_specs import RANDOM, RandomBaseline, baseline_name
from engines.players import Player
from engines.settings import Setting, Values, declared_settings
from engines.stopwatch import no_progress
from engines.tables import identifier
from explore.errors import InputError
from explore.space.document import parse_argument
from explore.space.games import parse_game, parse_rules
from explore.space.models import STUDY_SETTINGS
from explore.space.references import NamedPlayer, TrialRef, parse_player
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath, may_exist
from measure.intervals import wilson_interval
from measure.sequential import KomiSearch

MAX_ENTRANTS = 64
_ANCHOR = NamedPlayer(RANDOM, RandomBaseline(), None)
_LEADERS = 3


def match(
    game: str,
    first: str,
    second: str,
    *,
    games: int = 100,
    rules: Mapping[str, object] | None = None,
    seed: int = 0,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
) -> dict[str, Any]:
    """Plays two agents on alternating sides, and returns what `match --json` prints.

    An agent is written as in `random`, `uct:simulations=500`, `minimax:depth=2`, `trial:7` (its
    last checkpoint), `trial:7@0` or `trial:7,simulations=100`. Rules that are not given are the
    study's evaluation rules if a trial plays, and else the game's defaults.
    """
    game = parse_game(game)
    entrants = [find_player(agent, game, db, study, out) for agent in (first, second)]
    table = MatchSetup(game, entrants, games, rules, seed)
    sides = table.play(*entrants)
    tally = GameCounts.of(*sides)
    low, high = wilson_interval(tally.wins, tally.games)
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
        "by_side": [GameCounts.of(side)._asdict() for side in sides],
    }


def tournament(
    game: str | None = None,
    agents: Sequence[str] = (),
    *,
    games: int = 100,
    rules: Mapping[str, object] | None = None,
    seed: int = 0,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
    quiet: bool = False,
) -> dict[str, Any]:
    """Plays a match between each pair, and returns what `tournament --json` prints.

    Agents and rules are as for `match`. The random agent always takes part, and is rated 0. With
    no agents named, the study's best trials meet a few classic opponents.
    """
    from measure.elo import (
        PairResult,
        fit_elo,  # SciPy is slow to import
    )

    trials: list[int] = []
    if not agents and (study or not game or may_exist(db)):
        from explore.api.status import best_trials  # and so is pandas

        studied, trials = best_trials(db, study, _LEADERS)
        game = game or studied
    game = parse_game(game)
    agents = agents or [*(f"trial:{trial}" for trial in trials), *spec_of(game).default_opponents]
    if len(agents) > MAX_ENTRANTS:
        raise InputError(f"{len(agents)} agents are too many; the limit is {MAX_ENTRANTS}")
    found = [find_player(agent, game, db, study, out) for agent in agents]
    entrants = list({entrant.name: entrant for entrant in [*found, _ANCHOR]}.values())
    if len(entrants) < 2:
        raise InputError("random has nobody to play; add an agent such as minimax:depth=2")
    table, pairings = MatchSetup(game, entrants, games, rules, seed), []
    for first, second in itertools.combinations(entrants, 2):
        tally = GameCounts.of(*table.play(first, second))
        pairings.append(PairResult(first.name, second.name, *tally))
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
            {
                "agent": agent,
                "opponent": opponent,
                **dict(zip(GameCounts._fields, counts, strict=True)),
            }
            for agent, opponent, *counts in pairings
        ],
    }


def uhp(
    agent: str,
    *,
    seed: int = 0,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
) -> None:
    """Speaks the Universal Hive Protocol on stdin and stdout, until stdin ends or says `exit`."""
    from engines.games.hive.uhp import UhpEngine

    rng = np.random.default_rng(parse_argument("--seed", seed, STUDY_SETTINGS["seed"]))
    entrant = find_player(agent, "hive", db, study, out)
    engine = UhpEngine(f"az-explore v{version('az-explore')}", entrant.player_spec, rng)
    engine.serve(sys.stdin.buffer, sys.stdout)


class MatchSetup:
    """The terms that some entrants meet on. Each match has openings of its own."""

    def __init__(
        self,
        game: str,
        entrants: Sequence[NamedPlayer],
        games: int,
        rules: Mapping[str, object] | None,
        seed: int,
    ) -> None:
        usual = Evaluation(opening_plies=spec_of(game).opening_plies)
        terms = next((each.evaluation for each in entrants if each.evaluation), usual)
        self.games = parse_argument("--games", games, declared_settings(Evaluation)["games"])
        self.rules = parse_rules(game, rules or {}, terms.rules)
        self._rng = np.random.default_rng(parse_argument("--seed", seed, STUDY_SETTINGS["seed"]))
        self._spec, self._opening_plies = spec_of(game), terms.opening_plies

    def play(self, first: NamedPlayer, second: NamedPlayer) -> tuple[SideResult, SideResult]:
        return play_games(*self._seated([first, second], self.games, {}))

    def play_first(self, entrants: Sequence[NamedPlayer], games: int, rules: Values) -> GameCounts:
        """With the first on side 0 in every game, and these rules changed."""
        return GameCounts.of(*play_games(*self._seated(entrants, games, rules), alternate=False))

    def _seated(
        self, entrants: Sequence[NamedPlayer], games: int, rules: Values
    ) -> tuple[Game, States, Player, Player]:
        game, rng = self._spec.game({**self.rules, **rules}), self._rng
        # A stream of its own, or these would be the openings on which the study chose its best.
        starts = random_openings(game, games, self._opening_plies, rng.spawn(1)[0])
        first, second = (each.player_spec.player(game, rng, no_progress) for each in entrants)
        return game, starts, first, second


# `komi`: finds the komi at which a pairing is even. Nothing is recorded.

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
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
    quiet: bool = False,
) -> dict[str, Any]:
    """Returns what `komi --json` prints. `first` moves first, against `second` or else itself.

    Agents and rules are as for `match`. Players aim at the komi, so it cannot be read off one set
    of games: each round is played where the earlier ones point, and the last checks the answer.
    """
    game = parse_game(game)
    if (name := spec_of(game).komi_setting) is None:
        known = ", ".join(each for each, spec in GAMES.items() if spec.komi_setting)
        raise InputError(f"{game} has no komi; use {known}")
    if name in map(identifier, rules or {}):
        raise InputError(f"--set {name}: that is what this command finds; leave it out")
    entrants = [find_player(agent, game, db, study, out) for agent in (first, second or first)]
    table = MatchSetup(game, entrants, parse_argument("--games", games, _GAMES), rules, seed)
    declaration = declared_settings(spec_of(game).rule_settings)[name]
    assert declaration.low is not None and declaration.high is not None
    threshold = KomiSearch(declaration.low, declaration.high)
    to_check = round(_CHECKED_SHARE * table.games)
    ends = [(table.games - to_check) * number // _ROUNDS for number in range(_ROUNDS + 1)]
    for start, end in itertools.pairwise(ends):
        tried = threshold.next_komi()
        tally = table.play_first(entrants, end - start, {name: tried})
        threshold.add(tried, tally.wins + tally.draws / 2, tally.losses + tally.draws / 2)
        if not quiet:
            print("{} {:+.4f}: +{} ={} -{}".format(name, tried, *tally), file=sys.stderr)
    found = threshold.quantile(0.5)
    tally = table.play_first(entrants, to_check, {name: found})
    low, high = wilson_interval(tally.wins, tally.games)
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


def find_player(text: str, game: str, db: StrPath, study: str | None, out: StrPath) -> NamedPlayer:
    try:
        agent = parse_player(spec_of(game), text)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not isinstance(agent, TrialRef):
        return NamedPlayer(baseline_name(agent), agent, None)
    from explore.store.checkpoints import load_model  # SQLAlchemy is slow to import

    model = load_model(db, study, Path(out), game, agent)
    return NamedPlayer(str(agent), model, model.evaluation)
