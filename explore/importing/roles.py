"""Decides which rows of a table are one run, and what its undecided columns hold.

A column is a parameter unless something speaks against that: it has the name of a metric, it
changes within a run, or it only tells runs apart, as a name, a date or a job's id does.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import median
from typing import TypeAlias

from explore.errors import InputError
from explore.importing.cells import CellReader, declared_choices, is_number, parse_state
from explore.importing.formats import OURS, PLAIN, Role, TableFormat
from explore.importing.headings import RESULT_FACTS, Column, name_of
from measure.objective import has_word, is_metric_name, words_of
from measure.results import RATE_COLUMNS

Cells: TypeAlias = Mapping[int, Sequence[str]]  # each column's, by its position
Runs: TypeAlias = list[list[int]]  # the rows of each run, by their places in the table

HOLDS_DATES = "it holds dates"  # a reason to skip a column
# What a log calls its count of training, the likeliest first. The plurals are parameters.
_PROGRESS_NAMES = ("iteration", "iter", "epoch", "generation", "step", "global_step", "_step")
# Words that make a parameter of a name such as `value_loss_weight`.
_SETTING_WORDS = (
    *("weight", "coef", "coeff", "coefficient", "scale", "scaling", "factor", "lambda", "decay"),
    *("threshold", "target", "type", "fn", "function", "bonus", "penalty", "clip", "shaping"),
    *("margin", "gamma", "discount"),
)
_PARAMETER_WORDS = (
    *_SETTING_WORDS,
    *("lr", "learning", "dropout", "momentum", "temperature", "puct", "cpuct", "alpha", "beta"),
    *("eps", "epsilon", "size", "wd", "noise", "ratio"),
)
# Headings that never name a parameter, and those that do not if each run has a value of its own.
_RECORD_HEADING = re.compile(
    r"_((start|end)_(time|date)|(created|updated|finished)_(at|on)|date|timestamp"
    r"|(job|run|slurm_job|trial)_?id|pid|uuid|url|host|hostname)_"
)
_REMARK_WORDS = ("note", "notes", "comment", "comments")
_LABEL_WORDS = (
    *("name", "id", "run", "job", "path", "dir", "folder", "file", "hash", "commit", "experiment"),
    *("label", *_REMARK_WORDS),
)
_DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?\b.*|\d{4}-\d\d-\d\dT.*|\d\d?([/.])\d\d?\2\d{4}\b.*")
_MANY_RUNS = 6  # with fewer, it is no surprise that each has a value of its own
_MIN_JOB_ID, _ROUND_DIGITS = 10_000, 3
_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?")
_MIN_COST_GROWTH = 0.25  # of a running cost, as a share of the growth of the training


class RoleFinder:
    """Gives each of a table's `columns` its last role, from their `cells`."""

    def __init__(
        self, columns: Sequence[Column], cells: Cells, reader: CellReader, tool: TableFormat
    ) -> None:
        self._columns, self._cells, self._reader, self._tool = columns, cells, reader, tool
        self._size = len(next(iter(cells.values())))
        self.is_progress_implied = False  # whether `checkpoint` is a column with another name

    def facts(self) -> dict[str, Column]:
        """Returns the columns that hold facts, by name."""
        return {column.name: column for column in self._columns if column.role == Role.FACT}

    def decide_by_name(self, metric: Column | None, *, has_games: bool) -> None:
        """Finds the metrics and records that their headings give away.

        `metric` is the column that must be read as a plain number, and `has_games` is whether the
        user has given the number of games.
        """
        if metric:
            self._make_metric(metric)
        facts = self.facts()
        has_counts = "wins" in facts and (has_games or facts.keys() & {"games", "losses", "draws"})
        if self._tool is not PLAIN and not (has_games or has_counts or "games" in facts):
            for name in facts.keys() & {"wins", *RATE_COLUMNS}:
                self._make_metric(facts[name], "the number of games is unknown; see --games")
        if (score := facts.get("score")) and self._tool is not PLAIN and self._exceeds_one(score):
            self._make_metric(score)
        has_result = bool(self.facts().keys() & {"wins", *RATE_COLUMNS})
        for column in self._columns:
            if column.role == Role.FACT and column.name in RESULT_FACTS and not has_result:
                self._make_metric(column)
            if column.role == Role.METRIC and not column.is_chosen and column is not metric:
                if not self._are_numbers(column) and self._tool is not OURS:
                    column.skip("it holds no numbers")
            elif column.role == Role.UNDECIDED and not column.is_chosen:
                self._decide_one(column, has_result=has_result)
            elif column.role == Role.UNDECIDED and self._is_renamed_metric(column):
                self._make_metric(column)

    def find_runs(self, location: str) -> Runs:
        """Returns the runs, and takes the columns that change within one from the parameters."""
        facts = self.facts()
        progress = facts.get("checkpoint") or self._implied_progress()
        if "trial" in facts and not any(
            map(self._reader.is_missing, set(self._of(facts["trial"])))
        ):
            runs = self._group([facts["trial"]])
            if self._tool.is_log or (progress and not self._clashes(runs, progress)):
                self._take_varying(runs, progress)
        elif progress:
            runs = self._group_by_parameters(progress)
            if progress.role == Role.FACT or not self._clashes(runs, progress):
                self._take_varying(runs, progress)
        else:
            return [[row] for row in range(self._size)]
        if progress and progress.role == Role.UNDECIDED:
            if len(runs) == self._size or self._clashes(runs, progress):
                return runs if "trial" in facts else [[row] for row in range(self._size)]
            self._check_running_cost(runs, progress, location)
            progress.role, progress.name = Role.FACT, "checkpoint"
            progress.reason, self.is_progress_implied = "it counts up within each run", True
        return runs

    def decide_the_rest(self, runs: Runs) -> None:
        """Makes parameters of the undecided columns, unless they only tell the `runs` apart."""
        for column in self._with(Role.UNDECIDED):  # in a log, these have served to find the runs
            if not column.is_chosen and _RECORD_HEADING.fullmatch(words_of(column.heading)):
                column.skip("it is a record of the run")
        kinds = (
            (Role.UNDECIDED,)
            if self._tool.has_true_parameters
            else (Role.UNDECIDED, Role.PARAMETER)
        )
        last_rows = [run[-1] for run in runs]
        values = {
            c.position: [self._of(c)[row] for row in last_rows]
            for c in self._with(Role.UNDECIDED, Role.PARAMETER)
        }
        counts = {position: len(set(cells)) for position, cells in values.items()}
        grid = [c for c in self._columns if 1 < counts.get(c.position, 0) < len(runs)]
        seeds = [column for name, column in self.facts().items() if name in ("seed", "repeat")]
        keys = zip(*([self._of(c)[row] for row in last_rows] for c in [*grid, *seeds]), strict=True)
        is_grid = bool(grid) and len(set(keys)) == len(runs)
        first_metric = min(
            (c.position for c in self._with(Role.METRIC)), default=len(self._columns)
        )
        for column in self._with(*kinds):
            cells = values[column.position]
            if column.is_chosen or counts[column.position] < max(2, len(runs)):
                continue
            has_others = sum(count > 1 for count in counts.values()) > 1
            if self._is_label(column, cells, has_others=has_others):
                column.skip("each run has its own")
                counts[column.position] = 0
            elif column.role == Role.UNDECIDED and self._may_be_measured(column, cells):
                is_listed_late = self._tool is not PLAIN and column.position > first_metric
                if is_listed_late or (is_grid and len(runs) >= _MANY_RUNS):
                    self._make_metric(column, "each run has its own")
        for column in self._with(Role.UNDECIDED):
            column.role = Role.PARAMETER

    def _of(self, column: Column) -> Sequence[str]:
        return self._cells[column.position]

    def _with(self, *roles: Role) -> list[Column]:
        return [column for column in self._columns if column.role in roles]

    def _known(self, column: Column) -> list[str]:
        return [cell for cell in set(self._of(column)) if not self._reader.is_missing(cell)]

    def _are_numbers(self, column: Column) -> bool:
        return self._reader.are_numbers(self._of(column))

    def _exceeds_one(self, column: Column) -> bool:
        return any(
            re.match(r"-|[2-9]|1\d|1\.0*[1-9]", cell) and "%" not in cell
            for cell in self._known(column)
        )

    def _make_metric(self, column: Column, reason: str = "") -> None:
        if column.role == Role.UNDECIDED and not column.is_chosen:
            column.name = column.heading
        column.role, column.reason = Role.METRIC, reason

    def _is_renamed_metric(self, column: Column) -> bool:
        is_objective = self._tool is not PLAIN and column.heading == "value"
        return (is_objective or _names_metric(column.name)) and self._are_numbers(column)

    def _decide_one(self, column: Column, *, has_result: bool) -> None:
        heading, known = column.heading, self._known(column)
        is_summary = self._tool is not PLAIN and (
            column.name in (*_PROGRESS_NAMES, "value") or "/" in heading
        )
        # Beside games, a few round values such as 1200 and 1500 were chosen, and not measured.
        is_set = has_result and 2 * len(known) <= self._size and not self._has_progress()
        is_set = is_set and all(len(cell.rstrip("0")) <= _ROUND_DIGITS for cell in known)
        if column.name == "status" and "state" not in self.facts() and _are_states(known):
            column.role, column.name = Role.FACT, "state"
        elif (is_summary or (_names_metric(heading) and not is_set)) and self._are_numbers(column):
            self._make_metric(column)
        elif _names_metric(heading) and 2 * sum(map(is_number, known)) > len(known) and not is_set:
            self._make_metric(column)  # whose other cells are then named as mistakes
        elif known and all(map(_DATE.fullmatch, known)):
            column.skip(HOLDS_DATES)
        elif has_word(heading, *_REMARK_WORDS) and "" in self._of(column):
            column.skip("it holds remarks on some runs")
        elif _RECORD_HEADING.fullmatch(words_of(heading)) and not self._has_progress():
            column.skip("it is a record of the run")

    def _has_progress(self) -> bool:
        return any(column.name in ("checkpoint", *_PROGRESS_NAMES) for column in self._columns)

    def _implied_progress(self) -> Column | None:
        """Returns the column that may count a run's training, if the table may be a log."""
        by_name = {c.name: c for c in self._with(Role.UNDECIDED) if not c.is_chosen}
        candidates = (by_name[name] for name in _PROGRESS_NAMES if name in by_name)
        counting = (c for c in candidates if all(map(_WHOLE_NUMBER.fullmatch, set(self._of(c)))))
        return next((c for c in counting if len(set(self._of(c))) > 1), None)

    def _group(self, keys: Iterable[Column]) -> Runs:
        groups: dict[Hashable, list[int]] = defaultdict(list)
        columns = [self._folded(column) for column in keys] or [[""] * self._size]
        for row, key in enumerate(zip(*columns, strict=True)):
            groups[key].append(row)
        return list(groups.values())

    def _folded(self, column: Column) -> list[Hashable]:
        """Returns the values of `column`, in which two spellings of one value are equal."""
        cells = self._of(column)
        parse, values = self._reader.parser(column, cells), dict[str, Hashable]()
        for cell in set(cells):
            try:
                values[cell] = parse(cell)
            except ValueError:  # which is reported when the column is read
                values[cell] = cell
        return [values[cell] for cell in cells]

    def _clashes(self, runs: Runs, progress: Column) -> int:
        """Returns how many rows have the `progress` of an earlier row of their run."""
        cells = self._of(progress)
        return sum(len(run) - len({cells[row] for row in run}) for run in runs)

    def _group_by_parameters(self, progress: Column) -> Runs:
        """Returns the runs of a log with no trial numbers.

        Text, seeds and our own parameters tell runs apart. Any other number does so only if two
        rows would otherwise be at the same `progress`. Last, a run ends if it counts anew.
        """
        facts, keys, numbers = self.facts(), self._with(Role.PARAMETER), list[Column]()
        keys += (facts[name] for name in ("repeat", "seed") if name in facts)
        for column in self._with(Role.UNDECIDED):
            known = self._known(column)
            is_ours = column.name in declared_choices() and all(map(str.isdecimal, known))
            is_text = not self._are_numbers(column) and (len(known) < self._size or self._size < 3)
            if column is not progress:
                (keys if column.is_chosen or is_ours or is_text else numbers).append(column)
        runs = self._group(keys)
        for column in sorted(numbers, key=lambda each: len(set(self._of(each)))):
            if not (clashes := self._clashes(runs, progress)):
                break
            finer = self._group([*keys, column])
            is_noise = 2 * len(finer) > self._size and len(set(self._of(progress))) > 1
            if self._clashes(finer, progress) < clashes and not (
                is_noise and self._restarts(runs, progress)
            ):
                keys, runs = [*keys, column], finer
        return self._restarts(runs, progress) or runs

    def _restarts(self, runs: Runs, progress: Column) -> Runs | None:
        """Returns `runs` cut where their `progress` starts anew, if that leaves no clash."""
        cells, pieces = self._of(progress), list[list[int]]()
        for run in runs:
            pieces.append(run[:1])
            for row in run[1:]:
                if cells[row] == cells[run[0]] and len(pieces[-1]) > 1:
                    pieces.append([])
                pieces[-1].append(row)
        return None if self._clashes(pieces, progress) else pieces

    def _take_varying(self, runs: Runs, progress: Column | None) -> None:
        """Makes a metric of each undecided column that changes within a run, or skips it."""
        for column in self._with(Role.UNDECIDED):
            if column is progress or column.is_chosen:
                continue
            values = self._folded(column)
            if any(values[row] != values[run[0]] for run in runs for row in run):
                if self._are_numbers(column) and not _RECORD_HEADING.fullmatch(
                    words_of(column.heading)
                ):
                    self._make_metric(column, "it changes within a run")
                else:
                    column.skip("it changes within a run")

    def _check_running_cost(self, runs: Runs, progress: Column, location: str) -> None:
        """Raises InputError unless the cost, if any, is a running one, by its `progress`."""
        if not (cost := self.facts().get("node_hours")):
            return
        steps, hours, growths = list(map(float, self._of(progress))), self._folded(cost), []
        for run in runs:
            points = sorted((steps[row], h) for row in run if isinstance(h := hours[row], float))
            if len(points) > 1 and points[-1][1]:
                (first_step, first), (last_step, last) = points[0], points[-1]
                has_fallen = any(b[1] < a[1] for a, b in itertools.pairwise(points))
                growths.append(
                    -1 if has_fallen else (1 - first / last) / (1 - first_step / last_step)
                )
        if growths and (min(growths) < 0 or median(growths) < _MIN_COST_GROWTH):
            raise InputError(
                f"{location}: {progress.heading} counts up as in a training log, but "
                f"{cost.heading} does not grow with it. If that is one row's time, say --column "
                f"'{cost.heading}=step_seconds'. If each row is a run, say --column "
                f"'{progress.heading}=parameter'. Nothing was imported."
            )

    def _is_label(self, column: Column, cells: Sequence[str], *, has_others: bool) -> bool:
        """Returns whether `cells`, which are all distinct, name runs and not designs."""
        has_label_word = has_word(column.heading, *_LABEL_WORDS)
        if all(map(str.isdecimal, cells)):
            numbers = list(map(int, cells))
            is_serial = min(numbers) >= _MIN_JOB_ID and max(numbers) < 2 * min(numbers)
            return has_label_word or (is_serial and has_others and len(cells) >= _MANY_RUNS)
        if self._are_numbers(column) or column.name in declared_choices():
            return False
        if has_label_word:  # a lone name is a design's, unless it only counts
            stems = Counter(re.sub(r"\d+", "", cell) for cell in cells)
            return has_others or len(stems) == 1 or name_of(column.heading) != "name"
        return has_others and len(cells) >= _MANY_RUNS

    def _may_be_measured(self, column: Column, cells: Sequence[str]) -> bool:
        is_setting = column.name in declared_choices() or has_word(column.name, *_PARAMETER_WORDS)
        return not is_setting and self._are_numbers(column)


def _names_metric(name: str) -> bool:
    return is_metric_name(name) and not has_word(name, *_SETTING_WORDS)


def _are_states(cells: Sequence[str]) -> bool:
    try:
        return bool(list(map(parse_state, cells)))
    except ValueError:
        return False
