"""What a file's headings mean: a result or cost of ours, something to skip, or a parameter."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from engines.tables import identifier
from explore.errors import InputError, suggestion
from explore.store.imported import FACTS
from explore.units import JOULES_PER_UNIT, parse_flag, reject_milli_prefix
from measure.results import RATE_COLUMNS
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_HOUR

RESULTS = ("wins", *RATE_COLUMNS)
ENERGY = "energy_mwh"
_DERIVED = ("win_rate_low", "win_rate_high", "starved", "symptoms")
# Results in our exports and in any table of checkpoints, and parameters elsewhere.
AMBIGUOUS = ("iterations", "train_steps", "objective", "weights")


class CsvColumn(NamedTuple):
    heading: str  # as written
    name: str  # a key of FACTS, or a parameter's name
    per_unit: float | None  # of ours, in the heading's unit; None if each cell must say
    is_fact: bool


_OTHER_UNITS: dict[str, tuple[str, float | None]] = (
    dict.fromkeys(["seconds", "wall_seconds", "node_seconds"], ("node_hours", SECONDS_PER_HOUR))
    | {"node_years": ("node_hours", 1 / HOURS_PER_YEAR), "energy": (ENERGY, None)}
    | {f"energy_{unit}": (ENERGY, JOULES_PER_MWH / size) for unit, size in JOULES_PER_UNIT.items()}
    | {"joules": (ENERGY, JOULES_PER_MWH)}
    | {f"{rate}_percent": (rate, 100) for rate in RATE_COLUMNS}
)
_BY_LETTERS = {name.replace("_", ""): name for name in (*FACTS, *_OTHER_UNITS, *_DERIVED)}


def name_of(heading: str) -> str:
    """`Win Rate (%)` is `win_rate_percent`. A heading that is more than words stays as it is."""
    letters = re.sub(r"[\s_()\[\]-]", "", heading.lower().replace("%", "percent"))
    if letters in _BY_LETTERS:
        return _BY_LETTERS[letters]
    is_words = re.fullmatch(r"\w[\w\s-]*", heading)
    return identifier(heading) if is_words else unicodedata.normalize("NFC", heading)


def _meaning(name: str) -> tuple[str, float | None]:
    return _OTHER_UNITS.get(name, (name, 1))


class HeadingMap:
    """`renames` is `--column`: from a heading to our name for it, or to nothing to skip it."""

    def __init__(self, renames: Mapping[str, str]) -> None:
        self._renames = {name_of(old.strip()): name_of(new.strip()) for old, new in renames.items()}
        self._written = dict(zip(self._renames, renames, strict=False))

    def names(self, cells: Sequence[str]) -> list[str]:
        """A rename that was written the wrong way round is taken as it was meant."""
        names = list(map(name_of, cells))
        turned = {new: old for old, new in self._renames.items() if new and old not in names}
        return [self._renames.get(name, turned.get(name, name)) for name in names]

    def is_header(self, cells: Sequence[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(
            _meaning(name)[0] in RESULTS for name in self.names(cells)
        )

    def columns(self, cells: Sequence[str], place: str) -> dict[int, CsvColumn]:
        """By position. Those to skip are left out."""
        given, found = list(map(name_of, cells)), dict[str, tuple[int, CsvColumn]]()
        for old, new in self._renames.items():
            if old not in given and not (new and new in given):
                fix = suggestion(old, filter(None, given))
                raise InputError(f"--column {self._written[old]}: there is no such column; {fix}")
        names = self.names(cells)
        if {"opponent", "side", "purpose"} <= set(names):
            raise InputError(f"{place}: this is a table of matches; import trials or checkpoints")
        first_result = 0 if "checkpoint" in names else len(names)
        if "win_rate_low" in names:  # our export, which has its parameters first
            first_result = names.index("win_rate_low")
        for position, (heading, name) in enumerate(zip(cells, names, strict=True)):
            if not name or name in _DERIVED:
                continue
            if (earlier := names.index(name)) < position:
                raise InputError(
                    f"{place}: columns {earlier + 1} and {position + 1} are both '{name}'; "
                    "rename or remove one"
                )
            if name == name_of(heading) and name.startswith("energy_"):
                parse_flag(place, heading, reject_milli_prefix)
            ours, per_unit = _meaning(name)
            is_set = ours in AMBIGUOUS and position < first_result
            column = CsvColumn(heading, ours, per_unit, is_fact=ours in FACTS and not is_set)
            if name in RATE_COLUMNS and "%" in heading:  # it was renamed
                column = column._replace(per_unit=100)
            if column.name not in found or column.name == name:  # of two units, ours is taken
                found[column.name] = position, column
        return dict(sorted(found.values()))
