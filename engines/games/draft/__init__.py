"""The draft's rule settings and encoding choices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from engines.games.draft.roster import (
    AREAS,
    CLASSES,
    DECK_SIZE,
    ROSTER_SCHEMA,
    STANDARD,
    TARGETS,
    key_of,
    load_characters,
)
from engines.games.spec import GameSpec, HandShape
from engines.player_specs import BASELINES, GreedyBaseline, by_kind
from engines.settings import Values, setting, settings_from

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
        STANDARD, "The [file of characters](draft.md#rosters), or ours.", layout=ROSTER_SCHEMA
    )
    roster_size: int = setting(
        0,
        "Decks are drawn from the roster's first so many characters. 0 is all.",
        low=0,
        high=ROSTER_SCHEMA.max_rows,
    )
    newcomers: int = setting(
        0,
        "How many of each deck's 15 come from the rest of the roster instead.",
        low=0,
        high=DECK_SIZE,
    )
    rounds: int = setting(4, "A battle ends after so many rounds at the latest.", low=1, high=100)

    @property
    def characters(self) -> Sequence[Values]:
        return load_characters(self.roster)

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
    rules = settings_from(DraftRules, values)
    listed, size, newcomers = len(rules.characters), rules.regulars, rules.newcomers
    if size > listed:
        yield "roster_size", f"{size} is more than the roster's {listed} characters"
    elif size < DECK_SIZE - newcomers:
        yield "roster_size", f"{size} characters are too few; a deck takes {DECK_SIZE - newcomers}"
    elif newcomers > listed - size:
        left = f"the roster has {listed - size} characters beyond its first {size}"
        yield "newcomers", f"a deck takes {newcomers}, but {left}; set a smaller roster_size"


def shape(values: Values) -> HandShape:
    rules, known = settings_from(DraftRules, values), None
    if settings_from(DraftEncodingSettings, values).head == "flat":
        first, end = rules.regulars * (rules.newcomers == DECK_SIZE), rules.regulars
        dealt = rules.characters[first : None if rules.newcomers else end]
        known = tuple(sorted(key_of(character["name"]) for character in dealt))
    planes, features = 2 * SIDE_PLANES + SHARED_PLANES, 2 * len(FEATURES)
    return HandShape(LANES, LANE_LENGTH, planes, features, FEATURES, DECK_SIZE - PLIES // 4, known)


# The draft: each side places nine characters from its deck, and then they fight by themselves.


class _Greedy(GreedyBaseline):
    """Makes the placement that would do best if the battle began at once."""

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        return 2 * moves  # a battle for each


DRAFT = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("First", "Second"),
    rule_settings=DraftRules,
    encoding_settings=DraftEncodingSettings,
    shape=shape,
    typical_plies=lambda values: PLIES,
    ply_range=lambda values: (PLIES, PLIES),
    typical_moves=160,
    step_seconds=0.25e-6,
    baselines=BASELINES | by_kind(_Greedy),
    opening_plies=0,
    rule_conflicts=conflicts,
)
