"""The draft game: the format of its rosters, its settings and its spec.

Each side places nine characters from its deck, and then the characters fight by themselves.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from engines.games.draft.layout import LAYOUTS
from engines.games.spec import GameSpec, HandShape
from engines.player_specs import BASELINES, GreedyBaseline, by_kind
from engines.settings import Setting, Values, setting, settings_from
from engines.tables import NAME_COLUMN, RecordTable, TableSchema, identifier

DECK_SIZE = 15
STANDARD = "standard"
CLASSES = ("attacker", "defender", "magician", "supporter")
TARGETS = ("front", "skip", "back")
# From the cell that is aimed at: (lanes down, cells towards the back).
AREAS = {
    "single": [(0, 0)],
    "line_2": [(0, 0), (0, 1)],
    "line_3": [(0, 0), (0, 1), (0, 2)],
    "column": [(-1, 0), (0, 0), (1, 0)],
    "cross": [(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)],
    "x": [(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)],
    "square": [(down, back) for down in (-1, 0, 1) for back in (-1, 0, 1)],
}
MAX_PROTECTION = 0.9
_MAX_POINTS = 1_000_000

COLUMNS = {
    NAME_COLUMN: Setting("", "Any text."),
    "class": Setting("attacker", "A supporter helps, and the others attack.", choices=CLASSES),
    "grade": Setting(3, "Its stars. They have no effect in battle.", low=3, high=4),
    "health": Setting(1, "The damage that kills it.", low=1, high=_MAX_POINTS),
    "attack": Setting(0, "The damage that it deals to each unit.", low=0, high=_MAX_POINTS),
    "defence": Setting(0.0, "The share of damage that it stops.", low=0, high=MAX_PROTECTION),
    "target": Setting("front", "The unit of a lane that it aims at.", choices=TARGETS),
    "area": Setting("single", "The cells that it hits or helps.", choices=tuple(AREAS)),
    "taunt": Setting(False, "A defender's: it draws attacks once it has acted."),
    "boost": Setting(0.0, "A supporter's: the share that it adds to attacks.", low=0, high=10),
    "guard": Setting(0.0, "A supporter's: what it adds to defence.", low=0, high=MAX_PROTECTION),
    "heal": Setting(0, "A supporter's: the health that it gives back.", low=0, high=_MAX_POINTS),
}


def _row_errors(character: Values) -> Iterator[str]:
    """Yields a message for each value that is set, but that the character's class never uses."""
    kind = character["class"]
    unused = ["attack", "target"] if kind == "supporter" else ["boost", "guard", "heal"]
    if kind != "defender":
        unused.append("taunt")
    for column in unused:
        if character[column] != COLUMNS[column].default:
            yield f"{column} does nothing for the class {kind}; remove it, or change the class"


ROSTER_SCHEMA = TableSchema(
    key="characters",
    columns=COLUMNS,
    required=(NAME_COLUMN, "class", "health"),
    row_errors=_row_errors,
    min_rows=DECK_SIZE,
    max_rows=2000,
    shipped=Path(__file__).with_name("roster.yaml"),
)


@functools.lru_cache(maxsize=16)
def load_characters(roster: str) -> Sequence[Values]:
    """Returns the characters of `roster`, which is a validated RecordTable or `standard`."""
    if isinstance(roster, RecordTable):
        return roster.rows
    if roster != STANDARD:
        raise ValueError(f"the roster {roster} has come without its characters")
    from ruamel.yaml import YAML

    defaults = {name: column.default for name, column in COLUMNS.items()}
    rows = YAML(typ="safe").load(ROSTER_SCHEMA.shipped)[ROSTER_SCHEMA.key]
    return [defaults | row for row in rows]


@functools.lru_cache(maxsize=2 * ROSTER_SCHEMA.max_rows)
def key_of(name: str) -> int:
    """Returns a 56-bit hash of `name`, which identifies a character in any roster."""
    return int.from_bytes(hashlib.sha256(identifier(name).encode()).digest()[:7])


LANES, LANE_LENGTH = 3, 6
PLIES = 18

FEATURES = (
    *CLASSES,
    *(f"target {target}" for target in TARGETS),
    *(f"area {area}" for area in AREAS),
    *("grade", "health", "attack", "defence", "taunt", "boost", "guard", "heal"),
)
SIDE_PLANES = len(FEATURES) + 4  # adds a unit's turn, and three for its place in the lane
SHARED_PLANES = BATTLE_PLANES = 3


@dataclass(frozen=True)
class DraftRules:
    """The rule settings of the draft."""

    roster: str = setting(
        STANDARD, "The [file of characters](games.md#rosters), or ours.", table_schema=ROSTER_SCHEMA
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
    lead_value: float = setting(
        0.0,
        "For training: a win is worth tanh(this × the lead, in units at full health). With 0, any "
        "win is worth 1.",
        low=0,
        high=100,
    )

    @property
    def characters(self) -> Sequence[Values]:
        """The roster's rows."""
        return load_characters(self.roster)

    @property
    def main_pool_size(self) -> int:
        """The number of characters at the start of the roster that are not newcomers."""
        return self.roster_size or len(self.characters)


@dataclass(frozen=True)
class DraftEncodingSettings:
    """The choices of how a network sees the draft."""

    head: str = setting(
        "relevance",
        "The policy head. A flat one has weights for each character on each cell. A relevance head "
        "scores a character by its features. `heads` has no effect here.",
        choices=("relevance", "flat"),
    )
    battle: bool = setting(
        False, "Adds the health that each placed unit would keep if the battle began at once."
    )


def conflicts(values: Values) -> Iterator[tuple[str, str]]:
    """Yields a setting's name and a message if the roster in `values` cannot fill a deck."""
    rules = settings_from(DraftRules, values)
    total, size, newcomers = len(rules.characters), rules.main_pool_size, rules.newcomers
    if size > total:
        yield "roster_size", f"{size} is more than the roster's {total} characters"
    elif size < DECK_SIZE - newcomers:
        yield "roster_size", f"{size} characters are too few; a deck takes {DECK_SIZE - newcomers}"
    elif newcomers > total - size:
        left = f"the roster has {total - size} characters beyond its first {size}"
        yield "newcomers", f"a deck takes {newcomers}, but {left}; set a smaller roster_size"


def shape(values: Values) -> HandShape:
    """Returns the sizes of the encoding that `values` choose."""
    rules, known = settings_from(DraftRules, values), None
    if (settings := settings_from(DraftEncodingSettings, values)).head == "flat":
        first = rules.main_pool_size if rules.newcomers == DECK_SIZE else 0
        dealt = rules.characters[first : None if rules.newcomers else rules.main_pool_size]
        known = tuple(sorted(key_of(character["name"]) for character in dealt))
    planes = 2 * SIDE_PLANES + SHARED_PLANES + settings.battle * BATTLE_PLANES
    features = 2 * len(FEATURES)
    hand = DECK_SIZE - PLIES // 4, DECK_SIZE
    return HandShape(LANES, LANE_LENGTH, planes, features, FEATURES, *hand, known)


class _DraftGreedy(GreedyBaseline):
    """Makes the placement that would do best if the battle began at once."""

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        return 2 * moves  # a battle for each


DRAFT = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("First", "Second"),
    rule_settings=DraftRules,
    unread=("symmetry", "heads"),
    encoding_settings=DraftEncodingSettings,
    shape=shape,
    layouts=LAYOUTS,
    typical_plies=lambda values: PLIES,
    ply_range=lambda values: (PLIES, PLIES),
    typical_moves=160,
    step_seconds=0.25e-6,
    baselines=BASELINES | by_kind(_DraftGreedy),
    opening_plies=0,
    rule_conflicts=conflicts,
)
