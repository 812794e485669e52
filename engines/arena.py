"""Plays matches between two players, with all the games advancing together.

`play_games` is the one loop that plays them. `play_match` gives it fresh random openings, and an
EvaluationSuite gives it the fixed openings on which a study tests every checkpoint.
"""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from engines.agents import AGENTS
from engines.arrays import Indices, Moves, States
from engines.events import Checkpoint, Emit, MatchResult, Phase, SideResult
from engines.games import spec_of
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.jobs import Evaluation, EvaluationJob, MatchJob, TrainedAgent, TrialJob
from engines.player_specs import LoadedCheckpoint, PlayerSpec
from engines.players import AnyPlayer, Player, choose_moves, random_player
from engines.stopwatch import ProgressFn, Stopwatch, no_progress

_BASELINE_CHECKPOINT = 1  # the only one of an agent that does not learn; 0 would mean untrained
_MAX_SAMPLED_PLIES = 400  # later positions take long to reach, and look no different


@dataclass
class Games:
    """A batch of games, each with its moves so far."""

    states: States
    moves: Moves  # [games, room for plies]
    lengths: Indices  # [games]

    @classmethod
    def starting_at(cls, states: States) -> Self:
        """Returns games that have had no moves."""
        return cls(states, np.zeros((len(states), 1), np.int64), np.zeros(len(states), np.int64))

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: slice | Indices) -> Self:
        """Returns a copy of some of the games."""
        return type(self)(
            self.states[rows].copy(), self.moves[rows].copy(), self.lengths[rows].copy()
        )

    def ask(self, player: AnyPlayer, rows: Indices) -> Moves:
        """Returns the player's move in each of the games in `rows`."""
        histories = (self.moves[row, : self.lengths[row]].tolist() for row in rows)
        return choose_moves(player, self.states[rows], histories)

    def advance(self, rows: Indices, moves: Moves, after: States) -> None:
        """Records one of `moves` in each of the games in `rows`, with the state `after` it."""
        lengths = self.lengths[rows]
        if self.lengths.max() == self.moves.shape[1]:
            self.moves = np.hstack([self.moves, np.zeros_like(self.moves)])
        self.states[rows], self.moves[rows, lengths], self.lengths[rows] = after, moves, lengths + 1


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
    game: Game, starts: Games, player: AnyPlayer, opponent: AnyPlayer, *, alternate: bool = True
) -> tuple[SideResult, SideResult]:
    """Plays one game from each of `starts`, and returns the results of `player` on each side.

    `player` has side 0 in the even games, and with `alternate` side 1 in the odd ones. Its
    thinking time is divided between the two results by the number of moves made.
    """
    games, count = starts[:], len(starts)
    own_sides = np.arange(count) % 2 if alternate else np.zeros(count, np.int64)
    moves_made, think_seconds = np.zeros(count, np.int64), 0.0
    sides, outcomes = game.status(games.states)
    unfinished = np.flatnonzero(np.isnan(outcomes))
    is_batched = callable(player) and callable(opponent)
    for live in [unfinished] if is_batched else unfinished[:, None]:
        # The players take turns at the whole batch, so after one step all wait for the same one.
        is_own_turn = True
        while len(live):
            if len(rows := live[(sides[live] == own_sides[live]) == is_own_turn]):
                started = time.monotonic()
                moves = games.ask(player if is_own_turn else opponent, rows)
                if is_own_turn:
                    think_seconds += time.monotonic() - started
                    moves_made[rows] += 1
                games.advance(rows, moves, after := game.play(games.states[rows], moves))
                sides[rows], outcomes[rows] = game.status(after)
                live = live[np.isnan(outcomes[live])]
            is_own_turn = not is_own_turn

    def result(side: int) -> SideResult:
        values = outcomes[own_sides == side] * (1 - 2 * side)
        moves = int(moves_made[own_sides == side].sum())
        wins, draws, losses = (int(games.sum()) for games in (values > 0, values == 0, values < 0))
        share = moves / max(1, int(moves_made.sum()))
        duplicates = _count_duplicates(starts, games, np.flatnonzero(own_sides == side))
        return SideResult(side, wins, draws, losses, moves, think_seconds * share, duplicates)

    return result(0), result(1)


def random_openings(game: Game, count: int, plies: int, rng: np.random.Generator) -> Games:
    """Returns `count` games of `plies` random moves.

    They are drawn independently, and so may repeat. Telling them apart with more moves would make a
    win rate depend on the number of games.
    """
    games, choose = Games.starting_at(game.start(count, rng)), random_player(game, rng)
    for _ in range(plies):
        rows = np.flatnonzero(np.isnan(game.status(games.states)[1]))
        moves = games.ask(choose, rows)
        games.advance(rows, moves, game.play(games.states[rows], moves))
    return games


def _count_duplicates(starts: Games, ends: Games, rows: Indices) -> int:
    """Counts the games in `rows` beyond the first from each start, where all had the same moves.

    Where they differ, a player draws random numbers, and each game is a sample of its own.
    """
    by_start: dict[bytes, list[bytes]] = defaultdict(list)
    for row in rows:
        moves = ends.moves[row, starts.lengths[row] : ends.lengths[row]]
        by_start[starts.states[row].tobytes()].append(moves.tobytes())
    return sum(len(games) - 1 for games in by_start.values() if len(set(games)) == 1)


def sample_games(game: Game, count: int, plies: int, rng: np.random.Generator) -> Games:
    """Returns `count` unfinished random games, evenly spread from 0 to `plies` moves in length."""
    games, choose = Games.starting_at(game.start(count, rng)), random_player(game, rng)
    lengths = ((np.arange(count) + 0.5) * min(plies, _MAX_SAMPLED_PLIES) / count).astype(int)
    for ply in range(lengths[-1]):
        (rows,) = np.nonzero(lengths > ply)
        moves = games.ask(choose, rows)
        after = game.play(games.states[rows], moves)
        goes_on = np.isnan(game.status(after)[1])
        games.advance(rows[goes_on], moves[goes_on], after[goes_on])
    return games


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
