"""Plays training games, and turns their moves into samples.

A sample is a position, the search's policy, and a value target. With `full_search_share` below 1
(playout cap randomisation), the other moves get a fast search that plays its best and makes no
sample, so that the same time buys more results.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from engines.alphazero import SelfPlaySettings
from engines.alphazero.replay import TrainingSamples
from engines.alphazero.snapshots import StateDict
from engines.arena import sample_games
from engines.arrays import Doubles, Floats, Indices, States
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.jit import kernel
from engines.search import SearchSettings
from engines.search.evaluators import Evaluator
from engines.search.guided import GuidedSearch, make_search
from engines.settings import Values, settings_from


class Episodes(NamedTuple):
    """Some finished self-play games."""

    samples: TrainingSamples
    outcomes: Doubles  # [games], for side 0
    plies: int  # of all the games together


# The next two are tables: every column but the last has one entry for each row, and the last has
# `move_counts` entries for each row. Snapshots store their columns by position.


class _Games(NamedTuple):
    """Unfinished games, each with the network's output from the search that led to it."""

    ids: Indices
    states: States
    values: Floats  # for the side to move
    move_counts: Indices
    priors: Floats


class _Turns(NamedTuple):
    """Moves that have been made, in order, and wait for their games to end."""

    game_ids: Indices
    states: States
    signs: Floats  # 1 with side 0 to move, else -1
    values: Floats  # the search's, for side 0
    move_counts: Indices  # 0 after a fast search, which makes no sample
    policies: Floats


_Table = TypeVar("_Table", _Turns, _Games)


def _select(table: _Table, rows: NDArray[np.bool_]) -> _Table:
    if rows.all():
        return table
    columns: list[Any] = [column.compress(rows, axis=0) for column in table[:-1]]
    columns.append(table[-1][rows.repeat(table.move_counts)])
    return type(table)(*columns)


def _concatenate(*tables: _Table) -> _Table:
    if len(tables) == 1:
        return tables[0]
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))


class SelfPlay:
    """A pool of up to `games_at_once` games that advance together, and are replaced as they end.

    `search_settings` are those of the full search. With `train_every`, the first games start one by
    one over `typical_plies`, a game's usual length, so that games end at an even pace.
    """

    def __init__(
        self,
        game: Game,
        settings: SelfPlaySettings,
        search_settings: SearchSettings,
        rng: np.random.Generator,
        *,
        games_at_once: int,
        typical_plies: int,
    ) -> None:
        self._game, self._settings, self._rng = game, settings, rng
        self._typical_plies = typical_plies
        batch_size = min(settings.episodes, games_at_once)
        fast_settings = replace(search_settings, simulations=settings.fast_simulations)
        self._full_search = make_search(game, search_settings, batch_size=batch_size)
        self._fast_search = make_search(game, fast_settings, batch_size=batch_size)
        self.pool_size = min(self._full_search.batch_size, self._fast_search.batch_size)
        self.plies = 0  # that the pool has advanced
        indices, floats = np.zeros(0, np.int64), np.zeros(0, np.float32)
        self._games = self._queued = _Games(indices, game.start(0, rng), floats, indices, floats)
        self._next_id = 0
        self._turns: list[_Turns] = []
        self._outcomes: dict[int, float] = {}  # by id, of finished games that `play` will return

    def play(self, evaluate: Evaluator, min_games: int = 1) -> Episodes:
        """Plays until training is due, and returns the games that have ended.

        Training is due after `episodes` whole games. With `train_every` it is due after that many
        plies, once `min_games` have ended, and the unfinished games go on at the next call.
        """
        if self._settings.train_every:
            until = self.plies + self._settings.train_every
            while self.plies < until or len(self._outcomes) < min_games:
                share = min(1, (self.plies + 1) / self._typical_plies)
                self._advance(math.ceil(share * self.pool_size), evaluate)
        else:
            while (remaining := self._settings.episodes - len(self._outcomes)) > 0:
                self._advance(min(self.pool_size, remaining), evaluate)
        return self._collect_finished()

    def queue_games(self, states: States, evaluate: Evaluator) -> None:
        """Makes the next games start from `states`, in place of any that are queued."""
        positions = self._game.positions(states)
        priors, values = evaluate(positions)
        ids, counts = self._next_id + np.arange(len(states)), np.diff(positions.offsets)
        self._queued = _Games(ids, states, values, counts, priors)
        self._next_id += len(states)

    def state(self) -> StateDict:
        """Returns the unfinished games, for a snapshot. It is valid between calls of `play`."""
        tables = {"games": self._games, "waiting": self._queued, "turns": self._turns}
        return tables | {"started": self._next_id, "plies": self.plies}

    def restore(self, state: StateDict) -> None:
        """Replaces the unfinished games with a snapshot's `state`."""
        self._games, self._queued = _Games(*state["games"]), _Games(*state["waiting"])
        self._turns = [_Turns(*turns) for turns in state["turns"]]
        self._next_id, self.plies = state["started"], state["plies"]

    def _advance(self, pool_size: int, evaluate: Evaluator) -> None:
        """Fills the pool up to `pool_size` games, and makes one move in each."""
        self._start_games(pool_size - len(self._games.ids), evaluate)
        is_full = self._rng.random(len(self._games.ids)) < self._settings.full_search_share
        parts = (is_full, self._full_search), (~is_full, self._fast_search)
        games = _concatenate(
            *(self._move(rows, search, evaluate) for rows, search in parts if rows.any())
        )
        self.plies += 1
        outcomes = self._game.status(games.states)[1]
        is_live = np.isnan(outcomes)
        ended = zip(games.ids[~is_live].tolist(), outcomes[~is_live].tolist(), strict=True)
        self._outcomes.update(ended)
        self._games = _select(games, is_live)

    def _start_games(self, count: int, evaluate: Evaluator) -> None:
        # A whole pool of games is queued at a time: evaluating one or two would cost as much.
        if count > len(self._queued.ids):
            plies = self._settings.random_plies
            starts = sample_games(self._game, self.pool_size, plies, self._rng)
            self.queue_games(starts.states, evaluate)
        if count > 0:
            is_starting = np.arange(len(self._queued.ids)) < count
            self._games = _concatenate(self._games, _select(self._queued, is_starting))
            self._queued = _select(self._queued, ~is_starting)

    def _move(self, rows: NDArray[np.bool_], search: GuidedSearch, evaluate: Evaluator) -> _Games:
        """Searches the games in `rows`, records their turns, and returns them one move later."""
        ids, states, root_values, counts, priors = _select(self._games, rows)
        is_full = search is self._full_search
        result = search.run(states, evaluate, self._rng if is_full else None, (priors, root_values))
        signs = (1 - 2 * self._game.status(states)[0]).astype(np.float32)
        policies = result.policies
        if not is_full:
            counts, policies = np.zeros_like(counts), policies[:0]
        self._turns.append(_Turns(ids, states, signs, signs * result.root_values, counts, policies))
        counts, (priors, root_values) = search.next_root_output(result)
        return _Games(ids, self._game.play(states, result.moves), root_values, counts, priors)

    def _collect_finished(self) -> Episodes:
        """Removes the turns of the finished games, and returns them as samples."""
        turns = _concatenate(*self._turns)
        ids, outcomes = map(np.array, zip(*sorted(self._outcomes.items()), strict=True))
        games = ids.searchsorted(turns.game_ids)
        has_ended = ids.take(games, mode="clip") == turns.game_ids
        self._turns, self._outcomes = [_select(turns, ~has_ended)], {}
        ended, games = _select(turns, has_ended), games[has_ended]
        value_lambda, discount = float(self._settings.value_lambda), float(self._settings.discount)
        _lambda_returns(games, ended.values, outcomes.copy(), value_lambda, discount)
        _, states, signs, values, counts, policies = _select(ended, ended.move_counts > 0)
        samples = TrainingSamples(states, counts, policies, signs * values)
        return Episodes(samples, outcomes, len(games))


def make_self_play(
    spec: GameSpec, game: Game, parameters: Values, rng: np.random.Generator, games_at_once: int
) -> SelfPlay:
    """Returns the SelfPlay that a trial's `parameters` describe."""
    return SelfPlay(
        game,
        settings_from(SelfPlaySettings, parameters),
        settings_from(SearchSettings, parameters),
        rng,
        games_at_once=games_at_once,
        typical_plies=spec.typical_plies(parameters),
    )


@kernel
def _lambda_returns(
    games: Indices, values: Floats, returns: Doubles, value_lambda: float, discount: float
) -> None:
    """Replaces each search value v with its λ-return, G = discount × ((1 − λ) v + λ G').

    G' is the next G in the same game, or the game's outcome. `games` and `values` are [turns].
    `returns` is [games]: it starts as the outcomes, and is overwritten.
    """
    for turn in range(len(games) - 1, -1, -1):
        game = games[turn]
        mixed = (1 - value_lambda) * values[turn] + value_lambda * returns[game]
        values[turn] = returns[game] = discount * mixed
