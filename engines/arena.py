"""Plays matches between two players, with all the games advancing together.

`play_games` is the one loop that plays them. `play_match` gives it fresh random openings, and an
EvaluationSuite gives it the fixed openings on which a study tests every checkpoint.
"""

import time
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from engines.agents import AGENTS
from engines.arrays import Moves, States
from engines.events import Checkpoint, Emit, MatchResult, Phase, SideResult
from engines.games import spec_of
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.jobs import Evaluation, EvaluationJob, MatchJob, TrainedAgent, TrialJob
from engines.player_specs import LoadedCheckpoint, PlayerSpec
from engines.players import Player, random_player
from engines.stopwatch import ProgressFn, Stopwatch, no_progress

_BASELINE_CHECKPOINT = 1  # the only one of an agent that does not learn; 0 would mean untrained
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_MAX_SAMPLED_PLIES = 400  # later positions take long to reach, and look no different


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
    """Plays `games` from fresh openings, and returns the results of `player` on sides 0 and 1.

    Each game starts with `opening_plies` random moves, drawn from `opening_rng` or else `rng`. Both
    players draw from `rng`, and call `on_progress` as they think. With `alternate` they swap sides
    each game; without it `player` is always side 0.
    """
    starts = random_openings(game, games, opening_plies, opening_rng or rng)
    players = (spec.player(game, rng, on_progress) for spec in (player, opponent))
    return play_games(game, starts, *players, alternate=alternate)


def play_games(
    game: Game, starts: States, player: Player, opponent: Player, *, alternate: bool = True
) -> tuple[SideResult, SideResult]:
    """Plays one game from each of `starts`, and returns the results of `player` on each side.

    `player` has side 0 in the even games, and with `alternate` side 1 in the odd ones. Its
    thinking time is divided between the two results by the number of moves made.
    """
    states = starts.copy()
    own_sides = np.arange(len(states)) % 2 if alternate else np.zeros(len(states), np.int64)
    moves_made = np.zeros(len(states), np.int64)
    move_hashes = np.zeros(len(states), np.uint64)  # of each game's moves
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
            move_hashes[rows] = (move_hashes[rows] + moves.astype(np.uint64) + 1) * _HASH_FACTOR
            sides, outcomes = game.status(states)
        is_own_turn = not is_own_turn

    def result(side: int) -> SideResult:
        values = outcomes[own_sides == side] * (1 - 2 * side)
        moves = int(moves_made[own_sides == side].sum())
        wins, draws, losses = (int(games.sum()) for games in (values > 0, values == 0, values < 0))
        share = moves / max(1, int(moves_made.sum()))
        duplicates = _count_duplicates(starts[own_sides == side], move_hashes[own_sides == side])
        return SideResult(side, wins, draws, losses, moves, think_seconds * share, duplicates)

    return result(0), result(1)


def random_openings(game: Game, count: int, plies: int, rng: np.random.Generator) -> States:
    """Returns `count` positions after `plies` random moves.

    They are drawn independently, and so may repeat. Telling them apart with more moves would make a
    win rate depend on the number of games.
    """
    states, choose = game.start(count, rng), random_player(game, rng)
    for _ in range(plies):
        rows = np.isnan(game.status(states)[1])
        states[rows] = game.play(states[rows], choose(states[rows]))
    return states


def _count_duplicates(starts: States, move_hashes: NDArray[np.uint64]) -> int:
    """Counts the games beyond the first from each of `starts`, where all had the same moves.

    Where they differ, a player draws random numbers, and each game is a sample of its own.
    """
    by_start: dict[bytes, list[int]] = defaultdict(list)
    for start, moves in zip(starts, move_hashes.tolist(), strict=True):
        by_start[start.tobytes()].append(moves)
    return sum(len(games) - 1 for games in by_start.values() if len(set(games)) == 1)


def sample_positions(game: Game, count: int, plies: int, rng: np.random.Generator) -> States:
    """Returns `count` unfinished random games, evenly spread from 0 to `plies` moves in length."""
    states, choose = game.start(count, rng), random_player(game, rng)
    lengths = ((np.arange(count) + 0.5) * min(plies, _MAX_SAMPLED_PLIES) / count).astype(int)
    for ply in range(lengths[-1]):
        (rows,) = np.nonzero(lengths > ply)
        after = game.play(states[rows], choose(states[rows]))
        is_unfinished = np.isnan(game.status(after)[1])
        states[rows[is_unfinished]] = after[is_unfinished]
    return states


class EvaluationSuite:
    """A study's test of a player: a match with each opponent, from the study's own openings.

    `games` picks a part of each match. It must start at an even number, so that each opening keeps
    its side.
    """

    def __init__(
        self, spec: GameSpec, evaluation: Evaluation, opening_seed: int, games: range | None = None
    ) -> None:
        self.game = spec.game(evaluation.rules)
        self._opponents = {name: spec.baseline(name) for name in evaluation.opponents}
        rng = np.random.default_rng(opening_seed)
        starts = random_openings(self.game, evaluation.games, evaluation.opening_plies, rng)
        self._starts = starts[games.start : games.stop] if games else starts

    def results(
        self, player: Player, rng: np.random.Generator, on_progress: ProgressFn
    ) -> dict[str, tuple[SideResult, SideResult]]:
        """Plays the matches, and returns the results of `player` by opponent and side."""
        game, starts = self.game, self._starts
        return {
            name: play_games(game, starts, player, opponent.player(game, rng, on_progress))
            for name, opponent in self._opponents.items()
        }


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


def run_evaluation_job(job: TrialJob | EvaluationJob, stopwatch: Stopwatch, emit: Emit) -> None:
    """Plays evaluation games with no training, and emits their results as a Checkpoint.

    The job is either more games for a stored checkpoint, or the whole trial of an agent that does
    not learn. Such an agent's moves are its cost, so they are timed as THINK.
    """
    spec, agent, on_progress = spec_of(job.game), AGENTS[job.agent], stopwatch.on_progress
    if isinstance(job, EvaluationJob):
        stopwatch.checkpoint, weights = job.checkpoint, job.weights
        # The 3 keeps this stream apart from those that the trial itself draws from.
        rng = np.random.default_rng([job.seed, 3, job.checkpoint, job.games.start])
    else:
        stopwatch.checkpoint, weights = _BASELINE_CHECKPOINT, b""
        rng = np.random.default_rng([job.seed])
    suite = EvaluationSuite(spec, job.evaluation, job.opening_seed, job.games)
    factory = agent.load(spec, job.parameters, weights)
    player = factory(suite.game, job.evaluation, rng, on_progress)

    def timed_player(states: States) -> Moves:
        stopwatch.enter(Phase.THINK)
        moves = player(states)
        stopwatch.enter(Phase.EVALUATE)
        on_progress(len(moves))
        return moves

    stopwatch.enter(Phase.EVALUATE)
    results = suite.results(player if agent.learns else timed_player, rng, on_progress)
    emit(Checkpoint(stopwatch.checkpoint, 0, 0, train_seconds=0, results=results, weights=b""))
