"""Counts the work in an AlphaZero trial, and prices it on the reference core."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from engines.alphazero.settings import (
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
from engines.jobs import PhaseLoad, TrialSpec
from engines.nets.settings import GAMES_AT_ONCE, NetworkSettings
from engines.search.settings import SearchSettings
from engines.settings import Values, settings_from

# These change which moves are played, but neither the count of the work nor its kind.
FREE_PARAMETERS = frozenset(
    {"learning_rate", "weight_decay", "value_weight", "value_lambda", "discount", "grade"}
    | {"c_puct", "temperature", "noise_fraction", "noise_alpha", "considered_moves", "value_scale"}
)


class _Prices(NamedTuple):
    """Seconds on the reference core. They only start the cost model off."""

    position: float  # moves, encoding, and the tree or the replay buffer
    flop: float
    activation: float  # each is written, normed and rectified
    batch: float  # Python and PyTorch's dispatch
    layer: float  # more of that, for each layer of a batch
    weight: float  # read for each batch, and in training also updated


_SEARCHING = _Prices(12e-6, 1 / 130e9, 0.7e-9, 150e-6, 65e-6, 0.5e-9)
_TRAINING = _Prices(27e-6, 3 / 130e9, 5e-9, 900e-6, 450e-6, 5e-9)
_SECONDS_PER_PLY = 450e-6  # of a batch of games
_ITERATIONS_IF_UNLIMITED = 10  # sets just the phases' proportions, once the buffer has filled
_UNSEARCHED_PLIES = 1.5  # a game's last leaves are finished games, which need no network
_SETUP_SECONDS, _SETUP_SECONDS_PER_WEIGHT = 0.007, 10e-9


def loads(job: TrialSpec) -> list[PhaseLoad]:
    alone = list(_Counter(job).loads())
    return list(_in_a_pipeline(job, alone)) if process_count(job.parameters) > 1 else alone


def _in_a_pipeline(job: TrialSpec, alone: list[PhaseLoad]) -> Iterator[PhaseLoad]:
    """Each stage holds its cores for as long as the slowest takes, and the rest holds them all."""
    actors = settings_from(PipelineSettings, job.parameters).actors
    stages = {x.phase: actors if x.phase == Phase.SELF_PLAY else 1 for x in alone if x.is_budgeted}
    slowest = max(x.reference_seconds / stages[x.phase] for x in alone if x.is_budgeted)
    for load in alone:
        scale: float = process_count(job.parameters)
        if load.is_budgeted:
            scale = stages[load.phase] * slowest / load.reference_seconds
        yield replace(
            load,
            demands={name: scale * seconds for name, seconds in load.demands.items()},
            rate_traits={**load.rate_traits, f"actors in {load.phase}": actors},
        )


class _Counter:
    def __init__(self, job: TrialSpec) -> None:
        self._job, self._spec, values = job, spec_of(job.game), job.parameters
        self._iterations = job.budget.iterations or _ITERATIONS_IF_UNLIMITED
        self._network = network = settings_from(NetworkSettings, values)
        self._shape = self._spec.shape(values)
        self._size = network.size(self._shape)
        self._searching = settings_from(SearchSettings, values)
        self._playing = playing = settings_from(SelfPlaySettings, values)
        self._plies = self._spec.typical_plies(values)
        self._at_once = GAMES_AT_ONCE["cuda" if network.device == "cuda" else "cpu"]
        self._pool = min(playing.episodes, self._at_once)
        # An iteration goes on to the end of a spell, which is half of one away on average.
        self._spell_games = self._pool * playing.train_every / self._plies
        self._games = max(self._spell_games, playing.episodes + self._spell_games / 2)
        encoding = vars(settings_from(self._spec.encoding_settings, values))
        self._design = vars(network) | encoding
        self._learning = encoding | {
            "iterations": self._iterations,
            "by the clock": not job.budget.iterations,
            "simulations": self._searching.simulations,
            "episodes": playing.episodes,
            "interleaved": playing.train_every > 0,
        }

    def loads(self) -> Iterator[PhaseLoad]:
        setup = {"fixed": _SETUP_SECONDS, "weights": _SETUP_SECONDS_PER_WEIGHT * self._size.weights}
        yield PhaseLoad(Phase.SETUP, "setup", 1, setup)
        yield self._self_play()
        yield self._train()
        if (gate := settings_from(GateSettings, self._job.parameters)).gate_threshold:
            yield self._gate(gate.gate_games)
        yield self._evaluate()

    def _self_play(self) -> PhaseLoad:
        playing, full = self._playing, self._searching.simulations
        share = playing.full_search_share
        fast = playing.fast_simulations if share < 1 else 0
        games = self._iterations * self._games
        at_once: float = self._pool
        if playing.train_every:
            games += (self._pool - 1) / 2  # those under way at the end
        else:
            at_once = playing.episodes / math.ceil(playing.episodes / self._pool)
        each_ply = share * full + (1 - share) * fast
        batch = max(1, at_once * each_ply / (full + fast))
        units = games * (max(0, self._plies - _UNSEARCHED_PLIES) * each_ply + 1)
        return self._search(Phase.SELF_PLAY, units, batch, self._searching, self._job.parameters)

    def _train(self) -> PhaseLoad:
        playing, learning = self._playing, settings_from(LearningSettings, self._job.parameters)
        samples = self._games * playing.full_search_share * self._plies  # an iteration's
        filling = min(self._iterations, learning.replay_history)  # iterations
        # An epoch of iteration i replays the samples of min(i, replay_history) iterations.
        replays = self._iterations * filling - filling * (filling - 1) / 2
        at_a_time = samples * replays / self._iterations  # are cut into batches together
        if playing.train_every:
            batches = learning.epochs * at_a_time / learning.batch_size
            spells = max(1, min(batches, self._games / max(1, self._spell_games)))
            replays -= filling / 2 * (1 - 1 / spells)  # the buffer fills as it is trained on
            at_a_time = min(at_a_time, at_a_time * learning.epochs / spells)
        units = replays * learning.epochs * samples
        batch = max(1, at_a_time / max(1, at_a_time / learning.batch_size + 0.5))  # nearly equal
        traits = {"symmetry": learning.symmetry, "batch": batch}
        demands = self._demands(_TRAINING, batch)
        return self._load(Phase.TRAIN, "train", units, demands, traits, self._job.parameters)

    def _gate(self, games: int) -> PhaseLoad:
        plies = max(1, self._plies - GateSettings.opening_plies - _UNSEARCHED_PLIES)
        moves = self._iterations * games * plies
        units, batch = moves * (self._searching.simulations + 1), min(games, self._at_once)
        return self._search(Phase.GATE, units, batch, self._searching, self._job.parameters)

    def _evaluate(self) -> PhaseLoad:
        test, spec, iterations = self._job.evaluation, self._spec, self._job.budget.iterations
        marks = {math.ceil(mark * iterations) if iterations else mark for mark in test.marks()}
        plies = spec.typical_plies(test.rules) - test.opening_plies - _UNSEARCHED_PLIES
        tests = (
            1
            + len(marks)
            + (settings_from(StartSettings, self._job.parameters).init_from != NO_CHECKPOINT)
        )
        own_moves = max(1, plies) / 2
        each_move = len(test.opponents) * (test.simulations + 1)
        return self._search(
            Phase.EVALUATE,
            tests * test.games * own_moves * each_move,
            min(test.games, self._at_once),
            test.search_settings(),
            test.rules,
            opponents=spec.reply_seconds(test.opponents, own_moves) / each_move,
        )

    def _search(
        self,
        phase: Phase,
        units: float,
        batch: float,
        searching: SearchSettings,
        rules: Values,
        **more_demands: float,
    ) -> PhaseLoad:
        plies = {"plies": _SECONDS_PER_PLY / (batch * searching.simulations)}
        demands = self._demands(_SEARCHING, batch) | plies | more_demands
        traits: Values = {
            "search": searching.search,
            "simulations": searching.simulations,
            "batch": batch,
        }
        return self._load(phase, "search", units, demands, traits, rules)

    def _demands(self, prices: _Prices, batch: float) -> dict[str, float]:
        return {
            "positions": prices.position,
            "flops": prices.flop * self._size.flops,
            "activations": prices.activation * self._size.activations,
            "batches": prices.batch / batch,
            "layers": prices.layer * self._network.depth / batch,
            "weights": prices.weight * self._size.weights / batch,
        }

    def _load(
        self,
        phase: Phase,
        kind: str,
        units: float,
        demands: dict[str, float],
        traits: Values,
        rules: Values,
    ) -> PhaseLoad:
        spec, is_budgeted = self._spec, phase != Phase.EVALUATE
        plies = spec.typical_plies(rules)
        return PhaseLoad(
            phase=phase,
            kind=f"{kind} {type(self._shape).__name__}",
            units=units,
            demands=demands,
            rate_traits={**self._design, **traits, "plies": plies},
            length_range=spec.length_range(rules),
            work_traits=self._learning | vars(settings_from(spec.rule_settings, rules)),
            is_budgeted=is_budgeted,
        )
