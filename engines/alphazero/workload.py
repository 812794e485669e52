"""Counts the work in an AlphaZero trial before it runs, and prices it on the reference core.

PyTorch's prices were fitted to timings on that core. Those of compiled code were fitted on Zen 3,
and divided by 1.5. They start the cost model off, and they define a `reference_time`, so a change
to them changes the training that a stored study's budget buys.

A parameter that changes a trial's work must be counted here.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from engines.alphazero import (
    NO_CHECKPOINT,
    GateSettings,
    LearningSettings,
    PipelineSettings,
    SelfPlaySettings,
    StartSettings,
    process_count,
)
from engines.events import Phase
from engines.games import spec_of
from engines.games.spec import CellShape
from engines.jobs import Budget, PhaseLoad, TrialSpec
from engines.nets import GAMES_AT_ONCE, NetworkSettings
from engines.search import SearchSettings
from engines.settings import Values, settings_from

# These change which moves are played, but neither the amount of work nor its kind.
COST_NEUTRAL_PARAMETERS = frozenset(
    {"learning_rate", "weight_decay", "value_weight", "value_lambda", "discount", "grade"}
    | {"decay_steps", "average_steps", "fpu_reduction", "min_value_range", "prior_temperature"}
    | {"c_puct", "temperature", "noise_fraction", "noise_alpha", "considered_moves", "value_scale"}
)


class _UnitSeconds(NamedTuple):
    """The seconds that one of each thing takes on the reference core."""

    position: float  # listing its moves, encoding it, and the tree or the replay buffer
    flop: float
    activation: float  # each is written, normalised and rectified
    batch: float  # Python and PyTorch's dispatch
    layer: float  # more dispatch, for each layer of a batch
    weight: float  # each is read for every batch, and in training also updated


class _CompiledSeconds(NamedTuple):
    """The same for a search in compiled code."""

    move: float  # each legal one is listed, scored, and weighed in the tree
    flop: float  # of a plain convolution; Winograd's takes fewer
    activation: float
    weight: float  # each is read for every group of positions


_CELL_SECONDS = _CompiledSeconds(75e-9, 1 / 200e9, 0.3e-9, 0.9e-9)
_GRID_SECONDS = _CompiledSeconds(36e-9, 1 / 350e9, 0.45e-9, 0.11e-9)
_COMPILED_GROUP = 6  # positions, roughly
_SEARCH_SECONDS = _UnitSeconds(12e-6, 1 / 130e9, 0.7e-9, 150e-6, 65e-6, 0.5e-9)
_TRAIN_SECONDS = _UnitSeconds(27e-6, 3 / 130e9, 5e-9, 900e-6, 450e-6, 5e-9)
_SECONDS_PER_PLY = 450e-6  # of a batch of games
_SETUP_SECONDS, _SETUP_SECONDS_PER_WEIGHT = 0.007, 10e-9
_NOMINAL_ITERATIONS = 10  # under a time budget, where they set only the phases' proportions
_UNSEARCHED_PLIES = 1.5  # a game's last leaves are finished games, which need no network


def alphazero_loads(job: TrialSpec) -> list[PhaseLoad]:
    """Returns the work in each phase of `job`."""
    loads = list(_SequentialWork(job).loads())
    if limit := job.budget.reference_seconds:
        prices = unit_prices(job)
        scale = limit / sum(load.units * prices[load.phase] for load in loads if load.is_budgeted)
        if scale < 1 or not job.budget.iterations:  # the work is then known, however long games are
            loads = [
                replace(load, units=scale * load.units, length_range=(1, 1))
                if load.is_budgeted
                else load
                for load in loads
            ]
    return list(_in_pipeline(job, loads)) if process_count(job.parameters) > 1 else loads


def stage_seconds(job: TrialSpec) -> dict[str, float]:
    """Returns the reference core's seconds for each phase of the training, in one thread."""
    loads = _SequentialWork(job).loads()
    return {load.phase: load.reference_seconds for load in loads if load.is_budgeted}


def unit_prices(job: TrialSpec) -> dict[str, float]:
    """Returns what a `reference_time` charges for a unit of work in each phase that it counts.

    The prices depend on the design alone, and not on its budget or the device that it runs on.
    """
    on_a_core = replace(job, budget=Budget(), parameters={**job.parameters, "device": "cpu"})
    loads = _SequentialWork(on_a_core).loads()
    return {load.phase: sum(load.demands.values()) for load in loads if load.is_budgeted}


def _in_pipeline(job: TrialSpec, loads: list[PhaseLoad]) -> Iterator[PhaseLoad]:
    """Scales one thread's `loads` to the core-seconds of a pipeline.

    Each stage holds its cores for as long as the slowest stage takes. The phases outside the
    budget hold all the cores.
    """
    actors = settings_from(PipelineSettings, job.parameters).actors
    stages = [load for load in loads if load.is_budgeted]
    cores = {load.phase: actors if load.phase == Phase.SELF_PLAY else 1 for load in stages}
    slowest = max(load.reference_seconds / cores[load.phase] for load in stages)
    for load in loads:
        scale: float = process_count(job.parameters)
        if load.is_budgeted:
            scale = cores[load.phase] * slowest / load.reference_seconds
        yield replace(
            load,
            demands={name: scale * seconds for name, seconds in load.demands.items()},
            rate_traits={**load.rate_traits, f"actors in {load.phase}": actors},
        )


class _SequentialWork:
    """The work of a trial in one thread."""

    def __init__(self, job: TrialSpec) -> None:
        self._job, self._spec, self._parameters = job, spec_of(job.game), job.parameters
        self._iterations = job.budget.iterations or _NOMINAL_ITERATIONS
        self._network = network = settings_from(NetworkSettings, job.parameters)
        self._search = settings_from(SearchSettings, job.parameters)
        self._self_play = self_play = settings_from(SelfPlaySettings, job.parameters)
        self._shape = self._spec.shape(job.parameters)
        self._size = network.size(self._shape)
        self._is_compiled = network.device != "cuda" and network.is_compiled(self._shape)
        self._plies = max(1, self._spec.typical_plies(job.parameters) - self_play.random_plies / 2)
        self._games_at_once = GAMES_AT_ONCE["cuda" if network.device == "cuda" else "cpu"]
        self._pool_size = min(self_play.episodes, self._games_at_once)
        # With `train_every`, this many games end in each interval between two bursts of training.
        self._interval_games = interval = self._pool_size * self_play.train_every / self._plies
        # An iteration runs to the end of an interval, which is half of one away on average.
        self._iteration_games = max(interval, self_play.episodes + interval / 2)
        encoding = vars(settings_from(self._spec.encoding_settings, job.parameters))
        self._rate_traits = vars(network) | encoding
        self._work_traits = encoding | {
            "iterations": self._iterations,
            "by the clock": not job.budget.iterations,
            "simulations": self._search.simulations,
            "episodes": self_play.episodes,
            "interleaved": self_play.train_every > 0,
        }

    def loads(self) -> Iterator[PhaseLoad]:
        setup = {"fixed": _SETUP_SECONDS, "weights": _SETUP_SECONDS_PER_WEIGHT * self._size.weights}
        yield PhaseLoad(Phase.SETUP, "setup", 1, setup)
        yield self._self_play_load()
        yield self._train_load()
        if (gate := settings_from(GateSettings, self._parameters)).gate_threshold:
            yield self._gate_load(gate)
        yield self._evaluate_load()

    def _self_play_load(self) -> PhaseLoad:
        settings, full = self._self_play, self._search.simulations
        share = settings.full_search_share
        fast = settings.fast_simulations if share < 1 else 0
        games = self._iterations * self._iteration_games
        pool_size: float = self._pool_size
        if settings.train_every:
            games += (self._pool_size - 1) / 2  # for those that are unfinished at the end
        else:
            pool_size = settings.episodes / math.ceil(settings.episodes / self._pool_size)
        simulations_per_ply = share * full + (1 - share) * fast
        batch = max(1, pool_size * simulations_per_ply / (full + fast))
        units = games * (max(0, self._plies - _UNSEARCHED_PLIES) * simulations_per_ply + 1)
        return self._search_load(Phase.SELF_PLAY, units, batch, self._search, self._parameters)

    def _train_load(self) -> PhaseLoad:
        learning, iterations = settings_from(LearningSettings, self._parameters), self._iterations
        new_samples = self._iteration_games * self._self_play.full_search_share * self._plies
        # An epoch of iteration i replays the new samples of min(i, replay_history) iterations.
        filling = min(iterations, learning.replay_history)
        replays = iterations * filling - filling * (filling - 1) / 2
        # What the buffer's growth adds is an integral of its power law.
        history, growth = learning.replay_history, learning.replay_growth
        if growth and iterations > history:
            grown = iterations * learning.replay_iterations(iterations) - history**2
            replays += grown / (1 + growth) - history * (iterations - history)
        epochs = learning.replay_ratio * iterations / replays or learning.epochs
        drawn = new_samples * replays / iterations  # the samples that are cut into batches together
        bursts = 1.0
        if self._self_play.train_every:
            batches = epochs * drawn / learning.batch_size
            bursts = max(1, min(batches, self._iteration_games / max(1, self._interval_games)))
            if not learning.replay_ratio:
                replays -= filling / 2 * (1 - 1 / bursts)  # the buffer fills as it is trained on
        drawn = min(drawn, drawn * epochs / bursts)
        units = replays * epochs * new_samples
        batch = max(1, drawn / max(1, drawn / learning.batch_size + 0.5))  # batches are equal
        traits = {"symmetry": learning.symmetry, "batch": batch}
        demands = self._demands(_TRAIN_SECONDS, batch)
        return self._load(Phase.TRAIN, units, demands, traits, self._parameters)

    def _gate_load(self, gate: GateSettings) -> PhaseLoad:
        length = self._spec.typical_plies(self._parameters)
        plies = max(1, length - gate.opening_plies - _UNSEARCHED_PLIES)
        units = self._iterations * gate.gate_games * plies * (self._search.simulations + 1)
        batch = min(gate.gate_games, self._games_at_once)
        return self._search_load(Phase.GATE, units, batch, self._search, self._parameters)

    def _evaluate_load(self) -> PhaseLoad:
        evaluation, iterations = self._job.evaluation, self._job.budget.iterations
        # Checkpoints that fall due after the same iteration are taken only once.
        fractions = evaluation.checkpoint_fractions()
        due = {math.ceil(f * iterations) if iterations else f for f in fractions}
        has_origin = settings_from(StartSettings, self._parameters).init_from != NO_CHECKPOINT
        evaluations = 1 + len(due) + has_origin
        plies = self._spec.typical_plies(evaluation.rules) - evaluation.opening_plies
        own_moves = max(1, plies - _UNSEARCHED_PLIES) / 2
        units_per_move = len(evaluation.opponents) * (evaluation.simulations + 1)
        units = evaluations * evaluation.games * own_moves * units_per_move
        batch, search = min(evaluation.games, self._games_at_once), evaluation.search_settings()
        load = self._search_load(Phase.EVALUATE, units, batch, search, evaluation.rules)
        reply_seconds = self._spec.reply_seconds(evaluation.opponents, own_moves) / units_per_move
        return replace(load, demands={**load.demands, "opponents": reply_seconds})

    def _search_load(
        self, phase: Phase, units: float, batch: float, search: SearchSettings, rules: Values
    ) -> PhaseLoad:
        """Returns the load of searches that evaluate `units` positions, `batch` at a time."""
        simulations = search.simulations
        if self._is_compiled:
            demands = self._compiled_demands(batch)
        else:
            demands = self._demands(_SEARCH_SECONDS, batch)
        demands["plies"] = _SECONDS_PER_PLY / (batch * simulations)
        traits: Values = {"search": search.search, "simulations": simulations, "batch": batch}
        return self._load(phase, units, demands, traits, rules)

    def _demands(self, seconds: _UnitSeconds, batch: float) -> dict[str, float]:
        """Returns the seconds for one position in a batch of this size, by their cause."""
        return {
            "positions": seconds.position,
            "flops": seconds.flop * self._size.flops,
            "activations": seconds.activation * self._size.activations,
            "batches": seconds.batch / batch,
            "layers": seconds.layer * self._network.depth / batch,
            "weights": seconds.weight * self._size.weights / batch,
        }

    def _compiled_demands(self, batch: float) -> dict[str, float]:
        """Returns the same for a search in compiled code."""
        seconds = _CELL_SECONDS if isinstance(self._shape, CellShape) else _GRID_SECONDS
        size = self._network.padded_size(self._shape)
        return {
            "moves": seconds.move * self._spec.typical_moves,
            "flops": seconds.flop * size.flops,
            "activations": seconds.activation * size.activations,
            "weights": seconds.weight * size.weights / min(batch, _COMPILED_GROUP),
        }

    def _load(
        self, phase: Phase, units: float, demands: dict[str, float], traits: Values, rules: Values
    ) -> PhaseLoad:
        spec, search = self._spec, "compiled search" if self._is_compiled else "search"
        kind = "train" if phase == Phase.TRAIN else search
        return PhaseLoad(
            phase=phase,
            kind=f"{kind} {type(self._shape).__name__}",
            units=units,
            demands=demands,
            rate_traits={**self._rate_traits, **traits, "plies": spec.typical_plies(rules)},
            length_range=spec.length_range(rules),
            work_traits=self._work_traits | vars(settings_from(spec.rule_settings, rules)),
            is_budgeted=phase != Phase.EVALUATE,
        )
