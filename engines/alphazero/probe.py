"""Times a moment of each phase of a trial, at the trial's own sizes.

The network, the searches and their batches are the real ones. Only the positions are made up: they
come from all stages of random games, as a trial's first moments would have nothing but openings.
"""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from engines import ragged
from engines.alphazero.replay import TrainingSamples
from engines.alphazero.self_play import SelfPlay
from engines.alphazero.settings import GateSettings, SelfPlaySettings
from engines.alphazero.trainer import SequentialTrainer
from engines.alphazero.workload import loads
from engines.arena import sample_positions
from engines.arrays import States
from engines.events import Emit, Phase, PhaseTiming
from engines.games import spec_of
from engines.games.game import Game
from engines.jobs import ProbeJob
from engines.nets.network import without_subnormals
from engines.players import Player, SearchPlayer, make_search
from engines.search.settings import SearchSettings
from engines.settings import settings_from
from engines.stopwatch import Stopwatch

_BATCHES_A_PASS = 8


@without_subnormals()
def run(job: ProbeJob, stopwatch: Stopwatch, emit: Emit) -> None:
    """Emits a Lap for each phase of which there was time for two batches."""
    _Probe(job, stopwatch, emit).run()


class _LapOver(Exception):
    pass


class _Probe:
    def __init__(self, job: ProbeJob, stopwatch: Stopwatch, emit: Emit) -> None:
        self._job, self._stopwatch, self._emit = job, stopwatch, emit
        self._spec, self._rng = spec_of(job.game), np.random.default_rng(job.seed)
        self._loads = {Phase(load.phase): load for load in loads(job)}
        started = time.monotonic()
        self._ends = self._lap_ends = started + job.seconds
        self._deadline = started + job.max_seconds
        self._batches: list[tuple[float, int]] = []  # when each of this lap's ended, and its size
        self._batch_size = math.ceil(float(self._loads[Phase.TRAIN].rate_traits["batch"]))
        self._learner = SequentialTrainer(
            self._spec,
            {**job.parameters, "batch_size": self._batch_size, "replay_history": 1},
            seed=job.seed,
            enter=lambda phase: None,
            on_progress=self._pulse,
        )
        stopwatch.synchronise = self._learner.model.device.synchronise
        emit(PhaseTiming(Phase.SETUP, time.monotonic() - started, 1))

    def run(self) -> None:
        """The dearest phase goes first, and gets the most time."""
        endless_work: dict[Phase, Callable[[], None]] = {
            Phase.SELF_PLAY: self._self_play,
            Phase.TRAIN: self._train,
            Phase.GATE: self._gate,
            Phase.EVALUATE: self._evaluate,
        }
        loads = (load for phase, load in self._loads.items() if phase in endless_work)
        left = sorted((math.sqrt(load.reference_seconds), Phase(load.phase)) for load in loads)
        while left and (now := time.monotonic()) < self._deadline:
            share = left[-1][0] / sum(weight for weight, _ in left)
            self._lap_ends, self._batches = now + share * (self._ends - now), []
            _, phase = left.pop()
            with contextlib.suppress(_LapOver):
                endless_work[phase]()
            if len(self._batches) > 1:  # the first only warms up
                times, sizes = zip(*self._batches, strict=True)
                self._emit(PhaseTiming(phase, times[-1] - times[0], sum(sizes[1:])))

    def _pulse(self, work: int) -> None:
        self._stopwatch.on_progress(0)
        if work:
            self._stopwatch.synchronise()
            self._batches.append((time.monotonic(), work))
        is_timed = work and len(self._batches) > 1
        if time.monotonic() >= (self._lap_ends if is_timed else self._deadline):
            raise _LapOver

    def _self_play(self) -> None:
        values, model = self._job.parameters, self._learner.model
        game, playing = self._spec.game(values), settings_from(SelfPlaySettings, values)
        plies, pool = self._spec.typical_plies(values), model.device.games_at_once
        if not playing.train_every:  # equal poolfuls, as games that start together end together
            pool = math.ceil(playing.episodes / math.ceil(playing.episodes / pool))
        self_play = SelfPlay(
            game,
            replace(playing, episodes=10**9, train_every=0),
            settings_from(SearchSettings, values),
            self._rng,
            games_at_once=min(playing.episodes, pool),
            typical_plies=plies,
        )
        evaluate = model.evaluator(self._pulse)
        self_play.set_up(sample_positions(game, self_play.room, plies, self._rng), evaluate)
        self_play.play(evaluate)

    def _train(self) -> None:
        values = self._job.parameters
        game, plies = self._spec.game(values), self._spec.typical_plies(values)
        states = sample_positions(game, self._batch_size, plies, self._rng).repeat(
            _BATCHES_A_PASS, 0
        )
        _, moves, offsets = game.positions(states)
        policies = ragged.normalised(np.ones(len(moves), np.float32), offsets)
        results = self._rng.choice([-1, 1], len(states)).astype(np.float32)
        self._learner.train_on(TrainingSamples(states, np.diff(offsets), policies, results), 10**9)

    def _gate(self) -> None:
        values = self._job.parameters
        game, games = self._spec.game(values), settings_from(GateSettings, values).gate_games
        states = self._batch_of(game, games, self._spec.typical_plies(values))
        player = self._player(game, settings_from(SearchSettings, values), len(states), self._pulse)
        while True:
            player(states)

    def _evaluate(self) -> None:
        """The opponents move after every batch, as often as it has earned them, and not after a
        whole search. So the two are in proportion wherever the clock stops them."""
        test = self._job.evaluation
        game = self._spec.game(test.rules)
        states = self._batch_of(game, test.games, self._spec.typical_plies(test.rules))
        opponents = [
            self._spec.baseline(name).player(game, self._rng, self._pulse)
            for name in test.opponents
        ]
        owed = 0.0

        def on_progress(work: int) -> None:
            nonlocal owed
            moves, owed = divmod(owed + work / (test.simulations + 1) / len(opponents), 1)
            for opponent in opponents if moves else ():
                opponent(states[self._rng.integers(len(states), size=int(moves))])
            self._pulse(work)

        own = game.for_player(vars(settings_from(self._spec.rule_settings, self._job.parameters)))
        player = self._player(own, test.search_settings(), len(states), on_progress)
        while True:
            player(states)

    def _batch_of(self, game: Game, games: int, plies: int) -> States:
        count = min(games, self._learner.model.device.games_at_once)
        return sample_positions(game, count, plies, self._rng)

    def _player(
        self, game: Game, settings: SearchSettings, trees: int, on_progress: Callable[[int], None]
    ) -> Player:
        search = make_search(game, settings, trees=trees)
        return SearchPlayer(search, self._learner.model.evaluator(on_progress))
