"""`board: cells`, against sets and a graph library."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines.games.hive import HIVE, cells
from engines.games.hive.cells import (
    EMPTY,
    ENEMY_QUEEN_BELOW,
    OWN_QUEEN_BELOW,
    PIECES_BELOW,
    PINNED,
)
from engines.games.hive.rules import IN_HAND, KIND, PASS, PLY, cell_of, piece_of, step
from tests.helpers import encode, random_game

GAME, CELLS = HIVE.game({}), HIVE.encoding({"board": "cells"})


def around(cell):
    return {int(step(cell, direction)) for direction in range(6)}


def expected_graph(state):
    """Each cell is labelled with its pool, its top piece, what lies below, and its pin."""
    side, stacks = state[PLY] % 2, {}
    for place, piece in sorted((int(p), n) for n, p in enumerate(state[:PLY]) if p != IN_HAND):
        stacks.setdefault(cell_of(place), []).append((piece + 11 * side) % 22)  # the mover's first
    cells = set(stacks).union(*map(around, stacks))
    graph = nx.Graph((cell, other) for cell in cells for other in around(cell) & cells)
    pins = set(nx.articulation_points(graph.subgraph(stacks)))
    for cell in cells:
        *below, top = stack = stacks.get(cell, [None])
        pool = 0 if 0 in stack else 1 if 11 in stack else 2
        kind = None if top is None else int(KIND[top] + 5 * (top >= 11))
        is_pinned = cell in pins and not below
        graph.nodes[cell]["label"] = str(
            (pool, kind, len(below), 0 in below, 11 in below, is_pinned)
        )
    return graph


def encoded_graph(encoded):
    lists = np.split(encoded.neighbours, encoded.link_offsets[1:-1])
    graph = nx.Graph({cell: others.tolist() for cell, others in enumerate(lists)})
    for cell, features in enumerate(encoded.features):
        assert features[:10].sum() + features[EMPTY] == 1
        kind = None if features[EMPTY] else int(features[:10].argmax())
        flags = features[[OWN_QUEEN_BELOW, ENEMY_QUEEN_BELOW, PINNED]].astype(bool).tolist()
        pool, below = int(encoded.cell_pools[cell]), int(features[PIECES_BELOW])
        graph.nodes[cell]["label"] = str((pool, kind, below, *flags))
    return graph


@given(seed=st.integers(0, 2**32), plies=st.integers(1, 199))
def test_the_cells_are_the_hive_and_its_border(seed, plies):
    state = random_game(GAME, seed, plies)[-1]
    found = encoded_graph(encode(CELLS, GAME.positions(state[None])))
    assert nx.vf2pp_is_isomorphic(found, expected_graph(state), node_label="label")


def test_a_move_is_read_at_the_piece_that_makes_it_and_where_it_lands():
    moves = "wB1;bS1 wB1-;wQ -wB1;bQ bS1-;wB2 \\wB1;bA1 bQ-"
    state = GAME.notation.parse_position(GAME, f"Base;InProgress;White[4];{moves}")
    positions = GAME.positions(state[None])
    encoded, planes = encode(CELLS, positions), CELLS.shape.action_planes
    index = positions.moves.tolist().index(GAME.notation.parse_move(GAME, state, "wB2 wQ"))
    source, target = (
        outputs[index] // planes for outputs in (encoded.departures, encoded.arrivals)
    )
    assert np.flatnonzero(encoded.features[source]).tolist() == [2]  # an own beetle, and free
    assert (encoded.features[target, 4], encoded.cell_pools[target]) == (1, 0)  # the own queen


def test_the_longest_hive_fits():
    state = np.append(np.arange(22), 30).astype(np.int32)  # one straight line
    encoded = encode(CELLS, GAME.positions(np.tile(state, (3, 1))))
    assert len(encoded.features) == 3 * 70
    assert encoded.features[:, PINNED].sum() == pytest.approx(3 * 20)


@given(seed=st.integers(0, 2**32), plies=st.integers(2, 199))
def test_mobility_adds_what_each_side_could_do_if_it_were_to_move(seed, plies):
    state = random_game(GAME, seed, plies)[-1]
    positions = GAME.positions(state[None])
    found = encode(HIVE.encoding({"board": "mobility"}), positions).features
    assert np.array_equal(found[:, :16], encode(CELLS, positions).features)
    occupied = {cell_of(int(place)) for place in state[:PLY] if place != IN_HAND}
    board = occupied.union(*map(around, occupied))
    queens = [set() if state[q] == IN_HAND else around(cell_of(int(state[q]))) for q in (0, 11)]
    columns = {}
    for is_enemy in (0, 1):
        turn = np.append(state[:PLY], state[PLY] + is_enemy).astype(np.int32)
        side, legal = turn[PLY] % 2, [m for m in GAME.endless().legal_moves(turn) if m != PASS]
        placed = {cell_of(m) for m in legal if state[piece_of(m)] == IN_HAND}
        moved = [
            (cell_of(int(state[piece_of(m)])), cell_of(m))
            for m in legal
            if state[piece_of(m)] != IN_HAND
        ]
        hand = [piece for piece in range(11 * side, 11 * side + 11) if state[piece] == IN_HAND]
        for cell in board:
            sources = [source for source, target in moved if target == cell]
            for feature, value in {
                cells.CAN_PLACE: cell in placed,
                cells.ARRIVALS: len(sources) / 2,
                cells.ATTACKED: bool(set(sources) - queens[1 - side]),
                cells.DEPARTURES: sum(source == cell for source, _ in moved) ** 0.5 / 3,
                cells.BESIDE_QUEEN: cell in queens[side],
                cells.QUEEN_NEIGHBOURS: len(queens[side] & occupied) / 4,
                cells.PIECES_IN_HAND: len(hand) / 8,
                cells.ANTS_IN_HAND: sum(piece % 11 > 7 for piece in hand) / 4,
            }.items():
                columns.setdefault(cell, np.zeros(32))[feature + is_enemy] = value
    expected = sorted(row[16:].round(4).tolist() for row in columns.values())
    assert sorted(found[:, 16:].astype(float).round(4).tolist()) == expected
