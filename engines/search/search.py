"""What all tree searches share. Each step takes one leaf from every tree, and scores them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from engines import ragged
from engines.arrays import Floats, Indices, Moves, States
from engines.games.game import Game, Positions
from engines.search.forest import EDGE, allocate, expand, plant, read_children, read_roots

# A prior for each legal move, and a value in [-1, 1] for each state's side to move.
Opinion: TypeAlias = tuple[Floats, Floats]
Evaluator: TypeAlias = Callable[[Positions], Opinion]

_MAX_FOREST_BYTES = 2**31  # reserved for the worst case, and mostly never touched
_VALUE_WEIGHT = np.float64(0.25)  # values lie in [-1, 1], so this never outweighs a visit
_PRIOR_WEIGHT = np.float64(1e-9)


class Searched(NamedTuple):
    """What a search found. The three arrays after `roots` line up with `roots.moves`."""

    roots: Positions
    visits: Floats
    values: Floats  # for the side that makes the move
    policies: Floats  # better than the priors, and so worth learning
    choices: Indices  # [roots]: the flat index of the move to play

    @property
    def moves(self) -> Moves:
        return self.roots.moves[self.choices]

    @property
    def root_values(self) -> Floats:
        """For each root's side to move, if it follows `policies`."""
        return ragged.sums(self.policies * self.values, self.roots.offsets)


class Search(ABC):
    """Searches up to `trees` unfinished games at a time, reusing its memory."""

    def __init__(self, game: Game, *, trees: int, simulations: int) -> None:
        self.game = game
        tree_bytes = (simulations + 1) * game.max_moves * EDGE.itemsize
        self.trees = min(trees, max(1, _MAX_FOREST_BYTES // tree_bytes))
        self._simulations = simulations
        self._forest, self._leaves = allocate(game, self.trees, simulations + 1)

    def search(
        self,
        states: States,
        evaluate: Evaluator,
        rng: np.random.Generator | None = None,
        opinion: Opinion | None = None,
    ) -> Searched:
        """Evaluates the roots, unless given `opinion`. Then each simulation visits one root move.

        With `rng` it explores, as self-play must. Without, it plays its best.
        """
        roots = self._plant(states)
        return self._search(roots, opinion or evaluate(roots), evaluate, rng)

    def opinion_after(self, last: Searched) -> tuple[Indices, Opinion]:
        """Where the last search's moves lead: the number of moves there, and the opinion it had.

        A chosen move has always been visited. A finished game has no moves, and no value to use.
        """
        counts, values = np.empty_like(last.choices), np.empty(len(last.choices), np.float32)
        priors = np.empty(len(counts) * self.game.max_moves, np.float32)
        edges = last.choices - last.roots.offsets[:-1]
        written = read_children(self._forest, edges, counts, priors, values)
        return counts, (priors[:written], values)

    @abstractmethod
    def _search(
        self,
        roots: Positions,
        opinion: Opinion,
        evaluate: Evaluator,
        rng: np.random.Generator | None,
    ) -> Searched: ...

    def _plant(self, states: States) -> Positions:
        if len(states) > self.trees:
            raise ValueError(f"{len(states)} games do not fit in {self.trees} trees")
        if plant(self.game.kernels, self._forest, states, self._leaves) < len(states):
            raise ValueError("a finished game cannot be searched")
        _, moves, offsets = self._leaves.first(len(states))
        return Positions(states.copy(), moves.copy(), offsets.copy())  # the leaves are reused

    def _grow(
        self,
        roots: Positions,
        opinion: Opinion,
        evaluate: Evaluator,
        descend: Callable[..., int],
        terms: object,
    ) -> tuple[Floats, Floats]:
        """Simulates from the roots' priors and values, and returns their moves' visits and values.

        `descend` is a kernel that calls `forest.descend` with its own rule and these terms.
        """
        game, forest, leaves = self.game.kernels, self._forest, self._leaves
        expand(forest, leaves, *opinion)
        for _ in range(self._simulations):
            if count := descend(game, forest, len(roots.states), leaves, terms):
                expand(forest, leaves, *evaluate(leaves.first(count)))
        visits, values = np.empty((2, len(roots.moves)), np.float32)
        read_roots(forest, roots.offsets, visits, values)
        return visits, values


def most_visited(roots: Positions, visits: Floats, values: Floats, priors: Floats) -> Searched:
    """Chooses the most visited move. Among equals the value decides, and then the prior."""
    scores = visits + _VALUE_WEIGHT * values + _PRIOR_WEIGHT * priors
    choices = ragged.argmax(scores, roots.offsets)
    return Searched(roots, visits, values, ragged.normalised(visits, roots.offsets), choices)
