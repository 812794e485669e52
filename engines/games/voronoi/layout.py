"""What the inputs and outputs of a Voronoi network mean, for those who take it elsewhere."""

from engines.games.spec import Layouts

_SITES = (
    "The square is cut into `discretisation` tiles a side, with rows along y and columns along x. "
    "A move is plane 0 at its tile, or dense output row × `discretisation` + column. Planes 0 and "
    "1 have the mover's sites and the opponent's, each shared bilinearly among the nearest tiles' "
    "centres. Plane 2 is 1 if Blue is to move, and plane 3 is the number of sites / 10."
)

LAYOUTS: Layouts = {
    "board": {
        "sites": _SITES,
        "territory": f"{_SITES} Let `own` and `other` be the distances from a tile's centre to "
        "each side's nearest site, or 2 with none. Plane 4 is (`other` − `own`) × "
        "`discretisation`, clipped to ±1. Planes 5 and 6 are max(0, 1 − 2 × each distance).",
    }
}
