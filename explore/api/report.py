"""`report`, `front` and `figures`: what follows from a study. They only read the database."""

import contextlib
import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from engines.games import is_same_game
from engines.settings import Setting
from explore.api import watch as watching
from explore.api.status import study_status
from explore.errors import InputError, suggestion
from explore.forecasting.full_space import price_full_space
from explore.space.profiles import load_node_profile
from explore.space.recipe import RECIPE_FILE, recipe_text
from explore.space.space import Space
from explore.store.artifacts import claim_report_folder, folder_name, read_weights
from explore.store.database import Database
from explore.store.filesystem import write_error
from explore.store.frames import read_frames
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath
from explore.store.matches import MatchStore
from explore.store.queries import stored_checkpoints, stored_trials
from explore.store.study import RecordedStudy, StoredStudy
from explore.units import parse_flag, parse_number, parse_rate, parse_setting
from measure.node import NodeProfile
from measure.standings import Standings
from reports import comparison
from reports.data import SPACE_FILE, NextCommands, Provenance, StudyData
from reports.findings import Findings, Goals
from reports.page import PageOptions, write_page
from reports.pooling import FRONT_COSTS
from reports.report import progress_text, report_json, report_plots, write_report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TARGET_ELO = Setting(0.0, "", low=-10_000, high=10_000)

_log = logging.getLogger(__name__)


def report(
    *,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
    target: float | str | None = None,
    target_elo: float | None = None,
    compare: Sequence[str] = (),
    node: StrPath | None = None,
    watch: bool = False,
    latex: bool = False,
) -> dict[str, Any]:
    """Writes a study's page, figures and tables. It only reads the database, so a sweep may run.

    Args:
        db: The database.
        study: The study. By default, the database's only one.
        out: The files go to a folder in this one, named for the study.
        target: The strength that is wanted: a rate as in `0.9` or `90%`, which is the default, or a
            value of any other metric.
        target_elo: A rating whose cost is to be forecast.
        compare: Studies to put side by side on one page instead.
        node: A node profile, whose power, PUE, grid and prices stand in for the study's own.
        watch: Whether to write the page again as the study's sweep goes on, and return when that
            ends. Meanwhile the page reloads itself.
        latex: Whether to write each table and figure for a paper too, in the folder `latex`.

    Returns:
        What `status` gives for the study, its `objective` and `axes`, and:

        - `answer`: the statements that the page opens with, each with `topic`, `text` and `items`.
        - `recommendation`: the design to build, or null. It has its `parameters`, and `expected`,
          `expected_low` and `expected_high` from its `held_out_seeds`, or from the model if those
          are 0. With 90% probability it is within `margin` of the best design tried, and
          `is_settled` says whether that is within the `tolerance`.
        - `best`: every design with a complete trial, best first. Each has its parameters, and
          `expected`, `expected_low` and `expected_high`: the model's mean for a new seed. From the
          space's own runs it has pooled counts and rates, `win_rate_low` and `_high`, mean costs,
          `trials`, `seeds`, `lost_seeds` (failed or pruned) and `untrained_win_rate`. It also has
          `finals_seeds`, `may_be_best`, `chance_best`, `fresh_win_rate` with its interval,
          `fresh_games` and `fresh_seeds`. A rollout player has `games_per_second` and
          `joules_per_game`.
        - `playoff`: the opponents of a play-off, if one has been played. `best` is then in the
          order of `playoff_score`, with `_low` and `_high`, on which chances and effects rest too.
        - `horizon`: the multiple of the budget at which designs are ranked, by `objective.at`. The
          `expected` of `best` and `recommendation`, the chances and the effects are all there.
        - `is_sure`: whether the winner is sure. `seed_spread`: whether the spread between seeds is
          `measured`, `estimated` or `unknown`.
        - `by_side` and `transfer`: the best design's games, with `opponent`, `side` (a colour),
          counts, rates, `seeds`, and `is_fresh` or the `layout`.
        - `cross_table`: a league's finalists, with `player`, `opponent`, counts and rates. `best`
          is then in the order of `elo`, and adds `elo_low`, `elo_high`, `joules_per_move`,
          `on_front` and `chance_on_front`.
        - `pick`: the recommendation again, as `strategy`, `parameters`, `strength`, and its `_low`
          and `_high`. It is null for a grid.
        - `is_self_reported`: whether the results are a trainer's own word.
        - `pareto`, `pareto_energy` and `pareto_thinking`: each front, cheapest first, with
          parameters, `checkpoint`, `expected` and its interval, results, the costs of training
          and `chance_on_front`.
        - `target`, and `cheapest`: the point with the fewest node-hours that is expected to reach
          it.
        - `effects` and `interactions`: each `effect` with its interval, `p_value`, `matters`, and
          the values that are meant.
        - `regaining`: for each design with an origin, and for its twin with none, its parameters,
          `start` (`checkpoint` or `nothing`), `seeds`, the strengths `old`, `first` and `last`, and
          the `node_hours` and `energy_mwh` to regain the old strength, each with `_low` and
          `_high`. A cost is null if it is more than `trained_node_hours` or `trained_energy_mwh`.
        - `habits` and `features`, in the draft: a `habit`'s `share` with its interval and
          `by_chance`, for each `group` and `checkpoint`, and a `feature`'s `effect` and `weight`
          with their intervals.
        - `ratings`: the ladder. `scaling`: the mean design's `elo_per_tenfold` with its interval,
          and for each of the `goals` its cheapest `design`, `node_hours` with their interval, and
          `is_extrapolation`. It is null for a study that `extrapolate` refuses.
        - `full_space`: `runs`, `is_complete`, and `node_hours`, `node_years` and `energy_mwh` with
          90% intervals.
        - `cost_statement`: a paragraph on hardware, time, energy and CO2, for a paper.
        - `report` and `space_file`: the paths of the page and of the recommended design.

        Results are against the objective's opponent. Its `opponent` is null if a command or an
        import names none, and it has a `direction` if its metric is no rate. Any other metric's
        name replaces `win_rate` in the keys of intervals and of fresh and untrained results. A
        parameter with the name of one of these keys gets `_parameter` added.

        With `compare` there are `answer`, `report`, each study's first `best` and its `pareto` with
        a `study` column, and all of the above for each of `studies`.
    """
    elo = parse_flag("--target-elo", target_elo, lambda text: parse_setting(text, _TARGET_ELO))
    folder = Path(out).expanduser()
    database, profile = Database(db), None if node is None else load_node_profile(node)
    if compare and watch:
        raise InputError("--watch: it follows one study, and not a comparison")
    if compare:
        names = [*filter(None, [study]), *compare]
        return _compare(database, names, target, elo, folder, profile, PageOptions(latex))

    def write(is_live: bool) -> dict[str, Any]:
        space = _readable_space(database, stored := database.study(name))
        data = load_study_data(database, stored, space, folder, profile)
        findings = Findings(data, Goals(parse_target(target, data), elo))
        options = (
            PageOptions(refresh_seconds=watching.REFRESH_SECONDS) if is_live else PageOptions(latex)
        )
        page = write_study_report(database, findings, folder, space, options)
        if is_live:
            _log.info("%s Its page is %s", progress_text(data), page)
            return {}
        return report_json(findings) | {"report": str(page), "space_file": recipe_path(page)}

    name = (first := database.study(study)).name
    return watching.watch(database, first, write) if watch else write(False)


def front(
    cost: str = "node_hours", *, db: StrPath = DEFAULT_DB, study: str | None = None
) -> pd.DataFrame:
    """Finds the Pareto front of strength against a cost.

    Args:
        cost: `node_hours`, `energy_mwh` or `think_seconds_per_move`.
        db: The database.
        study: The study. By default, the database's only one.

    Returns:
        A data frame with the columns of `report`'s `pareto`, cheapest first. It is empty if the
        cost is unknown.
    """
    if cost not in FRONT_COSTS:
        raise InputError(f"there is no cost '{cost}'; {suggestion(str(cost), FRONT_COSTS)}")
    findings = _load_findings(db, study)
    return findings.to_export(findings.front(cost), fixed=True).reset_index(drop=True)


def figures(
    *, db: StrPath = DEFAULT_DB, study: str | None = None, target: float | str | None = None
) -> dict[str, "Figure"]:
    """Draws the report's figures, and writes nothing.

    Args:
        db: The database.
        study: The study. By default, the database's only one.
        target: The strength that is wanted: a rate as in `0.9` or `90%`, which is the default, or a
            value of any other metric.

    Returns:
        Matplotlib figures by the names of their files, such as `pareto`. A notebook shows them.
    """
    from reports.plotting import draw_figure  # Matplotlib is slow to import

    findings = _load_findings(db, study, target)
    return {plot.name: draw_figure(plot) for plot in report_plots(findings)}


def parse_target(target: float | str | None, study: StudyData) -> float | None:
    """Returns `--target` as a value of the objective of `study`."""
    parse = parse_rate if study.is_rate else parse_number
    return None if target is None else float(parse_flag("--target", target, parse))


def load_study_data(
    database: Database,
    study: StoredStudy,
    space: Space | None = None,
    out: Path = Path(DEFAULT_OUT),
    profile: NodeProfile | None = None,
) -> StudyData:
    """Reads all that a report needs of `study`, whose weights may have moved to `out`.

    With no `space`, the stored one is parsed. A `profile` prices the study again.
    """
    frames = read_frames(database, study, study.objective.opponent, profile)
    space = space or _readable_space(database, study)
    full_space, caveats = price_full_space(database, frames, space)
    arguments, space_text, files = study.reproduction(SPACE_FILE)
    commands = [["python", "-m", "explore", *each, "--study", study.name] for each in arguments]
    return StudyData(
        name=study.name,
        axes=study.axes,
        fixed=study.fixed,
        settings=study.settings,
        opponent=study.named_opponent,
        status=study_status(frames),
        node_profile=frames.node_profile,
        source=Provenance(list(map(shlex.join, commands)), space_text, files),
        trials=frames.in_space(frames.trials).reset_index(drop=True),
        checkpoints=_by_cpu_time(frames.in_space(frames.checkpoints), frames.obtained_shares),
        obtained_shares=frames.obtained_shares,
        matches=frames.matches,
        iterations=frames.latest(frames.iterations),
        origins=frames.latest(frames.origins),
        readings=frames.latest(frames.readings),
        ledger=frames.ledger,
        meters=frames.meters,
        timeline=frames.timeline,
        strategy=study.strategy,
        results=frames.results,
        playoff=study.playoff,
        has_finals=space.has_finals if space else space_text is None,
        commands=_next_commands(database, study),
        continuous_axes=study.continuous_axes,
        full_space=full_space,
        caveats=caveats,
        learns=frames.learns,
        is_self_reported=study.is_self_reported,
        sides=study.sides,
        transfer_setting=study.transfer_setting,
        weights_fault=partial(_weights_fault, database, study, out),
    )


def _by_cpu_time(checkpoints: pd.DataFrame, shares: pd.Series) -> pd.DataFrame:
    """Returns `checkpoints` with their times cut to these `shares`, which are by trial."""
    if shares.empty:
        return checkpoints
    times = checkpoints[["node_hours", "train_node_hours", "think_seconds_per_move"]]
    return checkpoints.assign(
        **times.mul(checkpoints.trial.map(shares).astype(float).fillna(1), axis=0)
    )


def _weights_fault(database: Database, study: StoredStudy, out: Path, trial: int) -> str | None:
    """Returns why the last weights of trial number `trial` cannot be used, or None."""
    if checkpoints := stored_checkpoints(database, study, trial):
        try:
            read_weights(database, checkpoints[max(checkpoints)], out)
        except InputError as error:
            return str(error)
    return None


def _next_commands(database: Database, study: StoredStudy) -> NextCommands | None:
    """Returns the commands that go on with `study`, or None if it was imported."""
    if not isinstance(study, RecordedStudy):
        return None
    (arguments,), *_ = study.reproduction(study.space.get("file", SPACE_FILE))
    is_named = "name" in study.space["overrides"] or len(database.studies()) > 1
    flags = ["--study", study.name] if is_named else []
    is_default = Path(str(database)).resolve() == Path(DEFAULT_DB).resolve()
    db_flag = "" if is_default else f" --db {shlex.quote(str(database))}"
    commands = arguments, ["train", "--best", "--budget", "1h"]
    run, train = (shlex.join(["explore", *each, *flags]) + db_flag for each in commands)
    return NextCommands(run, train, db_flag)


def recommended_trial(database: Database, study: RecordedStudy) -> int:
    """Returns the strongest trial of the recommended design, among those that trained longest.

    Raises InputError if no trial is complete.
    """
    standings = Standings(MatchStore(database, study).frames().results)
    if not len(standings.order):
        raise InputError(f"study '{study.name}' has no complete trial; `explore run` makes some")
    design = standings.pick
    if study.evaluation.league_games:  # which ranks the designs by Elo
        ranking = Findings(load_study_data(database, study), Goals()).designs
        design = standings.design_of[ranking.trials.iloc[0][0]]
    ends = standings.ends[standings.ends.design == design]
    return int(ends.nlargest(1, ["doublings", "strength"]).trial.item())


def stored_space(database: Database, study: RecordedStudy) -> Space:
    """Returns the space that `study` last ran, as if its file were still where it was."""
    folder = Path(database.backend.folder or "", study.space.get("folder", ""))
    return study.parse_space(str(folder / SPACE_FILE))


def _readable_space(database: Database, study: StoredStudy) -> Space | None:
    with contextlib.suppress(InputError):  # the report then does without it
        return stored_space(database, study) if isinstance(study, RecordedStudy) else None
    return None


def write_study_report(
    database: Database,
    findings: Findings,
    out: Path,
    space: Space | None,
    options: PageOptions | None = None,
) -> Path:
    """Writes the report of `findings` to its study's folder in `out`. Returns the page's path.

    The recommended design of its `space` goes beside the page.
    """
    folder = claim_report_folder(database, out, folder_name(findings.study.name))
    try:
        if space and len(findings.designs):
            trials = stored_trials(database, database.study(findings.study.name))
            first = findings.designs.trials.iloc[0][0]
            design = next(trial.run.design for trial in trials if trial.number == first)
            (folder / RECIPE_FILE).write_text(recipe_text(space, design, folder), "utf-8")
        return write_report(findings, folder, options or PageOptions())
    except OSError as error:
        raise write_error(error.filename or folder, error) from None


def recipe_path(page: Path | None) -> str | None:
    """Returns the path of the recommended design's space file, if there is one beside `page`."""
    return str(path) if page and (path := page.with_name(RECIPE_FILE)).exists() else None


def _load_findings(db: StrPath, study: str | None, target: float | str | None = None) -> Findings:
    database = Database(db)
    data = load_study_data(database, database.study(study))
    return Findings(data, Goals(parse_target(target, data)))


def _compare(
    database: Database,
    names: Sequence[str],
    target: float | str | None,
    elo: float | None,
    out: Path,
    profile: NodeProfile | None,
    options: PageOptions,
) -> dict[str, Any]:
    """Writes one page for several studies, and returns what `report --compare` prints."""
    studies = {study.name: study for study in map(database.study, names)}
    limit = comparison.MAX_COMPARED_STUDIES
    if not 2 <= len(studies) <= limit:
        raise InputError(f"--compare: name 2 to {limit} different studies")
    games = [each.game for each in studies.values() if isinstance(each, RecordedStudy)]
    findings = []
    for study in studies.values():
        data = load_study_data(database, study, out=out, profile=profile)
        if isinstance(study, RecordedStudy):  # files with the same rules go by the first's label
            label = next(game for game in games if is_same_game(game, study.game))
            data = replace(data, settings={**data.settings, "game": label})
        findings.append(Findings(data, Goals(parse_target(target, data), elo), by_objective=True))
    # No study's folder has a dot in its name.
    folder = claim_report_folder(database, out, f"compare.{folder_name('-vs-'.join(studies))}")
    subtitle = " ".join(f"{each.study.name}: {progress_text(each.study)}" for each in findings)
    page = write_page(
        folder, " against ".join(studies), subtitle, comparison.sections(findings), options
    )
    summaries = list(map(report_json, findings))
    return {
        "answer": [statement._asdict() for statement in comparison.verdicts(findings)],
        "best": [row | {"study": each["study"]} for each in summaries for row in each["best"][:1]],
        "pareto": [row | {"study": each["study"]} for each in summaries for row in each["pareto"]],
        "studies": summaries,
        "report": str(page),
    }
