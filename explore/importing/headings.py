"""Works out what each column of a table holds, as far as its heading says."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from engines.result_names import count_name
from engines.tables import identifier
from explore.errors import InputError, suggestion
from explore.importing.formats import PLAIN, Role, TableFormat, format_of
from explore.store.schema import IMPORTED_FACTS
from explore.units import JOULES_PER_UNIT, parse_flag, reject_milli_prefix
from measure.objective import is_metric_name, words_of
from measure.results import COUNT_COLUMNS, RATE_COLUMNS
from measure.units import HOURS_PER_YEAR, JOULES_PER_MWH, SECONDS_PER_HOUR

ENERGY, STEP_HOURS = "energy_mwh", "step_hours"  # the second is the time of one row of a log
TIME_FACTS = ("node_hours", STEP_HOURS)
RESULT_FACTS = (*COUNT_COLUMNS, "games", *RATE_COLUMNS)
# These are facts in our exports and in any table of checkpoints, and parameters elsewhere.
AMBIGUOUS_COLUMNS = ("iterations", "train_steps", "objective", "weights")
# Beside those that are stored, the facts that only serve to work others out.
FACT_TYPES = IMPORTED_FACTS | {STEP_HOURS: float, "opponent": str}
_TOOL_FACTS = {"start": float, "end": float, "nodes": int, "cpus": int, "is_done": bool}
_TOOL_FACTS |= {"id": str, "parent": str}
_PLAIN_FACTS = set(FACT_TYPES)
FACT_TYPES |= _TOOL_FACTS
# The facts that may stand among what a tool calls its parameters, or its metrics.
_FACTS_BY_ROLE = {
    Role.PARAMETER: {"seed", "repeat"},
    Role.METRIC: {
        *RESULT_FACTS,
        "seed",
        "repeat",
        "opponent",
        "node_hours",
        ENERGY,
        "energy_method",
    },
}

_DERIVED_COLUMNS = ("win_rate_low", "win_rate_high", "starved", "symptoms")  # which are skipped
# The fact that each heading gives in another unit, and its `Column.divisor`.
_OTHER_UNITS: dict[str, tuple[str, float | None]] = {
    **dict.fromkeys(["seconds", "wall_seconds", "node_seconds"], ("node_hours", SECONDS_PER_HOUR)),
    "minutes": ("node_hours", 60),
    "hours": ("node_hours", 1),
    "node_years": ("node_hours", 1 / HOURS_PER_YEAR),
    "duration": ("node_hours", None),
    "step_seconds": (STEP_HOURS, SECONDS_PER_HOUR),
    "energy": (ENERGY, None),
    **{f"energy_{unit}": (ENERGY, JOULES_PER_MWH / j) for unit, j in JOULES_PER_UNIT.items()},
    "joules": (ENERGY, JOULES_PER_MWH),
    **{f"{rate}_percent": (rate, 100) for rate in RATE_COLUMNS},
}
_NAME_BY_LETTERS = {
    name.replace("_", ""): name for name in (*IMPORTED_FACTS, *_OTHER_UNITS, *_DERIVED_COLUMNS)
}
_SYNONYMS = dict.fromkeys(["vs", "versus", "against"], "opponent") | {"winrate": "win_rate"}
_TIME_HEADING = re.compile(
    r"_(?:(?:(?:wall|elapsed|total|train|training|run)_?time|duration|elapsed)_|time_(?=.))"
    r"(?:in_)?(?:(?P<seconds>s|secs?|seconds)_|(?P<minutes>mins?|minutes)_|(?P<hours>h|hrs?|hours)_)?"
)


@dataclass
class Column:
    """A column of a table, and how it is read."""

    position: int
    heading: str  # as written
    name: str  # a key of FACT_TYPES, or a parameter's or a metric's name
    role: Role
    divisor: float | None = 1  # converts its numbers to our unit; None if each cell must name one
    reason: str = ""  # for its role, if the heading does not make that plain
    is_chosen: bool = False  # whether the user gave it its role or its name

    def skip(self, reason: str) -> None:
        """Leaves the column out, for this `reason`."""
        self.role, self.reason = Role.SKIPPED, reason


class HeadingMap:
    """Maps a table's headings to our names, after the `renames` that `--column` gives.

    `metric` is the heading that `--metric` gives, if any.
    """

    def __init__(self, renames: Mapping[str, str], metric: str | None) -> None:
        self._renames = {name_of(old.strip()): name_of(new.strip()) for old, new in renames.items()}
        self._as_typed = {name_of(old.strip()): old for old in renames}
        self._metric = metric and name_of(metric.strip())

    def is_header(self, cells: Sequence[str]) -> bool:
        """Returns whether `cells` hold several headings, one of which names a result or a cost."""
        if sum(map(bool, cells)) < 2:
            return False
        names = self._names(cells)
        facts = {_fact_and_divisor(name)[0] for name in names}
        return bool(
            facts & {"wins", *RATE_COLUMNS, "node_hours", ENERGY, Role.METRIC}
            or self._metric in names
            or any(is_metric_name(cell) and cell.count(" ") < 3 for cell in cells)
            or format_of(cells) is not PLAIN
        )

    def columns(self, headings: Sequence[str], tool: TableFormat, location: str) -> list[Column]:
        """Returns a column for each heading of a table of this `tool`'s format.

        Errors start with the header's `location`.
        """
        self._check_renames(headings)
        names = self._names(headings)
        if {"opponent", "side", "purpose"} <= set(names):
            raise InputError(
                f"{location}: this is a table of matches; import trials or checkpoints"
            )
        columns = [
            self._column(position, heading, name, tool)
            for position, (heading, name) in enumerate(zip(headings, names, strict=True))
        ]
        for column in columns:
            if column.role == Role.FACT and not column.is_chosen and column.name == ENERGY:
                parse_flag(location, column.heading, reject_milli_prefix)
        if "win_rate_low" in names:
            _order_our_export(columns, names.index("win_rate_low"))
        elif "checkpoint" not in names:
            for column in columns:
                if column.role == Role.FACT and column.name in AMBIGUOUS_COLUMNS:
                    column.role = Role.UNDECIDED
        _drop_repeats(columns, names, tool, location)
        return columns

    def _column(self, position: int, heading: str, name: str, tool: TableFormat) -> Column:
        own, lower = name_of(heading), heading.lower()
        if name in (Role.PARAMETER, Role.METRIC) and name != own:
            name, role = _without_prefix(heading, tool)[0], Role(name)
            return _named(position, heading, name, role, is_chosen=True)
        if not name or name in _DERIVED_COLUMNS:
            return Column(position, heading, name, Role.SKIPPED)
        is_chosen = own in self._renames or own in self._renames.values()
        role, facts = Role.UNDECIDED, _PLAIN_FACTS
        if is_chosen:
            written = name
        elif lower in tool.columns:
            written, name, facts = heading, tool.columns[lower], set(FACT_TYPES)
        elif re.fullmatch(tool.skipped, lower):
            return Column(position, heading, name, Role.SKIPPED)
        else:
            written, prefixed = _without_prefix(heading, tool)
            role = prefixed or tool.others
            if role != Role.UNDECIDED:
                name, facts = _canonical(name_of(written)), _FACTS_BY_ROLE[role]
        fact, divisor = _fact_and_divisor(name)
        is_other_time = role == Role.METRIC and fact == "node_hours" and fact != name
        if fact in facts and not is_other_time:
            divisor = 100 if name in RATE_COLUMNS and "%" in heading else divisor
            return Column(position, heading, fact, Role.FACT, divisor, is_chosen=is_chosen)
        return _named(position, heading, written, role, is_chosen=is_chosen)

    def _names(self, headings: Sequence[str]) -> list[str]:
        """Returns our name for each heading. A rename may be written the wrong way round."""
        names = list(map(name_of, headings))
        backwards = {new: old for old, new in self._renames.items() if new and old not in names}
        ours = [self._renames.get(name, backwards.get(name, name)) for name in names]
        # A synonym such as `ties` is a count, unless it was renamed or the count has a column.
        return [
            usual if old not in self._renames and (usual := _canonical(name)) not in ours else name
            for old, name in zip(names, ours, strict=True)
        ]

    def _check_renames(self, headings: Sequence[str]) -> None:
        names = list(map(name_of, headings))
        for old, new in self._renames.items():
            if old not in names and not (new and new in names):
                fix = suggestion(old, filter(None, names))
                raise InputError(f"--column {self._as_typed[old]}: there is no such column; {fix}")


def name_of(heading: str) -> str:
    """Returns a heading as a name: `Win Rate (%)` is `win_rate_percent`, but `f(x)` stays."""
    letters = re.sub(r"[\s_()\[\]-]", "", heading.lower().replace("%", "percent"))
    if letters in _NAME_BY_LETTERS:
        return _NAME_BY_LETTERS[letters]
    is_words = re.fullmatch(r"\w[\w\s-]*", heading)
    return identifier(heading) if is_words else unicodedata.normalize("NFC", heading)


def parameter_name(written: str) -> str:
    """Returns the name of the parameter that is `written` so. No fact may have the same."""
    name = name_of(written)
    is_taken = name in IMPORTED_FACTS and name not in AMBIGUOUS_COLUMNS
    return f"{name}_parameter" if is_taken or name in _DERIVED_COLUMNS else name


def _named(position: int, heading: str, written: str, role: Role, *, is_chosen: bool) -> Column:
    """Returns a column that is no fact. A metric keeps its name as it is `written`."""
    name = written if role == Role.METRIC else parameter_name(written)
    return Column(position, heading, name, role, is_chosen=is_chosen)


def _without_prefix(heading: str, tool: TableFormat) -> tuple[str, Role | None]:
    """Returns `heading` without any prefix of the `tool`, and the role that the prefix gives."""
    for prefix, role in tool.prefixes.items():
        if heading.lower().startswith(prefix) and heading[len(prefix) :]:
            rest = heading[len(prefix) :]
            return heading if rest.isdecimal() else rest, role  # such as Optuna's values_0
    return heading, None


def _canonical(name: str) -> str:
    """Returns our own name for a count, a time or another fact that goes by `name`, or `name`."""
    if time := _TIME_HEADING.fullmatch(words_of(name)):
        return time.lastgroup or "duration"
    return count_name(name) or _SYNONYMS.get(name, name)


def _fact_and_divisor(name: str) -> tuple[str, float | None]:
    return _OTHER_UNITS.get(name, (name, 1))


def _order_our_export(columns: list[Column], first_result: int) -> None:
    """Gives the columns of our export their roles: parameters come first, and metrics last."""
    for column in columns:
        is_ours = column.role == Role.FACT and (
            column.is_chosen or name_of(column.heading) == column.name
        )
        is_ours = is_ours and column.name in IMPORTED_FACTS
        is_early = column.position < first_result
        if column.role == Role.SKIPPED or (
            is_ours and not (is_early and column.name in AMBIGUOUS_COLUMNS)
        ):
            continue
        if not column.is_chosen:
            column.name, column.divisor = column.heading, 1
            column.role = Role.PARAMETER if is_early else Role.METRIC


def _drop_repeats(
    columns: list[Column], names: Sequence[str], tool: TableFormat, location: str
) -> None:
    """Keeps one column for each fact, and raises if two columns have one name.

    A fact in our own unit comes first, and then what the `tool` lists first.
    """
    listed = list(tool.columns)

    def rank(column: Column) -> tuple[bool, bool, int, bool]:
        lower, own = column.heading.lower(), name_of(_without_prefix(column.heading, tool)[0])
        place = listed.index(lower) if lower in listed else len(listed)
        return not column.is_chosen, own != column.name, place, column.divisor is None

    kept: dict[tuple[bool, str], Column] = {}
    for column in sorted((each for each in columns if each.role != Role.SKIPPED), key=rank):
        if (first := kept.setdefault((column.role == Role.METRIC, column.name), column)) is column:
            continue
        if column.role == Role.FACT and names[column.position] != names[first.position]:
            column.skip(f"{first.heading} gives the same")
        else:
            places = sorted([first.position + 1, column.position + 1])
            raise InputError(
                f"{location}: columns {places[0]} and {places[1]} are both "
                f"'{names[column.position]}'; rename or remove one"
            )
