"""Measures the draft's two heads as the roster grows: parameters, move time and training time.

The larger rosters repeat the standard one's characters under new names.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import explore
from benchmarks.comparison import SPACES, Comparison, measure_rates
from engines import ragged
from engines.alphazero.replay import TrainingSamples
from engines.alphazero.trainer import SequentialTrainer
from engines.arena import sample_games
from engines.games.draft import DRAFT, PLIES, STANDARD, load_characters
from engines.nets.model import without_subnormals
from engines.players import SearchPlayer
from engines.search.guided import make_search
from engines.stopwatch import no_progress
from engines.tables import RecordTable

SIZES = (15, 150, 1500)
_GAMES, _SAMPLES = 128, 1024


class _Engine(NamedTuple):
    parameters: int
    move: Callable[[], int]
    train: Callable[[], int]


def _engine(head: str, size: int) -> _Engine:
    copies = zip(range(size), itertools.cycle(load_characters(STANDARD)))
    roster = RecordTable.of("copies", [{**character, "name": str(n)} for n, character in copies])
    space, rng = explore.load_space(SPACES / "draft-heads.yaml"), np.random.default_rng(0)
    values = {**space.grid.fixed, "head": head, "roster": roster, "roster_size": 0}
    values["replay_history"] = 1
    trainer = SequentialTrainer(
        DRAFT, values, seed=0, enter=lambda phase: None, on_progress=no_progress
    )
    game = DRAFT.game(values)
    states, moves, offsets = game.positions(sample_games(game, _SAMPLES, PLIES, rng).states)
    policies = ragged.normalised(rng.random(len(moves), np.float32), offsets)
    samples = TrainingSamples(states, np.diff(offsets), policies, np.zeros(_SAMPLES, np.float32))
    search = make_search(game, space.evaluation.search_settings(), batch_size=_GAMES)

    def move() -> int:
        player = SearchPlayer(search, trainer.model.evaluator(no_progress))
        return len(player(states[:: _SAMPLES // _GAMES]))

    @without_subnormals()
    def train() -> int:
        trainer.train_on(samples, 1)
        return _SAMPLES

    return _Engine(sum(each.numel() for each in trainer.model.network.parameters()), move, train)


def compare() -> Iterator[Comparison]:
    """Yields the relevance head's figures beside the flat head's, at each roster size."""
    engines = {size: (_engine("relevance", size), _engine("flat", size)) for size in SIZES}
    for size, (ours, flat) in engines.items():
        what = f"with {size:,} characters"
        yield Comparison(f"Parameters {what}", ours.parameters, "the flat head's", flat.parameters)
        for work, pair in [
            ("a move", (ours.move, flat.move)),
            ("a sample", (ours.train, flat.train)),
        ]:
            own, theirs = (1e6 / rate for rate in measure_rates(*pair))
            yield Comparison(f"Microseconds {work} {what}", own, "the flat head's", theirs)
    (smallest, _), *_, (largest, _) = engines.values()
    what, peer = f"Parameters with {SIZES[-1]:,}", f"those with {SIZES[0]}"
    yield Comparison(what, largest.parameters, peer, smallest.parameters, min_ratio=1, max_ratio=1)
