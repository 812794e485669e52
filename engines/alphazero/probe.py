"""Times a moment of each phase of an AlphaZero trial, at the trial's own sizes.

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
from engines.alphazero import GateSettings, SelfPlaySettings
from engines.alphazero.replay import TrainingSamples
from engines.alphazero.self_play import SelfPlay
from engines.alphazero.trainer import SequentialTrainer, model_for
from engines.alphazero.workload import alphazero_loads
from engines.arena import Games, sample_games
from engines.arrays import States
from engines.events import Emit, Phase, PhaseTiming
from engines.games import spec_of
from engines.games.game import Game
from engines.jobs import ProbeJob
from engines.nets.model import without_subnormals
from engines.players import SearchPlayer
from engines.search import SearchSettings
from engines.search.guided import make_search
from engines.settings import Values, settings_from
from engines.stopwatch import ProgressFn, Stopwatch

_BATCHES_PER_EPOCH = 8
_ENDLESS = 10**9  # games or epochs; the clock stops them long before


@without_subnormals()
def run_probe(job: ProbeJob, stopwatch: Stopwatch, emit: Emit) -> None:
    """Emits a PhaseTiming for the setup, and for each phase that had time for two batches."""
    _Probe(job, stopwatch, emit).run()


class _PhaseTimed(Exception):
    """Interrupts a phase's endless work."""


class _Probe:
    def __init__(self, job: ProbeJob, stopwatch: Stopwatch, emit: Emit) -> None:
        self._job, self._stopwatch, self._emit = job, stopwatch, emit
        self._spec, self._rng = spec_of(job.game), np.random.default_rng(job.seed)
        self._loads = {Phase(load.phase): load for load in alphazero_loads(job)}
        started = time.monotonic()
        self._end = self._phase_end = started + job.seconds
        self._deadline = started + job.max_seconds  # for a phase that has not had two batches
        self._batches: list[tuple[float, int]] = []  # of this phase: when each ended, and its size
        self._batch_size = math.ceil(float(self._loads[Phase.TRAIN].rate_traits["batch"]))
        self._trainer = SequentialTrainer(
            self._spec,
            {**job.parameters, "batch_size": self._batch_size, "replay_history": 1},
            seed=job.seed,
            enter=lambda phase: None,
            on_progress=self._on_progress,
        )
        self._model = self._trainer.model
        stopwatch.synchronise = self._model.device.synchronise
        emit(PhaseTiming(Phase.SETUP, time.monotonic() - started, 1))

    def run(self) -> None:
        """Times the phases, costliest first, for times that follow the roots of their costs."""
        endless_work: dict[Phase, Callable[[], None]] = {
            Phase.SELF_PLAY: self._self_play,
            Phase.TRAIN: self._train,
            Phase.GATE: self._gate,
            Phase.EVALUATE: self._evaluate,
        }
        remaining = sorted(
            (math.sqrt(load.reference_seconds), phase)
            for phase, load in self._loads.items()
            if phase in endless_work
        )
        while remaining and (now := time.monotonic()) < self._deadline:
            share = remaining[-1][0] / sum(weight for weight, _ in remaining)
            self._phase_end, self._batches = now + share * (self._end - now), []
            _, phase = remaining.pop()
            with contextlib.suppress(_PhaseTimed):
                endless_work[phase]()
            if len(self._batches) > 1:  # the first only warms up
                times, sizes = zip(*self._batches, strict=True)
                self._emit(PhaseTiming(phase, times[-1] - times[0], sum(sizes[1:])))

    def _on_progress(self, work: int) -> None:
        self._stopwatch.on_progress(0)
        if work:
            self._stopwatch.synchronise()
            self._batches.append((time.monotonic(), work))
        has_timing = work and len(self._batches) > 1
        if time.monotonic() >= (self._phase_end if has_timing else self._deadline):
            raise _PhaseTimed

    def _self_play(self) -> None:
        parameters, pool_size = self._job.parameters, self._model.device.games_at_once
        game, settings = self._spec.game(parameters), settings_from(SelfPlaySettings, parameters)
        plies = self._spec.typical_plies(parameters)
        if not settings.train_every:  # equal pools, since games that start together end together
            pool_size = math.ceil(settings.episodes / math.ceil(settings.episodes / pool_size))
        self_play = SelfPlay(
            game,
            replace(settings, episodes=_ENDLESS, train_every=0),
            settings_from(SearchSettings, parameters),
            self._rng,
            games_at_once=min(settings.episodes, pool_size),
            typical_plies=plies,
        )
        evaluate = self._model.evaluator(self._on_progress)
        states = sample_games(game, self_play.pool_size, plies, self._rng).states
        self_play.queue_games(states, evaluate)
        self_play.play(evaluate)

    def _train(self) -> None:
        parameters = self._job.parameters
        game, plies = self._spec.game(parameters), self._spec.typical_plies(parameters)
        states = sample_games(game, self._batch_size, plies, self._rng).states
        states, moves, offsets = game.positions(states.repeat(_BATCHES_PER_EPOCH, 0))
        policies = ragged.normalised(np.ones(len(moves), np.float32), offsets)
        values = self._rng.choice([-1, 1], len(states)).astype(np.float32)
        samples = TrainingSamples(states, np.diff(offsets), policies, values)
        self._trainer.train_on(samples, _ENDLESS)

    def _gate(self) -> None:
        parameters = self._job.parameters
        game, gate = self._spec.game(parameters), settings_from(GateSettings, parameters)
        states = self._match_batch(game, gate.gate_games, parameters).states
        self._search(game, states, settings_from(SearchSettings, parameters), self._on_progress)

    def _evaluate(self) -> None:
        """Searches as in evaluation, with the opponents' moves in between.

        The opponents make their share of moves after every batch, and not after a whole search,
        so that the two are in proportion wherever the clock stops them.
        """
        evaluation, spec = self._job.evaluation, self._spec
        game = spec.game(evaluation.rules)
        games = self._match_batch(game, evaluation.games, evaluation.rules)
        opponents = [
            spec.baseline(name).player(game, self._rng, self._on_progress)
            for name in evaluation.opponents
        ]
        moves_due = 0.0  # from each opponent

        def on_progress(work: int) -> None:
            nonlocal moves_due
            moves_due += work / (evaluation.simulations + 1) / len(opponents)
            moves, moves_due = divmod(moves_due, 1)
            if moves:
                for opponent in opponents:
                    games.ask(opponent, self._rng.integers(len(games), size=int(moves)))
            self._on_progress(work)

        training_rules = vars(settings_from(spec.rule_settings, self._job.parameters))
        settings = evaluation.search_settings()
        self._search(game.for_player(training_rules), games.states, settings, on_progress)

    def _match_batch(self, game: Game, games: int, rules: Values) -> Games:
        """Returns one batch of positions from a match of so many `games`."""
        count = min(games, self._model.device.games_at_once)
        return sample_games(game, count, self._spec.typical_plies(rules), self._rng)

    def _search(
        self, game: Game, states: States, settings: SearchSettings, on_progress: ProgressFn
    ) -> None:
        search = make_search(game, settings, batch_size=len(states))
        model = model_for(game, self._model, self._spec, self._job.parameters)
        player = SearchPlayer(search, model.evaluator(on_progress))
        while True:
            player(states)
