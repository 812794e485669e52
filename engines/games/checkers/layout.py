"""What the inputs and outputs of a network for checkers mean, for those who take it elsewhere."""

from engines.games.spec import Layouts

_SQUARES = (
    "A `square` is its PDN number less 1 if Black is to move, and else 32 less that number. It is "
    "row `square` // 4 and column `square` % 4. The planes have a 1 for the mover's men, its "
    "kings, the opponent's men and its kings."
)
_PIECES = "A side's pieces are 0 to 11, in the order in which it saw their squares at the start."

LAYOUTS: Layouts = {
    "board": {
        "squares": _SQUARES,
        "squares_and_pieces": f"{_SQUARES} {_PIECES} `features` has four numbers for each, the "
        "mover's first: 1, whether it is a king, row / 7 and column / 3. A captured one has zeros.",
    },
    "action_encoding": {
        "source_square": "A move is one hop. It is read at its source, in plane 3 × (rows moved + "
        "2) + columns moved + 1, or at dense output 15 × `square` + that plane.",
        "piece_direction": f"{_PIECES} A move is one hop, whose `direction` is 0 and 1 to a higher "
        "row and 2 and 3 to a lower one, each left and then right. Its dense output, and its plane "
        "at its source, is 8 × `piece` + `direction`, and 4 more for a jump.",
    },
}
