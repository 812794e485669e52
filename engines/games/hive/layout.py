"""What the inputs and outputs of a network for Hive mean, for those who take it elsewhere."""

from engines.games.spec import Layouts

_GRID = (
    "Columns run east and rows south-east, in axial coordinates. In each direction the window "
    "begins (`window` − the hive's extent) // 2 lines before the hive. Kinds are ant 1, "
    "grasshopper 2, beetle 3, spider 4 and queen 5."
)
_CELLS = (
    "The cells are those that hold or touch a piece, or else one empty cell. "
    "The pools are the mover's queen, the other "
    "queen, and the rest. Features 0 to 4 are the mover's ant, grasshopper, beetle, spider or "
    "queen on top, and 5 to 9 the opponent's. Then come the mover's queen below, the other queen "
    "below, the number of pieces below, pinned, empty, and closed to slides. A move's logit is the "
    "sum of two outputs. With kinds from 0, a placement has planes `kind` and 15 at its cell, and "
    "any other move has 5 + `kind` at its destination and 10 + `kind` at its source."
)
_PIECES = "The mover's pieces are 0 to 10: Q, S1, S2, B1, B2, G1, G2, G3, A1, A2 and A3."
_OTHERS = (
    "The last output but one is the pass, and the last is shared by moves outside the window. A "
    "policy for each cell has those two at the middle one."
)

LAYOUTS: Layouts = {
    "board": {
        "original": f"{_GRID} One plane has the mover's kind, or 11 less the opponent's. A stack "
        "joins those numbers' digits, top first.",
        "symmetric": f"{_GRID} One plane has the top piece's kind, negated for the opponent's.",
        "simple": f"{_GRID} One plane has 1 for a top piece, or 10 for a queen, negated for the "
        "opponent's.",
        "binary_planes": f"{_GRID} Plane `kind` − 1 has a 1 for each of the mover's pieces, even "
        "in a stack, and plane `kind` + 4 for each of the opponent's.",
        "hybrid": f"{_GRID} Planes 0 and 1 have a 1 for the mover's queen and the opponent's. "
        "Planes 2 and 3 have the kind of each side's highest other piece.",
        "cells": _CELLS,
        "mobility": f"{_CELLS} From feature 16 on come pairs, the mover's first: can place here; "
        "pieces that can move here / 2; one of them is not yet beside the other queen; √(moves of "
        "the piece here) / 3; beside its own queen; that queen's neighbours / 4; pieces in hand / "
        "8; and ants in hand / 4.",
    },
    "action_encoding": {
        "absolute": f"{_PIECES} A move is plane `piece` at its destination, or dense output 11 × "
        f"(row × `window` + column) + `piece`. {_OTHERS}",
        "tile_relative": f"{_PIECES} The opponent's have those ranks, and the mover's 11 more. A "
        "move refers to the piece that it covers, or else to its new neighbour of lowest rank, and "
        "the first move to itself, on top. Its `side` of that piece is 0 to 5, clockwise from "
        "east, or 6 on top. "
        "It is plane 7 × `piece` + `side` at that piece's cell, or at the destination if "
        f"that cell is outside the window, or dense output 77 × `rank` + that plane. {_OTHERS}",
    },
}
