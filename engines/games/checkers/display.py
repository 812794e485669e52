"""Checkers as text and as SVG.

Positions are PDN FEN, and moves are named by their squares: `B:W21,K22:B1-4 moves 1-5 22-17`.
`parse_move` and `format_move` deal in hops, and `whole_moves` joins those into what people write.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from engines.arrays import State
from engines.games import svg
from engines.games.checkers import CHECKERS, COLUMNS, PIECES_PER_SIDE, SQUARES, rules
from engines.games.display import (
    NotationError,
    Renderer,
    at_move,
    fen_and_moves,
    limit_reached,
    not_legal,
    quoted,
    whole_number,
)
from engines.games.game import Game
from engines.settings import Values

_SIDES = {"B": rules.BLACK, "W": rules.WHITE}

_EXAMPLE = "B:W21,K22:B1,2"
_PIECES = re.compile(r"(K?)([0-9]{1,6})(?:-([0-9]{1,6}))?")


class PdnNotation:
    """Reads and writes Portable Draughts Notation."""

    def parse_position(self, game: Game, text: str) -> State:
        fen, moves = fen_and_moves(text)
        state = _read_fen(fen)
        for number, written in enumerate(moves, 1):
            legal = whole_moves(game, state)
            with at_move(number):
                state = legal[_match_move(written, list(legal))]
        return state

    def parse_move(self, game: Game, state: State, text: str) -> int:
        legal = {_format_hop(hop): hop for hop in game.legal_moves(state)}
        return legal[_match_move(text, list(legal))]

    def format_move(self, state: State, move: int) -> str:
        return _format_hop(move)


def build_notation(values: Values) -> PdnNotation:
    """Returns the notation of checkers, which is the same under all rules."""
    return PdnNotation()


def whole_moves(game: Game, state: State) -> dict[str, State]:
    """Maps each whole legal move in `state`, such as `14x21x30`, to the state that it leads to."""
    hops, found = game.positions(state[None]).moves, {}
    for hop, after in zip(hops, game.play(np.tile(state, (len(hops), 1)), hops), strict=True):
        if after[rules.SIDE] != state[rules.SIDE]:
            found[_format_hop(hop)] = after
        else:
            rests = whole_moves(game, after).items()
            found |= {f"{rules.source_of(hop) + 1}x{rest}": end for rest, end in rests}
    return found


def _format_hop(hop: int) -> str:
    return f"{rules.source_of(hop) + 1}{'x' if hop & rules.JUMP else '-'}{rules.target_of(hop) + 1}"


def _match_move(text: str, legal: list[str]) -> str:
    """Returns the legal move that `text` means.

    A multi-jump may be given by its ends alone, if no other has the same ends.
    """
    squares = re.split(r"[-x×]", text.strip().lower())
    paths = {move: re.split(r"[-x]", move) for move in legal}
    matches = [move for move, path in paths.items() if path == squares] or [
        move for move, path in paths.items() if [path[0], path[-1]] == squares
    ]
    if len(matches) > 1:
        raise NotationError(f"{quoted(text)} could be {' or '.join(matches)}")
    if not matches:
        raise not_legal(text, legal)
    return matches[0]


def _read_fen(fen: str) -> State:
    """Parses a FEN. PDN's optional fields are H, the quiet plies, and F, the move number.

    A position is refused if a square is used twice or does not exist, a side has over 12 pieces, a
    man is on its crowning row, or the side that has just moved has no pieces. Nothing else is done
    to prove that a game could reach it.
    """
    turn, *rest = (field.strip() for field in fen.upper().rstrip(". ").split(":"))
    if turn not in _SIDES:
        raise NotationError(
            f"a position starts with the side to move, as in {_EXAMPLE}, not {quoted(turn)}"
        )
    fields: dict[str, str] = {}
    for field in filter(None, rest):
        if field[0] not in "BWHF":
            raise NotationError(f"{quoted(field)} must start with B or W, as in {_EXAMPLE}")
        if field[0] in fields:
            raise NotationError(f"two fields start with {field[0]}")
        fields[field[0]] = field[1:].strip()
    side, state = _SIDES[turn], np.empty(rules.STATE_SIZE, np.int32)
    (black, black_kings), (white, white_kings) = (_read_pieces(fields, each) for each in _SIDES)
    if both := black & white:
        raise NotationError(f"both sides have a piece on square {both.bit_length()}")
    if not (white, black)[side]:
        raise NotationError(
            f"{CHECKERS.sides[1 - side]} has no pieces, so it cannot have just moved"
        )
    rules.write_position(state, black, white, black_kings | white_kings, side)
    state[rules.QUIET_PLIES] = whole_number(fields.get("H", "0"), "the H field")
    state[rules.PLY] = 2 * max(0, whole_number(fields.get("F", "1"), "the F field") - 1) + side
    return state


def _read_pieces(fields: dict[str, str], letter: str) -> tuple[int, int]:
    """Returns the bitboards of one side's pieces and of its kings."""
    side, pieces, kings = _SIDES[letter], 0, 0
    name = CHECKERS.sides[side]
    if letter not in fields:
        raise NotationError(f"{name}'s pieces are missing; if it has none, write :{letter}")
    for item in filter(None, map(str.strip, fields[letter].split(","))):
        if not (match := _PIECES.fullmatch(item)):
            raise NotationError(f"{quoted(item)} is not a piece; write one like 21, K22 or 1-12")
        first, last = int(match[2]), int(match[3] or match[2])
        if not 1 <= first <= last <= SQUARES:
            raise NotationError(f"{quoted(item)} is not among the squares, which run 1-{SQUARES}")
        squares = (1 << last) - (1 << first - 1)
        if twice := pieces & squares:
            raise NotationError(f"{name} has two pieces on square {twice.bit_length()}")
        pieces |= squares
        if match[1]:
            kings |= squares
    if pieces.bit_count() > PIECES_PER_SIDE:
        raise NotationError(
            f"{name} has {pieces.bit_count()} pieces, but starts with {PIECES_PER_SIDE}"
        )
    if square := (pieces & ~kings & rules.CROWNING_ROWS[side]).bit_length():
        raise NotationError(f"{name}'s man on {square} would have been crowned; write K{square}")
    return pieces, kings


# The position as SVG.

_SQUARE = 70  # a square's side
_BOARD_SIZE = 2 * COLUMNS * _SQUARE
_LIGHT, _DARK, _GOLD = "#efe6cf", "#6f8f68", "#d99a00"


class CheckersRenderer(Renderer):
    """Draws the board with Black at the top. A move is a click on each square of its path."""

    def render(self, state: State) -> list[Element]:
        shapes = (each for square in range(SQUARES) for each in _draw_square(state, square))
        board = svg.element("rect", width=_BOARD_SIZE, height=_BOARD_SIZE, fill=_LIGHT)
        return [svg.canvas(_BOARD_SIZE, _BOARD_SIZE, [board, *shapes])]

    def guide(self) -> list[str]:
        return [
            "Leave the other side with no move. Men step and jump diagonally forwards, and kings "
            "both ways. If you can jump you must, and must go on jumping."
        ]

    def ending(self, state: State) -> str:
        side, max_quiet = state[rules.SIDE], self.game.kernels.rules[rules.MAX_QUIET_PLIES]
        if self.game.outcome(state):
            return f"{CHECKERS.sides[side]} has no {'move' if state[side] else 'pieces'} left."
        if state[rules.QUIET_PLIES] >= max_quiet:
            return f"There were {max_quiet:.0f} moves with no capture and no move of a man."
        return limit_reached(state[rules.PLY])

    def is_mid_move(self, before: State, after: State) -> bool:
        return bool(before[rules.SIDE] == after[rules.SIDE])

    def join_steps(self, steps: Sequence[str]) -> str:
        return "x".join([steps[0], *(hop.partition("x")[2] for hop in steps[1:])])

    def split_steps(self, move: str) -> list[str]:
        return [*map("x".join, itertools.pairwise(re.split(r"[-x×]", move.lower())))] or [move]

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        return str(rules.source_of(move) + 1), str(rules.target_of(move) + 1)


build_renderer = CheckersRenderer


def _draw_square(state: State, square: int) -> Iterator[Element]:
    row, column = divmod(square, COLUMNS)
    x, y = (2 * column + 1 - row % 2) * _SQUARE, row * _SQUARE
    middle = x + _SQUARE / 2, y + _SQUARE / 2
    yield svg.element("rect", x=x, y=y, width=_SQUARE, height=_SQUARE, fill=_DARK)
    yield svg.text(square + 1, x + 11, y + 10, 15, fill=svg.PAPER)
    label, is_king = str(square + 1), state[rules.KINGS] >> square & 1
    for side, fill in ((rules.BLACK, svg.INK), (rules.WHITE, svg.PAPER)):
        if state[side] >> square & 1:
            label += f", {CHECKERS.sides[side]} {'king' if is_king else 'man'}"
            yield svg.element("circle", cx=middle[0], cy=middle[1], r=25, fill=fill, stroke=svg.INK)
    if is_king:
        yield svg.text("♛", *middle, 34, fill=_GOLD)
    inner = _SQUARE - 4
    yield svg.click_target(square + 1, label, "rect", x=x + 2, y=y + 2, width=inner, height=inner)
