r"""The rules of Hive: its grid, the layout of a position and a move, and the kernels.

Moves are counted as in Mzinga's perft table. The queen may not enter on a side's first turn, must
be down by its fourth, and nothing moves before it is. The first piece has one cell and the second
has six. A forced pass is one move. Repetition is a draw only with `threefold_repetition`.

    state[piece]   IN_HAND, or its location: level << 11 | cell, where level 0 is the ground
    state[PLY]     the number of plies played
    move           piece << 11 | destination cell, or PASS

With that rule a state goes on: state[IS_THIRD] says whether this position has come up twice before,
and a ring follows with a hash of each recent one. A symmetry leaves both as they are.

White's pieces are 0 to 10 and Black's 11 to 21, each in the order of NAMES. A set of pieces is a
bit mask.

The grid has axial coordinates (q, r) on a 32 × 32 torus. A hive is at most 22 cells across, so it
can wander for ever and never meet itself.

      4   5        direction  0 east   1 south-east   2 south-west
       \ /                    3 west   4 north-west   5 north-east
    3 - . - 0
       / \         q grows eastward, r south-eastward
      2   1

A cell packs both coordinates, with a spare bit to catch q's carry. One addition and one mask then
make a step, wrapping included:

    r r r r r 0 q q q q q
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Bytes, Indices, Moves, Rules, State
from engines.games.display import Notation
from engines.games.game import Game
from engines.games.hive import MAX_BORDER, PIECES, PIECES_PER_SIDE, HiveRules
from engines.games.kernels import UNFINISHED, link
from engines.jit import helper, kernel, lowest_bit, scratch
from engines.settings import Values, settings_from

GRID_WIDTH = 32
WRAP = GRID_WIDTH - 1
ROW_SHIFT = 6
CELL_MASK = WRAP << ROW_SHIFT | WRAP
CELLS = CELL_MASK + 1
ORIGIN = 0
DIRECTIONS = 6
ALL_DIRECTIONS = (1 << DIRECTIONS) - 1
SYMMETRIES = 12


@helper
def cell_at(q: int, r: int) -> int:
    """Returns the cell at axial coordinates (q, r)."""
    return (r & WRAP) << ROW_SHIFT | (q & WRAP)


@helper
def coordinates(cell: int) -> tuple[int, int]:
    """Returns a cell's axial coordinates (q, r)."""
    return cell & WRAP, cell >> ROW_SHIFT


_STEPS = np.array([cell_at(q, r) for q, r in [(1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1)]])


@helper
def step(cell: int, direction: int) -> int:
    """Returns the cell next to `cell` in this direction."""
    offset: int = _STEPS[direction]
    return (cell + offset) & CELL_MASK


_IS_STEP = np.isin(np.arange(CELLS), _STEPS)


@helper
def are_adjacent(cell: int, other: int) -> bool:
    """Returns whether two cells are neighbours."""
    is_step: bool = _IS_STEP[((cell | GRID_WIDTH) - other) & CELL_MASK]  # the spare bit lends to q
    return is_step


@helper
def opposite(direction: int) -> int:
    """Returns the opposite direction."""
    return (direction + 3) % DIRECTIONS


@helper
def transform_cell(cell: int, symmetry: int) -> int:
    """Returns the image of `cell` under a symmetry.

    Symmetries 0 to 5 turn clockwise about the origin in steps of 60°, and 6 to 11 mirror first.
    """
    q, r = coordinates(cell)
    if symmetry >= DIRECTIONS:
        q, r = r, q
    for _ in range(symmetry % DIRECTIONS):
        q, r = -r, q + r
    return cell_at(q, r)


# A neighbour mask has a bit for each direction in which a cell has an occupied neighbour. The
# tables below are indexed by it.
_MASKS = np.arange(ALL_DIRECTIONS + 1)
_BEFORE = (_MASKS << 1 | _MASKS >> 5) & ALL_DIRECTIONS
_AFTER = (_MASKS >> 1 | _MASKS << 5) & ALL_DIRECTIONS

# The directions in which a piece can slide: to an empty cell, with just one of the two cells that
# flank the way occupied. Two make a gate, and with none it would lose contact with the hive.
SLIDES = ~_MASKS & (_BEFORE ^ _AFTER)

# Whether the neighbours form one unbroken arc, and so hold together without the centre.
IS_ONE_ARC = np.bitwise_count(_MASKS & ~_BEFORE) <= 1


# The layout of a state and a move.

NAMES = ("Q", "S1", "S2", "B1", "B2", "G1", "G2", "G3", "A1", "A2", "A3")
ANT, GRASSHOPPER, BEETLE, SPIDER, QUEEN = range(5)
KINDS = 5
KIND = np.array(["AGBSQ".index(name[0]) for name in NAMES] * 2)

PLY = PIECES
STATE_SIZE = IS_THIRD = PIECES + 1
HASHES, HASH_COUNT = IS_THIRD + 1, 64
IN_HAND = -1
PASS = -1
CELL_BITS = CELL_MASK.bit_length()
NO_PIECE = -1


@helper
def pack(upper: int, cell: int) -> int:
    """Packs a level and a cell into a location, or a piece and a destination into a move."""
    return upper << CELL_BITS | cell


@helper
def cell_of(packed: int) -> int:
    """Returns the cell of a location, or the destination of a move."""
    return packed & CELL_MASK


@helper
def level_of(location: int) -> int:
    """Returns the number of pieces below a location."""
    return location >> CELL_BITS


@helper
def piece_of(move: int) -> int:
    """Returns the piece that a move places or moves."""
    return move >> CELL_BITS


@helper
def mover(state: State) -> int:
    """Returns the side to move."""
    ply: int = state[PLY]
    return ply & 1


@helper
def owner(piece: int) -> int:
    """Returns the side that a piece belongs to."""
    return 1 if piece >= PIECES_PER_SIDE else 0


@helper
def queen_of(side: int) -> int:
    """Returns a side's queen, which is also its first piece."""
    return side * PIECES_PER_SIDE


@helper
def piece_at(state: State, cell: int, level: int) -> int:
    """Returns the piece at this level of a cell, or NO_PIECE."""
    for piece in range(PIECES):
        if state[piece] == pack(level, cell):
            return piece
    return NO_PIECE


class Board(NamedTuple):
    """A position indexed by cell. It lives on the stack, so that states can stay small."""

    height: Bytes  # [CELLS]: the number of pieces
    top: Bytes  # [CELLS]: the uppermost piece, where height > 0
    neighbour_mask: Bytes  # [CELLS]: a bit for each direction with an occupied neighbour


@helper
def fill_board(state: State, board: Board) -> None:
    """Writes the position in `state` to an empty `board`."""
    for piece in range(PIECES):
        if state[piece] == IN_HAND:
            continue
        cell, level = cell_of(state[piece]), level_of(state[piece])
        if level >= board.height[cell]:
            board.height[cell] = level + 1
            board.top[cell] = piece
        if level == 0:
            toggle_neighbours(board, cell)


@helper
def is_on_top(state: State, board: Board, piece: int) -> bool:
    """Returns whether a piece is on the board with nothing above it."""
    return bool(state[piece] != IN_HAND and board.top[cell_of(state[piece])] == piece)


@helper
def toggle_neighbours(board: Board, cell: int) -> None:
    """Updates the masks of a cell's neighbours after the cell is filled or emptied."""
    for direction in range(DIRECTIONS):
        board.neighbour_mask[step(cell, direction)] ^= 1 << opposite(direction)


# The kernels and the move generator.

MAX_PLIES, NEIGHBOUR_VALUE, SURROUND, REPETITION = range(4)  # the slots of `rules`
# Three ants may reach all the cells that border a hive, three more kinds may be placed on them
# all, and the other pieces have fewer than 50 moves between them.
MAX_MOVES = 384
_ONE_SIDE = (1 << PIECES_PER_SIDE) - 1  # White's pieces, as bits
_HASH_FACTOR = 0x2545F4914F6CDD1D
_QUEEN_DUE_TURN = 3  # counted from 0
# `marks` [CELLS] records what last visited a cell, so it never needs clearing: piece + 1, or this.
_PLACEMENT_MARK = PIECES + 1


def build_game(values: Values, notation: Notation) -> Game:
    """Compiles Hive under the rule settings in `values`."""
    settings = settings_from(HiveRules, values)
    neighbour_value = {"draw": 0, "queen_pressure": 1, "graded": settings.grade}[settings.at_limit]
    has_ring = settings.threefold_repetition
    rules = np.array([settings.max_plies, neighbour_value, settings.surround, has_ring], float)
    endless_rules = rules.copy()
    endless_rules[MAX_PLIES], endless_rules[REPETITION] = np.inf, False
    return Game(
        link(rules, reset, legal_moves, play, side_to_move, outcome, heuristic, transform),
        endless_rules=endless_rules,
        notation=notation,
        state_size=HASHES + HASH_COUNT if has_ring else STATE_SIZE,
        max_moves=MAX_MOVES,
        symmetries=SYMMETRIES,
    )


@kernel
def reset(rules: Rules, state: State, seed: int) -> None:
    for slot in range(len(state)):
        state[slot] = IN_HAND if slot < PIECES else 0


@kernel
def play(rules: Rules, state: State, move: int) -> None:
    if move != PASS:
        cell = cell_of(move)
        height = 0
        for piece in range(PIECES):
            height += state[piece] != IN_HAND and cell_of(state[piece]) == cell
        state[piece_of(move)] = pack(height, cell)
    state[PLY] += 1
    if rules[REPETITION]:
        _record_position(state)


@helper
def _record_position(state: State) -> None:
    """Adds the position to the ring, and notes whether it is there twice with this side to move."""
    total = 0
    for piece in range(PIECES):  # a sum, since a side's pieces of one kind are all alike
        mixed = (state[piece] * 2 * KINDS + owner(piece) * KINDS + KIND[piece]) * _HASH_FACTOR
        total += (mixed ^ mixed >> 29) * _HASH_FACTOR >> 32
    earlier = 0
    for slot in range(HASHES + mover(state), len(state), 2):
        earlier += state[slot] == np.int32(total)
    state[IS_THIRD], state[HASHES + state[PLY] % HASH_COUNT] = earlier >= 2, total


@kernel
def side_to_move(state: State) -> int:
    return mover(state)


@kernel
def outcome(rules: Rules, state: State) -> float:
    """Returns the result. Two queens surrounded at once draw, and so does a tie at the limit."""
    white, black = queen_neighbours(state, 0), queen_neighbours(state, 1)
    white_lost, black_lost = white >= rules[SURROUND], black >= rules[SURROUND]
    if white_lost or black_lost:
        return 0.0 if white_lost == black_lost else 1.0 if black_lost else -1.0
    if rules[REPETITION] and state[IS_THIRD]:
        return 0.0
    if state[PLY] < rules[MAX_PLIES]:
        return UNFINISHED
    value: float = rules[NEIGHBOUR_VALUE] * (black - white)
    return max(-1.0, min(value, 1.0)) if value else 0.0


@kernel
def heuristic(rules: Rules, state: State) -> float:
    """Returns how much nearer Black's queen is to being surrounded than White's."""
    value: float = (queen_neighbours(state, 1) - queen_neighbours(state, 0)) / rules[SURROUND]
    return value


@helper
def queen_neighbours(state: State, side: int) -> int:
    queen = state[queen_of(side)]
    if queen == IN_HAND:
        return 0
    count = 0
    for piece in range(PIECES):
        is_on_ground = level_of(state[piece]) == 0  # IN_HAND's level is -1
        count += is_on_ground & are_adjacent(cell_of(queen), cell_of(state[piece]))
    return count


@kernel
def transform(state: State, moves: Moves, symmetry: int) -> None:
    for piece in range(PIECES):
        if state[piece] != IN_HAND:
            cell = transform_cell(cell_of(state[piece]), symmetry)
            state[piece] = pack(level_of(state[piece]), cell)
    for index in range(len(moves)):
        if moves[index] != PASS:
            cell = transform_cell(cell_of(moves[index]), symmetry)
            moves[index] = pack(piece_of(moves[index]), cell)


@kernel
def legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    return list_moves(state, moves)


@helper
def list_moves(state: State, moves: Moves) -> int:
    """Lists the placements and then the movements, or else the pass, and returns how many.

    Each `_add_*` function appends to `moves` and returns the new count.
    """
    board = Board(scratch(CELLS, np.uint8), scratch(CELLS, np.uint8), scratch(CELLS, np.uint8))
    marks = scratch(CELLS, np.uint8)
    fill_board(state, board)
    count = _add_placements(state, board, marks, moves)
    if state[queen_of(mover(state))] != IN_HAND:
        count = _add_movements(state, board, marks, moves, count)
    if count == 0:
        moves[0] = PASS
        return 1
    return count


@helper
def _add_placements(state: State, board: Board, marks: Bytes, moves: Moves) -> int:
    """Adds the placements. Identical pieces enter in the order of their numbers."""
    queen, turn = queen_of(mover(state)), state[PLY] // 2
    first = queen + 1 if turn == 0 else queen
    queen_is_due = turn >= _QUEEN_DUE_TURN and state[queen] == IN_HAND
    end = queen + 1 if queen_is_due else queen + PIECES_PER_SIDE
    cells = scratch(MAX_BORDER, np.int16)
    cell_count = -1  # found when the first piece needs it
    count = 0
    for piece in range(first, end):
        is_out_of_order = KIND[piece] == KIND[piece - 1] and state[piece - 1] == IN_HAND
        if state[piece] != IN_HAND or is_out_of_order:
            continue
        if cell_count < 0:
            cell_count = _find_placement_cells(state, board, marks, cells)
        for index in range(cell_count):
            moves[count + index] = pack(piece, cells[index])
        count += cell_count
    return count


@helper
def _find_placement_cells(
    state: State, board: Board, marks: Bytes, cells: NDArray[np.int16]
) -> int:
    """Lists in `cells` the empty cells that touch a friend and no enemy, and returns how many.

    A stack has the colour of its top piece.
    """
    if state[PLY] == 0:
        cells[0] = ORIGIN
        return 1
    if state[PLY] == 1:
        for direction in range(DIRECTIONS):
            cells[direction] = step(ORIGIN, direction)
        return DIRECTIONS
    side = mover(state)
    for piece in range(PIECES):
        if owner(piece) != side and is_on_top(state, board, piece):
            for direction in range(DIRECTIONS):
                marks[step(cell_of(state[piece]), direction)] = _PLACEMENT_MARK
    count = 0
    for piece in range(queen_of(side), queen_of(side) + PIECES_PER_SIDE):
        if not is_on_top(state, board, piece):
            continue
        cell = cell_of(state[piece])
        empty = ~board.neighbour_mask[cell] & ALL_DIRECTIONS
        while empty:
            adjacent = step(cell, lowest_bit(empty))
            empty &= empty - 1
            if marks[adjacent] != _PLACEMENT_MARK:
                marks[adjacent] = _PLACEMENT_MARK
                cells[count] = adjacent
                count += 1
    return count


@helper
def _add_movements(state: State, board: Board, marks: Bytes, moves: Moves, count: int) -> int:
    free = free_pieces(state, board, _ONE_SIDE << queen_of(mover(state)))
    while free:
        piece = lowest_bit(free)
        free &= free - 1
        cell = cell_of(state[piece])
        if KIND[piece] == QUEEN:
            count = _add_steps(piece, cell, SLIDES[board.neighbour_mask[cell]], moves, count)
        elif KIND[piece] == BEETLE:
            count = _add_steps(piece, cell, _beetle_directions(board, cell), moves, count)
        elif KIND[piece] == GRASSHOPPER:
            count = _add_jumps(board, piece, cell, moves, count)
        else:
            toggle_neighbours(board, cell)  # a walker cannot lean on itself
            if KIND[piece] == ANT:
                count = _add_ant_walks(board, marks, piece, cell, moves, count)
            else:
                count = _add_spider_walks(board, marks, piece, cell, moves, count)
            toggle_neighbours(board, cell)
    return count


@helper
def _add_steps(piece: int, cell: int, directions: int, moves: Moves, count: int) -> int:
    while directions:
        moves[count] = pack(piece, step(cell, lowest_bit(directions)))
        count += 1
        directions &= directions - 1
    return count


@helper
def _beetle_directions(board: Board, cell: int) -> int:
    """Returns the mask of directions in which the beetle on top of `cell` can move.

    A beetle crosses at the higher of its two levels. Two stacks above that level make a gate.
    """
    directions = 0
    for direction in range(DIRECTIONS):
        left = board.height[step(cell, (direction + 5) % DIRECTIONS)]
        right = board.height[step(cell, (direction + 1) % DIRECTIONS)]
        level = max(board.height[cell] - 1, np.int64(board.height[step(cell, direction)]))
        keeps_contact = level > 0 or left > 0 or right > 0
        if keeps_contact and min(left, right) <= level:
            directions |= 1 << direction
    return directions


@helper
def _add_jumps(board: Board, piece: int, cell: int, moves: Moves, count: int) -> int:
    for direction in range(DIRECTIONS):
        if board.neighbour_mask[cell] >> direction & 1:
            landing = step(cell, direction)
            while board.height[landing]:
                landing = step(landing, direction)
            moves[count] = pack(piece, landing)
            count += 1
    return count


@helper
def _add_ant_walks(
    board: Board, marks: Bytes, piece: int, cell: int, moves: Moves, count: int
) -> int:
    """Adds an ant's moves, by a breadth-first search whose queue is the list of moves found."""
    marks[cell] = piece + 1
    expanded = count
    while True:
        slides = SLIDES[board.neighbour_mask[cell]]
        while slides:
            reached = step(cell, lowest_bit(slides))
            slides &= slides - 1
            moves[count] = pack(piece, reached)  # kept only if new: cheaper than a branch
            count += marks[reached] != piece + 1
            marks[reached] = piece + 1
        if expanded == count:
            return count
        cell = cell_of(moves[expanded])
        expanded += 1


@helper
def _add_spider_walks(
    board: Board, marks: Bytes, piece: int, cell: int, moves: Moves, count: int
) -> int:
    """Adds a spider's moves: exactly three slides that never revisit a cell."""
    firsts = SLIDES[board.neighbour_mask[cell]]
    while firsts:
        first = step(cell, lowest_bit(firsts))
        firsts &= firsts - 1
        seconds = SLIDES[board.neighbour_mask[first]]
        while seconds:
            second = step(first, lowest_bit(seconds))
            seconds &= seconds - 1
            thirds = SLIDES[board.neighbour_mask[second]] if second != cell else 0
            while thirds:
                third = step(second, lowest_bit(thirds))
                thirds &= thirds - 1
                if third != cell and third != first and marks[third] != piece + 1:
                    marks[third] = piece + 1
                    moves[count] = pack(piece, third)
                    count += 1
    return count


@helper
def free_pieces(state: State, board: Board, among: int) -> int:
    """Returns the pieces of the set `among` that are on the board, uncovered and not pinned.

    A piece is pinned if its leaving would split the hive.
    """
    touching = scratch(PIECES, np.int64)
    hive = _link_stacks(state, board, touching)
    free = unchecked = hive & among
    while unchecked:
        piece = lowest_bit(unchecked)
        unchecked &= unchecked - 1
        cell, level = cell_of(state[piece]), level_of(state[piece])
        may_split_hive = level == 0 and not IS_ONE_ARC[board.neighbour_mask[cell]]
        if may_split_hive and not _is_connected(hive & ~(1 << piece), touching):
            free ^= 1 << piece
    return free


@helper
def _link_stacks(state: State, board: Board, touching: Indices) -> int:
    """Returns the set of top pieces. Fills `touching` [PIECES] with the set that each touches."""
    hive = 0
    for piece in range(PIECES):
        if not is_on_top(state, board, piece):
            continue
        hive |= 1 << piece
        cell = cell_of(state[piece])
        for direction in range(DIRECTIONS):
            is_occupied = board.neighbour_mask[cell] >> direction & 1
            touching[piece] |= is_occupied << board.top[step(cell, direction)]
    return hive


@helper
def _is_connected(pieces: int, touching: Indices) -> bool:
    frontier = pieces & -pieces
    unreached = pieces ^ frontier
    while frontier:
        found = touching[lowest_bit(frontier)] & unreached
        unreached ^= found
        frontier = frontier & (frontier - 1) | found
    return unreached == 0
