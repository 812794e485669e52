"""The draft's rule settings and encoding choices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from engines.games.draft.characters import (
    AREAS,
    CLASSES,
    DECK,
    ROSTER,
    STANDARD,
    TARGETS,
    characters_of,
    key_of,
)
from engines.games.shape import HandShape
from engines.settings import Values, pick, setting

LANES, LANE_LENGTH = 3, 6
PLIES = 18

FEATURES = (
    *CLASSES,
    *(f"target {target}" for target in TARGETS),
    *(f"area {area}" for area in AREAS),
    *("grade", "health", "attack", "defence", "taunt", "boost", "guard", "heal"),
)
SIDE_PLANES = len(FEATURES) + 4  # with a unit's turn, and three for its cell's place in its lane
SHARED_PLANES = 3


@dataclass(frozen=True)
class DraftRules:
    roster: str = setting(
        STANDARD, "The [file of characters](draft.md#rosters), or ours.", layout=ROSTER
    )
    roster_size: int = setting(
        0,
        "Decks are drawn from the roster's first so many characters. 0 is all.",
        low=0,
        high=ROSTER.most,
    )
    newcomers: int = setting(
        0, "How many of each deck's 15 come from the rest of the roster instead.", low=0, high=DECK
    )
    rounds: int = setting(4, "A battle ends after so many rounds at the latest.", low=1, high=100)

    @property
    def characters(self) -> Sequence[Values]:
        return characters_of(self.roster)

    @property
    def regulars(self) -> int:
        return self.roster_size or len(self.characters)


@dataclass(frozen=True)
class DraftEncodingSettings:
    head: str = setting(
        "relevance",
        "The policy head. A flat one has weights for each character on each cell. A relevance head "
        "scores a character by its features. `heads` has no effect here.",
        choices=("relevance", "flat"),
    )


def conflicts(values: Values) -> Iterator[tuple[str, str]]:
    rules = pick(DraftRules, values)
    listed, size, newcomers = len(rules.characters), rules.regulars, rules.newcomers
    if size > listed:
        yield "roster_size", f"{size} is more than the roster's {listed} characters"
    elif size < DECK - newcomers:
        yield "roster_size", f"{size} characters are too few; a deck takes {DECK - newcomers}"
    elif newcomers > listed - size:
        left = f"the roster has {listed - size} characters beyond its first {size}"
        yield "newcomers", f"a deck takes {newcomers}, but {left}; set a smaller roster_size"


def shape(values: Values) -> HandShape:
    rules, known = pick(DraftRules, values), None
    if pick(DraftEncodingSettings, values).head == "flat":
        first, end = rules.regulars * (rules.newcomers == DECK), rules.regulars
        dealt = rules.characters[first : None if rules.newcomers else end]
        known = tuple(sorted(key_of(character["name"]) for character in dealt))
    planes, features = 2 * SIDE_PLANES + SHARED_PLANES, 2 * len(FEATURES)
    return HandShape(LANES, LANE_LENGTH, planes, features, FEATURES, DECK - PLIES // 4, known)
