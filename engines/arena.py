"""Matches between two players, with all games advancing together."""

import time

import numpy as np

from engines.agents import AGENTS
from engines.arrays import Array, Moves, States
from engines.events import Checkpoint, Emit, MatchResult, Phase, SideResult
from engines.games import spec_of
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.jobs import Evaluation, EvaluationJob, MatchJob, TrainedAgent, TrialJob
from engines.player_specs import LoadedCheckpoint, PlayerSpec
from engines.players import Player, random_player
from engines.stopwatch import ProgressFn, Stopwatch, no_progress

_MAX_STAGE = 400  # plies; it takes time to get there, and later positions look no different


def random_openings(game: Game, count: int, plies: int, rng: np.random.Generator) -> States:
    """Distinct positions after `plies` random moves, so that no game can be played twice.

    A position that repeats an earlier one gets two more moves, until it differs or its game ends.
    A game that is too short to spare them relies on its players to vary.
    """
    states = game.start(count, rng)
    choose = random_player(game, rng)

    def advance(wanted: Array, steps: int) -> None:
        for _ in range(steps):
            rows = wanted & np.isnan(game.status(states)[1])
            states[rows] = game.play(states[rows], choose(states[rows]))

    advance(np.ones(count, bool), plies)
    while game.can_extend_openings:
        repeated = np.isnan(game.status(states)[1])
        repeated[np.unique(states, axis=0, return_index=True)[1]] = False
        if not repeated.any():
            break
        advance(repeated, 2)
    return states


def sample_positions(game: Game, count: int, plies: int, rng: np.random.Generator) -> States:
    """Unfinished random games, at even steps from the start to this many plies."""
    states, choose = game.start(count, rng), random_player(game, rng)
    stages = ((np.arange(count) + 0.5) * min(plies, _MAX_STAGE) / count).astype(int)
    for ply in range(stages[-1]):
        (rows,) = np.nonzero(stages > ply)
        after = game.play(states[rows], choose(states[rows]))
        goes_on = np.isnan(game.status(after)[1])
        states[rows[goes_on]] = after[goes_on]
    return states


class EvaluationSuite:
    """A study's test of a player: a match with each opponent, from the study's own openings."""

    def __init__(
        self, spec: GameSpec, evaluation: Evaluation, opening_seed: int, games: range | None = None
    ) -> None:
        """A part of its games must start at an even one, to keep each opening's side."""
        self.game = game = spec.game(evaluation.rules)
        self._opponents = {name: spec.baseline(name) for name in evaluation.opponents}
        rng = np.random.default_rng(opening_seed)
        starts = random_openings(game, evaluation.games, evaluation.opening_plies, rng)
        self._starts = starts[games.start : games.stop] if games else starts

    def results(
        self, player: Player, rng: np.random.Generator, on_progress: ProgressFn
    ) -> dict[str, tuple[SideResult, SideResult]]:
        game, starts = self.game, self._starts
        return {
            name: play_games(game, starts, player, opponent.player(game, rng, on_progress))
            for name, opponent in self._opponents.items()
        }


def play_games(
    game: Game, starts: States, player: Player, opponent: Player, *, alternate: bool = True
) -> tuple[SideResult, SideResult]:
    """Plays a game from each start, with `player` on side 0 and side 1 by turns, or else on 0.

    Returns `player`'s results on each side. Its thinking time is shared out by moves made.
    """
    states = starts.copy()
    own_sides = np.arange(len(states)) % 2 * alternate
    moves_made = np.zeros(len(states), np.int64)
    think_seconds = 0.0
    # The players take turns at the whole batch, so after one step all games wait for the same one.
    is_own_turn = True
    sides, outcomes = game.status(states)
    while np.isnan(outcomes).any():
        rows = np.isnan(outcomes) & ((sides == own_sides) == is_own_turn)
        if rows.any():
            started = time.monotonic()
            moves = (player if is_own_turn else opponent)(states[rows])
            if is_own_turn:
                think_seconds += time.monotonic() - started
                moves_made += rows
            states[rows] = game.play(states[rows], moves)
            sides, outcomes = game.status(states)
        is_own_turn = not is_own_turn

    def result(side: int) -> SideResult:
        values = outcomes[own_sides == side] * (1 - 2 * side)
        moves = int(moves_made[own_sides == side].sum())
        wins, draws, losses = (int(games.sum()) for games in (values > 0, values == 0, values < 0))
        share = moves / max(1, int(moves_made.sum()))
        return SideResult(side, wins, draws, losses, moves, think_seconds * share)

    return result(0), result(1)


def play_match(
    game: Game,
    player: PlayerSpec,
    opponent: PlayerSpec,
    *,
    games: int,
    opening_plies: int,
    rng: np.random.Generator,
    opening_rng: np.random.Generator | None = None,
    alternate: bool = True,
    on_progress: ProgressFn = no_progress,
) -> tuple[SideResult, SideResult]:
    """Plays a match from fresh random openings, and returns `player`'s results on each side."""
    starts = random_openings(game, games, opening_plies, opening_rng or rng)
    players = (spec.player(game, rng, on_progress) for spec in (player, opponent))
    return play_games(game, starts, *players, alternate=alternate)


def run_match_job(job: MatchJob, stopwatch: Stopwatch, emit: Emit) -> None:
    """Plays the job's match, and emits its MatchResult."""
    spec, evaluation = spec_of(job.game), job.evaluation

    def player_spec(player: TrainedAgent | str) -> PlayerSpec:
        if isinstance(player, str):
            return spec.baseline(player)
        factory = AGENTS[player.agent].load(spec, player.parameters, player.weights)
        return LoadedCheckpoint(factory, evaluation)

    results = play_match(
        spec.game(evaluation.rules),
        player_spec(job.player),
        player_spec(job.opponent),
        games=evaluation.games,
        opening_plies=evaluation.opening_plies,
        rng=np.random.default_rng(job.seed),
        on_progress=stopwatch.on_progress,
    )
    emit(MatchResult(results))


# A job with nothing to train: a search player's trial, or more games of any checkpoint.

_SEARCH_PLAYER_CHECKPOINT = 1  # 0 would mean untrained


def run(job: TrialJob | EvaluationJob, stopwatch: Stopwatch, emit: Emit) -> None:
    spec, agent = spec_of(job.game), AGENTS[job.agent]
    if isinstance(job, EvaluationJob):
        stopwatch.checkpoint, weights = job.checkpoint, job.weights
        rng = np.random.default_rng([job.seed, 3, job.checkpoint, job.games.start])
    else:
        stopwatch.checkpoint, weights = _SEARCH_PLAYER_CHECKPOINT, b""
        rng = np.random.default_rng([job.seed])
    test = EvaluationSuite(spec, job.evaluation, job.opening_seed, job.games)
    player = agent.load(spec, job.parameters, weights)(
        test.game, job.evaluation, rng, stopwatch.on_progress
    )

    def timed_player(states: States) -> Moves:
        stopwatch.enter(Phase.THINK)
        moves = player(states)
        stopwatch.enter(Phase.EVALUATE)
        stopwatch.on_progress(len(moves))
        return moves

    stopwatch.enter(Phase.EVALUATE)
    results = test.results(player if agent.learns else timed_player, rng, stopwatch.on_progress)
    emit(Checkpoint(stopwatch.checkpoint, 0, 0, train_seconds=0, results=results, weights=b""))
