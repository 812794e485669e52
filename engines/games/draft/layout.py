"""What the inputs and outputs of a network for the draft mean, for those who take it elsewhere."""

from engines.games.spec import Layouts

_PIECES = (
    "`pieces` has the mover's unplaced characters in the order of its deck, and a move is the "
    "policy of its piece at its lane (row) and cell (column). A character's 22 features are "
    "one-hot for its class (attacker, defender, magician, supporter), its target (front, skip, "
    "back; none for a supporter) and its area (single, line_2, line_3, column, cross, x, square), "
    "and then grade − 3, health / h, 3 × attack / h, 3 × defence, taunt, 2 × boost, 3 × guard and "
    "3 × heal / h, where h is the mean health in both decks."
)
_PLANES = (
    "The two boards are overlaid, each with its front in column 0. The mover has 26 planes, and "
    "then the opponent: a unit's features, 1 − its ply / 18 with plies from 0, and whether no unit "
    "of that side is ahead of the cell, just one is, and none is behind. Then come the column / 6, "
    "the plies played / 18, and whether Second is to move. `features` has the sum / 8 over the "
    "mover's unplaced characters, and then the opponent's."
)

LAYOUTS: Layouts = {
    "head": {
        "relevance": _PIECES,
        "flat": f"{_PIECES} `piece_numbers` has each one's place among the characters that were "
        "trained on, or their count for any other. Those are sorted by the first seven bytes of "
        "the SHA-256 of their names, in NFKC and lower case, with _ for each run of "
        "spaces and hyphens.",
    },
    "battle": {
        False: _PLANES,
        True: f"{_PLANES} Three last planes show a battle fought now: the share of health that "
        "each of the mover's units keeps, the same for the opponent's, and their sums' difference "
        "/ 3.",
    },
}
