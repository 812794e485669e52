"""What a roster says about a character."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from engines.settings import Setting, Values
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
MOST_PROTECTION = 0.9
_MOST_POINTS = 1_000_000
_SUPPORTS = ("boost", "guard", "heal")

COLUMNS = {
    NAME_COLUMN: Setting("", "Any text."),
    "class": Setting("attacker", "A supporter helps, and the others attack.", choices=CLASSES),
    "grade": Setting(3, "Its stars. They have no effect in battle.", low=3, high=4),
    "health": Setting(1, "The damage that kills it.", low=1, high=_MOST_POINTS),
    "attack": Setting(0, "The damage that it deals to each unit.", low=0, high=_MOST_POINTS),
    "defence": Setting(0.0, "The share of damage that it stops.", low=0, high=MOST_PROTECTION),
    "target": Setting("front", "The unit of a lane that it aims at.", choices=TARGETS),
    "area": Setting("single", "The cells that it hits or helps.", choices=tuple(AREAS)),
    "taunt": Setting(False, "A defender's: it draws attacks once it has acted."),
    "boost": Setting(0.0, "A supporter's: the share that it adds to attacks.", low=0, high=10),
    "guard": Setting(0.0, "A supporter's: what it adds to defence.", low=0, high=MOST_PROTECTION),
    "heal": Setting(0, "A supporter's: the health that it gives back.", low=0, high=_MOST_POINTS),
}


def _faults(character: Values) -> Iterator[str]:
    """A figure that its class would never use is a mistake, and not ignored."""
    kind = character["class"]
    unused = ("attack", "target") if kind == "supporter" else _SUPPORTS
    for column in (*unused, *["taunt"] * (kind != "defender")):
        if character[column] != COLUMNS[column].default:
            yield f"{column} does nothing for the class {kind}; remove it, or change the class"


ROSTER_SCHEMA = TableSchema(
    key="characters",
    columns=COLUMNS,
    required=(NAME_COLUMN, "class", "health"),
    row_errors=_faults,
    min_rows=DECK_SIZE,
    max_rows=2000,
    shipped=Path(__file__).with_name("roster.yaml"),
)


@functools.lru_cache(maxsize=16)
def load_characters(roster: str) -> Sequence[Values]:
    """A study's roster has been checked, and has its rows with it."""
    if isinstance(roster, RecordTable):
        return roster.rows
    if roster != STANDARD:
        raise ValueError(f"the roster {roster} has come without its characters")
    from ruamel.yaml import YAML

    defaults = {name: column.default for name, column in COLUMNS.items()}
    return [
        defaults | row for row in YAML(typ="safe").load(ROSTER_SCHEMA.shipped)[ROSTER_SCHEMA.key]
    ]


@functools.lru_cache(maxsize=2 * ROSTER_SCHEMA.max_rows)
def key_of(name: str) -> int:
    """56 bits that stand for a character in any roster, wherever it is listed."""
    return int.from_bytes(hashlib.sha256(identifier(name).encode()).digest()[:7])
