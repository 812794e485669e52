"""Extends a study's budget, so that its complete trials go on from what is stored."""

import hashlib
import math
from pathlib import Path

from engines.jobs import Budget, Evaluation
from engines.settings import declared_settings
from explore.errors import InputError
from explore.space.space import Space
from explore.store import queries, schema
from explore.store.artifacts import SnapshotStore, TrialFolders, read_weights
from explore.store.database import Database, study_lock
from explore.store.schema import COMPLETE, PRUNED
from explore.store.study import RecordedStudy
from explore.units import parse_amount, parse_duration, parse_flag

_FLAG = "--extend-budget"
_MIN_RATIO = 1.5  # so that the old checkpoints lie near the new budget's halvings


def extended(space: Space, amount: object) -> Space:
    """Returns `space` with the budget `amount`, and one more checkpoint for each doubling.

    That is a time, or a number of iterations if the budget has no time. Any other limit grows in
    the same ratio. Raises InputError if the space cannot go on so.
    """
    budget = space.budget
    if space.program or budget == Budget():
        cause = (
            "a command's files are not kept to go on from" if space.program else "nothing trains"
        )
        raise InputError(f"{_FLAG}: {cause}; start a new study with --study NAME")
    old_seconds = budget.seconds or budget.reference_seconds
    flag = _FLAG if old_seconds else f"{_FLAG}, in iterations"
    new = parse_flag(flag, amount, parse_duration if old_seconds else parse_amount) or 0
    if math.isclose(ratio := new / (old := old_seconds or budget.iterations or 1), 1):
        return space
    if ratio < _MIN_RATIO:
        least = (
            f"{_MIN_RATIO * old:g}s" if old_seconds else f"{math.ceil(_MIN_RATIO * old)} iterations"
        )
        raise InputError(f"{_FLAG}: give at least {least}, which is {_MIN_RATIO} times the study's")
    checkpoints = (longer := space.with_longer_budget(ratio)).evaluation.checkpoints
    if checkpoints > (limit := declared_settings(Evaluation)["checkpoints"].high or math.inf):
        raise InputError(f"{_FLAG}: that takes {checkpoints} checkpoints, and the limit is {limit}")
    return longer


def extend_study(
    database: Database, space: Space, longer: Space, out: Path, *, accept_edits: bool = False
) -> None:
    """Gives the study of `space` the budget of `longer`, and pauses its complete trials.

    Each goes on from its snapshot if that was kept, and else from its last weights. The finals were
    for the old budget, so their seeds are pruned, and the play-off is set aside.
    """
    with study_lock(database, space.name):
        study = database.studies().get(space.name)
        if not (study and (trials := queries.stored_trials(database, study))):
            raise InputError(f"{_FLAG}: study '{space.name}' has no trial to go on; use --budget")
        if conflict := study.conflict(space, trials, accept_edits=accept_edits):
            raise InputError(conflict)
        assert isinstance(study, RecordedStudy)
        snapshots = SnapshotStore(database, study, out, TrialFolders(database, study, out))
        rows = {
            trial.number: row
            for trial in trials
            if trial.state == COMPLETE and not trial.run.is_final
            if (row := _snapshot_row(database, study, trial, snapshots, out))
        }
        changed = ("budget.", "evaluate.checkpoints")
        terms = {
            key: value for key, value in longer.fingerprint().items() if key.startswith(changed)
        }
        history = [
            *study.space.get("extended", ()),
            [study.budget.limits, study.evaluation.checkpoints],
        ]
        stored_space = study.space | {
            "extended": history,
            "playoff": [],
            "overrides": longer.overrides,
        }
        with database.transaction(write=True) as connection:
            columns = {"fingerprint": study.fingerprint | terms, "space": stored_space}
            connection.execute(schema.studies.update().filter_by(id=study.id), columns)
            own = schema.trials.update().filter_by(study_id=study.id)
            is_final = schema.trials.c.finals_stage.is_not(None)
            connection.execute(own.where(is_final), {"state": PRUNED})
            for number, row in rows.items():
                key = {"study_id": study.id, "trial": number}
                connection.execute(own.filter_by(trial=number), {"state": schema.PAUSED})
                if "path" in row:
                    connection.execute(schema.snapshots.delete().filter_by(**key))
                    connection.execute(schema.snapshots.insert(), key | row)
                else:
                    connection.execute(schema.snapshots.update().filter_by(**key), row)


def _snapshot_row(
    database: Database,
    study: RecordedStudy,
    trial: queries.StoredTrial,
    snapshots: SnapshotStore,
    out: Path,
) -> dict[str, object] | None:
    """Returns the columns of the snapshot that a complete `trial` goes on from, if it learns.

    Raises InputError if its weights are gone.
    """
    query = queries.select_latest(schema.checkpoints, study)
    last = database.read(query.where(schema.trials.c.trial == trial.number))[-1]
    if not last.weights:
        return None
    row: dict[str, object] = {"checkpoint": last.checkpoint + 1}
    is_at_end = math.isclose(snapshots.resume_point(trial).train_seconds, last.train_seconds)
    if is_at_end and snapshots.size(trial):
        return row
    stored = queries.StoredCheckpoint(last.attempt, trial.run.design, last.weights, last.digest)
    done = {
        "train_steps": last.train_steps,
        "reference_seconds": study.budget.reference_seconds or 0,
    }
    return row | {
        "iterations": last.iterations,
        "train_seconds": last.train_seconds,
        "path": last.weights,
        "digest": hashlib.sha256(read_weights(database, stored, out)).hexdigest(),
        "weights_only": done,
    }
