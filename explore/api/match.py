"""`match`, `tournament`, `komi` and `uhp`: games outside any sweep, which are not recorded."""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from engines.arena import play_match
from engines.events import GameCounts, JobFailure, SideResult, distinct_games
from engines.games import GAMES, is_same_game, spec_of
from engines.jobs import Evaluation
from engines.player_specs import RANDOM, RandomBaseline, baseline_name
from engines.settings import Setting, Values, declared_settings
from engines.tables import identifier
from explore.errors import InputError, SweepError
from explore.space.games import parse_game, parse_rules
from explore.space.models import STUDY_SETTINGS
from explore.space.references import NamedPlayer, TrialRef, parse_player
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath, may_exist
from explore.units import parse_argument
from measure.intervals import wilson_interval

if TYPE_CHECKING:
    from explore.store.checkpoints import FoundCheckpoint

_MAX_PLAYERS, _TOURNAMENT_LEADERS = 64, 3
_ELO_ANCHOR = NamedPlayer(RANDOM, RandomBaseline(), None)
_KOMI_GAMES = Setting(400, "", low=40, high=1_000_000)
_KOMI_ROUNDS = 30
_KOMI_CHECK_SHARE = 0.25  # of the games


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
    """Plays two agents against each other, on alternating sides. Nothing is recorded or charged.

    The games start from random openings; in Voronoi from the empty square, and in the draft from
    new decks. An agent is written as in `random`, `uct:simulations=500`, `minimax:depth=2`,
    `best` (the recommended network), `trial:7` (its last checkpoint), `trial:7@0`, `STUDY/best`,
    `trial:7,simulations=100`, `trial:7,time=20ms` or `uhp:depth=4,command=nokamute uhp`.

    Args:
        game: A built-in game's name, `path/to/game.py` or `openspiel:NAME`.
        first: The agent whose results are given.
        second: Its opponent.
        games: How many games to play.
        rules: Changes to the rules. These are the study's evaluation rules if a trial plays, and
            otherwise the game's defaults.
        seed: Seeds the openings and the agents' random choices.
        db: The database in which trials are found.
        study: The trials' study. By default, the database's only one.
        out: The folder that `run` was given, if the weights have moved.

    Returns:
        `agent`, `opponent`, `rules` and `games`; the first agent's `wins`, `draws`, `losses` and
        `score`; its `win_rate`, with a 95% interval from `win_rate_low` to `win_rate_high`; and
        `by_side`, its counts when moving first and when moving second.
    """
    game = parse_game(game)
    player, opponent = (find_player(agent, game, db, study, out) for agent in (first, second))
    setup = _MatchSetup(game, [player, opponent], games, rules, seed)
    sides = setup.play(player, opponent, setup.games)
    counts = GameCounts.of(*sides)
    return {
        "agent": player.name,
        "opponent": opponent.name,
        "rules": setup.rules,
        "games": counts.games,
        **counts._asdict(),
        "win_rate": counts.wins / counts.games,
        **_win_rate_interval(sides),
        "score": counts.score,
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
    """Plays a `match` between each pair of agents, and rates them in Elo.

    The random agent always takes part, and is rated 0.

    Args:
        game: The game. By default, the study's.
        agents: Up to 64 agents, written as for `match`. By default, the ladder's fixed opponents,
            and if there is a study, a trial from each of its three best designs.
        games: How many games each pair plays.
        rules: Changes to the rules, as for `match`.
        seed: Seeds the openings and the agents' random choices.
        db: The database in which trials are found.
        study: The trials' study. By default, the database's only one.
        out: The folder that `run` was given, if the weights have moved.
        quiet: Whether to hide the progress.

    Returns:
        `rules` and `games`, and:

        - `ratings`, best first: `agent`, `elo`, `elo_low`, `elo_high`, and `rests_on_sweep`, which
          is true if only clean sweeps link the agent to the random one.
        - `matches`: `agent`, `opponent`, `wins`, `draws` and `losses`.
    """
    from measure.elo import (
        PairResult,
        fit_elo,  # SciPy is slow to import
    )

    trials: list[str] = []
    if not game or (not agents and (study or may_exist(db))):
        from explore.store.database import Database  # and so is SQLAlchemy

        stored = Database(db).playable_study(study)
        game, trials = game or stored.game, best_trials(db, stored.name, _TOURNAMENT_LEADERS)
    game = parse_game(game)
    agents = agents or [*trials, *spec_of(game).default_opponents]
    if len(agents) > _MAX_PLAYERS:
        raise InputError(f"{len(agents)} agents are too many; the limit is {_MAX_PLAYERS}")
    named = [find_player(agent, game, db, study, out) for agent in agents]
    players = list({player.name: player for player in [*named, _ELO_ANCHOR]}.values())
    if len(players) < 2:
        raise InputError("random has nobody to play; add an agent such as minimax:depth=2")

    setup, results, rows = _MatchSetup(game, players, games, rules, seed), [], []
    for player, opponent in itertools.combinations(players, 2):
        counts = GameCounts.of(*(sides := setup.play(player, opponent, setup.games)))
        share = distinct_games(sides) / counts.games
        results.append(PairResult(player.name, opponent.name, *(share * n for n in counts)))
        rows.append({"agent": player.name, "opponent": opponent.name, **counts._asdict()})
        if not quiet:
            _log_counts(f"{player.name} against {opponent.name}", counts)
    return {
        "rules": setup.rules,
        "games": setup.games,
        "ratings": [row._asdict() for row in fit_elo(results, _ELO_ANCHOR.name).table()],
        "matches": rows,
    }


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
    """Finds the komi at which the agent that moves first scores half. Nothing is recorded.

    Players aim at the komi, so it cannot be read off one set of scores. Three quarters of the games
    go into 30 rounds, each at a komi that the earlier ones point to. The answer is the posterior
    median of a logistic curve's middle, and the last quarter is played there as a check. Players
    that hardly vary have a step and no even komi, and the check then shows one side winning all.

    Args:
        game: A game that has a komi: `voronoi`.
        first: The agent that moves first, written as for `match`.
        second: Its opponent. By default, the same agent.
        games: How many games to play in all; at least 40.
        rules: Changes to the other rules, as for `match`.
        seed: Seeds the agents' random choices.
        db: The database in which trials are found.
        study: The trials' study. By default, the database's only one.
        out: The folder that `run` was given, if the weights have moved.
        quiet: Whether to hide the progress.

    Returns:
        `agent`, `opponent`, `rules` and `games`; the `komi`, with a 95% interval from `komi_low` to
        `komi_high`; and `check`, with the `wins`, `draws`, `losses`, `win_rate_low` and
        `win_rate_high` of the last quarter.
    """
    from measure.sequential import KomiSearch  # SciPy is slow to import

    game = parse_game(game)
    if (rule := spec_of(game).komi_setting) is None:
        known = ", ".join(name for name, spec in GAMES.items() if spec.komi_setting)
        raise InputError(f"{game} has no komi; use {known}")
    if rule in map(identifier, rules or {}):
        raise InputError(f"--set {rule}: that is what this command finds; leave it out")
    player, opponent = (find_player(a, game, db, study, out) for a in (first, second or first))
    games = parse_argument("--games", games, _KOMI_GAMES)
    setup = _MatchSetup(game, [player, opponent], games, rules, seed)
    declaration = declared_settings(spec_of(game).rule_settings)[rule]
    assert declaration.low is not None and declaration.high is not None
    search = KomiSearch(declaration.low, declaration.high)
    check_games = round(_KOMI_CHECK_SHARE * games)
    ends = [(games - check_games) * n // _KOMI_ROUNDS for n in range(_KOMI_ROUNDS + 1)]
    for start, end in itertools.pairwise(ends):
        value = search.next_komi()
        counts = GameCounts.of(*setup.play(player, opponent, end - start, {rule: value}))
        search.add(value, counts.wins + counts.draws / 2, counts.losses + counts.draws / 2)
        if not quiet:
            _log_counts(f"{rule} {value:+.4f}", counts)
    even = search.quantile(0.5)
    check_sides = setup.play(player, opponent, check_games, {rule: even})
    check = GameCounts.of(*check_sides)
    return {
        "agent": player.name,
        "opponent": opponent.name,
        "rules": {**setup.rules, rule: even},
        "games": games,
        "komi": even,
        "komi_low": search.quantile(0.025),
        "komi_high": search.quantile(0.975),
        "check": check._asdict() | _win_rate_interval(check_sides),
    }


def uhp(
    agent: str,
    *,
    seed: int = 0,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
) -> None:
    """Plays Hive on stdin and stdout, for any viewer or referee of the Universal Hive Protocol.

    It returns when stdin ends, or says `exit`.

    Args:
        agent: The agent that chooses the moves, written as for `match`.
        seed: Seeds the agent's random choices.
        db: The database in which a trial is found.
        study: The trial's study. By default, the database's only one.
        out: The folder that `run` was given, if the weights have moved.
    """
    from engines.games.hive.uhp import UhpEngine  # it compiles Hive's rules

    rng = np.random.default_rng(parse_argument("--seed", seed, STUDY_SETTINGS["seed"]))
    player = find_player(agent, "hive", db, study, out)
    with _as_sweep_error():
        engine = UhpEngine(f"az-explore v{version('az-explore')}", player.player_spec, rng)
    engine.serve(sys.stdin.buffer, sys.stdout)


def find_player(text: str, game: str, db: StrPath, study: str | None, out: StrPath) -> NamedPlayer:
    """Returns the player of `game` that `text` names. A trial is loaded from `study` in `db`."""
    try:
        agent = parse_player(spec_of(game), text)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not isinstance(agent, TrialRef):
        return NamedPlayer(baseline_name(agent), agent, None)
    from explore.store.checkpoints import load_stored_player  # SQLAlchemy is slow to import

    found = find_trial(agent, db, study, out)
    if not is_same_game(found.job.game, game):
        raise InputError(f"{agent} plays {found.job.game}, not {game}")
    player = load_stored_player(found, game)
    return NamedPlayer(str(found.ref), player, player.evaluation)


def find_trial(ref: TrialRef, db: StrPath, study: str | None, out: StrPath) -> "FoundCheckpoint":
    """Reads the checkpoint `ref` from `db`. It is of `study`, unless it names its own."""
    from explore.store.checkpoints import find_checkpoint  # SQLAlchemy is slow to import
    from explore.store.database import Database

    database = Database(db)
    stored = database.playable_study(ref.study or study)
    if ref.trial is None:
        from explore.api.report import recommended_trial  # and so is pandas

        ref = ref._replace(trial=recommended_trial(database, stored))
    return find_checkpoint(database, stored, Path(out), ref)


def best_trials(db: StrPath, study: str, count: int) -> list[str]:
    """Returns a trial, as in `trial:7`, of each of the `count` best designs of `study` in `db`."""
    from explore.store.database import Database  # SQLAlchemy is slow to import
    from explore.store.matches import MatchStore

    database = Database(db)
    designs = MatchStore(database, database.playable_study(study)).leaders(count)
    return [f"trial:{next(iter(trials))}" for trials in designs]


class _MatchSetup:
    """The checked rules, number of games and random stream that a command's matches share.

    The rules and openings are those of the first trial's evaluation, if a trial plays.
    """

    def __init__(
        self,
        game: str,
        players: Sequence[NamedPlayer],
        games: int,
        rules: Mapping[str, object] | None,
        seed: int,
    ) -> None:
        self._spec = spec_of(game)
        default = Evaluation(opening_plies=self._spec.opening_plies)
        evaluation = next((each.evaluation for each in players if each.evaluation), default)
        self._opening_plies = evaluation.opening_plies
        self.games: int = parse_argument("--games", games, declared_settings(Evaluation)["games"])
        self.rules = parse_rules(game, rules or {}, evaluation.rules)
        self._rng = np.random.default_rng(parse_argument("--seed", seed, STUDY_SETTINGS["seed"]))

    def play(
        self, player: NamedPlayer, opponent: NamedPlayer, games: int, komi: Values | None = None
    ) -> tuple[SideResult, SideResult]:
        """Plays a match from new openings, and returns `player`'s results on each side.

        The sides alternate, unless `komi` sets that rule: then `player` always moves first.
        """
        with _as_sweep_error():
            return play_match(
                self._spec.game({**self.rules, **(komi or {})}),
                player.player_spec,
                opponent.player_spec,
                games=games,
                opening_plies=self._opening_plies,
                rng=self._rng,
                # A stream of its own, or these would be the openings that chose the study's best.
                opening_rng=self._rng.spawn(1)[0],
                alternate=komi is None,
            )


@contextmanager
def _as_sweep_error() -> Iterator[None]:
    """Turns an outside engine's failure into the error that users get."""
    try:
        yield
    except JobFailure as error:
        raise SweepError(str(error)) from None


def _win_rate_interval(sides: Sequence[SideResult]) -> dict[str, float]:
    counts, games = GameCounts.of(*sides), distinct_games(sides)
    low, high = wilson_interval(counts.wins * games / counts.games, games)
    return {"win_rate_low": float(low), "win_rate_high": float(high)}


def _log_counts(label: str, counts: GameCounts) -> None:
    print(f"{label}: +{counts.wins} ={counts.draws} -{counts.losses}", file=sys.stderr)
