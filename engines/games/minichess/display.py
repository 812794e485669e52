"""Minichess as text and as SVG.

Positions are FEN, and moves are UCI: `rnbqk/ppppp/5/PPPPP/RNBQK w - - 0 1 moves b1c3 d4c3`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from engines.arrays import State
from engines.games import svg
from engines.games.display import (
    NotationError,
    Renderer,
    fen_and_moves,
    limit_reached,
    not_legal,
    quoted,
    whole_number,
)
from engines.games.game import Game
from engines.games.minichess import LAYOUTS, MINICHESS, SQUARES, WIDTH, MinichessRules, rules
from engines.settings import Values, settings_from

_LETTERS = {kind: letter for letter, kind in rules.LETTER_KINDS.items()}
_SQUARE_NAMES = [f"{'abcde'[square % WIDTH]}{square // WIDTH + 1}" for square in range(SQUARES)]

_FIELD_DEFAULTS = ["", "w", "-", "-", "0", "1"]


@dataclass(frozen=True)
class FenNotation:
    """Reads FEN positions, and reads and writes UCI moves.

    A position is refused if a side has no king or two, a pawn is on an end rank, a side has more
    pieces than its missing pawns could have become, the side that has just moved is in check, or
    three pieces give check. Nothing else is done to prove that a game could reach it.
    """

    has_check: bool  # whether the rules have check, which makes some positions illegal

    def parse_position(self, game: Game, text: str) -> State:
        fen, moves = fen_and_moves(text)
        state = _read_fen(fen)
        _check_piece_counts(state, self.has_check)
        if self.has_check:
            _check_king_attackers(state)
        return game.replay(moves, state)

    def parse_move(self, game: Game, state: State, text: str) -> int:
        legal = {self.format_move(state, move): move for move in game.legal_moves(state)}
        if (move := legal.get(text.strip().lower())) is None:
            raise not_legal(text, legal)
        return move

    def format_move(self, state: State, move: int) -> str:
        path = _SQUARE_NAMES[rules.source_of(move)] + _SQUARE_NAMES[rules.target_of(move)]
        return path + _LETTERS.get(rules.promotion_of(move), "")


def build_notation(values: Values) -> FenNotation:
    """Returns the notation for the rule settings in `values`."""
    return FenNotation(settings_from(MinichessRules, values).has_check)


def _read_fen(fen: str) -> State:
    fields = fen.split()
    if len(fields) > len(_FIELD_DEFAULTS):
        raise NotationError(f"a FEN has up to {len(_FIELD_DEFAULTS)} fields, not {len(fields)}")
    pieces, side, castling, en_passant, clock, turn = fields + _FIELD_DEFAULTS[len(fields) :]
    state = np.zeros(rules.STATE_SIZE, np.int32)
    state[: rules.BOARDS] = rules.read_boards(pieces)
    if side.lower() not in ("w", "b"):
        raise NotationError(f"the side to move is {quoted(side)}, but must be w or b")
    for rule, field in (("castling", castling), ("en passant", en_passant)):
        if field != "-":
            raise NotationError(f"minichess has no {rule}; write - in place of {quoted(field)}")
    state[rules.QUIET_PLIES] = min(whole_number(clock, "the halfmove clock"), rules.MAX_QUIET_PLIES)
    state[rules.PLY] = 2 * max(0, whole_number(turn, "the move number") - 1) + (side.lower() == "b")
    return state


def _piece_counts(boards: list[int], side: int) -> list[int]:
    """Returns how many pieces a side has of each kind, from pawns to kings."""
    return [(boards[kind] & boards[side]).bit_count() for kind in rules.LETTER_KINDS.values()]


def _check_piece_counts(state: State, has_check: bool) -> None:
    boards = state[: rules.BOARDS].tolist()
    if misplaced := boards[rules.PAWN] & rules.END_RANKS:
        square = _SQUARE_NAMES[misplaced.bit_length() - 1]
        raise NotationError(f"there is a pawn on {square}, but none can be on rank 1 or {WIDTH}")
    layouts, sides = map(rules.read_boards, LAYOUTS.values()), (rules.WHITE, rules.BLACK)
    starts = [_piece_counts(layout, side) for layout in layouts for side in sides]
    for side, name in enumerate(MINICHESS.sides):
        pawns, *officers, kings = _piece_counts(boards, side)
        has_just_lost_king = not has_check and side == rules.mover(state) and not kings
        if kings != 1 and not has_just_lost_king:
            raise NotationError(f"{name} has {kings} kings, but must have one")
        if pawns > WIDTH:
            raise NotationError(f"{name} has {pawns} pawns, but starts with {WIDTH}")
        promoted = np.maximum(0, officers - np.array(starts)[:, 1:-1]).sum(1).min()
        if pawns + promoted > WIDTH:
            raise NotationError(f"{name} has more pieces than its missing pawns could have become")


def _check_king_attackers(state: State) -> None:
    side = int(rules.mover(state))
    name, other = MINICHESS.sides[side], MINICHESS.sides[1 - side]
    if rules.count_checks(state, 1 - side):
        raise NotationError(f"{other} is in check, but it is {name}'s move")
    if (checks := rules.count_checks(state, side)) > 2:
        raise NotationError(f"{name} is in check from {checks} pieces; no move does that")


# The position as SVG.

_SQUARE, _MARGIN = 100, 32  # a square's side, and the room for coordinates
_SHADES = ("#b58863", "#f0d9b5")
_GLYPHS = dict(zip(range(rules.PAWN, rules.BOARDS), "♟♞♝♜♛♚", strict=True))
_NAMES = dict(zip(_GLYPHS, ("pawn", "knight", "bishop", "rook", "queen", "king"), strict=True))
_AS_TEXT = "\N{VARIATION SELECTOR-15}"  # or a pawn may come out as an emoji


class MinichessRenderer(Renderer):
    """Draws the board with White at the bottom. A move is a click on its source, then target."""

    def render(self, state: State) -> list[Element]:
        shapes = [each for square in range(SQUARES) for each in _draw_square(state, square)]
        for line in range(WIDTH):
            middle = (line + 0.5) * _SQUARE
            shapes.append(svg.text(WIDTH - line, _MARGIN / 2, middle, 18, fill=svg.FAINT))
            below = WIDTH * _SQUARE + _MARGIN / 2
            shapes.append(svg.text("abcde"[line], _MARGIN + middle, below, 18, fill=svg.FAINT))
        return [svg.canvas(_MARGIN + WIDTH * _SQUARE, _MARGIN + WIDTH * _SQUARE, shapes)]

    def guide(self) -> list[str]:
        goal = "Checkmate" if self.game.kernels.rules[rules.HAS_CHECK] else "Capture"
        return [
            f"{goal} the other king. The pieces move as in chess, but with no double step, en "
            "passant or castling."
        ]

    def ending(self, state: State) -> str:
        side, outcome = int(rules.mover(state)), self.game.outcome(state)
        name, settings = MINICHESS.sides[side], self.game.kernels.rules
        if not state[rules.KING] & state[side]:
            return f"{name}'s king was captured."
        if not self.game.endless().legal_moves(state):
            return f"{name} is {'checkmated' if outcome else 'stalemated'}."
        if state[rules.PLY] >= settings[rules.MAX_PLIES]:
            return limit_reached(state[rules.PLY])
        if state[rules.QUIET_PLIES] >= rules.MAX_QUIET_PLIES:
            return f"There were {rules.MAX_QUIET_PLIES} moves with no capture and no pawn move."
        forgotten = state.copy()  # a repetition is the only draw that needs the history
        forgotten[rules.QUIET_PLIES] = 0
        if np.isnan(self.game.outcome(forgotten)):
            return "The same position came up three times."
        return "Neither side has enough pieces to checkmate."

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        return str(rules.source_of(move)), str(rules.target_of(move))

    def name(self, state: State, move: int) -> str | None:
        if not rules.promotion_of(move):
            return None
        return f"{_NAMES[rules.promotion_of(move)]} on {_SQUARE_NAMES[rules.target_of(move)]}"


build_renderer = MinichessRenderer


def _draw_square(state: State, square: int) -> Iterator[Element]:
    rank, file = divmod(square, WIDTH)
    x, y = _MARGIN + file * _SQUARE, (WIDTH - 1 - rank) * _SQUARE
    yield svg.element("rect", x=x, y=y, width=_SQUARE, height=_SQUARE, fill=_SHADES[square % 2])
    label = _SQUARE_NAMES[square]
    if kind := rules.kind_at(state, square):
        side = state[rules.BLACK] >> square & 1
        fill = svg.INK if side else "#fff"
        label += f", {MINICHESS.sides[side]} {_NAMES[kind]}"
        glyph = _GLYPHS[kind] + _AS_TEXT
        yield svg.text(glyph, x + _SQUARE / 2, y + _SQUARE / 2, 80, fill=fill, stroke=svg.INK)
    yield svg.click_target(
        square, label, "rect", x=x + 3, y=y + 3, width=_SQUARE - 6, height=_SQUARE - 6
    )
