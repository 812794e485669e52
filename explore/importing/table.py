"""Turns a sheet into trials, checkpoints and an objective, and names all its mistakes at once."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from engines.player_specs import RANDOM
from engines.result_names import complete_counts
from explore.errors import InputError, suggestion
from explore.importing import sources
from explore.importing.cells import NOT_FINITE, CellReader
from explore.importing.formats import (
    NOT_STARTED,
    OPTUNA,
    OURS,
    PLAIN,
    STATES,
    Role,
    TableFormat,
    format_of,
)
from explore.importing.headings import ENERGY, STEP_HOURS, TIME_FACTS, Column, HeadingMap, name_of
from explore.importing.roles import HOLDS_DATES, RoleFinder, Runs
from explore.importing.sheet import Sheet, SheetRow, row_location
from explore.store.database import ImportedRow
from explore.store.schema import COMPLETE, FAILED, IMPORTED_FACTS, PRUNED
from measure.objective import MINIMIZE, Objective, has_word, preference, usual_direction
from measure.results import COUNT_COLUMNS, RATE_COLUMNS
from measure.text import MAX_LISTED, format_list, join_words, pluralize
from measure.units import SECONDS_PER_HOUR

_TOTAL_LABEL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_SUMMARY_LABEL = re.compile(r"(sum|mean|average):?", re.IGNORECASE)


class ImportOptions(NamedTuple):
    """What the user says of a table. The fields are the flags of `import`."""

    columns: Mapping[str, str]
    encoding: str | None
    source: str | None
    metric: str | None
    direction: str | None
    opponent: str | None
    games: int | None
    node_cores: int | None


class ImportedTable(NamedTuple):
    """The runs in a table, and how it was read."""

    sheet: Sheet  # with the rows that were used
    tool: TableFormat
    columns: list[Column]
    rows: list[ImportedRow]  # in order of trial and checkpoint
    objective: Objective | None  # None if nothing can rank the runs
    opponent: str | None  # if one is named
    notes: list[str]  # on what was left out or assumed


def read_table(path: Path, options: ImportOptions, study: str) -> ImportedTable:
    """Reads the runs at `path` for the new `study`. Raises InputError if anything is unclear."""
    headings = HeadingMap(options.columns, options.metric)
    sheet = sources.read_sheet(path, headings.is_header, options.encoding, options.source, study)
    tool = format_of(sheet.header.cells)
    sheet = sources.with_nested_columns(sheet, tool)
    columns = headings.columns(sheet.header.cells, tool, row_location(path, sheet.header.number))
    return _TableReader(sheet, tool, columns, options).read()


class _TableReader:
    """Takes one sheet through the steps of `read`."""

    def __init__(
        self, sheet: Sheet, tool: TableFormat, columns: list[Column], options: ImportOptions
    ) -> None:
        self._tool, self._columns, self._options = tool, columns, options
        self._location = row_location(sheet.path, sheet.header.number)
        self._notes: list[str] = []
        self._mistakes: list[tuple[int, str]] = []  # a row's place, and what is wrong with it
        rows, skipped = list(sheet.rows), list(sheet.skipped)
        while tool is PLAIN and len(rows) > 2 and _is_total(rows[-1], rows[:-1], columns):
            skipped.append(rows.pop())
        if skipped:
            numbers = format_list(sorted(row.number for row in skipped))
            word = "row" if len(skipped) == 1 else "rows"
            self._notes.append(f"Left out, as notes or sums: {word} {numbers}.")
        _check_unnamed_columns(sheet.path, sheet.header, rows)
        self._sheet = sheet._replace(rows=rows)
        self._reader = CellReader(self._sheet, tool, columns)

    def read(self) -> ImportedTable:
        chosen = self._chosen_metric()
        opponent = self._select_rows()
        roles = self._decide_roles(chosen)
        runs = roles.find_runs(self._location)
        roles.decide_the_rest(runs)
        self._look_for_cost(runs)
        rows = self._parse_rows()
        self._raise_if_any()
        self._complete_costs(rows)
        self._complete_results(rows)
        self._raise_if_any()
        objective = self._objective(rows, chosen)
        trials = self._trials(rows, runs, objective, shifts_zero=roles.is_progress_implied)
        self._raise_if_any()
        stored = [rows[place] for trial in trials for place in trial]
        for name in self._facts.keys() - IMPORTED_FACTS.keys():
            for row in stored:
                row.facts.pop(name, None)
        sheet, tool, columns = self._sheet, self._tool, self._columns
        return ImportedTable(sheet, tool, columns, stored, objective, opponent, self._notes)

    @property
    def _facts(self) -> dict[str, Column]:
        return {column.name: column for column in self._columns if column.role == Role.FACT}

    def _cells(self, column: Column) -> list[str]:
        return [row.cells[column.position] for row in self._sheet.rows]

    def _values(self, column: Column) -> list[Any]:
        """Returns the values of `column`, with None for those that are missing or are mistakes."""
        cells, values, errors = self._cells(column), {}, {}
        parse = self._reader.parser(column, cells)
        for cell in set(cells):
            try:
                values[cell] = parse(cell)
                if (
                    values[cell] is None
                    and column.role == Role.PARAMETER
                    and self._reader.is_error(cell)
                ):
                    fix = f"mend it, or leave the column out with --column '{column.heading}='"
                    raise ValueError(f"{cell} is a spreadsheet's error, and no value; {fix}")
            except ValueError as error:
                errors[cell] = f"{column.heading}: {error}"
        if errors:
            self._mistakes += ((n, errors[cell]) for n, cell in enumerate(cells) if cell in errors)
        return list(map(values.get, cells))

    def _raise_if_any(self) -> None:
        if not self._mistakes:
            return
        path, rows = self._sheet.path, self._sheet.rows
        listed = sorted(self._mistakes, key=lambda mistake: mistake[0])[:MAX_LISTED]
        lines = [f"{row_location(path, rows[place].number)}: {text}" for place, text in listed]
        if unlisted := len(self._mistakes) - len(listed):
            lines.append(f"And {pluralize(unlisted, 'more mistake')}.")
        raise InputError("\n".join([*lines, "Nothing was imported."]))

    # Which rows and columns count

    def _chosen_metric(self) -> Column | None:
        """Returns the column that `--metric` names, or the lone rate that `--direction` is for."""
        if (metric := self._options.metric) is None:
            facts = self._facts
            is_bare = self._options.direction and not (
                facts.keys() & {"wins", "games"} or self._options.games
            )
            return next((facts[name] for name in RATE_COLUMNS if is_bare and name in facts), None)
        by_name = {name_of(c.name): c for c in self._columns if c.role != Role.SKIPPED}
        by_name |= {name_of(c.heading): c for c in self._columns if c.heading}
        if (name := name_of(metric.strip())) in by_name:
            return by_name[name]
        if name in RATE_COLUMNS and "wins" in self._facts:
            return None
        raise InputError(f"--metric {metric}: there is no such column; {suggestion(name, by_name)}")

    def _select_rows(self) -> str | None:
        """Leaves out the rows that are no runs of their own. Returns the results' opponent."""
        facts, opponent = self._facts, self._options.opponent
        if ids := facts.get("id"):
            parents = set(self._cells(facts["parent"])) - {""} if "parent" in facts else set()
            is_step = re.compile(self._tool.skipped_ids).fullmatch
            self._keep([not is_step(each) for each in self._cells(ids)], "steps of a job")
            self._keep([each not in parents for each in self._cells(ids)], "parents of other runs")
        if state := facts.get("state"):
            words = (STATES.get(cell.lower()) for cell in self._cells(state))
            self._keep([word != NOT_STARTED for word in words], "runs that never started")
        if column := facts.get("opponent"):
            names = self._values(column)
            self._raise_if_any()
            named = [name for name in dict.fromkeys(names) if name]
            if opponent is None and named:
                opponent = RANDOM if RANDOM in named else named[0]
                if len(named) > 1 and opponent != RANDOM:
                    raise InputError(
                        f"{self._location}: its results are against {format_list(named)}, which do "
                        f"not compare. Choose one with --opponent, or say --column "
                        f"'{column.heading}=parameter'. Nothing was imported."
                    )
            if opponent and named:
                wanted = opponent.casefold()
                if wanted not in map(str.casefold, named):
                    fix = suggestion(opponent, named)
                    raise InputError(f"--opponent: no row is against '{opponent}'; {fix}")
                is_kept = [name is None or name.casefold() == wanted for name in names]
                self._keep(is_kept, f"against others than {opponent} (see --opponent)")
        return opponent

    def _keep(self, is_kept: Sequence[bool], others: str) -> None:
        if count := is_kept.count(False):
            self._notes.append(f"{pluralize(count, 'row')} left out, as {others}.")
            self._sheet = self._sheet._replace(
                rows=[*itertools.compress(self._sheet.rows, is_kept)]
            )
        if not self._sheet.rows:
            raise InputError(f"{self._location}: all its rows are {others}")

    def _decide_roles(self, chosen: Column | None) -> RoleFinder:
        options, columns = self._options, self._columns
        cells = {
            c.position: self._cells(c) for c in columns if c.role != Role.SKIPPED or c is chosen
        }
        if not cells:
            raise self._nothing_to_import()
        is_counted = chosen and chosen.role == Role.FACT and chosen.name in RATE_COLUMNS
        if is_counted and not options.direction:
            chosen = None
        if self._tool is OPTUNA:
            self._find_counted_value()
        roles = RoleFinder(columns, cells, self._reader, self._tool)
        roles.decide_by_name(chosen, has_games=options.games is not None)
        return roles

    def _find_counted_value(self) -> None:
        """Takes Optuna's `value` for a win rate, if it is a whole number of wins in the games."""
        facts, options = self._facts, self._options
        value = next((c for c in self._columns if c.heading == "value" and not c.is_chosen), None)
        is_free = not (
            options.metric or options.direction or facts.keys() & {"wins", *RATE_COLUMNS}
        )
        if not (value and is_free and ("games" in facts or options.games)):
            return
        games = (
            self._values(facts["games"]) if "games" in facts else itertools.repeat(options.games)
        )
        rates = self._values(Column(value.position, value.heading, "value", Role.METRIC))
        pairs = [(rate, n) for rate, n in zip(rates, games, strict=False) if rate is not None]
        are_counted = all(n and 0 <= r <= 1 and abs(r * n - round(r * n)) < 1e-6 for r, n in pairs)
        if are_counted and self._sheet.directions.get("value") != MINIMIZE:
            value.role, value.name, value.reason = Role.FACT, "win_rate", "it counts whole games"

    def _look_for_cost(self, runs: Runs) -> None:
        """Names a column that may be the cost of a plain table's `runs`, if it has no other.

        It raises if that column would otherwise be lost, or make a design of each run.
        """
        if self._tool is not PLAIN or self._facts.keys() & {*TIME_FACTS, "train_seconds"}:
            return
        for column in (each for each in self._columns if not each.is_chosen):
            if not has_word(column.heading, "time", "seconds", "secs", "minutes", "hours"):
                continue
            flag = f"--column '{column.heading}="
            is_distinct = len(set(self._cells(column))) >= len(runs) > 2
            if column.name == "time" and is_distinct and column.reason != HOLDS_DATES:
                raise InputError(
                    f"{self._location}: {column.heading} may be a cost, a time of day or a "
                    f"setting. For a cost, say {flag}duration', or =seconds if it has no unit. "
                    f"Otherwise say {flag}parameter' or {flag}'. Nothing was imported."
                )
            if column.role == Role.METRIC:
                self._notes.append(
                    f"If {column.heading} is the cost, say {flag}seconds', or =step_seconds if it "
                    "is the time of one row."
                )

    def _nothing_to_import(self) -> InputError:
        advice = self._tool.advice or "Name a result with --metric, or a cost with --column."
        return InputError(f"{self._location}: it has neither a result nor a cost. {advice}")

    # Their values

    def _parse_rows(self) -> list[ImportedRow]:
        rows = [ImportedRow({}, {}) for _ in self._sheet.rows]
        for column in self._columns:
            if column.role == Role.SKIPPED:
                continue
            name, known = column.name, zip(rows, self._values(column), strict=True)
            for row, value in (pair for pair in known if pair[1] is not None):
                if column.role == Role.PARAMETER:
                    row.design[name] = value
                elif column.role == Role.FACT:
                    row.facts[name] = value
                else:
                    row.facts.setdefault("metrics", {})[name] = value
        return rows

    def _complete_costs(self, rows: list[ImportedRow]) -> None:
        """Works out each row's node-hours from its times, and from the nodes that it held."""
        names, node_cores = self._facts.keys(), self._options.node_cores
        if node_cores and "cpus" not in names:
            raise InputError("--node-cores: it is for a table of sacct's that has AllocCPUS")
        if names & {"nodes", "cpus"} and not node_cores:
            held = "whole nodes" if "nodes" in names else "one whole node"
            self._notes.append(
                f"Each job is charged {held}. --node-cores N charges its CPUs' share."
            )
        if self._tool is PLAIN and "node_hours" in names:
            return
        for _, facts in rows:
            if "node_hours" not in facts and {"start", "end"} <= facts.keys():
                facts["node_hours"] = max(0, facts["end"] - facts["start"]) / SECONDS_PER_HOUR
            if "node_hours" not in names and "train_seconds" in facts:
                facts["node_hours"] = facts["train_seconds"] / SECONDS_PER_HOUR
            if "node_hours" in facts:
                share = facts["cpus"] / node_cores if node_cores and "cpus" in facts else None
                facts["node_hours"] *= facts.get("nodes", 1) if share is None else share
            if "id" in names and facts.get(ENERGY) == 0 and facts.get("node_hours"):
                del facts[ENERGY]  # sacct writes 0 where no energy is gathered

    def _complete_results(self, rows: list[ImportedRow]) -> None:
        names, games = set(self._facts), self._options.games
        if not names & {"wins", *RATE_COLUMNS}:
            if games:
                raise InputError("--games: the table has no wins, win_rate or score")
            return
        for place, (_, facts) in enumerate(rows):
            if games and facts.keys() & {"wins", *RATE_COLUMNS}:
                facts.setdefault("games", games)
            try:
                _complete_results(facts, names)
            except ValueError as error:
                self._mistakes.append((place, str(error)))

    # The objective

    def _objective(self, rows: list[ImportedRow], chosen: Column | None) -> Objective | None:
        """Returns what ranks the runs, or None with a note if the table does not say."""
        metrics = [column for column in self._columns if column.role == Role.METRIC]
        results = [facts for _, facts in rows if "games" in facts]
        if chosen not in metrics:
            chosen = None if self._options.metric else self._stated_metric(rows, metrics, results)
        if chosen is None and results:
            return Objective(self._counted_metric(results))
        if chosen is None and not (chosen := self._likeliest_metric(metrics)):
            return None
        known = self._sheet.directions.get(chosen.heading) or usual_direction(chosen.name)
        if direction := self._options.direction or known:
            return Objective(chosen.name, direction=direction)
        doubt = f"nothing says whether a higher {chosen.name} is better, or a lower"
        self._note_doubt(doubt, "--direction maximize or --direction minimize")
        return None

    def _stated_metric(
        self, rows: list[ImportedRow], metrics: list[Column], results: list[dict[str, Any]]
    ) -> Column | None:
        """Returns the metric that the table's own tool ranked by, unless that is a counted rate.

        If another metric has the same values and a name that says more, it returns that.
        """

        def values(name: str) -> list[Any]:
            return [facts.get("metrics", {}).get(name) for _, facts in rows]

        if self._tool is OURS:
            stated = [facts.get("objective") for _, facts in rows]
            return next((c for c in metrics if any(stated) and values(c.name) == stated), None)
        own = [c for c in metrics if re.match(r"values?(_|$)", c.heading) and self._tool is OPTUNA]
        if not own:
            return None
        stated, has_direction = values(own[0].name), own[0].heading in self._sheet.directions
        won = [f.get("win_rate", f.get("wins", -1) / f["games"]) for f in results]
        if results and (not has_direction or won == [each for each in stated if each is not None]):
            return None
        twins = (c for c in metrics if usual_direction(c.name) and values(c.name) == stated)
        return own[0] if has_direction else next(twins, own[0])

    def _counted_metric(self, results: list[dict[str, Any]]) -> str:
        """Returns `score` if it is asked for, a row has no win rate, or our export went by it."""
        if self._options.direction == MINIMIZE:
            raise InputError("--direction: a rate of wins is maximized; name another with --metric")
        if self._options.metric:
            return "score" if name_of(self._options.metric) == "score" else "win_rate"
        if not all("wins" in facts or "win_rate" in facts for facts in results):
            return "score"
        is_objective = all("score" in f and f["score"] == f.get("objective") for f in results)
        return "score" if is_objective and any(f.get("draws") for f in results) else "win_rate"

    def _likeliest_metric(self, metrics: list[Column]) -> Column | None:
        """Returns the metric that says most of a player's strength, if one does."""
        if not metrics:
            if not self._facts.keys() & {
                "wins",
                *RATE_COLUMNS,
                "node_hours",
                STEP_HOURS,
                "start",
                "train_seconds",
                ENERGY,
            }:
                raise self._nothing_to_import()
            return None
        named = [column for column in metrics if usual_direction(column.name)] or metrics
        best = min(preference(column.name) for column in named)
        tied = [c for c in named if preference(c.name) == best or not usual_direction(c.name)]
        if len(tied) > 1:
            names = join_words([column.name for column in tied[:MAX_LISTED]], "or")
            self._note_doubt(f"it may be ranked by {names}", "--metric NAME")
            return None
        return tied[0]

    def _note_doubt(self, doubt: str, flag: str) -> None:
        """Raises for a `doubt` about the objective, or in a tool's own table only notes it."""
        if self._tool is PLAIN or self._options.metric:
            raise InputError(f"{self._location}: {doubt}; say {flag}. Nothing was imported.")
        self._notes.append(
            f"The runs are not ranked, since {doubt}. To rank them, import them again under "
            f"another --study, with {flag}."
        )

    # Trials

    def _trials(
        self, rows: list[ImportedRow], runs: Runs, objective: Objective | None, *, shifts_zero: bool
    ) -> Runs:
        """Puts the `runs` and their rows in order, and gives rows their trial, state and repeat."""
        if self._tool.is_log and "checkpoint" not in self._facts:
            for run in runs:
                for number, place in enumerate(run if len(run) > 1 else (), 1):
                    rows[place].facts["checkpoint"] = number
        is_numbered = all("trial" in facts for _, facts in rows)
        if shifts_zero and any(f["checkpoint"] == 0 and f.get("node_hours") != 0 for _, f in rows):
            for _, facts in rows:  # its first epoch is 0, and ours is the untrained model
                facts["checkpoint"] += 1
        for run in (run for run in runs if len(run) > 1):
            self._order_checkpoints(rows, run)
        self._finish_states(rows, runs, objective)
        repeats = Counter[tuple[Any, ...]]()
        for index, run in enumerate(runs):
            design, last = tuple(rows[run[-1]].design.items()), rows[run[-1]].facts
            if STEP_HOURS in last:
                steps = (rows[place].facts.get(STEP_HOURS, 0) for place in run)
                for place, hours in zip(run, itertools.accumulate(steps), strict=True):
                    rows[place].facts["node_hours"] = hours
            shared = {
                "trial": last["trial"] if is_numbered else index,
                "state": last.get("state", COMPLETE),
                "repeat": last.get("repeat", repeats[design]),
            }
            for place in run:
                rows[place].facts.update(shared)
            repeats[design] += 1
        return sorted(runs, key=lambda run: rows[run[0]].facts["trial"])

    def _order_checkpoints(self, rows: list[ImportedRow], run: list[int]) -> None:
        if self._tool.is_log:  # a trial that was restored has logged some checkpoints twice
            run[:] = {rows[place].facts.get("checkpoint"): place for place in run}.values()
        run.sort(key=lambda place: rows[place].facts.get("checkpoint", -1))
        for earlier, later in itertools.pairwise(run):
            if conflict := _conflict(rows[earlier], rows[later]):
                number = self._sheet.rows[earlier].number
                self._mistakes.append(
                    (later, f"it is of the same trial as row {number}, {conflict}")
                )
        for cost in ("node_hours", ENERGY):  # a crash may leave a last row without them
            if known := [rows[place].facts[cost] for place in run if cost in rows[place].facts]:
                rows[run[-1]].facts.setdefault(cost, known[-1])

    def _finish_states(
        self, rows: list[ImportedRow], runs: Runs, objective: Objective | None
    ) -> None:
        """Says why runs failed, and finds those that stopped early though their state does not."""
        facts, sheet = self._facts, self._sheet
        metric = next((c for c in self._columns if objective and c.name == objective.metric), None)
        ends = [(rows[run[-1]].facts, sheet.rows[run[-1]].cells) for run in runs]
        is_any_done = any(last.get("is_done") for last, _ in ends)
        longest = max(last.get("checkpoint", 0) for last, _ in ends) if is_any_done else 0
        for last, cells in ends:
            state = last.get("state", COMPLETE)
            if state == NOT_STARTED:
                last["state"] = FAILED
            elif state == FAILED and "failure" not in facts:
                last["failure"] = cells[facts["state"].position]
            elif state == COMPLETE and metric and cells[metric.position].lower() in NOT_FINITE:
                last |= {
                    "state": FAILED,
                    "failure": f"its {metric.name} ended as {cells[metric.position]}",
                }
            elif state == COMPLETE and last.get("checkpoint", 0) < longest:
                is_stopped = last.get("is_done")  # by its scheduler
                last |= (
                    {"state": PRUNED}
                    if is_stopped
                    else {"state": FAILED, "failure": "it did not finish"}
                )


def _conflict(earlier: ImportedRow, later: ImportedRow) -> str | None:
    """Returns why two rows cannot be consecutive checkpoints of a trial, or None if they can."""
    if earlier.design != later.design:
        return (
            "but has other parameters; if trials are numbered by design, add --column trial=repeat"
        )
    if earlier.facts.get("checkpoint") in (None, later.facts.get("checkpoint")):
        return "and not of another checkpoint; give each run its own trial or repeat"
    for cost in ("node_hours", ENERGY):
        if later.facts.get(cost, float("inf")) < earlier.facts.get(cost, 0):
            return (
                "but later and cheaper; a checkpoint's cost is all that its trial had cost by "
                "then. For the time of one row, say --column seconds=step_seconds"
            )
    return None


def _complete_results(facts: dict[str, Any], column_names: set[str]) -> None:
    """Fills in the results that follow from the others, and raises ValueError if any disagree."""
    rates = {name: facts.pop(name) for name in RATE_COLUMNS if name in facts}
    has_lost_all = facts.get("wins") == 0 and facts.get("games")
    if not (rates or has_lost_all or any(facts.get(name) for name in COUNT_COLUMNS)):
        for name in (*COUNT_COLUMNS, "games"):  # a run with no result
            facts.pop(name, None)
        return
    counts = {name: facts[name] for name in (*COUNT_COLUMNS, "games") if name in facts}
    if "games" not in counts and "losses" not in counts:
        raise ValueError(
            "the number of games is unknown; give games, or wins, draws and losses, or say "
            "--games N. To rank by a rate as a plain number, say --direction maximize"
        )
    facts |= complete_counts(counts, has_draws="draws" in column_names)
    games = facts["games"]
    if "wins" not in facts and not rates:
        raise ValueError("the wins are missing")

    if (rate := rates.get("win_rate")) is not None:
        wins = facts.get("wins", round(rate * games))
        if _rounds_to(Decimal(wins) / games, rate):  # then the count is kept, which is exact
            facts["wins"] = wins
            del rates["win_rate"]
        elif "wins" in facts:
            raise ValueError(f"{wins} wins in {games} games is not a win rate of {rate}")
    facts |= {name: float(rate) for name, rate in rates.items()}


def _rounds_to(exact: Decimal, written: Decimal) -> bool:
    places = min(12, max(2, -int(written.as_tuple().exponent)))
    return abs(exact - written) <= Decimal(10) ** -places / 2


def _is_total(last: SheetRow, above: list[SheetRow], columns: Sequence[Column]) -> bool:
    """Returns whether the `last` row sums up those `above`, rather than being a run.

    Such a row has a label of its own in its first cell. But `mean` and `sum` may be a parameter's
    values, so unless the label is "total", the row must also set no other parameter.
    """
    label = last.cells[0]
    if any(label == row.cells[0] for row in above):
        return False
    if _TOTAL_LABEL.fullmatch(label):
        return True
    parameters = [c.position for c in columns[1:] if c.role in (Role.UNDECIDED, Role.PARAMETER)]
    if any(last.cells[i] for i in parameters):
        return False
    if parameters and _SUMMARY_LABEL.fullmatch(label):
        return True

    def count(cell: str) -> int:
        return int(re.sub(r"[^0-9]", "", cell)[:20] or 0)

    counts = [c.position for c in columns if c.name in (*COUNT_COLUMNS, "games")]
    sums = [sum(count(row.cells[i]) for row in above) for i in counts]
    return not label[:1].isdigit() and any(sums) and sums == [count(last.cells[i]) for i in counts]


def _check_unnamed_columns(path: Path, header: SheetRow, rows: list[SheetRow]) -> None:
    """Raises for a value with no heading, except in a data frame's index in the first column."""
    for position in (i for i, heading in enumerate(header.cells) if not heading):
        for row in rows:
            cell = row.cells[position]
            if cell and not (position == 0 and cell.isdecimal()):
                location = row_location(path, row.number)
                raise InputError(f"{location}: column {position + 1} has a value, but no heading")
