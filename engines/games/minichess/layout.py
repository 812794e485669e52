"""What the inputs and outputs of a network for minichess mean, for those who take it elsewhere."""

from engines.games.spec import Layouts

_BOARD = (
    "Row 0 is the mover's first rank, and column 0 is the a-file for both sides. Kinds are pawn 1, "
    "knight 2, bishop 3, rook 4, queen 5 and king 6."
)


def _moves(planes: int) -> str:
    return (
        f"Promotion to a queen is such a move. Promotion to another `kind` is plane {planes} + 3 × "
        "(`kind` − 2) + 1 + the columns moved. "
        f"The dense output is {planes + 9} × (5 × row + column) + the plane."
    )


LAYOUTS: Layouts = {
    "board": {
        "signed": f"{_BOARD} One plane has each piece's kind, negated for the opponent's.",
        "piece_planes": f"{_BOARD} Plane `kind` − 1 has a 1 for each of the mover's pieces, and "
        "plane `kind` + 5 for each of the opponent's.",
    },
    "action_encoding": {
        "from_to": "A move is read at its source, in plane 5 × row + column of its destination. "
        + _moves(25),
        "move_types": "A move is read at its source. A slide is plane 4 × `direction` + its length "
        "− 1, where the directions, as (columns, rows), are (0, 1), (1, 0), (0, −1), (−1, 0), "
        "(1, 1), (1, −1), (−1, −1) and (−1, 1). A knight's leaps are planes 32 to 39, clockwise "
        "from (1, 2). " + _moves(40),
    },
}
