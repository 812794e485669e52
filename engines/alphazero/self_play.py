"""Plays training games, and turns their moves into samples."""

import math
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from engines.alphazero.replay import StateDict, TrainingSamples
from engines.alphazero.settings import SelfPlaySettings
from engines.arrays import Array, Floats, Indices, States
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.jit import kernel
from engines.players import make_search
from engines.search.settings import SearchSettings
from engines.search.tree import Evaluator, Search
from engines.settings import Values, settings_from


class Episodes(NamedTuple):
    """Some finished games."""

    samples: TrainingSamples
    outcomes: Array  # [games], for side 0
    plies: int  # of them all


class _Turns(NamedTuple):
    """Moves that were made, in order, and wait for their games to end."""

    games: Indices  # serial numbers
    states: States
    signs: Floats  # 1 with side 0 to move, else -1
    values: Floats  # the search's, for side 0
    move_counts: Indices  # 0 after a fast search, which makes no sample
    policies: Floats  # flat


class _Games(NamedTuple):
    """Games under way. The search that led to a position has evaluated it, and that is kept."""

    serials: Indices
    states: States
    values: Floats
    move_counts: Indices
    priors: Floats  # flat


_Table = TypeVar("_Table", _Turns, _Games)


def _where(table: _Table, wanted: Array) -> _Table:
    columns: list[Array] = [column[wanted] for column in table[:-1]]
    columns.append(table[-1][np.repeat(wanted, table.move_counts)])
    return type(table)(*columns)


def _joined(*tables: _Table) -> _Table:
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))


class SelfPlay:
    """A pool of games that advance together. A game that ends makes room for a new one."""

    def __init__(
        self,
        game: Game,
        settings: SelfPlaySettings,
        searching: SearchSettings,
        rng: np.random.Generator,
        *,
        games_at_once: int,
        typical_plies: int,
    ) -> None:
        self._game, self._settings, self._rng = game, settings, rng
        trees = min(settings.episodes, games_at_once)
        fast = replace(searching, simulations=settings.fast_simulations)
        self._full_search = make_search(game, searching, trees=trees)
        self._fast_search = make_search(game, fast, trees=trees)
        self.room = min(self._full_search.trees, self._fast_search.trees)
        self._typical_plies = typical_plies
        indices, floats = np.zeros(0, np.int64), np.zeros(0, np.float32)
        self._games = self._waiting = _Games(indices, game.start(0, rng), floats, indices, floats)
        self._started = self.plies = 0
        self._turns: list[_Turns] = []
        self._outcomes: dict[int, float] = {}  # of games that have not been handed over yet

    def play(self, evaluate: Evaluator, fewest: int = 1) -> Episodes:
        """Plays until training is due and `fewest` games have ended, and hands those over."""
        if self._settings.train_every:
            self._play_a_spell(evaluate, fewest)
        else:
            self._play_whole_games(evaluate)
        return self._harvest()

    def set_up(self, states: States, evaluate: Evaluator) -> None:
        """Has the next games start from these states."""
        positions = self._game.positions(states)
        priors, values = evaluate(positions)
        serials, counts = self._started + np.arange(len(states)), np.diff(positions.offsets)
        self._waiting = _Games(serials, states, values, counts, priors)
        self._started += len(states)

    def state(self) -> StateDict:
        """Between calls of `play`, when no game waits to be handed over."""
        tables = {"games": self._games, "waiting": self._waiting, "turns": self._turns}
        return tables | {"started": self._started, "plies": self.plies}

    def restore(self, state: StateDict) -> None:
        self._games, self._waiting = _Games(*state["games"]), _Games(*state["waiting"])
        self._turns = [_Turns(*turns) for turns in state["turns"]]
        self._started, self.plies = state["started"], state["plies"]

    def _play_whole_games(self, evaluate: Evaluator) -> None:
        episodes = self._settings.episodes
        while len(self._outcomes) < episodes:
            self._fill_to(min(self.room, episodes - len(self._outcomes)), evaluate)
            self._advance(evaluate)

    def _play_a_spell(self, evaluate: Evaluator, fewest: int) -> None:
        """The pool first fills over the length of a game, so that games end at an even pace."""
        until = self.plies + self._settings.train_every
        while self.plies < until or len(self._outcomes) < fewest:
            share = min(1, (self.plies + 1) / self._typical_plies)
            self._fill_to(math.ceil(share * self.room), evaluate)
            self._advance(evaluate)

    def _fill_to(self, games: int, evaluate: Evaluator) -> None:
        """New games are set up a poolful at a time: a batch of one or two would cost as much."""
        count = games - len(self._games.serials)
        if count > len(self._waiting.serials):
            self.set_up(self._game.start(self.room, self._rng), evaluate)
        if count > 0:
            joins = np.arange(len(self._waiting.serials)) < count
            self._games = _joined(self._games, _where(self._waiting, joins))
            self._waiting = _where(self._waiting, ~joins)

    def _advance(self, evaluate: Evaluator) -> None:
        """Makes one move in every game."""
        is_full = self._rng.random(len(self._games.serials)) < self._settings.full_search_share
        parts = (is_full, self._full_search), (~is_full, self._fast_search)
        games = _joined(
            *(self._move(rows, search, evaluate) for rows, search in parts if rows.any())
        )
        self.plies += 1
        outcomes = self._game.status(games.states)[1]
        is_live = np.isnan(outcomes)
        ended = zip(games.serials[~is_live].tolist(), outcomes[~is_live].tolist(), strict=True)
        self._outcomes.update(ended)
        self._games = _where(games, is_live)

    def _move(self, rows: Array, search: Search, evaluate: Evaluator) -> _Games:
        """A fast search does not explore, and teaches no policy: it only gets the game played."""
        serials, states, estimates, counts, priors = _where(self._games, rows)
        is_full = search is self._full_search
        found = search.search(states, evaluate, self._rng if is_full else None, (priors, estimates))
        signs = (1 - 2 * self._game.status(states)[0]).astype(np.float32)
        values, policies = signs * found.root_values, found.policies[: counts.sum() * is_full]
        self._turns.append(_Turns(serials, states, signs, values, counts * is_full, policies))
        counts, (priors, estimates) = search.opinion_after(found)
        return _Games(serials, self._game.play(states, found.moves), estimates, counts, priors)

    def _harvest(self) -> Episodes:
        turns = _joined(*self._turns)
        serials, outcomes = map(np.array, zip(*sorted(self._outcomes.items()), strict=True))
        has_ended = np.isin(turns.games, serials)
        self._turns, self._outcomes = [_where(turns, ~has_ended)], {}
        ended = _where(turns, has_ended)
        games = np.searchsorted(serials, ended.games)
        mixing = float(self._settings.value_lambda), float(self._settings.discount)
        _mix_returns(games, ended.values, outcomes.copy(), *mixing)
        kept = _where(ended, ended.move_counts > 0)
        samples = TrainingSamples(
            kept.states, kept.move_counts, kept.policies, kept.signs * kept.values
        )
        return Episodes(samples, outcomes, len(games))


def self_play_for(
    spec: GameSpec, game: Game, parameters: Values, rng: np.random.Generator, games_at_once: int
) -> SelfPlay:
    playing, searching = (
        settings_from(SelfPlaySettings, parameters),
        settings_from(SearchSettings, parameters),
    )
    plies = spec.typical_plies(parameters)
    return SelfPlay(game, playing, searching, rng, games_at_once=games_at_once, typical_plies=plies)


@kernel
def _mix_returns(
    games: Indices, values: Floats, returns: Array, value_lambda: float, discount: float
) -> None:
    """Turns each search value v into G = discount × ((1 − λ) v + λ G').

    G' is the next G, or the result.
    """
    for turn in range(len(games) - 1, -1, -1):
        game = games[turn]
        mixed = (1 - value_lambda) * values[turn] + value_lambda * returns[game]
        values[turn] = returns[game] = discount * mixed
